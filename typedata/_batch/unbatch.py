"""From a batch back to samples: padding comes off, and packed fields are cut apart."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from typedata._batch import geometry
from typedata._batch.index import BatchIndex, Values, lookup
from typedata._batch.placement import STACKED, Packed, placement_of, shifts_indices
from typedata._check.arrays import NAMES, TORCH, along
from typedata._schema.errors import TypedataError
from typedata._schema.sample import new_sample
from typedata._schema.spec import dtypes
from typedata._schema.spec.layout import Axis, Dim, Field, Record, sample_axis
from typedata._schema.spec.shapes import Formula, evaluate
from typedata._schema.tensor_classes import ARRAY_TYPES
from typedata._schema.tensor_classes.subclasses import plain, with_class_of
from typedata._schema.torch_registries import leaves_of


class Unbatcher:
    """Reads each sample's sizes and values out of a batch of `count` samples."""

    def __init__(self, values: Values, views: BatchIndex, count: int) -> None:
        self.values, self.views, self.count = values, views, count
        self._on_cpu: dict[Formula, np.ndarray] = {}

    def fields(self) -> list[Field]:
        """The fields that samples give a value, unless the batch has none for them."""
        given = [f for f in self.views.fields.values() if f.kind != "computed" and not f.record]
        return [f for f in given if lookup(self.values, self.views.path(f.path)) is not None]

    def lengths_on_cpu(self, axis: Axis) -> np.ndarray:
        if axis.formula not in self._on_cpu:
            self._on_cpu[axis.formula] = self.lengths(axis).cpu().numpy()
        return self._on_cpu[axis.formula]

    def lengths(self, axis: Axis) -> Tensor:
        """The size of `axis` in each sample."""

        sizes = evaluate(axis.formula, self._size_of)
        if isinstance(sizes, Tensor):
            return sizes.clamp(min=0)
        return torch.full([self.count], sizes)

    def canvases(self, field: Field) -> list[tuple[int, int]]:
        """The height and width of each sample's image, for a field with `within`."""
        if any(dim.outer for axis in field.within for dim in axis.dims):
            raise TypedataError(f"Each item of {field.name!r} has an image size of its own.")
        heights, widths = (self.lengths(axis).tolist() for axis in field.within)
        return list(zip(heights, widths, strict=True))

    def _size_of(self, dim: Dim) -> Tensor | int:
        view = self.views.dims[self.views.name(dim)]
        is_on_record = view.lengths if view.ragged else view.carriers
        if not is_on_record and (sizes := self._sizes_in_lists(dim)) is not None:
            return sizes
        if view.ragged:
            return geometry.lengths(self.values, view)
        return geometry.size(self.values, view)

    def _sizes_in_lists(self, dim: Dim) -> Tensor | None:
        """Each sample's size on `dim`, from a field that keeps each sample's tensor as it was."""
        for field in self.views.fields.values():
            places = [place for place, axis in enumerate(field.axes) if axis.dim is dim]
            is_one_tensor = field.kind == "tensor" and not (field.spec.views or field.parent.lists)
            if not places or field.lays_out(dim) or field.depth or not is_one_tensor:
                continue
            axis, tensors = sample_axis(field.axes, places[0]), self.value_of(field)
            if all(tensor is not None for tensor in tensors):
                return torch.tensor([tensor.shape[axis] for tensor in tensors])
        return None

    def split(self, tensor: Tensor, axes: Sequence[Axis]) -> list[Any]:
        """Each sample's part of a batched tensor whose axes, less the batch axis, are `axes`."""
        nested = [place for place, axis in enumerate(axes) if axis.dim and axis.dim.outer]
        pieces = self._split(tensor, axes[:1] if nested else axes)
        sizes = [self._split(self.lengths(axes[place]), axes[:1]) for place in nested]
        return [
            _nest(piece, axes, dict(zip(nested, own, strict=True)))
            for piece, *own in zip(pieces, *sizes, strict=True)
        ]

    def _split(self, tensor: Tensor, axes: Sequence[Axis]) -> list[Tensor]:
        ragged = [(sample_axis(axes, k), axis) for k, axis in enumerate(axes) if axis.ragged]
        padded, pieces = [], None
        for place, axis in ragged:
            placement = placement_of([axis.ragged])
            if isinstance(placement, Packed):
                lengths = self.lengths(axis).tolist()
                due = placement.span(lengths)
                total = math.prod(placement.in_rows(tensor, place).shape[:2])
                if due != total:
                    raise TypedataError(f"{axis.text} adds up to {due}, not to {total}")
                pieces = placement.rows(tensor, place, lengths)
            if placement.pads:
                padded.append((place, axis))
        if pieces is None:
            pieces = STACKED.rows(tensor, 0, ())
        if len(pieces) != self.count:
            raise TypedataError(f"expected a batch axis of {self.count}, got {list(tensor.shape)}")
        return self._unpad(pieces, padded)

    def _unpad(self, pieces: Sequence[Any], padded: list[tuple[int, Axis]]) -> list[Any]:
        for place, axis in padded:
            sizes = self.lengths(axis).tolist()
            pieces = [_cut(*pair, place, axis) for pair in zip(pieces, sizes, strict=True)]
        return list(pieces)

    def samples(self, record: Record) -> list[Any]:
        given = [field for field in record.fields if field.kind != "computed"]
        keys = [field.key for field in given]

        def sample(*values: object) -> Any:
            return new_sample(record.factory, dict(zip(keys, values, strict=True)), checked=False)

        if not given:
            return [sample() for _ in range(self.count)]
        return _each(sample, len(record.lists), *map(self._column, given))

    def value_of(self, field: Field) -> Any:
        path = self.views.path(field.path)
        value = lookup(self.values, path)
        if value is not None:
            return value
        if field.spec.none_if_empty and field.key in (lookup(self.values, path[:-1]) or ()):
            return self._blank(field)
        raise TypedataError(f"The key {'.'.join(path)!r} was removed from this batch.")

    def _blank(self, field: Field) -> Tensor:
        """The tensor that `none_if_empty` has left out. A size that only this field had is 0."""

        def size_of(dim: Dim) -> int:
            view = self.views.dims.get(self.views.name(dim))
            if view is not None and view.ragged:
                return geometry.size(self.values, view)
            return (view and geometry.carried_size(self.values, view)) or 0

        lead, shape = [self.count], []
        for axis in field.axes:
            if isinstance(placement := placement_of([axis.ragged]), Packed):
                span = placement.span(self.lengths(axis).tolist())
                *lead, size = placement.folded(np.empty(span, bool)).shape
                shape.append(size)
            elif not axis.variadic:
                shape.append(max(0, evaluate(axis.formula, size_of)))
        devices = (leaf.device for leaf in leaves_of(self.values) if isinstance(leaf, Tensor))
        dtype = TORCH[field.spec.dtypes[0]]
        fill = fitting_fill(field.spec.fill, dtype)
        return torch.full([], fill, dtype=dtype, device=next(devices, None)).expand(*lead, *shape)

    def data(self, field: Field) -> list[Any]:
        """Each sample's own values of a field: views, in lists as deep as a sample's are."""
        value = self.value_of(field)
        if field.listed:
            return value
        column = _each(lambda item: item, len(field.parent.lists), self.parts(field, value))
        for outer in self.views.fields.values():
            if outer.record is not None and outer.record in field.parent.lineage:
                column = self._where_present(outer, column)
        return column

    def _column(self, field: Field) -> list[Any]:
        value = self.value_of(field)
        if field.listed or field.record is not None:
            return self.parts(field, value)
        if not field.spec.views:
            return self._where_present(field, self._unbatched(field, value))
        views = [self._unbatched(field, view) for view in value]
        return self._where_present(field, [[each[i] for each in views] for i in range(self.count)])

    def _unbatched(self, field: Field, batched: Tensor) -> list[Any]:
        pieces = self._unshift(
            field, self.split(self._with_gaps(field, plain(batched)), field.axes)
        )
        depth = len(field.parent.lists)
        if field.kind == "scalar":
            return _each(Tensor.item, depth, pieces)
        if field.spec.array_type is None:
            return pieces
        array_type = ARRAY_TYPES[field.spec.array_type]
        canvases = self.canvases(field) if field.within else [None] * self.count
        wrapped = [
            _each(partial(array_type.wrap, spec=field.spec, canvas=canvas), depth, [piece])[0]
            for piece, canvas in zip(pieces, canvases, strict=True)
        ]
        array_type.unbatch(batched, wrapped)
        return wrapped

    def _with_gaps(self, field: Field, batched: Tensor) -> Tensor:
        """A field's tensor with its `missing` value where that was."""
        if field.observed_key is None:
            return batched
        path = (*self.views.path(field.path)[:-1], field.observed_key)
        if (observed := lookup(self.values, path)) is None:
            raise TypedataError(f"The key {'.'.join(path)!r} was removed from this batch.")
        return torch.where(observed, batched, batched.new_full([], field.spec.written_fill))

    def parts(self, field: Field, value: Any) -> list[Any]:
        """Each sample's part of a field's `value`, as views, or `None` where it is absent."""
        if field.record is not None:
            column = self.samples(field.record)
        elif field.listed:
            padded = [
                (sample_axis(field.axes, place), axis)
                for place, axis in enumerate(field.axes)
                if any(map(field.lays_out, axis.dims))
            ]
            return self._unpad(value, padded)
        elif field.spec.views:
            views = [self.split(view, field.axes) for view in value]
            column = [[each[i] for each in views] for i in range(self.count)]
        else:
            column = self.split(value, field.axes)
        return self._where_present(field, column)

    def _where_present(self, field: Field, column: list[Any]) -> list[Any]:
        lists = field.parent.lists
        if field.listed:
            return _each(_unless_none, len(lists), column, self.value_of(field))
        if field.presence_key is None:
            return column
        path = (*self.views.path(field.path)[:-1], field.presence_key)
        present = self.split(lookup(self.values, path).cpu(), lists)
        return _each(lambda item, there: item if there else None, len(lists), column, present)

    def _unshift(self, field: Field, column: list[Any]) -> list[Any]:
        if not shifts_indices(field):
            return column

        def back(value: Any, starts: tuple[int, ...]) -> Any:
            if not isinstance(value, Tensor):
                return value and [back(item, starts) for item in value]
            wide = value.long()
            shift = starts[0] if len(starts) == 1 else wide.new_tensor(starts)[:, None]
            return torch.where(wide < 0, wide, wide - shift).to(value.dtype)  # < 0: ignore_index

        return list(map(back, column, zip(*map(self.starts, field.index_into), strict=True)))

    def starts(self, axis: Axis) -> list[int]:
        """Where each sample begins on a dim that values index."""
        placement = placement_of([axis.ragged])
        if axis.dim is None or not placement.moves_starts:
            return [0] * self.count
        size = geometry.span(self.values, self.views.dims[self.views.name(axis.dim)])
        return placement.starts(self.lengths(axis), size).tolist()


