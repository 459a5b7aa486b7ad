"""Exports of testing platforms and benchmarks, read as they come."""

import json

import numpy as np
import pandas as pd
import pytest

from bankaudit import InputError, ingest
from tests.files.logs import notes, read, run, save, triples

MOODLE = """\
Last name,First name,Email address,State,Started on,Time taken,Grade/4.00,Q. 1 /1.00,Q. 2 /2.00,Q. 3 /1.00
A,Ann,ann@x.org,Finished,2 March 2026  9:00 AM,9 mins,3.00,1.00,2.00,0.00
B,Ben,ben@x.org,In progress,2 March 2026  9:30 AM,-,-,-,-,-
C,Cy,cy@x.org,Finished,2 March 2026  1:05 PM,8 mins,1.00,-,0.00,1.00
A,Ann,ann@x.org,Finished,3 March 2026  9:00 AM,7 mins,4.00,1.00,2.00,1.00
Overall average,,,,,,2.67,0.67,1.33,0.67
"""  # noqa: E501


def patterns(responses):
    """Each attempt's person and scores."""
    scores = np.split(responses.score, responses.starts[1:-1])
    people = responses.attempts["person"]
    return [(x, "".join(map(str, y))) for x, y in zip(people, scores, strict=True)]


def lines_of(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_moodle_grades(tmp_path):
    path = save(tmp_path, MOODLE)
    ingested = run("ingest", path, "-o", tmp_path / "store")
    for found in (read(path), read(tmp_path / "store")):
        assert patterns(found) == [("ann@x.org", "110"), ("cy@x.org", "001"), ("ann@x.org", "111")]
        assert str(found.timestamp[3]) == "2026-03-02T13:05:00"
        assert "Left out 1 attempt with no answer at all" in notes(found)
    assert "Left out 1 attempt with no answer at all" in ingested.output
    assert patterns(read(path, missing_codes="-", retakes="last"))[0] == ("cy@x.org", "01")


def test_a_preset_can_be_turned_off(tmp_path):
    own = {"item_columns": "Q. 1*", "omitted_codes": "-", "only_rows": "State=Finished"}
    found = read(save(tmp_path, MOODLE), platform="none", **own)
    assert (list(found.items), "attempt" in found.attempts) == (["Q. 1 /1.00"], False)


def test_one_mark_of_two_is_not_a_right_answer(tmp_path):
    with pytest.raises(InputError, match=r"'0\.5' \(2\).*partial credit"):
        read(save(tmp_path, MOODLE.replace("1.00,2.00", "1.00,1.00")))


def test_canvas_student_analysis(tmp_path):
    text = (
        'name,id,submitted,attempt,"51: Which, if any?\nPick one.",1.0,52: Read this,0.0,'
        "53: Why?,2.0,n correct,n incorrect,score\n"
        "Ann,7,2026-03-02 09:00:00 UTC,1,alpha,1.0,,0.0,so,2.0,2,0,3.0\n"
        "Ben,8,2026-03-02 09:01:00 UTC,1,,0.0,,0.0,,0.0,0,2,0.0\n"
        "Cy,9,2026-03-02 09:02:00 UTC,1,,0.0,,0.0,so,2.0,1,1,2.0\n"
        "Di,10,2026-03-02 09:03:00 UTC,1,beta,0.0,,0.0,,,0,1,0.0\n"
    )
    found = read(save(tmp_path, text))
    assert list(found.items) == ["51", "53"]
    assert patterns(found) == [("7", "11"), ("9", "01"), ("10", "0")]
    assert "Left out 1 attempt with no answer at all" in notes(found)


@pytest.mark.parametrize("extra_headers", [0, 1, 2])
def test_qualtrics(tmp_path, extra_headers):
    headers = [
        "StartDate,EndDate,Status,Finished,ResponseId,Q1,Q2,SC0",
        "Start Date,End Date,Response Type,Finished,Response ID,What?,Why?,Score",
        ",".join(['"{""ImportId"":""x""}"'] * 8),
    ]
    rows = [f"2026-03-02 09:00:00,,0,1,R_{k},{x},1" for k, x in enumerate(["1,0", ",", "0,1"])]
    path = save(tmp_path, "\n".join(headers[: 1 + extra_headers] + rows))
    assert patterns(read(path)) == [("R_0", "10"), ("R_2", "01")]
    assert patterns(read(path, answer_key={"Q1": 0})) == [("R_0", "0"), ("R_2", "1")]


STRINGS = [("P9", "01101"), ("P10", "10011")]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("id,responses\nP9,01101\nP10,10011\n", {}),
        ("id, responses\nP9, 01101\nP10, 10011\n", {}),
        ("P9 01101\r\nP10 10011\r\n", {}),
        ("01101P9\n10011P10\n\n", {"response_string": "1-5"}),
        (
            "id;TX_RESPOSTAS\nP9;BAABA\nP10;ABBAA\n",
            {"response_string": "TX_RESPOSTAS", "answer_key": dict.fromkeys(range(1, 6), "A")},
        ),
    ],
)
def test_response_strings(tmp_path, text, options):
    found = read(save(tmp_path, text, "log.dat"), **options)
    assert patterns(found) == STRINGS
    assert (list(found.items), list(found.attempts)) == (list("12345"), ["person"])


