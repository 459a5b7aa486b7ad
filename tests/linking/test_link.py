import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import bankaudit
from bankaudit import BankOptions, DesignError, InputError
from bankaudit.cli.main import main
from bankaudit.linking.settings import METHODS
from tests.banks.cases import chances, full_bank, plain_bank
from tests.reference import real

PUBLISHED = {
    "x_to_y": ("x", "y", 1, {}),
    "y_to_x": ("y", "x", 1, {}),
    "x_to_y_symmetric": ("x", "y", 1, {"points": 30, "weights": "normal", "symmetric": True}),
    "x_to_y_D1.7": ("x", "y", 1.7, {}),
    "x_to_y_D1.7_without_C27": ("x", "y", 1.7, {"exclude": ["C27"]}),
}


def form(name):
    return real("kolen_brennan", f"bank_{name}.csv")


def elsewhere(bank, stretch=1.25, shift=-0.4):
    """The bank on the scale that theta* = stretch * theta + shift leads back from."""
    return replace(
        bank, slopes=bank.slopes * stretch, intercept=bank.intercept + bank.slopes[:, 0] * shift
    )


def with_error(bank, rng):
    slopes = bank.slopes * rng.lognormal(0, 0.08, bank.slopes.shape)
    return replace(
        bank, slopes=slopes, intercept=bank.intercept + rng.normal(0, 0.08, bank.n_items)
    )


@pytest.mark.parametrize("case", PUBLISHED)
def test_kolen_and_brennans_constants(case):
    source, base, d, settings = PUBLISHED[case]
    saved = json.loads(real("kolen_brennan", "linking.json").read_text())[case]
    expected = saved.get("published", saved["recomputed"])
    link = bankaudit.bank.link(
        form(source), form(base), screen=False, bank_options=BankOptions(d=d), **settings
    )
    for method, *line in link.constants.itertuples(index=False):
        assert line == pytest.approx(expected[method.replace("-", "_")], abs=2e-6)


def test_screening_finds_the_books_outlier_and_no_other():
    link = bankaudit.bank.link(form("x"), form("y"), bank_options=BankOptions(d=1.7))
    assert list(link.common.item[link.common.status == "outlier"]) == ["C27"]
    assert pytest.approx((1.097363, -0.464035), abs=2e-6) == (link.A, link.B)


@pytest.mark.parametrize("method", METHODS)
def test_an_exact_change_of_scale_is_undone(method):
    base = full_bank()
    link = bankaudit.bank.link(elsewhere(base), base, method=method)
    assert pytest.approx((1.25, -0.4), abs=1e-7) == (link.A, link.B)
    np.testing.assert_allclose(chances(link.bank), chances(base), atol=1e-7)
    assert link.common.status.value_counts().to_dict() == {"used": 11, "no parameters": 1}
    assert link.bank.cohort.mean[0] == pytest.approx(1.25 * 0.3 - 0.4)
    assert link.bank.cohort.sd[0] == pytest.approx(1.25 * 1.4**0.5)
    before, after = elsewhere(base).standard_errors(), link.bank.standard_errors()
    np.testing.assert_allclose(after, [before[0] / 1.25, before[1] * 1.25], rtol=1e-6)


def test_drifted_items_are_screened_out_and_the_errors_cover():
    rng, base = np.random.default_rng(0), plain_bank("2pl", 30)
    drifted = replace(base, intercept=base.intercept + 1.0 * (np.arange(30) < 3))
    links = [
        bankaudit.bank.link(elsewhere(with_error(drifted, rng)), with_error(base, rng))
        for _ in range(60)
    ]
    dropped = np.array([link.common.status == "outlier" for link in links])
    assert dropped[:, :3].mean() > 0.95
    assert dropped[:, 3:].mean() < 0.05
    misses = [abs(link.B + 0.4) > 2.09 * link.summary["se_B"] for link in links]
    assert np.mean(misses) < 0.15
    assert np.mean([link.B for link in links]) == pytest.approx(-0.4, abs=0.01)


def test_rasch_banks_keep_their_unit():
    base = plain_bank("rasch")
    moved = replace(base, intercept=1.1 * base.intercept + 0.5)
    link = bankaudit.bank.link(moved, base)
    assert list(link.constants.A) == [1] * 4
    assert link.bank.model == "rasch"


def test_merging_keeps_the_base_and_links_times(tmp_path):
    whole = full_bank()
    slower = whole.times.assign(beta=whole.times.beta + 0.2)
    new = replace(elsewhere(whole), times=slower, extras=None, covariance=None)
    base = whole.take(np.arange(9))
    bankaudit.bank.link(new, base, merge=True, output=tmp_path / "all.csv")
    both = bankaudit.read_bank(tmp_path / "all.csv")
    assert list(both.items) == list(whole.items)
    np.testing.assert_array_equal(both.parameters[:9], base.parameters)
    np.testing.assert_allclose(both.parameters, whole.parameters, atol=1e-7)
    np.testing.assert_allclose(both.times.beta, whole.times.beta)
    assert list(both.extras.content[:9]) == list(base.extras.content)


def test_a_wrong_d_is_pointed_out():
    base = plain_bank()
    wrong = replace(base, slopes=base.slopes / 1.7, intercept=base.intercept / 1.7)
    assert "Check D" in " ".join(bankaudit.bank.link(wrong, base).summary["notes"])


def test_one_d_goes_to_the_bank_that_leaves_it_open():
    bank = plain_bank()
    normal = pd.DataFrame({"item": bank.items, "a": bank.discrimination / 1.7})
    normal = normal.assign(b=bank.difficulty, c=bank.guessing)
    for pair in [(normal, bank), (bank.to_frame(), normal), (normal, normal)]:
        link = bankaudit.bank.link(*pair, bank_options=BankOptions(d=1.7))
        assert pytest.approx((1, 0), abs=1e-7) == (link.A, link.B)
    with pytest.raises(InputError, match="--base-d"):
        bankaudit.bank.link(bank, normal)


def test_what_cannot_be_linked_is_refused():
    bank = plain_bank()
    with pytest.raises(DesignError, match="no item in common"):
        bankaudit.bank.link(replace(bank, items="x" + bank.items), bank)
    with pytest.raises(DesignError, match="2 usable common items"):
        bankaudit.bank.link(bank.take(np.arange(1)), bank)
    with pytest.raises(DesignError, match="--anchors"):
        bankaudit.bank.link(plain_bank("m2pl"), plain_bank("m2pl"))
    for settings in [{"exclude": "typo"}, {"method": "x"}, {"points": 1}, {"limits": (4, -4)}]:
        with pytest.raises(InputError):
            bankaudit.bank.link(bank, bank, **settings)


def test_the_command_prints_and_writes_the_link(tmp_path):
    bank, paths = plain_bank(), [str(tmp_path / name) for name in ("new", "base", "linked.csv")]
    bankaudit.bank.convert(elsewhere(bank), paths[0], to="flexmirt")
    bankaudit.bank.convert(bank, paths[1], to="mirt")
    done = CliRunner().invoke(main, ["bank", "link", *paths[:2], "-o", paths[2]])
    assert "A = 1.250000, B = -0.400000" in done.stdout
    np.testing.assert_allclose(bankaudit.read_bank(paths[2]).parameters, bank.parameters, atol=1e-7)
