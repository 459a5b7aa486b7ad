"""One pass over a source: blocks are parsed on several threads and appended to compact columns."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from bankaudit import progress
from bankaudit.engine.workers import thread_count
from bankaudit.errors import InputError
from bankaudit.files import limits
from bankaudit.files.cells import as_text, clean_text, read_numbers
from bankaudit.files.logs.columns import Coded, Growing, GrowingMeasures, GrowingText, to_numpy
from bankaudit.files.logs.options import SECONDS_PER, LogOptions
from bankaudit.files.logs.plan import Plan
from bankaudit.files.logs.rows import Part, Rows
from bankaudit.files.logs.sources import Block, RowFault, Source
from bankaudit.files.logs.wide import melt
from bankaudit.model.arrays import Ints
from bankaudit.model.wording import count, some

Task = TypeVar("Task")
Result = TypeVar("Result")

_MEASURES = {"time": "float32", "timestamp": "datetime64[s]"}


@dataclass(frozen=True, eq=False)
class _Piece:
    """A block in long form."""

    columns: dict[str, Any]
    others: dict[str, Coded]
    source_rows: int
    short_rows: int
    row: Ints | None = None
    """For a wide block, the row that each cell came from."""
    copies: Ints | None = None
    """For patterns, how many people each row stands for."""


def gather(source: Source, plan: Plan, options: LogOptions) -> Rows:
    """The source's cells by role: `Measures` for times and timestamps, else `Coded` text."""
    wanted: dict[int, str | None] = dict.fromkeys(plan.wide.columns if plan.wide else (), "cell")
    wanted |= {k: role for role, k in plan.roles.items()} | dict.fromkeys(plan.others.values())
    columns: dict[str, Any] = {}
    others = {name: GrowingText() for name in plan.others}
    numbers, seen, size, short, people = Growing(np.int32), 0, 0, 0, 0
    try:
        with progress.task(f"Reading {source.name}") as advance:
            for piece in streamed(lambda job: _piece(job(), plan, options), source.jobs(wanted)):
                if piece.row is not None:
                    piece, people = _with_people(piece, people, size, source.name)
                    numbers.add(source.first_row + seen + np.asarray(piece.row))
                for role, values in piece.columns.items():
                    if role not in columns:
                        kind = _MEASURES.get(role)
                        columns[role] = GrowingMeasures(kind) if kind else GrowingText()
                    columns[role].add(values)
                for name, values in piece.others.items():
                    others[name].add(values)
                seen, short = seen + piece.source_rows, short + piece.short_rows
                size += len(piece.columns["item"])
                limits.refuse_past(limits.ROWS, size, "rows", source.name)
                limits.refuse_past(limits.ITEMS, columns["item"].known, "items", source.name, _SWAP)
                advance(piece.source_rows)
    except RowFault as fault:
        row = source.first_row + seen + fault.index
        raise InputError(f"{source.name}, row {row}: {fault.problem}") from None
    if not size:
        raise InputError(f"{source.name} has a header but no responses.")
    part = Part(source.name, size, source.first_row, numbers.finish() if plan.wide else None)
    rows = Rows(
        {role: column.finish() for role, column in columns.items()},
        {name: column.finish() for name, column in others.items()},
        [part],
        varying=plan.varying,
    )
    pa.default_memory_pool().release_unused()
    limits.refuse_past(limits.ITEMS, len(rows["item"].labels), "items", source.name, _SWAP)
    if short:
        rows.notes.append(
            f"{source.name} has {count(short, 'row')} with fewer cells than the header. The "
            "missing cells were read as empty; check that the file was not cut short."
        )
    if plan.wide:
        _describe_wide(rows, plan, seen)
    return rows


_SWAP = "Check that the item column is the right one."


def streamed(
    work: Callable[[Task], Result], jobs: Iterator[Task], ahead: int = 2
) -> Iterator[Result]:
    """`map` on threads, each only `ahead` jobs ahead, so that a file is never all in memory."""
    threads = min(thread_count(), 8)
    if threads == 1:
        yield from map(work, jobs)
        return
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for job in jobs:
            running.append(pool.submit(work, job))
            if len(running) > ahead * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def _piece(block: Block, plan: Plan, options: LogOptions) -> _Piece:
    columns = {role: _compact(role, block.columns[k], options) for role, k in plan.roles.items()}
    others = {name: Coded.of(block.columns[k]) for name, k in plan.others.items()}
    if plan.wide is None:
        return _Piece(columns, others, block.size, block.short_rows)
    row, cells = melt(block, plan.wide, options)
    copies = _frequencies(columns.pop("frequency"), row) if "frequency" in columns else None
    columns = {role: values[row] for role, values in columns.items()} | cells
    others = {name: values[row] for name, values in others.items()}
    return _Piece(columns, others, block.size, block.short_rows, row, copies)


