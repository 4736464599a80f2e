"""What the store lists: runs, and the models behind them."""

import re
from datetime import UTC, datetime
from typing import Literal

from pydantic import Field, computed_field, field_validator

from npuscope.caveats import CAVEATS, Effect
from npuscope.profile import Basis, Latency, ModelInfo, Notice, Profile, Record, RunType, Unit, new_id
from npuscope.trust import effect_on

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]

ACTIVE: tuple[Status, ...] = ("queued", "running")


def is_id(text: str) -> bool:
    """A profile from elsewhere may have any id, but ours go into URLs and file names."""
    return re.fullmatch(r"[0-9a-z]{1,64}", text) is not None


def legible(name: str | None) -> str | None:
    """A name without the space around it. None if nothing of it could be seen, and so clicked or typed."""
    if name and any(each.isprintable() and not each.isspace() for each in name):
        return name.strip()
    return None


class RunSummary(Record):
    """One row of the history. Only a run that succeeded has a profile, and so figures."""

    id: str = Field(default_factory=new_id)
    name: str | None = None
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    type: RunType
    status: Status
    error: str | None = None
    bad_input: bool = Field(False, description="Whether it failed for its model or options, not for a board")
    step: str | None = Field(None, description="What a running job is doing")
    is_job: bool = Field(False, description="Whether a hub ran it, and so can run it again")
    target: str | None = None
    engine: Unit | None = None
    accelerator: str | None = None
    device: str | None = None
    model: ModelInfo = Field(default_factory=ModelInfo)
    latency_ms: float | None = None
    low_ms: float | None = None
    high_ms: float | None = None
    lower_bound_ms: float | None = Field(None, description="The known part, when the whole is unknown")
    basis: Basis | None = None
    scope: Literal["whole", "npu_only"] | None = None
    arena_bytes: int | None = None
    fallbacks: int | None = Field(None, description="How many nodes an NPU or GPU left to the CPU")
    runnable: bool | None = None
    fits: bool | None = None
    caveats: list[str] = Field([], description="The codes of the run's warnings")

    _legible_name = field_validator("name")(legible)

    @property
    def title(self) -> str:
        return self.name or legible(self.model.name) or f"Run {self.id}"

    @property
    def label(self) -> str:
        """For a message, where an id alone would tell the reader nothing."""
        name = self.name or legible(self.model.name)
        return f"{name} ({self.id})" if name else self.id

    @property
    def warnings(self) -> list[Notice]:
        """With the table's words for each, since the run's own stay in its profile."""
        return [
            Notice(code=code, message=CAVEATS[code].meaning if code in CAVEATS else code)
            for code in self.caveats
        ]

    @computed_field(description="The gravest effect on the time")  # type: ignore[prop-decorator]
    @property
    def effect(self) -> Effect:
        return effect_on("time", self.warnings)

    @property
    def latency(self) -> Latency | None:
        if self.basis is None:
            return None
        known = self.model_dump(include={"basis", "scope", "low_ms", "high_ms", "lower_bound_ms"})
        return Latency(ms=self.latency_ms, **known)

    @classmethod
    def of(cls, profile: Profile) -> "RunSummary":
        return cls(
            id=profile.id,
            name=profile.name,
            created=profile.created,
            type=profile.type,
            status="succeeded",
            target=profile.target,
            engine=profile.engine,
            accelerator=profile.accelerator,
            device=profile.device.name if profile.device else None,
            model=profile.model,
            latency_ms=profile.latency.ms,
            low_ms=profile.latency.low_ms,
            high_ms=profile.latency.high_ms,
            lower_bound_ms=profile.latency.lower_bound_ms,
            basis=profile.latency.basis,
            scope=profile.latency.scope,
            arena_bytes=profile.memory.arena_bytes,
            fallbacks=len(profile.fallbacks) if profile.nodes else None,
            runnable=profile.runnable,
            fits=profile.memory.fits,
            caveats=list(dict.fromkeys(warning.code for warning in profile.warnings)),
        )


class History(Record):
    runs: list[RunSummary] = Field(description="Newest first")
    total: int = Field(description="How many runs match, on all pages")


class Origin(Record):
    """How the hub made a model by optimising another."""

    source_id: str
    source_name: str
    target: str
    run_id: str
    caveat: str | None = Field(None, description="Why its proof is not sure")
    model_ids: dict[str, str] = Field(description="By name: the model, then what was cut from it")


class StoredModel(Record):
    id: str
    name: str
    sample: bool = False
    created: datetime | None = None
    sha256: str | None = None
    size_bytes: int | None = None
    origin: Origin | None = None