def test_a_response_string_keeps_its_places(tmp_path):
    found = read(save(tmp_path, "ann  1 0\nben   1\n"), response_string="5-8")
    assert triples(found) == [("ann", "2", 1), ("ann", "4", 0), ("ben", "3", 1)]
    with pytest.raises(InputError, match=r"row 2: .* 4 characters.*leading zeros"):
        read(save(tmp_path, "id,responses\na,1101\nb,10011\n"))


def test_items_in_rows(tmp_path):
    text = "item,gpt-4,llama3,small\nQ1,1,1,0\nQ2,1,,1\n"
    expected = [("gpt-4", "11"), ("llama3", "1"), ("small", "01")]
    assert patterns(read(save(tmp_path, text))) == expected
    unnamed = save(tmp_path, text.replace("item", ""))
    assert patterns(read(unnamed, layout="items_in_rows")) == expected


def test_xapi_statements_other_than_answers_are_left_out(tmp_path):
    def statement(verb, activity, success):
        return {
            "actor": {"mbox": "mailto:ann@x.org"},
            "verb": {"id": f"http://adlnet.gov/expapi/verbs/{verb}"},
            "object": {"id": activity},
            "result": {"success": success, "duration": "PT20.5S"},
        }

    said = [("answered", "q1", True), ("answered", "q2", False), ("passed", "quiz", True)]
    found = read(save(tmp_path, lines_of(statement(*x) for x in said), "log.jsonl"))
    assert patterns(found) == [("mailto:ann@x.org", "10")]
    assert list(found.seconds) == [20.5, 20.5]
    assert found.source["rejected"] == {"not a response": 1}


def test_nested_json(tmp_path):
    models = [
        {"subject_id": "a", "responses": {"x": 1}},
        {"subject_id": "b", "responses": {"y": 0}},
    ]
    expected = [("a", "x", 1), ("b", "y", 0)]
    assert triples(read(save(tmp_path, lines_of(models), "log.jsonl"))) == expected
    records = [{"who": {"name": p}, "item": q, "correct": bool(x)} for p, q, x in expected]
    path = save(tmp_path, json.dumps(records, indent=1), "log.json")
    assert triples(read(path, roles={"person": "who.name"})) == expected


@pytest.mark.parametrize("key", [None, "a secret of some length"])
def test_a_file_per_person(tmp_path, key):
    samples = lines_of({"doc_id": k, "resps": [["A"]], "acc": float(k)} for k in (0, 1))
    first, second = (save(tmp_path, samples, f"{name}.jsonl") for name in ("smith.v1", "jones"))
    store, options = tmp_path / "store", {"pseudonym_key": key}
    written = [
        ingest(x, store, log_options=options).summary["written"] for x in (first, second) * 2
    ]
    assert written == [True, True, False, False]
    assert [scores for _, scores in patterns(read(store))] == ["01", "01"]
    assert (b"smith" in (store / "responses.parquet").read_bytes()) == (key is None)
    plain = save(tmp_path, "item,correct\nx,1\n\n", "ann.csv")
    assert triples(read(plain, person_from_file=True)) == [("ann", "x", 1)]
    with pytest.raises(InputError, match="--person-from-file"):
        read(plain)


def test_only_rows():
    log = pd.DataFrame({"person": "a", "item": list("xyz"), "response": [1, 0, 7]})
    log["block"] = ["Main 1", "main 2", "practice"]
    for condition in ("block=main*", "Block != practice"):
        assert patterns(read(log, only_rows=condition)) == [("a", "10")]
    with pytest.raises(InputError, match="--only-rows takes"):
        read(log, only_rows="phase=main")
