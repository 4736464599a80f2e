"""How often the loops of a kernel go round. `instructions.csv` holds the instructions for one trip of each."""

import math
from typing import NamedTuple

from npuscope.graph.model import Shape

Loops = dict[str, float]


class Trips(NamedTuple):
    kernel: str
    """The operator, its type, and the path that its shape selects."""
    loops: Loops


def nest(shape: Shape) -> Loops:
    """One loop for each dimension."""
    return {"elements": math.prod(shape), "rows": math.prod(shape[:-1]), "planes": math.prod(shape[:-2])}


def copies(*runs: tuple[float, int]) -> Loops:
    """Calls of memcpy, as their number and size. The SDK's moves 16 bytes at a time, if both ends are aligned."""
    is_aligned = all(count <= 1 or size_bytes % 4 == 0 for count, size_bytes in runs)
    return {
        "copies": sum(count for count, _ in runs),
        "aligned_bytes" if is_aligned else "unaligned_bytes": sum(count * size for count, size in runs),
    }
