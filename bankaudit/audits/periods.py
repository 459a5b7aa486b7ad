"""When each attempt began, and the week, month or quarter that it falls in."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bankaudit.engine.logs import parts_of
from bankaudit.model.arrays import Ints
from bankaudit.model.log import Log
from bankaudit.model.responses import Responses

PERIODS = {"week": "W", "month": "M", "quarter": "Q"}

Dates = NDArray[np.datetime64]


def stamps_of(part: Responses) -> Dates:
    assert part.timestamp is not None
    return part.timestamp.astype("datetime64[s]", copy=False)


def beginnings(log: Log) -> Dates:
    """Each attempt's earliest timestamp; NaT if it has none."""
    began: Dates = parts_of(log).joined(
        lambda part: (np.fmin.reduceat(stamps_of(part), part.starts[:-1]),)
    )[0]
    return began


def periods_of(began: Dates, unit: str) -> tuple[Ints, NDArray[np.str_]]:
    """Each attempt's period (-1 without a date), and each period's first day."""
    period, periods = pd.factorize(pd.DatetimeIndex(began).to_period(PERIODS[unit]), sort=True)
    first_days = periods.asfreq("D", "start").asi8.astype("datetime64[D]")
    return period, np.datetime_as_string(first_days)
