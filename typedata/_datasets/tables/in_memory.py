"""Tables whose columns are separate objects: a dict, a `TensorDataset`, a structured array."""

from collections.abc import Sized
from operator import is_
from typing import Any

import numpy as np
from torch.utils.data import TensorDataset

from typedata._collate.columns.table_values import ColumnSlice, TableColumn
from typedata._datasets.tables import pandas, polars
from typedata._datasets.tables.arrays import array_column
from typedata._datasets.tables.extra import require_tables_extra
from typedata._datasets.tables.table import Table
from typedata._schema.errors import TypedataError


class DictTable(Table):
    """A dict of columns. It follows every change to their values, since it keeps no copy."""

    def __init__(self, origin: Any) -> None:
        self._origin = origin
        self._items = dict(self._items_now())
        lengths = {key: _length(items) for key, items in self._items.items()}
        if len(set(lengths.values())) != 1 or None in lengths.values():
            found = ", ".join(f"{key} has {length or 'none'}" for key, length in lengths.items())
            raise TypedataError(f"A table's columns need one value for each row, but {found}.")
        super().__init__(list(self._items), len(next(iter(self._items.values()))))
        self._series = {key for key, items in self._items.items() if _is_series(items)}

    def _items_now(self) -> Any:
        return self._origin

    def is_current(self) -> bool:
        now = self._items_now()
        same_columns = all(map(is_, now.values(), self._items.values()))
        same_lengths = set(map(len, now.values())) <= {self.length}
        return same_columns and same_lengths and list(now) == self.keys

    def column_slice(self, key: str, rows: np.ndarray) -> ColumnSlice:
        if key not in self._series:
            return super().column_slice(key, rows)
        require_tables_extra("A column that is a Series")
        from typedata._datasets.tables.arrow import slice_of_series

        return slice_of_series(self._items[key], rows)

    def _open_column(self, key: str) -> TableColumn:
        return column_of_object(self._items[key])


class TensorTable(DictTable):
    positional = True
    _origin: TensorDataset

    def _items_now(self) -> Any:
        return {str(place): tensor for place, tensor in enumerate(self._origin.tensors)}


class StructuredTable(Table):
    def __init__(self, array: np.ndarray) -> None:
        super().__init__(array.dtype.names or (), len(array))
        self._array = array

    def _open_column(self, key: str) -> TableColumn:
        return array_column(self._array[key])


def is_column(items: object) -> bool:
    return _length(items) is not None


def _length(items: object) -> int | None:
    is_one_value = isinstance(items, str | bytes) or getattr(items, "ndim", 1) == 0
    if is_one_value or type(items) is dict or not isinstance(items, Sized):
        return None
    return len(items)


def _is_series(items: object) -> bool:
    return pandas.is_series(items) or polars.is_series(items)


def column_of_object(items: Any) -> TableColumn:
    exports_arrow = hasattr(items, "__arrow_c_stream__") or hasattr(items, "__arrow_c_array__")
    if not exports_arrow:
        return array_column(items)
    require_tables_extra(f"A column that is a {type(items).__name__}")
    from typedata._datasets.tables import arrow

    return arrow.column_of_series(items)
