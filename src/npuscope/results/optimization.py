"""What `optimize` changed, and the proof that the model still does its job."""

from pydantic import Field

from npuscope.profile import Finding, ModelInfo, Notice, Profile, Record
from npuscope.results.fit import Change, Verdict


class OutputError(Record):
    name: str
    error: float | None = Field(
        description="The RMS difference over the original's standard deviation, or the share of indices that differ"
    )
    max_error: float | None = Field(
        description="The largest difference. Both are null where values cannot be paired, as an SSD's sorted boxes"
    )
    identical: bool


class LayerLoss(Record):
    name: str
    op: str
    node: int | None = Field(description="Its node in the `after` profile")
    added_error: float = Field(description="How much larger its output's relative error is than its inputs'")


class Agreement(Record):
    """The original and the result, side by side on samples that calibration did not use."""

    samples: int
    seeded: bool = Field(False, description="Whether the samples are made up, for want of data")
    calibration_samples: int = 0
    scalings: list[str] = Field(
        [],
        description="Those that the pixels may need, if nothing says which. The figures are the worst one's",
    )
    top1: float | None = Field(None, description="How often a classifier gives the original's best class")
    detections: float | None = Field(None, description="The share of confident detections that both give")
    identical: bool = False
    outputs: list[OutputError] = []
    worst_layers: list[LayerLoss] = Field([], description="Where a poor agreement is lost")


class Accuracy(Record):
    """By the metric's name, on the samples of the proof."""

    samples: int
    before: dict[str, float | None]
    after: dict[str, float | None]


class Optimization(Record):
    model: ModelInfo
    target: str
    before: Profile
    after: Profile = Field(description="The estimate of the result's file")
    changes: list[Change]
    agreement: Agreement
    accuracy: Accuracy | None = Field(None, description="Null without ground truth")
    budget_ms: float | None
    verdict: Verdict = Field(description="Whether the result runs, fits and meets the budget")
    reason: str
    failure: str | None = Field(
        description="Why the result must not be shipped: it cannot run, or is not proved"
    )
    files: list[str] = Field(description="The model, then what was cut from it. Empty if nothing was written")
    remaining: list[Finding] = Field(description="If it does not pass, the changes that need retraining")
    warnings: list[Notice] = []
