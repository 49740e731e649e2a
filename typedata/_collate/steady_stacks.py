"""How a replay stacks each of the commonest forms of value. See `steady`."""

import struct
from collections.abc import Callable, Sequence
from operator import attrgetter, countOf
from typing import Any

import numpy as np
import torch
from torch import Tensor

from typedata._arrays import NAMES, NUMPY, TORCH, bits
from typedata._columns.cells import Cells
from typedata._columns.column import Joined
from typedata._columns.gather import NumberGatherer
from typedata._columns.join import Joiner, stack_arrays
from typedata._columns.join_cells import CellJoiner
from typedata._memory.pool import SMALL_BYTES, Allocation, Allocator

_DTYPE, _GRAD = attrgetter("dtype"), attrgetter("requires_grad")

Stack = Callable[[Any, Allocator], Allocation]
"""From raw values to the batch's tensor. It raises if they are not of its form."""


class Unsteady(Exception):
    """These samples need the full path."""


def learn_stack(column: Joined, gatherer: NumberGatherer) -> Stack:
    dtype, shape = column.dtype, column.array.shape[1:]
    if type(column.values) is Cells:
        return _of_cells(gatherer.cell_joiner, dtype, shape)
    first = column.values[0]
    if type(first) is Tensor and NAMES.get(first.dtype) == dtype:
        return _of_tensors(dtype, shape)
    if type(first) is np.ndarray and gatherer.converter.copy_target(first.dtype) == dtype:
        return _of_arrays(first.dtype, dtype, shape)
    if isinstance(first, np.generic) and NAMES.get(first.dtype) == dtype:
        return _of_numbers(type(first), dtype)
    if type(first) is bool and dtype == "bool":
        return _of_numbers(bool, dtype)
    if type(first) is float and dtype in ("float32", "float64"):
        return _of_floats(dtype)
    return _of_any_form(gatherer.joiner, type(first), dtype, shape)


def _of_numbers(kind: type, dtype: str) -> Stack:
    numpy_dtype = NUMPY[dtype]

    def stack(values: Sequence[Any], memory: Allocator) -> Allocation:
        if countOf(map(type, values), kind) != len(values):
            raise Unsteady
        array = np.fromiter(values, numpy_dtype, len(values))
        return torch.from_numpy(array), array

    return stack


def _of_floats(dtype: str) -> Stack:
    numpy_dtype = NUMPY[dtype]

    def stack(values: Sequence[Any], memory: Allocator) -> Allocation:
        count = len(values)
        if countOf(map(type, values), float) != count:
            raise Unsteady
        array = np.empty(count, numpy_dtype)
        # With "=", it refuses a number that would overflow.
        struct.pack_into(f"={count}{numpy_dtype.char}", array.data, 0, *values)
        return torch.from_numpy(array), array

    return stack


def _of_tensors(dtype: str, shape: tuple[int, ...]) -> Stack:
    given = TORCH[dtype]

    def stack(values: Sequence[Any], memory: Allocator) -> Allocation:
        count = len(values)
        if countOf(map(type, values), Tensor) != count or values[0].shape != shape:
            raise Unsteady
        tensor, array = memory.empty((count, *shape), dtype)
        torch.stack(values, out=tensor)  # type: ignore[arg-type]
        require_dtype(values, given)
        return tensor, array

    return stack


def require_dtype(tensors: Sequence[Any], dtype: torch.dtype) -> None:
    """Call it after their copy, which brings them into the cache faster than this loop would."""
    for tensor in tensors:
        if tensor.dtype is not dtype:
            raise Unsteady
    # With grad enabled, the copy itself has refused a tensor that requires it.
    if not torch.is_grad_enabled() and any(map(_GRAD, tensors)):
        raise Unsteady


def _of_arrays(given: np.dtype, dtype: str, shape: tuple[int, ...]) -> Stack:
    def stack(values: Sequence[Any], memory: Allocator) -> Allocation:
        count = len(values)
        if countOf(map(type, values), np.ndarray) != count:
            raise Unsteady
        if countOf(map(_DTYPE, values), given) != count or values[0].shape != shape:
            raise Unsteady
        tensor, array = memory.empty((count, *shape), dtype)
        stack_arrays(values, array)
        return tensor, array

    return stack


def _of_any_form(joiner: Joiner, kind: type, dtype: str, shape: tuple[int, ...]) -> Stack:
    def stack(values: Sequence[Any], memory: Allocator) -> Allocation:
        if countOf(map(type, values), kind) != len(values):
            raise Unsteady
        return _of_joined(joiner.join(values, range(len(values)), memory), dtype, shape, memory)

    return stack


def _of_cells(joiner: CellJoiner, dtype: str, shape: tuple[int, ...]) -> Stack:
    def stack(cells: Cells, memory: Allocator) -> Allocation:
        found = None if shape else cells.numbers()
        if found is None or found.levels:
            return _of_joined(joiner.join(cells, range(len(cells)), memory), dtype, shape, memory)
        taken = joiner.converted(found.read(), found.store)
        if NAMES[taken.dtype] != dtype or taken.ndim != 1:
            raise Unsteady
        return _in_batch(bits(taken), dtype, memory)

    return stack


def _of_joined(
    joined: Joined | None, dtype: str, shape: tuple[int, ...], memory: Allocator
) -> Allocation:
    if joined is None or joined.dtype != dtype or joined.array.shape[1:] != shape:
        raise Unsteady
    if joined.tensor is not None:
        return joined.tensor, joined.array
    return _in_batch(joined.array, dtype, memory)


def _in_batch(fresh: np.ndarray, dtype: str, memory: Allocator) -> Allocation:
    if fresh.nbytes <= SMALL_BYTES and fresh.flags.c_contiguous:
        return torch.from_numpy(fresh.view(NUMPY[dtype])), fresh
    tensor, array = memory.empty(fresh.shape, dtype)
    array[...] = fresh
    return tensor, array
