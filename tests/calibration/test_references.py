"""Fits of public data against R mirt's, and against direct maximisation for times."""

import json

import numpy as np
import pandas as pd
import pytest

import bankaudit
from tests.calibration.logs import REFERENCE_PRIOR
from tests.reference import real

SETS = ["lsat6", "lsat7", "sat12", "credential_form1", "timss07_rus_math", "pirls_omits"]


def reference(name, file="reference.json"):
    return json.loads(real(name, file).read_text())


def beside(calibration, name, file):
    return pd.read_csv(real(name, file)).merge(calibration.items, on="item", suffixes=("_r", ""))


def assert_same_items(both):
    np.testing.assert_allclose(both["a"], both["a_r"], atol=0.01)
    np.testing.assert_allclose(both["intercept"], both["d"], atol=0.01)


@pytest.mark.parametrize("model", ["1pl", "2pl"])
@pytest.mark.parametrize("name", SETS)
def test_plain_fits_match_mirt(name, model):
    fit = bankaudit.calibrate(real(name), model=model, prior="none", times=False)
    both = beside(fit, name, f"mirt_{model}.csv")
    assert fit.converged
    assert fit.loglik == pytest.approx(reference(name)[model]["logLik"], abs=0.01)
    assert_same_items(both)
    if "se_d" in both:
        np.testing.assert_allclose(both["se_a"], both["se_a_r"], rtol=0.01)
        np.testing.assert_allclose(both["se_intercept"], both["se_d"], rtol=0.01)


@pytest.mark.parametrize("name", SETS[:4])
def test_the_3pl_matches_mirt_under_its_priors(name):
    fit = bankaudit.calibrate(real(name), model="3pl", prior=REFERENCE_PRIOR, times=False)
    both = beside(fit, name, "mirt_3pl.csv")
    assert fit.loglik == pytest.approx(reference(name)["3pl"]["logLik"], abs=0.01)
    assert_same_items(both)
    np.testing.assert_allclose(both["c"], both["g"], atol=0.01)


def test_a_real_adaptive_log():
    default = bankaudit.calibrate(real("amt_cat"))
    rasch = bankaudit.calibrate(real("amt_cat"), model="rasch", prior="none")
    expected = reference("amt_cat")["1pl"]
    assert default.usable
    assert default.items["b"].corr(rasch.items["b"], method="spearman") > 0.9
    assert rasch.loglik == pytest.approx(expected["logLik"], abs=0.01)
    assert rasch.bank.population.sd[0] == pytest.approx(expected["a_range"][0], abs=0.002)


def test_a_cohort_on_a_fixed_bank():
    bank = real("amt_cat", "bank.csv")
    fit = bankaudit.calibrate(real("amt_cat"), anchors=bank, drifted_anchors="report")
    expected, population = reference("amt_cat")["fixed_bank"], fit.bank.cohort
    assert fit.loglik == pytest.approx(expected["logLik"], abs=0.01)
    assert population.mean[0] == pytest.approx(expected["mean"], abs=1e-3)
    assert population.sd[0] == pytest.approx(expected["sd"], abs=1e-3)


def test_two_groups_match_mirt():
    name = "kolen_brennan"
    fit = bankaudit.calibrate(real(name), group="group", reference_group="Y", prior="none")
    expected, groups = reference(name)["2pl_2group"], fit.tables["groups"].set_index("group")
    assert fit.loglik == pytest.approx(expected["logLik"], abs=0.01)
    assert_same_items(beside(fit, name, "mirt_2pl_2group.csv"))
    for group, moments in expected["groups"].items():
        assert groups.loc[group, "mean"] == pytest.approx(moments["mean"], abs=1e-3)
        assert groups.loc[group, "sd"] ** 2 == pytest.approx(moments["var"], abs=1e-3)


def test_two_traits_match_mirt():
    name = "verbal_aggression"
    theirs = pd.read_csv(real(name, "mirt_2pl_2dim.csv"))
    loadings = theirs[["item"]].assign(want=1 * (theirs["a1"] != 0), do=1 * (theirs["a2"] != 0))
    fit = bankaudit.calibrate(real(name), model="m2pl", loadings=loadings, prior="none")
    expected, both = reference(name)["2pl_2dim"], beside(fit, name, "mirt_2pl_2dim.csv")
    assert fit.loglik == pytest.approx(expected["logLik"], abs=0.01)
    assert fit.bank.population.cov[0, 1] == pytest.approx(expected["correlation"], abs=1e-3)
    np.testing.assert_allclose(both[["a1", "a2"]], both[["a1_r", "a2_r"]], atol=0.01)
    np.testing.assert_allclose(both["mdiff"], -both["d"] / (both["a1_r"] + both["a2_r"]), atol=0.01)


@pytest.mark.parametrize("name", ["pisa2018_rt", "credential_form1", "mars_ib"])
def test_times_match_direct_maximisation(name):
    fit = bankaudit.calibrate(real(name), model="lognormal", prior="none")
    expected, both = (
        reference(name, "lognormal_reference.json"),
        beside(fit, name, "lognormal_ml.csv"),
    )
    assert fit.loglik == pytest.approx(expected["logLik_of_log_times"], abs=0.01)
    assert fit.summary["times"]["n_times"] == expected["times_used"]
    assert fit.summary["times"]["speed_sd"] == pytest.approx(expected["sd_tau"], abs=2e-4)
    for column in "alpha", "beta":
        np.testing.assert_allclose(both[column], both[f"{column}_r"], atol=0.002)
        np.testing.assert_allclose(both[f"se_{column}"], both[f"se_{column}_r"], rtol=0.03)
