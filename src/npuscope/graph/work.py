"""How much arithmetic an operator does, and how many bytes of weights it reads."""

import math
from collections.abc import Callable, Iterable

from npuscope.graph.memo import remembered
from npuscope.graph.model import Operator, Shape
from npuscope.graph.operators import Kind, builtin_of


@remembered
def macs(operator: Operator) -> int | None:
    """The multiply-accumulates of one run, counted as papers and data sheets count them.

    Only convolutions, matrix products and recurrent layers have any. Data movement, pooling and
    element-wise operators give 0. Custom operators, unknown ones and control flow give `None`.
    """
    row = builtin_of(operator)
    if row is None or row.kind is Kind.CONTROL:
        return None
    count = _COUNTERS.get(operator.op)
    return count(operator) if count else 0


@remembered
def weight_bytes(operator: Operator) -> int:
    """The stored size of the operator's constant inputs, biases included."""
    return sum(len(tensor.data or b"") for tensor in set(operator.constants))


def sum_if_known(counts: list[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))


def _shape(operator: Operator, position: int) -> Shape:
    tensor = operator.input(position)
    return tensor.shape if tensor else (0,)


def _elements(operator: Operator, positions: Iterable[int]) -> int:
    return sum(math.prod(_shape(operator, position)) for position in positions)


def _rows(operator: Operator, position: int = 0) -> int:
    """How many feature vectors an input holds: its pixels, or its batches times its time steps."""
    return math.prod(_shape(operator, position)[:-1])


def _per_output(weights: slice) -> Callable[[Operator], int]:
    """For a layer in which each output sums over the `weights` dimensions of its filter."""
    return lambda operator: operator.outputs[0].elements * math.prod(_shape(operator, 1)[weights])


def _transposed(operator: Operator) -> int:
    """Each input pixel meets the whole filter. The zeros of the equivalent convolution are not counted."""
    return _rows(operator, 2) * _elements(operator, [1])


def _batch_matmul(operator: Operator) -> int:
    return operator.outputs[0].elements * _shape(operator, 0)[-2 if operator.options.get("adjX") else -1]


def _recurrent(*weights: int) -> Callable[[Operator], int]:
    """For a layer that applies each of its `weights` inputs once to every step."""
    return lambda operator: _rows(operator) * _elements(operator, weights)


def _lstm(operator: Operator) -> int:
    is_basic = len(operator.inputs) == 5  # one matrix holds all four gates
    return _rows(operator) * _elements(operator, [2] if is_basic else _LSTM_WEIGHTS)


def _dot_general(operator: Operator) -> int:
    shape = _shape(operator, 0)
    summed = set(operator.options.get("lhsContractingDimensions") or ())
    return operator.outputs[0].elements * math.prod(size for at, size in enumerate(shape) if at in summed)


def _general_convolution(operator: Operator) -> int:
    outputs_at = operator.options.get("kernelOutputFeatureDimension", 0)
    per_output = math.prod(size for at, size in enumerate(_shape(operator, 1)) if at != outputs_at)
    return operator.outputs[0].elements * per_output


# Four input matrices, four recurrent ones, three peepholes and the projection.
_LSTM_WEIGHTS = (*range(1, 12), 16)

_COUNTERS: dict[str, Callable[[Operator], int]] = {
    # A grouped convolution's filter has only its group's input channels, so it needs no rule of its own.
    "CONV_2D": _per_output(slice(1, None)),
    "DEPTHWISE_CONV_2D": _per_output(slice(1, 3)),
    "FULLY_CONNECTED": _per_output(slice(-1, None)),
    "CONV_3D": _per_output(slice(0, 4)),
    "TRANSPOSE_CONV": _transposed,
    "CONV_3D_TRANSPOSE": _transposed,
    "BATCH_MATMUL": _batch_matmul,
    "SVDF": _recurrent(1, 2),
    "RNN": _recurrent(1, 2),
    "UNIDIRECTIONAL_SEQUENCE_RNN": _recurrent(1, 2),
    "BIDIRECTIONAL_SEQUENCE_RNN": _recurrent(1, 2, 5, 6, 10, 11),
    "LSTM": _lstm,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _recurrent(*_LSTM_WEIGHTS),
    "BIDIRECTIONAL_SEQUENCE_LSTM": _recurrent(
        *_LSTM_WEIGHTS, *(17 + position for position in _LSTM_WEIGHTS), *range(40, 48)
    ),
    "STABLEHLO_DOT_GENERAL": _dot_general,
    "STABLEHLO_CONVOLUTION": _general_convolution,
}
