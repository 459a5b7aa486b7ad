"""Item ids that a spreadsheet has respelled, in the inputs that go with a bank."""

from dataclasses import replace

import pandas as pd
import pytest

import bankaudit
from bankaudit import InputError
from tests.banks.cases import plain_bank
from tests.files.logs import run
from tests.reference import ROOT

BASE = replace(plain_bank(), items=pd.Index([f"{k:02}" for k in range(1, 13)]))
RESPELLED = replace(BASE, items=pd.Index([str(k) for k in range(1, 13)]))
STOPS = "differ only in spelling: 1 and 01.*--similar-ids same"


def test_a_link_stops_until_told():
    with pytest.raises(InputError, match=STOPS):
        bankaudit.bank.link(RESPELLED, BASE)
    same = bankaudit.bank.link(RESPELLED, BASE, similar_ids="same")
    assert list(same.bank.items) == list(BASE.items)
    assert len(same.common) == 12
    assert len(bankaudit.bank.link(RESPELLED, BASE, similar_ids="different").common) == 3
    with pytest.raises(InputError, match="similar_ids must be one of"):
        bankaudit.bank.link(BASE, BASE, similar_ids="yes")


def test_a_diff_stops_until_told(tmp_path):
    bankaudit.bank.convert(BASE, old := tmp_path / "old.csv")
    bankaudit.bank.convert(RESPELLED, new := tmp_path / "new.csv")
    command = ("bank", "diff", old, new, "--fail-on-change")
    assert "--similar-ids" in run(*command).output
    assert run(*command, "--similar-ids", "same").exit_code == 0
    assert run(*command, "--similar-ids", "different").exit_code == 3


def test_attributes_stop_until_told(tmp_path):
    table = pd.DataFrame({"item": RESPELLED.items, "area": ["geometry"] * 2 + ["other"] * 10})
    design = {"length": 2, "examinees": 20, "quotas": {"area": {"geometry": 2}}}
    with pytest.raises(InputError, match=STOPS):
        bankaudit.simulate_log(BASE, design=design, attributes=table)
    log = bankaudit.simulate_log(BASE, design=design, attributes=table, similar_ids="same")
    assert set(log.to_frame()["item"]) == {"01", "02"}
    bankaudit.bank.convert(BASE, bank := tmp_path / "bank.csv")
    table.to_csv(path := tmp_path / "attributes.csv", index=False)
    small = ("--rule", "mi", "--length", 2, "--examinees", 100, "--similar-ids", "same")
    assert run("simulate", "--bank", bank, "--attributes", path, *small).exit_code == 0
    table.assign(item=BASE.items).to_csv(path, index=False)
    assert run("simulate", "--bank", bank, "--attributes", path, *small[:-2]).exit_code == 0


def test_loadings_stop_until_told():
    table = pd.read_csv(ROOT / "sample_data" / "loadings.csv")
    log = ROOT / "sample_data" / "two_traits.csv"
    quick = {"max_iterations": 1, "standard_errors": False, "times": False}
    quick["loadings"] = table.assign(item=table["item"].str.swapcase())
    with pytest.raises(InputError, match=r"The loadings .* differ only in spelling"):
        bankaudit.calibrate(log, **quick)
    fit = bankaudit.calibrate(log, **quick, log_options={"similar_ids": "same"})
    assert set(fit.bank.items) == set(table["item"])
