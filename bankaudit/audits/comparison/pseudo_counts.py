"""Observed against expected right answers along each item's ability axis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bankaudit.audits.comparison.axes import Axes
from bankaudit.audits.comparison.scores import Fitted, Terms
from bankaudit.engine.compiled import kernel
from bankaudit.engine.posterior import Posterior
from bankaudit.model.arrays import Floats, Ints

KNOTS = np.linspace(-3.5, 3.5, 15)
"""In SDs of the cohort. Posterior weight between two knots is shared between them."""
_SIZE, _STEP = len(KNOTS), float(KNOTS[1] - KNOTS[0])
_NEGLIGIBLE = 1e-8
_LEAST_ODDS = 0.25  # so that no one response, however surprising, counts for more than 2 SDs


@dataclass(frozen=True, eq=False)
class PseudoCounts:
    """Items by knots. For several traits, an item's axis is the composite that it measures."""

    abilities: Floats
    counts: Floats
    right: Floats
    residual: Floats
    """Right answers, less those expected."""
    squares: Floats
    """Per item: squared residuals, their variances, and the ratios of the two."""
    covariance: Floats
    """Of the residuals, followed by the item's scores. Empty unless `detailed`."""

    @cached_property
    def n(self) -> Floats:
        n = self.counts.sum(axis=1)
        return np.where(n > 0, n, np.nan)

    @cached_property
    def d2(self) -> Floats:
        """The mean squared gap between the curves, weighted by the item's own counts: RMSD^2."""
        return (self.residual**2 / np.maximum(self.counts, 1e-9)).sum(axis=1) / self.n


def pseudo_counts(fitted: Fitted, tested: Floats, detailed: bool = False) -> PseudoCounts:
    axes = Axes.of(fitted, tested)
    items, guessing = len(tested), bool(tested[:, -1].any())
    width = _SIZE + tested.shape[1] - 1 + guessing
    place = axes.place

    def work(posterior: Posterior) -> tuple[Floats, ...]:
        terms, block = Terms(posterior, tested), posterior.block
        scores: Floats = np.empty((0, 0))
        odds: Floats = np.empty(0)
        if detailed:
            scores, odds = terms.scores(guessing), np.maximum(terms.odds, _LEAST_ODDS)
        sums = np.zeros((items, 3, _SIZE)), np.zeros((items, 3))
        covariance = np.zeros((items * detailed, width, width))
        tables = posterior.tables.probability, terms.tables.probability, posterior.rows
        nodes = posterior.weights, posterior.rule.nodes, block.centre, block.factor
        out = *sums, covariance
        _tally(block.codes, block.starts, *tables, *nodes, place, scores, odds, *out)
        return out

    curves, squares, covariance = fitted.sample.total(work, fitted.parameters, fitted.cohort)
    covariance = np.triu(covariance) + np.triu(covariance, 1).mT
    abilities = axes.middle[:, None] + axes.sd[:, None] * KNOTS
    counts, right, residual = curves.transpose(1, 0, 2)
    return PseudoCounts(abilities, counts, right, residual, squares, covariance)


@kernel
def _tally(
    codes: Ints,
    starts: Ints,
    fitted: Floats,
    tested: Floats,
    rows: Ints,
    weights: Floats,
    nodes: Floats,
    centre: Floats,
    factor: Floats,
    place: Floats,
    scores: Floats,
    odds: Floats,
    curves: Floats,
    squares: Floats,
    covariance: Floats,
) -> None:
    traits, size = nodes.shape
    live, ability = np.empty(size, np.uintp), np.empty((size, traits))
    counts, misses = np.zeros(_SIZE), np.zeros(_SIZE)
    for i in range(len(starts) - 1):
        alive = 0
        for q in range(size):
            if weights[i, q] > _NEGLIGIBLE:
                live[alive] = q
                for k in range(traits):
                    ability[alive, k] = centre[i, k]
                    for m in range(k + 1):
                        ability[alive, k] += factor[i, k, m] * nodes[m, q]
                alive += 1
        for r in range(starts[i], starts[i + 1]):
            item, right, row = codes[r] >> 1, float(codes[r] & 1), rows[r]
            low, high = _SIZE, 0
            without = mass = missed = variance = 0.0
            for n in range(alive):
                q, z = live[n], place[item, traits]
                for k in range(traits):
                    z += place[item, k] * ability[n, k]
                bare, chance = weights[i, q] / fitted[row, q], tested[row, q]
                weight = bare * chance
                miss = weight * (1 - chance)
                without, mass = without + bare, mass + weight
                missed, variance = missed + miss * (1 - chance), variance + miss * chance
                x = min(max(z / _STEP + (_SIZE - 1) / 2, 0.0), _SIZE - 1.000001)
                knot = int(x)
                above = x - knot
                counts[knot] += weight * (1 - above)
                counts[knot + 1] += weight * above
                misses[knot] += miss * (1 - above)
                misses[knot + 1] += miss * above
                low, high = min(low, knot), max(high, knot + 2)
            share = 1 / mass
            squares[item, 0] += missed * share
            squares[item, 1] += variance * share
            squares[item, 2] += without * share - 1
            for knot in range(low, high):
                misses[knot] *= (2 * right - 1) * share
                curves[item, 0, knot] += counts[knot] * share
                curves[item, 1, knot] += counts[knot] * share * right
                curves[item, 2, knot] += misses[knot]
            if len(odds):
                for knot in range(low, high):
                    scaled = odds[r] * misses[knot]
                    for second in range(knot, high):
                        covariance[item, knot, second] += scaled * misses[second]
                    for k in range(scores.shape[1]):
                        covariance[item, knot, _SIZE + k] += scaled * scores[r, k]
                for k in range(scores.shape[1]):
                    for m in range(k, scores.shape[1]):
                        covariance[item, _SIZE + k, _SIZE + m] += (
                            odds[r] * scores[r, k] * scores[r, m]
                        )
            for knot in range(low, high):
                counts[knot] = misses[knot] = 0.0
