"""How much a value holds: nothing, as a flat image, or too much to recur by chance."""

import numpy as np

from typedata._audit.collectors.column_values import holds_numbers, pieces_of, positions_of, stacked
from typedata._audit.collectors.similar.roles import LEAST_SIDE, may_be_image, may_be_recording
from typedata._batch.display.frames import channels_last
from typedata._check.arrays import starts_of
from typedata._collate.columns.column import Column, Joined
from typedata._schema.spec.layout import Field

RICH_TEXT, RICH_LIST, RICH_CHANGES = 30, 8, 16
"""The characters, the items and the changes of value from which a value is rich."""
FINE_FLOAT = 4
"""The changes that a float with many digits counts as. With more than float32's it is rich."""
GLANCE = 256
"""The most elements of an array that are looked at first."""
LEAST_RECORDING = 1000
"""The fewest values in a recording."""


def may_be_rich(field: Field) -> bool:
    if holds_numbers(field):
        return bool(field.axes) or field.spec.type.startswith("float")
    has_length = field.spec.type.startswith(("str", "bytes", "list")) and "|" not in field.spec.type
    return field.kind == "items" or has_length


def are_rich(column: Column) -> np.ndarray:
    """For each value of a field that `may_be_rich`, whether it is too particular for chance."""
    if not holds_numbers(column.field):
        is_list = column.field.kind == "items" or column.field.spec.type.startswith("list")
        return _lengths(column) >= (RICH_LIST if is_list else RICH_TEXT)
    if (array := stacked(column)) is not None and array[:1].size <= GLANCE:
        rows = array.reshape(len(array), -1)
        differs = rows != np.roll(rows, 1, 1)
        found = np.count_nonzero(differs, axis=1) >= RICH_CHANGES
        rest = np.flatnonzero(~found) if found.any() else slice(None)
        found[rest] = _worth(rows[rest], differs[rest]).sum(1) >= RICH_CHANGES
        return found
    if isinstance(column, Joined) and column.array.ndim == 1 and not column.field.depth:
        array, lengths = column.numbers(), np.array(column.lengths)
        if len(array) <= GLANCE * len(lengths):
            starts, differs = starts_of(lengths), array != np.roll(array, 1)
            differs[starts[lengths > 0]] = False
            totals = np.append(0, _worth(array, differs).cumsum())
            return totals[starts + lengths] - totals[starts] >= RICH_CHANGES
    return np.array([_is_rich(pieces) for pieces in pieces_of(column)], bool)


def _is_rich(pieces: list[np.ndarray]) -> bool:
    total = 0
    for piece in pieces:
        flat = piece.ravel("K")
        glance = flat[:: len(flat) // GLANCE | 1]
        if np.count_nonzero(glance[1:] != glance[:-1]) >= RICH_CHANGES:
            return True
        total += int(_worth(flat[1:], flat[1:] != flat[:-1]).sum())
    return total >= RICH_CHANGES


def _worth(values: np.ndarray, differs: np.ndarray) -> np.ndarray:
    """How many changes each element counts as. `differs` says if it is unlike the one before."""
    if values.dtype.kind != "f":
        return differs
    with np.errstate(all="ignore"):
        thousandths = values * np.float64(1000)
        is_fine = np.abs(thousandths - np.rint(thousandths)) > 0.01 + np.abs(thousandths) * 1e-7
        worth = np.where(values.astype(np.float32) == values, FINE_FLOAT, RICH_CHANGES)
    if values.ndim == 2 and values.shape[1] == 1:  # a single number has none before it
        return worth * is_fine
    return differs * np.where(is_fine, worth, 1)


def _lengths(column: Column) -> np.ndarray:
    return np.fromiter(map(len, column.values), np.int64, len(column.positions))


def may_be_empty(field: Field) -> bool:
    return field.is_ragged or (may_be_rich(field) and not holds_numbers(field))


def are_empty(column: Column, count: int) -> np.ndarray:
    """For each of `count` samples, whether it has no element and no text in this field."""
    found = np.ones(count, bool)
    if not column.positions:
        return found
    if isinstance(column, Joined) and column.lengths is not None and not column.field.depth:
        sizes = np.array(column.lengths)
    elif holds_numbers(column.field):
        sizes = np.array([sum(piece.size for piece in each) for each in pieces_of(column)])
    elif column.field.spec.type == "str":
        sizes = np.fromiter(map(len, map(str.strip, column.values)), np.int64)
    else:
        sizes = _lengths(column)
    found[positions_of(column)] = sizes == 0
    return found


def may_be_media(field: Field) -> bool:
    """Whether a field may hold images or recordings."""
    is_short = all(axis.size and axis.size < LEAST_RECORDING for axis in field.axes)
    return may_be_image(field) or (may_be_recording(field) and not is_short)


def media_of(column: Column, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each of `count` samples, whether it has an image or a recording, and if that is flat."""
    found = np.zeros((2, count), bool)
    if not column.positions:
        return found[0], found[1]
    if (array := stacked(column)) is not None:
        judged = _judged(column.field, array)
    else:
        judged = np.hstack([_judged(column.field, each[None]) for [each] in pieces_of(column)])
    found[:, positions_of(column)] = judged
    return found[0], found[1]


def _judged(field: Field, values: np.ndarray) -> np.ndarray:
    """Whether each of a stack of values is an image or a recording, and a flat one: `[2, n]`."""
    found = np.zeros((2, len(values)), bool)
    if values.ndim == 4:
        values = channels_last(field, values)
        is_media = min(values.shape[1:3]) >= LEAST_SIDE
    else:
        is_picture = values.ndim == 3 and min(values.shape[1:]) >= LEAST_SIDE
        # Rows of features, such as a graph's, have a ragged axis and a fixed one.
        is_picture &= len({axis.size is None for axis in field.axes}) == 1
        is_media = is_picture or max(values.shape[1:], default=0) >= LEAST_RECORDING
        values = values.reshape(len(values), 1, -1, 1) if values.size else values
    if not is_media or not values.size:
        return found
    found[0] = True
    height, width = values.shape[1:3]
    glance = values[:, :: height // 4 | 1, :: width // 16 | 1]
    for row in np.flatnonzero((glance == values[:, :1, :1]).all((1, 2, 3))):
        found[1, row] = (values[row] == values[row, :1, :1]).all()
    return found
