"""How wide an estimate's range is."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from npuscope.estimators.cost import Cost, Prices, is_multiplier
from npuscope.targets.schema import Target

# A normal error is within this many standard deviations four times in five.
_Z_80 = 1.2816
# What falls back, and what a call to the driver costs, both change from one software release to the next.
_CROSSING_DOUBT = 2.3


class Share(NamedTuple):
    """The share of a time that one coefficient prices."""

    unit: str
    name: str
    share: float
    doubt: float


def half_width(range_factor: float, shares: Sequence[Share]) -> float:
    """The logarithm of the factor from an estimate to each end of its range.

    It is wider than the engine's own for a model that leans on little-measured work, or on fallbacks and calls.
    """
    crossing = 0.0
    if any(each.unit != "cpu" for each in shares):
        own = (each for each in shares if not is_multiplier(each.name))
        crossing = sum(each.share for each in own if each.unit == "cpu" or each.name == "cycles_per_call")
    doubts = [(crossing, _CROSSING_DOUBT), *((each.share, each.doubt) for each in shares)]
    return math.hypot(math.log(range_factor), *(_Z_80 * share * math.log(doubt) for share, doubt in doubts))


def range_factor(paid: Cost, target: Target, further: float = 1.0) -> float:
    prices = Prices(target)
    total_ms = prices.ms(paid)
    engines: dict[str, float] = defaultdict(float)
    coefficients: dict[tuple[str, str, float], float] = defaultdict(float)
    for term, amount in paid.items():
        share = amount * prices.of(term) / total_ms
        engines[term[0]] += share
        for name, coefficient in prices.coefficients(term):
            coefficients[term[0], name, coefficient.doubt] += share
    base = math.prod(engine.evidence.range_factor ** engines[unit] for unit, engine in target.engines.items())
    shares = [Share(unit, name, share, doubt) for (unit, name, doubt), share in coefficients.items()]
    return math.exp(math.hypot(half_width(base, shares), math.log(further)))
