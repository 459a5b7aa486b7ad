"""A log's span of time, and its attempts as cohorts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bankaudit.audits.periods import Dates, beginnings, periods_of, stamps_of
from bankaudit.engine.logs import parts_of
from bankaudit.model.arrays import Ints
from bankaudit.model.log import Log

_LEAST_COHORT = 300
_MOST_COHORTS = 36
_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Calendar:
    began: Dates
    """Per attempt."""
    days: float
    """The length of the log, leaving aside any stray dates."""
    undated: int
    """Responses without a timestamp."""

    @staticmethod
    def of(log: Log) -> "Calendar | None":
        """None for a log whose timestamps are absent or all the same."""
        if not log.has("timestamp"):
            return None
        began = beginnings(log)
        seconds = began[~np.isnat(began)].astype(np.int64)
        if len(seconds) == 0 or np.ptp(seconds) == 0:
            return None
        days = float(np.ptp(np.quantile(seconds, [0.01, 0.99]))) / 0.98 / _DAY
        (undated,) = parts_of(log).total(lambda part: (np.isnat(stamps_of(part)).sum(),))
        return Calendar(began, max(days, 1.0), int(undated))

    @cached_property
    def cohorts(self) -> tuple[Ints, list[str]]:
        """Each attempt's cohort, and each dated cohort's first day.

        A cohort is a run of weeks with enough people to estimate ability from. Attempts without
        a date are a cohort too, if there are enough of them.
        """
        week, labels = periods_of(self.began, "week")
        sizes = np.bincount(week[week >= 0])
        least = max(_LEAST_COHORT, sizes.sum() / _MOST_COHORTS)
        firsts, held = [0], 0
        for k, size in enumerate(sizes):
            if held >= least and sizes[k:].sum() >= least:
                firsts.append(k)
                held = 0
            held += size
        spare = len(firsts) - (np.count_nonzero(week < 0) < _LEAST_COHORT)
        cohort = np.where(week < 0, spare, np.searchsorted(firsts, week, "right") - 1)
        return cohort, labels[firsts].tolist()
