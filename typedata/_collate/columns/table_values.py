"""Where a table enters: values that are still in its arrays, and are made only when asked for.

A `ColumnSlice` is a sequence of the values that some rows hold, so every step can take it. A step
that knows it asks for whole arrays, and leaves to single values whatever those cannot settle.
"""

import abc
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from typedata._check.arrays import NAMES, Array, bits, from_bits, positions_of_runs


class Location(NamedTuple):
    """Item `i` begins at `segments[owners[i]][places[i]]`, and later items of its list follow."""

    segments: tuple[np.ndarray, ...]
    owners: np.ndarray | None
    """The segment of each item, or `None` if there is only one."""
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
    """Where the numbers of some rows lie. None of them has been read yet."""

    store: Store
    starts: np.ndarray
    """The start of each innermost list, or without lists the position of each row's item."""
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
    """Each value's position in `names`."""


class TableColumn(abc.ABC):
    """A column of a table. One of records has columns of its own, and so has the table itself."""

    keys: Sequence[str] | None = None
    """The names of its own columns, if it holds records."""
    positional = False
    """Whether its records are tuples."""
    is_lazy = False
    """Whether reading it may open a file or run a user's code."""
    sources_read: frozenset[str] = frozenset()
    """Columns that hold what a field has read from its `source`, which is not to be read again."""

    @abc.abstractmethod
    def values(self, rows: np.ndarray) -> list[Any]:
        """A Python value for each of these rows, with `None` for a null."""

    def present(self, rows: np.ndarray) -> np.ndarray | None:
        """A mask that is False for each null, or `None` if there is no null."""
        return None

    def numbers(self, rows: np.ndarray) -> Numbers | None:
        """Where these rows' numbers lie, if all hold numbers or lists of them without a null."""
        return None

    def names(self, rows: np.ndarray) -> Names | None:
        """The distinct texts of these rows, if all hold text or lists of it without a null."""
        return None

    def is_text(self, rows: np.ndarray) -> bool:
        """Whether each of these rows is known to hold a `str`."""
        return False

    def sizes(self, rows: np.ndarray, axis: int) -> np.ndarray | None:
        """Each row's greatest size on an axis, if that is known without reading its values."""
        return None

    def items(self, rows: np.ndarray) -> "ListSlice | None":
        """The lengths and the items of these rows, if each of them holds a list."""
        return None

    def column_slice(self, key: str, rows: np.ndarray) -> "ColumnSlice":
        """These rows of one of its own columns."""
        raise KeyError(key)


class ColumnSlice(Sequence[Any]):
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
    def __getitem__(self, position: slice) -> "ColumnSlice": ...
    def __getitem__(self, position: int | slice) -> Any:
        if isinstance(position, slice):
            return ColumnSlice(self.column, self.rows[position])
        if self._values is None:  # one bad sample should not cost the others' objects
            return self.column.values(self.rows[[position]])[0]
        return self._values[position]

    def tolist(self) -> list[Any]:
        if self._values is None:
            self._values = self.column.values(self.rows)
        return self._values

    def select(self, which: Sequence[int] | Sequence[bool] | np.ndarray) -> "ColumnSlice":
        """Some of its rows, chosen by positions or by a mask."""
        if not len(which):
            return self[:0]
        which = np.asarray(which)
        if which.dtype == bool:  # several times faster than indexing with it
            return ColumnSlice(self.column, self.rows.compress(which))
        return ColumnSlice(self.column, self.rows.take(which))

    def field(self, key: str) -> "ColumnSlice":
        return self.column.column_slice(key, self.rows)

    def numbers(self) -> Numbers | None:
        return self.column.numbers(self.rows)


class ListSlice(NamedTuple):
    lengths: np.ndarray
    items: ColumnSlice
    """The items of all lists, end to end."""


def selected(values: Sequence[Any], positions: Sequence[int]) -> Sequence[Any]:
    """Some of `values`, which stay in their table if they are in one."""
    if len(positions) == len(values):
        return values
    if type(values) is ColumnSlice:
        return values.select(positions)
    return [values[position] for position in positions]


class ArrayStore(Store):
    """A store over one array or tensor, whose items lie along the first axis."""

    def __init__(self, array: Array, *, as_python: bool) -> None:
        # A view of a tensor is not kept: it would dangle once the tensor moves to shared memory.
        self._array, self.as_python = array, as_python
        self.dtype, self.item_shape = NAMES[array.dtype], tuple(array.shape[1:])
        self.item_bytes = math.prod(self.item_shape) * array.itemsize

    def locate(self, positions: np.ndarray) -> Location | None:
        array = bits(self._array)
        if array.ndim == 1:
            return Location((array,), None, positions)
        if not array.flags.c_contiguous:
            return None
        return Location((array.reshape(-1),), None, positions * math.prod(self.item_shape))

    def take(self, positions: np.ndarray, out: np.ndarray | None = None) -> Array:
        array = bits(self._array)
        if array.flags.c_contiguous and array.flags.aligned:
            # Positions are known to be in range, and "raise" would write through a buffer.
            taken = array.take(positions, 0, out, "clip")
        else:  # `take` would first copy the whole array
            taken = np.ascontiguousarray(array[positions])
            if out is not None:
                out[...] = taken
        if self.dtype == "bfloat16":
            return from_bits(taken, self.dtype)
        return taken
