"""Lengths, masks, positions and offsets. They come from lengths, never from a field's values.

For a dim that a tensor has, nothing here reads a tensor's contents in Python, so it all compiles.
Only the number of `documents` depends on those contents.
"""

from typing import Any

import torch
from torch import Tensor

from typedata._batch.index import DimView, Values, lookup
from typedata._batch.placement import Packed, PackedInRows, Padded, crossed
from typedata._schema.errors import DeclarationError, TypedataError
from typedata._schema.spec.shapes import Formula, evaluate, grows_with, leaves, parse_formula
from typedata._schema.text import suggest

Dims = dict[str, DimView]


def ragged_view(dims: Dims, name: str) -> DimView:
    if name not in dims or not dims[name].ragged:
        known = [view.name for view in dims.values() if view.ragged]
        raise TypedataError(f"{name!r} is not a ragged dim of this batch. {suggest(name, known)}")
    return dims[name]


def lengths(values: Values, view: DimView) -> Tensor:
    if view.lengths is None:
        raise TypedataError(
            f"This batch has no lengths for {view.name!r}. It is declared with lengths=False, "
            "lies in a listed record, or belongs to the batch around this one."
        )
    source: Tensor | None = lookup(values, view.lengths)
    if source is None:
        key = ".".join(view.lengths)
        raise TypedataError(
            f"This batch has no lengths for {view.name!r}. The key {key!r} was removed."
        )
    if view.mask_axis is None:
        return source.long()
    mask = source != 0
    if view.outers:
        return mask.sum(-1)
    for axis in range(mask.ndim - 1, 0, -1):
        if axis != view.mask_axis:
            mask = mask.any(axis)
    return mask.sum(1)


def carried_size(values: Values, view: DimView) -> Any:
    for path, axis in view.carriers:
        tensor = lookup(values, path)
        if tensor is not None:
            return tensor.shape[axis]
    return None


def size(values: Values, view: DimView) -> Any:
    """The padded size of a dim, or the total of a packed one."""
    found = carried_size(values, view)
    if found is not None:
        return found
    return view.placement.size(lengths(values, view).flatten().tolist())  # only lists have this dim


def span(values: Values, view: DimView) -> Any:
    """The size that starts count along: with several packed rows, that of them all."""
    placement = view.placement
    if not isinstance(placement, PackedInRows):
        return size(values, view)
    for path, _ in view.carriers:
        if (tensor := lookup(values, path)) is not None:
            return tensor.shape[0] * placement.row_size
    return placement.span(lengths(values, view).tolist())


def _steps(values: Values, view: DimView, like: Tensor) -> Tensor:
    return torch.arange(span(values, view), device=like.device)


def mask(values: Values, dims: Dims, names: str) -> Tensor:
    texts = names.split() or [names]
    views = [_view_of(dims, text) for text in texts]
    if (
        len(views) == 1
        and texts[0] in dims
        and views[0].placement.packed
        and views[0].placement.pads
    ):
        return segments(values, views[0]) >= 0
    outers = [outer for view in views for outer in view.outers]
    masks = []
    for text, view in zip(texts, views, strict=True):
        if text in outers:  # the mask of a dim with per has its outer axes
            continue
        if not isinstance(view.placement, Padded):
            lacks = "row for each sample" if view.placement.pads else "padding"
            raise TypedataError(f"{view.name!r} is packed and has no {lacks}. Use segments_of.")
        formula = _formula_of(dims, text)
        if not grows_with(formula, lambda name: bool(dims[name].ragged)):
            raise TypedataError(f"{text!r} can shrink as its dim grows, so no padding holds it.")
        sizes = lengths_of(values, dims, text)
        padded = evaluate(formula, lambda name: size(values, dims[name]))
        steps = torch.arange(padded if text in dims else max(padded, 0), device=sizes.device)
        masks.append(view.placement.mask(sizes, steps))
    chains = [view.outers for view in views if view.name not in outers]
    have_one_outer = all(chain == chains[0] for chain in chains)
    return crossed(masks, masks[0].ndim - 1 if have_one_outer else 1)


def lengths_of(values: Values, dims: Dims, text: str) -> Tensor:
    """Each sample's size on a ragged dim, or the value of a formula such as `time//320`."""
    view = _view_of(dims, text)
    if text in dims:
        return lengths(values, view)

    formula = _formula_of(dims, text)
    sizes = evaluate(formula, lambda name: _each_size(values, dims[name])).clamp(min=0)
    for outer in view.outers[-1:]:  # no formula gives a size to a list's padding
        if dims[outer].placement.pads:
            sizes = sizes * mask(values, dims, outer)
    return sizes


def _each_size(values: Values, view: DimView) -> Any:
    return lengths(values, view) if view.ragged else size(values, view)


def _formula_of(dims: Dims, text: str) -> Formula:
    return text if text in dims else _parsed(text)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _parsed(text: str) -> Formula:
    try:
        return parse_formula(text, text)
    except DeclarationError:
        return text  # which is then no dim either


def _view_of(dims: Dims, text: str) -> DimView:
    """The ragged dim that lays out a dim or a formula. Any others in it must be laid out alike."""
    names = list(leaves(_formula_of(dims, text)))
    varying = [name for name in names if name not in dims or dims[name].ragged]
    views = [ragged_view(dims, name) for name in varying or names or [text]]
    for view in views[1:]:
        if view.outers != views[0].outers:
            raise TypedataError(f"In {text!r}, the dims are not all per the same dim.")
    return views[0]


def offsets(sizes: Tensor) -> Tensor:
    return torch.cat([sizes.new_zeros(1), sizes.cumsum(0)])


def documents(values: Values, view: DimView) -> Tensor:
    """The samples' lengths, and among them those of a packed dim's padding."""
    sizes = lengths(values, view).flatten()
    if isinstance(view.placement, Packed) and view.placement.pads:
        return view.placement.documents(sizes, span(values, view))
    return sizes


def segments(values: Values, view: DimView) -> Tensor:
    if not isinstance(view.placement, Packed):
        raise TypedataError(f"{view.name!r} is not packed, so each sample has a row of its own.")
    return view.placement.segments(lengths(values, view), span(values, view))


def positions(values: Values, view: DimView) -> Tensor:
    sizes = lengths(values, view)
    assert isinstance(view.placement, (Padded, Packed))
    return view.placement.positions(sizes, _steps(values, view, sizes))
