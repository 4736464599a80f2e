"""How wide an estimate's range is."""

import math
from collections import defaultdict
from collections.abc import Iterable

from npuscope.estimators.cost import Cost, Prices
from npuscope.targets.schema import Target

Z_80 = 1.2816
"""A normal error is within this many standard deviations four times in five."""


def half_width(range_factors: Iterable[tuple[float, float]], doubts: Iterable[tuple[float, float]]) -> float:
    """The logarithm of the factor from an estimate to each end of its range.

    Both arguments pair a share of the time with a factor: that of the engine which the share runs on, and the
    doubt in the coefficient that prices it. So a model that leans on little-measured work gets a wider range.
    """
    base = sum(share * math.log(factor) for share, factor in range_factors)
    return math.hypot(base, *(Z_80 * share * math.log(doubt) for share, doubt in doubts))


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
    own = half_width(
        ((engines[unit], engine.evidence.range_factor) for unit, engine in target.engines.items()),
        ((share, doubt) for (_, _, doubt), share in coefficients.items()),
    )
    return math.exp(math.hypot(own, math.log(further)))
