"""What the kinds of ground truth have in common."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from npuscope.profile import Notice


class Prediction(NamedTuple):
    size: tuple[int, int]
    """The width and height of the upright image."""
    found: list[Any]
    """The best classes, or rows of class, score, left, top, right and bottom as shares of the image."""


@dataclass
class Scores:
    accuracy: dict[str, float | None]
    images: int
    warnings: list[Notice] = field(default_factory=list)
