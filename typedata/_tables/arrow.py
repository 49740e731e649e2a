"""Tables in Arrow's memory, and data frames, whose columns become that."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa

from typedata._columns.cells import TableColumn
from typedata._errors import TypedataError, exception_text
from typedata._integrations import pandas
from typedata._tables.arrays import IndexedColumn
from typedata._tables.arrow_columns import Chunks, column_of
from typedata._tables.chunks import Chunking
from typedata._tables.table import Table


class ArrowTable(Table):
    def __init__(self, table: pa.Table) -> None:
        super().__init__(unique_keys(table.column_names, "The table"), table.num_rows)
        self._table = table
        self._chunking: Chunking | None = None

    def _open_column(self, key: str) -> TableColumn:
        chunks = chunks_of(self._table[key])
        self._chunking = self._chunking or Chunking(list(map(len, chunks)))
        return self._column_of(key, chunks, self._chunking)

    def _column_of(self, key: str, chunks: Chunks, like: Chunking) -> TableColumn:
        return column_of(chunks, like)


class FrameTable(Table):
    """pandas's, as it was when it was given. Its index is no column."""

    def __init__(self, frame: Any) -> None:
        super().__init__(unique_keys(list(frame.columns), "The frame"), len(frame))
        self._frame = frame.copy(deep=False)

    def _open_column(self, key: str) -> TableColumn:
        return column_of_series(self._frame[key])


def exported(table: object) -> Table:
    """Whatever exports an Arrow stream of records."""
    if pandas.is_frame(table):
        return FrameTable(table)
    if isinstance(table, pa.Table):  # the very object, so that a worker is sent it only once
        return ArrowTable(table)
    try:
        return ArrowTable(pa.table(table))
    except pa.ArrowException as error:
        raise TypedataError(
            f"pyarrow cannot read this {type(table).__name__} ({exception_text(error)}). "
            "If a column has a type that Arrow lacks, such as Int128, cast it or drop it."
        ) from error


def column_of_series(series: Any) -> TableColumn:
    if not pandas.is_series(series):
        if hasattr(series, "__arrow_c_stream__"):
            return column_of(chunks_of(pa.chunked_array(series)), None)
        return column_of([pa.array(series)], None)
    # Arrow would give the objects one type: dicts would gain keys, and tuples become lists.
    if series.dtype != object:
        try:
            return column_of_series(pa.array(series, from_pandas=True))
        except (pa.ArrowException, TypeError):  # as for complex numbers
            pass
    return IndexedColumn(pandas.objects_of(series))


def chunks_of(column: pa.ChunkedArray) -> Chunks:
    return column.chunks or [pa.nulls(0, column.type)]


def unique_keys(names: Sequence[str], owner: str) -> Sequence[str]:
    for name, count in Counter(names).items():
        if count > 1:
            raise TypedataError(f"{owner} has {count} columns named {name!r}. Rename all but one.")
    return names


class FileRows:
    """Which of several files each row is in."""

    def __init__(self, paths: Sequence[Path], counts: Sequence[int]) -> None:
        self._paths, self._starts = paths, list(accumulate(counts, initial=0))

    def remark(self, row: int) -> str:
        if len(self._paths) == 1:
            return ""
        number = bisect_right(self._starts, row) - 1
        return f" ({self._paths[number].name}, row {row - self._starts[number]})"
