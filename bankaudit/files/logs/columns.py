"""Compact columns, built a block at a time.

Text is held as small integer codes into a list of distinct labels. All cleaning and checking is
then done on the labels, which are few, and never on the rows, which are many.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from bankaudit.files import limits
from bankaudit.files.cells import as_text, clean_text
from bankaudit.model.arrays import Bools, Ints

_STRIDE = 1 << 16
_SMALL_NUMBERS = 1024


def strides(size: int, least: int = 0) -> Iterator[slice]:
    """numpy widens indexes to 64 bits, so long columns are indexed a stretch at a time."""
    step = max(_STRIDE, least)
    return (slice(first, first + step) for first in range(0, size, step))


def look_up(table: NDArray[Any], codes: Ints) -> NDArray[Any]:
    small = table.dtype.kind == "i" and len(table) <= _SMALL_NUMBERS
    if small and (table == np.arange(len(table))).all():  # as for scores and positions
        return codes.astype(table.dtype)
    found = np.empty(len(codes), table.dtype)
    for part in strides(len(codes)):
        np.take(table, codes[part], out=found[part], mode="clip")
    return found


def tally(codes: Ints, size: int) -> Ints:
    counts = np.zeros(size, np.int64)
    for part in strides(len(codes), least=size):
        counts += np.bincount(codes[part], minlength=size)
    return counts


def _code_type(labels: int) -> type[np.signedinteger[Any]]:
    return np.int8 if labels <= 2**7 else np.int16 if labels <= 2**15 else np.int32


@cache
def _numerals(size: int) -> pa.Array:
    return as_text(np.arange(size))


def to_numpy(values: pa.Array) -> NDArray[Any]:
    return np.asarray(values.to_numpy(zero_copy_only=False))


@dataclass(frozen=True, eq=False)
class Coded:
    """A text column: row `i` holds `labels[codes[i]]`. An empty cell is the label ""."""

    codes: Ints
    labels: pa.Array

    @classmethod
    def of(cls, values: pa.Array) -> "Coded":
        if pa.types.is_integer(values.type) and len(values) and not values.null_count:
            numbers = values.to_numpy()
            if numbers.min() >= 0 and (top := int(numbers.max())) < _SMALL_NUMBERS:
                return cls(numbers.astype(_code_type(top + 1)), _numerals(top + 1))
        if pa.types.is_floating(values.type) and 2 * values.null_count > len(values):
            filled = cls.of(values.drop_null())  # a sparse matrix of scores
            codes = np.full(len(values), len(filled.labels), _code_type(len(filled.labels) + 1))
            codes[to_numpy(values.is_valid())] = filled.codes
            return cls(codes, pa.concat_arrays([filled.labels, pa.array([""])]))
        if not pa.types.is_dictionary(values.type):
            simple = pa.types.is_integer(values.type) or pa.types.is_float64(values.type)
            values = (values if simple else as_text(values)).dictionary_encode()
        codes, labels = values.indices, as_text(values.dictionary)
        if codes.null_count:
            codes = codes.cast(pa.int32()).fill_null(len(labels))
            labels = pa.concat_arrays([labels, pa.array([""])])
        return cls(to_numpy(codes), labels)

    @classmethod
    def repeated(cls, label: str, size: int) -> "Coded":
        return cls(np.zeros(size, np.int8), pa.array([label]))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Coded":
        return Coded(self.codes[rows], self.labels)

    def text(self, row: int) -> str:
        return str(self.labels[int(self.codes[row])].as_py())

    def relabelled(self, labels: pa.Array) -> "Coded":
        """With a new text for each label. Labels that become equal are merged."""
        if labels.equals(self.labels):
            return self
        merged = labels.dictionary_encode()
        if len(merged.dictionary) == len(labels):
            return Coded(self.codes, labels)
        codes = merged.indices.to_numpy().astype(self.codes.dtype)
        return Coded(look_up(codes, self.codes), merged.dictionary)

    def where(self, marked_labels: Any) -> Bools:
        """The rows that hold one of the marked labels."""
        marked = np.asarray(marked_labels)
        return look_up(marked, self.codes) if marked.any() else np.zeros(len(self), bool)

    def rows_of(self, marked_labels: Any) -> Ints:
        marked = np.asarray(marked_labels)
        return np.flatnonzero(self.where(marked) if marked.any() else [])

    def fill(self, values: NDArray[Any], of_labels: NDArray[Any]) -> None:
        """Set `values` in the rows whose label has one."""
        known = ~np.isnan(of_labels)
        for part in strides(len(self) if known.any() else 0):
            np.copyto(values[part], of_labels[self.codes[part]], where=known[self.codes[part]])

    def is_empty(self) -> Bools:
        return self.where(pc.equal(self.labels, ""))

    def counts(self) -> Ints:
        return tally(self.codes, len(self.labels))

    def used_labels(self) -> pa.Array:
        return self.labels.filter(self._used())

    def first_labels(self, most: int) -> pa.Array:
        """Distinct, in the order of the rows."""
        return self.labels.take(pd.unique(self.codes)[:most])

    def trimmed(self) -> "Coded":
        """With only the labels in use."""
        if (used := self._used()).all():
            return self
        codes = (np.cumsum(used) - 1).astype(self.codes.dtype)
        return Coded(look_up(codes, self.codes), self.labels.filter(used))

    def _used(self) -> Bools:
        used = np.zeros(len(self.labels), bool)
        for part in strides(len(self)):
            used[self.codes[part].astype(np.intp)] = True
        return used

    def to_arrow(self) -> pa.DictionaryArray:
        """With only the labels in use, and nulls for empty cells."""
        # A row group uses few of a long log's ids, and they lie together.
        low, high = (int(self.codes.min()), int(self.codes.max())) if len(self) else (0, -1)
        column = Coded(self.codes - low, self.labels[low : high + 1]).trimmed()
        empty = pc.index(column.labels, "").as_py()
        if empty < 0:
            return pa.DictionaryArray.from_arrays(
                column.codes.astype(np.int32), column.labels, safe=False
            )
        indexes = pa.array(
            column.codes.astype(np.int32) - (column.codes > empty), mask=column.codes == empty
        )
        labels = column.labels.filter(pc.not_equal(column.labels, ""))
        return pa.DictionaryArray.from_arrays(indexes, labels, safe=False)


class Growing:
    """An array that is appended to. The system extends a bytearray in place, with no copy."""

    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype, self._bytes = np.dtype(dtype), bytearray()

    def add(self, values: NDArray[Any]) -> None:
        self._bytes += np.ascontiguousarray(values, self.dtype).view(np.uint8).data

    def finish(self) -> NDArray[Any]:
        values, self._bytes = np.frombuffer(self._bytes, self.dtype), bytearray()
        return values


class GrowingText:
    """Blocks of `Coded` text, each with its own labels, merged into one."""

    def __init__(self) -> None:
        self._codes, self._labels = Growing(np.int8), pa.array([], pa.string())
        self._waiting: list[Coded] = []
        self._waiting_labels = self._bytes = 0

    @property
    def known(self) -> int:
        """At least this many distinct labels have been added."""
        return len(self._labels)

    def add(self, block: Coded) -> None:
        if self._bytes + (size := block.labels.nbytes) > limits.TEXT_BYTES:
            self._merge()
        self._bytes += size
        advice = "Leave out columns of free text, by naming the others with --keep-columns."
        limits.refuse_past(
            limits.TEXT_BYTES, self._bytes, "bytes of distinct text", "A column", advice
        )
        self._waiting.append(block)
        self._waiting_labels += len(block.labels)
        # Merging rereads the known labels, so it waits until there are more new ones than those.
        if self._waiting_labels >= 2 * len(self._labels):
            self._merge()

    def finish(self, clean: bool = True) -> Coded:
        self._merge()
        column = Coded(self._codes.finish(), self._labels)
        return column.relabelled(clean_text(column.labels)) if clean else column

    def _merge(self) -> None:
        if not self._waiting:
            return
        listed = pa.concat_arrays([self._labels, *(block.labels for block in self._waiting)])
        merged, first = listed.dictionary_encode(), len(self._labels)
        self._labels, kind = merged.dictionary, _code_type(len(merged.dictionary))
        if self._codes.dtype != kind:
            narrow, self._codes = self._codes.finish(), Growing(kind)
            for part in strides(len(narrow)):
                self._codes.add(narrow[part])
        codes = merged.indices.to_numpy().astype(kind)
        for block in self._waiting:
            self._codes.add(look_up(codes[first:], block.codes))
            first += len(block.labels)
        self._waiting, self._waiting_labels, self._bytes = [], 0, self._labels.nbytes


def joined_text(blocks: Iterable[Coded]) -> Coded:
    """Of text that is already clean."""
    text = GrowingText()
    for block in blocks:
        text.add(block)
    return text.finish(clean=False)
