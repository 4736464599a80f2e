"""Holds a run against limits, one gate for each."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from npuscope.analysis import judge, noise
from npuscope.analysis.alignment import align
from npuscope.analysis.interface import interface_changes
from npuscope.analysis.judge import Ruling
from npuscope.profile import Node, Notice, Profile
from npuscope.results.check import Check, Gate, GateUnit, Verdict
from npuscope.results.diff import ComparedRun
from npuscope.units import format_ms

_VERDICTS: dict[str, Verdict] = {
    "pass": "pass",
    "fail": "fail",
    "close": "inconclusive",
    "unknown": "inconclusive",
}

GateRuling = tuple[str, GateUnit, float, Ruling]
"""A gate's name, unit and limit, and the ruling on it."""


@dataclass(frozen=True)
class Limits:
    budget_ms: float | None = None
    max_arena_bytes: int | None = None
    max_flash_bytes: int | None = None
    max_regression: float | None = None
    no_new_fallbacks: bool = False
    same_interface: bool = False
    min_fps: float | None = None
    min_accuracy: Mapping[str, float] = field(default_factory=dict)
    verified: bool = False


def check_profile(run: Profile, limits: Limits, baseline: Profile | None = None) -> Check:
    of_baseline = _baseline_warnings(run, baseline) if baseline else []
    gates = gates_of(run, _gates(run, limits, baseline, of_baseline))
    return Check(
        verdict=verdict_of(gates),
        run=ComparedRun.of(run),
        baseline=ComparedRun.of(baseline) if baseline else None,
        gates=gates,
        warnings=[*run.warnings, *of_baseline],
    )


def gates_of(run: judge.Placed, rulings: Iterable[GateRuling]) -> list[Gate]:
    """What cannot run, or does not fit, fails them all."""
    blocked, gates = judge.blocked(run), []
    for name, unit, limit, own in rulings:
        ruled, message, actual = blocked or own
        verdict = _VERDICTS[ruled]
        gates.append(Gate(name=name, unit=unit, limit=limit, verdict=verdict, actual=actual, message=message))
    return gates


def verdict_of(gates: Iterable[Gate]) -> Verdict:
    verdicts = {gate.verdict for gate in gates}
    return "fail" if "fail" in verdicts else "pass" if verdicts == {"pass"} else "inconclusive"


def size_gates(run: judge.Placed, limits: Limits, *, is_npu_only: bool = False) -> Iterator[GateRuling]:
    for name, what, size_bytes, most in (
        ("arena", "The arena size", run.memory.arena_bytes, limits.max_arena_bytes),
        ("flash", "The need of flash", run.memory.flash_bytes, limits.max_flash_bytes),
    ):
        if most is not None:
            yield name, "bytes", most, judge.size(run, what, size_bytes, most, is_npu_only=is_npu_only)


def _baseline_warnings(run: Profile, baseline: Profile) -> list[Notice]:
    warnings = [
        Notice(code=warning.code, message=f"Baseline: {warning.message}")
        for warning in baseline.warnings
        if warning not in run.warnings or warning.effect == "lower_bound"
    ]
    differences = noise.setup_differences(baseline, run)
    if judge.missed_accelerator(run):  # that is the change under test, not a fault of the baseline
        differences = [name for name in differences if name not in ("engine", "delegate", "clock_hz")]
    if differences:
        message = f"The baseline differs from the run in more than its model: {', '.join(differences)}."
        code = "baseline_release" if differences == ["npuscope"] else "baseline_differs"
        warnings.append(Notice(code=code, message=message))
    return warnings


def _gates(
    run: Profile, limits: Limits, baseline: Profile | None, of_baseline: list[Notice]
) -> Iterator[GateRuling]:
    if limits == Limits():
        yield "fits", "count", 1, judge.room(run)
    if limits.budget_ms is not None:
        yield "budget", "ms", limits.budget_ms, judge.judge(run, limits.budget_ms)
    yield from size_gates(run, limits, is_npu_only=run.latency.scope == "npu_only")
    if baseline and limits.max_regression is not None:
        ruling = judge.weigh(
            _regression(run, baseline, limits.max_regression), "time", run.warnings, "The time"
        )
        # Here a baseline that is too short would fail a sound run, so any caveat on it leaves no verdict.
        if cause := judge.distrust("time", of_baseline, "The comparison"):
            ruling = Ruling("unknown", cause)
        yield "regression", "share", limits.max_regression, ruling
    if limits.no_new_fallbacks:
        yield "fallbacks", "count", 0, _fallbacks(run, baseline, of_baseline)
    if baseline and limits.same_interface:
        yield "interface", "count", 0, _interface(run, baseline)
    if limits.min_fps is not None:
        ruling = judge.weigh(_fps(run, limits.min_fps), "frame_rate", run.warnings, "The frame rate")
        yield "fps", "fps", limits.min_fps, ruling
    for metric, least in limits.min_accuracy.items():
        ruling = judge.weigh(_accuracy(run, metric, least), "accuracy", run.warnings, "The accuracy")
        if metric.startswith("verify_"):
            ruling = judge.weigh(ruling, "outputs", run.warnings, "The comparison")
        yield f"accuracy.{metric}", "share", least, ruling
    if limits.verified:
        yield "verified", "count", 1, judge.weigh(_verified(run), "outputs", run.warnings, "The comparison")


