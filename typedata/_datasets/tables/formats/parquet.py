"""Parquet files: decoded to a temporary file for a loader, and a window at a time for a scan."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from typedata._check.convert.meaning import Meaning
from typedata._collate.columns.table_values import ColumnSlice, TableColumn
from typedata._datasets import hugging_face
from typedata._datasets.tables.arrow_columns import column_of_field
from typedata._datasets.tables.concat import Concatenated
from typedata._datasets.tables.formats.arrow import column_names, reading
from typedata._datasets.tables.joining import StoredArray, array_of, joined
from typedata._datasets.tables.paths import DataFiles
from typedata._datasets.tables.scratch import preparing
from typedata._datasets.tables.shards import Shards
from typedata._datasets.tables.stamps import Stamp
from typedata._datasets.tables.table import SCANNING, Table
from typedata._schema.errors import UnreadableFileError

WINDOW_BYTES = 16 * 1024 * 1024
WINDOW_ROWS = 1 << 17
READ_OPTIONS = {"buffer_size": 1024 * 1024, "pre_buffer": False, "page_checksum_verification": True}
CODED_TEXT = pa.dictionary(pa.int32(), pa.string())


def open_files(files: DataFiles) -> Shards:
    return Shards(files, ParquetFile, ParquetFiles)


class ParquetFile:
    """One file, of which only the footer has been read."""

    def __init__(self, path: Path) -> None:
        self.path, self.stamp = path, Stamp.of(path)
        with reading(path, "Parquet"):
            self.metadata, schema = pq.read_metadata(path), pq.read_schema(path)
            self.schema = pa.schema(map(schema.field, column_names(schema, path)), schema.metadata)
        self.rows: int = self.metadata.num_rows

    @cached_property
    def int96_columns(self) -> set[str]:
        if all(column.physical_type != "INT96" for column in self.metadata.schema):
            return set()
        return {
            field.name for field in self.schema if field != self.in_microseconds.field(field.name)
        }

    @cached_property
    def in_microseconds(self) -> pa.Schema:
        """The schema, where INT96 is read in microseconds."""
        with pq.ParquetFile(self.path, coerce_int96_timestamp_unit="us") as reader:
            return reader.schema_arrow


class RowGroup(NamedTuple):
    file: ParquetFile
    number: int
    rows: int
    window_rows: int


@dataclass
class DecodedRows:
    """The rows of one column that a scan has decoded."""

    field: pa.Field
    start: int
    array: pa.Array

    @property
    def end(self) -> int:
        return self.start + len(self.array)

    @cached_property
    def column(self) -> TableColumn:
        return column_of_field(self.field, [self.array], None)


class ParquetFiles(Table):
    """Files that have the same columns, of the same types."""

    def __init__(self, files: Sequence[ParquetFile]) -> None:
        self._files = files
        self._schema = _with_dictionaries(files[0].schema, [file.metadata for file in files])
        self._groups = [group for file in files for group in _groups_of(file)]
        self._starts = list(accumulate((group.rows for group in self._groups), initial=0))
        self._units: dict[str, str] = {}
        self._decoded: dict[str, list[StoredArray | pa.Array]] = {}
        self._scans: dict[str, tuple[DecodedRows, Iterator[DecodedRows]]] = {}
        super().__init__(self._schema.names, self._starts[-1])

    def __getstate__(self) -> dict[str, object]:
        return {**super().__getstate__(), "_scans": {}}

    @property
    def meaning(self) -> Meaning:
        return Meaning.of_classes(hugging_face.classes_in(self._schema.metadata))

    def excerpts(self) -> Iterator[object]:
        return (file.stamp.identity for file in self._files)

    def column_slice(self, key: str, rows: np.ndarray) -> ColumnSlice:
        if key in self._decoded or not SCANNING.get():
            return super().column_slice(key, rows)
        if not len(rows):
            return ColumnSlice(
                column_of_field(self._field(key), [pa.nulls(0, self._field(key).type)], None), rows
            )
        first, last = rows.item(rows.argmin()), rows.item(rows.argmax())
        window = self._window_at(key, first)
        if last >= window.end:
            if last - first >= 2 * len(rows):  # what lies between them may be the whole file
                return self._from_windows(key, rows)
            window = self._widened(key, first, last)
        return ColumnSlice(window.column, rows - window.start)

    def _open_column(self, key: str) -> TableColumn:
        self._decode([key])
        field, chunks = self._field(key), list(map(array_of, self._decoded[key]))
        return column_of_field(field, chunks or [pa.nulls(0, field.type)], None)

    def prepare(self, keys: Sequence[str]) -> None:
        if not SCANNING.get():
            self._decode([key for key in self.keys if key in keys])
        super().prepare(keys)

    def _decode(self, keys: Sequence[str]) -> None:
        """Write those of these columns to temporary files that are not there yet."""
        if not (keys := [key for key in keys if key not in self._decoded]):
            return
        first, size = self._files[0].path, sum(file.stamp.size for file in self._files)
        source = first if len(self._files) == 1 else first.parent
        with preparing(f"Decoding {source.name}", size, len(keys) * self.length) as advance:
            for key in keys:
                pieces = _counted(self._pieces(key, self._groups), advance)
                self._decoded[key] = joined(pieces, f"{source}, once decoded,")

    def _field(self, key: str) -> pa.Field:
        if self._unit(key) == "ns":
            return self._schema.field(key)
        return next(f for f in self._files if key in f.int96_columns).in_microseconds.field(key)

    def _unit(self, key: str) -> str:
        """The unit to read a column's INT96 timestamps in, which Spark and Hive write.

        In nanoseconds, pyarrow wraps a time outside 1677 to 2262 around, with no word.
        """
        if key not in self._units:
            nanoseconds, unit = self._schema.field(key).type, "ns"
            if any(key in file.int96_columns for file in self._files):
                both = [self._read(key, self._groups, each) for each in ("us", "ns")]
                fits = is_whole = True
                for coarse, fine in zip(*both, strict=True):
                    fits &= _fits(coarse, nanoseconds)
                    is_whole &= coarse.cast(nanoseconds, safe=False).equals(fine)
                if not (fits or is_whole):
                    reason = "has times outside 1677 to 2262 beside times with nanoseconds"
                    raise UnreadableFileError(f"{self._files[0].path}: {key!r} {reason}.")
                unit = "ns" if fits else "us"
            self._units[key] = unit
        return self._units[key]

    def _pieces(self, key: str, groups: Iterable[RowGroup]) -> Iterator[pa.Array]:
        kind = self._field(key).type
        return (piece.cast(kind) for piece in self._read(key, groups, self._unit(key)))

    def _read(self, key: str, groups: Iterable[RowGroup], unit: str) -> Iterator[pa.Array]:
        """Decode a column, piece by piece.

        No piece spans two row groups, whose dictionaries pyarrow cannot join inside a list.
        """
        options = {**READ_OPTIONS, "coerce_int96_timestamp_unit": unit}
        if self._schema.field(key).type == CODED_TEXT:
            options["read_dictionary"] = [key]
        for file, of_file in groupby(groups, attrgetter("file")):
            file.stamp.require_unchanged()
            with (
                reading(file.path, "Parquet"),
                pq.ParquetFile(file.path, metadata=file.metadata, **options) as reader,
            ):
                for _, number, rows, size in of_file:
                    for batch in reader.iter_batches(size, [number], [key], use_threads=False):
                        rows -= batch.num_rows
                        yield batch[key]
                    if rows:
                        raise pa.ArrowInvalid(f"{key!r} does not have a value for each row")

    def _windows(self, key: str, first_group: int) -> Iterator[DecodedRows]:
        start = self._starts[first_group]
        for group in self._groups[first_group:]:
            for piece in self._pieces(key, [group]):
                yield DecodedRows(self._field(key), start, piece)
                start += len(piece)

    def _window_at(self, key: str, row: int) -> DecodedRows:
        """The decoded rows around `row`.

        Decoding goes on from the last window, unless the row lies behind that, or in a later group.
        """
        group = bisect_right(self._starts, row) - 1
        window, following = self._scans.pop(key, (None, iter(())))
        if window is None or row < window.start or window.end < self._starts[group]:
            following = self._windows(key, group)
            window = next(following)
        while row >= window.end:
            window = next(following)
        self._scans[key] = window, following
        return window

    def _widened(self, key: str, first: int, last: int) -> DecodedRows:
        """One window for these rows, so that asking for them again decodes nothing."""
        window, following = self._scans.pop(key)
        arrays = [window.array[first - window.start :]]
        while window.end <= last:
            window = next(following)
            arrays.append(window.array)
        window = DecodedRows(window.field, first, pa.concat_arrays(arrays))
        self._scans[key] = window, following
        return window

    def _from_windows(self, key: str, rows: np.ndarray) -> ColumnSlice:
        order = rows.argsort(kind="stable")
        left, parts = rows[order], []
        while len(left):
            window = self._window_at(key, int(left[0]))
            inside, left = np.split(left, [left.searchsorted(window.end)])
            parts.append(ColumnSlice(window.column, inside - window.start))
        return ColumnSlice(Concatenated(parts), order.argsort(kind="stable"))


def _counted(pieces: Iterable[pa.Array], advance: Callable[[int], None]) -> Iterator[pa.Array]:
    for piece in pieces:
        yield piece
        advance(len(piece))


def _fits(times: pa.Array, kind: pa.DataType) -> bool:
    try:
        times.cast(kind)
    except pa.ArrowInvalid:
        return False
    return True


def _groups_of(file: ParquetFile) -> Iterator[RowGroup]:
    metadata = file.metadata
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        if group.num_rows:
            # A dictionary makes values small in the file, so they are counted too.
            values = sum(group.column(n).num_values for n in range(group.num_columns))
            size = max(group.total_byte_size, 8 * values, 1)
            fitting = WINDOW_BYTES * group.num_rows // size
            yield RowGroup(file, number, group.num_rows, max(1, min(fitting, WINDOW_ROWS)))


def _with_dictionaries(schema: pa.Schema, files: Iterable[pq.FileMetaData]) -> pa.Schema:
    """The schema, with a dictionary type for each column of repeated text.

    Text that takes under two bytes a row is a few names, which need not be spelt out.
    """
    sizes: Counter[str] = Counter()
    rows, delta_encoded = 0, set()
    for metadata in files:
        rows += metadata.num_rows
        texts = [n for n, each in enumerate(metadata.schema) if each.logical_type.type == "STRING"]
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            for column in map(group.column, texts):
                sizes[column.path_in_schema] += column.total_uncompressed_size
                if any(each.startswith("DELTA") for each in column.encodings):
                    delta_encoded.add(column.path_in_schema)
    for place, field in enumerate(schema):
        if field.name in delta_encoded:  # which pyarrow cannot read as a dictionary
            continue
        if field.type in (pa.string(), pa.large_string()) and 0 < sizes[field.name] < 2 * rows:
            schema = schema.set(place, field.with_type(CODED_TEXT))
    return schema
