"""When an item changed, and what the monitor makes of a log's dates."""

import numpy as np
import pandas as pd
import pytest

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


def misdated(log, date, share):
    """The same share of attempts, scattered through the log, gets `date`."""
    strays = np.random.default_rng(0).random(log["person"].max() + 1) < share
    stamps = log["timestamp"].astype(str)
    return log.assign(timestamp=stamps.mask(strays[log["person"]], f"{date} 00:00:00"))


@pytest.mark.parametrize(
    ("date", "share"),
    [("1900-01-01", 0.015), ("1970-01-01", 0.6), ("2062-03-01", 0.015), ("2020-01-01", 0.03)],
)
def test_placeholder_dates_are_named_and_count_as_no_date(date, share):
    log, bank = changing(0, 0, day=0)
    log = misdated(log, date, share)
    blank = log.assign(timestamp=log["timestamp"].mask(log["timestamp"].str.startswith(date)))
    result, undated = (bankaudit.audit("all", x, bank, monitor=True) for x in (log, blank))
    assert result.flags.empty
    assert result.summary["audits"]["drift"] == undated.summary["audits"]["drift"]
    assert sum(date in note for note in result.summary["notes"]) == 1
    for table in ("drift_periods", "exposure_periods"):
        assert set(result.tables[table]["period"]) == {"2026-03-01", "2026-04-01"}


def test_a_long_pause_does_not_lower_the_monitors_threshold():
    log, bank = changing(0, 0, day=0)
    paused = log["timestamp"] + pd.to_timedelta(log["person"] // 600 * 5 * 365, "D")
    steady, result = (
        bankaudit.audit("drift", each, bank, monitor=True)
        for each in (log, log.assign(timestamp=paused))
    )
    assert result.flags.empty and not any("placeholder" in x for x in result.summary["notes"])
    by_hand = np.log(0.25 * len(log) / 60 * 365.25)
    assert steady.summary["monitor"]["threshold"] == pytest.approx(by_hand, abs=0.03)
    assert result.summary["monitor"]["threshold"] == pytest.approx(by_hand, abs=0.5)


def test_an_alarm_short_of_a_flag_reaches_the_summary_and_the_action_list(tmp_path):
    log, bank = changing(0, 0, day=0)
    log.loc[(log["item"] == "q30") & (log["person"] >= 1181), "response"] = 1
    result = bankaudit.audit("all", log, bank, output=tmp_path / "run", false_alarms_per_year=4)
    assert result.flags.empty and list(result.tables["drift_alarms"]["item"]) == ["q30"]
    assert rows_of(result, "drift")["status"]["q30"] == "insufficient"
    for told in (result.summary["headline"], bankaudit.report(tmp_path / "run").headline):
        assert told[0] == "1 of 60 items needs action: 1 to review."
        assert any("alarm" in line and "q30" in line for line in told)
        assert not any(line.startswith("No drift") for line in told)
    (row,) = pd.read_excel(tmp_path / "run" / "actions.xlsx", engine="openpyxl").itertuples()
    assert (row.Item, row.Action) == ("q30", "review") and "monitor rang" in row.Why
