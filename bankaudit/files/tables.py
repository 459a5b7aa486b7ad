"""Small tables, such as banks, loadings and keys, read whole as text cells."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from bankaudit.errors import InputError
from bankaudit.files import limits
from bankaudit.files.cells import as_text, clean_text
from bankaudit.files.parquet import reading_parquet
from bankaudit.files.text import (
    ends_inside_quotes,
    existing_file,
    extension,
    find_header,
    read_text,
    sniff_delimiter,
    split_rows,
)
from bankaudit.files.workbooks import STATISTICAL, WORKBOOKS, sheet_rows, statistical_frame

PARQUET = (".parquet", ".pq")


def read_table(
    source: Any,
    expected: Collection[str] = (),
    *,
    sheet: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """A file or DataFrame as trimmed text cells, with "" where a cell is empty.

    The index holds each row's number in the source, and `attrs["name"]` the source's name. Empty
    rows, empty unnamed columns and anything above the header are dropped; `expected` column names
    help to find the header. Row names, as R and pandas write them, are a column named "".
    """
    if isinstance(source, pd.DataFrame):
        return _tidy(*_frame_cells(source), first_row=1, name="DataFrame")
    path = existing_file(source)
    kind = extension(path)
    if kind in PARQUET or kind in STATISTICAL:
        frame = statistical_frame(path) if kind in STATISTICAL else _parquet_frame(path)
        return _tidy(*_frame_cells(frame), first_row=1, name=str(path))
    if kind in WORKBOOKS:
        rows = sheet_rows(path, sheet)
    else:
        text = read_text(path, encoding)
        if (opened := ends_inside_quotes(data := text.encode())) is not None:
            line = len(data[: opened + 1].splitlines())
            raise InputError(f"{path}, row {line}: a quotation mark is opened and never closed.")
        rows = list(split_rows(text, sniff_delimiter(text), path))
    if not any(cell.strip() for row in rows for cell in row):
        raise InputError(f"{path} is empty.")
    top = find_header(rows, expected)
    names = headings(rows[top], rows[top + 1 :])
    limits.refuse_past(limits.COLUMNS, len(names), "columns", path)
    body = even_rows(rows[top + 1 :], len(names), top + 2, path)
    columns = [pa.array([row[k] for row in body], pa.string()) for k in range(len(names))]
    return _tidy(names, columns, top + 2, str(path))


def headings(header: Sequence[str], body: Sequence[Sequence[str]]) -> list[str]:
    """The column names, with "" first where R has left the row names without a heading."""
    names: list[str] = clean_text(pa.array(header, pa.string())).to_pylist()
    rows = [row for row in body[:50] if any(row)]
    longer = rows and all(len(row) == len(names) + 1 for row in rows)
    return ["", *names] if longer and any(row[-1].strip() for row in rows) else names


def even_rows(rows: list[list[str]], width: int, first_row: int, where: object) -> list[list[str]]:
    """Every row at the header's width. Short rows are padded; a cell past the end is an error."""
    for index, row in enumerate(rows):
        if len(row) != width:
            if any(cell.strip() for cell in row[width:]):
                raise InputError(
                    f"{where}, row {first_row + index}: {len(row)} cells under a header of "
                    f"{width}. Put quotation marks around any value that holds the separator."
                )
            rows[index] = (row + [""] * width)[:width]
    return rows


def with_index_as_column(frame: pd.DataFrame) -> pd.DataFrame:
    """A named or text index holds ids, so it becomes a column. Row numbers do not."""
    named = any(name is not None for name in frame.index.names)
    if named and not set(frame.index.names) <= set(frame.columns):
        return frame.reset_index(allow_duplicates=True)
    if named or pd.api.types.is_integer_dtype(frame.index) or frame.index.nlevels > 1:
        return frame
    return frame.reset_index(names="", allow_duplicates=True)


def _parquet_frame(path: Path) -> pd.DataFrame:
    with reading_parquet(path):
        return pd.read_parquet(path)


def _frame_cells(frame: pd.DataFrame) -> tuple[list[str], list[pa.Array]]:
    frame = with_index_as_column(frame)
    return [str(name).strip() for name in frame.columns], [as_text(x) for _, x in frame.items()]


def _tidy(names: list[str], columns: list[pa.Array], first_row: int, name: str) -> pd.DataFrame:
    table = pd.DataFrame(
        {k: pd.Series(clean_text(x).to_pylist(), dtype=object) for k, x in enumerate(columns)}
    )
    table.index = pd.RangeIndex(first_row, first_row + len(table), name="row")
    filled = (table != "").to_numpy(bool)
    used = filled.any(axis=0) | [bool(heading) for heading in names]
    table = table.set_axis(names, axis=1).loc[filled.any(axis=1), used]
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        what = f"named {twice!r}" if twice else "with no name"
        raise InputError(f"{name} has two columns {what}. Rename or remove one.")
    table.attrs["name"] = name
    return table
