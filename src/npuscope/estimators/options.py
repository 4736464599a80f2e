"""The choices that shape an estimate."""

from dataclasses import dataclass
from typing import Any, Literal

from npuscope.units import parse_bytes, parse_hz

Placement = Literal["auto", "ram", "flash"]


@dataclass(frozen=True)
class Options:
    engine: str | None = None
    """`None` is the NPU, where the chip has one."""
    threads: int = 1
    reserve_bytes: int = 0
    clock_hz: float | None = None
    """The engine's clock, if not the target file's."""
    sram_bytes: int | None = None
    """The NPU's own memory, if not the target file's."""
    weights: Placement = "auto"
    """Where an MCU's Neutron reads its weights. `auto` is RAM if they fit beside the arena."""
    vendor_tools: bool = True
    """Whether to use NXP's Neutron compiler when it is installed."""
    compile: bool = True
    """Whether any compiler may run, Vela included. Without one the estimate is modelled, in milliseconds."""

    @classmethod
    def parse(
        cls, *, reserve: str | int, clock: str | float | None, sram: str | int | None, **plain: Any
    ) -> "Options":
        """From quantities as users type them."""
        return cls(
            reserve_bytes=parse_bytes(reserve, "reserve"),
            clock_hz=None if clock is None else parse_hz(clock),
            sram_bytes=None if sram is None else parse_bytes(sram, "SRAM size"),
            **plain,
        )
