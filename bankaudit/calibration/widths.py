"""The part of the default prior that counts the width of each item's posterior, with its height.

Peaks alone mislead when items are thin. Less guessing and flatter slopes make each peak higher and
narrower without making the data likelier, so a whole bank would come out with too little of both.
Laplace's approximation adds minus half the log determinant of each item's curvature, which moves
its estimate from the posterior's peak to about its mean.
"""

from typing import NamedTuple

import numpy as np

from bankaudit.calibration.gauge import Gauge, view
from bankaudit.calibration.layout import Layout
from bankaudit.calibration.location_prior import LocationPrior
from bankaudit.calibration.preconditioner import positive_power
from bankaudit.calibration.priors import MOST_UPDATES, SETTLED, Evidence, Prior, Terms
from bankaudit.calibration.slope_prior import SlopePrior
from bankaudit.engine.compiled import kernel
from bankaudit.model.arrays import Bools, Floats
from bankaudit.model.quadrature import adaptive_rule

_LEAST_PRECISION = 0.01
_DOUBT = 0.5  # the approximation's own error, as a share of the correction


class _Known(NamedTuple):
    """What the curvature depends on, besides the item's own parameters. A row per item."""

    nodes: Floats
    """Nodes by (abilities..., 1), for a normal distribution like the item's takers."""
    takers: Floats
    """How many each node stands for."""
    precision: Floats
    """Of the other priors, with slopes on the scale where those are normal."""
    own: Bools
    knee: Floats
    """Of that scale, as in `SlopePrior`; 0 where it is the slope itself."""


class Widths(Prior):
    """It is there to offset the other priors' pull, so it counts as far as they exert one. A prior
    that is wider than its items would otherwise be filled out with too much guessing."""

    def __init__(self, layout: Layout, locations: LocationPrior, slopes: SlopePrior) -> None:
        self.layout, self.locations, self.slopes = layout, locations, slopes
        self.known: _Known | None = None
        self.gauge: Gauge | None = None
        self.updates, self.learning = 0, locations.learning

    def terms(self, working: Floats) -> Terms:
        """Its own curvature is of a lower order than the others', and is left out."""
        value, gradient, precision = super().terms(working)
        if self.known is None:
            return value, gradient, precision
        rows, size = self.locations.rows, self.layout.traits + 1
        values = working[rows]
        values[:, :size], pull_back = view(self.gauge, working[rows, :size])
        value, pull = _log_widths(values, *self.known)
        pull[:, :size] = pull_back(pull[:, :size])
        gradient[rows] = self.locations.fullness * pull
        return self.locations.fullness * value, gradient, precision

    def doubts(self, working: Floats) -> list[Floats]:
        return [] if self.known is None else [_DOUBT * self.terms(working)[1]]

    def learn(self, working: Floats, evidence: Evidence) -> None:
        rows, before = self.locations.rows, self.terms(working)[1]
        own, knee = self.layout.own[rows, : working.shape[1]], self.slopes.knees(working)[rows]
        unit = own * np.where(knee > 0, np.hypot(working[rows], knee), 1)
        precision = evidence.precision[rows] * unit[:, None] * unit[:, :, None]
        precision += np.where(own, _LEAST_PRECISION, 1)[:, None] * np.eye(own.shape[1])
        self.known = _Known(*_audience_nodes(evidence.audience[rows]), precision, own, knee)
        self.gauge = self.locations.gauge_at(working, evidence)
        force = (self.terms(working)[1] - before)[rows] * own
        curvature = np.einsum("jkk->jk", evidence.information[rows]) + _LEAST_PRECISION
        self.updates += 1
        settled = np.sum(force**2 / curvature) <= own.sum() * SETTLED**2
        self.learning = self.updates < MOST_UPDATES and not settled


def _audience_nodes(audience: Floats) -> tuple[Floats, Floats]:
    traits, n = audience.shape[1] - 1, audience[:, -1, -1]
    rule = adaptive_rule(traits, 2 if traits == 1 else 0)
    assert rule is not None
    mean = audience[:, :-1, -1] / n[:, None]
    cov = audience[:, :-1, :-1] / n[:, None, None] - mean[:, :, None] * mean[:, None]
    nodes = np.ones((len(n), rule.size, traits + 1))
    nodes[:, :, :-1] = mean[:, None] + rule.nodes.T @ positive_power(cov, 0.5, 0)
    shares = np.exp(rule.log_weights - (rule.nodes**2).sum(axis=0) / 2)
    return nodes, np.outer(n, shares / shares.sum())


@kernel
def _log_widths(
    values: Floats, nodes: Floats, takers: Floats, precision: Floats, own: Bools, knee: Floats
) -> tuple[float, Floats]:
    """The sum of -ln det(Fisher information + precision) / 2, and its gradient.

    At one node the information is weight * lever lever', with lever = dP / (1 - P).
    """
    (items, width), (count, linear) = values.shape, nodes.shape[1:]
    total, gradient = 0.0, np.zeros((items, width))
    matrix, unit, lever = np.empty((width, width)), np.empty(width), np.empty((count, width))
    known, weight = np.empty(count), np.empty(count)
    for j in range(items):
        guessing = 1 / (1 + np.exp(-values[j, linear])) if width > linear else 0.0
        for k in range(width):
            unit[k] = np.sqrt(values[j, k] ** 2 + knee[j, k] ** 2) if knee[j, k] else own[j, k]
            for m in range(width):
                matrix[k, m] = precision[j, k, m]
        for q in range(count):
            logit = 0.0
            for k in range(linear):
                logit += values[j, k] * nodes[j, q, k]
            known[q] = 1 / (1 + np.exp(-min(max(logit, -35.0), 35.0)))
            right = guessing + (1 - guessing) * known[q]
            weight[q] = takers[j, q] * (1 - right) / right
            for k in range(width):
                lever[q, k] = unit[k] * (known[q] * nodes[j, q, k] if k < linear else guessing)
                for m in range(k + 1):
                    matrix[k, m] += weight[q] * lever[q, k] * lever[q, m]
                    matrix[m, k] = matrix[k, m]
        total -= _invert(matrix) / 2
        for q in range(count):
            of_linear = of_guessing = 0.0
            for k in range(width):
                share = 0.0
                for m in range(width):
                    share += weight[q] * lever[q, k] * matrix[k, m] * lever[q, m]
                if k < linear:
                    of_linear += share
                else:
                    of_guessing += share
                if knee[j, k]:
                    gradient[j, k] -= share * values[j, k] / unit[k] ** 2
            # ln weight is minus the log odds of a right answer.
            fall = (of_linear + of_guessing) / (guessing + (1 - guessing) * known[q]) / 2
            for k in range(linear):
                gradient[j, k] += (fall * known[q] - of_linear * (1 - known[q])) * nodes[j, q, k]
            if width > linear:
                gradient[j, linear] += fall * guessing - of_guessing * (1 - guessing)
    return total, gradient


@kernel
def _invert(matrix: Floats) -> float:
    """In place, by Gauss-Jordan steps on a positive definite matrix. Returns ln det."""
    determinant, size = 1.0, len(matrix)
    for k in range(size):
        pivot, matrix[k, k] = matrix[k, k], 1.0
        determinant *= pivot
        for m in range(size):
            matrix[k, m] /= pivot
        for row in range(size):
            if row != k:
                factor, matrix[row, k] = matrix[row, k], 0.0
                for m in range(size):
                    matrix[row, m] -= factor * matrix[k, m]
    return np.log(determinant)
