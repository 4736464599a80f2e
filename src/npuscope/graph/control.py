"""Control flow: the subgraphs that an operator runs, and how often a loop does."""

from npuscope.graph.model import Graph, Operator, Subgraph, Tensor
from npuscope.graph.operators import builtin_of
from npuscope.graph.values import value_of

_COMPARISONS = ("LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
_MAX_DEPTH = 4


def callees(operator: Operator) -> list[int]:
    """The indices of the subgraphs that the operator runs."""
    row = builtin_of(operator)
    return [operator.options.get(name, 0) for name in row.callees] if row else []


def loop_trips(graph: Graph, operator: Operator) -> int | None:
    """How often a WHILE runs its body, if a counter with a constant start, step and bound proves it."""
    if operator.op != "WHILE":
        return None
    condition, body = (graph.subgraphs[index] for index in callees(operator))
    return _Loop(operator, condition, body).trips(condition.outputs[0], _MAX_DEPTH)


def _integer(tensor: Tensor | None) -> int | None:
    value = value_of(tensor)
    return int(value.item()) if value is not None and value.size == 1 and value.dtype.kind == "i" else None


class _Loop:
    def __init__(self, operator: Operator, condition: Subgraph, body: Subgraph) -> None:
        self._operator, self._condition, self._body = operator, condition, body

    def trips(self, verdict: Tensor | None, depth: int) -> int | None:
        """The first trip before which a boolean of the condition is false."""
        test = self._condition.producers.get(verdict.index) if verdict and depth else None
        if test and test.op == "LOGICAL_AND":
            first, second = self.trips(test.input(0), depth - 1), self.trips(test.input(1), depth - 1)
            return None if first is None or second is None else min(first, second)
        if test is None or test.op not in _COMPARISONS:
            return None
        low, high = self._series(test.input(0)), self._series(test.input(1))
        if low is None or high is None:
            return None
        if test.op.startswith("GREATER"):
            low, high = high, low
        gap, closing = high[0] - low[0] + test.op.endswith("EQUAL"), low[1] - high[1]
        if gap <= 0:
            return 0
        return -(-gap // closing) if closing > 0 else None

    def _series(self, tensor: Tensor | None) -> tuple[int, int] | None:
        """The start and step of a value that the condition compares."""
        if tensor is None or tensor not in self._condition.inputs:
            fixed = _integer(tensor)
            return None if fixed is None else (fixed, 0)
        at = self._condition.inputs.index(tensor)
        start, step = _integer(self._operator.input(at)), self._step(at)
        return None if start is None or step is None else (start, step)

    def _step(self, at: int) -> int | None:
        before, after = self._body.inputs[at], self._body.outputs[at]
        if after is before:
            return 0
        update = self._body.producers.get(after.index)
        if update is None or update.options.get("fusedActivationFunction"):
            return None
        left, right = update.input(0), update.input(1)
        if update.op == "ADD" and before in (left, right):
            return _integer(right if left is before else left)
        amount = _integer(right) if update.op == "SUB" and left is before else None
        return None if amount is None else -amount