def fitting_fill(fill: float, dtype: torch.dtype) -> float:
    """The pad value, or 0 if `dtype` cannot hold it.

    That happens within a family of dtypes, and then the collate took no such sample.
    """
    if dtype in NAMES and not dtypes.fits(fill, NAMES[dtype]):
        return 0
    return fill


def leaves_in(nested: Any) -> Iterator[Any]:
    """All that lists of lists hold, but `None`."""
    if isinstance(nested, list):
        for item in nested:
            yield from leaves_in(item)
    elif nested is not None:
        yield nested


def _each(make: Callable[..., Any], depth: int, *columns: Any) -> list[Any]:
    """`make` of the entries for each sample, or for each item of lists that are `depth` deep."""
    rows = zip(*columns, strict=True)
    if depth == 0:
        return [make(*row) for row in rows]
    # An absent list has no items.
    return [
        None if any(entry is None for entry in row) else _each(make, depth - 1, *row)
        for row in rows
    ]


def _unless_none(item: object, given: object) -> object:
    return None if given is None else item


def _cut(piece: Tensor | None, length: int, place: int, axis: Axis) -> Any:
    if piece is None:
        return None
    size, placement = piece.shape[place], placement_of([axis.ragged])
    if length > size:
        raise TypedataError(f"a sample has {axis.text} = {length}, but that axis has size {size}")
    data, _ = placement.parts(length, size)
    return with_class_of(piece, piece[along(place, data)])


def _nest(piece: Tensor, axes: Sequence[Axis], sizes: dict[int, Tensor], level: int = 0) -> Any:
    """A padded piece as lists of lists. Its first axis is `axes[level]`, and has no padding.

    `sizes` has the lengths on each later axis with `per`, laid out like that dim's outer dims.
    """
    if not sizes:
        return piece
    own = {place: each.tolist() for place, each in sizes.items() if each.ndim == 1}
    items = []
    for number, item in enumerate(piece):
        for place, lengths in own.items():
            item = _cut(item, lengths[number], place - level - 1, axes[place])
        deeper = {
            place: _cut(each[number], len(item), 0, axes[level + 1])
            for place, each in sizes.items()
            if place not in own
        }
        items.append(_nest(item, axes, deeper, level + 1))
    return items
