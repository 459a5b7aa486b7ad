"""The drift test, as a screen for the anchors of a calibration."""

import numpy as np

from bankaudit.audits.comparison.baseline import Baseline
from bankaudit.audits.comparison.compare import Limits, compare
from bankaudit.audits.comparison.verdicts import decide
from bankaudit.audits.findings import CannotAudit
from bankaudit.model.bank import Bank
from bankaudit.model.log import Log


def screen(log: Log, bank: Bank, fitted: Bank | None = None) -> list[str]:
    """The ids of the anchors that have drifted, clearest first. They are never most of them.

    New items in `log` count too, since in an adaptive test they chose which anchors came
    next. Given `fitted`, a calibration of this log on these anchors, they need no second fit.
    """
    anchors = bank.items[bank.calibrated]
    given = log.item_counts()[0][log.items.isin(anchors)]
    if np.all((given == 0) | (given >= 0.9 * log.n_attempts)):
        log = log.on_items(anchors)  # everyone got the same ones, so nothing chose them
    try:
        baseline = Baseline.of(log, bank)
    except CannotAudit:
        return []
    if fitted is not None:
        baseline = baseline.starting_from(fitted)
    comparison = compare(baseline, Limits())
    verdict = decide(comparison.questions, comparison.limits.fdr)
    drifted = np.flatnonzero(verdict.flag & comparison.free[:, -2])
    return list(baseline.log.items[drifted[np.argsort(verdict.p[drifted], kind="stable")]])
