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

    # With a fourth byte, a colour pixel moves as one word.
    packing, word = ("RGBX", np.uint32) if image.mode == "RGB" else ("L", np.uint8)
    pixels = np.frombuffer(image.tobytes("raw", packing), word).reshape(image.height, image.width)
    # Both neighbours go through each step together, since every numpy call hands over the GIL.
    columns, weights = _taps(left * full_width, right * full_width, size[0], len(packing))
    pairs = pixels.take(columns, 1, mode="clip").view(np.uint8) * weights
    narrowed = _blend(pairs[:, 0], pairs[:, 1])
    rows, weights = _taps(top * full_height, bottom * full_height, size[1], 1)
    pairs = narrowed.take(rows, 0, mode="clip")
    pairs *= weights[..., None]
    # The Pillow of older board images takes only bytes here.
    return Image.frombytes(image.mode, size, _blend(*pairs).astype(np.uint8).tobytes(), "raw", packing)


@lru_cache(maxsize=64)
def _taps(start: float, end: float, count: int, repeat: int) -> tuple[Array, Array]:
    """For each new pixel, the two old ones around its centre, and their weights in 256ths."""
    centres = np.maximum(start + (np.arange(count) + 0.5) * (end - start) / count - 0.5, 0)
    before = centres.astype(np.intp)
    weight = np.rint((centres - before) * 256).astype(np.uint16).repeat(repeat)
    return np.stack([before, before + 1]), np.stack([256 - weight, weight])


def _blend(before: Array, after: Array) -> Array:
    """The sum of two weighted neighbours, rounded to a pixel level."""
    total: Array = before + after
    total += 128
    total >>= 8
    return total
