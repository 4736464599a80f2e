"""A workload's mean power, and how long a battery lasts."""

from collections.abc import Mapping, Sequence

from npuscope.estimators.energy import draws_in, scope_of, sources_of
from npuscope.profile import Unit
from npuscope.results.workload import Consumption
from npuscope.targets.schema import Power

Shares = Mapping[Unit, float]
"""The share of the time in which each unit runs a model."""


def consumption(
    shares: Sequence[Shares], power: Power, battery_mwh: float | None, *, runs: bool
) -> Consumption:
    """`shares` are for the low ends of the times, for the estimates, and for the high ends."""
    draws, missing = draws_in([*shares[1], "sleep"], power)
    if missing or not runs:
        return Consumption(power_missing=missing)

    def mean_mw(busy: Shares, end: int) -> float:
        load = sum(busy.values())
        active_mw = sum(share * draws[unit].range_mw[end] for unit, share in busy.items())
        return active_mw / load if load > 1 else active_mw + (1 - load) * draws["sleep"].range_mw[end]

    mw = mean_mw(shares[1], 1)
    low_mw, high_mw = min(mean_mw(each, 0) for each in shares), max(mean_mw(each, 2) for each in shares)

    def hours(drawn_mw: float) -> float | None:
        return battery_mwh / drawn_mw if battery_mwh and drawn_mw else None

    return Consumption(
        average_mw=mw,
        average_low_mw=low_mw,
        average_high_mw=high_mw,
        battery_hours=hours(mw),
        battery_low_hours=hours(high_mw),
        battery_high_hours=hours(low_mw),
        power_scope=scope_of(draws),
        power_sources=sources_of(draws),
    )
