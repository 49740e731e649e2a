"""Columns that are arrays, tensors or Python's lists. They need no other package."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from typedata._check.arrays import NAMES, Array
from typedata._check.convert.records import Incomplete
from typedata._collate.columns.table_values import (
    ArrayStore,
    ColumnSlice,
    Names,
    Numbers,
    TableColumn,
)
from typedata._datasets.tables import tensordict
from typedata._schema.errors import describe_exception, quote_frames


class IndexedColumn(TableColumn):
    """A column of anything with a value at each index."""

    def __init__(self, items: Any) -> None:
        self._items = items
        self.is_lazy = not isinstance(items, list | tuple | np.ndarray | Tensor)

    def values(self, rows: np.ndarray) -> list[Any]:
        items = self._items
        try:
            return [items[row] for row in rows.tolist()]
        except Exception:  # one by one, they tell which it was
            return list(map(self._value, rows.tolist()))

    def _value(self, row: int) -> object:
        try:
            return self._items[row]
        except Exception as error:
            return Incomplete(f"an error ({describe_exception(error)})", quote_frames(error))

    def present(self, rows: np.ndarray) -> np.ndarray | None:
        return np.array([value is not None for value in self.values(rows)], bool)

    def sizes(self, rows: np.ndarray, axis: int) -> np.ndarray | None:
        if not isinstance(self._items, list | tuple | np.ndarray):  # reading is a scan
            return None
        try:
            return np.array([_size_on(axis, value) for value in self.values(rows)], np.int64)
        except TypeError:
            return None


def _size_on(axis: int, value: Any) -> int:
    if value is None:
        return 0
    if not isinstance(value, list | tuple | np.ndarray | Tensor):
        raise TypeError("only its conversion can tell")
    shape = getattr(value, "shape", (len(value),))
    if axis < len(shape):
        return int(shape[axis])
    return max((_size_on(axis - 1, item) for item in value), default=0)


class ArrayColumn(IndexedColumn):
    """A column that is an array of numbers, with a row for each sample."""

    def __init__(self, array: Array) -> None:
        super().__init__(array)
        self._store = ArrayStore(array, as_python=False)

    def present(self, rows: np.ndarray) -> None:
        return None

    def numbers(self, rows: np.ndarray) -> Numbers:
        return Numbers(self._store, rows)

    def sizes(self, rows: np.ndarray, axis: int) -> np.ndarray | None:
        return item_sizes(self._store.item_shape, len(rows), axis)


def item_sizes(shape: tuple[int, ...], count: int, axis: int) -> np.ndarray | None:
    if axis >= len(shape):
        return None
    return np.full(count, shape[axis])


class TextArrayColumn(IndexedColumn):
    """A column of numpy's strings."""

    def present(self, rows: np.ndarray) -> None:
        return None

    def names(self, rows: np.ndarray) -> Names:
        names, codes = np.unique(self._items[rows], return_inverse=True)
        store = ArrayStore(codes.reshape(len(rows), *self._items.shape[1:]), as_python=True)
        return Names(names.tolist(), Numbers(store, np.arange(len(rows))))


class NestedColumn(IndexedColumn):
    """A column of records whose own columns are arrays too."""

    def __init__(self, items: Any, keys: Sequence[str]) -> None:
        super().__init__(items)
        self.keys = keys

    def present(self, rows: np.ndarray) -> None:
        return None

    def column_slice(self, key: str, rows: np.ndarray) -> ColumnSlice:
        return ColumnSlice(array_column(self._items[key]), rows)


def array_column(items: Any) -> TableColumn:
    """The column for an array, a tensor or a list.

    What cannot be copied as plain numbers is left to the check of each value.
    """
    if type(items) is Tensor:
        is_plain = items.is_cpu and items.layout is torch.strided and not items.is_nested
        is_lazy = items.requires_grad or items.is_conj() or items.is_neg()
        if is_plain and not is_lazy and items.dtype in NAMES:
            return ArrayColumn(items)
    elif type(items) in (np.ndarray, np.memmap, np.recarray):
        if items.dtype in NAMES:
            return ArrayColumn(np.asarray(items))
        if items.dtype.kind == "U":
            return TextArrayColumn(items)
        if items.dtype.names and items.ndim == 1:
            return NestedColumn(items, items.dtype.names)
    elif tensordict.is_table(items):
        return NestedColumn(items, list(items.keys()))
    return IndexedColumn(items)
