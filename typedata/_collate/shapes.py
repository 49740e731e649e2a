"""The shapes of one batch. A field's layout follows from its dims, and from nothing else."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from typedata._batch.placement import (
    STACKED,
    Packed,
    PackedInRows,
    Padded,
    Placement,
    placement_of,
    placement_of_dim,
)
from typedata._collate.columns.sizes import Sizes
from typedata._schema.spec.layout import Axis, Dim, Field
from typedata._schema.spec.shapes import Formula, evaluate


class Extent:
    """An axis whose size varies: a length for each piece, and the size that holds them all."""

    __slots__ = (
        "_documents",
        "_mask",
        "_segments",
        "_span",
        "_starts",
        "lengths",
        "placement",
        "size",
    )

    def __init__(self, lengths: np.ndarray, size: int, placement: Placement) -> None:
        self.lengths, self.size, self.placement = lengths, size, placement
        self._mask: np.ndarray | None = None
        self._starts: np.ndarray | None = None
        self._segments: np.ndarray | None = None
        self._documents: np.ndarray | None = None
        self._span: int | None = None

    @property
    def mask(self) -> np.ndarray:
        """A mask of `[rows, size]` that is True on data."""
        if self._mask is None:
            if isinstance(self.placement, Padded):
                self._mask = self.placement.mask(self.lengths, np.arange(self.size))
            else:
                self._mask = np.atleast_2d(self.segments >= 0)
        return self._mask

    @property
    def segments(self) -> np.ndarray:
        if self._segments is None:
            assert isinstance(self.placement, Packed)
            self._segments = self.placement.segments(self.lengths, self.span)
        return self._segments

    @property
    def documents(self) -> np.ndarray:
        """The lengths of the samples, and of each stretch of padding on a packed axis."""
        if not isinstance(self.placement, Packed):
            return self.lengths
        if self._documents is None:
            self._documents = self.placement.documents(self.lengths, self.span)
        return self._documents

    @property
    def starts(self) -> np.ndarray:
        if self._starts is None:
            self._starts = self.placement.starts(self.lengths, self.span)
        return self._starts

    @property
    def span(self) -> int:
        """The size that `starts` count along. With several packed rows, it covers them all."""
        if type(self.placement) is not PackedInRows:
            return self.size
        if self._span is None:
            self._span = self.placement.span(self.lengths.tolist())
        return self._span

    def lead_shape(self, count: int) -> list[int]:
        if type(self.placement) is PackedInRows:
            return [self.span // self.size]
        return self.placement.lead_shape(count)

    def picked(self, pieces: list[int]) -> "Extent":
        """The extent of these pieces alone, each of which stays where it is."""
        extent = Extent(self.lengths[pieces], self.size, self.placement)
        extent._starts = self.starts[pieces]
        return extent


Shape = list[int | Extent]


class FieldShape:
    """The shape of a sample's part of a field, and that of the batch's tensor."""

    __slots__ = ("axes", "batched", "placement", "ragged")

    def __init__(self, axes: Shape, count: int) -> None:
        self.axes = axes
        self.ragged: dict[int, Extent] = {}
        """The extent of each ragged axis, by its number in a sample."""
        self.placement = STACKED
        lead, sizes = [count], []
        for place, axis in enumerate(axes):
            if isinstance(axis, Extent):
                self.ragged[place] = axis
                if not self.placement.packed:
                    self.placement, lead = axis.placement, axis.lead_shape(count)
                axis = axis.size
            sizes.append(axis)
        self.batched = lead + sizes

    def elements_of(self, position: int) -> int:
        """How many elements one sample has, without padding."""
        return math.prod(
            int(axis.lengths[position]) if isinstance(axis, Extent) else axis for axis in self.axes
        )

    def packed_starts(self) -> np.ndarray | None:
        """Where each sample starts on the packed axis, if there is one."""
        for extent in self.ragged.values():
            if extent.placement.packed:
                return extent.starts
        return None

    def rows(self, out: np.ndarray) -> list[np.ndarray]:
        """The part of `out` that each sample owns, with its padding."""
        for axis, extent in self.ragged.items():
            if extent.placement.packed:
                return extent.placement.rows(out, axis, extent.lengths.tolist())
        return STACKED.rows(out, 0, ())


class BatchShapes:
    """The sizes in one batch, each worked out once: fields on a dim share its lengths and mask."""

    __slots__ = ("_extents", "_shapes", "count", "elements", "padding", "sizes")

    def __init__(self, sizes: Sizes, count: int) -> None:
        self.sizes, self.count = sizes, count
        self.elements = self.padding = 0
        """The counts over the tensors written so far that have a ragged axis."""
        self._extents: dict[Dim | Axis, Extent] = {}
        self._shapes: dict[tuple[Formula, ...], FieldShape] = {}

    def agreed(self, dim: Dim) -> Any:
        """The one value that all samples give `dim`, or `None` if none gives one."""
        for value in self.sizes[dim]:
            if value is not None:
                return value
        return None

    def padded_size(self, dim: Dim) -> int:
        """The size of a dim that is neither packed nor inside another."""
        if dim.ragged is None:
            return self.sizes[dim][0]
        return dim.ragged.padded(max(self.sizes[dim]))

    def of_dim(self, dim: Dim) -> Extent:
        if dim not in self._extents:
            lengths: Sequence[int] = self.sizes[dim]
            if dim.outer is not None:
                lengths = list(chain.from_iterable(self.sizes[dim]))
            placement = placement_of_dim(dim)
            self._extents[dim] = Extent(
                np.array(lengths, np.int64), placement.size(lengths), placement
            )
        return self._extents[dim]

    def of_ragged_axis(self, axis: Axis) -> Extent:
        if axis.dim is not None:
            return self.of_dim(axis.dim)
        if axis not in self._extents:
            placement = placement_of([axis.ragged])
            lengths = np.maximum(evaluate(axis.formula, self._lengths), 0)
            size = int(lengths.sum()) if placement.packed else self._size(axis)
            self._extents[axis] = Extent(lengths, size, placement)
        return self._extents[axis]

    def _lengths(self, dim: Dim) -> np.ndarray | int:
        if dim.ragged is not None:
            return self.of_dim(dim).lengths
        if dim.must_agree:
            return self.agreed(dim) or 0
        return np.array([size or 0 for size in self.sizes[dim]])

    def _size(self, axis: Axis) -> int:
        """The axis's formula, at the padded sizes."""

        def size_of(dim: Dim) -> int:
            if dim.ragged is None:
                return self.agreed(dim) or 0
            return self.of_dim(dim).size

        return max(0, evaluate(axis.formula, size_of))

    def of_axis(self, axis: Axis) -> int | Extent:
        if axis.size is not None:
            return axis.size
        if axis.ragged is not None:
            return self.of_ragged_axis(axis)
        return self._size(axis)

    def of_field(self, field: Field) -> FieldShape:
        shape = self._shapes.get(field.formulas)
        if shape is None:
            axes: Shape = []
            for axis in field.axes:
                if axis.variadic and axis.dim is not None:
                    axes += self.agreed(axis.dim) or ()
                else:
                    axes.append(self.of_axis(axis))
            shape = self._shapes[field.formulas] = FieldShape(axes, self.count)
        return shape
