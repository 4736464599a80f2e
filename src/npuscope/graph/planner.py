"""Places buffers in one block of memory as TFLite Micro's greedy planner does."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence

Buffer = tuple[int, int, int]
"""Its size in bytes, and the first and last step at which it is in use."""

_ALIGNMENT_BYTES = 16
# Thousands of buffers that are alive together make the search for gaps quadratic. Past this many steps the
# rest are stacked on top of their neighbours, which is still a valid plan.
_SEARCH_STEPS = 2_000_000


def align(size_bytes: int) -> int:
    return -(-size_bytes // _ALIGNMENT_BYTES) * _ALIGNMENT_BYTES


def plan_offsets(buffers: Sequence[Buffer], *, fixed: Mapping[int, int] | None = None) -> list[int]:
    """Where each buffer lies when the largest goes first, each to the lowest offset that is free.

    Of equal sizes the later buffer goes first. `fixed` gives offsets chosen beforehand, by position.
    """
    fixed = fixed or {}
    sizes = [align(size) for size, _, _ in buffers]
    order = sorted(range(len(buffers)), key=lambda at: (at in fixed, sizes[at], at), reverse=True)
    timeline = _Timeline(max((last - first for _, first, last in buffers), default=0))
    offsets = [0] * len(buffers)
    for at in order:
        if sizes[at]:
            offsets[at] = timeline.place(sizes[at], *buffers[at][1:], fixed.get(at))
    return offsets


class _Timeline:
    """A segment tree over the steps. A node lists taken address ranges as sorted start, end, start, ..."""

    def __init__(self, longest_life: int) -> None:
        levels = (longest_life + 1).bit_length()
        self._throughout: list[dict[int, list[int]]] = [{} for _ in range(levels)]
        self._at_times: list[dict[int, list[int]]] = [{} for _ in range(levels)]
        self._steps_left = _SEARCH_STEPS

    def place(self, size: int, first: int, last: int, offset: int | None) -> int:
        covered = list(_covering(first, max(first, last)))
        above = {
            (higher, node >> (higher - level))
            for level, node in covered
            for higher in range(level + 1, len(self._at_times))
        }
        if offset is None:
            taken = [self._at_times[level].get(node) for level, node in covered]
            taken += [self._throughout[level].get(node) for level, node in above]
            offset = self._lowest_gap([edges for edges in taken if edges], size)
        for level, node in covered:
            _take(self._throughout[level].setdefault(node, []), offset, offset + size)
        for level, node in (*covered, *above):
            _take(self._at_times[level].setdefault(node, []), offset, offset + size)
        return offset

    def _lowest_gap(self, taken: list[list[int]], size: int) -> int:
        offset, moved = 0, True
        while moved and self._steps_left > 0:
            moved = False
            self._steps_left -= len(taken)
            for edges in taken:
                at = bisect_right(edges, offset)
                if at % 2 or (at < len(edges) and edges[at] < offset + size):
                    offset, moved = edges[at | 1], True
        return max((edges[-1] for edges in taken), default=0) if moved else offset


def _covering(first: int, last: int) -> Iterator[tuple[int, int]]:
    """The fewest nodes, as level and number, that make up a span of steps."""
    level, end = 0, last + 1
    while first < end:
        if first % 2:
            yield level, first
        if end % 2:
            yield level, end - 1
        level, first, end = level + 1, (first + 1) >> 1, end >> 1


def _take(edges: list[int], start: int, end: int) -> None:
    left, right = bisect_left(edges, start), bisect_right(edges, end)
    # An edge at an odd place lies inside a range that is already taken.
    edges[left:right] = [edge for edge, at in ((start, left), (end, right)) if at % 2 == 0]
