"""Columns that the kernel writes. Until then only their shapes are read, and nothing is copied."""

from collections.abc import Callable, Sequence
from itertools import compress, islice
from typing import Any

import numpy as np
from torch import Tensor

from typedata._batch.memory.pool import Allocator
from typedata._check.arrays import NAMES
from typedata._check.rules.rule import Rule
from typedata._collate.columns.column import Column, Measured, Pieces, Written
from typedata._collate.columns.gather import NumberGatherer
from typedata._collate.columns.reader import ColumnReader
from typedata._collate.columns.table_values import ColumnSlice, Numbers
from typedata._collate.kernel.fields import castable, make_kernel, suits_kernel
from typedata._schema.spec.layout import Field
from typedata._schema.tensor_classes.subclasses import plain


class MeasuredValues(Measured):
    """Tensors, arrays, lists and numbers, as the samples hold them."""

    __slots__ = ("free_sizes", "kernel")

    def __init__(
        self,
        field: Field,
        values: Sequence[Any],
        positions: Sequence[int],
        dtype: str,
        kernel: Any,
        free_sizes: list[list[int]],
    ) -> None:
        self.field, self.values, self.positions, self.sizes = field, values, positions, {}
        self.dtype, self.kernel = dtype, kernel
        self.free_sizes = free_sizes
        """For each axis of the values that has no fixed size, its size in each."""

    def write(self, count: int, out: np.ndarray | None, starts: np.ndarray | None) -> Written:
        if len(self.values) == count:
            return self.kernel.write(self.values, self.free_sizes, out, starts)
        sizes = [self.for_all(each, count) for each in self.free_sizes]
        return self.kernel.write(self.for_all(self.values, count), sizes, out, starts)

    def select(self, renumbered: Sequence[int | None]) -> Column:
        stays, values, positions = self._kept(renumbered)
        if not values:  # their dtype and their rank go with them
            return Pieces(self.field, values, positions)
        sizes = [list(compress(each, stays)) for each in self.free_sizes]
        return MeasuredValues(self.field, values, positions, self.dtype, self.kernel, sizes)


class MeasuredSlice(Measured):
    """A column of a table, whose numbers go straight from its arrays to the batch."""

    __slots__ = ("kernel", "location")

    def __init__(
        self,
        field: Field,
        sliced: ColumnSlice,
        positions: Sequence[int],
        kernel: Any,
        location: tuple[Any, ...],
    ) -> None:
        self.field, self.values, self.positions, self.sizes = field, sliced, positions, {}
        self.dtype, self.kernel = field.spec.dtypes[0], kernel
        self.location = location
        """The arguments of `Kernel.write_table` that say where the numbers lie."""

    def write(self, count: int, out: np.ndarray | None, starts: np.ndarray | None) -> Written:
        return self.kernel.write_table(*self.location, out, starts)


