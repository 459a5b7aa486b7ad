"""The default prior on where items lie, relative to the people who met them.

Difficulties are not exchangeable on an adaptive test: it gave each item to people of about that
ability. A prior that pulls them to the bank's mean drags every slope down with them. What is
exchangeable, on any design, is how hard an item was for its own audience.
"""

from typing import Any

import numpy as np

from bankaudit.calibration.layout import Layout
from bankaudit.calibration.priors import Evidence, Prior, Terms, weighted_span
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

    def __init__(self, layout: Layout, origin: Floats, exempt: Bools) -> None:
        self.traits, self.origin = layout.traits, np.append(origin, 1)
        self.rows = np.flatnonzero(layout.own[:, layout.traits])
        self.applies = ~exempt[self.rows]
        self.audience = np.zeros((len(self.rows), self.traits + 1))
        self.root = np.zeros(len(self.rows))  # of each item's prior precision
        self.span: Floats = np.zeros((len(self.rows), 0))
        self.sd: float | None = None
        self.updates = 0
        self.learning = int(self.applies.sum()) >= _FEWEST_ITEMS

    def terms(self, working: Floats) -> Terms:
        _, gradient, precision = super().terms(working)
        values, size = working[self.rows, : self.traits + 1], self.traits + 1
        lever = self.root[:, None] * self.audience
        scaled = np.einsum("jk,jk->j", lever, values)
        residual = scaled - self.span @ (scaled @ self.span)
        gradient[self.rows, :size] = -residual[:, None] * lever
        precision[self.rows, :size, :size] = lever[:, :, None] * lever[:, None]
        excess = (values @ self.origin - np.clip(values @ self.origin, -_FLAT, _FLAT)) / 3
        gradient[self.rows, :size] -= np.outer(excess / 3, self.origin)
        precision[self.rows, :size, :size] += np.multiply.outer(
            (excess != 0) / 9, np.outer(self.origin, self.origin)
        )
        return -float(residual @ residual + excess @ excess) / 2, gradient, precision

    def slack(self, working: Floats) -> list[Floats]:
        tables = np.zeros((self.span.shape[1], *working.shape))
        tables[:, self.rows, : self.traits + 1] = (self.span.T * self.root)[
            :, :, None
        ] * self.audience
        return list(tables)

    def learn(self, working: Floats, evidence: Evidence) -> None:
        rows, traits = self.rows, self.traits
        self.audience = evidence.audience[rows] / evidence.audience[rows, -1:]
        slopes, information = (
            working[rows, :traits],
            evidence.information[rows, traits, traits] + 1e-3,
        )
        reach = np.einsum("jk,jk->j", slopes, self.audience[:, :-1])
        logit = reach + working[rows, traits] + evidence.gradient[rows, traits] / information
        # The mean is free along these, so the prior cannot shift or stretch the scale.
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
        before, self.root = self.root, np.sqrt(trust / variance) * self.applies
        self.span, self.sd = weighted_span(predictors, self.root), float(np.sqrt(variance))
        force = (self.root**2 - before**2) * residual * information * doubt
        self.updates += 1
        self.learning = bool(self.updates < _UPDATES and np.mean(force**2 * doubt) > 0.02**2)

    def describe(self, working: Floats) -> dict[str, Any]:
        return {} if self.sd is None else {"kind": "learned", "audience_logit_sd": self.sd}
