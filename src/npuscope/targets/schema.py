"""What a target file holds, once the files that it builds on are merged in."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from npuscope.errors import InputError
from npuscope.profile import Unit
from npuscope.units import parse_mw, with_unit

FORMAT_VERSION = 2
CALIBRATED = "calibrated"
"""Starts the `source` of a file that `calibrate` wrote."""
ID_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"

Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(gt=0)]
Size = Annotated[int, Field(ge=0)]
Milliwatts = Annotated[float, BeforeValidator(with_unit(parse_mw, "30mW"))]

_ENGINE_NAMES: dict[str, Unit] = {
    "cpu": "cpu",
    "gpu": "gpu",
    **dict.fromkeys(("npu", "neutron", "ethos-u", "ethosu", "vx", "vsi"), "npu"),
}


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Coefficient(_Section):
    """The cost of one unit of work. A bare number in a file is a `value` that is not in doubt."""

    value: Positive
    doubt: Annotated[float, Field(ge=1)] = 1.0
    """The factor by which `value` may be off, as one standard deviation."""
    origin: Literal["counted", "fitted", "source", "assumed"] = "source"
    """Where `value` comes from. It is `fitted` only if measurements moved it or narrowed its doubt."""
    prior: Positive | None = None
    """What the hardware suggests. A refit starts from this, and leaves a coefficient without one alone."""
    spread: Annotated[float, Field(gt=1)] = 2.0
    """The doubt in `prior`."""

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, given: Any) -> Any:
        return given if isinstance(given, dict | Coefficient) else {"value": given}


class Evidence(_Section):
    """What stands behind an engine's estimates."""

    range_factor: Annotated[float, Field(ge=1)]
    """The narrowest range: the estimate divided and multiplied by this. Doubt in coefficients widens it."""
    models: Annotated[int, Field(ge=0)] = 0
    """How many model families were measured on this engine of this chip."""


class Engine(_Section):
    name: str
    clock_hz: Annotated[float, Field(ge=1e6, le=1e11)]
    """In hertz. The lower limit catches a figure in MHz."""
    coefficients: dict[str, Coefficient]
    evidence: Evidence
    input_lanes: Count = 1
    """The input channels that one dot product takes at a time."""
    like: str | None = None
    """The chip whose engine this one takes its unstated values from."""


class Cpu(Engine):
    family: Literal["xnnpack", "cmsis-nn"]
    cores: Count
    """The cores that one inference can use."""
    cache_bytes: Size = 0
    xnnpack_8_bit: bool = False
    """Whether the image's XNNPACK takes 8-bit layers. TFLite's own kernels run them if not."""


class Accelerator(Engine):
    family: Literal["neutron", "ethos-u", "vx"]
    macs_per_cycle: Positive
    cores: Count = 1
    output_lanes: Count = 1
    """The output channels that one core works on at once."""
    sram_bytes: Size = 0
    """Memory of its own. With none, it works in the chip's RAM."""
    operators: tuple[str, ...] = ()
    """The operators that it runs, within its family's limits. With none, those that its family has."""
    release: str | None = None
    """The release of the vendor's compiler that `operators` stands for."""
    disputed: tuple[str, ...] = ()
    """The operators that another release, or the vendor's table, places otherwise than `operators` does."""
    disputed_int16: tuple[str, ...] = ()
    """Those that the vendor's table lists with int16, though `types` lacks it."""
    constant_operand_only: tuple[str, ...] = ()
    """The operators that it runs only when one operand is a constant."""
    types: tuple[str, ...] = ("int8", "uint8")
    """The types of activation that it takes."""
    pads_channels: bool = False
    max_dimension: Count | None = None
    compiler_target: str | None = None
    """Its name in the vendor's compiler."""
    delegate: Annotated[str, Field(pattern=r"^[\w./+-]+$")] | None = None
    """On Linux, the name or the whole path of its TFLite delegate library. With none, its family's usual name."""
    code_bytes: Size = 0
    """The flash that its driver takes, on an MCU."""
    flash_buffer_bytes: Size = 0
    """The RAM through which it fetches weights that stay in flash."""


class Counter(_Section):
    event: Annotated[str, Field(pattern=r"^\w+/[\w,=.-]+/$")]
    """As `perf stat -e` takes it."""
    bytes: int
    """What one count stands for. A negative one is taken away from the others."""


