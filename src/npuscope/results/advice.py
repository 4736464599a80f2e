"""What to change in a model for one chip, and what each change would gain."""

from pydantic import Field

from npuscope.profile import Finding, Latency, Memory, ModelInfo, Notice, Record, Unit
from npuscope.results.fit import Outlook, Verdict


class SweepPoint(Record):
    """The same architecture at one input size."""

    shape: list[int]
    is_current: bool
    macs: int
    latency: Latency
    arena_bytes: int | None
    fits: bool | None
    verdict: Verdict
    cliff: str | None = Field(None, description="Why the step up from the size before costs unusually much")


class Sweep(Record):
    input: str
    is_quantised: bool = Field(
        False, description="Whether the points are of the float model once it is in int8"
    )
    points: list[SweepPoint] = Field(description="Smallest first")
    largest_passing: list[int] | None = Field(
        description="The largest shape that fits in memory and has its whole range inside the budget"
    )


class Advice(Record):
    model: ModelInfo
    target: str
    engine: Unit | None
    accelerator: str | None
    latency: Latency = Field(description="Of the model as it is")
    memory: Memory
    budget_ms: float | None
    verdict: Verdict
    reason: str = Field(description="Why the verdict is what it is")
    optimized: Outlook | None = Field(None, description="Null if no change without retraining would help")
    findings: list[Finding] = Field(
        description="Refusals first, then by time and bytes gained. Each gain is for that change alone"
    )
    trimmable: list[int] = Field(
        [], description="The operators at the model's two ends that the findings move into the application"
    )
    written: str | None = Field(None, description="The path of the model without them, if it was written")
    files: list[str] = Field([], description="That model, and those that hold what was cut from it")
    sweep: Sweep | None = Field(description="Null if the model has no image input that can be resized")
    warnings: list[Notice] = []
