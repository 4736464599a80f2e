"""Holds a run against limits. A figure that is unknown, partial or too close to call never passes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from npuscope.analysis import noise
from npuscope.analysis.alignment import align
from npuscope.analysis.diff import doubt_name
from npuscope.profile import Node, Notice, Profile
from npuscope.results.check import Check, Gate, GateUnit, Verdict
from npuscope.results.diff import ComparedRun
from npuscope.units import format_bytes, format_ms

# A verdict, the figure that it rests on, and the reason.
_Outcome = tuple[Verdict, float | None, str]


@dataclass(frozen=True)
class Limits:
    budget_ms: float | None = None
    max_arena_bytes: int | None = None
    max_regression: float | None = None
    no_new_fallbacks: bool = False
    min_fps: float | None = None
    min_accuracy: Mapping[str, float] = field(default_factory=dict)
    verified: bool = False


def check_profile(run: Profile, limits: Limits, baseline: Profile | None = None) -> Check:
    gates = [
        Gate(name=name, unit=unit, limit=limit, verdict=verdict, actual=actual, message=message)
        for name, unit, limit, (verdict, actual, message) in _gates(run, limits, baseline)
    ]
    verdicts = {gate.verdict for gate in gates}
    warnings = list(run.warnings) + [
        Notice(code=warning.code, message=f"Baseline: {warning.message}")
        for warning in (baseline.warnings if baseline else ())
        if warning not in run.warnings
    ]
    if baseline and (differences := noise.setup_differences(baseline, run)):
        message = f"The baseline differs from the run in more than its model: {', '.join(differences)}."
        warnings.append(Notice(code="baseline_differs", message=message))
    return Check(
        verdict="fail" if "fail" in verdicts else "pass" if verdicts == {"pass"} else "inconclusive",
        run=ComparedRun.of(run),
        baseline=ComparedRun.of(baseline) if baseline else None,
        gates=gates,
        warnings=warnings,
    )


def _gates(
    run: Profile, limits: Limits, baseline: Profile | None
) -> Iterator[tuple[str, GateUnit, float, _Outcome]]:
    if limits.budget_ms is not None:
        yield "budget", "ms", limits.budget_ms, _budget(run, limits.budget_ms)
    if limits.max_arena_bytes is not None:
        yield "arena", "bytes", limits.max_arena_bytes, _arena(run, limits.max_arena_bytes)
    if baseline and limits.max_regression is not None:
        yield "regression", "share", limits.max_regression, _regression(run, baseline, limits.max_regression)
    if limits.no_new_fallbacks:
        yield "fallbacks", "count", 0, _fallbacks(run, baseline)
    if limits.min_fps is not None:
        yield "fps", "fps", limits.min_fps, _fps(run, limits.min_fps)
    for metric, least in limits.min_accuracy.items():
        yield f"accuracy.{metric}", "share", least, _accuracy(run, metric, least)
    if limits.verified:
        yield "verified", "count", 1, _verified(run)


def _partial(run: Profile) -> tuple[float, str] | None:
    """The part of the total that is known, where that is not all of it, and a phrase for it."""
    latency = run.latency
    if latency.ms is None and latency.lower_bound_ms:
        return (
            latency.lower_bound_ms,
            f"The total is unknown, but at least {format_ms(latency.lower_bound_ms)}",
        )
    if latency.ms is not None and latency.scope == "npu_only":
        estimated = "" if latency.basis == "measured" else "an estimated "
        return latency.ms, f"The NPU alone takes {estimated}{format_ms(latency.ms)}"
    return None


def _budget(run: Profile, budget_ms: float) -> _Outcome:
    ms, budget = run.latency.ms, f"the budget of {format_ms(budget_ms)}"
    if run.memory.fits is False:
        return "fail", ms, "The model does not fit in the chip's memory, so it meets no budget."
    if cause := noise.distortion(run):
        return "inconclusive", None, f"The run's time {cause}, so it is not the board's latency."
    if partial := _partial(run):
        if partial[0] > budget_ms:
            return "fail", partial[0], f"{partial[1]}, which is over {budget}."
        return "inconclusive", None, f"{partial[1]}. The rest may or may not fit in {budget}."
    if not ms:
        hint = " Import the run again with --clock." if run.latency.cycles else ""
        return "inconclusive", None, f"The total time is unknown.{hint}"
    measured = run.latency.basis == "measured"
    figure = f"The {'measured' if measured else 'estimated'} {format_ms(ms)}"
    if (total := noise.total(run)) is None:
        if ms > budget_ms:
            return "fail", ms, f"{figure} is over {budget}."
        return "inconclusive", ms, f"{figure} is within {budget}, but the estimate has no range."
    figure += (
        f" ({'with its noise' if measured else 'range'} {format_ms(total.low)} to {format_ms(total.high)})"
    )
    if total.high <= budget_ms:
        return "pass", ms, f"{figure} is within {budget}."
    if total.low > budget_ms:
        return "fail", ms, f"{figure} is over {budget}."
    return "inconclusive", ms, f"{figure} may be on either side of {budget}."


def _arena(run: Profile, most_bytes: int) -> _Outcome:
    size, limit = run.memory.arena_bytes, f"the limit of {format_bytes(most_bytes)}"
    if size is None:
        return "inconclusive", None, "The arena size is unknown."
    if size > most_bytes:
        return "fail", size, f"{format_bytes(size)} is {format_bytes(size - most_bytes)} over {limit}."
    if run.latency.scope == "npu_only":
        return (
            "inconclusive",
            size,
            f"{format_bytes(size)} is within {limit}, but the run covers the NPU only.",
        )
    return "pass", size, f"{format_bytes(size)} is within {limit}."


def _regression(run: Profile, baseline: Profile, most: float) -> _Outcome:
    limit = f"the limit of {most:+.1%}"
    for which, each in (("run", run), ("baseline", baseline)):
        if cause := noise.distortion(each):
            return "inconclusive", None, f"The {which}'s time {cause}, so it is not the board's latency."
    if partial := _partial(run):
        before = None if _partial(baseline) else noise.total(baseline)
        exact = noise.is_exact(baseline, run)
        if before and partial[0] > (1 + most) * (before.value if exact else before.high):
            message = f"{partial[1]}, against {format_ms(before.value)} for the whole baseline: over {limit}."
            return "fail", None, message
        return "inconclusive", None, f"{partial[1]}, and a part cannot show that the whole is no slower."
    change, interval = noise.relative_change(baseline, run)
    if change is None or run.latency.scope == "npu_only":
        which = "baseline" if run.latency.ms else "run"
        return "inconclusive", None, f"The {which}'s time for the whole inference is unknown."
    figure = f"{change:+.1%} against the baseline"
    if interval is None:
        return "inconclusive", change, f"{figure}, but an estimate with no range cannot confirm that."
    if interval.low < interval.high:
        figure += f" ({interval.low:+.1%} to {interval.high:+.1%} with {doubt_name(baseline, run)})"
    if interval.high <= most + noise.ROUNDING:
        return "pass", change, f"{figure} is within {limit}."
    if interval.low > most:
        return "fail", change, f"{figure} is over {limit}."
    return "inconclusive", change, f"{figure} may be on either side of {limit}."


def _new_fallbacks(run: Profile, baseline: Profile | None) -> list[Node]:
    if baseline is None:
        return run.fallbacks
    new = []
    for match in align(baseline, run):
        before, after = ([piece for piece in side if piece.fallback] for side in (match.a, match.b))
        if sum(piece.operator_count for piece in after) > sum(piece.operator_count for piece in before):
            new += [piece.node for piece in after]
    return new


def _fallbacks(run: Profile, baseline: Profile | None) -> _Outcome:
    if run.fell_back:
        if baseline and baseline.fell_back:
            return "inconclusive", None, "Both the run and the baseline fell back to the CPU as a whole."
        return "fail", len(run.fallbacks) or None, "The whole run fell back to the CPU."
    if baseline and run.engine == "cpu" != baseline.engine and baseline.engine and not run.fallbacks:
        return (
            "fail",
            None,
            f"The run used the CPU only, and the baseline used the {baseline.engine.upper()}.",
        )
    if new := _new_fallbacks(run, baseline):
        if baseline and ComparedRun.of(baseline).fallbacks is None:
            return "inconclusive", None, "The run has fallbacks, and the baseline does not show its own."
        named = "; ".join(
            f"{node.op} {node.name.partition(';')[0]}"
            + (f" ({node.fallback_reason.rstrip('.')})" if node.fallback_reason else "")
            for node in new[:3]
        )
        more = f"; and {len(new) - 3} more" if len(new) > 3 else ""
        return "fail", len(new), f"{'New on' if baseline else 'On'} the CPU: {named}{more}."
    if not run.nodes or run.latency.scope == "npu_only" or run.engine is None:
        return "inconclusive", None, "The run does not show which layers fell back to the CPU."
    return (
        "pass",
        0,
        "Every fallback is in the baseline too." if run.fallbacks else "No layer falls back to the CPU.",
    )


def _fps(run: Profile, least: float) -> _Outcome:
    if run.pipeline is None or (fps := run.pipeline.fps) is None:
        return "inconclusive", None, "The run has no frame rate. Run it with --images or --depth."
    figure, limit = f"{fps:,.1f} frames a second", f"the minimum of {least:g}"
    if abs(fps - least) < fps * noise.least_noise(run):
        return "inconclusive", fps, f"{figure} is within the noise of {limit}."
    return (
        ("pass", fps, f"{figure} meets {limit}.")
        if fps > least
        else ("fail", fps, f"{figure} is under {limit}.")
    )


def _accuracy(run: Profile, metric: str, least: float) -> _Outcome:
    scores = {name: value for name, value in (run.accuracy or {}).items() if value is not None}
    if (score := scores.get(metric)) is None:
        hint = f"It has {', '.join(scores)}." if scores else "Run it with --ground-truth or --verify."
        return "inconclusive", None, f"The run has no {metric}. {hint}"
    if score >= least - noise.ROUNDING:
        return "pass", score, f"{metric} of {score:.4g} meets the minimum of {least:g}."
    return "fail", score, f"{metric} of {score:.4g} is under the minimum of {least:g}."


def _verified(run: Profile) -> _Outcome:
    passed = (run.accuracy or {}).get("verify_passed")
    if passed is None:
        return (
            "inconclusive",
            None,
            "The run's outputs were not compared with the CPU's. Run it with --verify.",
        )
    if passed == 1:
        return "pass", passed, "The outputs agree with the CPU's."
    return "fail", passed, "The outputs differ from the CPU's."
