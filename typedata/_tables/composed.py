"""An untyped `Subset` or `ConcatDataset` of tables is a table too."""

from collections.abc import Sequence
from functools import cached_property
from operator import is_
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Subset

from typedata._columns.cells import Cells
from typedata._columns.rows import Indices, as_array, picked
from typedata._tables.concat import Concatenated, shares_of
from typedata._tables.table import Table


class _Composed(Table):
    def __init__(self, dataset: Any, tables: Sequence[Table]) -> None:
        super().__init__(tables[0].keys, len(dataset))
        self._dataset, self._tables, self._parts = dataset, tables, list(parts_of(dataset))
        self.positional = tables[0].positional

    def is_current(self) -> bool:
        parts = parts_of(self._dataset)
        same = len(parts) == len(self._parts) and all(map(is_, parts, self._parts))
        is_as_long = len(self._dataset) == self.length
        return same and is_as_long and all(table.is_current() for table in self._tables)

    def prepare(self, keys: Sequence[str]) -> None:
        for table in self._tables:
            table.prepare(keys)


class SubsetTable(_Composed):
    _last: tuple[np.ndarray, np.ndarray] | None = None

    @cached_property
    def rowwise_keys(self) -> frozenset[str]:
        try:
            self._inner_rows(np.arange(self.length))
        except Exception:  # read by column, a bad index would fail every sample of its batch
            return frozenset(self.keys)
        return self._tables[0].rowwise_keys

    def cells(self, key: str, rows: np.ndarray) -> Cells:
        last = self._last
        if last is None or last[0] is not rows:
            last = self._last = rows, self._inner_rows(rows)
        return self._tables[0].cells(key, last[1])

    def _inner_rows(self, rows: np.ndarray) -> np.ndarray:
        indices, count = self._dataset.indices, len(self._tables[0])
        if hasattr(indices, "__array__"):
            inner = np.asarray(indices)[rows]
        else:
            inner = as_array(picked(indices, Indices(rows, self.length)))
        if len(inner) and not -count <= inner.min() <= inner.max() < count:
            raise IndexError(f"the Subset has an index past its dataset's {count} samples")
        return inner.astype(np.int64) % count


class ConcatTable(_Composed):
    @cached_property
    def rowwise_keys(self) -> frozenset[str]:
        return frozenset().union(*(table.rowwise_keys for table in self._tables))

    def cells(self, key: str, rows: np.ndarray) -> Cells:
        starts = [0, *self._dataset.cumulative_sizes[:-1]]
        shares, places = shares_of(rows, np.array(starts))
        parts = [self._tables[number].cells(key, share) for number, share in shares.items()]
        return Cells(Concatenated(parts), places)


def parts_of(dataset: object) -> Sequence[Any]:
    if type(dataset) is Subset:
        return [dataset.dataset]
    if type(dataset) is ConcatDataset:
        return dataset.datasets
    return []


def table_of_parts(dataset: object, tables: Sequence[Table | None]) -> Table | None:
    """`None` unless all are tables with the same columns."""
    known = [table for table in tables if table is not None]
    forms = {(frozenset(table.keys), table.positional) for table in known}
    if len(known) < len(tables) or len(forms) > 1:
        return None
    if type(dataset) is Subset:
        return SubsetTable(dataset, known)
    return ConcatTable(dataset, known)
