"""Each item's axis of ability. For several traits, it is the composite that the item measures."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bankaudit.audits.comparison.expectations import expect_with_abilities
from bankaudit.audits.comparison.scores import Fitted
from bankaudit.engine.posterior import Posterior
from bankaudit.model.arrays import Floats


@dataclass(frozen=True, eq=False)
class Axes:
    direction: Floats
    """Items by traits, pointing to higher ability."""
    middle: Floats
    sd: Floats
    """Of the cohort along it."""

    @staticmethod
    def of(fitted: Fitted, tested: Floats) -> "Axes":
        slopes = tested[:, :-2]
        axes = np.where(slopes.any(axis=1, keepdims=True), slopes, 1.0)
        axes *= np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
        mean, cov = fitted.overall
        return Axes(axes, axes @ mean, np.sqrt(np.einsum("jk,km,jm->j", axes, cov, axes)))

    @cached_property
    def place(self) -> Floats:
        """An item's row times (abilities..., 1) is the place on its axis, in SDs of the cohort."""
        return np.column_stack([self.direction, -self.middle]) / self.sd[:, None]

    def from_others(self, posterior: Posterior) -> Floats:
        """Per response, the person's place as the attempt's other responses give it."""
        moments = expect_with_abilities(posterior, 1 / posterior.tables.probability)
        place = self.place.take(posterior.block.codes >> 1, axis=0)
        return np.einsum("rk,rk->r", moments, place) / moments[:, -1]
