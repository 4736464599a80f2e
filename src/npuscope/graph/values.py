"""The content of tensors as arrays, and constants made from arrays."""

from typing import Any

import numpy as np
from flatbuffers import flexbuffers
from numpy.typing import ArrayLike, NDArray

from npuscope.graph.model import Operator, Quantisation, Tensor

Array = NDArray[Any]

_PLAIN_TYPES = frozenset({
    "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float16", "float32",
    "float64",
})  # fmt: skip


def value_of(tensor: Tensor | None) -> Array | None:
    """A read-only view of a constant. `None` for any other tensor, and for packed or sparse ones."""
    if tensor is None or tensor.data is None or tensor.is_variable or tensor.dtype not in _PLAIN_TYPES:
        return None
    if tensor.sparsity or len(tensor.data) != tensor.size_bytes:
        return None
    return np.frombuffer(tensor.data, tensor.dtype).reshape(tensor.shape)


def stored_values(tensor: Tensor) -> Array | None:
    """The levels or numbers of any constant, unpacked and dense. `None` if its form is unknown or damaged."""
    if tensor.data is None or tensor.is_variable:
        return None
    try:
        if tensor.dtype == "int4" and not tensor.sparsity:
            pairs = np.frombuffer(tensor.data, np.int8)
            return (np.stack([pairs << 4, pairs], 1).ravel()[: tensor.elements] >> 4).reshape(tensor.shape)
        return _dense(tensor) if tensor.sparsity and tensor.dtype in _PLAIN_TYPES else value_of(tensor)
    except (ValueError, IndexError, TypeError, AttributeError):
        return None


def _dense(tensor: Tensor) -> Array:
    """Each level of the format is a whole axis, or lists its indices for each entry of the level above."""
    sparsity, rank = tensor.sparsity, len(tensor.shape)
    entries, indices = np.zeros(1, np.int64), dict[int, Array]()
    for axis, level in zip(sparsity.traversalOrder, sparsity.dimMetadata, strict=True):
        if level.arrayIndices is None:
            counts = np.full(len(entries), level.denseSize)
            entries = np.tile(np.arange(level.denseSize), len(entries))
        else:
            counts = np.diff(np.asarray(level.arraySegments.values, np.int64))
            entries = np.asarray(level.arrayIndices.values, np.int64)
        indices = {above: np.repeat(each, counts) for above, each in indices.items()} | {axis: entries}
    sizes = dict(zip(sparsity.traversalOrder, (each.denseSize for each in sparsity.dimMetadata), strict=True))
    for block, axis in enumerate(() if sparsity.blockMap is None else sparsity.blockMap, rank):
        indices[axis] = indices[axis] * sizes[block] + indices[block]
    dense = np.zeros(tensor.shape, tensor.dtype)
    dense[tuple(indices[axis] for axis in range(rank))] = np.frombuffer(tensor.data or b"", tensor.dtype)
    return dense


def real_values(values: Array, quantisation: Quantisation | None) -> Array:
    """What stored levels stand for, in float32."""
    if quantisation is None or values.dtype.kind == "f":
        return values.astype(np.float32)
    shape = [-1 if axis == quantisation.axis else 1 for axis in range(values.ndim)]
    scales, zeros = (
        np.reshape(each, shape) if quantisation.per_channel else each[0]
        for each in np.array([quantisation.scales, quantisation.zero_points], np.float32)
    )
    return np.asarray((values - zeros) * scales, np.float32)


def levels_of(real: Array, quantisation: Quantisation, dtype: str = "int8") -> Array:
    """The nearest levels of a tensor that has one scale."""
    limits = np.iinfo(dtype)
    levels = np.rint(real.astype(float) / quantisation.scales[0]) + quantisation.zero_points[0]
    return np.asarray(np.nan_to_num(np.clip(levels, limits.min, limits.max), nan=limits.min), dtype)


def constant(
    values: ArrayLike, dtype: str = "int32", name: str = "", quantisation: Quantisation | None = None
) -> Tensor:
    """A constant that is in no subgraph yet."""
    array = np.asarray(values, dtype)
    return Tensor(-1, name, array.shape, dtype, quantisation, array.tobytes() or None)


def custom_option(operator: Operator, name: str) -> int:
    """A count among a custom operator's options, or 0 if it is absent."""
    try:
        return max(0, int(flexbuffers.GetRoot(operator.custom_options).AsMap[name].AsInt))
    except Exception:  # the FlexBuffers reader checks nothing, so damaged options can raise anything
        return 0
