"""Estimates are shrunk once, by the calibration or by the simulation, however the bank arrives."""

import shutil
from dataclasses import replace

import pandas as pd
import pytest

import bankaudit
from tests.simulation.banks import make_bank


@pytest.fixture(scope="module", params=["learned", "none"])
def fitted(request, tmp_path_factory):
    log = bankaudit.simulate_log(make_bank(40, guessing=False), "random", examinees=400)
    folder = tmp_path_factory.mktemp("run") / "bank"
    return bankaudit.calibrate(log, prior=request.param, output=folder), folder


def simulated(bank):
    result = bankaudit.simulate(bank, "mi", length=8, examinees=2000, uncertainty=True)
    assumed = [note for note in result.summary["notes"] if "shrunk" in note]
    return result.rules["mse"][0], assumed


def test_every_form_of_a_calibration_knows_its_prior(fitted, tmp_path):
    fit, folder = fitted
    learned = fit.summary["prior"]["kind"] == "learned"
    bankaudit.bank.convert(folder, tmp_path / "converted.csv")
    linked = bankaudit.bank.link(fit, fit, merge=True)
    expected = simulated(replace(fit.bank, shrunk=learned))[0]
    assert abs(simulated(replace(fit.bank, shrunk=not learned))[0] / expected - 1) > 2e-3
    for form in fit, fit.bank, folder, folder / "items.csv", tmp_path / "converted.csv", linked:
        assert bankaudit.read_bank(form).shrunk is learned
        assert simulated(form) == (pytest.approx(expected, rel=1e-3), [])


def test_a_bare_table_is_judged_by_its_columns_unless_it_says(fitted, tmp_path):
    bare = shutil.copy(fitted[1] / "items.csv", tmp_path)
    table = pd.read_csv(bare)
    (once, none), (twice, _) = (simulated(table.assign(shrunk=word)) for word in ("TRUE", "no"))
    assert not none
    assert once != twice
    mse, (note,) = simulated(bare)
    assert mse == pytest.approx(once)
    assert "already shrunk" in note
    mse, (note,) = simulated(table.drop(columns=["status", "n", "reason"]))
    assert mse == pytest.approx(twice)
    assert "first shrunk" in note
