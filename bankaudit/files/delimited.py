"""CSV and its kin. Arrow finds the rows, and we check that no cell has swallowed any."""

import csv
import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bankaudit.errors import InputError
from bankaudit.files import limits
from bankaudit.files.sources import HEAD_ROWS, Block, Source, find_header
from bankaudit.files.text import lines_of, open_text

_SEPARATORS = "\t;|,"  # by preference: beside any of the others, commas are decimal commas
_BLOCK_BYTES = limits.LINE_BYTES
"""Arrow needs a row to fit in a block."""
_STRAY_QUOTE = (
    "a quotation mark opens a cell that runs on over the lines below, which would be lost. Close "
    "or remove the mark; for a log in which no cell is quoted, you can give --quotes literal."
)
_IF_MEANT = " If cells really hold such lines, give --quotes trusted."


def delimited_source(
    path: Path,
    expected: Collection[str],
    encoding: str | None,
    delimiter: str | None,
    header_row: int | None,
    quotes: str,
) -> Source:
    with open_text(path, encoding) as text:
        lines = list(islice(lines_of(text, path), 2 * HEAD_ROWS + (header_row or 0)))
        # Quoted text says nothing about the separator.
        sample = re.sub('"[^"]*"', "x", "".join(lines[(header_row or 1) - 1 :]))
        delimiter = delimiter or _sniff_delimiter(sample)
        spaced = 2 * sample.count(f"{delimiter} ") > sample.count(delimiter)
        dialect = _Dialect(path, encoding, delimiter, quotes, spaced)
        rows = dialect.split(chain(lines, lines_of(text, path)), 1, len(lines))
    number, names = find_header(rows, expected, header_row, path)
    full = [row for row in rows[number:] if len(row) == len(names)]
    head = {k: pa.array([row[k] for row in full], pa.string()) for k in range(len(names))}

    def blocks(wanted: Sequence[int]) -> Iterator[Block]:
        return dialect.blocks(wanted, len(names), number)

    return Source(str(path), names, head, blocks, number + 1, delimiter)


