"""Putting data and padding into place. Small pieces go all at once, and large ones one by one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from typedata._collate.sizes import Extent, Shape

MANY_ROWS = 64


def spread(out: np.ndarray, joined: np.ndarray, axis: int, extent: Any, pad: Any) -> None:
    """Lay out pieces that are `joined` along `axis`. Without an `Extent` they are of one size."""
    if not isinstance(extent, Extent) or extent.pack:
        out.reshape(joined.shape)[...] = joined
        return
    out.fill(pad)
    if axis:
        out, joined = np.moveaxis(out, axis + 1, 1), np.moveaxis(joined, axis, 0)
    out[extent.mask] = joined


def spread_nested(out: np.ndarray, joined: np.ndarray, levels: Sequence[Any], pad: Any) -> None:
    """Lay out lists of lists, from the inside out: each level's rows are the next one's pieces."""
    for extent in reversed(levels[1:]):
        rows = np.empty((len(extent.lengths), extent.size, *joined.shape[1:]), out.dtype)
        spread(rows, joined, 0, extent, pad)
        joined = rows
    spread(out, joined, 0, levels[0] if levels else None, pad)


def slots(out: np.ndarray, shape: Shape) -> list[np.ndarray]:
    """The part of `out` that each sample owns, with its padding."""
    for axis, extent in enumerate(shape):
        if isinstance(extent, Extent) and extent.pack:
            whole = out[0] if extent.pack == "row" else out
            return np.split(whole, extent.starts[1:], axis)
    return [out[row, ...] for row in range(len(out))]


def put(slot: np.ndarray, piece: np.ndarray, shape: Shape, pad: Any) -> None:
    """Write one piece and the padding around it, each byte once."""
    for axis, extent in enumerate(shape):
        if spare := slot.shape[axis] - piece.shape[axis]:
            assert isinstance(extent, Extent)
            before, length = (slice(None),) * axis, piece.shape[axis]
            padding = slot[(*before, slice(spare) if extent.left else slice(length, None))]
            if _has_short_rows(padding):
                _as_rows(padding)[...] = _as_rows(np.full(padding.shape[-1], pad, slot.dtype))
            else:
                padding[...] = pad
            slot = slot[(*before, slice(spare, None) if extent.left else slice(length))]
    if _has_short_rows(slot) and piece.strides[-1] == piece.itemsize:
        slot, piece = _as_rows(slot), _as_rows(piece)
    slot[...] = piece


def _has_short_rows(part: np.ndarray) -> bool:
    """Whether `part` is many separate runs of memory, as an image is inside a wider one."""
    return (
        part.ndim > 1
        and part.size >= MANY_ROWS * part.shape[-1] > 0
        and part.strides[-2] != part.shape[-1] * part.itemsize
    )


def _as_rows(array: np.ndarray) -> np.ndarray:
    """Each row as one element, which spares numpy an inner loop for each."""
    return array.view(f"V{array.shape[-1] * array.itemsize}")
