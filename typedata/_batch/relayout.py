"""One tensor of a selection: its samples are taken out of their batches, and placed anew.

In between they are a *block*, whose first axis counts the samples, or the elements of a packed dim.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from typedata._batch.placement import STACKED, Packed, placement_of, placement_of_axes
from typedata._batch.unbatch import Unbatcher, fitting_fill, leaves_in
from typedata._check.arrays import TORCH, along, positions_of_runs
from typedata._schema.errors import TypedataError
from typedata._schema.sample import summarise
from typedata._schema.spec.layout import Axis, Dim, Field, sample_axis
from typedata._schema.spec.shapes import evaluate


class Pick(NamedTuple):
    """Some samples of one batch."""

    batch: Unbatcher
    positions: np.ndarray

    def values(self, field: Field) -> Iterator[Tensor]:
        """The tensors that the picked samples gave a field."""
        data = self.batch.data(field)
        return leaves_in([data[position] for position in self.positions.tolist()])

    def has(self, field: Field) -> bool:
        if not (field.may_be_absent or field.depth or field.parent.lists):
            return True
        return any(True for _ in self.values(field))

    def has_elements(self, field: Field) -> bool:
        return any(value.numel() for value in self.values(field))

    def gives(self, dim: Dim) -> bool:
        """Whether the samples give a size to a dim that is not ragged."""
        fields = [field for field in self.batch.fields() if dim in field.formulas]
        return not fields or any(map(self.has, fields))

    def lengths(self, axis: Axis) -> np.ndarray:
        """The picked samples' sizes on an axis without `per`."""
        return self.batch.lengths_on_cpu(axis)[self.positions]


class Target:
    """The sizes of the batch that is being made."""

    def __init__(self, picks: Sequence[Pick]) -> None:
        self.picks = picks
        self.count = sum(len(pick.positions) for pick in picks)
        self._sizes: dict[Dim, int] = {}

    def lengths(self, axis: Axis) -> np.ndarray:
        return np.concatenate([pick.lengths(axis) for pick in self.picks])

    def size_of(self, axis: Axis) -> int:
        """The size in the new batch of an axis that is not packed."""
        for dim in set(axis.dims) - self._sizes.keys():
            self._sizes[dim] = self._measure(dim)
        return max(0, evaluate(axis.formula, self._sizes.get))

    def _measure(self, dim: Dim) -> int:
        [axis] = axes_of([dim])
        if dim.ragged is None:
            given = [int(pick.lengths(axis).max()) for pick in self.picks if pick.gives(dim)]
            return max(given, default=0)
        lengths = [torch.from_numpy(pick.batch.lengths_on_cpu(axis)) for pick in self.picks]
        picked = gather(self, lengths, axes_of(dim.outers))
        return dim.ragged.padded(int(picked.numpy().max(initial=0)))


def axes_of(dims: Sequence[Dim]) -> tuple[Axis, ...]:
    return tuple(Axis(dim.name, dim) for dim in dims)


class _Block(NamedTuple):
    """One batch's part of the tensor that is being gathered."""

    pick: Pick
    tensor: Tensor | None
    """The picked samples' values, or `None` for a view that no sample of that batch has."""


def gather(
    target: Target,
    tensors: Sequence[Tensor | None],
    axes: Sequence[Axis],
    field: Field | None = None,
) -> Tensor:
    """One tensor of the new batch, from the picked samples of `tensors`.

    `tensors` has one for each pick. `field` is `None` for a key that the collate adds.
    """
    run = _Run.among(axes)
    others = [axis for axis in axes if run is None or axis is not run.axis]
    blocks = [
        _Block(pick, tensor if tensor is None else _taken(tensor, pick, run))
        for pick, tensor in zip(target.picks, tensors, strict=True)
    ]
    fill = field.spec.fill if field else 0
    pad = _pad_value(blocks, field, fill)
    sizes = [size for k in range(len(others)) for size in _sizes(target, blocks, others, k)]
    parts = []
    for pick, tensor in blocks:
        count = len(pick.positions) if run is None else int(pick.lengths(run.axis).sum())
        if tensor is not None:
            tensor = _resized(tensor, pick, others, target, fill)
        if tensor is None or [*tensor.shape[1:], tensor.dtype] != [*sizes, pad.dtype]:
            _require_blank(field, pick, tensor, sizes, pad)
            tensor = pad.expand(count, *sizes)
        parts.append(tensor)
    joined = parts[0] if len(parts) == 1 else torch.cat(parts)
    if run is not None:
        joined = run.placed(joined, target.lengths(run.axis), pad)
    return joined.contiguous()


