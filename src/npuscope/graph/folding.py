"""Works out the small tensors in which exported models compute their own shapes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from npuscope.graph.model import Operator
from npuscope.graph.shapes import Call, NotKnownError, ShapeError, Values, slice_index
from npuscope.graph.values import Array

_MAX_ELEMENTS = 64
_TYPES = ("int32", "int64", "float32", "bool")


def folded(operator: Operator, values: Values) -> list[Array] | None:
    """The values of the operator's outputs, if shapes and constants settle them."""
    rule, outputs = _RULES.get(operator.op), operator.outputs
    if rule is None or operator.options.get("fusedActivationFunction"):
        return None
    if any(tensor.elements > _MAX_ELEMENTS or tensor.dtype not in _TYPES for tensor in outputs):
        return None
    try:
        with np.errstate(all="raise"):
            result = rule(Call(operator, values))
            parts = result if operator.op in ("UNPACK", "SPLIT") else [result]
            return [
                np.asarray(part).astype(tensor.dtype).reshape(tensor.shape)
                for part, tensor in zip(parts, outputs, strict=True)
            ]
    except (NotKnownError, ShapeError, ValueError, IndexError, TypeError, ArithmeticError):
        return None


def _operands(call: Call) -> list[Array]:
    return [call.value(position) for position in range(len(call.operator.inputs))]


def _applied(function: Callable[..., Any], arity: int) -> Callable[[Call], Any]:
    return lambda call: function(*map(call.value, range(arity)))


def _reduced(function: Callable[..., Any]) -> Callable[[Call], Any]:
    return lambda call: function(call.value(0), axis=tuple(call.integers(1)))


_UNARY: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("CAST", "RESHAPE", "SQUEEZE", "EXPAND_DIMS"), np.asarray),
    "ABS": np.abs, "CEIL": np.ceil, "FLOOR": np.floor, "NEG": np.negative, "ROUND": np.rint, "SQRT": np.sqrt,
}  # fmt: skip
_BINARY: dict[str, Callable[..., Any]] = {
    "ADD": np.add, "SUB": np.subtract, "MUL": np.multiply, "DIV": np.divide, "FLOOR_DIV": np.floor_divide,
    "FLOOR_MOD": np.mod, "MAXIMUM": np.maximum, "MINIMUM": np.minimum, "LESS": np.less, "GREATER": np.greater,
    "EQUAL": np.equal, "NOT_EQUAL": np.not_equal, "FILL": np.full, "TILE": np.tile,
    "BROADCAST_ARGS": lambda left, right: np.broadcast_shapes(left.tolist(), right.tolist()),
}  # fmt: skip
_RULES: dict[str, Callable[[Call], Any]] = {
    **{op: _applied(function, 1) for op, function in _UNARY.items()},
    **{op: _applied(function, 2) for op, function in _BINARY.items()},
    **dict.fromkeys(("SLICE", "STRIDED_SLICE"), lambda call: call.value(0)[slice_index(call)]),
    **dict.fromkeys(("SELECT", "SELECT_V2"), _applied(np.where, 3)),
    "CONCATENATION": lambda call: np.concatenate(_operands(call), call.option("axis")),
    "GATHER": lambda call: np.take(call.value(0), call.value(1), call.option("axis")),
    "PACK": lambda call: np.stack(_operands(call), call.option("axis")),
    "RANGE": _applied(np.arange, 3),
    "RANK": lambda call: len(call.shape()),
    "REDUCE_MAX": _reduced(np.max),
    "REDUCE_MIN": _reduced(np.min),
    "REDUCE_PROD": _reduced(np.prod),
    "SHAPE": Call.shape,
    "SPLIT": lambda call: np.split(call.value(1), call.option("numSplits"), call.integers(0)[0]),
    "SUM": _reduced(np.sum),
    "UNPACK": lambda call: np.moveaxis(call.value(0), call.option("axis"), 0),
}
