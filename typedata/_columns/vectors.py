"""A field whose `source` is several columns of a table."""

from typing import Any

import numpy as np

from typedata._columns.cells import Cells, Numbers, TableColumn
from typedata._columns.stores import ArrayStore
from typedata._convert.sources import from_source
from typedata._spec.layout import Field


class VectorColumn(TableColumn):
    def __init__(self, field: Field, records: TableColumn) -> None:
        self._field, self._records = field, records

    def _parts(self, rows: np.ndarray) -> list[Cells]:
        return [self._records.cells(key, rows) for key in self._field.spec.source_keys]

    def values(self, rows: np.ndarray) -> list[Any]:
        field, keys = self._field, self._field.spec.source_keys
        return [
            from_source(field, dict(zip(keys, items, strict=True)))[field.key]
            for items in zip(*self._parts(rows), strict=True)
        ]

    def present(self, rows: np.ndarray) -> np.ndarray | None:
        """A vector is absent only if all its items are."""
        masks = [part.column.present(part.rows) for part in self._parts(rows)]
        known = [mask for mask in masks if mask is not None]
        if len(known) < len(masks):
            return None
        return np.logical_or.reduce(known)

    def numbers(self, rows: np.ndarray) -> Numbers | None:
        columns = []
        for part in self._parts(rows):
            numbers = part.numbers()
            if numbers is None or numbers.levels or numbers.store.item_shape:
                return None
            columns.append(numbers.read())
        if not all(isinstance(column, np.ndarray) for column in columns):
            return None
        # Their dtype is the one that numpy would give a list of these numbers.
        vectors = np.ascontiguousarray(np.array(columns).T)
        return Numbers(ArrayStore(vectors, as_python=True), np.arange(len(rows)))
