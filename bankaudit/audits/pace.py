"""Which responses are rapid or unusually fast, judged from the log's own times.

*Rapid* is absolute: too quick to have read the item. *Fast* is relative: well under what the
item usually takes a person who works at that speed. The usual times are fitted without their
quick tail, so that the behaviour we look for cannot hide itself by widening them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from scipy.special import ndtr

from bankaudit.engine.parts import add_up
from bankaudit.engine.workers import in_order
from bankaudit.model.arrays import Bools, Floats, Ints
from bankaudit.model.responses import Responses

Result = TypeVar("Result")

FAST_BELOW = -2.0
"""In SDs of the item's log time, after allowing for the person's speed."""
FAST_BY_CHANCE = float(ndtr(FAST_BELOW))

_WIDER = 1.3
_LEAST_WRONG = 50
_BLOCK = 250_000
_RESIDUALS = np.linspace(-4, 4, 201)  # bin centres, in log seconds
_STEP = float(_RESIDUALS[1] - _RESIDUALS[0])


@dataclass(frozen=True, eq=False)
class Timed:
    """The responses of a run of attempts. One without a time is not `timed`, and adds nothing."""

    log: Responses
    attempts: slice

    @cached_property
    def rows(self) -> slice:
        return slice(self.log.starts[self.attempts.start], self.log.starts[self.attempts.stop])

    @cached_property
    def starts(self) -> Ints:
        return self.log.starts[self.attempts.start : self.attempts.stop + 1] - self.rows.start

    @cached_property
    def item(self) -> Ints:
        return self.log.item[self.rows].astype(np.intp)

    @cached_property
    def right(self) -> Bools:
        return self.log.score[self.rows].view(bool)

    @cached_property
    def seconds(self) -> Floats:
        assert self.log.seconds is not None
        return self.log.seconds[self.rows]

    @cached_property
    def timed(self) -> Bools:
        return self.seconds > 0

    @cached_property
    def log_time(self) -> Floats:
        return np.log(np.where(self.timed, self.seconds, 1))

    def by_item(self, *values: Any) -> Floats:
        return np.array([np.bincount(self.item, each, self.log.n_items) for each in values])

    def by_attempt(self, values: Any) -> Floats:
        return np.add.reduceat(values, self.starts[:-1], dtype=float)

    def per_response(self, per_attempt: Any) -> Any:
        return np.repeat(per_attempt, np.diff(self.starts))

    def on_others(self, values: Any) -> Floats:
        """For each response, the sum over the attempt's other responses."""
        return self.per_response(self.by_attempt(values)) - values


def over_blocks(work: Callable[[Timed], Result], log: Responses) -> Iterator[Result]:
    marks = np.append(np.arange(0, log.n_responses, _BLOCK), log.n_responses)
    edges = np.unique(np.searchsorted(log.starts, marks))
    return in_order(lambda span: work(Timed(log, slice(*span))), pairwise(edges))


class Pace:
    """Each item's usual times, and the limits that follow from them."""

    def __init__(self, log: Responses, fraction: float, most_seconds: float) -> None:
        self._log = log
        self.n, total = self._sum(lambda b: b.by_item(b.timed, np.where(b.timed, b.seconds, 0)))
        self.mean_seconds = total / np.where(self.n > 0, self.n, np.nan)
        self.rapid_below = np.fmin(fraction * self.mean_seconds, most_seconds)
        cut = np.log(self.rapid_below)
        self.centre, self.spread = _normal_above(cut, *self._sum(self._moments))
        self.rapid_by_chance = ndtr((cut - self.centre) / self.spread)
        self.fast_below = _fast_limit(*self._sum(self._residual_counts))

    def rapid(self, block: Timed) -> Bools:
        return block.seconds < self.rapid_below[block.item]

    def fast(self, block: Timed) -> Bools:
        return block.timed & (self.residual(block) < self.fast_below[block.item])

    def residual(self, block: Timed) -> Floats:
        """Log time, less the item's usual and the person's speed on their other items."""
        excess, usable = block.log_time - self.centre[block.item], block.timed & ~self.rapid(block)
        # Two imaginary average responses steady the speed of a short test.
        return excess - block.on_others(excess * usable) / (block.on_others(usable) + 2)

    def _sum(self, work: Callable[[Timed], Floats]) -> Floats:
        total: Floats = add_up(over_blocks(lambda block: (work(block),), self._log))[0]
        return total

    def _moments(self, block: Timed) -> Floats:
        usable = block.timed & ~self.rapid(block)
        log_time = block.log_time.astype(float) * usable
        return block.by_item(usable, log_time, log_time**2)

    def _residual_counts(self, block: Timed) -> Floats:
        size = len(_RESIDUALS)
        place = np.clip(np.rint((self.residual(block) - _RESIDUALS[0]) / _STEP), 0, size - 1)
        items = self._log.n_items
        cells = ((block.right * items + block.item) * size + place.astype(np.intp))[block.timed]
        counts = np.bincount(cells, minlength=2 * items * size)
        return counts.reshape(2, items, size).astype(float)


def _fast_limit(wrong: Floats, right: Floats) -> Floats:
    """The residual below which a response is fast, from each item's histograms of them.

    A leak to many people reshapes an item's times, but not those of its wrong answers, so these
    set the limit where the right answers are much the more spread out. Right answers that are
    merely quicker are no such sign: that is usual on easy items.
    """
    reshaped = (wrong.sum(axis=1) >= _LEAST_WRONG) & (_sd(right) > _WIDER * _sd(wrong))
    centre, spread = _normal_of(np.where(reshaped[:, None], wrong, wrong + right))
    return centre + FAST_BELOW * spread


def _sd(counts: Floats) -> Floats:
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return np.sqrt(np.maximum(shares @ _RESIDUALS**2 - (shares @ _RESIDUALS) ** 2, 0))


def _normal_of(counts: Floats) -> tuple[Floats, Floats]:
    """Each item's mean and SD, from its histogram of residuals less the quick tail."""
    cumulative = counts.cumsum(axis=1)
    median, upper = (
        _RESIDUALS[(cumulative >= share * cumulative[:, -1:]).argmax(axis=1)]
        for share in (0.5, 0.84)
    )
    centre, spread = median, np.maximum(upper - median, _STEP)
    for _ in range(6):
        # The fit keeps clear of the limit, where the slower of the fast responses would sway it.
        cut = _bin_edge(centre - 1.5 * spread)
        kept = counts * (cut[:, None] < _RESIDUALS)
        centre, spread = _normal_above(
            cut, kept.sum(axis=1), kept @ _RESIDUALS, kept @ _RESIDUALS**2
        )
    return centre, spread


def _bin_edge(value: Floats) -> Floats:
    return (np.floor(value / _STEP) + 0.5) * _STEP


def _normal_above(cut: Floats, n: Floats, total: Floats, squares: Floats) -> tuple[Floats, Floats]:
    """The mean and SD of a normal, from the sums of its values above `cut` only."""
    mean = total / np.maximum(n, 1)
    variance = np.maximum(squares / np.maximum(n, 1) - mean**2, _STEP**2)
    centre, spread = mean, np.sqrt(variance)
    for _ in range(30):
        edge = np.clip((cut - centre) / spread, -8, -1)
        hazard = np.exp(-(edge**2) / 2) / np.sqrt(2 * np.pi) / ndtr(-edge)
        spread = np.sqrt(variance / (1 - hazard * (hazard - edge)))
        centre = mean - spread * hazard
    return centre, spread
