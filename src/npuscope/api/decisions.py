"""Compares runs with each other, and with limits."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

from npuscope.analysis.check import Limits, check_profile
from npuscope.analysis.diff import diff_profiles
from npuscope.api.runs import RunSource, load_run
from npuscope.api.sources import flag_of, is_workload, refuse_for_workload
from npuscope.errors import InputError
from npuscope.options import (
    BASELINE,
    BUDGET,
    MAX_ARENA,
    MAX_FLASH,
    MAX_REGRESSION,
    NO_NEW_FALLBACKS,
    SAME_INTERFACE,
)
from npuscope.profile import Profile
from npuscope.progress import Progress, quiet
from npuscope.results.check import Check
from npuscope.results.diff import Diff
from npuscope.results.workload import WorkloadCheck
from npuscope.units import parse_share

if TYPE_CHECKING:
    from npuscope.graph.model import Graph


def diff(a: RunSource, b: RunSource) -> Diff:
    """Line up two runs layer by layer, and judge whether `b` is really faster or slower than `a`."""
    return diff_profiles(load_run(a), load_run(b))


@overload
def check(run: Profile, **options: Any) -> Check: ...
@overload
def check(run: "RunSource | Graph", **options: Any) -> Check | WorkloadCheck: ...
def check(
    run: "RunSource | Graph",
    *,
    budget: str | float | None = None,
    max_arena: str | int | None = None,
    max_flash: str | int | None = None,
    baseline: "RunSource | Graph | None" = None,
    max_regression: str | float | None = None,
    no_new_fallbacks: bool = False,
    same_interface: bool = False,
    min_fps: float | None = None,
    min_accuracy: Mapping[str, str | float] | None = None,
    verified: bool = False,
    target: str | Sequence[str] = (),
    progress: Progress = quiet,
    **options: Any,
) -> Check | WorkloadCheck:
    """Hold a run, a model or a workload's file against each limit that is given.

    A model, as `run` or as `baseline`, is estimated on `target` with the further `options` of `estimate`, and
    is not saved. Without a baseline, every fallback counts as new.
    """
    targets = [target] if isinstance(target, str) else list(target)
    if is_workload(run):
        from npuscope.api.workloads import check_workload

        common = {name: options.pop(name) for name in ("reserve", "vendor_tools") if name in options}
        refuse_for_workload(
            budget=budget,
            baseline=baseline,
            max_regression=max_regression,
            no_new_fallbacks=no_new_fallbacks,
            same_interface=same_interface,
            min_fps=min_fps,
            min_accuracy=min_accuracy,
            verified=verified,
            **options,
        )
        return check_workload(
            run, targets=targets, max_arena=max_arena, max_flash=max_flash, progress=progress, **common
        )
    if baseline is None and (max_regression is not None or same_interface):
        gate = SAME_INTERFACE if same_interface else MAX_REGRESSION
        raise InputError(f"{gate} needs a run to compare with. Add {BASELINE.at('RUN')}.")
    if baseline is not None and max_regression is None and not (no_new_fallbacks or same_interface):
        raise InputError(
            f"No gate uses the baseline. Add {MAX_REGRESSION.at('5%')}, {NO_NEW_FALLBACKS} or {SAME_INTERFACE}."
        )
    if isinstance(max_regression, int | float) and max_regression >= 1:
        raise InputError(f"The regression limit {max_regression} is ambiguous. Write it like '5%' or 0.05.")
    if min_fps is not None and not 0 < min_fps < math.inf:
        raise InputError(f"Cannot use {min_fps!r} as the least frame rate. Write it like 30.")
    limits = Limits(
        budget_ms=BUDGET.read(budget),
        max_arena_bytes=MAX_ARENA.read(max_arena),
        max_flash_bytes=MAX_FLASH.read(max_flash),
        max_regression=MAX_REGRESSION.read(max_regression),
        no_new_fallbacks=no_new_fallbacks,
        same_interface=same_interface,
        min_fps=min_fps,
        min_accuracy={metric: _least_score(metric, least) for metric, least in (min_accuracy or {}).items()},
        verified=verified,
    )
    if not targets:
        if options:
            raise InputError(
                f"{flag_of(min(options))} is for estimating a model. Add --target, or leave it out."
            )
        profile, before = _saved(run), None if baseline is None else _saved(baseline)
        if limits == Limits():
            raise InputError(
                f"There is nothing to check. Give a gate, such as {BUDGET.at('10ms')} or {MAX_ARENA.at('256KiB')}."
            )
        return check_profile(profile, limits, before)
    if targets[1:]:
        raise InputError("A model is checked on one --target. For several, list it in a workload file.")
    if isinstance(run, Profile):
        raise InputError("A run has its chip already. Leave out the target, or give a model.")
    from npuscope.api.estimating import estimate

    profile = estimate(run, targets[0], save=False, progress=progress, **options)
    if baseline is None or isinstance(baseline, Profile) or not _is_model(baseline):
        return check_profile(profile, limits, None if baseline is None else _saved(baseline))
    options.pop("converted", None)  # it is the checked model's
    return check_profile(
        profile, limits, estimate(baseline, targets[0], save=False, progress=progress, **options)
    )


def _is_model(source: object) -> bool:
    if not isinstance(source, str | os.PathLike):
        return not isinstance(source, Profile)
    name = os.fspath(source).lower()
    return name.startswith("sample:") or name.endswith((".tflite", ".onnx"))


def _saved(source: "RunSource | Graph") -> Profile:
    """A run may be named after its model, so the history is asked first."""
    if isinstance(source, Profile | str | os.PathLike):
        try:
            return load_run(source)
        except InputError:
            if not _is_model(source):
                raise
    raise InputError(f"{getattr(source, 'name', source)} is a model, not a run. Add --target to estimate it.")


def _least_score(metric: str, least: str | float) -> float:
    if metric.endswith("error"):
        raise InputError(f"A lower {metric} is better, so it has no minimum. Use --verified.")
    try:
        score = parse_share(least) if isinstance(least, str) and "%" in least else float(least)
    except (InputError, ValueError):
        score = math.nan
    if not metric or not 0 <= score <= 1:
        raise InputError(
            f"Cannot use '{metric}={least}' as a least accuracy. Write it like top1=0.7 or map=35%."
        )
    return score
