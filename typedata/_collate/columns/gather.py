"""From one field's raw values to its `Column`, with the sizes that they give each axis."""

from collections.abc import Callable, Sequence
from operator import attrgetter, itemgetter
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor

from typedata._batch.memory.pool import Allocator
from typedata._check.arrays import TORCH, as_tensor
from typedata._check.convert.converter import Converter, chosen_dtype
from typedata._check.convert.mismatch import Mismatch
from typedata._check.convert.objects import ObjectCheck
from typedata._check.rules.rule import Rule
from typedata._collate.columns.column import Column, Joined, Pieces
from typedata._collate.columns.join import Joiner
from typedata._collate.columns.join_tables import TableJoiner
from typedata._collate.columns.table_values import ColumnSlice
from typedata._schema.spec import dtypes
from typedata._schema.spec.layout import Axis, Field
from typedata._schema.spec.shapes import split_variadic

_SHAPE = attrgetter("shape")
_TRAITS = attrgetter("dtype", "layout", "is_cpu", "is_nested", "requires_grad")


@runtime_checkable
class Gatherer(Protocol):
    def gather(
        self,
        values: Sequence[Any],
        positions: Sequence[int],
        memory: Allocator | None,
        suspects: set[int],
    ) -> Column:
        """The column of these values. A refused one is left out, and added to `suspects`."""


class ObjectGatherer:
    """Makes the columns of a field of Python objects."""

    def __init__(self, field: Field, check: ObjectCheck) -> None:
        self.field, self.check = field, check

    def gather(
        self,
        values: Sequence[Any],
        positions: Sequence[int],
        memory: Allocator | None,
        suspects: set[int],
    ) -> Column:
        if memory is None and self._is_text(values):  # with no batch to make, none is needed
            return Column(self.field, values, positions)
        checked = self.check.many(list(values))
        if checked is None:
            checked, positions = each_of(self.check, values, positions, suspects)
        column = Column(self.field, checked, positions)
        for axis in self.field.axes:  # a list with `along`
            column.sizes[axis] = list(map(len, column.values))
        return column

    def _is_text(self, values: Sequence[Any]) -> bool:
        if type(values) is not ColumnSlice or self.check.annotation is not str:
            return False
        return values.column.is_text(values.rows)


