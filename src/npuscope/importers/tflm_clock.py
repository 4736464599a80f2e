"""Turns the ticks of TFLite Micro's profiler into time."""

import math
import re
from collections.abc import Sequence

from npuscope.importers.capture import WHOLE, phrase
from npuscope.importers.nodes import apply_clock
from npuscope.importers.tflm_events import Event
from npuscope.options import CLOCK
from npuscope.profile import Profile

_CYCLE_TOTAL = phrase(rf"\( ({WHOLE}) \) cycles total")
_CFU_COUNTERS = re.compile(r"Counter \| +Total \| Starts")
_STATED_LENGTH = re.compile(
    rf"(?i:cycles[ _]per[ _]tick) ?[:=] ?({WHOLE})\s|\btick (?:=|is) ({WHOLE}) cycles|\b({WHOLE}) cycles per tick"
)
_STATED_RATE = re.compile(rf"(?i:ticks[ _]per[ _]second(?:\(\))?|tick[ _]rate) ?[:=] ?({WHOLE}) ?(?:Hz)?\n")
# How closely the log's lines must pin the rate down for it to be trusted, and for it to be shown at all.
_SURE_SPREAD, _ROUGH_SPREAD = 1.01, 1.1
# No core is this slow, so a slower clock is that of the ticks.
_SLOWEST_CORE_HZ = 1e6


def cycle_totals(text: str) -> list[int]:
    """CFU Playground's timer drops the low bits of the cycle counter, and it prints the true total."""
    return [int(total) for total in _CYCLE_TOTAL.findall(text)]


def tick_length(text: str, ticks: int) -> int | None:
    """How many cycles a tick is, where the log shows it. `ticks` are those of one inference."""
    if stated := _STATED_LENGTH.search(text):
        return int(stated[stated.lastindex or 0]) or None
    totals = cycle_totals(text)
    if not totals or totals[-1] < ticks * 0.95:
        return None
    # The total also covers the time between the events.
    return 1 << max(math.floor(math.log2(totals[-1] / ticks * 1.05)), 0)


def add_time(
    profile: Profile, text: str, events: Sequence[Event], clock_hz: float | None, cycles_per_tick: int | None
) -> float | None:
    """Give times to a profile that holds cycles, and return their rate if it is known."""
    length = cycles_per_tick or 1
    low_hz, high_hz = (hz * length for hz in _rate_bounds(events))
    if length > 1:
        profile.settings["cycles_per_tick"] = length
    elif cycles_per_tick is None and _CFU_COUNTERS.search(text):
        profile.warn(
            "coarse_ticks",
            "CFU Playground's tick is many cycles, and the 'cycles total' line that shows how many is missing.",
        )
    stated = _STATED_RATE.search(text)
    if clock_hz:
        clock_hz *= length if clock_hz < _SLOWEST_CORE_HZ else 1
        apply_clock(profile, clock_hz, "option")
        if stated and int(stated[1]):
            low_hz, high_hz = int(stated[1]) * length * 0.999, int(stated[1]) * length * 1.001
        if not low_hz <= clock_hz <= high_hz:
            _warn_of_mismatch(profile, clock_hz, low_hz, high_hz)
    elif stated and int(stated[1]) and low_hz <= int(stated[1]) * length <= high_hz:
        clock_hz = float(int(stated[1]) * length)
        apply_clock(profile, clock_hz, "log")
    elif 0 < low_hz < high_hz <= low_hz * _ROUGH_SPREAD:
        clock_hz = _roundest(low_hz, high_hz)
        apply_clock(profile, clock_hz, "log")
        profile.warn(
            "clock_inferred" if high_hz <= low_hz * _SURE_SPREAD else "clock_guessed",
            f"The log's ms put the tick rate between {low_hz / 1e6:.4g} and {high_hz / 1e6:.4g} MHz, "
            f"so {clock_hz / 1e6:.4g} MHz is used. Give {CLOCK} to set it.",
        )
    return clock_hz


def _warn_of_mismatch(profile: Profile, clock_hz: float, low_hz: float, high_hz: float) -> None:
    if low_hz > high_hz:
        meaning = "fit no single rate, such as"
    elif high_hz == math.inf:
        meaning = f"mean over {low_hz / 1e6:.4g} MHz, not"
    else:
        meaning = f"mean {low_hz / 1e6:.4g} to {high_hz / 1e6:.4g} MHz, not"
    profile.warn(
        "clock_mismatch",
        f"The firmware's own ms {meaning} the {clock_hz / 1e6:.4g} MHz given. "
        f"{CLOCK} is the rate of the ticks, which need not be cycles.",
    )


def _rate_bounds(events: Sequence[Event]) -> tuple[float, float]:
    """Each line gives ticks / (ms + 1) < ticks per ms <= ticks / ms."""
    timed = [(event.ticks, event.ms) for event in events if event.ms is not None]
    low_hz = max((ticks / (ms + 1) * 1e3 for ticks, ms in timed if ms >= 0), default=0)
    high_hz = min((ticks / ms * 1e3 for ticks, ms in timed if ms > 0), default=math.inf)
    # The generic Cortex-M port reports a rate of 0, which the firmware treats as one tick a second. Its ms
    # then overflow. A firmware that prints no ms but 0 may have no rate either.
    overflowed = any(ms < 0 or ms >= 2**31 - 1 for _, ms in timed)
    if high_hz < 1e3 or high_hz == math.inf or overflowed:
        return 0, math.inf
    # The firmware divides in single precision.
    return low_hz * (1 - 1e-6), high_hz * (1 + 1e-6)


def _roundest(low_hz: float, high_hz: float) -> float:
    middle_hz = (low_hz + high_hz) / 2
    rounded = (float(f"{middle_hz:.{digits}g}") for digits in range(1, 10))
    return next((hz for hz in rounded if low_hz <= hz <= high_hz), middle_hz)
