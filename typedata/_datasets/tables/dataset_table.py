"""A `datasets.Dataset`, read from its Arrow table but giving what its own rows would."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from typedata._check.arrays import NAMES, NUMPY, Array
from typedata._check.convert.meaning import Meaning
from typedata._collate.columns.table_values import ColumnSlice, Numbers, Store, TableColumn
from typedata._datasets import hugging_face
from typedata._datasets.tables.arrays import IndexedColumn
from typedata._datasets.tables.arrow import ArrowTable
from typedata._datasets.tables.arrow_columns import TextColumn
from typedata._datasets.tables.stamps import MappedFiles, Stamp


class DatasetTable(ArrowTable):
    def __init__(self, dataset: Any) -> None:
        self._dataset, self._version = dataset, hugging_face.version_of(dataset)
        table, self._order = hugging_face.arrow_of(dataset)
        super().__init__(table.select(hugging_face.shown_columns(dataset)))
        self.length = len(dataset)
        files = filter(Path.is_file, hugging_face.mapped_files(dataset))
        self._mapped = MappedFiles(map(Stamp.of, files))
        self.rowwise_keys = hugging_face.decoded_columns(dataset)
        self._last: tuple[np.ndarray, np.ndarray] | None = None

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return DatasetTable, (self._dataset,)  # which maps its files again

    @property
    def meaning(self) -> Meaning:
        return Meaning.of_classes(hugging_face.classes_of(self._dataset))

    def excerpts(self) -> Iterator[object]:
        """Excerpts of the stored values, whatever the format."""
        yield from ArrowTable(self._table).excerpts()
        yield self._order

    def is_current(self) -> bool:
        self._mapped.require_unchanged()
        return hugging_face.version_of(self._dataset) == self._version

    def column_slice(self, key: str, rows: np.ndarray) -> ColumnSlice:
        column = super().column_slice(key, rows).column
        if isinstance(column, _OwnColumn):
            return ColumnSlice(column, rows)
        return ColumnSlice(column, self.in_arrow(rows))

    def in_arrow(self, rows: np.ndarray) -> np.ndarray:
        """The Arrow table's rows for these rows of the dataset.

        After `shuffle`, `select` or `filter`, its rows are not those of its table.
        """
        if self._order is None:
            return rows
        last = self._last
        if last is None or last[0] is not rows:
            last = self._last = rows, self._order.take(rows).astype(np.int64)
        return last[1]

    def _open_column(self, key: str) -> TableColumn:
        if key in self.rowwise_keys:
            return _OwnColumn(hugging_face.ColumnRows(self._dataset, key))
        column = super()._open_column(key)
        if not hugging_face.is_formatted(self._dataset, key) or isinstance(column, TextColumn):
            return column
        return _FormattedColumn(hugging_face.ColumnRows(self._dataset, key), column, self)


class _OwnColumn(IndexedColumn):
    """Values that the dataset makes itself, row by row: in a batch, a format may round them."""


class _FormattedColumn(_OwnColumn):
    """A column in the torch or numpy format, whose numbers have a dtype of that format's choice."""

    def __init__(self, items: hugging_face.ColumnRows, arrow: TableColumn, table: DatasetTable):
        super().__init__(items)
        self._arrow, self._table = arrow, table
        self._dtype: str | None = None

    def present(self, rows: np.ndarray) -> np.ndarray | None:
        present = self._arrow.present(self._table.in_arrow(rows))
        if present is None or present.all():
            return None
        return super().present(rows)  # a format may give NaN for a null

    def sizes(self, rows: np.ndarray, axis: int) -> np.ndarray | None:
        return self._arrow.sizes(self._table.in_arrow(rows), axis)

    def numbers(self, rows: np.ndarray) -> Numbers | None:
        found = self._arrow.numbers(self._table.in_arrow(rows))
        if found is None or found.store.dtype == "uint64":
            return None
        self._dtype = self._dtype or _dtype_in(self.values(rows[:1]))
        if self._dtype is None:
            return None
        return found._replace(store=_Cast(found.store, self._dtype))


def _dtype_in(value: Any) -> str | None:
    """The dtype of a value's first number, if there is one."""
    if isinstance(value, Tensor | np.ndarray | np.generic) and value.dtype in NAMES:
        return None if 0 in value.shape else NAMES[value.dtype]
    return next(filter(None, map(_dtype_in, value)), None)


class _Cast(Store):
    as_python = False

    def __init__(self, store: Store, dtype: str) -> None:
        self._store, self.dtype, self.item_shape = store, dtype, store.item_shape
        self.item_bytes = 0  # however large its values are, the format's own would cost more

    def take(self, positions: np.ndarray, out: np.ndarray | None = None) -> Array:
        taken = self._cast(self._store.take(positions))
        if out is not None:
            out[...] = taken
        return taken

    def take_runs(self, starts: np.ndarray, lengths: np.ndarray) -> Array:
        return self._cast(self._store.take_runs(starts, lengths))

    def _cast(self, array: Array) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.asarray(array).astype(NUMPY[self.dtype], copy=False)
