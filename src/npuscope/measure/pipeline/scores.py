"""What the kinds of ground truth have in common."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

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


class Truth(Protocol):
    @property
    def items(self) -> set[int]:
        """The images of the folder that it knows the answer for."""

    @property
    def absent(self) -> list[str]:
        """The images that it names, but that the folder lacks."""

    def score(self, predictions: dict[int, Prediction]) -> Scores:
        """Score predictions, which are all of images in `items`."""
