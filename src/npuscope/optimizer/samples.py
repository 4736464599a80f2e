"""The inputs that calibrate and prove a model. Each is read when it is needed, so memory does not grow with them."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from PIL import Image

from npuscope.graph.model import Tensor
from npuscope.graph.values import Array
from npuscope.probe.pipeline.images import ImageArea, ImageInput
from npuscope.probe.pipeline.runner import SkipFrame

_MOST_CALIBRATING = 500
_ENOUGH_CALIBRATING = 100
_MOST_PROVING = 1000
_SEEDED = 16
_GRID_SIDES = (2, 5, 13, 37, 101)


class Sample(NamedTuple):
    values: list[Array]
    """One for each input, in its type."""
    area: ImageArea | None = None


class Samples(Protocol):
    @property
    def count(self) -> int: ...

    def read(self, item: int) -> Sample:
        """Raises `SkipFrame` for a damaged image, and `InputError` for other bad data."""

    def full_range(self, position: int) -> tuple[float, float] | None:
        """The real values that an input could have, where that is known."""


def divided(count: int, *, calibrating: bool, prove_all: bool) -> tuple[list[int], list[int]]:
    """The samples for calibration, and those for the proof. Data is often sorted by class, so they are drawn."""
    wanted = max(count // 2, min(_ENOUGH_CALIBRATING, count * 3 // 4))
    share = min(wanted, _MOST_CALIBRATING) if calibrating else 0
    drawn = random.Random(0).sample(range(count), count if prove_all else min(count, share + _MOST_PROVING))
    return sorted(drawn[:share]), sorted(drawn[share:])


def readable(samples: Samples, items: Iterable[int], skipped: dict[int, str]) -> Iterator[tuple[int, Sample]]:
    """A damaged image goes into `skipped` instead, with the reason."""
    for item in items:
        try:
            yield item, samples.read(item)
        except SkipFrame as reason:
            skipped[item] = str(reason)


def pixel_range(gains: Array, biases: Array) -> tuple[float, float]:
    return float(biases.min()), float((biases + 255 * gains).max())


def portable(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Without the views of their file, which cannot go to a child."""
    return [replace(tensor, data=None) for tensor in tensors]


@dataclass
class Images:
    paths: list[Path]
    spec: dict[str, Any]
    """How `run --images` would prepare them."""

    @property
    def count(self) -> int:
        return len(self.paths)

    @cached_property
    def _input(self) -> ImageInput:
        return ImageInput(self.spec)

    def read(self, item: int) -> Sample:
        try:
            data = self.paths[item].read_bytes()
        except OSError as error:
            raise SkipFrame(error.strerror) from None
        image, area = self._input.decode(data)
        return Sample([np.frombuffer(self._input.preprocess(image, area), self.spec["dtype"])], area)

    def full_range(self, position: int) -> tuple[float, float] | None:
        gains, biases = np.array(self.spec["gain"]), np.array(self.spec["bias"])
        return pixel_range(gains, biases) if self.spec["dtype"] == "float32" else None


@dataclass
class Seeded:
    """Made-up inputs. They can prove that a change keeps a result, and must never calibrate."""

    inputs: list[Tensor]
    count: int = _SEEDED

    def read(self, item: int) -> Sample:
        generator = np.random.default_rng(item)
        return Sample([_made_up(tensor, generator) for tensor in self.inputs])

    def full_range(self, position: int) -> None:
        return None


def _made_up(tensor: Tensor, generator: np.random.Generator) -> Array:
    is_image = len(tensor.shape) == 4 and tensor.elements and tensor.shape[3] <= 4
    shares = _clouds(tensor.shape, generator) if is_image else generator.random(tensor.shape)
    if tensor.is_float:
        return np.asarray(2 * shares - 1, tensor.dtype)
    if tensor.dtype in ("int8", "uint8", "int16"):
        limits = np.iinfo(tensor.dtype)
        return np.asarray(np.rint(limits.min + shares * (limits.max - limits.min)), tensor.dtype)
    # Wide integers are mostly indices, counts or divisors, for which 1 is the safest value.
    return np.asarray(shares > 0.5) if tensor.dtype == "bool" else np.ones(tensor.shape, tensor.dtype)


def _clouds(shape: Sequence[int], generator: np.random.Generator) -> Array:
    """Detail at every scale, as in a photograph. A vision model gives one answer to all plain noise."""
    batch, height, width, channels = shape

    def plane() -> Array:
        grids = (generator.normal(0, side**-0.3, (side, side)).astype(np.float32) for side in _GRID_SIDES)
        return np.asarray(sum(np.asarray(Image.fromarray(grid).resize((width, height))) for grid in grids))

    images = [plane()[..., None] + np.stack([plane() for _ in range(channels)], -1) / 2 for _ in range(batch)]
    return np.asarray(np.clip(0.5 + np.stack(images) / 5, 0, 1))