def _regression(run: Profile, baseline: Profile, most: float) -> Ruling:
    limit = f"the limit of {most:+.1%}"
    if part := judge.known_part(run):
        before = None if judge.known_part(baseline) else noise.total(baseline)
        exact = noise.is_exact(baseline, run)
        if before and part[0] > (1 + most) * (before.value if exact else before.high):
            return Ruling(
                "fail", f"{part[1]}, against {format_ms(before.value)} for the whole baseline: over {limit}."
            )
        return Ruling("unknown", f"{part[1]}, and a part cannot show that the whole is no slower.")
    change, interval = noise.relative_change(baseline, run)
    if change is None or run.latency.scope == "npu_only":
        which = "baseline" if run.latency.ms else "run"
        return Ruling("unknown", f"The {which}'s time for the whole inference is unknown.")
    shown = f"{change:+.1%} against the baseline"
    if interval is None:
        return Ruling("unknown", f"{shown}, but an estimate with no range cannot confirm that.", change)
    if interval.low < interval.high:
        shown += (
            f" ({interval.low:+.1%} to {interval.high:+.1%} with {noise.uncertainty_name(baseline, run)})"
        )
    return judge.within(interval, most, shown, limit)


def _new_fallbacks(run: Profile, baseline: Profile | None) -> list[Node]:
    if baseline is None:
        return run.fallbacks
    new = []
    for match in align(baseline, run):
        before, after = ([piece for piece in side if piece.fallback] for side in (match.a, match.b))
        if sum(piece.operator_count for piece in after) > sum(piece.operator_count for piece in before):
            new += [piece.node for piece in after]
    return new


def _fallbacks(run: Profile, baseline: Profile | None, of_baseline: list[Notice]) -> Ruling:
    if judge.missed_accelerator(run):
        if baseline and judge.missed_accelerator(baseline):
            return Ruling("unknown", "Both the run and the baseline fell back to the CPU as a whole.")
        return Ruling("fail", "The whole run fell back to the CPU.", len(run.fallbacks) or None)
    if baseline and run.engine == "cpu" and baseline.engine in ("npu", "gpu") and not run.fallbacks:
        return Ruling(
            "fail", f"The run used the CPU only, and the baseline used the {baseline.engine.upper()}."
        )
    if cause := judge.distrust("layers", of_baseline, "The comparison"):
        return Ruling("unknown", cause)
    return judge.weigh(_layers_on_cpu(run, baseline), "layers", run.warnings, "The list of layers")


def _layers_on_cpu(run: Profile, baseline: Profile | None) -> Ruling:
    if new := _new_fallbacks(run, baseline):
        if baseline and ComparedRun.of(baseline).fallbacks is None:
            return Ruling("unknown", "The run has fallbacks, and the baseline does not show its own.")
        named = "; ".join(
            f"{node.op} {node.name.partition(';')[0]}"
            + (f" ({node.fallback_reason.rstrip('.')})" if node.fallback_reason else "")
            for node in new[:3]
        )
        more = f"; and {len(new) - 3} more" if len(new) > 3 else ""
        return Ruling("fail", f"{'New on' if baseline else 'On'} the CPU: {named}{more}.", len(new))
    if not run.nodes or run.latency.scope == "npu_only" or run.engine is None:
        return Ruling("unknown", "The run does not show which layers fell back to the CPU.")
    if run.fallbacks:
        return Ruling("pass", "Every fallback is in the baseline too.", 0)
    return Ruling("pass", "No layer falls back to the CPU.", 0)


def _interface(run: Profile, baseline: Profile) -> Ruling:
    changes = interface_changes(baseline, run)
    if changes is None:
        which = "baseline" if run.interface else "run"
        return Ruling("unknown", f"The {which} does not record its inputs and outputs. Give its model.")
    if changes:
        more = f" There are {len(changes)} changes in all." if changes[3:] else ""
        return Ruling("fail", " ".join(changes[:3]) + more, len(changes))
    return Ruling("pass", "The inputs and outputs are the baseline's.", 0)


def _fps(run: Profile, least: float) -> Ruling:
    if run.pipeline is None or (fps := run.pipeline.fps) is None:
        return Ruling("unknown", "The run has no frame rate. Run it with --images or --depth.")
    shown, limit = f"{fps:,.1f} frames a second", f"the minimum of {least:g}"
    if abs(fps - least) < fps * noise.least_noise(run):
        return Ruling("close", f"{shown} is within the noise of {limit}.", fps)
    if fps > least:
        return Ruling("pass", f"{shown} meets {limit}.", fps)
    return Ruling("fail", f"{shown} is under {limit}.", fps)


def _accuracy(run: Profile, metric: str, least: float) -> Ruling:
    scores = {name: value for name, value in (run.accuracy or {}).items() if value is not None}
    if (score := scores.get(metric)) is None:
        hint = f"It has {', '.join(scores)}." if scores else "Run it with --ground-truth or --verify."
        return Ruling("unknown", f"The run has no {metric}. {hint}")
    if score >= least - noise.ROUNDING:
        return Ruling("pass", f"{metric} of {score:.4g} meets the minimum of {least:g}.", score)
    return Ruling("fail", f"{metric} of {score:.4g} is under the minimum of {least:g}.", score)


def _verified(run: Profile) -> Ruling:
    passed = (run.accuracy or {}).get("verify_passed")
    if passed is None:
        return Ruling("unknown", "The run's outputs were not compared with the CPU's. Run it with --verify.")
    if passed == 1:
        return Ruling("pass", "The outputs agree with the CPU's.", passed)
    return Ruling("fail", "The outputs differ from the CPU's.", passed)
