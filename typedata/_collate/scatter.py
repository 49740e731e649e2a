"""Putting data and padding into place: joined values all at once, and pieces one by one."""

from collections.abc import Mapping, Sequence

import numpy as np

from typedata._collate.shapes import Extent

MANY_ROWS = 64

Pad = np.generic | int


def scatter(
    out: np.ndarray, joined: np.ndarray, axis: int, extent: Extent | None, pad: Pad
) -> None:
    """Lay out values that are `joined` along `axis`. Without an `extent`, they are stacked."""
    if extent is None or not extent.placement.pads:
        out.reshape(joined.shape)[...] = joined
        return
    out.fill(pad)
    if not extent.placement.lead:
        out = out[None]
    if axis:
        out, joined = np.moveaxis(out, axis + 1, 1), np.moveaxis(joined, axis, 0)
    out[extent.mask] = joined


def scatter_nested(out: np.ndarray, joined: np.ndarray, levels: Sequence[Extent], pad: Pad) -> None:
    """Lay out lists of lists, from the inside out: each level's rows are the next one's values."""
    for extent in reversed(levels[1:]):
        rows = np.empty((len(extent.lengths), extent.size, *joined.shape[1:]), out.dtype)
        scatter(rows, joined, 0, extent, pad)
        joined = rows
    scatter(out, joined, 0, next(iter(levels), None), pad)


def put(row: np.ndarray, piece: np.ndarray, ragged: Mapping[int, Extent], pad: Pad) -> None:
    """Write one piece and the padding around it, each byte once."""
    for axis, extent in ragged.items():
        length, size, placement = piece.shape[axis], row.shape[axis], extent.placement
        if length < size:
            data, padding = placement.parts(length, size)
            before = (slice(None),) * (axis % row.ndim)
            _fill(row[*before, padding], pad)
            row = row[*before, data]
    if _has_short_rows(row) and piece.strides[-1] == piece.itemsize:
        row, piece = _as_rows(row), _as_rows(piece)
    row[...] = piece


def _fill(part: np.ndarray, pad: Pad) -> None:
    if _has_short_rows(part):
        _as_rows(part)[...] = _as_rows(np.full(part.shape[-1], pad, part.dtype))
    else:
        part[...] = pad


def _has_short_rows(part: np.ndarray) -> bool:
    """Whether `part` is many separate runs of memory, as an image is inside a wider one."""
    return (
        not part.flags.c_contiguous
        and part.ndim > 1
        and part.size >= MANY_ROWS * part.shape[-1] > 0
        and part.strides[-2] != part.shape[-1] * part.itemsize
    )


def _as_rows(array: np.ndarray) -> np.ndarray:
    """Each row as one element, which spares numpy an inner loop for each."""
    return array.view(f"V{array.shape[-1] * array.itemsize}")
