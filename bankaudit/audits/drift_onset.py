"""Whether an item changed within the log, and when, from its cumulative score."""

import numpy as np

from bankaudit.audits.comparison.verdicts import unskewed
from bankaudit.audits.drift_monitor import Stream, explained
from bankaudit.model.arrays import Floats

_LEAST_SIDE = 25  # responses before and after a step that is tested
_LEAST_SINCE = 10
_CLEAR_START = 4.0  # chi-square that a date within the log must gain over its first day
_SAME_DATE = 6.0


def step(stream: Stream, skew: float = 0.0) -> tuple[float, float]:
    """The p-value and size of the clearest step. The bank's values and their error cancel.

    `skew` is the score's third cumulant over its variance. The tail of the largest standardised
    contrast is Miller and Siegmund's approximation.
    """
    score, information = stream.score[-1], stream.information[-1]
    if len(stream.score) <= 2 * _LEAST_SIDE or information <= 0:
        return np.nan, np.nan
    inner = slice(_LEAST_SIDE, -_LEAST_SIDE)
    before = np.clip(stream.information[inner] / information, 1e-6, 1 - 1e-6)
    contrast = before * score - stream.score[inner]
    variance = information * before * (1 - before)
    z = np.abs(unskewed(contrast, variance, skew * variance * (2 * before - 1)))
    best = int(z.argmax())
    peak = max(float(z[best]), 1.0)
    span = np.log(before[-1] * (1 - before[0]) / (before[0] * (1 - before[-1])))
    p = np.exp(-(peak**2) / 2) / np.sqrt(2 * np.pi) * ((peak - 1 / peak) * span + 4 / peak)
    return min(float(p), 1.0) if peak > 1.5 else 1.0, float(contrast[best] / variance[best])


def onsets(streams: list[Stream]) -> tuple[list[int], bool]:
    """The number of responses before each stream left the bank; 0 if it had already.

    Responses and times that agree on a date share it, which sharpens it, and then the second
    result is true.
    """
    gains = [_gain(stream) for stream in streams]
    joint = _best(np.sum(gains, axis=0))
    if all(gain[joint] >= gain.max() - _SAME_DATE for gain in gains):
        return [joint] * len(gains), True
    return [_best(gain) for gain in gains], False


def _gain(stream: Stream) -> Floats:
    """Twice the log likelihood of: as banked up to here, and at a level of its own afterwards."""
    head = slice(max(len(stream.score) - _LEAST_SINCE, 1))
    score, information = stream.score[head], stream.information[head]
    after = (stream.score[-1] - score) ** 2 / np.maximum(stream.information[-1] - information, 1e-9)
    gain: Floats = after + 2 * explained(stream.error, score, information)
    return gain


def _best(gain: Floats) -> int:
    return int(gain.argmax()) if gain.max() > gain[0] + _CLEAR_START else 0
