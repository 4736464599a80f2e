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
