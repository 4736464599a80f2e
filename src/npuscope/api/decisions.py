"""Compares runs with each other, and with limits."""

import math
from collections.abc import Mapping

from npuscope.analysis.check import Limits, check_profile
from npuscope.analysis.diff import diff_profiles
from npuscope.api.runs import RunSource, load_run
from npuscope.errors import InputError
from npuscope.results.check import Check
from npuscope.results.diff import Diff
from npuscope.units import parse_budget, parse_bytes, parse_share


def diff(a: RunSource, b: RunSource) -> Diff:
    """Line up two runs layer by layer, and judge whether `b` is really faster or slower than `a`."""
    return diff_profiles(load_run(a), load_run(b))


def check(
    run: RunSource,
    *,
    budget: str | float | None = None,
    max_arena: str | int | None = None,
    max_flash: str | int | None = None,
    baseline: RunSource | None = None,
    max_regression: str | float | None = None,
    no_new_fallbacks: bool = False,
    min_fps: float | None = None,
    min_accuracy: Mapping[str, str | float] | None = None,
    verified: bool = False,
) -> Check:
    """Hold a run against each limit that is given. Without a baseline, every fallback counts as new."""
    if max_regression is not None and baseline is None:
        raise InputError("--max-regression needs a run to compare with. Add --baseline RUN.")
    if baseline is not None and max_regression is None and not no_new_fallbacks:
        raise InputError("No gate uses the baseline. Add --max-regression 5% or --no-new-fallbacks.")
    if isinstance(max_regression, int | float) and max_regression >= 1:
        raise InputError(f"The regression limit {max_regression} is ambiguous. Write it like '5%' or 0.05.")
    if min_fps is not None and not 0 < min_fps < math.inf:
        raise InputError(f"Cannot use {min_fps!r} as the least frame rate. Write it like 30.")
    limits = Limits(
        budget_ms=None if budget is None else parse_budget(budget),
        max_arena_bytes=None if max_arena is None else parse_bytes(max_arena, "arena limit"),
        max_flash_bytes=None if max_flash is None else parse_bytes(max_flash, "flash limit"),
        max_regression=None if max_regression is None else parse_share(max_regression, "regression limit"),
        no_new_fallbacks=no_new_fallbacks,
        min_fps=min_fps,
        min_accuracy={metric: _least_score(metric, least) for metric, least in (min_accuracy or {}).items()},
        verified=verified,
    )
    if limits == Limits():
        raise InputError(
            "There is nothing to check. Give a gate, such as --budget 10ms or --max-arena 256KiB."
        )
    return check_profile(load_run(run), limits, None if baseline is None else load_run(baseline))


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
