"""Two runs, lined up layer by layer. Every difference is B less A."""

from typing import Literal

from pydantic import Field

from npuscope.profile import Latency, ModelInfo, Notice, Profile, Record, RunType, Unit

Change = Literal["matched", "added", "removed", "moved_to_cpu", "moved_from_cpu", "unmatched"]
Verdict = Literal["faster", "slower", "same", "within_noise", "unknown"]


class ComparedRun(Record):
    id: str
    name: str | None
    type: RunType
    target: str | None
    engine: Unit | None
    accelerator: str | None
    model: ModelInfo
    latency: Latency = Field(description="Without its samples")
    arena_bytes: int | None
    fallbacks: int | None = Field(description="How many nodes fell back to the CPU")
    runnable: bool | None = None
    warnings: list[Notice] = []

    @classmethod
    def of(cls, profile: Profile) -> "ComparedRun":
        latency = profile.latency
        runs = latency.runs or len(latency.samples_ms) or None
        shows_cpu = profile.fallbacks or (profile.nodes and latency.scope == "whole")
        return cls(
            id=profile.id,
            name=profile.name,
            type=profile.type,
            target=profile.target,
            engine=profile.engine,
            accelerator=profile.accelerator,
            model=profile.model,
            latency=latency.model_copy(update={"samples_ms": [], "runs": runs}),
            arena_bytes=profile.memory.arena_bytes,
            fallbacks=len(profile.fallbacks) if shows_cpu else None,
            runnable=profile.runnable,
            warnings=profile.warnings,
        )


class LayerSide(Record):
    """One run's part of a layer. It has several nodes where the other run fused them into one."""

    nodes: list[int]
    name: str
    ops: list[str]
    units: list[Unit]
    ms: float | None
    cycles: int | None
    output_shapes: list[list[int]]
    fallback_reason: str | None


class LayerDiff(Record):
    change: Change = Field(description="`unmatched` has no counterpart, although the model may well have it")
    a: LayerSide | None
    b: LayerSide | None
    delta_ms: float | None
    delta_cycles: int | None


class Diff(Record):
    a: ComparedRun
    b: ComparedRun
    verdict: Verdict = Field(description="B against A")
    reason: str = Field(description="The verdict in words")
    delta_ms: float | None
    delta_share: float | None = Field(description="The difference as a fraction of A")
    noise_ms: float | None = Field(description="How large a difference noise or estimation error explains")
    noise_share: float | None
    delta_arena_bytes: int | None
    interface_changes: list[str] | None = Field(
        None, description="Of the models' inputs and outputs. Null if a run does not record them"
    )
    layers: list[LayerDiff]
    warnings: list[Notice]
