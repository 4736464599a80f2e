"""The one judge of a figure, its caveats and a limit. Every verdict and every gate comes from here."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

from npuscope.analysis import noise
from npuscope.caveats import Quantity
from npuscope.options import CLOCK
from npuscope.profile import Memory, Notice, Profile
from npuscope.results.fit import Obstacle, Verdict
from npuscope.trust import caveat_on, refusals
from npuscope.units import format_budget, format_bytes, format_figure, format_time

_WORST_FIRST: tuple[Verdict, ...] = ("fail", "unknown", "close", "pass")
_TOO_LARGE: dict[str, Obstacle] = {"ram_exceeded": "ram", "flash_exceeded": "flash"}
_TIGHT: dict[str, Obstacle] = {"ram_tight": "ram", "flash_tight": "flash"}
_DISTRUST = {
    "lower_bound": "is incomplete",
    "doubtful": "is in doubt",
    "invalid": "is invalid",
    "cannot_run": "means nothing",
}


class Ruling(NamedTuple):
    verdict: Verdict
    reason: str
    actual: float | None = None
    """The figure that the verdict rests on."""


class Placed(Protocol):
    """What is put on a chip: a run's model, or a workload."""

    runnable: bool | None
    memory: Memory
    warnings: list[Notice]


def worst(rulings: Iterable[Ruling]) -> Ruling:
    """Of rulings that are as bad, the first."""
    return min(rulings, key=lambda ruling: _WORST_FIRST.index(ruling.verdict))


def distrust(quantity: Quantity, warnings: Iterable[Notice], subject: str) -> str | None:
    """Why a figure cannot be taken as it is, in sentences that start with `subject`."""
    caveat = caveat_on(quantity, warnings)
    return f"{subject} {_DISTRUST[caveat.effect]}. {caveat.message}" if caveat else None


def weigh(ruling: Ruling, quantity: Quantity, warnings: Sequence[Notice], subject: str) -> Ruling:
    """What is left of a ruling on the bare figure, once the caveats on that figure are counted."""
    caveat = caveat_on(quantity, warnings)
    if caveat is None or (caveat.effect == "lower_bound" and ruling.verdict == "fail"):
        return ruling
    actual = ruling.actual if caveat.effect == "doubtful" else None
    return Ruling("unknown", distrust(quantity, [caveat], subject) or "", actual)


def within(figure: noise.Interval, limit: float, shown: str, shown_limit: str) -> Ruling:
    """A figure that must be no more than `limit`. `shown` and `shown_limit` are the two in words."""
    if figure.high <= limit + noise.ROUNDING:
        return Ruling("pass", f"{shown} is within {shown_limit}.", figure.value)
    if figure.low > limit:
        return Ruling("fail", f"{shown} is over {shown_limit}.", figure.value)
    return Ruling("close", f"{shown} may be on either side of {shown_limit}.", figure.value)


def obstacles(warnings: Sequence[Notice]) -> list[Obstacle]:
    """What keeps a model off a chip or, failing that, what it nearly fills."""
    refused: list[Obstacle] = ["runtime"] if refusals(warnings) else []
    too_large, tight = (
        [codes[w.code] for w in warnings if w.code in codes] for codes in (_TOO_LARGE, _TIGHT)
    )
    return list(dict.fromkeys(refused + too_large or tight))


def blocked(run: Placed) -> Ruling | None:
    """The failure of a model that cannot run or does not fit. It stands before every limit."""
    if refused := refusals(run.warnings):
        return Ruling("fail", " ".join(["It cannot run.", *(each.message for each in refused)]))
    if run.runnable is False:
        return Ruling("fail", "It cannot run.")
    if run.memory.fits is False:
        causes = (each.message for each in run.warnings if each.code in _TOO_LARGE)
        return Ruling("fail", " ".join(["It does not fit in the chip's memory.", *causes]))
    return None


def room(run: Placed) -> Ruling:
    """Whether the model runs on the chip, and leaves room for an application."""
    if ruling := blocked(run):
        return ruling
    if tight := [each.message for each in run.warnings if each.code in _TIGHT]:
        ruling = Ruling("close", " ".join(tight))
    elif run.memory.fits:
        ruling = Ruling("pass", "It runs, and fits in memory.")
    elif run.runnable:
        ruling = Ruling("pass", "It runs.")
    else:
        ruling = Ruling("unknown", "Nothing shows that it runs and fits.")
    return weigh(ruling, "memory", run.warnings, "Its need of memory")


def judge(run: Profile, budget_ms: float | None) -> Ruling:
    """A run's verdict: does the model run, fit and meet the budget?"""
    if budget_ms is None or blocked(run):
        return room(run)
    time = weigh(_time(run, budget_ms), "time", run.warnings, "The time")
    if run.memory.fits is None:  # a log, which says nothing of the chip's memory
        return time
    return worst([time, room(run)._replace(actual=time.actual)])


