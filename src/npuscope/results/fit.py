"""Every chip side by side."""

from typing import Literal

from pydantic import Field

from npuscope.profile import Latency, Memory, ModelInfo, Notice, Record, Unit

Verdict = Literal["pass", "close", "fail", "unknown"]


class ChipFit(Record):
    target: str
    name: str
    engine: Unit
    accelerator: str | None
    threads: int
    latency: Latency
    memory: Memory
    fallbacks: int = Field(description="How many operators an NPU or GPU leaves to the CPU")
    verdict: Verdict
    reason: str = Field(description="Why the chip has this verdict")
    warnings: list[Notice] = []


class Fit(Record):
    model: ModelInfo
    budget_ms: float | None
    reserve_bytes: int
    targets: list[ChipFit] = Field(description="Smallest chip first")
    smallest: str | None = Field(description="The smallest chip that passes")
    warnings: list[Notice] = []
