"""The form of a kernel's limit: a small function that gives the cause, with the remedy beside it."""

from collections.abc import Callable

from npuscope.estimators.tflite_micro.kernels import data_type
from npuscope.graph.model import Operator, Tensor

COMPARISONS = ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")

_Rule = Callable[[Operator], str | None]


class Limits:
    """Rules for operators whose types are known to be right."""

    def __init__(self) -> None:
        self._rules: dict[str, list[tuple[_Rule, str]]] = {}

    def on(self, *ops: str, remedy: str) -> Callable[[_Rule], _Rule]:
        def add(rule: _Rule) -> _Rule:
            for op in ops:
                self._rules.setdefault(op, []).append((rule, remedy))
            return rule

        return add

    def broken(self, operator: Operator) -> tuple[str, str] | None:
        """The cause and the remedy of the first limit that the operator breaks."""
        for rule, remedy in self._rules.get(operator.op, ()):
            if cause := rule(operator):
                return cause, remedy
        return None


def scale_of(tensor: Tensor) -> tuple[float, int]:
    """With the zero point, as a kernel sees them."""
    quantisation = tensor.quantisation
    return (quantisation.scales[0], quantisation.zero_points[0]) if quantisation else (0.0, 0)


def is_quantised(operator: Operator) -> bool:
    return data_type(operator) in ("int8", "int16")
