"""Tables in Arrow's memory, and data frames, whose columns become that."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from typedata._check.convert.meaning import Meaning
from typedata._collate.columns.table_values import ColumnSlice, TableColumn
from typedata._datasets import hugging_face
from typedata._datasets.tables import pandas, polars
from typedata._datasets.tables.arrays import IndexedColumn
from typedata._datasets.tables.arrow_columns import Chunks, column_of, column_of_field
from typedata._datasets.tables.chunks import Chunking
from typedata._datasets.tables.table import Table
from typedata._schema.errors import TypedataError, exception_text


class ArrowTable(Table):
    def __init__(self, table: pa.Table) -> None:
        super().__init__(unique_keys(table.column_names, "The table"), table.num_rows)
        self._table = table
        self._chunking: Chunking | None = None

    @property
    def meaning(self) -> Meaning:
        return Meaning.of_classes(hugging_face.classes_in(self._table.schema.metadata))

    def _open_column(self, key: str) -> TableColumn:
        chunks = chunks_of(self._table[key])
        self._chunking = self._chunking or Chunking(list(map(len, chunks)))
        return self._column_of(key, chunks, self._chunking)

    def _column_of(self, key: str, chunks: Chunks, like: Chunking) -> TableColumn:
        return column_of_field(self._table.field(key), chunks, like)


class FrameTable(Table):
    """A pandas or polars frame, as it was when it was given. pandas's index is no column."""

    def __init__(self, frame: Any) -> None:
        super().__init__(unique_keys(list(frame.columns), "The frame"), len(frame))
        self._frame = frame.copy(deep=False) if pandas.is_frame(frame) else frame.clone()

    def _open_column(self, key: str) -> TableColumn:
        return column_of_series(self._frame[key])


def exported(table: object) -> Table:
    """The table for whatever exports an Arrow stream of records."""
    if pandas.is_frame(table) or polars.is_frame(table):
        return FrameTable(table)
    if isinstance(table, pa.Table):  # the very object, so that a worker is sent it only once
        return ArrowTable(table)
    try:
        return ArrowTable(pa.table(table))
    except pa.ArrowException as error:
        raise TypedataError(
            f"pyarrow cannot read this {type(table).__name__} ({exception_text(error)}). "
            "If a column has a type that Arrow lacks, cast it or drop it."
        ) from error


def column_of_series(series: Any) -> TableColumn:
    """The column for a series. What Arrow lacks, or would change, stays Python's objects."""
    if pandas.is_series(series):
        if not pandas.holds_objects(series):
            with suppress(pa.ArrowException, TypeError, UnicodeError):  # as for complex numbers
                return column_of_series(pa.array(series, from_pandas=True))
        return IndexedColumn(pandas.objects_of(series))
    if polars.is_series(series) and polars.holds_objects(series):
        return IndexedColumn(series.to_list())
    if hasattr(series, "__arrow_c_stream__"):
        return column_of(chunks_of(pa.chunked_array(series)), None)
    return column_of([pa.array(series)], None)


def slice_of_series(series: Any, rows: np.ndarray) -> ColumnSlice:
    """The values that a pandas or polars series now has in these rows."""
    taken = series.iloc[rows] if pandas.is_series(series) else series.gather(rows)
    return ColumnSlice(column_of_series(taken), np.arange(len(rows)))


def chunks_of(column: pa.ChunkedArray) -> Chunks:
    return column.chunks or [pa.nulls(0, column.type)]


def unique_keys(names: Sequence[str], owner: str) -> Sequence[str]:
    for name, count in Counter(names).items():
        if count > 1:
            raise TypedataError(f"{owner} has {count} columns named {name!r}. Rename all but one.")
    return names
