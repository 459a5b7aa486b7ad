"""Whether a log's items measure anything in common, judged without a model or a bank.

If they do not, every other finding about the responses describes noise.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bankaudit.audits.findings import finding_rows
from bankaudit.engine.logs import parts_of
from bankaudit.model.arrays import Bools, Floats, Ints, Values
from bankaudit.model.log import Log
from bankaudit.model.responses import Responses

CHECK = "common_trait"

_MOST_RESPONSES = 200_000
_FEWEST_ATTEMPTS = 50
_NEGLIGIBLE = 0.02  # the correlation of two items with slopes of 0.3
_CLEAR_Z = 3.0
_POWER_STEPS = 20


def nothing_in_common(log: Log) -> pd.DataFrame | None:
    """A flag, if an equivalence test shows that the mean correlation of items is negligible.

    Reversed items can cancel in that mean, and an adaptive test keeps it near 0 by design. So
    there must be no sign of either.
    """
    if log.n_attempts < _FEWEST_ATTEMPTS:
        return None
    sample = _Residuals(log)
    products = sample.pair_sums(sample.residual)
    scale = max(float(sample.pair_sums(sample.sd).sum()), 1e-9)
    mean, se = products.sum() / scale, np.linalg.norm(products) / scale
    if not se or abs(mean) + _CLEAR_Z * se > _NEGLIGIBLE:
        return None
    if max(abs(_selection_z(sample)), _factor_z(sample)) > _CLEAR_Z:
        return None
    reason = (
        "These items measure nothing in common: answers to two of them correlate "
        f"{mean:z.3f} on average. Check the score and person columns before acting on any other "
        "finding."
    )
    return finding_rows(CHECK, n=log.n_attempts, effect=mean, se=se, flag=True, if_flag=reason)


class _Residuals:
    """Each response of a sample of attempts, less its item's share of right answers."""

    def __init__(self, log: Log) -> None:
        def of_part(part: Responses, keep: Bools) -> tuple[Values, ...]:
            kept = keep.repeat(part.lengths)
            return part.item[kept], part.score[kept]

        lots = np.random.default_rng(0).random(log.n_attempts)
        keep = lots <= max(_MOST_RESPONSES / log.n_responses, lots.min())
        item, score = parts_of(log).joined(of_part, keep)
        self.lengths = log.lengths[keep]
        self.attempt = np.arange(len(self.lengths)).repeat(self.lengths)
        self.item: Ints = pd.factorize(item)[0]
        self.n = np.bincount(self.item)
        share = (self.by_item(score) / self.n)[self.item]
        self.residual, self.sd = score - share, np.sqrt(share * (1 - share))

    def by_item(self, values: Values) -> Floats:
        return np.bincount(self.item, values).astype(float)

    def by_attempt(self, values: Floats) -> Floats:
        return np.bincount(self.attempt, values).astype(float)

    def pair_sums(self, values: Floats) -> Floats:
        """Per attempt, the sum of products over its pairs of responses."""
        return self.by_attempt(values) ** 2 - self.by_attempt(values**2)


def _selection_z(sample: _Residuals) -> float:
    """Whether success goes with the items given, placed by correspondence analysis."""

    def places(location: Floats) -> Floats:
        centred = location - np.average(location, weights=sample.n)
        return sample.by_attempt(centred[sample.item]) / sample.lengths

    location = _leading(lambda x: sample.by_item(places(x)[sample.attempt]) / sample.n, sample)
    place = places(location)
    return _z(np.where(np.abs(place) > 1e-9, place, 0) * sample.by_attempt(sample.residual))


def _factor_z(sample: _Residuals) -> float:
    """Whether the first principal component of half the attempts holds in the other half."""
    learning = sample.residual * (sample.attempt % 2)

    def covariance_times(loading: Floats) -> Floats:
        terms = loading[sample.item] * learning
        others = sample.by_attempt(terms)[sample.attempt] - terms
        # The added loading makes the most positive eigenvalue the largest.
        return sample.by_item(learning * others) / sample.n + loading / 4

    loading = _leading(covariance_times, sample)
    return _z(sample.pair_sums(loading[sample.item] * (sample.residual - learning)))


def _leading(times: Callable[[Floats], Floats], sample: _Residuals) -> Floats:
    """The leading eigenvector over items, by the power method."""
    vector: Floats = np.random.default_rng(0).normal(size=len(sample.n))
    for _ in range(_POWER_STEPS):
        vector = times(vector)
        vector /= max(np.abs(vector).max(), 1e-300)
    return vector


def _z(terms: Floats) -> float:
    return float(terms.sum() / max(np.linalg.norm(terms), 1e-300))
