"""Parquet files: decoded once for a loader, and a window at a time for a scan."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from typedata._columns.cells import Cells, TableColumn
from typedata._tables.arrow import FileRows, chunks_of
from typedata._tables.arrow_columns import column_of
from typedata._tables.arrow_files import common_schema, reading, without_pandas_index
from typedata._tables.concat import Concatenated
from typedata._tables.paths import require_unchanged, stamp_of
from typedata._tables.table import SCANNING, Table

WINDOW_BYTES = 16 * 1024 * 1024
WINDOW_ROWS = 1 << 17
READ_BYTES = 1024 * 1024
CODED_TEXT = pa.dictionary(pa.int32(), pa.string())


class RowGroup(NamedTuple):
    path: Path
    number: int
    rows: int
    window_rows: int


@dataclass
class Window:
    """The rows of one column that a scan has decoded."""

    start: int
    array: pa.Array

    @property
    def end(self) -> int:
        return self.start + len(self.array)

    @cached_property
    def column(self) -> TableColumn:
        return column_of([self.array], None)


class ParquetFiles(Table):
    def __init__(self, paths: Sequence[Path]) -> None:
        self._stamps = {path: stamp_of(path) for path in paths}
        self._metadata: dict[Path, pq.FileMetaData] = {}
        schemas = []
        for path in paths:
            with reading(path, "Parquet"):
                self._metadata[path] = pq.read_metadata(path)
                schemas.append(without_pandas_index(pq.read_schema(path)))
        self._schema = _with_dictionaries(common_schema(paths, schemas), self._metadata.values())
        self._groups = [group for item in self._metadata.items() for group in _groups_of(*item)]
        self._starts = list(accumulate((group.rows for group in self._groups), initial=0))
        self._files = FileRows(paths, [each.num_rows for each in self._metadata.values()])
        self._decoded: dict[str, pa.ChunkedArray] = {}
        self._scans: dict[str, tuple[Window, Iterator[Window]]] = {}
        super().__init__(self._schema.names, self._starts[-1])

    def __getstate__(self) -> dict[str, object]:
        return {**super().__getstate__(), "_scans": {}}

    def remark(self, row: int) -> str:
        return self._files.remark(row)

    def cells(self, key: str, rows: np.ndarray) -> Cells:
        if key in self._decoded or not SCANNING.get():
            return super().cells(key, rows)
        if not len(rows):
            return Cells(column_of([pa.nulls(0, self._schema.field(key).type)], None), rows)
        first, last = rows.item(rows.argmin()), rows.item(rows.argmax())
        window = self._window_at(key, first)
        if last >= window.end:
            if last - first >= 2 * len(rows):  # what lies between them may be the whole file
                return self._from_windows(key, rows)
            window = self._widened(key, first, last)
        return Cells(window.column, rows - window.start)

    def _open_column(self, key: str) -> TableColumn:
        if key not in self._decoded:
            pieces = list(self._pieces(key, self._groups))
            self._decoded[key] = pa.chunked_array(pieces, self._schema.field(key).type)
            self._decoded[key] = pa.table([self._decoded[key]], [key]).combine_chunks()[key]
        return column_of(chunks_of(self._decoded[key]), None)

    def _pieces(self, key: str, groups: Iterable[RowGroup]) -> Iterator[pa.Array]:
        """None spans two row groups, whose dictionaries pyarrow cannot join inside a list."""
        kind = self._schema.field(key).type
        options: dict[str, object] = {"buffer_size": READ_BYTES, "pre_buffer": False}
        if kind == CODED_TEXT:
            options["read_dictionary"] = [key]
        for path, of_file in groupby(groups, attrgetter("path")):
            require_unchanged(path, self._stamps[path])
            options["metadata"] = self._metadata[path]
            with reading(path, "Parquet"), pq.ParquetFile(path, **options) as file:
                for _, number, _, size in of_file:
                    for batch in file.iter_batches(size, [number], [key], use_threads=False):
                        yield batch[key].cast(kind)

    def _windows(self, key: str, first_group: int) -> Iterator[Window]:
        start = self._starts[first_group]
        for group in self._groups[first_group:]:
            for piece in self._pieces(key, [group]):
                yield Window(start, piece)
                start += len(piece)

    def _window_at(self, key: str, row: int) -> Window:
        """It goes on from the last one, unless the row lies behind that, or in a later group."""
        group = bisect_right(self._starts, row) - 1
        window, following = self._scans.pop(key, (None, iter(())))
        if window is None or row < window.start or window.end < self._starts[group]:
            following = self._windows(key, group)
            window = next(following)
        while row >= window.end:
            window = next(following)
        self._scans[key] = window, following
        return window

    def _widened(self, key: str, first: int, last: int) -> Window:
        """One window for these rows, so that asking for them again decodes nothing."""
        window, following = self._scans.pop(key)
        arrays = [window.array[first - window.start :]]
        while window.end <= last:
            window = next(following)
            arrays.append(window.array)
        window = Window(first, pa.concat_arrays(arrays))
        self._scans[key] = window, following
        return window

    def _from_windows(self, key: str, rows: np.ndarray) -> Cells:
        order = rows.argsort(kind="stable")
        left, parts = rows[order], []
        while len(left):
            window = self._window_at(key, int(left[0]))
            inside, left = np.split(left, [left.searchsorted(window.end)])
            parts.append(Cells(window.column, inside - window.start))
        return Cells(Concatenated(parts), order.argsort(kind="stable"))


def _groups_of(path: Path, metadata: pq.FileMetaData) -> Iterator[RowGroup]:
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        if group.num_rows:
            # A dictionary makes values small in the file, so they are counted too.
            values = sum(group.column(n).num_values for n in range(group.num_columns))
            size = max(group.total_byte_size, 8 * values, 1)
            fitting = WINDOW_BYTES * group.num_rows // size
            yield RowGroup(path, number, group.num_rows, max(1, min(fitting, WINDOW_ROWS)))


def _with_dictionaries(schema: pa.Schema, files: Iterable[pq.FileMetaData]) -> pa.Schema:
    """Text that takes under two bytes a row is a few names, which need not be spelt out."""
    sizes: Counter[str] = Counter()
    rows = 0
    for metadata in files:
        rows += metadata.num_rows
        texts = [n for n, each in enumerate(metadata.schema) if each.logical_type.type == "STRING"]
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            for column in map(group.column, texts):
                sizes[column.path_in_schema] += column.total_uncompressed_size
    for place, field in enumerate(schema):
        if field.type in (pa.string(), pa.large_string()) and 0 < sizes[field.name] < 2 * rows:
            schema = schema.set(place, field.with_type(CODED_TEXT))
    return schema
