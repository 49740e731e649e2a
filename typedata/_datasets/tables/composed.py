"""An untyped `Subset` or `ConcatDataset` of tables is a table too."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from operator import is_
from typing import Any

import numpy as np
from torch.utils.data import Subset

from typedata._collate.columns.rows import Indices
from typedata._collate.columns.table_values import ColumnSlice
from typedata._datasets.composites import parts_of, picked, place_in_concat, shares_of
from typedata._datasets.tables.concat import Concatenated, form_of
from typedata._datasets.tables.table import Table


class _Composed(Table):
    def __init__(self, dataset: Any, tables: Sequence[Table]) -> None:
        super().__init__(tables[0].keys, len(dataset))
        self._dataset, self.parts, self._datasets = dataset, tables, list(parts_of(dataset))
        self.positional = tables[0].positional

    def is_current(self) -> bool:
        now = parts_of(self._dataset)
        same = len(now) == len(self._datasets) and all(map(is_, now, self._datasets))
        return same and len(self._dataset) == self.length and super().is_current()


class SubsetTable(_Composed):
    _last: tuple[np.ndarray, np.ndarray] | None = None

    @cached_property
    def _has_bad_index(self) -> bool:
        try:
            self._inner_rows(np.arange(self.length))
        except Exception:
            return True
        return False

    @cached_property
    def rowwise_keys(self) -> frozenset[str]:
        if self._has_bad_index:  # read by column, it would fail every sample of its batch
            return frozenset(self.keys)
        return super().rowwise_keys

    def column_slice(self, key: str, rows: np.ndarray) -> ColumnSlice:
        last = self._last
        if last is None or last[0] is not rows:
            last = self._last = rows, self._inner_rows(rows)
        return self.parts[0].column_slice(key, last[1])

    def _inner_rows(self, rows: np.ndarray) -> np.ndarray:
        indices, table = self._dataset.indices, self.parts[0]
        chosen = picked(indices, Indices(rows, self.length))
        inner, count = np.asarray(chosen), len(table)
        is_plain = inner.dtype.kind == "i" and inner.ndim == 1 and len(inner)
        if is_plain and -count <= inner.min() <= inner.max() < count:
            return inner.astype(np.int64) % count
        return np.array(list(map(table.row_number, chosen)), np.int64)

    def row_number(self, index: Any) -> int:
        number = super().row_number(index)
        if self._has_bad_index:
            self.parts[0].row_number(self._dataset.indices[number])
        return number

    def excerpts(self) -> Iterator[object]:
        yield from super().excerpts()
        yield self._dataset.indices


class ConcatTable(_Composed):
    @cached_property
    def rowwise_keys(self) -> frozenset[str]:
        if list(accumulate(map(len, self.parts))) != self._dataset.cumulative_sizes:
            return frozenset(self.keys)  # a part has changed, and some indices lead nowhere
        return super().rowwise_keys

    def row_number(self, index: Any) -> int:
        number = super().row_number(index)
        part, inner = place_in_concat(self._dataset, number)
        self.parts[part].row_number(inner)
        return number

    def column_slice(self, key: str, rows: np.ndarray) -> ColumnSlice:
        starts = [0, *self._dataset.cumulative_sizes[:-1]]
        shares, places = shares_of(rows, np.array(starts))
        parts = [self.parts[number].column_slice(key, share) for number, share in shares.items()]
        return ColumnSlice(Concatenated(parts), places)


def table_of_parts(dataset: object, tables: Sequence[Table | None]) -> Table | None:
    """The table for a `Subset` or a `ConcatDataset`.

    It is `None` unless all parts are tables with the same columns.
    """
    known = [table for table in tables if table is not None]
    if len(known) < len(tables) or len(set(map(form_of, known))) > 1:
        return None
    if type(dataset) is Subset:
        return SubsetTable(dataset, known)
    return ConcatTable(dataset, known)
