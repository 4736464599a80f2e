"""Fits coefficients to measured latencies.

The fit is Bayesian and works on logarithms. Each coefficient starts from what the hardware suggests and moves
only as far as the data demand, so that a few measurements cannot produce an unphysical value. Residuals have
heavy tails, since a published row is sometimes of another file or of far older software.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from npuscope.estimators.cost import Prices, Step
from npuscope.targets.schema import Target

Vector = NDArray[np.float64]

NOISE = 0.12
"""The spread of an honest measurement around a right model, as a logarithm."""
_TAIL_DEGREES = 2.0

Key = Hashable
"""Names one coefficient. Chips whose engines share coefficients give them the same key."""


class Observation:
    """A measured time, with the work behind it in a form that is quick to price again."""

    def __init__(
        self,
        steps: Sequence[Step],
        target: Target,
        key: Callable[[str, str], Key],
        ms: float,
        weight: float = 1.0,
    ) -> None:
        self.ms, self.weight = ms, weight
        parts = [(step.serial + step.handoff, step.compute, step.memory) for step in steps]
        self.terms = sorted({term for costs in parts for cost in costs for term in cost})
        self.keys = list(dict.fromkeys(key(term[0], name) for term in self.terms for name in term[1:]))
        self._powers = np.array(
            [
                [sum(key(term[0], name) == each for name in term[1:]) for each in self.keys]
                for term in self.terms
            ]
        )
        prices = Prices(target)
        amounts = np.array(
            [[[cost.get(term, 0.0) for term in self.terms] for cost in costs] for costs in parts]
        )
        amounts *= [prices.ms_per_cycle(term[0]) for term in self.terms]
        self._serial, self._compute, self._memory = amounts[:, 0].sum(axis=0), amounts[:, 1], amounts[:, 2]

    def predict(self, log_values: Vector) -> tuple[float, Vector]:
        """The time for these values of `keys`, and the share of it that each one prices."""
        price = np.exp(self._powers @ log_values)
        waits = self._memory @ price > self._compute @ price
        by_term = (self._serial + self._compute[~waits].sum(axis=0) + self._memory[waits].sum(axis=0)) * price
        total = float(by_term.sum())
        return total, by_term @ self._powers / total


@dataclass(frozen=True)
class Prior:
    """A belief about one coefficient. `shared` names the causes that move several together, with their spreads."""

    value: float
    spread: float
    shared: tuple[tuple[Hashable, float], ...] = ()


@dataclass(frozen=True)
class Solution:
    values: dict[Key, float]
    doubts: dict[Key, float]

    def predict(self, observation: Observation) -> tuple[float, dict[Key, float]]:
        ms, shares = observation.predict(np.log([self.values[key] for key in observation.keys]))
        return ms, dict(zip(observation.keys, shares.tolist(), strict=True))


def solve(observations: Sequence[Observation], priors: dict[Key, Prior]) -> Solution:
    """The most probable coefficients, and the doubt left in each."""
    row_of = {key: row for row, key in enumerate(priors)}
    centre = np.log([prior.value for prior in priors.values()])
    basis = _basis(list(priors.values()))
    rows = [[row_of[key] for key in observation.keys] for observation in observations]
    causes = basis.shape[1]

    def residuals_and_slopes(position: Vector) -> tuple[Vector, Vector]:
        log_values = centre + basis @ position
        errors, slopes = np.zeros(len(observations)), np.zeros((len(observations), len(priors)))
        for index, (observation, own) in enumerate(zip(observations, rows, strict=True)):
            ms, slopes[index, own] = observation.predict(log_values[own])
            errors[index] = np.log(ms / observation.ms) / NOISE
        softened, steepness = _student_t(errors)
        weights = np.sqrt([observation.weight for observation in observations])
        data_slopes = (weights * steepness / NOISE)[:, None] * slopes @ basis
        return np.concatenate([weights * softened, position]), np.vstack([data_slopes, np.eye(causes)])

    found = least_squares(
        lambda position: residuals_and_slopes(position)[0],
        np.zeros(causes),
        lambda position: residuals_and_slopes(position)[1],
        ftol=1e-7,
        max_nfev=80,
    )
    # Each doubt holds the other coefficients fixed. Two that always appear together are each uncertain, but their
    # errors cancel in any estimate; what matters is the doubt in work that the data have hardly seen.
    variances = np.diag(basis) ** 2 / (found.jac**2).sum(axis=0)[: len(priors)]
    values, doubts = np.exp(centre + basis @ found.x), np.exp(np.sqrt(variances))
    return Solution(
        dict(zip(priors, values.tolist(), strict=True)), dict(zip(priors, doubts.tolist(), strict=True))
    )


def _basis(priors: list[Prior]) -> Vector:
    """How far one standard deviation of each independent cause moves each coefficient's logarithm."""
    causes = list(dict.fromkeys(cause for prior in priors for cause, _ in prior.shared))
    common = [[np.log(dict(prior.shared).get(cause, 1.0)) for cause in causes] for prior in priors]
    return np.hstack([np.diag(np.log([prior.spread for prior in priors])), np.array(common)])


def _student_t(errors: Vector) -> tuple[Vector, Vector]:
    """Residuals whose squares are Student's log-likelihood, and their derivatives."""
    size = np.maximum(np.abs(errors), 1e-9)
    softened = np.sqrt((_TAIL_DEGREES + 1) * np.log1p(size**2 / _TAIL_DEGREES))
    return np.sign(errors) * softened, (_TAIL_DEGREES + 1) * size / (_TAIL_DEGREES + size**2) / softened