class _Run(NamedTuple):
    """A tensor's packed axis."""

    axis: Axis
    number: int
    """The position of the packed axis among a sample's axes."""
    placement: Packed

    @classmethod
    def among(cls, axes: Sequence[Axis]) -> "_Run | None":
        placement = placement_of_axes(axes)
        if not isinstance(placement, Packed):
            return None
        place = next(k for k, axis in enumerate(axes) if axis.ragged and axis.ragged.pack)
        return cls(axes[place], sample_axis(axes, place), placement)

    def taken(self, tensor: Tensor, pick: Pick) -> Tensor:
        lengths = pick.batch.lengths_on_cpu(self.axis)
        elements = self.placement.in_rows(tensor, self.number).flatten(0, 1)
        if len(elements) != (span := self.placement.span(lengths.tolist())):
            raise TypedataError(f"{self.axis.text} adds up to {span}, not to {len(elements)}")
        starts = self.placement.starts(lengths, span)
        return _rows(elements, positions_of_runs(starts[pick.positions], lengths[pick.positions]))

    def placed(self, elements: Tensor, lengths: np.ndarray, pad: Tensor) -> Tensor:
        placement, rest = self.placement, elements.shape[1:]
        longest = placement.spec.longest_run
        if longest is not None and len(elements) > longest:
            raise TypedataError(
                f"{self.axis.text} would add up to {len(elements)}, and pad_to is {longest}."
            )
        span = placement.span(lengths.tolist())
        if span > len(elements):
            places = positions_of_runs(placement.starts(lengths, span), lengths)
            sources = np.full(span, len(elements))
            sources[places] = np.arange(len(elements))
            elements = _rows(torch.cat([elements, pad.expand(1, *rest)]), sources)
        lead = placement.folded(np.empty(span, bool)).shape
        batched = elements.reshape(*lead, *rest)
        return batched.movedim(len(placement.lead), placement.batch_axis(self.number))


def _taken(tensor: Tensor, pick: Pick, run: _Run | None) -> Tensor:
    if run is not None:
        return run.taken(tensor, pick)
    if len(tensor) != pick.batch.count:
        raise TypedataError(
            f"expected a batch axis of {pick.batch.count}, got {list(tensor.shape)}"
        )
    return _rows(tensor, pick.positions)


def _rows(tensor: Tensor, rows: np.ndarray) -> Tensor:
    return tensor[torch.from_numpy(rows).to(tensor.device)]


def _pad_value(blocks: Sequence[_Block], field: Field | None, fill: float) -> Tensor:
    """The pad value, in the dtype and on the device of the result."""
    tensors = [block.tensor for block in blocks if block.tensor is not None]
    dtype = tensors[0].dtype
    if field is not None and (field.dtype_dim or any(each.dtype != dtype for each in tensors)):
        dtype = _chosen_dtype(blocks, field)
    return tensors[0].new_full([], fitting_fill(fill, dtype), dtype=dtype)


def _chosen_dtype(blocks: Sequence[_Block], field: Field) -> torch.dtype:
    """The dtype of the result.

    As in the collate, a sample with elements has the first word, and an absent one none.
    """
    for decides in (Pick.has_elements, Pick.has):
        for pick, tensor in blocks:
            if tensor is not None and decides(pick, field):
                return tensor.dtype
    return TORCH[field.spec.dtypes[0]]


def _sizes(
    target: Target, blocks: Sequence[_Block], axes: Sequence[Axis], place: int
) -> tuple[int, ...]:
    """What one declared axis stands for in the result. An absent value tells no size."""
    axis = axes[place]
    if axis.ragged is not None:
        return (target.size_of(axis),)
    given = []
    for pick, tensor in blocks:
        if tensor is None or not all(map(pick.gives, axis.dims)):
            continue
        shape = tuple(tensor.shape[1:])
        if axis.variadic:
            given.append(shape[place : len(shape) - len(axes) + place + 1])
        else:
            given.append((shape[sample_axis(axes, place)],))
    if given:
        return max(given, key=lambda sizes: (len(sizes), math.prod(sizes)))
    if axis.variadic:
        return ()
    return (max(0, evaluate(axis.formula, lambda _: 0)),)


def _resized(
    block: Tensor, pick: Pick, axes: Sequence[Axis], target: Target, fill: float
) -> Tensor:
    for place, axis in enumerate(axes):
        if axis.ragged is not None:
            number = STACKED.batch_axis(sample_axis(axes, place))
            longest, size = pick.batch.lengths_on_cpu(axis).max(initial=0), block.shape[number]
            if longest > size:
                raise TypedataError(
                    f"a sample has {axis.text} = {longest}, but that axis has size {size}"
                )
            block = repadded(block, number, target.size_of(axis), axis, fill)
    return block


def repadded(tensor: Tensor, number: int, size: int, axis: Axis, fill: float) -> Tensor:
    """`tensor` with `size` on one axis: padding comes or goes on the side where it lies."""
    placement, old = placement_of([axis.ragged]), tensor.shape[number]
    if size <= old:
        return tensor[along(number, placement.parts(size, old)[0])]
    shape = list(tensor.shape)
    shape[number] = size - old
    parts = [tensor, tensor.new_full(shape, fitting_fill(fill, tensor.dtype))]
    if placement.moves_starts:
        parts.reverse()
    return torch.cat(parts, number)


def _require_blank(
    field: Field | None, pick: Pick, block: Tensor | None, sizes: list[int], pad: Tensor
) -> None:
    """Raise unless `block` holds only padding, which alone can take another shape or dtype."""
    if field is None or block is None or not pick.has(field):
        return
    may_be_empty = any(axis.ragged for axis in field.axes) or list(block.shape[1:]) == sizes
    if may_be_empty and not pick.has_elements(field):
        return
    raise TypedataError(
        f"These batches differ in {field.name}, on more than a ragged dim: "
        f"{summarise(block)} does not go with {summarise(pad.expand(len(block), *sizes))}."
    )
