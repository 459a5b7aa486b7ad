"""Coin flips are named as such, and logs that only look like them on average are not."""

import numpy as np
import pandas as pd
import pytest

import bankaudit
from bankaudit.audits.common_trait import nothing_in_common
from tests.audit.planted import answers_to, form_bank


def coin_flips(persons=1500, items=40, length=12):
    rng = np.random.default_rng(0)
    item = np.argsort(rng.random((persons, items)), axis=1)[:, :length].ravel()
    person, turn = np.indices((persons, length)).reshape(2, -1)
    log = pd.DataFrame({"person": person, "item": [f"q{j}" for j in item], "position": turn + 1})
    return log.assign(response=rng.integers(2, size=len(log)))


@pytest.mark.parametrize("bank", ["sound", "its own", None])
def test_coin_flips_are_the_first_thing_said(bank, tmp_path):
    log = coin_flips()
    bank = bankaudit.calibrate(log) if bank == "its own" else bank and form_bank(40)
    result = bankaudit.audit("all", log, bank, output=tmp_path / "run")
    for told in (result.summary["headline"], bankaudit.report(tmp_path / "run").headline):
        assert told[0].startswith("These items measure nothing in common")
        assert not any("hidden start" in line for line in told)
    assert result.flags["check"].iloc[0] == "common_trait"
    assert set(result.recommendations["action"]) == {"keep"}


def test_reversed_items_have_something_in_common():
    bank = form_bank().assign(a1=np.resize([1.2, -1.2], 20))
    log = answers_to(bank, 3000)
    log = log[(log["person"] + log["item"].str[1:].astype(int) // 2) % 5 > 0]
    assert nothing_in_common(bankaudit.read_log(log)) is None


def test_an_adaptive_test_has_something_in_common():
    """A staircase, with an item for each level at each turn."""
    rng = np.random.default_rng(0)
    ability, level, rows = rng.normal(size=4000), np.zeros(4000, int), []
    for turn in range(12):
        right = rng.logistic(size=4000) < 1.5 * (ability - 0.4 * level)
        item = [f"{turn}_{each}" for each in level]
        rows.append(pd.DataFrame({"person": range(4000), "item": item, "response": right * 1}))
        level = level + 2 * right - 1
    assert nothing_in_common(bankaudit.read_log(pd.concat(rows))) is None
