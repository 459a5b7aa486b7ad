"""Several inputs as one valid log: grouped into attempts, with one row per response."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.compute as pc

from bankaudit.errors import InputError
from bankaudit.files import limits
from bankaudit.files.cells import plain_name
from bankaudit.files.fingerprints import fingerprint
from bankaudit.files.logs import attempts, times
from bankaudit.files.logs.duplicates import check_positions, remove_duplicates
from bankaudit.files.logs.options import LogOptions
from bankaudit.files.logs.parse import parse
from bankaudit.files.logs.plan import Request
from bankaudit.files.logs.pseudonyms import pseudonymise
from bankaudit.files.logs.rows import Part, Rows, end_to_end
from bankaudit.files.logs.scores import read_key
from bankaudit.files.logs.timing_log import join_times
from bankaudit.model.arrays import Ints
from bankaudit.model.wording import some


def parse_all(
    given: list[Any], options: LogOptions, columns: Any = None, first_digest: str | None = None
) -> list[Rows]:
    """Each input and timing log on its own. `first_digest` is that of a store's first file."""
    several = len(given) + len(options.timing_log) > 1
    key = None if options.answer_key is None else read_key(options.answer_key)
    holds = "either" if len(given) > 1 or first_digest else "responses"
    request = Request(options, key, columns, holds, alone=not several)
    requests = [request] * len(given) + [replace(request, holds="times")] * len(options.timing_log)
    inputs = [*given, *options.timing_log]
    logs = list(map(parse, inputs, requests, _short_names(inputs)))
    for role, name in options.columns.items():
        found = (plain_name(log.parts[0].columns.get(role, "")) for log in logs)
        if name and role != "group" and plain_name(name) not in found:
            raise InputError(f"None of the files has a column {name!r} for the {role}.")
    _tell_numbered_people_apart(logs, first_digest)
    if options.pseudonym_key is not None:
        for log in logs:
            pseudonymise(log, options.pseudonym_key)
    return logs


def _tell_numbered_people_apart(logs: list[Rows], first_digest: str | None) -> None:
    """In files with no person ids, row 1 of one file is not the person in row 1 of another."""
    scored = [log.parts[0].fingerprint["sha256"] for log in logs if log.parts[0].holds != "times"]
    for log in logs:
        (part,), person = log.parts, log["person"]
        if "person" in part.columns:
            continue
        if part.holds == "times" and len(scored) != 1:
            raise InputError(f"The timing log {part.name} needs person ids.")
        digest = scored[0] if part.holds == "times" else part.fingerprint["sha256"]
        if digest != (first_digest or scored[0]):
            labels = pc.binary_join_element_wise(f"f{digest[:8]}", person.labels, "-")
            log.columns["person"] = person.relabelled(labels)


def _short_names(inputs: list[Any]) -> list[str]:
    """Notes get shared, so they name a file's folder only to tell it from a namesake."""
    paths = [
        Path(x).absolute() if isinstance(x, str | PathLike) else Path("DataFrame") for x in inputs
    ]
    names = [path.name for path in paths]
    names = [x.name if names.count(x.name) == 1 else str(Path(*x.parts[-2:])) for x in paths]
    return [x if names.count(x) == 1 else f"{x} (input {k + 1})" for k, x in enumerate(names)]


def fingerprints(parts: list[Part], options: LogOptions) -> list[dict[str, Any]]:
    """Of the inputs, and of the answer key, which shapes the scores as much as they do."""
    listed = [part.fingerprint for part in parts]
    if (key := options.answer_key) is not None:
        pairs = sorted((item, "|".join(sorted(right))) for item, right in read_key(key).items())
        listed.append(fingerprint(pd.DataFrame(pairs)) | {"name": "answer key"})
    return listed


def saved_settings(options: LogOptions) -> dict[str, Any]:
    """The options as a store records them, with the answer key's digest standing for it."""
    key = fingerprints([], options)
    return options.settings() | ({"answer_key": key[0]["sha256"]} if key else {})


def assemble(logs: list[Rows], options: LogOptions) -> tuple[Rows, Ints]:
    """The whole log, and where each attempt starts. A store, if there is one, comes first."""
    parts = [log.parts[0] for log in logs]
    timing = [log for log in logs if log.parts[0].holds == "times"]
    scored = [log for log in logs if log.parts[0].holds != "times"]
    if not scored:
        raise InputError(
            f"{some(part.name for part in parts)} has times but no scores. Give the response log "
            "too, or name the scores with --column response=NAME."
        )
    times.check_units_agree(parts)
    _check_attempts_agree(scored, options)
    rows = end_to_end(scored)
    if not len(rows):
        raise InputError(" ".join([f"{parts[-1].name} has no usable responses.", *rows.notes]))
    limits.refuse_past(limits.ROWS, sum(part.size for part in parts), "rows", "The log")
    limits.refuse_past(limits.ITEMS, len(rows["item"].labels), "items", "The log")
    if options.attempt_gap is not None:
        attempts.split_at_pauses(rows, options.attempt_gap)
    starts = attempts.group_attempts(rows)
    if len(parts) > 1 or parts[0].holds != "store":  # a store was checked as it was written
        _refuse_row_numbers_as_people(rows, starts, options)
        remove_duplicates(rows, starts, options)
        starts = starts if starts[-1] == len(rows) else attempts.attempt_starts(rows)
        check_positions(rows, starts)
    if timing:
        times_only = end_to_end(timing)
        rows.notes += times_only.notes
        join_times(rows, starts, times_only, options)
    for role in rows.blank_roles():
        del rows.columns[role]
    if "time" in rows and (len(parts) > 1 or parts[0].holds != "store"):
        stated = options.time_unit is not None or parts[0].holds == "store"
        times.check_within_attempts(rows, starts, stated)
    return rows, starts


def _check_attempts_agree(logs: list[Rows], options: LogOptions) -> None:
    """Otherwise a sitting that is in both files would count twice."""
    named = {"attempt" in log: log.parts[0].name for log in logs}
    if len(named) > 1 and options.attempt_label is None and options.attempt_gap is None:
        raise InputError(
            f"{named[True]} has attempts and {named[False]} has none, so their sittings cannot be "
            "matched. Give the file that lacks them an --attempt-label as you ingest it, or set "
            "the column aside with --column attempt="
        )


def _refuse_row_numbers_as_people(rows: Rows, starts: Ints, options: LogOptions) -> None:
    name = rows.parts[-1].columns.get("person", "")
    guessed = plain_name(name) == "id" and "person" not in options.columns
    if guessed and len(starts) - 1 == len(rows) >= 10:
        raise InputError(
            f"{rows.parts[-1].name}: {name} differs on every row, so it is not the person. "
            "Name the right column with --column person=NAME."
        )
