"""The list of chips."""

from typing import Literal

from pydantic import Field

from npuscope.profile import Record, Unit


class EngineInfo(Record):
    engine: Unit
    name: str
    clock_hz: float
    measured_models: int = Field(description="The model families measured on it; 0 if derived from a sibling")
    range_factor: float


class TargetInfo(Record):
    id: str
    name: str
    kind: Literal["mcu", "linux"]
    rank: int
    aliases: list[str]
    cores: int
    engines: list[EngineInfo] = Field(description="The default engine first")
    ram_bytes: int
    flash_bytes: int | None
    source: str


class TargetList(Record):
    targets: list[TargetInfo]
