"""Energy is the time in each state, times that state's power."""

from collections.abc import Iterable, Mapping

from npuscope.profile import Energy, Profile, Unit
from npuscope.targets.schema import Draw, Power
from npuscope.trust import refusals


def ms_by_unit(profile: Profile) -> dict[Unit, float]:
    """The known part of an estimate's time."""
    times: dict[Unit, float] = {}
    for node in profile.top_nodes:
        if node.ms:
            times[node.unit] = times.get(node.unit, 0) + node.ms
    return times


def draws_in(states: Iterable[str], power: Power) -> tuple[dict[str, Draw], list[str]]:
    """The figures that are known, and the states that have none."""
    found = {state: getattr(power, state) for state in sorted(states)}
    return {state: draw for state, draw in found.items() if draw}, [s for s in found if not found[s]]


def scope_of(draws: Mapping[str, Draw]) -> str | None:
    """What the figures cover. Where they differ, it says which covers what."""
    states: dict[str, list[str]] = {}
    for state, draw in draws.items():
        states.setdefault(draw.scope, []).append(state)
    if len(states) < 2:
        return next(iter(states), None)
    return "; ".join(f"{' and '.join(names)}: {scope}" for scope, names in states.items())


def sources_of(draws: Mapping[str, Draw]) -> list[str]:
    return [f"{state}: {draw.source}" for state, draw in draws.items() if draw.source]


def inference_energy(profile: Profile, power: Power) -> Energy:
    times, latency = ms_by_unit(profile), profile.latency
    draws, missing = draws_in(times, power)
    if missing or refusals(profile.warnings) or not (latency.ms and latency.low_ms and latency.high_ms):
        return Energy(missing=missing)
    low_mj, mj, high_mj = (
        sum(ms * draws[unit].range_mw[end] for unit, ms in times.items()) * total_ms / latency.ms / 1e3
        for end, total_ms in enumerate((latency.low_ms, latency.ms, latency.high_ms))
    )
    return Energy(mj=mj, low_mj=low_mj, high_mj=high_mj, scope=scope_of(draws), sources=sources_of(draws))
