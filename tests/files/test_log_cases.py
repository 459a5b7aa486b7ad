"""Faults in a log's content: each is handled, or refused with its cause and remedy."""

import numpy as np
import pandas as pd
import pytest

from bankaudit import InputError, LimitError, LogOptions, ingest, read_log
from bankaudit.files import limits
from tests.files.logs import assert_same, make_log, notes, read, run, save, triples


def test_a_clean_log_keeps_every_value(tmp_path):
    log = make_log()
    found = read(save(tmp_path, log))
    assert list(found.items) == [f"Q{k}" for k in range(12)]
    assert (found.item.dtype, found.score.dtype) == (np.int32, np.int8)
    frame = found.to_frame()
    for name in ("person", "item", "position", "response", "timestamp", "group"):
        assert list(frame[name]) == list(log[name])
    np.testing.assert_allclose(frame["time"], log["time"], rtol=1e-6)
    assert found.source["notes"] == []
    assert found.skips is None


def test_ids_stay_text(tmp_path):
    path = save(tmp_path, "person,item,response\n007,1.0,1\n7,1,0\nNA,NA,1\n=1+1,1e3,0\n")
    expected = [("007", "1.0", 1), ("7", "1", 0), ("NA", "NA", 1), ("=1+1", "1e3", 0)]
    assert triples(read(path)) == expected
    ingest(path, tmp_path / "store")
    assert triples(read(tmp_path / "store")) == expected


def test_row_order_changes_only_the_order_of_attempts():
    log = make_log().assign(attempt=lambda x: x["position"] % 2)
    shuffled = log.sample(frac=1, random_state=1)
    found, expected = read(shuffled), read(log)
    assert list(found.items) == list(expected.items)
    assert sorted(triples(found)) == sorted(triples(expected))
    firsts = shuffled[["person", "attempt"]].astype(str).drop_duplicates()
    assert found.attempts[["person", "attempt"]].to_numpy().tolist() == firsts.to_numpy().tolist()
    assert (np.diff(found.position.reshape(-1, 3)) == 2).all()


@pytest.mark.parametrize("code", ["9", "-9", "99", ".", "2", "0.5", "1000"])
def test_an_undeclared_code_stops_the_run(tmp_path, code):
    log = make_log().astype({"response": str})
    log.loc[[3, 40], "response"] = code
    path = save(tmp_path, log)
    with pytest.raises(InputError, match=rf"rows 5, 42: 2 rows .*'{code}' \(2\).*--omitted-codes"):
        read(path)
    assert read(path, missing_codes=[code]).n_responses == 70
    assert read(path, right_codes=[code]).score[[3, 40]].tolist() == [1, 1]
    rejected = ingest(path, log_options=LogOptions(invalid="reject")).tables["rejected"]
    assert rejected[["row", "value"]].to_numpy().tolist() == [[5, code], [42, code]]


SKIPS = "person,item,response\na,1,1\na,2,9\na,3,6\na,4,7\nb,1,6\nc,1,0\nc,2,1\nc,5,\n"
CODES = {"omitted_codes": [9], "not_reached_codes": [6], "missing_codes": [7]}


def test_wrong_omitted_not_reached_and_not_presented_stay_distinct(tmp_path):
    found = read(save(tmp_path, SKIPS), **CODES)
    assert triples(found) == [("a", "1", 1), ("a", "2", 0), ("c", "1", 0), ("c", "2", 1)]
    assert list(found.items) == ["1", "2", "3", "4", "5"]
    assert found.skips.to_numpy().tolist() == [
        [0, 1, 2, "omitted", True],
        [0, 2, 3, "not_reached", False],
    ]
    for said in ("omitted response: scored wrong", "not-reached response: left out", "no score"):
        assert said in notes(found)
    other = read(tmp_path / "log.csv", **CODES, omitted="missing", not_reached="wrong")
    assert triples(other)[:3] == [("a", "1", 1), ("a", "3", 0), ("c", "1", 0)]
    assert "Left out 1 attempt with no answer at all" in notes(other)
    assert ("c", "5", 0) in triples(read(tmp_path / "log.csv", **CODES, blank="omitted"))


def test_a_status_outranks_a_zero_and_contradicts_a_one():
    log = pd.DataFrame({"person": "a", "item": list("wxyz"), "response": [1, 0, None, 0]})
    found = read(log.assign(status=["Answered", "", "omitted", "Not Reached"]))
    assert triples(found) == [("a", "w", 1), ("a", "x", 0), ("a", "y", 0)]
    with pytest.raises(InputError, match="row 1: 1 row with a right answer but"):
        read(log.assign(status="omitted"))
    with pytest.raises(InputError, match=r"unknown status: 'late'.*--column status="):
        read(log.assign(status="late"))


