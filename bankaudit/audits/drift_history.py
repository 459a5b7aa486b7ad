"""Each item followed through time: steps, onsets, the monitor's alarms, and results by period."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bankaudit.audits import drift_monitor as monitor
from bankaudit.audits.comparison.compare import LEAST_RESPONSES, Comparison
from bankaudit.audits.comparison.scores import Tally, Terms
from bankaudit.audits.drift_calendar import Calendar
from bankaudit.audits.drift_monitor import Chart, Stream
from bankaudit.audits.drift_onset import onsets, step
from bankaudit.audits.drift_times import TimeDrift
from bankaudit.engine.posterior import Posterior
from bankaudit.model.arrays import Bools, Floats, Ints

_LEAST_IN_PERIOD = 10
_WILDEST_TIME = 3.0  # SDs; one rapid guess or long pause must not ring an alarm
_NUMBERS = ["n", "step_p", "step", "change", "variance", "since", "evidence", "delay"]
_TEXTS = ["onset", "alarm", "chart"]


@dataclass(frozen=True, eq=False)
class History:
    """`responses` and `times` have a row per item.

    `change` (of the intercept, or in log seconds) and its `variance` are from the `onset` on,
    which `since` responses follow. `delay` counts the item's responses up to its first `alarm`.
    """

    responses: pd.DataFrame
    times: pd.DataFrame
    together: Bools
    """Whether both have the same onset."""
    periods: pd.DataFrame
    threshold: float


def history(
    calendar: Calendar,
    comparison: Comparison | None,
    times: TimeDrift | None,
    unit: str,
    false_alarms_per_year: float,
) -> History:
    by_item = calendar.by_item()
    per_year = sum(map(len, by_item)) / calendar.days * 365.25
    follower = _Follower(
        calendar, comparison, times, monitor.threshold(per_year, false_alarms_per_year)
    )
    rows = [follower.follow(item, order) for item, order in enumerate(by_item)]
    frames = [
        pd.DataFrame([row.get(kind, {}) for row in rows], columns=[*_NUMBERS, *_TEXTS]).astype(
            dict.fromkeys(_NUMBERS, float) | dict.fromkeys(_TEXTS, object)
        )
        for kind in ("responses", "times")
    ]
    for frame in frames:
        frame[_TEXTS] = frame[_TEXTS].where(frame[_TEXTS].notna(), "")
    together = np.array([row.get("together", False) for row in rows])
    return History(
        frames[0], frames[1], together, follower.periods(by_item, unit), follower.threshold
    )


@dataclass(frozen=True, eq=False)
class _Follower:
    calendar: Calendar
    comparison: Comparison | None
    times: TimeDrift | None
    threshold: float

    @cached_property
    def _per_response(self) -> Floats:
        """Score, chance, and the log likelihood ratio of each shift that the monitor looks for."""
        assert self.comparison is not None
        fitted, banked = self.comparison.fitted, self.comparison.scores.tested
        logits_per_b = np.copysign(
            self.comparison.baseline.logits_per_b, self.comparison.baseline.discrimination
        )

        def work(posterior: Posterior) -> tuple[Floats]:
            terms = Terms(posterior, banked)
            out = np.empty((len(posterior.rows), 2 + len(monitor.SHIFTS)), np.float32)
            out[:, 0], out[:, 1] = terms.scores(False)[:, -1], np.minimum(terms.chance, 1 - 1e-7)
            for k, b in enumerate(monitor.SHIFTS):
                moved = banked.copy()
                moved[:, -2] -= b * logits_per_b
                ratio = Terms(posterior, moved).likelihood_ratio / terms.likelihood_ratio
                out[:, 2 + k] = np.log(ratio)
            return (out,)

        (values,) = fitted.sample.joined(work, fitted.parameters, fitted.cohort)
        return values

    def _terms(self, rows: Ints) -> tuple[Floats, ...]:
        score, chance = self._per_response.take(rows, 0).T[:2].astype(float)
        return Tally.terms(score, chance, self.calendar.log.score[rows])

    def follow(self, item: int, rows: Ints) -> dict[str, Any]:
        streams: dict[str, Stream] = {}
        found: dict[str, Any] = {}
        ratios: dict[float, Floats] = {}
        comparison, times = self.comparison, self.times
        if len(rows) < LEAST_RESPONSES:
            return found
        if comparison and np.isfinite(error := comparison.shifts.error[item]):
            terms = self._terms(rows)
            streams["responses"] = Stream.of(terms[0], terms[1], error)
            paths = map(monitor.running, self._per_response.take(rows, 0).T[2:])
            ratios = dict(zip(monitor.SHIFTS, paths, strict=True))
        if times and np.isfinite(error := times.changes.error[item]):
            residual, limit = times.residual[rows], _WILDEST_TIME * np.sqrt(times.variance[item])
            weight = ~np.isnan(residual) / times.variance[item]
            score = np.nan_to_num(residual).clip(-limit, limit) * weight
            streams["times"] = Stream.of(score, weight, error)
        if not streams:
            return found
        starts, found["together"] = onsets(list(streams.values()))
        charts = monitor.evidence(ratios, streams.get("responses"), streams.get("times"))
        for (kind, stream), start in zip(streams.items(), starts, strict=True):
            information = max(stream.information[-1] - stream.information[start], 1e-9)
            change, skew = (stream.score[-1] - stream.score[start]) / information, 0.0
            if comparison and kind == "responses":
                tally = Tally(np.array(len(rows) - start), *(x[start:].sum() for x in terms))
                change = tally.shift(comparison.scores.tested[item, -1])
                skew = comparison.scores.skew[item] * comparison.shifts.noise[item]
            own = {c: path for c, path in charts.items() if bool(c.b) == (kind == "responses")}
            found[kind] = dict(zip(("step_p", "step"), step(stream, skew), strict=True)) | {
                "n": len(rows),
                "change": float(change),
                "variance": 1 / information + stream.error,
                "since": len(rows) - start,
                "onset": self._day(rows[start]),
                **self._first_alarm(own, rows),
            }
        return found

    def _first_alarm(self, charts: dict[Chart, Floats], rows: Ints) -> dict[str, Any]:
        paths = np.array(list(charts.values()))
        highest = paths.max(axis=0)
        alarm: dict[str, Any] = {"evidence": highest.max()}
        if alarm["evidence"] >= self.threshold:
            delay = int((highest >= self.threshold).argmax())
            chart = list(charts)[paths[:, delay].argmax()]
            alarm |= {"delay": delay, "alarm": self._day(rows[delay - 1]), "chart": chart.name}
        return alarm

    def _day(self, row: int) -> str:
        return str(self.calendar.stamps[row].astype("datetime64[D]"))

    def periods(self, by_item: list[Ints], unit: str) -> pd.DataFrame:
        """A row per item and period. Errors are the period's own, without the bank's."""
        log, (period, labels) = self.calendar.log, self.calendar.periods(unit)
        period, size = np.repeat(period.astype(np.int32), log.lengths), len(labels)
        parts = []
        for item, rows in enumerate(by_item):
            columns: list[Any] = [None, *(self._terms(rows) if self.comparison else ())]
            if self.times:
                residual = self.times.residual[rows]
                columns += [~np.isnan(residual), np.nan_to_num(residual)]
            cells = period[rows].astype(np.intp)
            sums = np.array([np.bincount(cells, column, size) for column in columns], float)
            used = np.flatnonzero(sums[0])
            parts.append(np.vstack([np.full(len(used), item), used, sums[:, used]]))
        cell_item, cell_period, n, *rest = np.hstack(parts)
        item = cell_item.astype(int)
        table = {"item": log.items[item], "period": labels[cell_period.astype(int)]}
        table["n"] = n.astype(int)
        if self.comparison:
            baseline = self.comparison.baseline
            shown = baseline.banked[item] & (n >= _LEAST_IN_PERIOD) & (rest[1] > 0)
            slope = np.where(shown, baseline.discrimination[item], np.nan)
            table["effect"] = -Tally(n, *rest[:4]).shift(baseline.parameters[item, -1]) / slope
            table["se"] = 1 / (np.abs(slope) * np.sqrt(rest[1]))
        if self.times:
            timed = np.where(rest[-2] >= _LEAST_IN_PERIOD, rest[-2], np.nan)
            table["time_effect"] = rest[-1] / timed
            table["time_se"] = np.sqrt(self.times.variance[item] / timed)
        return pd.DataFrame(table)
