"""The scoring prior through `bank link`, `bank convert` and `bank diff`."""

from dataclasses import replace

import numpy as np
import pytest

import bankaudit
from bankaudit import InputError, Population, Speed
from bankaudit.files.banks.options import WRITTEN_FORMATS
from bankaudit.linking.scales import rescaled
from tests.banks.cases import plain_bank

NORMAL = Population(np.array([0.4]), np.array([[1.5]]))
NODES = np.linspace(-3, 4, 8)
SKEWED = replace(NORMAL, histogram=(NODES, np.arange(1, 9) / 36))


@pytest.mark.parametrize("merge", [False, True])
@pytest.mark.parametrize("prior", [None, SKEWED])
def test_a_linked_bank_scores_as_its_base_does(prior, merge):
    base = replace(plain_bank(), population=prior)
    bank = replace(rescaled(base, 0.8, -0.4), population=Population.standard())
    link = bankaudit.bank.link(bank, base, merge=merge)
    assert not bankaudit.bank.diff(base, link).differs
    assert "cohort is a normal (mean 0.500, SD 1.250)" in link.summary["headline"][1]
    own = bankaudit.bank.link(bank, base, merge=merge, scoring_prior="bank").bank.population
    assert (own.mean[0], own.sd[0]) == pytest.approx((0.5, 1.25))


@pytest.mark.parametrize("layout", WRITTEN_FORMATS)
def test_every_layout_keeps_the_prior(layout, tmp_path):
    path, options = tmp_path / "bank.txt", bankaudit.BankOptions(d=1)
    for prior in NORMAL, SKEWED, None:  # each replaces the last
        bank = replace(plain_bank("rasch"), population=prior)
        bankaudit.bank.convert(bank, path, to=layout)
        diff = bankaudit.bank.diff(bank, path, bank_options=options)
        assert not diff.summary["population_changed"]
    assert not list(tmp_path.glob("bank*.json"))


def test_a_damaged_prior_file_stops_the_reading(tmp_path):
    bank = replace(plain_bank("rasch"), population=NORMAL)
    bankaudit.bank.convert(bank, tmp_path / "bank.txt", to="winsteps")
    (tmp_path / "bank.txt.prior.json").write_text("{")
    with pytest.raises(InputError, match="scoring prior, is damaged"):
        bankaudit.read_bank(tmp_path / "bank.txt")


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (None, Population.standard(), None),
        (None, NORMAL, "from a normal (mean 0.000, SD 1.000) to a normal (mean 0.400"),
        (NORMAL, SKEWED, "to a histogram"),
        (SKEWED, replace(NORMAL, histogram=(NODES, np.full(8, 1 / 8))), "prior changed"),
        (NORMAL, replace(NORMAL, speed=Speed(0.3)), "speed changed from none to mean 0.000"),
        (replace(NORMAL, speed=Speed(0.3)), replace(NORMAL, speed=Speed(0.3, 0.1)), "mean 0.100"),
    ],
)
def test_diff_shows_any_difference_in_the_prior(old, new, said):
    diff = bankaudit.bank.diff(*(replace(plain_bank(), population=each) for each in (old, new)))
    assert diff.differs == (said is not None)
    assert said is None or said in diff.summary["headline"][1]
