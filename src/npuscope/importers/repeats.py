"""Finds where the inferences in a log repeat."""

from collections.abc import Sequence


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
