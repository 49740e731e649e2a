"""Joining values that are all of one form: tensors, arrays, or Python's numbers and lists.

The join itself does much of the checking: `stack` refuses tensors of different shapes, and those
that are sparse or on a device. Whatever fails here is left to the conversion of single values.
"""

import math
import operator
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import accumulate, pairwise, repeat
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from typedata._batch.memory.pool import FRESH, Allocator
from typedata._check.arrays import NAMES, NUMPY, Array, bits, bits_as_numbers, numbers
from typedata._check.convert.converter import Converter
from typedata._check.convert.mismatch import Mismatch
from typedata._check.rules.rule import Rule
from typedata._collate.columns.column import Joined
from typedata._schema.spec.layout import Field, sample_axis
from typedata._schema.tensor_classes.subclasses import is_subclassed

JOIN_BYTES = 16 * 1024
"""Up to this size a value, joining and then scattering beats a copy for each."""
CHUNK_BYTES = 1024 * 1024
"""A stack is copied and checked in parts of about this size, which stay in the cache."""

_TENSORS = {Tensor}
_ARRAYS = {np.ndarray, np.memmap}
_LISTS = {list, tuple}
_NUMBERS = {int, float, bool}
_SCALAR_KINDS = {"int": "biu", "float": "biuf", "bool": "b"}
"""The kinds of numpy dtype that each Python type takes without a look at each value."""
FAILURES = (Mismatch, TypeError, ValueError, RuntimeError, IndexError, ArithmeticError)

_DTYPE, _SHAPE, _GRAD = attrgetter("dtype"), attrgetter("shape"), attrgetter("requires_grad")
_FIRST = itemgetter(0)


