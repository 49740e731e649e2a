"""Where a table enters: values that are still in its arrays, and are made only when asked for.

`Cells` is a sequence of just the values that the table's rows hold, so every step can take it. A
step that knows it asks for whole arrays, and leaves to single values whatever those cannot settle.
"""

import abc
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from typedata._arrays import Array, positions_of_runs


class Location(NamedTuple):
    """Item `i` begins at `segments[owners[i]][places[i]]`, and later items of its list follow."""

    segments: tuple[np.ndarray, ...]
    owners: np.ndarray | None
    """`None` if there is one segment."""
    places: np.ndarray


class Store(abc.ABC):
    """Items of one dtype and shape, numbered from 0. What is taken from it is a fresh copy."""

    item_shape: tuple[int, ...]
    item_bytes: int
    dtype: str
    as_python: bool
    """Whether rows hold these as Python's numbers and lists, which take any dtype that fits."""

    @abc.abstractmethod
    def take(self, positions: np.ndarray, out: np.ndarray | None = None) -> Array:
        """The items at `positions`. With `out`, their bits are written there."""

    def take_runs(self, starts: np.ndarray, lengths: np.ndarray) -> Array:
        """Runs of items, end to end."""
        return self.take(positions_of_runs(starts, lengths))

    def locate(self, positions: np.ndarray) -> Location | None:
        """Where the bits of these items lie, if they can be read in place."""
        return None


class Numbers(NamedTuple):
    """Where the numbers of some cells lie. None of them has been read yet."""

    store: Store
    starts: np.ndarray
    """Of each innermost list. Without lists, the position of each cell's one item."""
    levels: tuple[np.ndarray, ...] = ()
    """For each depth of lists, outermost first, the length of every list."""

    def read(self) -> Array:
        if not self.levels:
            return self.store.take(self.starts)
        return self.store.take_runs(self.starts, self.levels[-1])


class Names(NamedTuple):
    """Text in which each distinct value is a Python object only once."""

    names: list[str]
    codes: Numbers
    """Positions in `names`."""


class TableColumn(abc.ABC):
    """A column of a table. One of records has columns of its own, and so has the table itself."""

    keys: Sequence[str] | None = None
    """Those of its columns."""
    positional = False
    """Whether its records are tuples."""
    is_lazy = False
    """Whether reading it may open a file or run a user's code."""
    sources_read: frozenset[str] = frozenset()
    """Columns that hold what a field has read from its `source`, which is not to be read again."""

    @abc.abstractmethod
    def values(self, rows: np.ndarray) -> list[Any]:
        """One for each of these rows, with `None` for a null."""

    def present(self, rows: np.ndarray) -> np.ndarray | None:
        """False for each null. `None` says that there is none."""
        return None

    def numbers(self, rows: np.ndarray) -> Numbers | None:
        """`None` unless these cells hold numbers or lists of them, with no null at any depth."""
        return None

    def names(self, rows: np.ndarray) -> Names | None:
        """The same as `numbers`, for text."""
        return None

    def is_text(self, rows: np.ndarray) -> bool:
        """True only if each of these cells is a `str`."""
        return False

    def sizes(self, rows: np.ndarray, axis: int) -> np.ndarray | None:
        """Each cell's greatest size on an axis, if that is known without reading its values."""
        return None

    def items(self, rows: np.ndarray) -> "Lists | None":
        """`None` unless each of these cells is a list."""
        return None

    def cells(self, key: str, rows: np.ndarray) -> "Cells":
        """Those of one of its `keys`."""
        raise KeyError(key)


class Cells(Sequence[Any]):
    """Some rows of a column."""

    __slots__ = ("_values", "column", "rows")

    def __init__(self, column: TableColumn, rows: np.ndarray) -> None:
        self.column, self.rows = column, rows
        self._values: list[Any] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    @overload
    def __getitem__(self, position: int) -> Any: ...
    @overload
    def __getitem__(self, position: slice) -> "Cells": ...
    def __getitem__(self, position: int | slice) -> Any:
        if isinstance(position, slice):
            return Cells(self.column, self.rows[position])
        if self._values is None:  # one bad sample should not cost the others' objects
            return self.column.values(self.rows[[position]])[0]
        return self._values[position]

    def tolist(self) -> list[Any]:
        if self._values is None:
            self._values = self.column.values(self.rows)
        return self._values

    def select(self, which: Sequence[int] | Sequence[bool] | np.ndarray) -> "Cells":
        """By positions, or by a mask."""
        if not len(which):
            return self[:0]
        which = np.asarray(which)
        if which.dtype == bool:  # several times faster than indexing with it
            return Cells(self.column, self.rows.compress(which))
        return Cells(self.column, self.rows.take(which))

    def field(self, key: str) -> "Cells":
        return self.column.cells(key, self.rows)

    def numbers(self) -> Numbers | None:
        return self.column.numbers(self.rows)


class Lists(NamedTuple):
    lengths: np.ndarray
    items: Cells
    """Those of all lists, end to end."""


def selected(values: Sequence[Any], positions: Sequence[int]) -> Sequence[Any]:
    """Some of `values`, which stay in their table if they are in one."""
    if len(positions) == len(values):
        return values
    if type(values) is Cells:
        return values.select(positions)
    return [values[position] for position in positions]
