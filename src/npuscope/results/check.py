"""A run held against limits."""

from typing import Literal

from pydantic import Field

from npuscope.profile import Notice, Record
from npuscope.results.diff import ComparedRun

Verdict = Literal["pass", "fail", "inconclusive"]
GateUnit = Literal["ms", "bytes", "share", "count", "fps"]


class Gate(Record):
    name: str = Field(
        description="budget, arena, flash, regression, fallbacks, interface, fps, verified, accuracy.METRIC, or "
        "fits if no other is given. For a workload, a chip and then memory, load, arena, flash or response.MODEL"
    )
    verdict: Verdict
    limit: float
    actual: float | None
    unit: GateUnit = Field(description="Of `limit` and `actual`")
    message: str


class Gates(Record):
    verdict: Verdict = Field(description="`fail` if any gate fails, `pass` if all pass")
    gates: list[Gate]
    warnings: list[Notice]

    @property
    def exit_code(self) -> int:
        return {"pass": 0, "fail": 1, "inconclusive": 4}[self.verdict]


class Check(Gates):
    run: ComparedRun
    baseline: ComparedRun | None
