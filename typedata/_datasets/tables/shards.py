"""Data files as one table, in which each row is what its own file would give alone."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np
import pyarrow as pa

from typedata._check.arrays import starts_of
from typedata._check.convert.meaning import Meaning
from typedata._collate.columns.table_values import ColumnSlice, TableColumn
from typedata._datasets import hugging_face
from typedata._datasets.composites import shares_of
from typedata._datasets.tables.arrow_columns import column_of
from typedata._datasets.tables.concat import Concatenated
from typedata._datasets.tables.paths import DataFiles, Partition, partitions_of
from typedata._datasets.tables.stamps import Stamp
from typedata._datasets.tables.table import ShardFile, Table


@runtime_checkable
class Shard(Protocol):
    path: Path
    schema: pa.Schema
    rows: int


File = TypeVar("File", bound=Shard)


class Shards(Table):
    """The table of several files.

    Files that are alike are one part. The files of the parts may lie in any order.
    """

    def __init__(
        self,
        found: DataFiles,
        open_file: Callable[[Path], File],
        table_of: Callable[[Sequence[File]], Table],
    ) -> None:
        partitions = dict(zip(found.paths, partitions_of(found), strict=True))
        opened = list(map(open_file, found.paths))
        files = [file for file in opened if file.rows] or opened[:1]
        self._names = [file.path.relative_to(found.base) for file in files]
        self._paths = [file.path for file in files]
        self._stamps = [getattr(file, "stamp", None) for file in files]
        counts = np.array([file.rows for file in files])
        self._file_starts = starts_of(counts)
        alike: dict[object, list[int]] = {}
        for number, file in enumerate(files):
            alike.setdefault((_form_of(file.schema), *partitions[file.path]), []).append(number)
        self.parts = []
        for numbers in alike.values():
            part = table_of([files[number] for number in numbers])
            if any(own := [partitions[files[number].path] for number in numbers]):
                part = Partitioned(part, own, counts[numbers])
            self.parts.append(part)
        order = np.concatenate(list(alike.values()))
        self._shifts = starts_of(counts[order])[order.argsort()] - self._file_starts
        """For each file, what leads from a row's number to its place among the parts' rows."""
        self._part_starts = starts_of(np.array(list(map(len, self.parts))))
        keys = dict.fromkeys(key for part in self.parts for key in part.keys)
        super().__init__(list(keys), int(counts.sum()))

    def _shares(self, rows: np.ndarray) -> tuple[list[ColumnSlice], np.ndarray]:
        """Each part's share of `rows`, and where each row comes among those shares."""
        files = self._file_starts.searchsorted(rows, "right") - 1
        shares, places = shares_of(rows + self._shifts[files], self._part_starts)
        return [ColumnSlice(self.parts[number], share) for number, share in shares.items()], places

    def column_slice(self, key: str, rows: np.ndarray) -> ColumnSlice:
        """A column's values in these rows. Raises a `KeyError` if some row's file lacks it."""
        if len(self.parts) == 1:
            return self.parts[0].column_slice(key, rows)
        shares, places = self._shares(rows)
        if any(key not in (share.column.keys or ()) for share in shares):
            raise KeyError(key)
        return ColumnSlice(Concatenated([share.field(key) for share in shares]), places)

    def values(self, rows: np.ndarray) -> list[Any]:
        shares, places = self._shares(rows)
        return Concatenated(shares).values(places)

    def shard_files(self) -> Sequence[ShardFile]:
        counts = np.diff(self._file_starts, append=self.length).tolist()
        files = zip(self._names, self._paths, self._stamps, counts, strict=True)
        return [
            ShardFile(name.as_posix(), stamp or Stamp.of(path), count)
            for name, path, stamp, count in files
        ]

    def remark(self, row: int) -> str:
        if len(self._names) == 1:
            return ""
        file = self._file_starts.searchsorted(row, "right") - 1
        return f" ({self._names[file]}, row {row - self._file_starts[file]})"


def _form_of(schema: pa.Schema) -> tuple[object, Meaning]:
    """What files must share to be read as one."""
    columns = frozenset((field.name, field.type) for field in schema)
    return columns, Meaning.of_classes(hugging_face.classes_in(schema.metadata))


class Partitioned(Table):
    """Files, and the columns that the names of their folders hold. A file's own column wins."""

    def __init__(self, files: Table, partitions: Sequence[Partition], counts: np.ndarray) -> None:
        self.parts, self._partitions, self._file_starts = [files], partitions, starts_of(counts)
        self._added = [key for key in partitions[0] if key not in files.keys]
        super().__init__([*files.keys, *self._added], len(files))

    def column_slice(self, key: str, rows: np.ndarray) -> ColumnSlice:
        if key not in self._added:
            return self.parts[0].column_slice(key, rows)
        return super().column_slice(key, self._file_starts.searchsorted(rows, "right") - 1)

    def _open_column(self, key: str) -> TableColumn:
        """The column of a partition key, which has a row for each file."""
        return column_of([pa.array([each[key] for each in self._partitions])], None)

    def excerpts(self) -> Iterator[object]:
        yield from super().excerpts()
        yield from self._partitions
