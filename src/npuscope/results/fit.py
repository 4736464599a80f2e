"""Every chip side by side."""

from typing import Literal

from pydantic import Field

from npuscope.profile import Latency, Memory, ModelInfo, Notice, Record, Unit

Verdict = Literal["pass", "close", "fail", "unknown"]
Obstacle = Literal["runtime", "ram", "flash"]


class ChipFit(Record):
    target: str
    name: str
    engine: Unit
    accelerator: str | None
    threads: int
    runnable: bool | None = Field(None, description="Whether the chip's runtime accepts the model")
    derived: bool = Field(False, description="Whether the engine has no measurements of its own")
    latency: Latency
    memory: Memory
    fallbacks: int = Field(description="How many operators an NPU or GPU leaves to the CPU")
    verdict: Verdict
    reason: str = Field(description="Why the chip has this verdict")
    obstacles: list[Obstacle] = Field(
        [], description="What refuses the model, or is too small or nearly full"
    )
    warnings: list[Notice] = []


class Fit(Record):
    model: ModelInfo
    budget_ms: float | None
    reserve_bytes: int
    targets: list[ChipFit] = Field(description="Smallest chip first")
    smallest: str | None = Field(description="The smallest chip that passes")
    warnings: list[Notice] = []
