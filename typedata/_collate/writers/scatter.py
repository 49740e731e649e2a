"""Putting data and padding into place: joined values all at once, and pieces one by one."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from typedata._collate.shapes import Extent

LONG_BYTES = 32 * 1024
"""Longer values, as a table's may be, are copied faster one by one than through a mask."""

MANY_ROWS = 64
TORCH_ROWS = 512
"""From so many separate rows, torch's copy makes up for its slower start."""

Pad = np.generic | int


def scatter(
    out: np.ndarray, joined: np.ndarray, axis: int, extent: Extent | None, pad: Pad
) -> None:
    """Lay out values that are `joined` along `axis`. Without an `extent`, they are stacked."""
    if extent is None or not extent.placement.pads:
        out.reshape(joined.shape)[...] = joined
        return
    if not extent.placement.packed and joined.nbytes > LONG_BYTES * len(out):
        ends = extent.lengths.cumsum()[:-1]
        for row, piece in zip(out, np.split(joined, ends, axis), strict=True):
            put(row, piece, {axis: extent}, pad)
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


def places_in(
    row: np.ndarray, lists: Any, levels: Sequence[Extent], pad: Pad
) -> Iterator[tuple[np.ndarray, Any]]:
    """Each piece in lists of lists, behind its part of `row`. All other parts are padded."""
    if not levels:
        yield row, lists
        return
    data, padding = levels[0].placement.parts(len(lists), len(row))
    row[padding] = pad
    for inner, item in zip(row[data], lists, strict=True):
        yield from places_in(inner, item, levels[1:], pad)


def put(row: np.ndarray, piece: np.ndarray, ragged: Mapping[int, Extent], pad: Pad) -> None:
    """Write one piece and then the padding around it, each byte once."""
    paddings = []
    for axis, extent in ragged.items():
        length, size, placement = piece.shape[axis], row.shape[axis], extent.placement
        if length < size:
            data, padding = placement.parts(length, size)
            before = (slice(None),) * (axis % row.ndim)
            paddings.append(row[*before, padding])
            row = row[*before, data]
    if _count_rows(row) >= TORCH_ROWS and piece.flags.carray:
        torch.from_numpy(row.view(np.uint8)).copy_(torch.from_numpy(piece.view(np.uint8)))
    else:
        row[...] = piece
    for part in paddings:
        _fill(part, pad)


def _fill(part: np.ndarray, pad: Pad) -> None:
    if _count_rows(part) < MANY_ROWS:
        part[...] = pad
        return
    # Each row as one element, which spares numpy an inner loop for each.
    padding = np.array(pad, part.dtype).tobytes() * part.shape[-1]
    part.view(f"V{len(padding)}")[...] = padding


def _count_rows(part: np.ndarray) -> int:
    """Count the separate runs of memory in `part`, as an image has inside a wider one."""
    if part.ndim < 2 or part.size == 0 or part.strides[-2] == part.shape[-1] * part.itemsize:
        return 1
    return part.size // part.shape[-1]
