"""Omitted and not-reached items: scored wrong or left out, and listed apart either way."""

import numpy as np
import pandas as pd

from bankaudit.files.logs.options import LogOptions
from bankaudit.files.logs.rows import NOT_REACHED, OMITTED, STATUSES, WRONG, Rows
from bankaudit.model.arrays import Ints
from bankaudit.model.wording import count


def _scored_wrong(options: LogOptions) -> dict[int, bool]:
    return {OMITTED: options.omitted != "missing", NOT_REACHED: options.not_reached == "wrong"}


def count_skips(outcome: Ints) -> Ints:
    return np.array([np.count_nonzero(outcome == kind) for kind in (OMITTED, NOT_REACHED)])


def treatment_notes(skipped: Ints, options: LogOptions) -> list[str]:
    """From the result of `count_skips`."""
    notes = []
    for (kind, wrong), number in zip(_scored_wrong(options).items(), skipped.tolist(), strict=True):
        if number:
            word = STATUSES[kind].replace("_", "-")
            other = "leave them out" if wrong else "score them wrong"
            notes.append(
                f"{count(number, f'{word} response')}: {'scored wrong' if wrong else 'left out'}. "
                f"To {other}, give --{word} {'missing' if wrong else 'wrong'}."
            )
    return notes


def set_skips_apart(
    rows: Rows, starts: Ints, skipped: Ints, options: LogOptions
) -> tuple[pd.DataFrame, Ints]:
    """Score or drop the `skipped` rows. Returns their table, and the rows left in each attempt."""
    outcome, rule = rows["outcome"], _scored_wrong(options)
    omitted = outcome[skipped] == OMITTED
    scored = np.where(omitted, rule[OMITTED], rule[NOT_REACHED])
    attempt = np.searchsorted(starts, skipped, side="right") - 1
    lengths = np.diff(starts) - np.bincount(attempt[~scored], minlength=len(starts) - 1)
    position = skipped - starts[attempt] + 1  # the order of the rows, if nothing better is known
    if "position" in rows:
        position = np.where(rows.is_known("position", skipped), rows["position"][skipped], position)
    listed = lengths[attempt] > 0
    status = (~omitted[listed]).view(np.int8)
    skips = pd.DataFrame(
        {
            "attempt": (np.cumsum(lengths > 0) - 1)[attempt[listed]],
            "item": rows["item"].codes[skipped[listed]],
            "position": position[listed].astype(np.int32),
            "status": pd.Categorical.from_codes(status, STATUSES[OMITTED:]),
            "scored": scored[listed],
        },
        copy=False,
    )
    outcome[skipped] = WRONG
    if not scored.all():
        rows.drop(skipped[~scored])
    return skips, lengths
