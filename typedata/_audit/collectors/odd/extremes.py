"""The least and the greatest number of each value in a column, channel by channel."""

from typing import NamedTuple

import numpy as np
import torch

from typedata._audit.collectors.column_values import runs_of
from typedata._batch.display.frames import is_image
from typedata._check.arrays import starts_of
from typedata._check.rules.gaps import are_gaps
from typedata._collate.columns.column import Column
from typedata._schema.spec.layout import Field

MOST_CHANNELS = 64
LEAST_FLAT = 16
"""The fewest elements that are called flat if they are equal."""


class Extremes(NamedTuple):
    """An entry for each value of a column that has any elements."""

    numbers: np.ndarray
    """Each value's number in its column."""
    notes: np.ndarray
    """`[values, 3, channels]`: the least number, the greatest, and whether there are `LEAST_FLAT`.

    The first two are NaN where no number counts. A vector's channels have only the first.
    """


def channel_axis(field: Field) -> int | None:
    """The axis, counted from the end, of a vector's features or of a series' channels."""
    spec, sizes = field.spec, [axis.size for axis in field.axes]
    if field.depth or field.variadic_place is not None or len(sizes) > 2 or is_image(field):
        return None
    if spec.boxes or spec.points or spec.classes or spec.index_into or "float" not in spec.type:
        return None
    small = [size for size in sizes if size and 1 < size <= MOST_CHANNELS]
    if not small or (len(sizes) == 2 and sizes[0] == sizes[1]):
        return None
    return sizes.index(min(small)) - len(sizes)


def extremes_of(column: Column, axis: int | None) -> Extremes:
    """The extremes of whole values, or of each channel on `axis`."""
    field = column.field
    channels = 1 if axis is None else field.axes[axis].size or 1
    runs = [(without_ignored(array, field), sizes // channels) for array, sizes in runs_of(column)]
    sizes = np.concatenate([own for _, own in runs])
    numbers = np.flatnonzero(sizes)
    if not len(numbers):
        return Extremes(numbers, np.empty((0, 3, channels)))
    if axis is not None and len(field.axes) == 1:
        return Extremes(numbers, np.concatenate([run.reshape(-1, 1, channels) for run, _ in runs]))
    bounds = np.concatenate([_bounds(array, own, axis) for array, own in runs if array.size])
    is_long = np.broadcast_to((sizes[numbers] >= LEAST_FLAT)[:, None, None], bounds[:, :1].shape)
    return Extremes(numbers, np.concatenate([bounds, is_long], 1))


def without_ignored(array: np.ndarray, field: Field) -> np.ndarray:
    """The array, with NaN for `ignore_index`, for gaps and for inf."""
    if field.spec.missing is not None:
        array = np.where(are_gaps(array, field.spec, field.spec.dtypes[0]), np.nan, array)
    if field.spec.ignore_index is not None:
        array = np.where(array == field.spec.ignore_index, np.nan, array)
    if not field.spec.finite and (is_inf := np.isinf(array)).any():
        array = np.where(is_inf, np.nan, array)
    return array


def _bounds(array: np.ndarray, sizes: np.ndarray, axis: int | None) -> np.ndarray:
    least, greatest = (np.fmin, np.fmax) if array.dtype.kind == "f" else (np.minimum, np.maximum)
    if axis is None and len(sizes) == 1:  # an image, which need not be contiguous
        return np.array([[[least.reduce(array, None)], [greatest.reduce(array, None)]]])
    rows = array.reshape(-1, 1)
    if axis is not None:
        rows = np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])
    if axis is None and array.dtype == np.float32 and sizes.min() == sizes.max():
        table = torch.from_numpy(np.require(rows, requirements=["C", "W"])).view(len(sizes), -1)
        bounds = torch.stack([table.amin(1), table.amax(1)], 1).numpy()  # fast on a short axis
        if not np.isnan(bounds).any():
            return bounds[..., None]
    starts = starts_of(sizes[sizes > 0])
    return np.stack([least.reduceat(rows, starts), greatest.reduceat(rows, starts)], 1)
