"""How many pass/fail results would change if the flagged items were recalibrated."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bankaudit.audits.findings import flagged_items
from bankaudit.calibration.anchored import refit
from bankaudit.engine.sample import Sample
from bankaudit.errors import InputError
from bankaudit.model.arrays import Bools, Floats
from bankaudit.model.bank import Bank
from bankaudit.model.cohort import Cohort
from bankaudit.model.log import Log
from bankaudit.model.population import Population
from bankaudit.model.wording import count
from bankaudit.scoring.scores import score_attempts
from bankaudit.scoring.settings import Settings

_NOT_ABOUT_SCORES = ("exposure", "time_drift")


def check_cut(bank: Bank | None) -> Bank:
    if bank is None or bank.n_traits > 1 or not bank.calibrated.any():
        raise InputError("A cut score needs a bank (--bank) with response parameters on one trait.")
    return bank


def changed_decisions(log: Log, bank: Bank, findings: pd.DataFrame, cut: float) -> dict[str, Any]:
    """Each attempt is scored by EAP as `score` does it, before and after, and passes from `cut`."""
    bank = bank.take(bank.calibrated)
    log = log.on_items(bank.items)
    relevant = findings[~findings["check"].isin(_NOT_ABOUT_SCORES)]
    flagged = bank.items.isin(flagged_items(relevant))
    anchored = log.item_counts()[0][~flagged].any()
    before = _scores(log, bank)
    record: dict[str, Any] = {"cut": cut, "items": bank.items[flagged].tolist()}
    record |= {"scored": int(np.isfinite(before).sum()), "passed": int((before >= cut).sum())}
    at_cut = f"At the cut score of {cut:g}, {record['passed'] / record['scored']:.1%} pass"
    if not anchored:
        verdict = f"{at_cut}. Every item is flagged, so none is left to anchor a recalibration."
        return record | {"changed": None, "verdict": verdict}
    after = _scores(log, _recalibrated(log, bank, flagged)) if flagged.any() else before
    to_fail = int(((before >= cut) & (after < cut)).sum())
    to_pass = int(((before < cut) & (after >= cut)).sum())
    verdict = f"{at_cut}. No flag bears on scores, so no result would change."
    if flagged.any():
        verdict = (
            f"{at_cut}. Recalibrating {count(int(flagged.sum()), 'flagged item')} would change "
            f"{to_fail + to_pass:,} of {count(record['scored'], 'result')}: {to_fail:,} from pass "
            f"to fail and {to_pass:,} from fail to pass."
        )
    changes = {"changed": to_fail + to_pass, "pass_to_fail": to_fail, "fail_to_pass": to_pass}
    return record | changes | {"verdict": verdict}


def _scores(log: Log, bank: Bank) -> Floats:
    theta: Floats = score_attempts(log, bank, Settings(speed=False)).table["theta"].to_numpy()
    return theta


def _recalibrated(log: Log, bank: Bank, flagged: Bools) -> Bank:
    """The other items anchor the scale. Guessing stays as banked, and so does a common slope."""
    parameters = bank.parameters
    free = flagged[:, None] & np.array([np.ptp(bank.slopes) > 1e-9, True, False])
    population = bank.population or Population.standard()
    cohort, sample = Cohort.of(replace(population, histogram=None)), Sample(log)
    sample.settle(parameters, cohort)
    fitted = refit(sample, parameters, free, cohort).parameters
    return replace(bank, slopes=fitted[:, :1], intercept=fitted[:, 1], covariance=None)