def _sniff_delimiter(text: str) -> str:
    lines = re.split("[\r\n]+", text, maxsplit=HEAD_ROWS)[:HEAD_ROWS]
    table = [line for line in lines if re.search(f"[{_SEPARATORS}]", line)]
    if not table:
        return " " if all(" " in line.strip() for line in lines[-3:] if line) else ","
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    # Later lines are clear of any title. If they too are uneven, the first line decides.
    for sample in (table[:9], table[len(table) // 2 :][:9], table[:1]):
        marks = "\n".join(re.sub(f"[^{_SEPARATORS}]+", "x", line) for line in sample)
        try:
            return sniffer.sniff(marks, _SEPARATORS).delimiter
        except csv.Error:
            continue
    return ","


@dataclass(frozen=True)
class _Dialect:
    path: Path
    encoding: str | None
    delimiter: str
    quotes: str
    spaced: bool
    """Whether the file puts a space after its separators."""

    def split(self, lines: Any, first_row: int, most: int) -> list[list[str]]:
        """Rows of any width, which Arrow does not give."""
        csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))
        reader = csv.reader(
            map(str.strip, lines) if self.delimiter == " " else lines,
            delimiter=self.delimiter,
            skipinitialspace=True,
            quoting=csv.QUOTE_NONE if self.quotes == "literal" else csv.QUOTE_MINIMAL,
        )
        rows: list[list[str]] = []
        try:
            rows.extend(islice(reader, most))
        except csv.Error:
            raise self._fault(first_row + len(rows), _STRAY_QUOTE) from None
        return rows

    def blocks(self, wanted: Sequence[int], width: int, header_row: int) -> Iterator[Block]:
        uneven: deque[Any] = deque()
        seen = 0
        try:
            for batch in self._batches(width, uneven):
                late: list[Any] = []
                while uneven and uneven[0].number <= seen + len(batch) + len(late) + 1:
                    late.append(uneven.popleft())
                short: list[int] = []
                if late:
                    rows = [self._evened(row, header_row, short) for row in late]
                    batch = _inserted(batch, rows, [row.number - seen - 1 for row in late])
                columns = [self._checked(cells, seen + 1, width) for cells in batch.columns]
                above, seen = max(header_row - seen, 0), seen + len(batch)
                if len(batch) > above:
                    yield Block({k: columns[k][above:] for k in wanted}, len(batch) - above, short)
        except pa.ArrowInvalid:  # no row ends within a whole block
            raise self._fault(seen + 1, f"the row is too long, or {_STRAY_QUOTE}") from None

    def _batches(self, width: int, uneven: deque[Any]) -> Iterator[pa.RecordBatch]:
        """The rows of this width. Any other is appended to `uneven`, with its number."""
        schema, size = pa.schema([(str(k), pa.string()) for k in range(width)]), 0

        def set_aside(row: Any) -> str:
            uneven.append(row)
            return "skip"

        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.delimiter,
            quote_char=self.quotes != "literal" and '"',
            newlines_in_values=True,
            ignore_empty_lines=False,  # they count in row numbers
            invalid_row_handler=set_aside,
        )
        converting = pyarrow.csv.ConvertOptions(column_types=schema, check_utf8=False)
        with open_text(self.path, self.encoding) as text:
            reading = pyarrow.csv.ReadOptions(
                use_threads=False,  # or rows would have no numbers
                block_size=_BLOCK_BYTES,
                column_names=schema.names,
                encoding=text.encoding,
            )
            for batch in pyarrow.csv.open_csv(text.buffer, reading, parsing, converting):
                size += batch.get_total_buffer_size()
                limits.refuse_past(limits.DECOMPRESSED_BYTES, size, "bytes of text", self.path)
                yield batch
        yield pa.RecordBatch.from_pylist([], schema)  # for uneven rows at the very end

    def _evened(self, row: Any, header_row: int, short: list[int]) -> list[str]:
        """At the header's width. A short row is padded, and its number is added to `short`."""
        width = row.expected_columns
        if row.number <= header_row and not re.search("[\r\n]", row.text):
            return [""] * width
        # A cell that is left open takes in the line end, and so is seen to run on.
        (cells,) = self.split([row.text + "\n"], row.number, 1)
        if len(cells) != width and row.number > header_row:
            if self.quotes == "checked" and re.search("[\r\n]", "".join(cells)):
                raise self._fault(row.number, _STRAY_QUOTE + _IF_MEANT)
            if any(cell.strip() for cell in cells[width:]):
                raise self._fault(
                    row.number,
                    f"{len(cells)} cells under a header of {width}. Put quotation marks around "
                    "any value that holds the separator, or check --delimiter and --header-row.",
                )
            if len(cells) < width and any(cell.strip() for cell in cells):
                short.append(row.number)
        return (cells + [""] * width)[:width]

    def _checked(self, cells: pa.Array, first_row: int, width: int) -> pa.Array:
        """A swallowed row leaves a line break and a row's separators in one cell. So can an
        essay, but most of its commas are followed by a space."""
        data = cells.buffers()[2].to_pybytes()
        if self.quotes == "checked" and (b"\n" in data or b"\r" in data):
            marks = pc.count_substring(cells, self.delimiter).to_numpy()
            in_prose = 0 if self.spaced else pc.count_substring(cells, f"{self.delimiter} ")
            unclosed = np.asarray(pc.match_substring_regex(cells, "[\r\n]$"))
            swallows = (2 * (marks - in_prose) >= width - 1) & (unclosed | (marks >= width - 1))
            if (swallows := swallows & pc.match_substring_regex(cells, "[\r\n]")).any():
                raise self._fault(first_row + int(swallows.argmax()), _STRAY_QUOTE + _IF_MEANT)
        if self.quotes != "literal" and b'"' in data:  # Arrow sees no quoting after a space
            bare = pc.replace_substring_regex(cells, '^ +"((?:[^"]|"")*)" *$', r"\1")
            cells = pc.if_else(pc.equal(bare, cells), cells, pc.replace_substring(bare, '""', '"'))
        return pc.utf8_ltrim(cells, " ") if self.spaced else cells

    def _fault(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, row {row}: {problem}")


def _inserted(batch: pa.RecordBatch, rows: list[list[str]], places: list[int]) -> pa.RecordBatch:
    added = pa.record_batch(list(zip(*rows, strict=True)), schema=batch.schema)
    new = np.arange(len(rows))
    order = np.insert(np.arange(len(batch)), places - new, len(batch) + new)
    return pa.Table.from_batches([batch, added]).take(order).combine_chunks().to_batches()[0]
