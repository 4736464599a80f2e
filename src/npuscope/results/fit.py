"""Every chip side by side."""

from typing import Literal

from pydantic import Field

from npuscope.profile import Latency, Memory, ModelInfo, Notice, Record, Unit

Verdict = Literal["pass", "close", "fail", "unknown"]
BEST_FIRST: tuple[Verdict, ...] = ("pass", "close", "unknown", "fail")
Obstacle = Literal["runtime", "ram", "flash"]


class Change(Record):
    code: str
    message: str
    exact: bool = Field(description="Whether the model gives the same bits after it")


class Outlook(Record):
    """A model after the changes that need no retraining, which `optimize` makes."""

    engine: Unit
    accelerator: str | None
    runnable: bool | None
    latency: Latency
    memory: Memory
    verdict: Verdict
    reason: str
    changes: list[Change]
    needs_data: bool = Field(description="Whether a change needs samples of the model's input")
    flags: list[str] = Field(description="What `optimize` needs to make them, besides the chip and the data")
    warnings: list[Notice] = []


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
    optimized: Outlook | None = Field(None, description="Null if no change without retraining would help")
    warnings: list[Notice] = []


class Fit(Record):
    model: ModelInfo
    budget_ms: float | None
    reserve_bytes: int
    targets: list[ChipFit] = Field(description="Smallest chip first")
    smallest: str | None = Field(description="The smallest chip that passes")
    smallest_optimized: str | None = Field(
        None, description="The smallest chip that passes after the changes that need no retraining"
    )
    warnings: list[Notice] = []
