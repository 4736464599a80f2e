"""Finds where the inferences in a log repeat."""

from collections.abc import Sequence

from npuscope.profile import Profile

_SAME_MODEL_SPREAD = 1.1


def shortest_period(items: Sequence[object]) -> int:
    """The least p for which each item equals the one p before it, in linear time (Knuth-Morris-Pratt)."""
    borders = [0] * len(items)
    length = 0
    for position in range(1, len(items)):
        while length and items[position] != items[length]:
            length = borders[length - 1]
        length += items[position] == items[length]
        borders[position] = length
    return len(items) - length


def alike(counts: Sequence[int], period: int, tolerance: float) -> bool:
    """Whether each count is close to the one a period before it, as the same layer's is in two inferences."""
    slack = max(counts[:period]) / 1000
    return all(
        abs(counts[position] - counts[position - period]) <= counts[position] * tolerance + slack
        for position in range(period, len(counts))
    )


def one_models_runs(profile: Profile, totals: Sequence[float], *, slack: float = 0) -> list[int]:
    """Which inferences may be averaged: those that take as long as the last. `slack` allows for a coarse timer.

    Two models can have the same operators, but an MCU or an NPU runs one model in nearly the same time each time.
    """
    last = totals[-1]
    kept = [
        position
        for position, total in enumerate(totals)
        if max(total, last) <= min(total, last) * _SAME_MODEL_SPREAD + slack
    ]
    if len(kept) == len(totals):
        return kept
    if kept == list(range(1, len(totals))) and len(kept) > 1 and last < totals[0] < last * 2:
        profile.warn("several_runs", "The first inference is slower, as with cold caches, and is left out.")
    else:
        profile.warn(
            "unlike_runs",
            f"The longest inference takes {max(totals) / (min(totals) or 1):.2f} times the shortest, so the log "
            "may be of several models. Only those like the last are used. Keep one capture in the file.",
        )
    return kept
