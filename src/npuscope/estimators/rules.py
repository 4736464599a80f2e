"""The form of a support rule: a small function that gives its reason when an engine refuses an operator."""

from collections.abc import Callable
from typing import Generic, TypeVar

from npuscope.graph.model import Operator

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
