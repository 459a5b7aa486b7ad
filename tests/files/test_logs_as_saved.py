"""A file as people really save it gives the same responses as a clean one, or a clear message."""

import csv

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bankaudit import BankauditError, InputError, ingest
from bankaudit.engine.workers import using_threads
from bankaudit.files import text
from bankaudit.files.cells import parse_numbers
from bankaudit.files.tables import read_table
from tests.files.logs import assert_same, make_log, read, save, triples

LOG = make_log()
CLEAN = LOG.to_csv(index=False, lineterminator="\n")


def dated(pattern):
    return LOG.to_csv(index=False, date_format=pattern)


def late(old, new):
    """A change past the rows from which column types are judged."""
    head, _, tail = CLEAN.rpartition(old)
    return head + new + tail


SAVED = {
    "semicolons and decimal commas": LOG.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": LOG.to_csv(index=False, decimal=","),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "title": "Export, March\nBy,someone\n\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\np3", "\n\n  \n,,,,,,\np3") + "\n\n",
    "stray spaces": CLEAN.replace(",", " , "),
    "quotes after spaces": LOG.to_csv(index=False, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "row names": LOG.to_csv(),
    "doubled line ends": LOG.to_csv(lineterminator="\r\r\n"),
    "R row names": LOG.to_csv(index_label=False),
    "header repeated": CLEAN.replace("\np5,", "\n" + CLEAN.split("\n")[0] + "\np5,", 1),
    "spellings": CLEAN.replace("person,item,position,response,time", "User ID,ITEM_ID,Seq,resp,RT"),
    "TRUE and FALSE": LOG.assign(response=LOG["response"].map({1: "TRUE", 0: "FALSE"})),
    "floats": LOG.astype({"response": float, "position": float}),
    "one late float": late(",6,", ",6.0,"),
    "decomposed accent": late("ü", "u\u0308"),
    "clock times": LOG.assign(time=[f"0:{x // 60:02.0f}:{x % 60:.2f}" for x in LOG["time"]]),
    "day first": dated("%d/%m/%Y %H:%M"),
    "month first": dated("%m/%d/%y %I:%M:%S %p"),
    "dots": dated("%d.%m.%Y %H:%M:%S"),
    "slashes": dated("%Y/%m/%d %H:%M"),
    "month names": dated("%d %b %Y %H:%M"),
    "Oracle dates": dated("%d-%b-%y %H:%M"),
    "zone": dated("%Y-%m-%dT%H:%M:%SZ"),
    "offset": dated("%Y-%m-%dT10:%M:%S+01:00"),
    "serial dates": LOG.assign(
        timestamp=(LOG["timestamp"] - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D")
    ),
}


@pytest.mark.parametrize("block_bytes", [2**21, 700])
@pytest.mark.parametrize("name", SAVED)
def test_same_result(tmp_path, monkeypatch, name, block_bytes):
    monkeypatch.setattr(text, "_BLOCK_BYTES", block_bytes)
    assert_same(read(save(tmp_path, SAVED[name])), read(LOG))


def test_what_is_ambiguous_names_its_option(tmp_path):
    path = save(tmp_path, LOG[:12].to_csv(index=False, date_format="%d/%m/%Y %H:%M"))
    with pytest.raises(InputError, match="--date-order dmy or --date-order mdy"):
        read(path)
    assert_same(read(path, date_order="dmy"), read(LOG[:12]))
    with pytest.raises(InputError, match="not a date"):
        read(save(tmp_path, SAVED["day first"]), date_order="mdy")
    path = save(tmp_path, "person\titem\tresponse\ttime\na\tx\t1\t12,345\n")
    with pytest.raises(InputError, match="--decimal comma"):
        read(path)
    assert read(path, decimal="point", time_unit="ms").seconds[0] == pytest.approx(12.345)
    path = save(tmp_path, CLEAN.encode("cp1252"))
    with pytest.raises(InputError, match="--encoding cp1252"):
        read(path)
    assert_same(read(path, encoding="cp1252"), read(LOG))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n\n", "is empty"),
        ("person,item,response\n", "no responses"),
        (CLEAN + "p1,Q1,1,1,3,2026-01-01,North,more\n", "row 74: 8 cells"),
        (late(",North", ',"North'), "row 73: a quotation mark"),
        (late("\np11,", "\n\n,"), "row 74: 1 row with no person id"),
        (late(",6,", ",last,"), "row 73: 1 row with a position"),
        (CLEAN.replace("time,", "response,", 1), "two columns named response"),
        (CLEAN.replace("person", "who"), "--column person=NAME"),
        (CLEAN.replace("item", "what"), "--column item=NAME"),
    ],
    ids=range(10),
)
@pytest.mark.parametrize("block_bytes", [2**21, 700])
def test_errors_give_the_row(tmp_path, monkeypatch, block_bytes, content, message):
    monkeypatch.setattr(text, "_BLOCK_BYTES", block_bytes)
    with pytest.raises(InputError, match=message):
        read(save(tmp_path, content))


def test_threads_change_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 3000)
    log = make_log(400).sample(frac=1, random_state=0)
    path = save(tmp_path, log)
    for threads in (1, 3):
        with using_threads(threads):
            assert_same(read(path), read(log))


QUICK = settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
IDS = st.text("ab01 ,;\t\"'=é.-", min_size=1, max_size=5).map(lambda x: f"x{x}y")


@QUICK
@given(st.dictionaries(st.tuples(IDS, IDS), st.integers(0, 1), min_size=1), st.sampled_from(",;\t"))
def test_any_ids_survive(tmp_path, monkeypatch, scores, delimiter):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 64)
    expected = [(*pair, score) for pair, score in scores.items()]
    log = pd.DataFrame(expected, columns=["person", "item", "response"])
    path = save(tmp_path, log.to_csv(index=False, sep=delimiter))
    assert sorted(triples(read(path))) == sorted(expected)


@QUICK
@given(
    st.lists(st.tuples(st.integers(0, 1500), st.integers(0, 9), st.binary(max_size=3)), max_size=4)
)
def test_a_damaged_file_balances_or_gives_a_clean_error(tmp_path, edits):
    data = bytearray(CLEAN.encode())
    for place, length, new in edits:
        data[place : place + length] = new
    try:
        found = ingest(save(tmp_path, bytes(data)), log_options={"invalid": "reject"})
    except BankauditError:
        return
    kept, rejected = found.summary["contents"]["rows"], len(found.tables["rejected"])
    assert found.summary["rows_in"] == kept + rejected


def test_small_tables_keep_their_row_numbers(tmp_path):
    table = read_table(save(tmp_path, "Bank\n\n item ;a;\n007; 1,5 ;\n;;\nNA;x;\n"), ["item"])
    assert table.to_dict("index") == {4: {"item": "007", "a": "1,5"}, 6: {"item": "NA", "a": "x"}}
    assert parse_numbers(table["a"][:1]).tolist() == [1.5]
    with pytest.raises(InputError, match="row 6: a is 'x'"):
        parse_numbers(table["a"])
