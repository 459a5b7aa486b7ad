"""The marginal likelihood of the lognormal time model, with speed regressed on ability."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bankaudit.calibration.climber import Point
from bankaudit.engine.journal import remembered
from bankaudit.engine.parts import Parts, Sums
from bankaudit.engine.speed import TimedPart, Times
from bankaudit.model.arrays import Bools, Floats

LOG_ALPHA_BOUND = np.log(30.0)
_LEAST_LOG_SD = np.log(0.002)


def _speed_prior(
    predictors: Floats, ability_cov: Floats, effects: Floats, sd: float
) -> tuple[Floats, Floats, Floats]:
    of_ability = effects[: ability_cov.shape[1]]
    leaning = np.einsum("ikm,m->ik", ability_cov, of_ability)
    mean = np.einsum("ik,k->i", predictors, effects)
    return mean, sd**2 + np.einsum("ik,k->i", leaning, of_ability), leaning


@dataclass(frozen=True, eq=False)
class _Part:
    times: TimedPart
    predictors: Floats
    ability_cov: Floats

    def posterior(self, values: Floats, effects: Floats, sd: float) -> tuple[Floats, ...]:
        """What `TimedPart.speeds` returns, and then the prior."""
        prior = _speed_prior(self.predictors, self.ability_cov, effects, sd)
        items = np.column_stack([values[:, 0], np.exp(2 * values[:, 1])])
        return *self.times.speeds(items, *prior[:2]), *prior

    def sums(self, values: Floats, effects: Floats, sd: float) -> Sums:
        """The items' sums; the speeds' share of the log-likelihood; its gradient for the effects
        and the variance; and the information on each."""
        speed, doubt, by_item, mean, variance, leaning = self.posterior(values, effects, sd)
        weight, gap, known = self.times.weight, speed - mean, doubt / variance
        pull, seen = gap / variance, (1 - known) / variance
        of_variance = weight * (pull * pull - seen) / 2
        of_effects = weight * pull @ self.predictors
        of_effects[: leaning.shape[1]] += 2 * of_variance @ leaning
        loglik = weight @ (np.log(known) - gap * pull) / 2
        information = weight * seen @ self.predictors**2, weight @ seen**2
        return by_item, loglik, of_effects, of_variance.sum(), *information


@dataclass(frozen=True, eq=False)
class TimeSurface:
    """Speed is N(predictors @ effects, sd^2 + g' V g), with g the effects of ability.

    The first predictors are the posterior mean abilities, and V is their posterior covariance.
    The vector holds (beta, ln alpha) for each free item, then the effects, then ln sd.
    """

    times: Times
    values: Floats
    """Starting and fixed (beta, ln alpha) per item."""
    free: Bools
    predictors: Floats
    ability_cov: Floats
    prior_mean: float
    prior_precision: Floats
    """Of ln alpha, per item."""

    @cached_property
    def n_own(self) -> int:
        return 2 * int(self.free.sum())

    def unpack(self, vector: Floats) -> tuple[Floats, Floats, float]:
        values = self.values.copy()
        values[self.free] = vector[: self.n_own].reshape(-1, 2)
        return values, vector[self.n_own : -1], float(np.exp(vector[-1]))

    def speed_prior(self, vector: Floats) -> tuple[Floats, Floats, Floats]:
        """Each attempt's mean and variance, and V g."""
        return _speed_prior(self.predictors, self.ability_cov, *self.unpack(vector)[1:])

    @cached_property
    def _parts(self) -> Parts[_Part]:
        return self.times.parts.kept(_Part, self.predictors, self.ability_cov)

    def speeds(self, vector: Floats) -> tuple[Floats, Floats]:
        """The posterior mean and variance of each attempt's speed."""
        given = self.unpack(vector)
        speed, doubt = self._parts.joined(lambda part: part.posterior(*given)[:2])
        return speed, doubt

    def evaluate(self, vector: Floats) -> tuple[Point, Floats]:
        """The point, and the diagonal of its information."""
        values, _, sd = given = self.unpack(vector)
        log_alpha = values[:, 1]
        precision = np.exp(2 * log_alpha)
        sums, loglik, of_effects, of_variance, on_effects, on_variance = remembered(
            "times",
            [vector],
            self.times.n_responses,
            lambda: self._parts.total(lambda part: part.sums(*given)),
        )
        n, error, square, spread, spread_of_square = sums.T
        loglik = loglik + n @ (log_alpha - np.log(2 * np.pi) / 2) - precision @ square / 2
        by_item = np.column_stack([precision * error, n - precision * (square + spread)])
        beyond, below = (
            np.maximum(log_alpha - LOG_ALPHA_BOUND, 0),
            max(_LEAST_LOG_SD - vector[-1], 0),
        )
        drag = self.prior_precision * (log_alpha - self.prior_mean)
        wall = 2 * n * beyond
        penalty = (drag * (log_alpha - self.prior_mean) + wall * beyond)[
            self.free
        ].sum() / 2 + below**2 / 2
        of_items = (by_item - np.column_stack([0 * drag, drag + wall]))[self.free]
        gradient = np.concatenate([of_items.ravel(), of_effects, [2 * sd**2 * of_variance + below]])
        of_log_alpha = 2 * precision * (square + spread) - precision**2 * spread_of_square
        of_log_alpha = np.abs(of_log_alpha) + self.prior_precision + 2 * n * (beyond > 0)
        own = np.column_stack([n * precision - precision**2 * spread, of_log_alpha])[self.free]
        of_sd = 2 * sd**4 * on_variance + (below > 0)
        information = np.concatenate([own.ravel(), on_effects, [of_sd]])
        point = Point(vector, float(loglik - penalty), gradient, float(loglik), by_item)
        return point, information + 1e-9

    def at(self, vector: Floats) -> Point:
        return self.evaluate(vector)[0]

    def limited(self, point: Point, direction: Floats) -> Floats:
        return direction / np.abs(direction).max(initial=1)


class TimeMetric:
    """Each parameter on its own, plus moves of all time intensities together."""

    def __init__(self, information: Floats, moves: Floats) -> None:
        self.own, self.moves = 1 / information, moves
        self.variance = self.own + (moves**2).sum(axis=0)

    def __call__(self, gradient: Floats) -> Floats:
        return self.own * gradient + (self.moves @ gradient) @ self.moves
