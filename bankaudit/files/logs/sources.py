"""Every kind of input as one thing: column names, and jobs that each yield a block of rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import pandas as pd
import pyarrow as pa

from bankaudit.files.cells import as_arrow
from bankaudit.files.tables import with_index_as_column
from bankaudit.files.text import HEAD_ROWS

BLOCK_CELLS = 1 << 22


@dataclass(frozen=True, eq=False)
class Block:
    columns: dict[int, pa.Array]
    """By column number."""
    size: int
    short_rows: int = 0


Job = Callable[[], Block]
Wanted = Mapping[int, str | None]
"""Column number -> its role, which is a hint about its type."""


@dataclass(frozen=True, eq=False)
class Header:
    name: str
    names: list[str]
    head: dict[int, pa.Array]
    """The first few rows."""


@dataclass(frozen=True, eq=False)
class Source(Header):
    jobs: Callable[[Wanted], Iterator[Job]]
    """Jobs are drawn in order, and may then run on any thread."""
    first_row: int = 1
    delimiter: str | None = None


class RowFault(Exception):
    """A block knows only its own rows, so its reader adds the file's name and the row number."""

    def __init__(self, index: int, problem: str) -> None:
        self.index, self.problem = index, problem


def whole(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(values, pa.Array):
        return values
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()


def frame_source(frame: pd.DataFrame, name: str = "DataFrame") -> Source:
    frame = with_index_as_column(frame)
    series = [column for _, column in frame.items()]

    @cache
    def converted(column: int) -> pa.Array | pa.ChunkedArray:
        return as_arrow(series[column])

    def block(columns: dict[int, Any], first: int, size: int) -> Block:
        cells = {k: whole(values.slice(first, size)) for k, values in columns.items()}
        return Block(cells, min(size, len(frame) - first))

    def jobs(wanted: Wanted) -> Iterator[Job]:
        columns, size = {k: converted(k) for k in wanted}, max(BLOCK_CELLS // len(wanted), 4096)
        return (partial(block, columns, first, size) for first in range(0, len(frame), size))

    head = {k: whole(as_arrow(column.iloc[:HEAD_ROWS])) for k, column in enumerate(series)}
    return Source(name, list(map(_heading, frame.columns)), head, jobs)


def _heading(label: Any) -> str:
    if isinstance(label, tuple):  # a pivot of several values: ("time", "Q1") is `time.Q1`
        return ".".join(filter(None, map(str, label)))
    return "" if label == "Unnamed: 0" else str(label).strip()  # what pandas calls row names