class Joiner:
    """Makes the `Joined` columns of one field."""

    def __init__(self, field: Field, converter: Converter, rules: Sequence[Rule]) -> None:
        self.field, self.converter = field, converter
        are_limits = all(rule.limits(converter.dtypes[0]) is not None for rule in rules)
        self.rules_in_copy = rules if are_limits else ()
        """The rules, if they can be checked on any part of a stack."""
        axes = field.axes[field.depth :]
        ragged = [sample_axis(axes, place) for place, axis in enumerate(axes) if axis.ragged]
        self.axis = next(iter(ragged), None)
        """The axis of a value along which they are joined. Without one, they are stacked."""
        self.can_join = len(ragged) <= 1
        self.rank = None if any(axis.variadic for axis in axes) else len(axes)
        self.rest_is_fixed = all(axis.size is not None for axis in axes[1:])
        self.joins_nested = field.holds_rows and self.rest_is_fixed and len(converter.dtypes) == 1
        self.joins_subclasses = not (
            field.listed or field.depth or field.spec.boxes or field.within
        )
        """Whether the batch needs no more of a subclass than its numbers, and no check does."""
        self.is_scalar = field.kind == "scalar"
        self.python_types = {field.spec.python_type} if self.is_scalar else set()

    def join(
        self, values: Sequence[Any], positions: Sequence[int], memory: Allocator | None
    ) -> Joined | None:
        """The values as one column. `None` if they differ in form, are large, or some are bad.

        A stack is written straight to `memory`. Without one, no large value is copied.
        """
        if not self.can_join:
            return None
        try:
            if self.field.depth:
                return self._join_nested(values, positions)
            return self._join(values, positions, memory)
        except FAILURES:
            return None

    def _join(
        self, values: Sequence[Any], positions: Sequence[int], memory: Allocator | None
    ) -> Joined | None:
        kinds = set(map(type, values))
        if kinds == _TENSORS or kinds <= _ARRAYS:
            return self._join_arrays(values, positions, memory)
        if kinds <= _NUMBERS or kinds == {str}:
            return self._join_numbers(values, positions, kinds)
        if kinds <= _LISTS:
            return self._join_lists(values, positions)
        if len(kinds) == 1 and isinstance(values[0], np.number | np.bool_):
            array = np.fromiter(values, values[0].dtype, len(values))
            return self._of_numpy_scalars(array, values, positions)
        if len(kinds) == 1 and self.joins_subclasses and is_subclassed(values[0]):
            return self._join_subclassed(values, positions, memory)
        return None

    def _join_subclassed(
        self, values: Sequence[Any], positions: Sequence[int], memory: Allocator | None
    ) -> Joined | None:
        """Join subclasses as plain tensors, since even their `dtype` is a call in Python."""
        self.converter.wrapper.check_class(values[0])
        tensors = list(map(Tensor.as_subclass, values, repeat(Tensor)))
        column = self._join_arrays(tensors, positions, memory)
        if column is not None:
            column.values, column.converted = values, False
        return column

    def _join_arrays(
        self, values: Sequence[Any], positions: Sequence[int], memory: Allocator | None
    ) -> Joined | None:
        if type(values[0]) is Tensor and values[0].nbytes <= JOIN_BYTES:
            # Their dtypes are read last, since the join brings them into the cache far faster.
            column = self._join_of_dtype(values, positions, values[0].dtype, memory)
            [_] = set(map(_DTYPE, values))
            return column
        [dtype] = set(map(_DTYPE, values))
        return self._join_of_dtype(values, positions, dtype, memory)

    def _join_of_dtype(
        self,
        values: Sequence[Any],
        positions: Sequence[int],
        dtype: torch.dtype | np.dtype,
        memory: Allocator | None,
    ) -> Joined | None:
        # With grad enabled, the join itself refuses a tensor that requires it.
        if not torch.is_grad_enabled() and type(values[0]) is Tensor and any(map(_GRAD, values)):
            return None
        if self.is_scalar:
            return self._of_numpy_scalars(numbers(_stacked(values)), values, positions)
        if self.axis is None:
            return self._stack(values, positions, dtype, memory)
        return self._concatenate(values, positions, self.axis)

    def column(
        self,
        joined: Array,
        values: Sequence[Any],
        positions: Sequence[int],
        axis: int = 0,
        lengths: Sequence[int] | None = None,
    ) -> Joined:
        dtype = NAMES[joined.dtype]
        array = bits(joined).view(NUMPY[dtype])  # torch knows only one of C's names for uint64
        return Joined(self.field, values, positions, array, dtype, axis, lengths)

    def _join_numbers(
        self, values: Sequence[Any], positions: Sequence[int], kinds: set[type]
    ) -> Joined | None:
        if len(kinds) > 1 and len(self.converter.dtype_by_kind) > 1:
            return None  # within such a family, 1 and 1.0 choose different dtypes
        converted = kinds == self.python_types
        if converted and int in kinds:  # labels: the commonest column, and one that needs no cast
            array = np.fromiter(values, np.int64, len(values))
            column = Joined(self.field, values, positions, array, "int64")
        else:
            column = self.column(self.converter.from_python(list(values)), values, positions)
        column.converted = converted
        return column

    def _of_numpy_scalars(
        self, array: np.ndarray, values: Sequence[Any], positions: Sequence[int]
    ) -> Joined | None:
        if array.ndim != 1:
            return None
        if NAMES.get(array.dtype) in self.converter.dtypes:
            return self.column(array, values, positions)
        if array.dtype.kind not in _SCALAR_KINDS.get(self.field.spec.type, "biufc"):
            return None
        return self.column(self.converter.from_numbers(array, values), values, positions)

    def _join_lists(self, values: Sequence[Any], positions: Sequence[int]) -> Joined | None:
        """Lists of numbers, or regular lists of such lists, converted in one call."""
        if not self.rank or self.axis not in (0, None) or len(self.converter.dtype_by_kind) > 1:
            return None
        lengths = list(map(len, values))
        lists, rest = values, []
        for _ in range(self.rank - 1):
            lists = _chained(lists)
            if not set(map(type, lists)) <= _LISTS:
                return None
            [size] = set(map(len, lists))
            rest.append(size)
        if rest and 0 in lengths and not self.rest_is_fixed:
            return None  # an empty list gives no size to the axes behind
        flat = self._flat(lists)
        if flat is None or flat.ndim != 1:
            return None
        if self.axis is not None:
            if rest:
                flat = flat.reshape(sum(lengths), *rest)
            return self.column(flat, values, positions, 0, lengths)
        [length] = set(lengths)
        return self.column(flat.reshape(len(values), length, *rest), values, positions)

    def _flat(self, lists: Sequence[Any]) -> Array | None:
        items = _chained(lists)  # first, since it brings the lists into the cache
        # A tensor of one element would pass for a number in another sample's company.
        firsts = set(map(type, map(_FIRST, filter(None, lists))))
        if not firsts <= _NUMBERS and not _is_one_scalar_type(firsts):
            return None
        return self.converter.from_python(items)

    def _concatenate(
        self, values: Sequence[Any], positions: Sequence[int], axis: int
    ) -> Joined | None:
        first = values[0]
        axis = range(first.ndim)[axis]
        if type(first) is Tensor and first.ndim == 1:
            lengths = list(map(Tensor.numel, values))
        else:
            shapes = list(map(_SHAPE, values))
            lengths = list(map(itemgetter(axis), shapes))
            if 0 in lengths and len(set(map(len, shapes))) > 1:
                return None  # torch.cat would pass over an empty vector
        row_bytes = first.itemsize * math.prod(first.shape[:axis] + first.shape[axis + 1 :])
        if sum(lengths) * row_bytes > JOIN_BYTES * len(values):
            return None
        joined: Array
        if type(first) is Tensor:
            joined = torch.cat(list(values), axis)
        else:
            joined = np.concatenate(values, axis)
        if joined.ndim != first.ndim or joined.shape[axis] != sum(lengths):
            return None
        is_declared = NAMES.get(joined.dtype) in self.converter.dtypes
        if not is_declared:
            joined = self.converter.array(joined)
        column = self.column(joined, values, positions, axis, lengths)
        column.converted = is_declared and type(first) is Tensor
        return column

    def _stack(
        self,
        values: Sequence[Any],
        positions: Sequence[int],
        given: torch.dtype | np.dtype,
        memory: Allocator | None,
    ) -> Joined | None:
        shape = tuple(values[0].shape)
        is_large = math.prod(shape) * given.itemsize > JOIN_BYTES
        if is_large and (memory is None or self.field.listed):
            return None
        are_arrays = isinstance(given, np.dtype)
        dtype = self.converter.copy_target(given)
        if dtype is None:
            if is_large:
                return None
            return self.column(self.converter.array(_stacked(values)), values, positions)

        tensor, array = (memory or FRESH).empty((len(values), *shape), dtype)
        column = Joined(self.field, values, positions, array, dtype)
        column.tensor, column.converted = tensor, not are_arrays
        if array.nbytes > CHUNK_BYTES and self.rules_in_copy:
            column.checked = self._stack_and_check(column, array if are_arrays else tensor)
        elif are_arrays:
            stack_arrays(values, array)
        else:
            torch.stack(values, out=tensor)  # type: ignore[arg-type]
        return column

    def _stack_and_check(self, column: Joined, out: Array) -> bool:
        step = CHUNK_BYTES // column.array[0].nbytes
        if step < 2 and NAMES.get(column.values[0].dtype) == column.dtype:
            copied = _copy_each(column.values, out)
        else:
            copied = _copy_in_chunks(column.values, out, max(1, step))
        good = True
        for part in copied:
            values = bits_as_numbers(part, column.dtype)
            for rule in self.rules_in_copy:
                good = good and rule.holds(values, column.dtype, {})
        return good

    def _join_nested(self, values: Sequence[Any], positions: Sequence[int]) -> Joined | None:
        """A field with `per`: the innermost values of all samples are joined like any others."""
        if not self.joins_nested:
            return None
        levels, items = [], values
        for _ in range(self.field.depth):
            if not set(map(type, items)) <= _LISTS:
                return None
            levels.append(list(map(len, items)))
            items = _chained(items)
        column = self._join(items, positions, None) if items else None
        if column is None or column.lengths is None:
            return None
        column.values, column.converted = values, False
        return self.with_levels(column, [*levels, column.lengths])

    def with_levels(self, column: Joined, levels: Sequence[Sequence[int]]) -> Joined:
        """Give a field with `per` its sizes, from the length of every list at each depth."""
        counts = column.sizes[self.field.axes[0]] = levels[0]
        for axis, lengths in zip(self.field.axes[1:], levels[1:], strict=False):
            bounds = pairwise(accumulate(counts, initial=0))
            column.sizes[axis] = [tuple(lengths[start:end]) for start, end in bounds]
            counts = list(map(sum, column.sizes[axis]))
        column.lengths = counts
        return column