def _compact(role: str, values: pa.Array, options: LogOptions) -> Any:
    kind = values.type
    if role == "timestamp" and (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
        return to_numpy(values).astype("datetime64[s]")
    if role == "time" and pa.types.is_duration(kind):
        seconds = to_numpy(values) / np.timedelta64(1, "s")
        return (seconds / SECONDS_PER[options.time_unit or "s"]).astype(np.float32)
    if role == "time" and (pa.types.is_floating(kind) or pa.types.is_integer(kind)):
        with np.errstate(over="ignore"):
            return to_numpy(values).astype(np.float32)
    return Coded.of(values)


def _frequencies(cells: Coded, filled_rows: Ints) -> Ints:
    numbers = read_numbers(clean_text(cells.labels))[0][cells.codes]
    usable = (numbers >= 0) & (numbers == np.trunc(numbers))
    if len(bad := filled_rows[~usable[filled_rows]]):
        shown = cells.text(bad[0])[:40]
        raise RowFault(int(bad[0]), f"the frequency {shown!r} is not a whole number of people.")
    return np.where(usable, np.minimum(numbers, limits.ROWS + 1), 0).astype(np.int64)


def _with_people(piece: _Piece, people: int, size: int, name: str) -> tuple[_Piece, int]:
    """Number the people of a file that has no ids, repeating each pattern by its frequency."""
    if "person" in piece.columns or piece.row is None:
        return piece, people
    cells = np.bincount(piece.row, minlength=piece.source_rows)
    copies = (cells > 0) * (1 if piece.copies is None else piece.copies)
    limits.refuse_past(limits.ROWS, size + cells.astype(float) @ copies, "rows", name)
    pattern = np.repeat(np.arange(len(cells)), copies)
    person = np.repeat(np.arange(len(pattern)), cells[pattern])
    shift = np.cumsum(cells)[pattern] - np.cumsum(cells[pattern])
    cell = np.arange(len(person)) + shift[person]
    columns = {role: values[cell] for role, values in piece.columns.items()}
    columns["person"] = Coded(person, as_text(people + 1 + np.arange(len(pattern))))
    others = {label: values[cell] for label, values in piece.others.items()}
    repeated = _Piece(columns, others, piece.source_rows, piece.short_rows, piece.row[cell])
    return repeated, people + len(pattern)


def _describe_wide(rows: Rows, plan: Plan, source_rows: int) -> None:
    (part,), item = rows.parts, rows["item"]
    assert plan.wide is not None and part.row_numbers is not None
    items = plan.wide.items
    said = f"{part.name} was read as wide, with {count(len(items), 'item')} ({items[0]} to "
    said += f"{items[-1]})"
    said += f" and these columns about the person: {some(plan.others)}" if plan.others else ""
    said += "." if "person" in plan.roles else ". It has no person ids, so people were numbered."
    rows.notes.append(said + " If that is wrong, give --item-columns." * plan.wide.guessed)
    filled = np.zeros(source_rows, bool)
    filled[part.row_numbers - part.first_row] = True
    if "frequency" not in plan.roles and len(empty := np.flatnonzero(~filled)):
        part.empty_rows = len(empty)
        rows.notes.append(
            f"{part.name} has {count(len(empty), 'empty row')}, with no responses: "
            f"row {some(empty + part.first_row)}."
        )
    if idle := item.labels.filter(item.counts() == 0).to_pylist():
        rows.idle_items.update(idle)
        rows.notes.append(
            f"{part.name} has {count(len(idle), 'empty item column')}, with no responses: "
            f"{some(idle)}."
        )
    cells = int(filled.sum()) * len(items)
    if cells > part.size and "frequency" not in plan.roles and plan.holds != "times":
        rows.notes.append(
            f"{count(cells - part.size, 'blank cell')} ({1 - part.size / cells:.0%}) of "
            f"{part.name} count as not presented. If they are omits, give --blank omitted."
        )
