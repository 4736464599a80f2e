"""How wide an estimate's range is."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from npuscope.estimators.cost import Cost, Prices, Step, is_multiplier
from npuscope.graph.operators import Kind, kind_of
from npuscope.graph.precision import dtype_of
from npuscope.profile import Notice
from npuscope.targets.schema import Target

# A normal error is within this many standard deviations four times in five.
_Z_80 = 1.2816
# Assumed. What falls back, and what a call to the driver costs, change from one software release to the next.
_FALLBACK_SPREAD, _CALL_SPREAD = 2.3, 1.4
# Assumed: how much wider the range is for a model made wholly of work that no board has timed.
_UNMEASURED_FACTOR = 1.6
_SHARE_NOTED = 0.1


class Share(NamedTuple):
    """The share of a time that one coefficient prices."""

    unit: str
    name: str
    share: float
    doubt: float


def half_width(range_factor: float, shares: Sequence[Share]) -> float:
    """The logarithm of the factor from an estimate to each end of its range.

    It is wider than the engine's own for a model that leans on doubtful coefficients, or on fallbacks and calls.
    """
    doubts = [(each.share, each.doubt) for each in shares]
    if any(each.unit != "cpu" for each in shares):
        on_cpu = sum(each.share for each in shares if each.unit == "cpu" and not is_multiplier(each.name))
        in_calls = sum(each.share for each in shares if each.name == "cycles_per_call")
        doubts += [(on_cpu, _FALLBACK_SPREAD), (in_calls, _CALL_SPREAD)]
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


def unmeasured_work(steps: Sequence[Step], target: Target) -> tuple[float, list[Notice]]:
    """The factor by which work that no board row constrains widens the range, and the note that says so."""
    prices = Prices(target)
    times = [prices.ms(prices.paid(step)) for step in steps]
    total_ms = sum(times) or 1.0
    shares: dict[str, float] = defaultdict(float)
    for step, ms in zip(steps, times, strict=True):
        for name in _unmeasured_kinds(step):
            shares[name] += ms / total_ms
    # Attention comes with normalisations, transposes and small layers, which all differ from a CNN's.
    if "transformers" in shares:
        shares["transformers"] = 1.0
    shares = {name: share for name, share in shares.items() if share >= _SHARE_NOTED}
    if not shares:
        return 1.0, []
    message = (
        f"No model like this was measured on a board ({', '.join(shares)}), so the estimate is less sure and its "
        "range wider. Measure it if the margin is small."
    )
    factor = _UNMEASURED_FACTOR ** math.hypot(*shares.values())
    return factor, [Notice(code="unmeasured_work", message=message)]


def _unmeasured_kinds(step: Step) -> Iterator[str]:
    if step.unmeasured:
        yield step.unmeasured
    if operator := step.operator:
        if dtype_of(operator) == "int16":
            yield "int16 layers"
        if kind_of(operator) is Kind.RECURRENT:
            yield "recurrent layers"
        if operator.op == "BATCH_MATMUL" and len(operator.data_inputs) == 2:
            yield "transformers"