def missed_accelerator(run: Profile) -> bool:
    """Whether the whole model ran on the CPU although the user did not ask for that."""
    is_passed_over = run.engine == "cpu" and any(each.code == "float_model" for each in run.warnings)
    return run.fell_back or is_passed_over


def known_part(run: Profile, limit_ms: float | None = None) -> tuple[float, str] | None:
    """The part of the total that is known, where that is not all of it, and a phrase for it."""
    latency = run.latency
    text = partial(format_time, basis=latency.basis, limit_ms=limit_ms)
    if latency.ms is None:
        least = latency.lower_bound_ms
        return (least, f"The total is unknown, but at least {text(least)}") if least else None
    if latency.scope == "npu_only":
        estimated = "" if latency.basis == "measured" else "an estimated "
        return latency.ms, f"The NPU alone takes {estimated}{text(latency.ms)}"
    return None


def _time(run: Profile, budget_ms: float) -> Ruling:
    ms, budget = run.latency.ms, f"the budget of {format_budget(budget_ms)}"
    if part := known_part(run, budget_ms):
        if part[0] > budget_ms:
            return Ruling("fail", f"{part[1]}, which is over {budget}.", part[0])
        return Ruling("unknown", f"{part[1]}. The rest may or may not fit in {budget}.")
    if not ms:
        hint = f" Import the run again with {CLOCK}." if run.latency.cycles else ""
        return Ruling("unknown", f"The total time is unknown.{hint}")
    measured = run.latency.basis == "measured"
    text = partial(format_time, basis=run.latency.basis, limit_ms=budget_ms)
    shown = f"The {'measured' if measured else 'estimated'} {text(ms)}"
    if (total := noise.total(run)) is None:
        if ms > budget_ms:
            return Ruling("fail", f"{shown} is over {budget}.", ms)
        return Ruling("unknown", f"{shown} is within {budget}, but the estimate has no range.", ms)
    low, high = (text(end).removesuffix(" ms") for end in (total.low, total.high))
    shown += f" ({low} to {high}{' with its noise' if measured else ''})"
    return within(total, budget_ms, shown, budget)


def load(share: noise.Interval, warnings: Sequence[Notice]) -> Ruling:
    """The share of the time that a workload's inferences take. Its high end is infinite if a time is unknown."""
    shown = f"A load of {_span(share, 100, '%')}"
    return weigh(_bounded(share, 1, shown, "the chip's time"), "time", warnings, "The load")


def response(ms: noise.Interval, limit_ms: float, limit_name: str, warnings: Sequence[Notice]) -> Ruling:
    """The longest time from a request to its answer. It is infinite where requests pile up."""
    limit = f"its {limit_name} of {format_figure(limit_ms)} ms"
    if math.isinf(ms.value):
        ruling = within(ms, limit_ms, "With requests piling up, the response", limit)._replace(actual=None)
    else:
        ruling = _bounded(ms, limit_ms, f"A worst response of {_span(ms, 1, ' ms')}", limit)
    return weigh(ruling, "time", warnings, "The response")


def _bounded(figure: noise.Interval, limit: float, shown: str, shown_limit: str) -> Ruling:
    if not figure.value:
        return Ruling("unknown", "The models' times are unknown.")
    return within(figure, limit, shown, shown_limit)


def _span(figure: noise.Interval, scale: float, unit: str) -> str:
    value, low, high = (each * scale for each in (figure.value, figure.low, figure.high))
    end = "or more" if math.isinf(high) else f"to {format_figure(high)}"
    return f"{format_figure(value)}{unit} ({format_figure(low)} {end})"


def size(
    run: Placed, what: str, size_bytes: int | None, most_bytes: int, *, is_npu_only: bool = False
) -> Ruling:
    """A size in memory against a limit. `what` names it, as in "The arena size"."""
    limit = f"the limit of {format_bytes(most_bytes)}"
    if size_bytes is None:
        return Ruling("unknown", f"{what} is unknown.")
    shown = format_bytes(size_bytes)
    if size_bytes > most_bytes:
        ruling = Ruling(
            "fail", f"{shown} is {format_bytes(size_bytes - most_bytes)} over {limit}.", size_bytes
        )
    elif is_npu_only:
        return Ruling("unknown", f"{shown} is within {limit}, but the run covers the NPU only.", size_bytes)
    else:
        ruling = Ruling("pass", f"{shown} is within {limit}.", size_bytes)
    return weigh(ruling, "memory", run.warnings, what)


def incomparable(runs: dict[str, Profile]) -> str | None:
    """Why the times of these runs, by their labels, cannot be compared. Two NPUs' parts can be."""
    parts_alone = all(run.latency.scope == "npu_only" for run in runs.values())
    for label, run in runs.items():
        warnings = [each for each in run.warnings if not (parts_alone and each.code == "npu_only")]
        if cause := distrust("time", warnings, f"The time of {label}"):
            return cause
    return None
