"""A table: the column of all samples, whose own columns are opened when they are first read."""

import abc
import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from typedata._check.convert.meaning import NO_MEANING, Meaning
from typedata._collate.columns.table_values import ColumnSlice, TableColumn
from typedata._datasets.tables.stamps import Stamp
from typedata._schema.errors import UnreadableFileError

NO_MASK = "Subset takes indices, and no mask: pass numpy.flatnonzero(mask)."
EXCERPT_ROWS = 16
SCANNING = ContextVar("scanning", default=False)


@contextmanager
def scanning() -> Iterator[None]:
    """A context in which rows are read in order and once, so no file need be decoded as a whole."""
    token = SCANNING.set(True)
    try:
        yield
    finally:
        SCANNING.reset(token)


class ShardFile(NamedTuple):
    """One file of a table."""

    name: str
    """The file's path from the folder in which the files were sought."""
    stamp: Stamp
    rows: int


class Table(TableColumn):
    """Named columns of one length. As a column itself, it holds a record for each row."""

    keys: Sequence[str]
    parts: "Sequence[Table]" = ()
    """The tables that this one is made of, if any."""

    def __init__(self, keys: Sequence[str], length: int) -> None:
        self.keys, self.length = keys, length
        self._columns: dict[str, TableColumn] = {}

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_columns": {}}  # their views of a file would be sent as copies

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, row: int) -> dict[str, Any]:
        return self.__getitems__([row])[0]

    def __getitems__(self, rows: Sequence[int]) -> list[Any]:
        """These rows with every column, for a user's transform."""
        records = self.values(np.array(list(map(self.row_number, rows)), np.int64))
        if self.positional:
            return records
        if not self.keys or not records or type(records[0]) is not Row:
            return list(map(dict, records))
        shared = records[0]._columns
        if any(type(each) is not Row or each._columns is not shared for each in records):
            return list(map(dict, records))  # they come from shards that differ
        keys = shared.table.keys
        values = list(zip(*map(shared.__getitem__, keys), strict=True))
        return [dict(zip(keys, values[each._position], strict=True)) for each in records]

    def row_number(self, index: Any) -> int:
        """The row that an index means. It takes the indices that a list does."""
        if isinstance(index, np.bool_):
            raise TypeError(f"an index is {index!r}. {NO_MASK}")
        number = operator.index(index)
        if not -self.length <= number < self.length:
            raise IndexError(f"the table has {self.length} rows, so it has no row {number}")
        return number % self.length

    @property
    def meaning(self) -> Meaning:
        """What a table without parts knows of its columns, such as the names of classes."""
        return NO_MEANING

    @cached_property
    def rowwise_keys(self) -> frozenset[str]:
        """Columns that must be read row by row, as when another library's code makes the values."""
        return frozenset().union(*(part.rowwise_keys for part in self.parts))

    def is_current(self) -> bool:
        """Whether the object that the table was made from still has the same columns."""
        return all(part.is_current() for part in self.parts)

    def _open_column(self, key: str) -> TableColumn:
        raise KeyError(key)

    def column_slice(self, key: str, rows: np.ndarray) -> ColumnSlice:
        column = self._columns.get(key)
        if column is None:
            column = self._columns[key] = self._open_column(key)
        return ColumnSlice(column, rows)

    def prepare(self, keys: Sequence[str]) -> None:
        """Open these columns now, so that workers share them."""
        for part in self.parts:
            part.prepare(keys)
        for key in () if self.parts else set(keys).intersection(self.keys):
            try:
                self.column_slice(key, np.empty(0, np.int64))
            except UnreadableFileError:
                raise
            except Exception:  # it comes again when rows are read, and then names its samples
                continue

    def excerpts(self) -> Iterator[object]:
        """A little of its data, which tells it from another table. No user's code is run."""
        for part in self.parts:
            yield from part.excerpts()
        if not self.parts:
            rows = np.arange(0, self.length, self.length // EXCERPT_ROWS + 1)
            for key in sorted(set(self.keys) - self.rowwise_keys, key=str):
                column, own = (sliced := self.column_slice(key, rows)).column, sliced.rows
                yield from () if column.is_lazy else column.values(own)

    def whole(self) -> ColumnSlice:
        return ColumnSlice(self, np.arange(self.length))

    def values(self, rows: np.ndarray) -> list[Any]:
        if self.positional:
            return list(zip(*(self.column_slice(key, rows) for key in self.keys), strict=True))
        shared = _SharedColumns(self, rows)
        return [Row(shared, position) for position in range(len(rows))]

    def remark(self, row: int) -> str:
        """Where a row lies, if its number alone would not find it."""
        return ""

    def shard_files(self) -> Sequence[ShardFile]:
        """The data files that hold its rows, in order, if it is read from any."""
        return ()


class FileRows(abc.ABC):
    """Files that are read row by row, since their format has no columns."""

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def __getitem__(self, row: int) -> Any: ...

    def is_current(self) -> bool:
        return True

    def excerpts(self) -> Iterator[object]:
        """A little of its data, which tells it from other files."""
        return (self[row] for row in range(0, len(self), len(self) // EXCERPT_ROWS + 1))

    def remark(self, row: int) -> str:
        """Where a row lies, if its number alone would not find it."""
        return ""

    def shard_files(self) -> Sequence[ShardFile]:
        """The data files that hold its rows, in order, if it is read from any."""
        return ()


class _SharedColumns(dict[str, list[Any]]):
    """The values of some rows, read for all of them when one first asks."""

    def __init__(self, table: Table, rows: np.ndarray) -> None:
        self.table, self.rows = table, rows

    def __missing__(self, key: str) -> list[Any]:
        if key not in self.table.keys:
            raise KeyError(key)
        values = self[key] = self.table.column_slice(key, self.rows).tolist()
        return values


class Row(Mapping[str, Any]):
    """One row of a table.

    It is a mapping, and no dict, so that a column which no field names is never read.
    """

    __slots__ = ("_columns", "_position")

    def __init__(self, columns: _SharedColumns, position: int) -> None:
        self._columns, self._position = columns, position

    def __getitem__(self, key: str) -> Any:
        return self._columns[key][self._position]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns.table.keys)

    def __len__(self) -> int:
        return len(self._columns.table.keys)
