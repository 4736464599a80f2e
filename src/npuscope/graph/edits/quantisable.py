"""Which operators can become int8, and the constants that they would take along."""

from collections.abc import Sequence

from npuscope.graph.model import Operator, Subgraph, Tensor
from npuscope.graph.operators import UNPACKERS, Kind, Role, builtin_of, operands
from npuscope.graph.shapes import ShapeError
from npuscope.graph.values import Array, real_values, stored_values

LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
HIDDEN_STATE, CELL_STATE = 18, 19


def stored_constant(tensor: Tensor | None, main: Subgraph) -> Tensor | None:
    """The constant behind a tensor, which may be kept as float16, int8 or sparse and be widened at run time."""
    while tensor and (maker := main.producers.get(tensor.index)) and maker.op in UNPACKERS:
        tensor = maker.input(0)
    return tensor if tensor and tensor.is_constant and not tensor.is_variable else None


def constant_values(tensor: Tensor | None, main: Subgraph) -> Array:
    """The real values of a tensor that has a `stored_constant`."""
    stored = stored_constant(tensor, main)
    if stored is None or (values := stored_values(stored)) is None:
        raise ShapeError("a constant is stored in a form that cannot be read")
    return real_values(values, stored.quantisation)


def can_quantise(operator: Operator, main: Subgraph, dtype: str = "float32") -> bool:
    """Whether it computes in `dtype`, and could in int8."""
    row = builtin_of(operator)
    data = [each for each in operands(operator, Role.DATA) if not stored_constant(each, main)]
    if row is None or not any(each.dtype == dtype and (each.is_float or each.quantisation) for each in data):
        return False
    learned = operands(operator, Role.WEIGHTS) + operands(operator, Role.BIAS)
    if not all(stored_constant(tensor, main) for tensor in learned):
        return False
    if operator.op == LSTM:
        return dtype == "float32" and _is_plain_lstm(operator)
    if dtype == "uint8":  # whatever has a uint8 kernel has one for int8
        return row.kind not in (Kind.CONVERT, Kind.CONTROL, Kind.RECURRENT) and Role.STATE not in row.roles
    return bool(row.int8)


def _is_plain_lstm(operator: Operator) -> bool:
    present = {at for at, tensor in enumerate(operator.inputs) if tensor}
    is_whole = present == {*range(9), *range(12, 16), HIDDEN_STATE, CELL_STATE}
    return is_whole and all(state.is_variable for state in operands(operator, Role.STATE))


def quantisable(main: Subgraph, dtype: str = "float32", among: Sequence[Operator] = ()) -> list[Operator]:
    """The operators that are better off in int8."""
    chosen = [operator for operator in among or main.operators if can_quantise(operator, main, dtype)]
    return [each for each in chosen if not (dtype == "float32" and _joins_unlike_results(each, main))]


def _joins_unlike_results(operator: Operator, main: Subgraph) -> bool:
    """Whether it puts probabilities beside other results, such as boxes in pixels. One scale would lose them."""
    if operator.op != "CONCATENATION" or operator.outputs[0] not in main.outputs:
        return False

    def is_probability(tensor: Tensor) -> bool:
        while (
            (maker := main.producers.get(tensor.index)) and (row := builtin_of(maker)) and maker.data_inputs
        ):
            if row.int8 != "keeps":
                return maker.op in ("LOGISTIC", "SOFTMAX")
            tensor = maker.data_inputs[0]
        return False

    return len(set(map(is_probability, operator.data_inputs))) > 1
