"""The number formats that operators, and whole models, compute in."""

from npuscope.graph.memo import remembered
from npuscope.graph.model import Operator, Subgraph, Tensor
from npuscope.graph.operators import Role, operands
from npuscope.graph.work import macs


@remembered
def activation(operator: Operator) -> Tensor | None:
    """The tensor whose type decides which kernel runs: the largest that it works on, computed ones first."""
    data = operands(operator, Role.DATA) or operator.outputs
    return max(data, key=lambda tensor: (not tensor.is_constant, tensor.elements), default=None)


@remembered
def dtype_of(operator: Operator) -> str:
    tensor = activation(operator)
    return tensor.dtype if tensor else "int32"


def is_8_bit(operator: Operator) -> bool:
    return dtype_of(operator) in ("int8", "uint8")


def is_float_model(subgraph: Subgraph) -> bool:
    """Whether it computes in floating point throughout, as a model with dynamic-range weights also does."""
    types = {dtype_of(operator) for operator in subgraph.operators if operator.data_inputs}
    return any("float" in dtype for dtype in types) and not types & {"int8", "uint8", "int16"}


def float_share(subgraph: Subgraph) -> float:
    """The share of its multiply-adds that are in floating point."""
    if is_float_model(subgraph):
        return 1.0
    counts = [(macs(operator) or 0, "float" in dtype_of(operator)) for operator in subgraph.operators]
    return sum(count for count, is_float in counts if is_float) / max(1, sum(count for count, _ in counts))