class ModelRunner(_Section):
    """How NXP's tflm_modelrunner firmware is built for an MCU. The defaults are its tightest build."""

    buffer_bytes: Size = 100 << 10
    """MODEL_SIZE. A larger model is written to flash, or to PSRAM."""
    heap_bytes: Count | None = None
    """It holds the arena, and a model that is no larger than the buffer."""
    flash_offset_bytes: Size = 0
    psram_bytes: Count | None = None
    """What takes the place of flash, if anything does."""


class Memories(_Section):
    ram_bytes: Count
    """On-chip RAM of an MCU, or the DRAM of a Linux chip's evaluation kit."""
    ram_block_bytes: Count | None = None
    """The largest block of `ram_bytes`, where it is in several. An arena is one block."""
    tcm_bytes: Count | None = None
    """The part of `ram_bytes` that a Cortex-M7 reads with no wait."""
    flash_bytes: Count | None = None
    """`None` where models live in a file system."""
    external_ram_bytes: Count | None = None
    """The RAM that an MCU's evaluation kit adds."""
    dram_bytes_per_s: Positive | None = None
    """The bus's peak."""
    read_counters: tuple[Counter, ...] = ()
    write_counters: tuple[Counter, ...] = ()
    """The events that add up to the whole system's DRAM traffic."""
    application_ram_bytes: Size = 32 << 10
    application_flash_bytes: Size = 64 << 10
    """What a model should leave of an MCU, for stacks, buffers and drivers. Both are assumed."""

    @property
    def largest_block_bytes(self) -> int:
        return min(self.ram_bytes, self.ram_block_bytes or self.ram_bytes)


class Draw(_Section):
    """The whole power in one state. A bare quantity in a file is a `value` of the user's own."""

    value: Milliwatts
    low: Milliwatts | None = None
    high: Milliwatts | None = None
    scope: str = "your figures"
    """What it covers."""
    source: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_quantity(cls, given: Any) -> Any:
        return given if isinstance(given, dict | Draw) else {"value": given}

    @model_validator(mode="after")
    def _is_in_order(self) -> "Draw":
        if sorted(self.range_mw) != list(self.range_mw):
            raise ValueError("low, value and high are not in rising order")
        return self

    @property
    def range_mw(self) -> tuple[float, float, float]:
        """The low end, the value and the high end."""
        return self.value if self.low is None else self.low, self.value, self.high or self.value


class Power(_Section):
    """The draw while each unit runs a model, and between inferences. A figure that is unknown is left out."""

    cpu: Draw | None = None
    npu: Draw | None = None
    gpu: Draw | None = None
    sleep: Draw | None = None


class Target(_Section):
    format: Literal[2] = 2
    id: Annotated[str, Field(pattern=ID_PATTERN)]
    name: str
    kind: Literal["mcu", "linux"]
    rank: int
    aliases: tuple[str, ...] = ()
    compatible: tuple[str, ...] = ()
    """Whole entries of the device tree's `compatible` list."""
    based_on: str | None = None
    source: str = "built-in"
    """Where the coefficients come from, as estimates report it."""
    memory: Memories
    cpu: Cpu
    npu: Accelerator | None = None
    gpu: Accelerator | None = None
    model_runner: ModelRunner = Field(default_factory=ModelRunner)
    power: Power = Field(default_factory=Power)

    @model_validator(mode="after")
    def _linux_has_dram(self) -> "Target":
        if self.kind == "linux" and self.memory.dram_bytes_per_s is None:
            raise ValueError("a Linux chip needs memory.dram_bytes_per_s")
        return self

    @property
    def engines(self) -> dict[Unit, Engine]:
        """The chip's engines, the default one first."""
        every: dict[Unit, Engine | None] = {"npu": self.npu, "cpu": self.cpu, "gpu": self.gpu}
        return {unit: engine for unit, engine in every.items() if engine}

    @property
    def compiler_target(self) -> str:
        return (self.npu and self.npu.compiler_target) or self.id

    def resolve_engine(self, name: str | None) -> Unit:
        if name is None:
            return next(iter(self.engines))
        unit = _ENGINE_NAMES.get(name.strip().lower())
        if unit is None:
            raise InputError(f"Unknown engine {name!r}. Use npu, cpu or gpu.")
        if unit not in self.engines:
            raise InputError(
                f"The {self.name} has no {unit.upper()} for models. Use {' or '.join(self.engines)}."
            )
        return unit

    def accelerator(self, engine: Unit) -> Accelerator | None:
        return {"npu": self.npu, "gpu": self.gpu, "cpu": None}[engine]

    def accelerator_name(self, engine: Unit | None) -> str | None:
        return self.engines[engine].name if engine in self.engines else None
