"""A column's numbers in the forms that collectors need, however the column holds them."""

from collections.abc import Iterator, Sequence

import numpy as np

from typedata._audit.collector import Chunk
from typedata._check.arrays import bits_as_numbers, flatten, numbers
from typedata._collate.columns.column import Column, Joined, Pieces
from typedata._collate.columns.lists import Items
from typedata._collate.columns.reader import Columns
from typedata._collate.columns.rows import as_array
from typedata._collate.columns.table_values import ColumnSlice
from typedata._schema.spec.layout import Field


def all_columns(columns: Columns) -> Iterator[tuple[Column, np.ndarray]]:
    """Every column, with those of list items, and the sample that each of its values is in."""
    for column in columns.by_field.values():
        yield from _with_items(column)


def located_columns(chunk: Chunk) -> Iterator[tuple[Column, Sequence[int] | np.ndarray]]:
    """Every column, and the position in the scan of each of its values."""
    for column in chunk.columns.by_field.values():
        if not isinstance(column, Items) and len(column.positions) == len(chunk.positions):
            yield column, chunk.positions  # mostly a range, which takes no room
            continue
        for inner, owners in _with_items(column):
            yield inner, as_array(chunk.positions)[owners]


def _with_items(column: Column) -> Iterator[tuple[Column, np.ndarray]]:
    yield column, positions_of(column)
    if isinstance(column, Items):
        owners = np.array(column.owners, np.intp)
        for inner, items in all_columns(column.columns):
            yield inner, owners[items]


def positions_of(column: Column) -> np.ndarray:
    return as_array(column.positions)


def holds_numbers(field: Field) -> bool:
    return field.kind in ("tensor", "scalar")


def blocks_of(column: Column) -> Iterator[np.ndarray]:
    """All the numbers of a column, in as few arrays as it has."""
    if _is_float(column.field):
        yield _as_floats(column)
    elif isinstance(column, Joined | Pieces):
        yield from column.each_numbers()


def stacked(column: Column) -> np.ndarray | None:
    """A column's values along a first axis, if they lie so already."""
    if _is_float(column.field):
        return _as_floats(column).astype(np.float64, copy=False)
    if isinstance(column, Joined) and column.lengths is None:
        return bits_as_numbers(column.array, column.dtype)
    return None


def pieces_of(column: Column) -> list[list[np.ndarray]]:
    """The arrays of each value. Only one with `per` may have several."""
    if (array := stacked(column)) is not None:
        return [[array[row, ...]] for row in range(len(array))]
    if isinstance(column, Joined):
        return [[numbers(piece)] for piece in column.pieces()]
    return [list(map(numbers, flatten(value, column.field.depth))) for value in column.values]


def runs_of(column: Column) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Arrays that, flattened, hold a column's values end to end; and each value's size."""
    if (array := stacked(column)) is not None:
        yield array, np.full(len(array), array[:1].size)
    elif isinstance(column, Joined) and column.axis == 0:
        array = bits_as_numbers(column.array, column.dtype)
        yield array, np.array(column.lengths) * array[:1].size
    else:
        for pieces in pieces_of(column):
            if len(pieces) != 1:
                pieces = [np.concatenate([piece.ravel() for piece in pieces] or [np.empty(0)])]
            yield pieces[0], np.array([pieces[0].size])


def _is_float(field: Field) -> bool:
    return field.kind == "scalar" and field.spec.type == "float"


def _as_floats(column: Column) -> np.ndarray:
    """A column of Python floats with every digit, which the batch's float32 may not have."""
    values = column.values
    if type(values) is ColumnSlice and (found := values.numbers()) is not None:
        if found.store.dtype == "float32" and isinstance(column, Joined):
            return column.array
        return numbers(found.read()).astype(np.float64, copy=False)
    return np.array(values if column.converted else list(map(float, values)), np.float64)
