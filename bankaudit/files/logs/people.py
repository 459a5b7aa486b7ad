"""Person-level columns: found attempt by attempt, then spelled and typed for the log as a whole."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bankaudit.errors import InputError
from bankaudit.files.cells import plain_name, plain_numbers, read_numbers
from bankaudit.files.logs.attempts import stretches
from bankaudit.files.logs.columns import Coded, joined_text
from bankaudit.files.logs.rows import Places, Rows
from bankaudit.model.arrays import Ints
from bankaudit.model.wording import some

_MOST_SPELLINGS = 10_000
"""A column with more values holds ids rather than groups, and letter case tells those apart."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """What a run of attempts shows of a column that may describe the person."""

    values: Coded | None
    """Each attempt's. None if they change within one."""
    changes: Places | None
    """The first row that differs from the rest of its attempt."""
    changes_beyond_case: Places | None
    spellings: Counter[str] | None
    """Rows per value, if spellings are to be merged."""


def used_columns(others: dict[str, Any], wanted: Sequence[str]) -> set[str | None]:
    """Those that an analysis will use. The rest are kept only if they happen to be person-level."""
    return {"group", *_asked(wanted, [], others).values()}


def candidates(rows: Rows, starts: Ints, wanted: Sequence[str]) -> dict[str, Candidate]:
    used = used_columns(rows.others, wanted)
    return {
        name: _candidate(rows, column, starts, name in used)
        for name, column in rows.others.items()
        if name in used or name not in rows.varying
    }


def _candidate(rows: Rows, column: Coded, starts: Ints, used: bool) -> Candidate:
    # Exports often give a group on an attempt's first row only.
    codes, row = _per_attempt(column, starts, allow_gaps=used)
    changes = None if row is None else rows.places([row])
    spellings = None
    if used and np.count_nonzero(counts := column.counts()) <= _MOST_SPELLINGS:
        labels = column.labels.filter(counts > 0).to_pylist()
        spellings = Counter(dict(zip(labels, counts[counts > 0].tolist(), strict=True)))
        if row is not None:
            column = _one_spelling(column.trimmed(), _usual(spellings))
            codes, row = _per_attempt(column, starts, allow_gaps=True)
    if row is not None:
        return Candidate(None, changes, rows.places([row]), spellings)
    return Candidate(Coded(codes, column.labels).trimmed(), changes, None, spellings)


def people_table(
    outline: Rows, found: list[dict[str, Candidate]], wanted: Sequence[str], roles: Iterable[str]
) -> pd.DataFrame:
    """A row per attempt of the outline, from what was `found` in each run of its attempts."""
    people = {x: _text(outline[x]) for x in ("person", "attempt") if x in outline}
    asked = _asked(wanted, list(people), found[0])
    for name in (x for x in found[0] if all(x in each for each in found)):
        values = _settled([each[name] for each in found], name, outline.notes)
        if isinstance(values, Coded):
            people[name] = _text(values) if name == "group" else _typed(values)
            continue
        said = f"{name} changes within an attempt ({values}), so it cannot describe the person"
        if name in asked.values():
            raise InputError(f"{said}. Correct it, or use another column.")
        if name == "group":
            outline.notes.append(f"{said}, and is not used.")
    for name, column in asked.items():
        if column is None:
            raise no_person_column(name, list(people), plain_name(name) in roles)
        people[name] = people[column]
        if name != column and column not in (*wanted, "person", "attempt", "group"):
            del people[column]
    return pd.DataFrame(people)


def no_person_column(name: str, present: list[str], per_response: bool = False) -> InputError:
    cause = "describes responses, not people" if per_response else "is not a column of the log"
    return InputError(f"{name} {cause}. The person-level columns are: {some(present, 20)}.")


def _asked(wanted: Sequence[str], ids: list[str], others: dict[str, Any]) -> dict[str, str | None]:
    names = {plain_name(name): name for name in [*ids, *others]}
    return {x: x if x in others else names.get(plain_name(x)) for x in wanted}


def _settled(runs: list[Candidate], name: str, notes: list[str]) -> Coded | Places:
    """Each attempt's value, or else the first row at which one changes."""
    spellings: Counter[str] = Counter()
    for run in runs:
        spellings.update(run.spellings or {})
    merged = len(spellings) <= _MOST_SPELLINGS and all(run.spellings for run in runs)
    usual = _usual(spellings) if merged else {}
    if respelled := any(label != spelling for label, spelling in usual.items()):
        notes.append(f"Values of {name} that differ only in letter case count as one.")
    for run in runs:
        if changes := run.changes_beyond_case if merged else run.changes:
            return changes
    values = joined_text(run.values for run in runs if run.values is not None)
    return _one_spelling(values, usual) if respelled else values


def _usual(spellings: Counter[str]) -> dict[str, str]:
    """`north` and `North` are one group, which takes the commoner spelling."""
    folded = {label: unicodedata.normalize("NFKC", label).casefold() for label in spellings}
    ranked = sorted(spellings, key=lambda label: (spellings[label], label))
    commonest = {folded[label]: label for label in ranked}
    return {label: commonest[folded[label]] for label in spellings}


def _one_spelling(column: Coded, usual: dict[str, str]) -> Coded:
    return column.relabelled(pa.array([usual[x] for x in column.labels.to_pylist()], pa.string()))


def _per_attempt(column: Coded, starts: Ints, allow_gaps: bool) -> tuple[Ints, int | None]:
    """Each attempt's value, or else the first row that differs from the rest of its attempt."""
    empty = pc.index(column.labels, "").as_py() if allow_gaps else -1
    values = []
    for part, lengths in stretches(starts):
        codes = column.codes[part]
        codes = codes if empty < 0 else np.where(codes == empty, -1, codes)
        value = np.maximum.reduceat(codes, np.cumsum(lengths) - lengths)
        if (differs := (codes != np.repeat(value, lengths)) & (codes >= 0)).any():
            return value, part.start + int(differs.argmax())
        values.append(np.where(value < 0, empty, value))
    return np.concatenate(values), None


def _text(column: Coded) -> pd.Series:
    labels = pc.if_else(pc.equal(column.labels, ""), None, column.labels)
    return labels.cast(pa.large_string()).take(column.codes).to_pandas()


def _typed(column: Coded) -> Any:
    """Numbers if every cell is one. Codes such as `007`, or too long for a float, stay text."""
    if plain_numbers(column.first_labels(50))[1].any():
        return _text(column)
    column = column.trimmed()
    labels = column.labels
    decimal = "comma" if pc.any(pc.match_substring(labels, ",")).as_py() else "point"
    readings = [read_numbers(labels, x) for x in dict.fromkeys([decimal, "point"])]
    best = next((numbers for numbers, unread in readings if not unread.any()), None)
    if best is None or pc.any(pc.match_substring_regex(labels, r"^0\d|^\d{16,}$")).as_py():
        return _text(column)
    numbers = best[column.codes]
    whole = (np.abs(numbers) < 2**53).all() and (numbers == np.trunc(numbers)).all()
    return numbers.astype(np.int64) if whole else numbers
