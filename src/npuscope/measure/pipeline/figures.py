"""Turns the probe's trials into a profile's pipeline, and says what to make of it."""

from typing import Any

from npuscope.profile import DepthTrial, Finding, Notice, Pipeline, Stage
from npuscope.units import count_text, format_budget, format_ms, format_time

# A further slot costs memory and latency, so it must gain more than the noise between two trials.
_SAME_RATE = 0.97
_STEADY_FRAMES = 20
_REMEDIES = {
    "read": "Faster storage would help; a faster model would not.",
    "decode": "Smaller images, more --workers or a hardware decoder would help; a faster model would not.",
    "preprocess": "Smaller images, more --workers or a 2D engine would help; a faster model would not.",
    "inference": "A faster model would help, and a greater --depth may.",
    "postprocess": "A higher --score-threshold would help; a faster model would not.",
}


def read_pipeline(trials: list[dict[str, Any]], budget_ms: float | None, *, swept: bool) -> Pipeline:
    """The only trial, or the one that a sweep recommends."""
    tried = [Pipeline.model_validate(trial) for trial in trials]
    within = [each for each in tried if _within(each, budget_ms) is not False]
    if within:
        fastest = max(each.fps or 0 for each in within)
        chosen = next(each for each in within if (each.fps or 0) >= _SAME_RATE * fastest)
    else:
        chosen = min(tried, key=_p99_ms)
    chosen.limit = max(chosen.stages, key=_period_ms).name
    if swept:
        chosen.sweep = [
            DepthTrial(
                depth=each.depth,
                fps=each.fps or 0,
                p99_ms=_p99_ms(each),
                within_budget=_within(each, budget_ms),
            )
            for each in tried
        ]
    return chosen


def pipeline_findings(pipeline: Pipeline, budget_ms: float | None) -> list[Finding]:
    findings = []
    if pipeline.sweep and _within(pipeline, budget_ms) is not False:
        within = f", within the budget of {format_budget(budget_ms)}" if budget_ms else ""
        message = (
            f"Use --depth {pipeline.depth}: {pipeline.fps:,.1f} frames a second at a p99 of "
            f"{format_ms(_p99_ms(pipeline))}{within}."
        )
        findings.append(Finding(code="recommended_depth", message=message))
    if len(pipeline.stages) > 1:
        stage = max(pipeline.stages, key=_period_ms)
        message = (
            f"The {stage.name} stage limits the frame rate, at {format_ms(stage.mean_ms)} a frame on "
            f"{count_text(stage.workers or 1, 'thread')}. {_REMEDIES[stage.name]}"
        )
        findings.append(Finding(code="pipeline_limit", message=message))
    return findings


def pipeline_warnings(pipeline: Pipeline, budget_ms: float | None) -> list[Notice]:
    warnings = []
    if budget_ms and _within(pipeline, budget_ms) is False:
        p99 = format_time(_p99_ms(pipeline), "measured", budget_ms)
        least = " No depth meets it, and this one comes closest." if pipeline.sweep else ""
        message = (
            f"At depth {pipeline.depth} the end-to-end p99 is {p99}, over the "
            f"budget of {format_budget(budget_ms)}.{least}"
        )
        warnings.append(Notice(code="over_budget", message=message))
    if pipeline.frames < max(_STEADY_FRAMES, 5 * pipeline.depth):
        message = (
            f"Too few frames ({pipeline.frames}) ran for a steady frame rate or a p99. Add --frames 500."
        )
        warnings.append(Notice(code="few_frames", message=message))
    return warnings


def _period_ms(stage: Stage) -> float:
    """The least time between two frames that the stage allows."""
    return (stage.mean_ms or 0) / (stage.workers or 1)


def _p99_ms(pipeline: Pipeline) -> float:
    assert pipeline.end_to_end and pipeline.end_to_end.p99_ms is not None
    return pipeline.end_to_end.p99_ms


def _within(pipeline: Pipeline, budget_ms: float | None) -> bool | None:
    return None if budget_ms is None else _p99_ms(pipeline) <= budget_ms
