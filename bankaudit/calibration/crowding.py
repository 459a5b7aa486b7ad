"""Items that far outnumber the people who answered them.

A fit can then bend those few abilities, at little cost, to gain a little on each of very many
items. An attempt's load is its number of free slopes, with each shared equally among its takers.
"""

import numpy as np

from bankaudit.engine.logs import parts_of
from bankaudit.engine.parts import Sums
from bankaudit.model.arrays import Bools, Ints
from bankaudit.model.log import Log
from bankaudit.model.responses import Responses

_FEWEST_FOR_SLOPE = 20
_MOST_FOR_SLOPES = 50
_MOST_FOR_PRIOR = 20
_MOST_FOR_PRIOR_WITH_GUESSING = 4


def without_slopes(log: Log, n: Ints, free: Bools) -> Bools:
    """Items whose slopes must be held. Free, they would put their takers' abilities far out, where
    tiny changes of slope explain every answer, and drag the other items along."""
    return (n < _FEWEST_FOR_SLOPE) & _overloaded(log, n, free, _MOST_FOR_SLOPES)


def without_location_prior(log: Log, n: Ints, free: Bools, guessing: bool) -> Bools:
    """Items that could cheat that prior: with all abilities shifted and squeezed together, steep
    slopes can stand in for the difficulties that it penalises."""
    return _overloaded(log, n, free, _MOST_FOR_PRIOR_WITH_GUESSING if guessing else _MOST_FOR_PRIOR)


def _overloaded(log: Log, n: Ints, free: Bools, most: float) -> Bools:
    """The `free` items whose takers' mean load is above `most`."""
    share = (free & (n > 0)) / np.maximum(n, 1)
    if np.sort(share)[-log.lengths.max() :].sum() <= most:
        return np.zeros(log.n_items, bool)

    def loads(part: Responses) -> Sums:
        load = np.add.reduceat(share[part.item], part.starts[:-1])
        return (np.bincount(part.item, load.repeat(part.lengths), part.n_items),)

    overloaded: Bools = parts_of(log).total(loads)[0] * share > most
    return overloaded
