"""Energy, power and battery life in words."""

from collections.abc import Sequence

from npuscope.profile import Energy
from npuscope.units import UNKNOWN, format_figure

_ENERGIES = ((1e3, "J"), (1, "mJ"), (1e-3, "\u00b5J"))
_POWERS = ((1e3, "W"), (1, "mW"), (1e-3, "\u00b5W"))
_LIVES = ((24 * 365.25, "years"), (24, "days"), (1, "hours"), (1 / 60, "minutes"))


def ranged(
    value: float | None,
    low: float | None,
    high: float | None,
    units: Sequence[tuple[float, str]] = ((1, ""),),
) -> str:
    """Such as "3.20 mJ (1.80 to 5.80)", in the largest of `units` that the value reaches."""
    if value is None:
        return UNKNOWN
    scale, unit = next((each for each in units if value >= each[0]), units[-1])
    text = f"{format_figure(value / scale)} {unit}".rstrip().replace(" %", "%")
    if low is None:
        return text
    least, most = format_figure(low / scale), None if high is None else format_figure(high / scale)
    return text if least == most else f"{text} ({least} {f'to {most}' if high else 'or more'})"


def power_text(mw: float | None, low_mw: float | None = None, high_mw: float | None = None) -> str:
    return ranged(mw, low_mw, high_mw, _POWERS)


def life_text(hours: float | None, low_hours: float | None = None, high_hours: float | None = None) -> str:
    return ranged(hours, low_hours, high_hours, _LIVES)


def energy_text(energy: Energy) -> str:
    if energy.missing:
        return f"{UNKNOWN}: give {' and '.join(f'power.{state}' for state in energy.missing)} in a chip file"
    figure = ranged(energy.mj, energy.low_mj, energy.high_mj, _ENERGIES)
    return f"{figure}, {energy.scope}" if energy.scope else figure