def test_unanswered_items_at_the_end_are_probably_not_reached():
    log = make_log(length=12).assign(option="B")
    log.loc[7:11, ["response", "option", "time"]] = [0, None, None]
    log.loc[14:16, ["response", "option", "time"]] = [0, None, None]  # not at the end
    assert "Probably not reached: 5 items at the end of 1 attempt" in notes(read(log))
    assert read(log).n_responses == 144
    inferred = read(log, infer_not_reached=True)
    assert list(inferred.skips["position"]) == [8, 9, 10, 11, 12]
    assert inferred.n_responses == 139


def test_impossible_times_are_dropped_and_their_scores_kept():
    log = make_log()
    log.loc[[1, 8, 20], "time"] = [0, -4, np.inf]
    found = read(log)
    assert np.flatnonzero(np.isnan(found.seconds)).tolist() == [1, 8, 20]
    assert list(found.score) == list(log["response"])
    assert "Dropped 3 times" in notes(found)


def test_time_units_are_never_guessed():
    log = make_log()
    slow = log.assign(time=(log["time"] * 1000).round())
    with pytest.raises(InputError, match=r"median time is \d+.*--time-unit ms"):
        read(slow)
    assert_same(read(slow, time_unit="ms"), read(log))
    assert_same(read(slow.rename(columns={"time": "RT (ms)"})), read(log))
    assert read(slow, time_unit="s").seconds.min() > 1000
    assert read(slow, roles={"time": ""}).seconds is None
    with pytest.raises(InputError, match="unit seems to change between files"):
        read([log[:36], slow[36:]], time_unit="ms")
    with pytest.raises(InputError, match="unit seems to change within"):
        read(pd.concat([log[:54], slow[54:]]))


def test_one_time_on_every_item_is_a_total():
    log = make_log()
    with pytest.raises(InputError, match=r"one time is repeated.*--column time="):
        read(log.assign(time=log.groupby("person")["time"].transform("sum")))
    log.loc[:5, "time"] = 300
    assert np.isnan(read(log).seconds).sum() == 6


def test_identical_rows_count_once_and_attempts_stay_separate():
    log = make_log()
    twice = read(pd.concat([log, log[10:30].drop(columns="time")]))
    assert_same(twice, read(log))
    assert twice.source["rejected"] == {"a duplicate": 20}
    retaken = pd.concat([log.assign(attempt=10), log[:6].assign(attempt=9, response=1)])
    assert read(retaken).n_attempts == 13
    first, last = (read(retaken.drop(columns="timestamp"), retakes=x) for x in ("first", "last"))
    assert first.attempts.set_index("person")["attempt"]["p0"] == "9"
    assert set(last.attempts["attempt"]) == {"10"}


def test_a_conflict_needs_a_rule(tmp_path):
    path = save(tmp_path, "person,item,response\na,x,1\na,y,0\nb,x,0\na,x,0\n")
    with pytest.raises(InputError, match=r"rows 2, 5: person a has item x.*score.*--duplicates"):
        read(path)
    assert ("a", "x", 1) in triples(read(path, duplicates="first"))
    assert ("a", "x", 0) in triples(read(path, duplicates="last"))


