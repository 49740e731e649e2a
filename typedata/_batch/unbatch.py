"""From a batch back to samples: padding comes off, and packed fields are cut apart."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from typedata._batch import geometry
from typedata._batch.views import Views, lookup, sample_axis
from typedata._errors import DeclarationError, TypedataError, nearest
from typedata._mapping import new_sample
from typedata._spec.layout import Axis, Dim, Field, Record
from typedata._spec.shapes import evaluate, leaves, parse_shape, substitute


class Unbatcher:
    def __init__(self, values: Any, views: Views, count: int) -> None:
        self.values, self.views, self.count = values, views, count

    def lengths(self, axis: Axis) -> Tensor:
        """The size of `axis` in each sample."""

        def size_of(dim: Dim) -> Any:
            view = self.views.dims[self.views.name(dim)]
            if not (view.lengths if view.ragged else view.carriers):
                for field in self.views.fields.values():
                    places = [k for k, each in enumerate(field.axes) if each.dim is dim]
                    if places and not (field.lays_out(dim) or field.depth):
                        place, column = sample_axis(field.axes, places[0]), self.value_of(field)
                        if all(value is not None for value in column):
                            return torch.tensor([value.shape[place] for value in column])
            return (geometry.lengths if view.ragged else geometry.size)(self.values, view)

        sizes = evaluate(axis.formula, size_of)
        return sizes.clamp(min=0) if isinstance(sizes, Tensor) else torch.full([self.count], sizes)

    def split(self, tensor: Tensor, axes: Sequence[Axis]) -> list[Any]:
        """Each sample's part of a batched tensor whose axes, less the batch axis, are `axes`."""
        nested = [axis for axis in axes if axis.dim is not None and axis.dim.outer is not None]
        pieces = self._split(tensor, axes[:1] if nested else axes)
        sizes = [self._split(self.lengths(axis), axes[:1]) for axis in nested]
        return [_nest(piece, nested, rest) for piece, *rest in zip(pieces, *sizes, strict=True)]

    def _split(self, tensor: Tensor, axes: Sequence[Axis]) -> list[Tensor]:
        ragged = [(sample_axis(axes, k), axis) for k, axis in enumerate(axes) if axis.ragged]
        pieces: Sequence[Tensor] | None = None
        for place, axis in ragged:
            if axis.ragged and axis.ragged.pack:
                joined = tensor[0] if axis.ragged.pack == "row" else tensor
                pieces = joined.split(self.lengths(axis).tolist(), place)
        if pieces is None:
            pieces = [tensor[row] for row in range(len(tensor))]
        if len(pieces) != self.count:
            raise TypedataError(f"expected a batch axis of {self.count}, got {list(tensor.shape)}")
        return self._unpad(pieces, [(k, a) for k, a in ragged if a.ragged and not a.ragged.pack])

    def _unpad(self, pieces: Sequence[Any], padded: list[tuple[int, Axis]]) -> list[Any]:
        for place, axis in padded:
            sizes = self.lengths(axis).tolist()
            pieces = [_cut(*pair, place, axis) for pair in zip(pieces, sizes, strict=True)]
        return list(pieces)

    def unpad(self, tensor: Tensor, shape: str) -> list[Any]:
        try:
            parsed = parse_shape(shape)
        except DeclarationError as error:
            raise TypedataError(error.message) from None
        axes = []
        for axis in parsed:
            names = [] if axis.formula is None or axis.variadic else list(leaves(axis.formula))
            unknown = [name for name in names if name not in self.views.dims]
            for name in unknown:  # a model's own axis may have any name, but not a misspelt one
                if len(names) > 1 or nearest(name, self.views.dims):
                    geometry.ragged_view(self.views.dims, name)
            if names and not unknown:
                axes.append(Axis(axis.text, substitute(axis.formula, self.views.by_name.get)))
            elif isinstance(axis.formula, int):
                axes.append(Axis(axis.text, axis.formula))
            else:
                axes.append(Axis(axis.text, Dim(axis.text, "sizes" if axis.variadic else "size")))
        if not any(axis.ragged for axis in axes):
            geometry.ragged_view(self.views.dims, shape)
        self._check_output(tensor, shape, axes)
        return self.split(tensor, axes)

    def _check_output(self, tensor: Tensor, shape: str, axes: Sequence[Axis]) -> None:
        """Cutting a tensor of another size would give pieces that look right and are not."""
        pack = next((axis.ragged.pack for axis in axes if axis.ragged and axis.ragged.pack), False)
        lead = pack is not True
        if tensor.ndim != lead + len(axes) and not any(axis.variadic for axis in axes):
            raise TypedataError(
                f"{shape!r} must name every axis after the batch axis, and the tensor has the "
                f"shape {list(tensor.shape)}. Use _ for the others."
            )
        if pack == "row" and len(tensor) != 1:
            raise TypedataError(f"expected a batch axis of 1, got {list(tensor.shape)}")
        for place, axis in enumerate(axes):
            if sum(dim.ragged is not None for dim in set(axis.dims)) > 1:
                raise TypedataError(f"{axis.text!r} joins ragged dims. Unflatten that axis first.")
            due = axis.size if axis.ragged is None else self._batched_size(axis)
            got = tensor.shape[lead:][sample_axis(axes, place)]
            if due not in (None, got) and not self._holds_prefixes(axis, got, due):
                raise TypedataError(
                    f"{axis.text} is {due} in this batch, but that axis of the tensor "
                    f"{list(tensor.shape)} is {got}. Write the model's own arithmetic, such as "
                    "(time+3)//4 for a stride of 4 that rounds up."
                )

    def _holds_prefixes(self, axis: Axis, got: int, due: int) -> bool:
        """An RNN may trim right padding, and a strided layer may round the padded size up."""
        if axis.ragged is None or axis.ragged.pack or axis.ragged.padding_side == "left":
            return False
        return bool((self.lengths(axis) <= got).all()) and got <= due + (axis.dim is None)

    def _batched_size(self, axis: Axis) -> Any:
        if axis.ragged and axis.ragged.pack:
            return int(self.lengths(axis).sum())
        views = {dim: self.views.dims[self.views.name(dim)] for dim in axis.dims}
        sizes = {dim: geometry.carried_size(self.values, view) for dim, view in views.items()}
        # Where only lists have a dim, the model chose the padded size.
        return None if None in sizes.values() else max(0, evaluate(axis.formula, sizes.get))

    def samples(self, record: Record) -> list[Any]:
        given = [field for field in record.fields if field.kind != "computed"]
        columns = {field.key: self._column(field) for field in given}
        return [
            new_sample(record.factory, {k: v[i] for k, v in columns.items()}, checked=False)
            for i in range(self.count)
        ]

    def value_of(self, field: Field) -> Any:
        path = self.views.path(field.path)
        value = lookup(self.values, path)
        if value is None:
            raise TypedataError(f"The key {'.'.join(path)!r} was removed from this batch.")
        return value

    def _column(self, field: Field) -> list[Any]:
        column = self.parts(field, self.value_of(field))
        if field.listed or field.record is not None:
            return column
        column = self._unshift(field, column)
        return [x if x is None or field.kind == "tensor" else x.item() for x in column]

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
            column = self._unpad(value, padded)
        else:
            column = self.split(value, field.axes)
        if field.listed:
            present = [item is not None for item in value]
        elif field.presence_key:
            path = (*self.views.path(field.path)[:-1], field.presence_key)
            present = lookup(self.values, path).tolist()
        else:
            return column
        return [item if there else None for item, there in zip(column, present, strict=True)]

    def _unshift(self, field: Field, column: list[Any]) -> list[Any]:
        target = field.index_into
        if target is None or target.ragged is None or target.dim is None:
            return column
        if target.ragged.pack:
            shifts = geometry.offsets(self.lengths(target))[:-1]
        elif target.ragged.padding_side == "left":
            view = self.views.dims[self.views.name(target.dim)]
            shifts = geometry.size(self.values, view) - self.lengths(target)
        else:
            return column

        def back(value: Any, shift: int) -> Any:
            if not isinstance(value, Tensor):
                return value and [back(item, shift) for item in value]
            wide = value.long()
            return torch.where(wide < 0, wide, wide - shift).to(value.dtype)  # < 0: ignore_index

        return list(map(back, column, shifts.tolist()))


def _cut(piece: Tensor | None, length: int, place: int, axis: Axis) -> Any:
    if piece is None:
        return None
    spare = piece.shape[place] - length
    if spare < 0:
        message = (
            f"a sample has {axis.text} = {length}, but that axis has size {piece.shape[place]}"
        )
        raise TypedataError(message)
    left = axis.ragged is not None and axis.ragged.padding_side == "left"
    return piece.narrow(place, spare if left else 0, length)


def _nest(piece: Tensor, axes: Sequence[Axis], sizes: Sequence[Tensor]) -> Any:
    """Lists of lists. `sizes[k]` is laid out like the first `k + 1` axes of `piece`."""
    if not axes:
        return piece
    return [
        _nest(_cut(item, n, 0, axes[0]), axes[1:], [_cut(s[j], n, 0, axes[0]) for s in sizes[1:]])
        for j, (item, n) in enumerate(zip(piece, sizes[0].tolist(), strict=True))
    ]
