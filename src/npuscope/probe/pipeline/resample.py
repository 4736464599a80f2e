"""Bilinear resizing, with the half-pixel centres that TensorFlow and OpenCV use.

Pillow's own filter widens as it shrinks, which models are not trained with, and it is slower.
"""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    Array = np.ndarray[Any, Any]

Box = tuple[float, float, float, float]


def resample(image: Image.Image, size: tuple[int, int], box: Box = (0, 0, 1, 1)) -> Image.Image:
    """The part of a grey or RGB image whose edges `box` gives as shares, at `size`."""
    left, top, right, bottom = box
    width, height = image.width * (right - left), image.height * (bottom - top)
    if (width, height) == size == image.size:
        return image
    # Two taps would miss pixels when shrinking to under a half, so whole blocks are averaged first.
    factors = (max(1, int(width / size[0])), max(1, int(height / size[1])))
    full_width, full_height = image.width / factors[0], image.height / factors[1]
    if factors != (1, 1):
        image = image.reduce(factors)

    # With a fourth channel, a colour pixel moves as one word.
    packing, word = ("RGBX", np.uint64) if image.mode == "RGB" else ("L", np.uint16)
    levels = np.frombuffer(image.tobytes("raw", packing), np.uint8).astype(np.uint16)
    words = levels.view(word).reshape(image.height, image.width)
    columns, weights = _taps(left * full_width, right * full_width, size[0], len(packing))
    before, after = (words.take(each, 1, mode="clip").view(np.uint16) for each in columns)
    narrowed = _blend(before, after, weights)
    rows, weights = _taps(top * full_height, bottom * full_height, size[1], 1)
    above, below = (narrowed.take(each, 0, mode="clip") for each in rows)
    # The Pillow of older board images takes only bytes here.
    result = _blend(above, below, weights[..., None]).astype(np.uint8).tobytes()
    return Image.frombytes(image.mode, size, result, "raw", packing)


@lru_cache(maxsize=64)
def _taps(start: float, end: float, count: int, repeat: int) -> tuple[Array, Array]:
    """For each new pixel, the two old ones around its centre, and their weights in 256ths."""
    centres = np.maximum(start + (np.arange(count) + 0.5) * (end - start) / count - 0.5, 0)
    before = centres.astype(np.intp)
    weight = np.rint((centres - before) * 256).astype(np.uint16).repeat(repeat)
    return np.stack([before, before + 1]), np.stack([256 - weight, weight])


def _blend(before: Array, after: Array, weights: Array) -> Array:
    """Works in place: each inference empties the caches, so fresh memory costs more than arithmetic."""
    before *= weights[0]
    after *= weights[1]
    before += after
    before += 128
    before >>= 8
    return before
