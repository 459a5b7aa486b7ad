"""Passes over response times. Speed is normal and enters linearly, so it integrates out exactly."""

from dataclasses import dataclass

import numpy as np

from bankaudit.engine.compiled import kernel
from bankaudit.engine.logs import parts_of
from bankaudit.model.arrays import Floats, Ints
from bankaudit.model.log import Log
from bankaudit.model.responses import Responses


@dataclass(frozen=True, eq=False)
class TimedPart:
    starts: Ints
    item: Ints
    log_time: Floats
    weight: Floats

    @staticmethod
    def of(part: Responses, weight: Floats) -> "TimedPart":
        assert part.seconds is not None
        return TimedPart(part.starts, part.item, np.log(part.seconds), weight)

    def speeds(
        self, items: Floats, mean: Floats, variance: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Each attempt's posterior mean and variance, and the weighted sums per item.

        Speed has the prior N(mean, variance), and a row of `items` is (beta, alpha^2). With e the
        posterior mean of a residual and v its variance, the sums are of 1, e, e^2, v and
        2 v^2 + 4 e^2 v.
        """
        speed, doubt, sums = np.empty(len(mean)), np.empty(len(mean)), np.zeros((len(items), 5))
        log = self.starts, self.item, self.log_time
        _speeds(*log, items, mean, variance, self.weight, speed, doubt, sums)
        return speed, doubt, sums


class Times:
    def __init__(self, log: Log, weight: Floats) -> None:
        self.n_items, self.n_responses, self.weight = log.n_items, log.n_responses, weight
        self.parts = parts_of(log).kept(TimedPart.of, weight)

    def raw_moments(self) -> tuple[Ints, Floats, Floats]:
        """Per item, the number of times, and the mean and variance of their logs."""
        size = self.n_items

        def work(part: TimedPart) -> tuple[Floats]:
            sums = np.zeros((size, 3))
            _raw_sums(part.starts, part.item, part.log_time, sums)
            return (sums,)

        n, first, second = self.parts.total(work)[0].T
        mean = first / np.maximum(n, 1)
        return n.astype(int), mean, np.maximum(second / np.maximum(n, 1) - mean**2, 0)

    def residual_counts(
        self, items: Floats, speed: Floats, doubt: Floats, reach: float, bins: int
    ) -> Ints:
        """Per item, a histogram over +-`reach` of each time's z given the attempt's other times."""

        def work(part: TimedPart, *own: Floats) -> tuple[Ints]:
            counts = np.zeros((len(items), bins), np.int64)
            _count_residuals(part.starts, part.item, part.log_time, items, *own, reach, counts)
            return (counts,)

        counts: Ints = self.parts.total(work, speed, doubt)[0]
        return counts


@kernel
def _speeds(
    starts: Ints,
    item: Ints,
    log_time: Floats,
    items: Floats,
    mean: Floats,
    variance: Floats,
    weight: Floats,
    speed: Floats,
    doubt: Floats,
    sums: Floats,
) -> None:
    for i in range(len(starts) - 1):
        precision = 1 / variance[i]
        pull = precision * mean[i]
        for r in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
            if not np.isnan(log_time[r]):
                j = np.uintp(item[r])
                precision += items[j, 1]
                pull += items[j, 1] * (items[j, 0] - log_time[r])
        tau, v, w = pull / precision, 1 / precision, weight[i]
        speed[i], doubt[i] = tau, v
        for r in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
            if not np.isnan(log_time[r]):
                j = np.uintp(item[r])
                error = log_time[r] - items[j, 0] + tau
                sums[j, 0] += w
                sums[j, 1] += w * error
                sums[j, 2] += w * error * error
                sums[j, 3] += w * v
                sums[j, 4] += w * v * (2 * v + 4 * error * error)


@kernel
def _raw_sums(starts: Ints, item: Ints, log_time: Floats, sums: Floats) -> None:
    for r in range(np.uintp(starts[0]), np.uintp(starts[-1])):
        if not np.isnan(log_time[r]):
            j, value = np.uintp(item[r]), np.float64(log_time[r])
            sums[j, 0] += 1
            sums[j, 1] += value
            sums[j, 2] += value * value


@kernel
def _count_residuals(
    starts: Ints,
    item: Ints,
    log_time: Floats,
    items: Floats,
    speed: Floats,
    doubt: Floats,
    reach: float,
    counts: Ints,
) -> None:
    bins = counts.shape[1]
    for i in range(len(starts) - 1):
        for r in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
            if not np.isnan(log_time[r]):
                j = np.uintp(item[r])
                z = (log_time[r] - items[j, 0] + speed[i]) / np.sqrt(1 / items[j, 1] - doubt[i])
                counts[j, min(max(int((z + reach) * (bins / (2 * reach))), 0), bins - 1)] += 1
