"""Where each sample lies in a batch's tensor: stacked, padded, packed, or packed in rows.

The collate writes by it, and masks, `select` and `unbatch` read by it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from typedata._check.arrays import A, along
from typedata._schema.spec.layout import Axis, Dim, Field
from typedata._schema.spec.models import RaggedSpec

if TYPE_CHECKING:
    Size = int
else:
    Size = int | torch.SymInt | Tensor  # as it is under export and tracing


@dataclass(frozen=True)
class Placement:
    """The placement of stacked samples, and the base of the others: sample `i` fills row `i`.

    It is plain data, which `torch.compile` traces.
    """

    lead: ClassVar[tuple[str, ...]] = ("batch",)
    """The axes of the batch's tensor that come before a sample's own."""
    packed: ClassVar[bool] = False

    pads: bool
    """Whether there may be padding."""

    @property
    def moves_starts(self) -> bool:
        """Whether a sample may start past 0, so that indices into it must be shifted."""
        return False

    def batch_axis(self, sample_axis: int) -> int:
        """Which axis of the batch's tensor an axis of a sample is."""
        if sample_axis < 0:
            return sample_axis
        return sample_axis + len(self.lead)

    def lead_shape(self, count: int) -> list[int]:
        return [count]

    def size(self, lengths: Sequence[int]) -> int:
        """The size of the axis that holds samples of these lengths."""
        return max(lengths, default=0)

    def starts(self, lengths: A, size: Size) -> A:
        """Where each sample's data begins on the axis that holds it."""
        return lengths * 0

    def parts(self, length: int, size: int) -> tuple[slice, slice]:
        """The slices of one sample's own part that hold its data, and its padding."""
        return slice(0, length), slice(length, size)

    def rows(self, batched: A, axis: int, lengths: Sequence[int]) -> list[A]:
        """Views of the part that each sample owns, with any padding. `axis` is a sample's."""
        return [batched[row, ...] for row in range(batched.shape[0])]


@dataclass(frozen=True)
class Padded(Placement):
    """The placement in which each sample has a row, with padding on one side.

    `steps` is `arange(size)`, made by the caller in its own library and on its device.
    """

    spec: RaggedSpec
    left: bool

    @property
    def moves_starts(self) -> bool:
        return self.left

    def size(self, lengths: Sequence[int]) -> int:
        return self.spec.padded(max(lengths, default=0))

    def starts(self, lengths: A, size: Size) -> A:
        if self.left:
            return size - lengths
        return lengths * 0

    def mask(self, lengths: A, steps: A) -> A:
        """True on data, with one more axis than `lengths`."""
        if self.left:
            return steps >= self.starts(lengths, steps.shape[0])[..., None]
        return steps < lengths[..., None]

    def positions(self, lengths: A, steps: A) -> A:
        """Each element's position within its sample. Padding holds 0."""
        starts = self.starts(lengths, steps.shape[0])
        return (steps - starts[..., None]) * self.mask(lengths, steps)

    def parts(self, length: int, size: int) -> tuple[slice, slice]:
        if self.left:
            return slice(size - length, size), slice(0, size - length)
        return slice(0, length), slice(length, size)


def crossed(masks: Sequence[A], shared: int = 1) -> A:
    """Masks combined behind their `shared` first axes: `[B, H]` and `[B, W]` give `[B, H, W]`."""
    combined = masks[0]
    for mask in masks[1:]:
        earlier = _with_axes(combined, combined.ndim, mask.ndim - shared)
        combined = earlier & _with_axes(mask, shared, combined.ndim - shared)
    return combined


def _with_axes(mask: A, place: int, count: int) -> A:
    """`mask` with `count` more axes of size 1 at `place`."""
    index: tuple[Any, ...] = (*[slice(None)] * place, *[None] * count)
    return mask[index]


