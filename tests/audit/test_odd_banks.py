"""Banks that are thin, or that hold an extreme or a flat item."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bankaudit
from tests.audit.planted import answers_to, fixed_form, form_bank, rows_of


def thin_log(seed):
    """Each of 900 items gets about 30 responses. The items are the same for every seed."""
    items, rng = np.random.default_rng(0), np.random.default_rng([seed, 1])
    slope, difficulty = items.lognormal(np.log(1.2), 0.15, 900), items.normal(-0.4, 0.55, 900)
    person, item = np.nonzero(rng.random((400, 900)) < 0.075)
    chance = expit(slope[item] * (rng.normal(size=400)[person] - difficulty[item]))
    return pd.DataFrame({"person": person, "item": item, "response": rng.binomial(1, chance)})


@cache
def thin_bank():
    return bankaudit.calibrate(thin_log(0)).bank


@pytest.mark.parametrize(("seed", "errors"), [(0, True), (0, False), (1, True), (1, False)])
def test_a_thin_bank_raises_no_flag_on_its_own_log_or_a_fresh_one(seed, errors):
    bank = thin_bank() if errors else replace(thin_bank(), covariance=None, extras=None)
    assert bankaudit.audit("all", thin_log(seed), bank).flags.empty


def test_a_banks_errors_make_nobody_erratic_on_a_long_test():
    truth, rng = form_bank(800), np.random.default_rng(0)
    log = answers_to(truth, 60)
    log.loc[log["person"] == 0, "response"] = rng.integers(2, size=800)
    bank = truth.assign(d=truth["d"] + rng.normal(0, 0.4, 800), se_d=0.4, se_a1=0.01)
    persons = bankaudit.audit("fit", log, bank, persons=True).tables["fit_persons"]
    assert persons["lz"].median() < -1.5
    assert list(persons["person"][persons["flag"]]) == ["0"]


@pytest.mark.parametrize("ratio", [1.702, 1 / 1.702])
def test_a_wrong_d_is_still_found_in_a_thin_bank(ratio):
    bank = thin_bank()
    bank = replace(
        bank,
        slopes=bank.slopes / ratio,
        intercept=bank.intercept / ratio,
        covariance=bank.covariance / ratio**2,
    )
    assert list(bankaudit.audit("drift", thin_log(1), bank).flags["check"]) == ["scale"]


@pytest.mark.parametrize(("a", "b"), [(25, -1), (200, -1), (1.3, 30), (1.3, -30), (25, 30)])
def test_an_extreme_banked_item_is_flagged_with_its_true_values(a, b):
    truth = form_bank(se_a1=0.08, se_d=0.06)
    truth.loc[4, ["a1", "d"]] = 1.3, 1.3
    log, bank = answers_to(truth, 1500), truth.copy()
    bank.loc[4, ["a1", "d"]] = a, -a * b
    result = bankaudit.audit("all", log, bank, cut=0)
    assert set(result.flags["item"]) == {"q4"} and set(result.flags["check"]) == {"drift", "fit"}
    row = rows_of(result, "drift").loc["q4"]
    assert row["effect"] == pytest.approx(-1 - b, abs=0.2) and 0.03 < row["se"] < 0.12
    assert row["slope_ratio"] * a == pytest.approx(1.3, abs=0.25)
    assert 0.15 < rows_of(result, "fit")["effect"]["q4"] < 1
    before, after = (bankaudit.score(log, each)["theta"] >= 0 for each in (bank, truth))
    changed = result.summary["decisions"]["changed"]
    assert changed == pytest.approx((before != after).sum(), rel=0.15, abs=5)


def test_a_dozen_responses_refute_a_curve_out_of_reach():
    bank = form_bank()
    log = answers_to(bank, 500).query("item != 'q12' or person < 12")
    bank.loc[12, "d"] = -40
    assert set(bankaudit.audit("all", log, bank).flags["item"]) == {"q12"}


@pytest.mark.parametrize(("a", "d"), [(8, 0), (1.3, 9), (0.05, 0)])
def test_an_item_that_truly_is_extreme_is_not_flagged(a, d):
    bank = form_bank()
    bank.loc[4, ["a1", "d"]] = a, d
    result = bankaudit.audit("all", answers_to(bank, 3000), bank)
    assert result.flags.empty
    assert result.tables["fit_items"].eval("shape_rmsd <= rmsd").all()


def test_effects_stay_finite_on_a_flat_item():
    bank, group = form_bank(se_a1=0.05, se_d=0.05), np.arange(3000) % 2
    bank.loc[4, ["a1", "d"]] = 0.003, 0
    intercepts = bank["d"].to_numpy() + np.outer(group, bank.index == 4)
    log = fixed_form(bank["a1"].to_numpy(), intercepts, np.random.default_rng(1).normal(size=3000))
    result = bankaudit.audit("all", log.assign(group=group[log["person"]]), bank)
    half_the_median = bank["a1"].median() / 2
    for check, logits in (("dif", 1), ("drift", 0.5)):
        row = rows_of(result, check).loc["q4"]
        assert row["status"] == "flag" and "logits" in row["reason"]
        assert row["effect"] == pytest.approx(-logits / half_the_median, rel=0.25)


def test_the_stake_of_dif_matches_scoring_each_group_on_its_true_curves():
    bank, group = form_bank(), np.arange(6000) % 2
    gap = 0.6 * bank.index.isin([3, 8, 12, 16])
    intercepts = bank["d"].to_numpy() + np.outer(2 * group - 1, gap)
    ability = np.random.default_rng(1).normal(size=6000) - 0.6 * group
    log = fixed_form(bank["a1"].to_numpy(), intercepts, ability)
    log["group"] = np.where(log["person"] < 40, None, group[log["person"]].astype(str))
    found = bankaudit.audit("dif", log, bank, cut=-0.3).summary["decisions"]
    changed = 0
    for own, way in (("0", -1), ("1", 1)):
        theirs, true = log[log["group"] == own], bank.assign(d=bank["d"] + way * gap)
        before, after = (bankaudit.score(theirs, each)["theta"] >= -0.3 for each in (bank, true))
        changed += (before != after).sum()
    assert changed > 100 and found["changed"] == pytest.approx(changed, rel=0.15)
