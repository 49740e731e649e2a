"""The source of a typed table or data file.

Its samples are a `ColumnSlice`, unless code must make them row by row.
"""

from array import array
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, Protocol, runtime_checkable

import numpy as np

from typedata._collate.columns.rows import Indices, Rows, SampleIds, as_array
from typedata._collate.columns.table_values import ColumnSlice
from typedata._datasets.sources.indexed import RawReadable, TypedSource
from typedata._datasets.sources.source import Key
from typedata._datasets.tables.concat import Concatenated
from typedata._datasets.tables.table import Table
from typedata._schema.errors import SampleId


@runtime_checkable
class Tabular(RawReadable, Protocol):
    def _columns(self) -> Table | None: ...
    def _remark(self, index: int) -> str: ...


class TableSource(TypedSource):
    dataset: Tabular

    def is_columnar(self) -> bool:
        return self.dataset._columns() is not None

    def id_at(self, index: Key) -> SampleId:
        return SampleId(self.name, index, self.dataset._remark(index))

    def read(self, keys: Sequence[Key]) -> Rows:
        table = self.dataset._columns()
        if table is not None:
            rows = as_row_numbers(keys, len(table))
            if rows is None:  # negative, perhaps
                rows = as_row_numbers(self._indices(keys), len(table))
        if table is None or rows is None:
            read = super().read(keys)
        else:
            read = Rows(ColumnSlice(table, rows), SampleIds.in_dataset(self.name, Indices(rows)))
        read.ids.remarks = Remarks(self.dataset._remark, read.ids.indices)
        return read


class Remarks(Sequence[str]):
    """Where each of some rows lies in its files. Each text is made when an error needs it."""

    def __init__(self, remark: Callable[[Key], str], keys: Sequence[Key]) -> None:
        self._remark, self._keys = remark, keys

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, position: Any) -> Any:
        return self._remark(self._keys[position])


def as_row_numbers(keys: Sequence[Key], count: int) -> np.ndarray | None:
    """The keys as an array. `None` unless there are some, all integers in `range(count)`."""
    if type(keys) is Indices:
        rows = keys.array.astype(np.int64)  # a copy, so that no batch holds a whole epoch's
        if keys.bound <= count and len(rows):
            return rows
    elif type(keys) is range:
        rows = as_array(keys)
    else:
        try:
            rows = np.frombuffer(array("q", keys), np.int64)
        except (TypeError, OverflowError):
            return None
    unsigned = rows.view(np.uint64)  # in which a negative number is too large
    if not len(rows) or unsigned[unsigned.argmax()] >= count:
        return None
    return rows


def interleaved(parts: Sequence[Rows], order: np.ndarray) -> Rows:
    """The rows of several tables. `order` counts through all of them."""
    ids = [part.ids for part in parts]
    counts = [len(each.indices) for each in ids]
    owners = np.arange(len(parts)).repeat(counts)[order]
    starts = np.cumsum([0, *counts])
    names = np.array(list(chain.from_iterable(each.datasets for each in ids)), object)
    indices = np.concatenate([each.indices.array for each in ids])  # type: ignore[attr-defined]

    def remark(position: int) -> str:
        owner = owners[position]
        return ids[owner].remarks[order[position] - starts[owner]]

    sliced = ColumnSlice(Concatenated([part.samples for part in parts]), order)  # type: ignore[misc]
    remarks = Remarks(remark, range(len(order)))
    return Rows(sliced, SampleIds(names[order].tolist(), Indices(indices[order]), remarks))