def test_a_retake_with_other_items_does_not_pass_for_one_long_attempt():
    log = make_log()
    again = log[:6].assign(
        item=list("abcdef"), timestamp=log["timestamp"][:6] + pd.Timedelta("30D")
    )
    with pytest.raises(InputError, match=r"two sittings.*--attempt-gap"):
        read(pd.concat([log, again]))
    assert read([log, again], attempt_gap=12).n_attempts == 13
    assert triples(read([again, log], attempt_gap=12, retakes="last"))[0][1] == "a"
    pages = log.assign(position=(log["position"] + 1) // 2)
    assert read(pages).n_responses == 72


def test_a_period_selects_whole_attempts():
    log = make_log()
    log.loc[14:17, "timestamp"] += pd.Timedelta("20h")  # p2 runs past midnight
    found = read(log, since="2026-03-11", until="2026-03-12")
    assert list(found.attempts["person"]) == ["p1", "p2"]
    assert list(found.lengths) == [6, 6]
    assert "p2" not in set(read(log, since="2026-03-13").attempts["person"])
    with pytest.raises(InputError, match="No attempt began"):
        read(log, since="2030-01-01")
    with pytest.raises(InputError, match="need timestamps"):
        read(log.drop(columns="timestamp"), since="2026-01-01")


def test_person_level_columns():
    log = make_log().assign(Age=lambda x: x["person"].str[1:], zip="01234", row=range(72))
    log["site"] = np.where(log["position"] == 1, "A", "")
    assert list(read(log).attempts) == ["person", "group", "Age", "zip"]
    people = read(log, ["age", "site"]).attempts
    assert list(people["age"]) == list(range(12))
    assert (set(people["zip"]), set(people["site"])) == ({"01234"}, {"A"})
    with pytest.raises(InputError, match="row changes within an attempt"):
        read(log, ["row"])
    with pytest.raises(InputError, match="school is not a column"):
        read(log, ["school"])


def test_a_group_typed_in_two_cases_is_one_group():
    log = make_log()
    log.loc[6:12, "group"] = ["north"] * 6 + ["SÜD"]
    assert_same(read(log), read(make_log()))


def test_a_timing_log_is_joined(tmp_path):
    log = make_log()
    scores = save(tmp_path, log.drop(columns="time"))
    times = log[["person", "item", "time"]].sample(frac=1, random_state=0)
    path = save(tmp_path, times.set_axis(["user_id", "item_id", "rt"], axis=1), "times.csv")
    assert_same(read(scores, timing_log=path), read(log))
    assert_same(read([path, scores]), read(log))
    wide = times.pivot(index="person", columns="item", values="time")
    assert_same(read(scores, timing_log=wide), read(log))
    stray = pd.concat([times, times[:2], times[:1].assign(person="nobody")])
    account = read(scores, timing_log=stray).source
    assert account["rejected"] == {"a duplicate": 2, "a time with no response": 1}
    revisits = pd.concat([times, log.loc[[0], ["person", "item"]].assign(time=5)])
    with pytest.raises(InputError, match="--repeated-times"):
        read(scores, timing_log=revisits)
    summed = read(scores, timing_log=revisits, repeated_times="sum")
    assert summed.seconds[0] == pytest.approx(log["time"][0] + 5)
    with pytest.raises(InputError, match="matches a response"):
        read(scores, timing_log=times.assign(person=times["person"] + "x"))


def test_limits_are_refused(tmp_path, monkeypatch):
    path = save(tmp_path, make_log())
    for name, value in {
        "ITEMS": 5,
        "ROWS": 9,
        "DECOMPRESSED_BYTES": 99,
        "ID_CHARACTERS": 2,
    }.items():
        with monkeypatch.context() as patch, pytest.raises(LimitError, match="past the limit"):
            patch.setattr(limits, name, value)
            read(path)
    with pytest.raises(LimitError, match="bytes a line"):
        read(save(tmp_path, b"x" * (limits.LINE_BYTES + 2**22)))
    with pytest.raises(LimitError, match="rows"):
        read(save(tmp_path, "q1,q2,freq\n1,0,1e12\n0,1,2\n"))


@pytest.mark.parametrize(
    "options",
    [
        {"time_unit": "hours"},
        {"since": "01/02/2026"},
        {"since": "2026-02-01", "until": "2026-01-01"},
        {"columns": {"persn": "id"}},
        {"columns": ["person"]},
        {"omited_codes": [9]},
        {"omitted_codes": [9], "missing_codes": ["9.0"]},
        {"attempt_gap": "long"},
        {"header_row": 0},
        {"delimiter": ";;"},
        {"encoding": "rot13"},
        {"encoding": "hex"},
        {"score_block": "iraw"},
        {"pseudonym_key": "short"},
        {"answer_key": 3},
    ],
)
def test_bad_settings_get_a_clear_error(options):
    with pytest.raises(InputError):
        read_log(make_log(), options)


def test_options_come_from_toml_and_the_command_line_overrules_them(tmp_path):
    path = save(tmp_path, "who,q,mark\na,x,1\na,y,9\nb,x,8\n")
    toml = 'omitted_codes = [9]\nmissing-codes = 8\n[columns]\nperson = "who"\nitem = "q"\n'
    saved = save(tmp_path, toml, "vendor.toml")
    base = ["ingest", path, "--check", "--log-options", saved, "--column", "response=mark"]
    assert "1 right, 0 wrong, 1 omitted" in run(*base).output
    assert "2 omitted" in run(*base, "--omitted-codes", "8,9", "--missing-codes", "-9").output
    assert run(*base, "--since", "March").exit_code == 2
    assert run("ingest", path, "--check").exit_code == 1


def test_a_chosen_group_is_used_though_a_column_named_group_varies():
    log = make_log().rename(columns={"group": "region"}).assign(group=range(72))
    assert list(read(log, roles={"group": "region"}).attempts["group"][:2]) == ["Süd", "North"]
