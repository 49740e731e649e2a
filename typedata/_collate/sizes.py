"""The sizes of one batch. A field's layout follows from its dims, and from nothing else."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from typedata._errors import Problem
from typedata._spec.layout import Axis, Dim, Field, Layout
from typedata._spec.models import RaggedSpec
from typedata._spec.shapes import evaluate


class Doubt(Exception):
    """Some sample of the batch is bad. Checking them one by one will tell which."""


class Blame(Doubt):
    """The sample at `position` is sound alone, but cannot go into this batch."""

    def __init__(self, position: int, problem: Problem, other: int | None = None) -> None:
        self.position, self.problem, self.other = position, problem, other


class Extent:
    """An axis whose size varies: a length for each piece, and the size that holds them all."""

    __slots__ = ("_mask", "_offsets", "left", "lengths", "pack", "size")

    def __init__(self, lengths: np.ndarray, size: int, ragged: RaggedSpec) -> None:
        self.lengths, self.size = lengths, size
        self.left, self.pack = ragged.padding_side == "left", ragged.pack
        self._mask: np.ndarray | None = None
        self._offsets: np.ndarray | None = None

    @property
    def mask(self) -> np.ndarray:
        if self._mask is None:
            steps = np.arange(self.size - 1, -1, -1) if self.left else np.arange(self.size)
            self._mask = steps < self.lengths[:, None]
        return self._mask

    @property
    def offsets(self) -> np.ndarray:
        """Where each piece begins when they are laid end to end."""
        if self._offsets is None:
            self._offsets = self.lengths.cumsum() - self.lengths
        return self._offsets

    @property
    def starts(self) -> np.ndarray:
        """Where each piece's data begins."""
        return self.offsets if self.pack else (self.size - self.lengths) * self.left


Shape = list[int | Extent]


class Frame:
    """The shape of a sample's part of a field, and that of the batch's tensor."""

    __slots__ = ("batched", "shape", "varying")

    def __init__(self, shape: Shape, count: int) -> None:
        self.shape = shape
        self.varying: list[int] = []
        lead, sizes = [count], []
        for place, axis in enumerate(shape):
            if isinstance(axis, Extent):
                self.varying.append(place)
                if axis.pack:
                    lead = [1] if axis.pack == "row" else []
                axis = axis.size
            sizes.append(axis)
        self.batched = lead + sizes


class Sizes:
    def __init__(self, layout: Layout, columns: Sequence[Sequence[Any]], count: int) -> None:
        self.layout, self.columns, self.count = layout, columns, count
        self.elements = self.padding = 0
        self._extents: dict[Dim | Axis, Extent] = {}
        self._frames: dict[Any, Frame] = {}
        """By the formulas of a field's axes: fields of one shape share a frame."""

    def agreed(self, dim: Dim) -> Any:
        """The one value that all samples give `dim`, or `None` if none gives one."""
        column = self.columns[dim.slot]
        if column.count(column[0]) == len(column):
            return column[0]
        counts = Counter(value for value in column if value is not None)
        usual = max(counts, key=counts.__getitem__)
        for position, value in enumerate(column):
            if value is not None and value != usual:
                raise Blame(position, self.disagreement(dim, value, usual), column.index(usual))
        return usual

    def disagreement(self, dim: Dim, got: Any, usual: Any) -> Problem:
        field = next(
            field
            for field in self.layout.fields
            if field.dtype_dim is dim or any(axis.dim is dim for axis in field.axes)
        )
        if dim.holds == "dtype":
            hint = "Declare one exact dtype, and samples are converted to it."
        elif dim.anonymous or dim.holds == "sizes":
            hint = "If these sizes may vary, give each axis a name and list it in ragged=."
        else:
            hint = (
                f'If {dim} may vary, declare it: class {self.layout.name}(Schema, ragged="{dim}"), '
                f"or ragged: [{dim}] in a file. It is then padded."
            )
        got, usual = (list(each) if isinstance(each, tuple) else each for each in (got, usual))
        return Problem(field.name, "ragged", f"expected {dim} = {usual}, got {got}", hint)

    def of_dim(self, dim: Dim) -> Extent:
        if dim not in self._extents:
            assert dim.ragged is not None
            column = self.columns[dim.slot]
            lengths = list(chain.from_iterable(column)) if dim.outer else column
            size = sum(lengths) if dim.ragged.pack else dim.ragged.padded(max(lengths, default=0))
            self._extents[dim] = Extent(np.array(lengths, np.int64), size, dim.ragged)
        return self._extents[dim]

    def of_axis(self, axis: Axis) -> Any:
        """An `Extent` if the axis varies, and else its size."""
        if axis.ragged is None:
            return max(0, evaluate(axis.formula, lambda dim: self.agreed(dim) or 0))
        if axis.dim is not None:
            return self.of_dim(axis.dim)
        if axis not in self._extents:
            lengths = self.per_sample(axis)
            padded = evaluate(
                axis.formula, lambda d: self.of_dim(d).size if d.ragged else self.agreed(d) or 0
            )
            size = int(lengths.sum()) if axis.ragged.pack else max(0, padded)
            self._extents[axis] = Extent(lengths, size, axis.ragged)
        return self._extents[axis]

    def per_sample(self, axis: Axis) -> np.ndarray:
        if axis.dim is not None and axis.ragged is not None:
            return self.of_dim(axis.dim).lengths
        sizes = evaluate(
            axis.formula, lambda d: self.of_dim(d).lengths if d.ragged else self._static(d)
        )
        return np.maximum(sizes, np.zeros(self.count, np.int64))

    def _static(self, dim: Dim) -> Any:
        if dim.must_agree:
            return self.agreed(dim) or 0
        return np.array([size or 0 for size in self.columns[dim.slot]])

    def frame(self, field: Field) -> Frame:
        if (frame := self._frames.get(field.formulas)) is not None:
            return frame
        shape: Shape = []
        for axis in field.axes:
            if axis.size is not None:
                shape.append(axis.size)
            elif axis.dim is not None and axis.variadic:
                shape += self.agreed(axis.dim) or ()
            else:
                shape.append(self.of_axis(axis))
        frame = self._frames[field.formulas] = Frame(shape, self.count)
        return frame
