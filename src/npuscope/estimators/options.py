"""The choices that shape an estimate."""

from dataclasses import dataclass
from typing import Any, Literal

from npuscope.options import ARENA, CLOCK, RESERVE, SRAM, THREADS, WEIGHTS, ArenaPlace, WeightsPlace

Converters = Literal["assumed", "known", "oldest"]


@dataclass(frozen=True)
class Options:
    engine: str | None = None
    """`None` is the NPU, where the chip has one."""
    threads: int = 1
    reserve_bytes: int | None = None
    """RAM that the application needs. With `None` the target file's margin decides what is too tight."""
    clock_hz: float | None = None
    """The engine's clock, if not the target file's."""
    sram_bytes: int | None = None
    """The NPU's own memory, if not the target file's."""
    weights: WeightsPlace = "auto"
    """Where an MCU reads its weights. `auto` is flash or, for the RT700's Neutron, RAM if they fit there."""
    arena: ArenaPlace = "auto"
    """Where an MCU's arena lies. `auto` is on-chip RAM, with the time of SDRAM if it is too large for that."""
    vendor_tools: bool = True
    """Whether to use NXP's Neutron compiler when it is installed."""
    compiler_flags: tuple[str, ...] = ()
    """The user's further flags for that compiler."""
    converters: Converters = "known"
    """Which of NXP's converters the range covers. `oldest` adds one that failed on large tensors."""
    compile: bool = True
    """Whether any compiler may run, Vela included. Without one the estimate is modelled, in milliseconds."""
    typed_kernels: bool = False
    """Whether an MCU's code is that of the smallest registrations, as a package has them."""

    def __post_init__(self) -> None:
        for option in (THREADS, WEIGHTS, ARENA):
            option.read(getattr(self, option.key))

    @classmethod
    def parse(
        cls, *, reserve: str | int | None, clock: str | float | None, sram: str | int | None, **plain: Any
    ) -> "Options":
        """From quantities as users type them."""
        return cls(
            reserve_bytes=RESERVE.read(reserve),
            clock_hz=CLOCK.read(clock),
            sram_bytes=SRAM.read(sram),
            **plain,
        )
