"""Opening a log, by the ending of its name: Parquet, JSON Lines, a workbook, or delimited text."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bankaudit.errors import InputError
from bankaudit.files import limits
from bankaudit.files.cells import as_arrow, as_text
from bankaudit.files.logs.delimited import block_of_rows, delimited_source, header_index
from bankaudit.files.logs.options import LogOptions
from bankaudit.files.logs.sources import (
    BLOCK_CELLS,
    Block,
    Job,
    RowFault,
    Source,
    Wanted,
    frame_source,
    whole,
)
from bankaudit.files.parquet import parquet_reader, reading_parquet
from bankaudit.files.tables import PARQUET, headings
from bankaudit.files.text import HEAD_ROWS, existing_file, extension, text_blocks
from bankaudit.files.workbooks import STATISTICAL, WORKBOOKS, sheet_rows, statistical_frame


def open_source(given: Any, options: LogOptions) -> Source:
    if isinstance(given, pd.DataFrame):
        source = frame_source(given)
    elif (kind := extension(path := existing_file(given))) in PARQUET:
        source = _parquet_source(path)
    elif kind in (".jsonl", ".ndjson", ".json"):
        source = _json_source(path, options)
    elif kind in WORKBOOKS:
        source = _workbook_source(path, options)
    elif kind in STATISTICAL:
        source = frame_source(statistical_frame(path), str(path))
    else:
        source = delimited_source(path, options)
    if not source.names:
        raise InputError(f"{source.name} is empty.")
    limits.refuse_past(limits.COLUMNS, len(source.names), "columns", source.name)
    return source


def _parquet_source(path: Path) -> Source:
    with reading_parquet(path):
        handle = pa.OSFile(str(path))  # one handle, in case a writer replaces the file meanwhile
        plain = parquet_reader(handle, None, [])
        text = [x.name for x in plain.schema_arrow if x.type in (pa.string(), pa.large_string())]
        file = parquet_reader(handle, plain.metadata, text)
    limits.refuse_past(limits.ROWS, file.metadata.num_rows, "rows", path)
    names = file.schema_arrow.names

    def blocks(wanted: list[int], size: int) -> Iterator[Block]:
        with reading_parquet(path):
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(size, [group], [names[k] for k in wanted]):
                    yield Block({k: batch.column(names[k]) for k in wanted}, batch.num_rows)

    def jobs(wanted: Wanted) -> Iterator[Job]:
        size = max(2 * BLOCK_CELLS // len(wanted), 4096)
        return (partial(_ready, block) for block in blocks(list(wanted), size))

    every = list(range(len(names)))
    head = next(blocks(every, HEAD_ROWS), Block(dict.fromkeys(every, pa.array([], pa.string())), 0))
    shown = ["" if label == "__index_level_0__" else label.strip() for label in names]
    return Source(str(path), shown, head.columns, jobs)


def _ready(block: Block) -> Block:
    return block


def _workbook_source(path: Path, options: LogOptions) -> Source:
    rows = sheet_rows(path, options.sheet)
    top = header_index(rows, options, path)
    names, body = headings(rows[top], []), rows[top + 1 :]
    head = block_of_rows(body[:HEAD_ROWS], len(names), range(len(names))).columns

    def jobs(wanted: Wanted) -> Iterator[Job]:
        yield partial(block_of_rows, body, len(names), wanted)

    return Source(str(path), names, head, jobs, top + 2)


def _json_source(path: Path, options: LogOptions) -> Source:
    """Any line may bring a new field, so a first pass gathers the names."""
    first, lines, names = None, 0, dict[str, None]()
    for text in text_blocks(path, options.encoding):
        try:
            table = _json_table(text)
        except RowFault as fault:
            raise InputError(f"{path}, row {lines + fault.index + 1}: {fault.problem}") from None
        first = table if first is None else first
        lines += table.num_rows
        names |= dict.fromkeys(table.column_names)
        limits.refuse_past(limits.COLUMNS, len(names), "columns", path)
    if first is None or not names:
        raise InputError(f"{path} is empty.")
    listed = list(names)

    def block(table: pa.Table, wanted: Any) -> Block:
        blank, present = as_text(pa.nulls(table.num_rows)), set(table.column_names)
        columns = {k: whole(table[listed[k]]) if listed[k] in present else blank for k in wanted}
        return Block(columns, table.num_rows)

    def parse(text: bytes, wanted: Wanted) -> Block:
        return block(_json_table(text), wanted)

    def jobs(wanted: Wanted) -> Iterator[Job]:
        return (partial(parse, text, wanted) for text in text_blocks(path, options.encoding))

    head = block(first.slice(0, HEAD_ROWS), range(len(listed))).columns
    return Source(str(path), [name.strip() for name in listed], head, jobs)


def _json_table(text: bytes) -> pa.Table:
    """A row per line. Arrow is quick, but refuses a field whose type varies."""
    import pyarrow.json

    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
    try:
        # Arrow crashes on a first line that is not an object, and on deep nesting.
        if text.startswith(b"{") and b"[" not in text and text.count(b"{") == text.count(b"\n"):
            table = pyarrow.json.read_json(pa.BufferReader(text), reading)
            dated = [(x.name, pa.string()) for x in table.schema if pa.types.is_timestamp(x.type)]
            if dated:  # an id may look like a date, and must stay as it was written
                parsing = pyarrow.json.ParseOptions(explicit_schema=pa.schema(dated))
                table = pyarrow.json.read_json(pa.BufferReader(text), reading, parsing)
            table.validate(full=True)
            if table.num_rows == text.count(b"\n") and not any(map(_lost_digits, table.columns)):
                return table
    except (pa.ArrowInvalid, UnicodeError):
        pass
    records = [_record(line, index) for index, line in enumerate(text.splitlines())]
    names = dict.fromkeys(name for record in records for name in record)
    return pa.table({name: as_arrow([record.get(name) for record in records]) for name in names})


def _lost_digits(column: pa.ChunkedArray) -> bool:
    """Arrow reads a number past 64 bits as a float, which would merge long numeric ids."""
    return pa.types.is_floating(column.type) and (pc.max(column).as_py() or 0) > 2**53


def _record(line: bytes, index: int) -> dict[str, Any]:
    try:
        record = json.loads(line.strip() or b"{}")
        "".join(record).encode()  # Arrow cannot name a column with half a surrogate pair
    except (ValueError, TypeError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise RowFault(index, 'JSON Lines needs an object on each line, as in {"person": "p1"}.')
    return {name: str(x) if isinstance(x, list | dict) else x for name, x in record.items()}