@dataclass(frozen=True)
class Packed(Placement):
    """The placement of samples end to end with no batch axis, as graphs are batched.

    Starts count along the *span*: all rows laid end to end, with their padding.
    """

    lead: ClassVar[tuple[str, ...]] = ()
    packed: ClassVar[bool] = True

    spec: RaggedSpec

    @property
    def moves_starts(self) -> bool:
        return True

    def lead_shape(self, count: int) -> list[int]:
        return [1] * len(self.lead)

    def size(self, lengths: Sequence[int]) -> int:
        return self.spec.padded(sum(lengths))

    def span(self, lengths: Sequence[int]) -> int:
        return self.size(lengths)

    def starts(self, lengths: A, size: Size) -> A:
        """Where each sample begins along the span, whose length is `size`."""
        return lengths.cumsum(0) - lengths

    def rows(self, batched: A, axis: int, lengths: Sequence[int]) -> list[A]:
        return _parts(batched[(0,) * len(self.lead)], axis, lengths)

    def in_rows(self, batched: A, axis: int) -> A:
        """A view whose first axes are the rows and the packed one. `axis` is a sample's."""
        if not self.lead:
            batched = batched[None]
        if axis >= 0:
            axis += 1
        if axis == 1:
            return batched
        if isinstance(batched, np.ndarray):
            return np.moveaxis(batched, axis, 1)
        return batched.movedim(axis, 1)

    def folded(self, along_span: A) -> A:
        """An entry for each place of the span, laid out like the dim."""
        return along_span[(None,) * len(self.lead)]

    def segments(self, lengths: A, span: Size) -> A:
        """Each element's sample. Padding holds -1."""
        runs, owners = self._runs(lengths, span)
        return self.folded(_repeated(owners, runs, span))

    def positions(self, lengths: A, steps: A) -> A:
        """Each element's position within its document. `steps` is `arange(span)`."""
        runs, _ = self._runs(lengths, steps.shape[0])
        return self.folded(steps - _repeated(runs.cumsum(0) - runs, runs, steps.shape[0]))

    def documents(self, lengths: A, span: Size) -> A:
        """The lengths of the samples and of each stretch of padding, in their order."""
        if not self.pads:
            return lengths
        runs, owners = self._runs(lengths, span)
        return runs[(owners >= 0) | (runs > 0)]

    def _runs(self, lengths: A, span: Size) -> tuple[A, A]:
        """The length of each sample and of the padding behind it, and the segment of each."""
        numbers = (lengths * 0 + 1).cumsum(0) - 1
        if not self.pads:
            return lengths, numbers
        starts = self.starts(lengths, span)
        next_starts = starts * 0 + span
        next_starts[:-1] = starts[1:]
        gaps = next_starts - starts - lengths
        return _interleaved(lengths, gaps), _interleaved(numbers, numbers * 0 - 1)


@dataclass(frozen=True)
class PackedInRow(Packed):
    """Packing behind a batch axis of size 1, as language models take packed documents."""

    lead: ClassVar[tuple[str, ...]] = ("1",)


@dataclass(frozen=True)
class PackedInRows(Packed):
    """Packing in order, with a new row where the next sample does not fit. None crosses a row."""

    lead: ClassVar[tuple[str, ...]] = ("rows",)

    row_size: int

    def size(self, lengths: Sequence[int]) -> int:
        return self.row_size

    def span(self, lengths: Sequence[int]) -> int:
        return len(self._by_row(lengths)) * self.row_size

    def _by_row(self, lengths: Sequence[int]) -> list[list[int]]:
        rows: list[list[int]] = [[]]
        room = self.row_size
        for length in lengths:
            if length > room:
                rows.append([])
                room = self.row_size
            rows[-1].append(length)
            room -= length
        return rows

    def starts(self, lengths: A, size: Size) -> A:
        if isinstance(lengths, np.ndarray):
            starts: list[int] = []
            for number, row in enumerate(self._by_row(lengths.tolist())):
                starts += accumulate(row[:-1], initial=number * self.row_size)
            return np.array(starts, np.int64)
        # Row by row, without reading a value in Python, so that it compiles.
        ends = lengths.cumsum(0)
        for row_end in range(self.row_size, size, self.row_size):
            is_later = ends > row_end
            gap = row_end - (ends * ~is_later).max()
            ends = ends + is_later * gap
        return ends - lengths

    def rows(self, batched: A, axis: int, lengths: Sequence[int]) -> list[A]:
        rows = enumerate(self._by_row(lengths))
        return [part for number, row in rows for part in _parts(batched[number], axis, row)]

    def folded(self, along_span: A) -> A:
        return along_span.reshape(-1, self.row_size)


def _parts(run: A, axis: int, lengths: Sequence[int]) -> list[A]:
    """Views of each sample's part of a packed run. The last sample owns the padding."""
    starts: list[int] = list(accumulate(lengths, initial=0))[:-1]
    return [run[along(axis, slice(start, end))] for start, end in pairwise([*starts, None])]


def _repeated(values: A, counts: A, total: Size) -> A:
    if isinstance(values, np.ndarray):
        return values.repeat(counts)
    return values.repeat_interleave(counts, output_size=total)


def _interleaved(first: A, second: A) -> A:
    if isinstance(first, np.ndarray):
        return np.stack([first, second], 1).ravel()
    return torch.stack([first, second], 1).flatten()


STACKED = Placement(pads=False)


def placement_of(dims: Iterable[RaggedSpec | None]) -> Placement:
    """The placement of a tensor with these dims: a packed one decides, or the first ragged one."""
    ragged = [dim for dim in dims if dim is not None]
    for dim in ragged:
        if dim.row_size is not None:
            return PackedInRows(True, dim, dim.row_size)
        if dim.pack == "row":
            return PackedInRow(dim.pads, dim)
        if dim.pack:
            return Packed(dim.pads, dim)
    for dim in ragged:
        return Padded(True, dim, dim.padding_side == "left")
    return STACKED


def placement_of_axes(axes: Iterable[Axis]) -> Placement:
    return placement_of([axis.ragged for axis in axes])


@lru_cache(maxsize=1024)
def placement_of_dim(dim: Dim) -> Placement:
    return placement_of([dim.ragged])


def shifts_indices(field: Field) -> bool:
    """Whether samples start past 0 on a dim that this field's values index."""
    return any(placement_of([axis.ragged]).moves_starts for axis in field.index_into)
