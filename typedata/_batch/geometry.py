"""Lengths, masks, positions and offsets. They come from lengths, never from a field's values.

For a dim that a tensor has, nothing here reads a tensor's contents in Python, so it all compiles.
"""

from typing import Any

import torch
from torch import Tensor

from typedata._batch.views import DimView, lookup
from typedata._errors import TypedataError, suggest

Dims = dict[str, DimView]


def ragged_view(dims: Dims, name: str) -> DimView:
    if name not in dims or not dims[name].ragged:
        known = [view.name for view in dims.values() if view.ragged]
        raise TypedataError(f"{name!r} is not a ragged dim of this batch. {suggest(name, known)}")
    return dims[name]


def lengths(values: Any, view: DimView) -> Tensor:
    source: Tensor | None = None if view.lengths is None else lookup(values, view.lengths)
    if source is None:
        reason = (
            "It is declared with lengths=False, lies in a listed record, or belongs to the batch "
            "around this one"
            if view.lengths is None
            else f"The key {'.'.join(view.lengths)!r} was removed"
        )
        raise TypedataError(f"This batch has no lengths for {view.name!r}. {reason}.")
    if view.mask_axis is None:
        return source.long()
    mask = source != 0
    if view.outers:
        return mask.sum(-1)
    for axis in range(mask.ndim - 1, 0, -1):
        if axis != view.mask_axis:
            mask = mask.any(axis)
    return mask.sum(1)


def carried_size(values: Any, view: DimView) -> Any:
    for path, axis in view.carriers:
        tensor = lookup(values, path)
        if tensor is not None:
            return tensor.shape[axis]
    return None


def size(values: Any, view: DimView) -> Any:
    """The padded size of a dim, or the total of a packed one."""
    found = carried_size(values, view)
    if found is not None:
        return found
    sizes = lengths(values, view)  # only lists have this dim
    if view.pack or view.spec is None:
        return int(sizes.sum())
    return view.spec.padded(int(sizes.max()) if sizes.numel() else 0)


def steps(sizes: Tensor, padded: Any, left: bool) -> tuple[Tensor, Tensor]:
    """Each place's position within its sample, and whether it holds data."""
    position = torch.arange(padded, device=sizes.device)
    sizes = sizes.unsqueeze(-1)
    if left:
        position = position - (padded - sizes)
        return position, position >= 0
    return position, position < sizes


def mask(values: Any, dims: Dims, names: str) -> Tensor:
    views = [ragged_view(dims, name) for name in names.split() or [names]]
    outers = [outer for view in views for outer in view.outers]
    combined = None
    for view in views:
        if view.name in outers:  # the mask of a dim with per has its outer axes
            continue
        if view.pack:
            raise TypedataError(f"{view.name!r} is packed and has no padding. Use segments_of.")
        part = steps(lengths(values, view), size(values, view), view.left)[1]
        if combined is None:
            combined = part
        else:
            earlier = combined.ndim - 1
            for _ in range(part.ndim - 1):
                combined = combined.unsqueeze(-1)
            for _ in range(earlier):
                part = part.unsqueeze(1)
            combined = combined & part
    assert combined is not None
    return combined


def offsets(sizes: Tensor) -> Tensor:
    return torch.cat([sizes.new_zeros(1), sizes.cumsum(0)])


def segments(values: Any, view: DimView) -> Tensor:
    if not view.pack:
        raise TypedataError(f"{view.name!r} is not packed, so each sample has a row of its own.")
    numbers = torch.repeat_interleave(lengths(values, view), output_size=size(values, view))
    return numbers.unsqueeze(0) if view.pack == "row" else numbers


def positions(values: Any, view: DimView) -> Tensor:
    sizes, total = lengths(values, view), size(values, view)
    if view.pack:
        return torch.arange(total, device=sizes.device) - offsets(sizes)[segments(values, view)]
    position, real = steps(sizes, total, view.left)
    return position * real
