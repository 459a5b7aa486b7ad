"""The default prior on slopes and guessing: the spread of the bank's own (empirical Bayes).

It draws items toward each other, and leaves their common level to the data. Any prior is denser
when all slopes shrink or turn together, and on adaptive logs the likelihood barely resists that.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from bankaudit.calibration.gauge import NO_SIZE, Gauge, view
from bankaudit.calibration.layout import Layout
from bankaudit.calibration.preconditioner import positive_power
from bankaudit.calibration.priors import (
    MOST_UPDATES,
    SETTLED,
    Evidence,
    Prior,
    Terms,
    Weak,
    typical,
    weighted_span,
)
from bankaudit.model.arrays import Bools, Floats, Ints
from bankaudit.model.bank import parameter_names

_DEGREES = 7.0  # tails heavy enough to let a miskeyed item's slope go negative
_FEWEST_ITEMS = 10
_KNEE = 0.5  # of the median slope
_USUAL_SD = 0.35  # of slopes, on their bent scale
_PSEUDO_ITEMS = 3.0  # the weight of the usual spread in the learned one
_PSEUDO_SHARE = 0.02
"""More of that weight, per item. What a thin item says of the spread is lost in the error of its
normal approximation, and that error does not average out over many such items."""
_GUESSING_LEVEL_SD = 2.5  # on the logit scale, over the root of the number of items
_GUESSING_LEVEL_DOUBT = 0.5  # how much tests differ in it
_FEWEST_FOR_REGRESSION = 100


@dataclass(frozen=True, eq=False)
class _Family:
    """Items with the same free parameters, which follow one multivariate t distribution."""

    rows: Ints
    columns: Ints
    n_slopes: int
    anchors: Bools
    """Anchors of the same kind: they inform the prior without being subject to it."""
    known: Floats
    """Their values."""
    scatter: Floats
    trust: Floats
    """A t is a normal whose precision differs by item: the factor, for rows and then anchors."""
    predictors: Floats
    """What the mean is regressed on, for rows and then anchors."""
    gauge: Gauge | None = None
    knee: float = 1.0
    """Slopes count as asinh(slope / knee): like their logarithm, but passing through 0."""

    @property
    def cells(self) -> tuple[Ints, ...]:
        return np.ix_(self.rows, self.columns)

    @property
    def blocks(self) -> tuple[Ints, ...]:
        return np.ix_(self.rows, self.columns, self.columns)

    @cached_property
    def span(self) -> Floats:
        """Orthonormal columns that span the predictors, weighted by the root of `trust`."""
        return weighted_span(self.predictors, np.sqrt(self.trust))

    def bent(self, values: Floats) -> tuple[Floats, Floats]:
        """Values on the scale where they follow the t distribution, and the derivative of that."""
        bent, stretch, slopes = values.copy(), np.ones_like(values), values[:, : self.n_slopes]
        bent[:, : self.n_slopes] = np.arcsinh(slopes / self.knee)
        stretch[:, : self.n_slopes] = 1 / np.hypot(slopes, self.knee)
        return bent, stretch

    def residuals(self, values: Floats) -> Floats:
        """Of these values and the anchors, from their regression on the predictors."""
        points, root = np.vstack([values, self.bent(self.known)[0]]), np.sqrt(self.trust)[:, None]
        return points - self.span @ (self.span.T @ (root * points)) / root

    def log_density(self, values: Floats) -> tuple[float, Floats]:
        """At the best mean for these values, whatever the slopes' common size and direction."""
        seen, size = values.copy(), self.n_slopes
        seen[:, :size], pull_back = view(self.gauge, values[:, :size])
        seen, stretch = self.bent(seen)
        error = self.residuals(seen)
        pull = -self.trust[:, None] * (error @ np.linalg.inv(self.scatter))
        value, pull = float((pull * error).sum()) / 2, pull[: len(values)] * stretch
        pull[:, :size] = pull_back(pull[:, :size])
        return value, pull

    def precision(self, values: Floats) -> Floats:
        lever = self.bent(values)[1] * np.sqrt(self.trust[: len(values), None])
        return lever[:, :, None] * np.linalg.inv(self.scatter) * lever[:, None]

    def gauged(self, working: Floats, weights: Floats) -> "_Family":
        """With these slopes as the reference. `weights` has an entry for every item."""
        slopes = working[:, self.columns[: self.n_slopes]]
        gauge = Gauge.at(slopes, self.n_slopes, weights, self.rows, self.anchors)
        size = np.median(np.abs(np.vstack([slopes[self.rows], slopes[self.anchors]])).max(axis=1))
        return replace(self, gauge=gauge, knee=_KNEE * max(size, NO_SIZE))

    def refit(
        self, modes: Floats, gradient: Floats, information: Floats, usual: Floats
    ) -> "_Family":
        """EM on a normal approximation to each item's likelihood."""
        family, (count, size), (modes, stretch) = self, modes.shape, self.bent(modes)
        gradient, information = (
            gradient / stretch,
            information / stretch[:, None] / stretch[:, :, None],
        )
        evidence = np.einsum("jkm,jm->jk", information, modes) + gradient
        pseudo_items = _PSEUDO_ITEMS + _PSEUDO_SHARE * count
        for _ in range(40):
            inverse, own = np.linalg.inv(family.scatter), family.trust[:count]
            covs = _inverse(information + own[:, None, None] * inverse)
            pull = own[:, None] * ((modes - family.residuals(modes)[:count]) @ inverse)
            modes = np.einsum("jkm,jm->jk", covs, evidence + pull)
            error = family.residuals(modes)
            distance = np.einsum("jk,jk->j", error @ inverse, error)
            distance[:count] += covs.reshape(count, -1) @ inverse.ravel()
            trust = (_DEGREES + size) / (_DEGREES + distance)
            squares = error.T * trust @ error + np.tensordot(trust[:count], covs, 1)
            scatter = (squares + pseudo_items * usual) / (trust.sum() + pseudo_items)
            moved = np.abs((scatter - family.scatter) @ inverse).max()
            family = replace(family, scatter=scatter, trust=trust)
            if moved < 2e-3:
                break
        return family


