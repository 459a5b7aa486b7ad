"""One input, read and checked cell by cell. Checks that span rows or files come after."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from bankaudit.errors import InputError
from bankaudit.files import limits
from bankaudit.files.cells import is_blank, read_numbers
from bankaudit.files.fingerprints import fingerprint
from bankaudit.files.logs import scores, times
from bankaudit.files.logs.columns import Coded, Measures, look_up
from bankaudit.files.logs.dates import NotDates, read_dates
from bankaudit.files.logs.faults import Fault, settle_faults
from bankaudit.files.logs.formats import open_source
from bankaudit.files.logs.gather import gather
from bankaudit.files.logs.options import LogOptions
from bankaudit.files.logs.plan import Plan, Request, make_plan
from bankaudit.files.logs.roles import loosely_matched, unit_in_name
from bankaudit.files.logs.rows import NO_POSITION, NOT_REACHED, OMITTED, Rows
from bankaudit.files.logs.sources import Source
from bankaudit.model.arrays import Bools, Ints
from bankaudit.model.wording import count

_PRETEST = dict.fromkeys(["1", "true", "t", "yes", "y", "pretest"], True)
_PRETEST |= dict.fromkeys(["0", "false", "f", "no", "n", "operational", "", "na"], False)


def parse(given: Any, request: Request, name: str) -> Rows:
    """A file or DataFrame as valid rows, with the rest entered in its account."""
    source = replace(open_source(given, request.options), name=name)
    with ThreadPoolExecutor(1) as background:
        plan = make_plan(source, request)
        digest = background.submit(fingerprint, given)
        rows = _parse_source(source, plan, request)
        rows.parts[0].fingerprint = digest.result()
    return rows


def _parse_source(source: Source, plan: Plan, request: Request) -> Rows:
    options = request.options
    rows = gather(source, plan, options)
    (part,) = rows.parts
    part.holds, part.columns = plan.holds, {x: source.names[k] for x, k in plan.roles.items()}
    if loose := loosely_matched(part.columns, options):
        rows.notes.append(
            f"Columns of {part.name} were taken as: {', '.join(loose)}. To change one, give "
            "--column ROLE=NAME."
        )
    dropped, faults = _not_rows(rows), _read_ids(rows)
    if plan.holds != "times":
        faults += _read_outcomes(rows, plan, request, dropped)
    faults += _read_positions(rows) + _read_pretest(rows)
    faults += _read_times(rows, source, options) + _read_timestamps(rows, options)
    settle_faults(rows, faults, dropped, options.invalid)
    rows.keep(~dropped)
    if "time" in rows:
        times.drop_impossible(rows)
        part.median_time = times.median_time(rows["time"])
        stated = options.time_unit or unit_in_name(part.columns.get("time", ""))
        times.check_unit(part, bool(stated), rows.notes)
    if options.attempt_label is not None or options.attempt_gap is not None:
        if "attempt" in rows:
            raise InputError(
                f"{part.name} already has an attempt column, {part.columns['attempt']}. To set it "
                "aside in favour of --attempt-label or --attempt-gap, give --column attempt="
            )
        if options.attempt_label is not None:
            rows.columns["attempt"] = Coded.repeated(options.attempt_label, len(rows))
    return rows


def _not_rows(rows: Rows) -> Bools:
    """Empty rows, and the header again where files were pasted together."""
    (part,), item = rows.parts, rows["item"]
    empty = item.is_empty()
    if empty.any():
        for role in rows.columns.keys() & {"person", "response", "option"}:
            empty &= rows[role].is_empty()
        part.empty_rows = part.uncounted = int(empty.sum())
    if "item" in part.columns and (again := _holds(item, part.columns["item"])).any():
        again &= _holds(rows["person"], part.columns["person"])
        rows.note_rejected(np.flatnonzero(again), "the header repeated")
        empty |= again
    return empty


def _holds(column: Coded, label: str) -> Bools:
    return column.where(pc.equal(column.labels, label))


def _marked_rows(column: Coded, marked_labels: Any) -> Ints:
    marked = np.asarray(marked_labels)
    return np.flatnonzero(column.where(marked)) if marked.any() else np.zeros(0, int)


def _read_ids(rows: Rows) -> list[Fault]:
    faults = []
    for role in ("person", "item", "attempt"):
        if role not in rows:
            continue
        column = rows.columns[role] = _without_point(rows[role])
        labels, where = column.labels, f"The {role} column of {rows.parts[0].name}"
        longest = pc.max(pc.utf8_length(labels)).as_py()
        limits.refuse_past(limits.ID_CHARACTERS, longest, "characters in an id", where)
        if role == "attempt" and not longest:
            continue
        blank = _marked_rows(column, pc.equal(labels, ""))
        faults.append(Fault(f"no {role} id", blank, "Fill it in, or delete the row."))
        broken = pc.or_(pc.match_substring(labels, "\n"), pc.match_substring(labels, "\r"))
        remedy = "Look for a stray quotation mark."
        faults.append(Fault(f"a line break in the {role} id", _marked_rows(column, broken), remedy))
    return faults


def _without_point(column: Coded) -> Coded:
    """Numbers that went through a float column: if every one ends in `.0`, none did at first."""
    labels = column.labels
    if not pc.any(pc.ends_with(labels, ".0")).as_py():
        return column
    if not pc.all(pc.match_substring_regex(labels, r"^(\d+\.0)?$")).as_py():
        return column
    return column.relabelled(pc.replace_substring_regex(labels, r"^(\d+)\.0$", r"\1"))


def _read_outcomes(rows: Rows, plan: Plan, request: Request, dropped: Bools) -> list[Fault]:
    options, key = request.options, request.key
    outcome = rows.columns["outcome"] = scores.outcomes(rows.columns, options, key, rows.notes)
    response, status = rows.columns.pop("response", None), rows.columns.pop("status", None)
    if "option" in rows:
        option = _without_point(rows["option"])
        absent = scores.meanings(option.labels, options, raw=True) == scores.BLANK
        rows.columns["option"] = option.relabelled(pc.if_else(absent, "", option.labels))
    odd = np.flatnonzero(outcome > NOT_REACHED)
    odd = odd[~dropped[odd]]
    nameless = rows["item"][odd].is_empty() | rows["person"][odd].is_empty()

    def having(meaning: int) -> Ints:
        return odd[(outcome[odd] == meaning) & ~nameless]

    blank = options.blank or ("omitted" if key and not plan.wide else "not_presented")
    if blank != "not_presented":
        outcome[having(scores.BLANK)] = OMITTED if blank == "omitted" else NOT_REACHED
    for meaning, reason in ((scores.BLANK, "no score"), (scores.NOT_PRESENTED, "not presented")):
        if len(found := having(meaning)):
            dropped[found] = True
            rows.note_rejected(found, reason)
            named = rows["item"][found]
            rows.idle_items.update(named.labels.filter(named.counts() > 0).to_pylist())
            rows.notes.append(
                f"{count(len(found), 'row')} with no score count as not presented, and are left "
                f"out: {rows.where(found, 3)}. If they are omits, give --blank omitted."
                if meaning == scores.BLANK
                else f"Left out {count(len(found), 'row')} coded as not presented."
            )
    declare = (
        "Scores are 0 or 1. Say what other codes mean with --omitted-codes, --not-reached-codes, "
        "--missing-codes, --right-codes or --wrong-codes, or score raw answers with --answer-key."
    )
    statuses = (
        "A status is answered, omitted, not_reached or not_presented. If the column is about "
        "something else, give --column status="
    )
    unkeyed = "Add the items to the answer key."
    return [
        Fault("an undeclared score code", having(scores.UNDECLARED), declare, response),
        Fault("an item that has no key", having(scores.NO_KEY), unkeyed, rows["item"]),
        Fault("an unknown status", having(scores.BAD_STATUS), statuses, status),
        Fault(
            "a right answer but a status of not answered",
            having(scores.CONTRADICTED),
            "Correct the score or the status.",
            status,
        ),
    ]


def _read_positions(rows: Rows) -> list[Fault]:
    if "position" not in rows:
        return []
    cells = rows["position"]
    numbers, _ = read_numbers(pc.replace_substring(cells.labels, ",", "."))
    usable = (numbers >= 0) & (numbers < NO_POSITION) & (numbers == np.trunc(numbers))
    positions = np.where(usable, numbers, NO_POSITION).astype(np.int32)
    rows.columns["position"] = look_up(positions, cells.codes)
    bad = _marked_rows(cells, ~usable & ~is_blank(cells.labels))
    remedy = "Correct it, or do without positions by giving --column position="
    return [Fault("a position that is not a whole number from 0", bad, remedy, cells, True)]


def _read_pretest(rows: Rows) -> list[Fault]:
    if "pretest" not in rows:
        return []
    cells = rows["pretest"]
    flags = [_PRETEST.get(scores.canonical(label)) for label in cells.labels.to_pylist()]
    rows.columns["pretest"] = cells.where(np.array([bool(flag) for flag in flags]))
    bad = _marked_rows(cells, [flag is None for flag in flags])
    remedy = "If the column is about something else, give --column pretest="
    return [Fault("a pretest mark other than 0 or 1", bad, remedy, cells, True)]


def _read_times(rows: Rows, source: Source, options: LogOptions) -> list[Fault]:
    if "time" not in rows:
        return []
    cells, name = rows["time"], rows.parts[0].columns.get("time", "NAME")
    unit = options.time_unit or unit_in_name(name)
    seconds, unread = times.read_seconds(cells, unit, options, source.delimiter, source.name)
    rows.columns["time"] = seconds
    remedy = (
        f"A time is the number of seconds spent on the item. If the column holds dates, give "
        f"--column timestamp={name}; to do without times, --column time="
    )
    return _unread(cells, unread, "a time that is not a number", remedy)


def _read_timestamps(rows: Rows, options: LogOptions) -> list[Fault]:
    if "timestamp" not in rows:
        return []
    cells, (part,) = rows.columns.pop("timestamp"), rows.parts
    try:
        moments = read_dates(cells.text.labels, options.date_order, part.name)
    except NotDates:
        name = part.columns["timestamp"]
        rows.notes.append(f"The numbers in {name} of {part.name} are not dates, and are not used.")
        return []
    rows.columns["timestamp"] = cells.filled(moments)
    remedy = "Write it as 2026-03-31 14:05:00, or do without dates by giving --column timestamp="
    unread = np.isnat(moments) & ~is_blank(cells.text.labels)
    return _unread(cells, unread, "a timestamp that is not a date", remedy)


def _unread(cells: Measures, unread: Bools, problem: str, remedy: str) -> list[Fault]:
    if not unread.any():
        return []
    codes = cells.filled(np.arange(len(unread)), np.zeros(len(cells.values), np.int32))
    return [Fault(problem, cells.rows_of(unread), remedy, Coded(codes, cells.text.labels), True)]