def _chained(lists: Sequence[Any]) -> list[Any]:
    return reduce(operator.iadd, lists, [])


def _is_one_scalar_type(kinds: set[type]) -> bool:
    return len(kinds) == 1 and all(issubclass(kind, str | np.generic) for kind in kinds)


def _stacked(values: Sequence[Any]) -> Array:
    if type(values[0]) is Tensor:
        return torch.stack(list(values))
    return np.array(values)


def _copy_each(values: Sequence[Any], out: Array) -> Iterator[np.ndarray]:
    """Yields each value's copy just after it is written, while it is in the cache."""
    written, arrays = bits(out), list(map(bits, values))  # `bits` refuses a tensor on a device
    if set(map(_SHAPE, arrays)) != {written.shape[1:]}:  # a copy would broadcast
        raise ValueError("the shapes differ")
    has_threads = isinstance(out, Tensor) and torch.get_num_threads() > 1
    for number, array in enumerate(arrays):
        if array.flags.c_contiguous and not has_threads:
            written[number] = array  # numpy's plain copy is the faster on one thread
        else:
            out[number] = values[number]
        yield written[number]


def _copy_in_chunks(values: Sequence[Any], out: Array, step: int) -> Iterator[np.ndarray]:
    """Yields each part of `out` just after it is written."""
    for start in range(0, len(out), step):
        chunk, part = values[start : start + step], out[start : start + step]
        if chunk[0].shape != out.shape[1:]:  # torch would resize `part`
            raise ValueError("the shapes differ")
        if isinstance(part, Tensor):
            torch.stack(chunk, out=part)  # type: ignore[arg-type]
        else:
            stack_arrays(chunk, part)
        yield bits(part)


def stack_arrays(values: Sequence[np.ndarray], out: np.ndarray) -> None:
    """Stack arrays, of which the first has the right shape. It is far faster than `np.stack`."""
    with np.errstate(over="raise"):
        if out.ndim == 1:
            out[...] = np.array(values).reshape(out.shape)
        elif len(set(map(len, values))) == 1:
            end_to_end = out.reshape(out.shape[0] * out.shape[1], *out.shape[2:])
            np.concatenate(values, out=end_to_end)
        else:
            raise ValueError("the shapes differ")