class SlopePrior(Prior):
    def __init__(self, layout: Layout, anchors: Bools, counts: Ints) -> None:
        self.layout, self.updates, self.anchored = layout, 0, bool(anchors.any())
        self.families: list[_Family] = []
        working, traits = layout.working(layout.start()), layout.traits
        own, present = (
            layout.own[:, : layout.width].copy(),
            layout.parameters[:, : layout.width] != 0,
        )
        own[:, traits] = present[:, traits] = False
        self.mean, self.sd = typical(traits, layout.width)
        weak = own.copy()
        self.sd[:traits] = _USUAL_SD
        for pattern in np.unique(own[own.any(axis=1)], axis=0):
            rows, columns = np.flatnonzero((own == pattern).all(axis=1)), np.flatnonzero(pattern)
            alike = anchors & (present == pattern).all(axis=1)
            known = working[np.ix_(alike, columns)]
            if (size := len(rows) + len(known)) >= _FEWEST_ITEMS:
                # Narrow at first, so that thin items cannot lead the fit astray meanwhile.
                scatter, slopes = np.diag((self.sd[columns] / 2) ** 2), int(pattern[:traits].sum())
                family = _Family(
                    rows, columns, slopes, alike, known, scatter, np.ones(size), np.ones((size, 1))
                )
                self.families.append(family.gauged(working, 1.0 * counts))
                weak[rows] = False
        self.weak = Weak(traits, weak)
        self.learning = bool(self.families)

    def terms(self, working: Floats) -> Terms:
        value, gradient, precision = self.weak.terms(working)
        traits = self.layout.traits
        for family in self.families:
            count = len(family.rows)
            density, gradient[family.cells] = family.log_density(working[family.cells])
            value += density
            precision[family.blocks] = family.precision(working[family.cells])
            if family.columns[-1] > traits:
                # Some tests say nothing of guessing, so its level keeps a prior of its own.
                gap = (working[family.rows, -1].mean() - self.mean[-1]) / _GUESSING_LEVEL_SD
                value -= count * gap**2 / 2
                gradient[family.rows, -1] -= gap / _GUESSING_LEVEL_SD
        return value, gradient, precision

    def slack(self, working: Floats) -> list[Floats]:
        tables = []
        for family in self.families:
            shares = (np.sqrt(family.trust)[:, None] * family.span)[: len(family.rows)]
            precision = np.linalg.inv(family.scatter)
            if family.columns[-1] > self.layout.traits:
                precision[-1, -1] *= 1 - min(0.5, 1 / (precision[-1, -1] * _GUESSING_LEVEL_SD**2))
            stretch = family.bent(working[family.cells])[1]
            for share, direction in product(shares.T, positive_power(precision, 0.5, 0)):
                tables.append(np.zeros_like(working))
                tables[-1][family.cells] = np.outer(share, direction) * stretch
        return tables

    def doubts(self, working: Floats) -> list[Floats]:
        table = np.zeros_like(working)
        for family in self.families:
            if family.columns[-1] > self.layout.traits:
                table[family.rows, -1] = _GUESSING_LEVEL_DOUBT / _GUESSING_LEVEL_SD**2
        return [table] if table.any() else []

    def knees(self, working: Floats) -> Floats:
        """Of each slope that this prior bends; 0 elsewhere."""
        table = np.zeros_like(working)
        for family in self.families:
            table[np.ix_(family.rows, family.columns[: family.n_slopes])] = family.knee
        return table

    def learn(self, working: Floats, evidence: Evidence) -> None:
        gradient, information, _, audience = evidence
        before, traits = self.terms(working)[1], self.layout.traits
        # What is known of slopes and guessing once the intercept has taken its share.
        through = information[:, traits] / (information[:, traits, traits, None] + 1e-3)
        gradient = gradient - through * gradient[:, traits, None]
        information = information - through[:, :, None] * information[:, None, traits]
        movement = 0.0
        for place, family in enumerate(self.families):
            values, own = working[family.cells], information[family.blocks]
            if not self.anchored and len(values) >= _FEWEST_FOR_REGRESSION:
                family = replace(family, predictors=_predictors(audience[family.rows, -1]))
            weights = np.einsum("jkk->jk", information)[:, family.columns[: family.n_slopes]]
            family = family.gauged(working, weights.sum(axis=1) + 1e-6)
            usual = np.diag(self.sd[family.columns] ** 2)
            family = self.families[place] = family.refit(values, gradient[family.cells], own, usual)
            covs = _inverse(own + family.precision(values))
            force = (self.terms(working)[1] - before)[family.cells]
            movement += np.einsum("jk,jkm,jm->", force, covs, force)
        self.updates += 1
        size = sum(len(family.rows) * len(family.columns) for family in self.families)
        self.learning = bool(self.updates < MOST_UPDATES and movement > size * SETTLED**2)

    def describe(self, working: Floats) -> dict[str, Any]:
        if not self.families:
            return self.weak.describe(working) if self.weak.applies.any() else {}
        names = [*parameter_names(self.layout.traits)[:-1], "logit_c"]
        families = [
            {
                "items": len(family.rows),
                "parameters": [names[k] for k in family.columns],
                "mean": working[family.cells].mean(axis=0).tolist(),
                "knee": float(family.knee),
                "scatter": family.scatter.tolist(),
            }
            for family in self.families
        ]
        return {"kind": "learned", "degrees_of_freedom": _DEGREES, "families": families}


def _predictors(audience: Floats) -> Floats:
    """An adaptive test favours steep items, so an item's audience hints at its slope."""
    ability = audience[:, :-1] / audience[:, -1:]
    columns = np.column_stack([np.log(audience[:, -1] + 10), ability, (ability**2).sum(axis=1)])
    columns = np.clip(columns, *np.quantile(columns, [0.01, 0.99], axis=0))
    # What hardly varies, as on a fixed form, is noise that the items' own responses put there.
    varied = columns.std(axis=0) > 0.15
    return np.column_stack([np.ones(len(columns)), columns[:, varied]])


def _inverse(matrices: Floats) -> Floats:
    """LAPACK's overhead on each tiny matrix would be most of the cost of learning the prior."""
    if matrices.shape[1] != 2:
        return 1 / matrices if matrices.shape[1] == 1 else np.linalg.inv(matrices)
    a, b, c, d = matrices.reshape(-1, 4).T
    return (np.column_stack([d, -b, -c, a]) / (a * d - b * c)[:, None]).reshape(-1, 2, 2)
