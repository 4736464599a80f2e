"""What the probe writes. Users keep these files, so a field may be added but never changed."""

from typing import Annotated, Literal

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from npuscope.importers.xnnpack import Event
from npuscope.profile import ModelInfo, Unit

Amount = Annotated[int, Field(ge=0, lt=2**63)]


class _Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)


class BoardFacts(_Part):
    compatible: list[str] = []
    model: str | None = None
    system: str | None = None
    kernel: str | None = None
    cores: int | None = None
    neutron_driver: str | None = None
    vx_counters: bool = False


class Conditions(_Part):
    temperature_c: float | None = None
    governor: str | None = None
    cpu_mhz: float | None = None
    throttled: bool | None = None


class DelegateFacts(_Part):
    kind: Literal["xnnpack", "none", "neutron", "vx", "ethos-u", "external"]
    unit: Unit | None
    path: str | None
    options: dict[str, str]


class Traffic(_Part):
    error: str | None = None
    read_bytes: int = 0
    write_bytes: int = 0
    runs: Amount = 0
    ns: Amount = 0


class LatencyPass(_Part):
    runtime: dict[str, str]
    init_ns: Amount
    first_ns: Amount
    warmup: Amount
    samples_ns: Annotated[list[Amount], Field(min_length=1)]
    idle_rss_bytes: Amount | None
    peak_rss_bytes: Amount | None
    arena_bytes: Amount | None
    conditions: tuple[Conditions, Conditions]
    neutron_mode: Literal["zero-copy", "staging"] | None
    can_profile: bool
    ddr: Traffic | None
    delegated: bool | None = None
    """Whether any delegate took a node, if that was seen without the layers."""
    log: str


class LayerPass(_Part):
    error: str | None = None
    events: list[Event] = []
    warmup: Amount = 0
    runs: Amount = 0
    pmu_events: list[int] = []
    neutron_profiles: list[Base64Bytes] = []
    log: str = ""


class Report(_Part):
    model: ModelInfo
    board: BoardFacts
    delegate: DelegateFacts
    threads: int
    seed: int | None
    zero_copy_variable: str | None
    zero_copy_failure: str | None
    layers_wanted: bool
    latency: LatencyPass
    layers: LayerPass | None
    fallback: str | None = None
    """Why a probe that was run by hand took the CPU, on a chip with an NPU."""