class KernelGatherer:
    """Measures what the kernel takes. Python converts the rest, or gathers the whole column."""

    def __init__(self, in_python: NumberGatherer, rules: Sequence[Rule]) -> None:
        self.in_python, self.rules = in_python, rules
        self.field = field = in_python.field
        self.free_axes = [axis for axis in field.axes if axis.size is None]
        self.usual_form = field.spec.dtypes[0], len(field.axes)
        self.has_one_form = len(field.spec.dtypes) == 1 and field.variadic_place is None
        self.reads_tables = self.has_one_form and not field.may_be_absent
        self.table_dtypes = {each: castable(field, as_python=each) for each in (False, True)}
        self._kernels: dict[tuple[str, int], Any] = {}

    def _kernel(self, form: tuple[str, int]) -> Any:
        """The kernel for a dtype and a rank, or `None`."""
        if form not in self._kernels:
            self._kernels[form] = make_kernel(self.in_python.converter, self.rules, *form)
        return self._kernels[form]

    def _form_of(self, value: Any) -> tuple[str, int]:
        """Where the field leaves the dtype or the rank open, a batch's first value chooses."""
        dtype, rank = self.usual_form
        if type(value) not in (Tensor, np.ndarray):
            return dtype, rank
        if NAMES.get(value.dtype) in self.field.spec.dtypes:
            dtype = NAMES[value.dtype]
        return dtype, rank if self.field.variadic_place is None else value.ndim

    def kernel_for(self, first: object) -> tuple[Any, str]:
        """The kernel for a batch that begins with this value, or `None`, and the batch's dtype."""
        form = self.usual_form if self.has_one_form else self._form_of(first)
        return self._kernels.get(form) or self._kernel(form), form[0]

    def gather(
        self,
        values: Sequence[Any],
        positions: Sequence[int],
        memory: Allocator | None,
        suspects: set[int],
    ) -> Column:
        if type(values) is ColumnSlice:
            if column := self._of_table(values, positions, memory):
                return column
            values = self.in_python.out_of_table(values)
        kernel, dtype = self.kernel_for(values[0] if values else None)
        if kernel is None or not values:
            return self.in_python.gather(values, positions, memory, suspects)
        sizes, declined = kernel.measure(values)
        if declined:
            takes_none = len(declined) == len(values)
            if takes_none and (column := self.in_python.joined(values, positions, memory)):
                return column
            for step in (self._convert, self.in_python.require_shape):
                if declined:
                    values, positions = _after(step, declined, values, positions, suspects)
                    sizes, declined = kernel.measure(values)
            if declined or not values:
                return self.in_python.gather(values, positions, memory, suspects)
        column = MeasuredValues(self.field, values, positions, dtype, kernel, sizes)
        if self.has_one_form:
            if sizes:
                column.sizes = dict(zip(self.free_axes, sizes, strict=True))
        else:
            self._add_open_sizes(column)
        return column

    def _convert(self, value: object) -> object:
        converted = self.in_python.convert(value)
        return plain(converted) if isinstance(converted, Tensor) else converted

    def _add_open_sizes(self, column: MeasuredValues) -> None:
        """The sizes behind `...` are one dim, and so is the dtype within a family."""
        count, measured = len(column.values), iter(column.free_sizes)
        for axis in self.free_axes:
            if axis.variadic:
                behind = list(islice(measured, len(column.free_sizes) - len(self.free_axes) + 1))
                column.sizes[axis] = list(zip(*behind, strict=True)) or [()] * count
            else:
                column.sizes[axis] = next(measured)
        if self.in_python.dtype_axis is not None:
            column.sizes[self.in_python.dtype_axis] = [column.dtype] * count

    def _of_table(
        self, sliced: ColumnSlice, positions: Sequence[int], memory: Allocator | None
    ) -> Column | None:
        kernel = self._kernel(self.usual_form) if self.reads_tables else None
        found = self.in_python.table_joiner.numbers_of(sliced) if kernel and len(sliced) else None
        if (
            found is None
            or not self._takes(found)
            or not (lying := found.store.locate(found.starts))
        ):
            return self.in_python.joined(sliced, positions, memory)
        store, lengths = found.store, found.levels[0] if found.levels else None
        location = store.dtype, *lying, lengths, store.item_shape
        column = MeasuredSlice(self.field, sliced, positions, kernel, location)
        if self.free_axes:
            sizes: list[Any] = [*found.levels, *store.item_shape]
            for axis, size in zip(self.field.axes, sizes, strict=True):
                if axis.size is None:
                    column.sizes[axis] = np.broadcast_to(size, len(sliced)).tolist()
        return column

    def _takes(self, found: Numbers) -> bool:
        """Whether each cell is one item or one list of items, which its row would also give."""
        store, depth = found.store, len(found.levels)
        if store.dtype not in self.table_dtypes[store.as_python]:
            return False
        if depth > 1 or depth + len(store.item_shape) != len(self.field.axes):
            return False
        if not store.item_shape:
            return True
        # Among Python's lists, an empty one gives no size to the axes behind.
        is_unsized = depth and not self.in_python.joiner.rest_is_fixed and not found.levels[0].all()
        return not is_unsized and 0 not in store.item_shape


def _after(
    step: Callable[[Any], Any],
    declined: list[int],
    values: Sequence[Any],
    positions: Sequence[int],
    suspects: set[int],
) -> tuple[list[Any], list[int]]:
    """Apply `step` to each declined value. One for which it raises is left out, as a suspect's."""
    values, positions = list(values), list(positions)
    for number in reversed(declined):
        try:
            values[number] = step(values[number])
        except Exception:  # the diagnosis meets it again, and names the sample
            suspects.add(positions.pop(number))
            del values[number]
    return values, positions


def kernel_reader(in_python: ColumnReader) -> ColumnReader:
    """A reader like `in_python`, with the kernel for each field that suits it."""
    gatherers = dict(in_python.gatherers)
    for field, gatherer in in_python.gatherers.items():
        rules = in_python.plan.fields[field].rules
        if isinstance(gatherer, NumberGatherer) and suits_kernel(field, rules):
            gatherers[field] = KernelGatherer(gatherer, rules)
    return ColumnReader(in_python.plan, gatherers)
