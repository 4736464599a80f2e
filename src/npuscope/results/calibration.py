"""How well a chip's estimates match a user's measurements, before and after a refit."""

from pydantic import Field

from npuscope.profile import Notice, Record, Unit


class CalibratedRun(Record):
    id: str
    model: str
    engine: Unit
    measured_ms: float
    before_ms: float
    after_ms: float | None = Field(
        description="From a fit that left this model out; null with only one model"
    )


class Calibration(Record):
    target: str = Field(description="The id of the new target")
    based_on: str
    path: str | None = Field(description="The saved target file")
    runs: list[CalibratedRun]
    error_before: float = Field(description="The median relative error over models")
    error_after: float | None = Field(description="The same, leaving one model out at a time")
    warnings: list[Notice] = []
