"""The form of a support rule: a small function that gives its reason when an engine refuses an operator."""

from collections.abc import Callable, Collection
from typing import Generic, TypeVar

from npuscope.graph.model import Operator, Shape
from npuscope.graph.operators import ARG_REDUCTIONS, Role, operand, operands
from npuscope.targets.schema import Accelerator

Context = TypeVar("Context")
Rule = Callable[[Operator, Context], str | None]


class Rules(Generic[Context]):
    """One engine's rules, tried in the order in which they are written. A later one may rely on those before."""

    def __init__(self) -> None:
        self._rules: list[tuple[frozenset[str], Rule[Context]]] = []

    def on(self, *ops: str) -> Callable[[Rule[Context]], Rule[Context]]:
        """Adds a rule for these operators or, with none named, for all."""

        def add(rule: Rule[Context]) -> Rule[Context]:
            self._rules.append((frozenset(ops), rule))
            return rule

        return add

    def reason(self, operator: Operator, context: Context) -> str | None:
        reasons = (rule(operator, context) for ops, rule in self._rules if not ops or operator.op in ops)
        return next(filter(None, reasons), None)


def over_limit(what: str, actual: int, limit: int) -> str | None:
    return f"{what} is {actual}; the limit is {limit}" if actual > limit else None


def unsupported(operator: Operator, accelerator: Accelerator, known: Collection[str] = ()) -> str | None:
    """The reason for an operator, or a type, that the accelerator does not have at all.

    `known` are its family's operators, which serve unless its target file lists its own.
    """
    causes = []
    if operator.is_custom or operator.op not in (accelerator.operators or known):
        causes.append(f"{accelerator.name} has no {operator.op} operator")
    results = () if operator.op in ARG_REDUCTIONS else operator.outputs
    activations = (tensor for tensor in (*operands(operator, Role.DATA), *results) if not tensor.is_constant)
    if wrong := next((tensor for tensor in activations if tensor.dtype not in accelerator.types), None):
        causes.append(
            f"the type is {wrong.dtype}, and {accelerator.name} takes only {', '.join(accelerator.types)}"
        )
    return "; ".join(causes) or None


def shape_of(operator: Operator, role: Role = Role.DATA) -> Shape:
    tensor = operand(operator, role)
    return tensor.shape if tensor else ()


def largest(operator: Operator, *options: str) -> int:
    return int(max(operator.options.get(option, 1) for option in options))


def computed_parameter(operator: Operator) -> str | None:
    computed = any(not tensor.is_constant for tensor in operands(operator, Role.PARAMETER))
    return "its size, axis or bounds are computed; they must be constant" if computed else None
