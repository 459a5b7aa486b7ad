"""The default prior on where items lie, relative to the people who met them.

Difficulties are not exchangeable on an adaptive test: it gave each item to people of about that
ability. A prior that pulls them to the bank's mean drags every slope down with them. What is
exchangeable, on any design, is how hard an item was for its own audience.
"""

from typing import Any

import numpy as np

from bankaudit.calibration.gauge import Gauge, view
from bankaudit.calibration.layout import Layout
from bankaudit.calibration.priors import SETTLED, Evidence, Prior, Terms, weighted_span
from bankaudit.model.arrays import Bools, Floats

_DEGREES = 4.0
_FEWEST_ITEMS = 20
_UPDATES = 3
_FLAT = 7.0  # beyond this logit, where an all-right item would go, the prior falls off
_LEAST_SD = 0.7
"""A good adaptive test has a third of this. A prior that tight would bias guessing, and any
pretest item seeded at random."""


class LocationPrior(Prior):
    """The logit at the audience's mean ability follows a t distribution with a learned spread."""

    def __init__(self, layout: Layout, origin: Floats, anchors: Bools) -> None:
        self.traits, self.origin, self.anchors = layout.traits, np.append(origin, 1), anchors
        self.rows = np.flatnonzero(layout.own[:, layout.traits])
        self.gauge: Gauge | None = None
        self.audience = np.zeros((len(self.rows), self.traits + 1))
        self.root = np.zeros(len(self.rows))  # of each item's prior precision
        self.span: Floats = np.zeros((len(self.rows), 0))
        self.fullness = 0.0
        """The items' own variance as a share of the prior's: below 1 where `_LEAST_SD` holds."""
        self.sd: float | None = None
        self.updates = 0
        self.learning = len(self.rows) >= _FEWEST_ITEMS

    def terms(self, working: Floats) -> Terms:
        _, gradient, precision = super().terms(working)
        size = self.traits + 1
        values, pull_back = view(self.gauge, working[self.rows, :size])
        lever = self.root[:, None] * self.audience
        scaled = np.einsum("jk,jk->j", lever, values)
        residual = scaled - self.span @ (scaled @ self.span)
        excess = (values @ self.origin - np.clip(values @ self.origin, -_FLAT, _FLAT)) / 3
        pull = -residual[:, None] * lever - np.outer(excess / 3, self.origin)
        gradient[self.rows, :size] = pull_back(pull)
        precision[self.rows, :size, :size] = lever[:, :, None] * lever[:, None] + np.multiply.outer(
            (excess != 0) / 9, np.outer(self.origin, self.origin)
        )
        return -float(residual @ residual + excess @ excess) / 2, gradient, precision

    def slack(self, working: Floats) -> list[Floats]:
        tables = np.zeros((self.span.shape[1], *working.shape))
        shares = self.span.T * self.root
        tables[:, self.rows, : self.traits + 1] = shares[:, :, None] * self.audience
        return list(tables)

    def gauge_at(self, working: Floats, evidence: Evidence) -> Gauge | None:
        size, weights = self.traits + 1, evidence.information[:, self.traits, self.traits] + 1e-3
        return Gauge.at(working[:, :size], self.traits, weights, self.rows, self.anchors)

    def learn(self, working: Floats, evidence: Evidence) -> None:
        rows, traits = self.rows, self.traits
        self.audience = evidence.audience[rows, -1] / evidence.audience[rows, -1, -1:]
        self.gauge, slopes = self.gauge_at(working, evidence), working[rows, :traits]
        information = evidence.information[rows, traits, traits] + 1e-3
        reach = np.einsum("jk,jk->j", slopes, self.audience[:, :-1])
        logit = reach + working[rows, traits] + evidence.gradient[rows, traits] / information
        # The mean is free along these: an adaptive test's likelihood barely resists such moves.
        predictors = np.column_stack([np.ones(len(rows)), slopes, reach])
        root = np.sqrt(information / (1 + information))
        span = weighted_span(predictors, root)
        residual = logit - span @ (root * logit @ span) / root
        variance, trust = 1.0, np.ones(len(rows))
        for _ in range(25):
            doubt = 1 / (information + trust / variance)
            square = (doubt * information * residual) ** 2 + doubt
            trust = (_DEGREES + 1) / (_DEGREES + square / variance)
            variance = max((trust @ square + 3) / (trust.sum() + 3), _LEAST_SD**2)
        spread = np.average(
            trust * (residual**2 - 1 / information), weights=(doubt * information) ** 2
        )
        self.fullness = float(np.clip(spread / variance, 0, 1))
        before, self.root = self.root, np.sqrt(trust / variance)
        self.span, self.sd = weighted_span(predictors, self.root), float(np.sqrt(variance))
        force = (self.root**2 - before**2) * residual * information * doubt
        self.updates += 1
        self.learning = bool(self.updates < _UPDATES and np.mean(force**2 * doubt) > SETTLED**2)

    def describe(self, working: Floats) -> dict[str, Any]:
        return {} if self.sd is None else {"kind": "learned", "audience_logit_sd": self.sd}
