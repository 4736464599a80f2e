"""How far a run's total, and the difference between two totals, can be trusted."""

import math
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, stdev

from npuscope.profile import Profile

# Assumed standard deviations between repeats of one run, as shares of its mean. The samples of a single run
# cannot show them, since they all share one memory layout, temperature and set of neighbours.
_BOARD_DRIFT = 0.005
_PC_DRIFT = 0.02
# A Linux figure that comes with no spread at all.
_LONE_FIGURE_DRIFT = 0.05
_BLOCKS = 5
_DEVIATIONS = 2
# Sums of the same times differ in their last digits with the order of adding.
ROUNDING = 1e-9
# The settings that shape a run's time. The others are facts about the model, or by-products of the run.
_SETUP = (
    *("engine", "threads", "clock_hz", "sram_bytes", "delegate", "neutron_mode"),
    *("source", "npuscope", "vela", "vela_configuration", "neutron_compiler"),
)
# Where the data lies is part of the setup only if the user chose it. Otherwise it follows from the model.
_CHOICES = ("weights", "arena", "compiler_flags")


@dataclass(frozen=True)
class Interval:
    """A figure, and the ends between which its true value probably lies."""

    value: float
    low: float
    high: float


def least_noise(profile: Profile) -> float:
    """The share by which even the steadiest measurement on this kind of machine may move."""
    return _DEVIATIONS * (_PC_DRIFT if profile.target == "host" else _BOARD_DRIFT)


def _measured_noise(profile: Profile) -> float:
    latency = profile.latency
    samples = latency.samples_ms
    if len(samples) > 1 and (mean := fmean(samples)) > 0:
        # Each stretch of the run stands for a repeat of it. A standard error would shrink with every further
        # sample, although drift does not.
        blocks = min(_BLOCKS, len(samples))
        edges = [len(samples) * block // blocks for block in range(blocks + 1)]
        seen = stdev(fmean(samples[start:end]) for start, end in pairwise(edges)) / mean
    elif latency.std_ms is not None and latency.ms and latency.runs != 1:
        # Without the samples, drift cannot be told from jitter, so all of the spread counts.
        seen = latency.std_ms / latency.ms
    else:
        seen = 0 if _is_bare_metal(profile) else _LONE_FIGURE_DRIFT
    return math.hypot(_DEVIATIONS * seen, least_noise(profile))


def _is_bare_metal(profile: Profile) -> bool:
    return profile.type == "mcu" or (profile.target or "").startswith(("mcx", "imxrt"))


def total(profile: Profile, *, in_cycles: bool = False) -> Interval | None:
    """The run's total, with its noise or its range. `None` when either is unknown."""
    latency = profile.latency
    value = latency.cycles if in_cycles else latency.ms
    if value is None or value <= 0:
        return None
    if latency.basis == "measured":
        factor = 1 + _measured_noise(profile)
        return Interval(value, value / factor, value * factor)
    if in_cycles or latency.low_ms is None or latency.high_ms is None or latency.low_ms <= 0:
        return None
    return Interval(value, min(value, latency.low_ms), max(value, latency.high_ms))


def uncertainty_name(a: Profile, b: Profile) -> str:
    """What limits the comparison of these two runs, for messages."""
    estimates = sum(run.latency.basis != "measured" for run in (a, b))
    return ("the noise", "the estimate's range", "the estimates' ranges")[estimates]


def is_exact(a: Profile, b: Profile) -> bool:
    """Whether both are estimates made the same way, so that only the model can have moved the figure."""
    return a.latency.basis == b.latency.basis != "measured" and not setup_differences(a, b)


def setup_differences(a: Profile, b: Profile) -> list[str]:
    """The names of whatever differs between two runs, apart from their models."""
    first, second = _setup(a), _setup(b)
    return [key for key in first | second if first.get(key) != second.get(key)]


def _setup(run: Profile) -> dict[str, object]:
    settings = {key: run.settings[key] for key in _SETUP if key in run.settings}
    if isinstance(asked := run.settings.get("asked"), dict):
        settings |= {key: asked[key] for key in _CHOICES if key in asked}
    return {"target": run.target, "engine": run.engine, **settings}


def relative_change(a: Profile, b: Profile) -> tuple[float | None, Interval | None]:
    """B's total less A's as a share of A's, then the same with its ends. Either may be unknown."""
    first, second = a.latency, b.latency
    in_cycles = a.target == b.target and all(
        latency.ms is None and latency.lower_bound_ms is None for latency in (first, second)
    )
    before, after = (first.cycles, second.cycles) if in_cycles else (first.ms, second.ms)
    if not before or not after or min(before, after) < 0 or first.scope != second.scope:
        return None, None
    change = (after - before) / before
    if is_exact(a, b):
        return change, Interval(change, change, change)
    old, new = total(a, in_cycles=in_cycles), total(b, in_cycles=in_cycles)
    if old is None or new is None:
        return change, None
    # Errors of time are factors, so two independent ones combine on a logarithmic scale.
    down = math.exp(math.hypot(math.log(new.value / new.low), math.log(old.high / old.value)))
    up = math.exp(math.hypot(math.log(new.high / new.value), math.log(old.value / old.low)))
    return change, Interval(change, (1 + change) / down - 1, (1 + change) * up - 1)


def explained_share(change: Interval) -> float:
    """How large a change in the same direction noise alone could make."""
    nearest = change.low if change.value > 0 else change.high
    return abs((1 + change.value) / (1 + nearest) - 1)
