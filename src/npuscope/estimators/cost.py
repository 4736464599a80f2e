"""The form that every cost model's answer takes: amounts of work, each priced by a target's coefficient.

Keeping amounts apart from prices lets one description serve both estimating and fitting.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from npuscope.errors import InputError
from npuscope.graph.model import Operator
from npuscope.profile import Unit
from npuscope.targets.schema import Coefficient, Target

Term = tuple[str, ...]
"""An engine, then the coefficients of it that multiply to the cycles of one unit of work."""


class Cost(dict[Term, float]):
    """An amount of work for each term."""

    def __add__(self, other: Cost) -> Cost:
        total = Cost(self)
        total.absorb(other)
        return total

    def absorb(self, other: Cost) -> None:
        for term, amount in other.items():
            self[term] = self.get(term, 0.0) + amount

    def __mul__(self, factor: float) -> Cost:
        return Cost({term: amount * factor for term, amount in self.items() if factor})

    def times(self, coefficient: str) -> Cost:
        """The same work, with its price multiplied by a further coefficient of the same engine."""
        return Cost({(*term, coefficient): amount for term, amount in self.items()})


def work(unit: Unit, **amounts: float) -> Cost:
    """Amounts by coefficient name, as in `work("cpu", cycles_per_mac=macs)`."""
    return Cost({(unit, name): amount for name, amount in amounts.items() if amount})


def is_multiplier(name: str) -> bool:
    """Whether a coefficient only scales another one."""
    return name.endswith(("_factor", "_share"))


@dataclass
class Step:
    """One operator on one unit. It takes `serial + handoff + max(compute, memory)`."""

    operator: Operator | None
    """`None` for work that a compiler adds and ties to no operator."""
    unit: Unit
    serial: Cost = field(default_factory=Cost)
    compute: Cost = field(default_factory=Cost)
    memory: Cost = field(default_factory=Cost)
    handoff: Cost = field(default_factory=Cost)
    fallback_reason: str | None = None
    unknown: str | None = None
    """Why the cost is only a lower bound, if it is."""
    unmeasured: str | None = None
    """The kind of work, if its engine was never timed on any like it."""


class Prices:
    """A target's price for each term, in milliseconds."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._engines = {str(unit): engine for unit, engine in target.engines.items()}
        self._ms: dict[Term, float] = {}

    def coefficients(self, term: Term) -> Iterator[tuple[str, Coefficient]]:
        for name in term[1:]:
            try:
                yield name, self._engines[term[0]].coefficients[name]
            except KeyError:
                raise InputError(
                    f"The file of target {self._target.id} lacks {term[0]}.coefficients.{name}. "
                    "Add it, or build on a chip with the same engine."
                ) from None

    def ms_per_cycle(self, unit: str) -> float:
        return 1e3 / self._engines[unit].clock_hz

    def of(self, term: Term) -> float:
        if term not in self._ms:
            cycles = math.prod(coefficient.value for _, coefficient in self.coefficients(term))
            self._ms[term] = cycles * self.ms_per_cycle(term[0])
        return self._ms[term]

    def ms(self, cost: Cost) -> float:
        return sum(amount * self.of(term) for term, amount in cost.items())

    def paid(self, step: Step) -> Cost:
        """The work that the step's time is made of: the faster of its overlapped parts is hidden."""
        return step.serial + step.handoff + max(step.compute, step.memory, key=self.ms)

    def total_ms(self, steps: Iterable[Step]) -> float:
        return sum(self.ms(self.paid(step)) for step in steps)