class NumberGatherer:
    """Makes the columns of a numeric field. It converts values one by one only if it must."""

    def __init__(self, field: Field, converter: Converter, rules: Sequence[Rule]) -> None:
        self.field, self.converter = field, converter
        self.joiner = Joiner(field, converter, rules)
        self.table_joiner = TableJoiner(self.joiner)
        self.fixed_shape = tuple(axis.size for axis in field.axes)
        real = [name for name in converter.dtypes if name not in dtypes.COMPLEX]
        self.final_traits = {(TORCH[name], torch.strided, True, False, False) for name in real}
        self.dtype_axis: Axis | None = None
        """The dtype within a family is bound and compared like a size."""
        if field.dtype_dim is not None:
            self.dtype_axis = Axis("dtype", field.dtype_dim)

    def gather(
        self,
        values: Sequence[Any],
        positions: Sequence[int],
        memory: Allocator | None,
        suspects: set[int],
    ) -> Column:
        """The column of these values. One of a wrong type or shape makes its sample a suspect."""
        column = self.joined(values, positions, memory)
        if column is not None:
            return column
        if type(values) is ColumnSlice:
            return self.gather(self.out_of_table(values), positions, memory, suspects)
        if self.field.kind == "scalar":
            values, positions = each_of(self.convert, values, positions, suspects)
            return self.joined(values, positions, memory) or Pieces(self.field, values, positions)
        if not self._are_final_tensors(values):
            values, positions = each_of(self.convert, values, positions, suspects)
            if column := self.joined(self._of_one_form(values), positions, memory):
                return column
        if pieces := self._pieces(values, positions):
            return pieces
        values, positions = each_of(self.require_shape, values, positions, suspects)
        if column := self.joined(self._of_one_form(values), positions, memory):
            return column
        pieces = self._pieces(values, positions)
        assert pieces is not None
        return pieces

    def out_of_table(self, sliced: ColumnSlice) -> Sequence[Any]:
        """A value for each row: an array, if that is sure to be judged as its lists would be."""
        arrays = None if self.joiner.can_join else self.table_joiner.split(sliced)
        return arrays or sliced.tolist()

    def _are_final_tensors(self, values: Sequence[Any]) -> bool:
        """Whether conversion would leave each value as it is."""
        if self.field.depth or set(map(type, values)) != {Tensor}:
            return False
        if self.converter.empty_shape is not None and 0 in map(Tensor.numel, values):
            return False
        return set(map(_TRAITS, values)) <= self.final_traits and not any(
            map(Tensor.is_neg, values)
        )

    def joined(
        self, values: Sequence[Any], positions: Sequence[int], memory: Allocator | None
    ) -> Joined | None:
        if not values:
            return None
        if type(values) is ColumnSlice:
            column = self.table_joiner.join(values, positions, memory)
        else:
            column = self.joiner.join(values, positions, memory)
        if column is None:
            return None
        shape = column.array.shape
        if column.lengths is None:
            shape = shape[1:]
        if self.field.depth:
            if shape[1:] != self.fixed_shape[self.field.depth + 1 :]:
                return None
        elif shape != self.fixed_shape:
            sizes = self._matched(shape)
            if sizes is None:
                return None
            for axis, size in zip(self.field.axes, sizes, strict=True):
                if axis.ragged is not None and column.lengths is not None:
                    column.sizes[axis] = column.lengths
                elif axis.size is None:
                    column.sizes[axis] = [size] * len(values)
        if self.dtype_axis is not None:
            column.sizes[self.dtype_axis] = _chosen_dtypes(column)
        return column

    def convert(self, value: object) -> Any:
        """One value in a declared dtype. It raises if the value has none."""
        if self.field.kind == "scalar":
            return self.converter.scalar(value)
        return self.converter.arrays(value, self.field.depth)

    def _shapes(self, values: Sequence[Any]) -> list[tuple[Any, ...]]:
        """For each value, a size for each declared axis."""
        if self.field.depth:
            return list(map(self.converter.nested_shape, values))
        shapes = list(map(_SHAPE, values))
        if (place := self.field.variadic_place) is None:
            return shapes
        return [split_variadic(tuple(shape), place, len(self.field.axes)) for shape in shapes]

    def require_shape(self, value: object) -> object:
        """Raise unless a converted value has the declared rank and fixed sizes."""
        if self.field.kind == "tensor" and self._pieces([value], [0]) is None:
            raise ValueError("the shape is wrong")
        return value

    def _matched(self, shape: tuple[Any, ...]) -> Sequence[object] | None:
        """A size for each declared axis, if `shape` has the rank and the fixed sizes."""
        sizes = split_variadic(shape, self.field.variadic_place, len(self.fixed_shape))
        if len(sizes) != len(self.fixed_shape):
            return None
        for due, size in zip(self.fixed_shape, sizes, strict=True):
            if due is not None and due != size:
                return None
        return sizes

    def _of_one_form(self, values: Sequence[Any]) -> Sequence[Any]:
        if set(map(type, values)) == {Tensor, np.ndarray}:
            return list(map(as_tensor, values))
        return values

    def _pieces(self, values: Sequence[Any], positions: Sequence[int]) -> Pieces | None:
        """The converted values as a column, unless one has a wrong rank or fixed size."""
        try:
            shapes = self._shapes(values)
        except Mismatch:
            return None
        if not set(map(len, shapes)) <= {len(self.field.axes)}:
            return None
        column = Pieces(self.field, values, positions, set(map(type, values)) == {Tensor})
        for place, axis in enumerate(self.field.axes):
            sizes = list(map(itemgetter(place), shapes))
            if axis.size is None:
                column.sizes[axis] = sizes
            elif sizes.count(axis.size) < len(sizes):
                return None
        if self.dtype_axis is not None:
            depth = self.field.depth
            column.sizes[self.dtype_axis] = [chosen_dtype(value, depth) for value in values]
        return column


def _chosen_dtypes(column: Joined) -> list[str | None]:
    """The dtype that each value chooses within a family. An empty value chooses none."""
    if column.array.size == 0:
        return [None] * len(column.values)
    if column.lengths is None:
        return [column.dtype] * len(column.values)
    return [column.dtype if length else None for length in column.lengths]


def each_of(
    step: Callable[[Any], Any], values: Sequence[Any], positions: Sequence[int], suspects: set[int]
) -> tuple[list[Any], list[int]]:
    """`step` of each value, and the positions where it worked. The others become suspects."""
    results, kept = [], []
    for position, value in zip(positions, values, strict=True):
        try:
            results.append(step(value))
        except Exception:  # the diagnosis meets it again, and names the sample
            suspects.add(position)
        else:
            kept.append(position)
    return results, kept
