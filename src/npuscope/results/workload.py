"""Several models on one chip, for each chip."""

from typing import Literal

from pydantic import Field

from npuscope.profile import Energy, Latency, Memory, ModelInfo, Notice, Record, Unit
from npuscope.results.check import Gates
from npuscope.results.fit import Obstacle, Verdict

Scheduling = Literal["fifo", "priority"]
Arenas = Literal["separate", "shared"]


class ModelFit(Record):
    name: str
    model: ModelInfo
    rate_hz: float
    budget_ms: float | None
    engine: Unit
    accelerator: str | None
    threads: int
    runnable: bool | None
    latency: Latency = Field(description="Of one inference, with nothing else running")
    memory: Memory = Field(description="What it would need alone")
    energy: Energy | None
    load: float | None
    response_ms: float | None = Field(
        description="The longest time from a request to its answer. Null if it is unknown or has no bound"
    )
    response_low_ms: float | None
    response_high_ms: float | None
    verdict: Verdict
    reason: str
    warnings: list[Notice] = []

    @property
    def deadline_ms(self) -> float:
        return self.budget_ms or 1e3 / self.rate_hz


class Consumption(Record):
    average_mw: float | None = None
    average_low_mw: float | None = None
    average_high_mw: float | None = None
    battery_hours: float | None = None
    battery_low_hours: float | None = None
    battery_high_hours: float | None = None
    power_scope: str | None = Field(None, description="What the figures cover. Compare only like with like")
    power_sources: list[str] = []
    power_missing: list[str] = Field([], description="The keys to supply under [power.TARGET]")


class ChipLoad(Consumption):
    target: str
    name: str
    verdict: Verdict
    reason: str
    runnable: bool | None
    obstacles: list[Obstacle] = []
    load: float | None = Field(description="The share of the time in any inference")
    load_low: float | None
    load_high: float | None
    cpu_load: float | None
    npu_load: float | None
    gpu_load: float | None
    memory: Memory = Field(description="Of all the models together, with their arenas as `arenas` says")
    arenas: Arenas
    separate_arena_bytes: int
    shared_arena_bytes: int | None = Field(description="Null on Linux, where each model has its own")
    ram_bytes: int = Field(description="The arenas, and whatever else the models keep in RAM")
    models: list[ModelFit]
    warnings: list[Notice] = []


class WorkloadFit(Record):
    name: str
    scheduling: Scheduling
    reserve_bytes: int
    battery_mwh: float | None
    targets: list[ChipLoad] = Field(description="Smallest chip first")
    smallest: str | None = Field(description="The smallest chip that passes")
    warnings: list[Notice] = []


class WorkloadCheck(Gates):
    workload: WorkloadFit
