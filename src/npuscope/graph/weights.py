"""Seeded weights and the quantisation of built layers.

Each layer is scaled as batch normalisation would leave it, with outputs of mean 0 and deviation 1, so that
a deep network neither saturates nor fades. Only exactly rounded arithmetic is used, so a seed gives the same
bytes on every machine.
"""

import math
import random
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np

from npuscope.graph.model import Quantisation, Shape, Tensor
from npuscope.graph.shapes import ShapeError
from npuscope.graph.values import Array, constant

_MAX_NEW_BYTES = 128 << 20
_RANGE_DEVIATIONS = 6
_LEVELS = {"int8": (-128, 127), "uint8": (0, 255), "int16": (-32767, 32767)}


@dataclass(frozen=True)
class Spread:
    """The expected mean and standard deviation of a tensor's real values."""

    mean: float = 0.0
    deviation: float = 1.0


RECTIFIED = Spread(0.4, 0.58)
"""A unit normal after ReLU."""


def quantisation_for(dtype: str, low: float, high: float) -> Quantisation | None:
    """The quantisation that covers the real range, if `dtype` is a quantised type."""
    if dtype not in _LEVELS:
        return None
    first, last = _LEVELS[dtype]
    if dtype == "int16":  # its kernels need a zero point of 0
        return Quantisation((max(-low, high) / last,), (0,))
    scale = (high - low) / (last - first)
    return Quantisation((scale,), (first + round(-low / scale),))


def quantisation_around(dtype: str, spread: Spread) -> Quantisation | None:
    if spread == RECTIFIED:
        return quantisation_for(dtype, 0, _RANGE_DEVIATIONS)
    reach = _RANGE_DEVIATIONS * spread.deviation
    return quantisation_for(dtype, min(spread.mean - reach, 0), max(spread.mean + reach, 0))


def probability_quantisation(dtype: str) -> Quantisation | None:
    """What the SOFTMAX and LOGISTIC kernels require of their output."""
    if dtype not in _LEVELS:
        return None
    return (
        Quantisation((1 / 32768,), (0,)) if dtype == "int16" else Quantisation((1 / 256,), _LEVELS[dtype][:1])
    )


@cache
def _bell_curve() -> bytes:
    """Maps uniform bytes to int8 values that are spread like trained weights, which NPUs compress."""
    return bytes(round(NormalDist(0, 40).inv_cdf((byte + 0.5) / 256)) % 256 for byte in range(256))


def require_room(size_bytes: int) -> None:
    """A small file can describe huge tensors, so nothing makes weights for one without asking here."""
    if size_bytes > _MAX_NEW_BYTES:
        raise ShapeError(f"it would need {size_bytes:,} bytes of new weights")


def random_levels(source: random.Random, shape: Shape) -> Array:
    require_room(math.prod(shape))
    return np.frombuffer(source.randbytes(math.prod(shape)).translate(_bell_curve()), np.int8).reshape(shape)


def layer_weights(
    source: random.Random, shape: Shape, axis: int, x: Tensor, spread: Spread, gain: float = 1
) -> tuple[Tensor, Tensor]:
    """The filter and bias of a layer that reads `x` and has its output channels along `axis`."""
    levels = random_levels(source, shape)
    others = tuple(at for at in range(len(shape)) if at != axis)
    energy = np.square(levels, dtype=np.int16).sum(others, dtype=np.int64)
    # Older runtimes have no per-channel kernels for matrices, and none has them for uint8.
    per_channel = len(shape) > 2 and x.dtype != "uint8"
    if not per_channel:
        energy = np.full_like(energy, energy.sum() // len(energy))
    scales = (gain / spread.deviation / np.sqrt(np.maximum(energy, 1600))).astype(np.float32).astype(float)
    offsets = random_levels(source, (shape[axis],)) / 400
    bias = offsets - spread.mean * scales * levels.sum(others, dtype=np.int64)
    if x.quantisation is None:
        return constant(levels * np.expand_dims(scales, others), x.dtype), constant(bias, x.dtype)

    def quantisation(values: Array, zero_point: int, axis: int) -> Quantisation:
        kept = values.tolist() if per_channel else values[:1].tolist()
        return Quantisation(tuple(kept), (zero_point,) * len(kept), axis if per_channel else 0)

    bias_scales = scales * float(np.float32(x.quantisation.scales[0]))
    bias_type = "int64" if x.dtype == "int16" else "int32"
    biases = constant(np.rint(bias / bias_scales), bias_type, "", quantisation(bias_scales, 0, 0))
    if x.dtype == "uint8":
        return constant(levels.view(np.uint8) ^ 128, "uint8", "", quantisation(scales, 128, axis)), biases
    return constant(levels, "int8", "", quantisation(scales, 0, axis)), biases
