"""What version 0.2.0 wrote still opens whole, and still gives the scores that it gave."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import bankaudit

RELEASED = Path(__file__).parent / "released" / "0.2.0"
CALIBRATIONS = ["2pl", "3pl", "two-traits", "anchored", "grouped"]
RUNS = [*CALIBRATIONS, "audit", "simulation"]


def month(name):
    return RELEASED / "inputs" / f"{name}.csv.gz"


def assert_same_log(stored, months):
    direct = bankaudit.read_log([month(name) for name in months])
    pd.testing.assert_frame_equal(stored.to_frame(), direct.to_frame())
    pd.testing.assert_frame_equal(stored.skips, direct.skips)


def test_the_store_opens_with_its_times_and_skips():
    log = bankaudit.read_log(RELEASED / "store")
    assert (log.n_attempts, log.n_responses, log.score.sum()) == (400, 3926, 2145)
    assert log.skips["status"].value_counts().to_dict() == {"omitted": 100, "not_reached": 74}
    assert log.to_frame()["time"].median() == 32
    assert_same_log(log, ["january", "february"])


def test_the_store_takes_another_month_and_knows_the_ones_it_has(tmp_path):
    store = shutil.copytree(RELEASED / "store", tmp_path / "store")
    assert not bankaudit.ingest(month("january"), store).summary["written"]
    assert bankaudit.ingest(month("march"), store).summary["contents"]["rows"] == 4200
    assert_same_log(bankaudit.read_log(store), ["january", "february", "march"])


@pytest.mark.parametrize("name", RUNS)
def test_a_run_opens_whole(name):
    folder = RELEASED / "runs" / name
    run = bankaudit.read_run(folder)
    assert run.summary == json.loads((folder / "summary.json").read_text())
    assert set(run.tables) == {file.stem for file in folder.glob("[!.]*.csv")}
    for table, read in run.tables.items():
        written = pd.read_csv(folder / f"{table}.csv", dtype={"item": str})
        assert (list(read), len(read)) == (list(written), len(written))
        numbers = list(read.select_dtypes("number"))
        pd.testing.assert_frame_equal(read[numbers], written[numbers], check_dtype=False)
        if "item" in read:
            assert list(read["item"]) == list(written["item"].fillna(""))


@pytest.mark.parametrize("name", CALIBRATIONS)
def test_a_calibration_gives_the_scores_that_it_gave(name):
    then = pd.read_csv(RELEASED / "scores" / f"{name}.csv")
    now = bankaudit.score(month("march"), RELEASED / "runs" / name)
    pd.testing.assert_frame_equal(
        now[list(then)], then, check_dtype=False, check_categorical=False, rtol=0, atol=2e-6
    )


@pytest.mark.parametrize("name", RUNS)
def test_a_run_makes_a_report(name):
    report = bankaudit.report(RELEASED / "runs" / name)
    assert report.html.rstrip().endswith("</html>")
    if name == "simulation":
        assert "mit-s" in report.html
    else:
        assert list(report.recommendations["item"].sort_values()) == [
            f"{number:02}" for number in range(1, 11)
        ]


def test_a_run_is_still_ours_to_replace(tmp_path):
    folder = shutil.copytree(RELEASED / "runs" / "simulation", tmp_path / "simulation")
    bankaudit.simulate(RELEASED / "runs" / "2pl", "mi", length=3, examinees=50, output=folder)
    assert list(bankaudit.read_run(folder).tables["rules"]["rule"]) == ["mi"]
