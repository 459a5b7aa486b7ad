"""When an item changed, and what the monitor makes of a log's dates."""

import numpy as np
import pandas as pd

import bankaudit
from tests.audit.planted import fixed_form, form_bank, rows_of

START = pd.Timestamp("2026-03-01")
CHANGED = [f"q{j}" for j in range(0, 60, 5)]


def changing(seed, change, day, persons=1200):
    """Sixty days of a form, and its bank, which has errors. `CHANGED` move by `change` on `day`."""
    bank, rng = form_bank(60, se_a1=0.01, se_d=0.08), np.random.default_rng([seed, 2])
    days = np.arange(persons) * 60 / persons
    moves = np.zeros(60)
    moves[::5] = np.resize([change, -change], len(CHANGED))
    intercepts = bank["d"].to_numpy() + np.outer(days >= day, moves)
    log = fixed_form(bank["a1"].to_numpy(), intercepts, rng.normal(size=persons), seed)
    log["timestamp"] = START + pd.to_timedelta(days[log["person"]], "D")
    return log, bank.assign(d=bank["d"] + rng.normal(0, 0.08, 60))


def flags_of_changed(change, day):
    rows = pd.concat(
        rows_of(bankaudit.audit("drift", *changing(seed, change, day)), "drift").loc[CHANGED]
        for seed in range(6)
    )
    return rows[rows["status"] == "flag"]


def test_a_change_older_than_the_log_gets_no_date_within_it():
    rows = flags_of_changed(0.6, day=0)
    earlier = rows["onset_from"] == "before this log"
    assert len(rows) > 60 and earlier.mean() >= 0.95
    assert rows["reason"][earlier].str.contains("since before this log").all()
    assert (rows["onset"][earlier] == "2026-03-01").all()


def test_an_onsets_interval_covers_the_day_of_the_change():
    rows = flags_of_changed(1.0, day=30)
    first, last = pd.to_datetime(rows["onset_from"]), pd.to_datetime(rows["onset_to"])
    day = START + pd.Timedelta(days=30)
    assert len(rows) > 60 and ((first <= day) & (day <= last)).mean() >= 0.93
    assert (last - first).median() <= pd.Timedelta(days=10)
    row = rows.iloc[0]
    assert f"between {row['onset_from']} and {row['onset_to']}" in row["reason"]
