"""Fields that become one tensor: stacked, padded or packed, as their dims say."""

import operator
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from typedata._arrays import NAMES, NUMPY, bits, flatten
from typedata._collate.place import put, slots, spread, spread_nested
from typedata._collate.sizes import Blame, Doubt, Extent, Shape, Sizes
from typedata._collate.writer import Column, Writer, element
from typedata._errors import Problem
from typedata._memory.pool import Allocator
from typedata._validate.fields import FieldCheck
from typedata._validate.mismatch import Mismatch

JOIN_BYTES = 16 * 1024
"""Below this size a piece, one concatenation and one masked assignment beat a copy for each."""


class TensorWriter(Writer):
    """Stacks, pads or packs a field, as its dims say."""

    def __init__(self, check: FieldCheck) -> None:
        super().__init__(check)
        self.checks_values = check.deferred and check.has_rules
        target = self.field.index_into
        moves = (
            target
            and target.ragged
            and (target.ragged.pack or target.ragged.padding_side == "left")
        )
        self.shifted_by = target if moves else None
        self.default_dtype = self.spec.dtypes[0]
        self.is_scalar = self.field.kind == "scalar"
        self.ignore_first = self.spec.ignore_first and bool(self.field.pack)

    def write(self, column: Column, sizes: Sizes, memory: Allocator, trusted: bool) -> Tensor:
        field, dtype = self.field, self.default_dtype
        if field.dtype_dim is not None:
            dtype = sizes.agreed(field.dtype_dim) or self._dtype_of_empties(column)
        frame = sizes.frame(field)
        pad, shape, varying = self.pad(dtype, 0), frame.shape, frame.varying
        tensor, out = memory.empty(frame.batched, dtype)
        if self.is_scalar and self.shifted_by is None:
            out[...] = [pad if x is None else x for x in column] if field.may_be_absent else column
            return tensor
        if not self.check.deferred:
            column = self._settle(column, sizes, shape, dtype)
        checking = self.checks_values and not trusted
        if field.depth:
            pieces = [piece for piece in flatten(column, field.depth + 1) if piece.size]
            rest = out.shape[out.ndim - len(shape) + field.depth + 1 :]
            joined = np.concatenate([np.empty((0, *rest), out.dtype), *pieces])
            spread_nested(out, joined, shape[: field.depth + 1], pad)
            written = joined.size
        elif len(varying) <= 1 and (
            out.nbytes <= JOIN_BYTES * len(column) or type(column[0]) is list
        ):
            axis = varying[0] if varying else 0
            written = self._write_joined(out, column, sizes, shape, axis, pad, checking)
        else:
            written = self._write_each(out, column, sizes, shape, pad, checking)
        if varying:
            sizes.elements += out.size
            sizes.padding += out.size - written
        if self.ignore_first:
            self._ignore_first(out, shape, dtype)
        return tensor

    def _dtype_of_empties(self, column: Column) -> str:
        pieces = flatten([value for value in column if value is not None], self.field.depth + 1)
        return next((NAMES[piece.dtype] for piece in pieces), self.default_dtype)

    def _settle(self, column: Column, sizes: Sizes, shape: Shape, dtype: str) -> list[Any]:
        """Arrays for values that are checked already: indices shifted, absent ones filled."""
        shifts = sizes.of_axis(self.shifted_by).starts if self.shifted_by else None

        def settled(value: Any, position: int) -> Any:
            if isinstance(value, list):
                return [settled(item, position) for item in value]
            array = np.array(value, NUMPY[dtype]) if self.is_scalar else bits(value)
            if array.size == 0:  # within a family, an empty value may have any dtype
                return np.empty(array.shape, NUMPY[dtype])
            return array if shifts is None else self._shift(array, shifts[position], position)

        return [
            self._filler(sizes, shape, position, dtype)
            if value is None
            else settled(value, position)
            for position, value in enumerate(column)
        ]

    def _filler(self, sizes: Sizes, shape: Shape, position: int, dtype: str) -> Any:
        depth, pad = self.field.depth, self.pads[dtype]
        if not depth:
            own = [s.lengths[position] if isinstance(s, Extent) else s for s in shape]
            return np.broadcast_to(pad, own)
        inner = self.field.axes[depth].dim
        assert inner is not None
        rest: Any = shape[depth + 1 :]
        pieces: Any = [np.full((n, *rest), pad) for n in sizes.columns[inner.slot][position]]
        for _ in range(depth - 1):  # the pieces are flattened next, so only their depth matters
            pieces = [pieces]
        return pieces

    def _shift(self, array: np.ndarray, by: Any, position: int) -> np.ndarray:
        shifted = array.astype(np.int64) + by
        if self.spec.ignore_index is not None:
            shifted = np.where(array == self.spec.ignore_index, array, shifted)
        if array.itemsize < 8 and array.size and shifted.max() > np.iinfo(array.dtype).max:
            message = f"an index becomes {shifted.max()} in the batch, too much for {array.dtype}"
            raise Blame(position, Problem(self.field.name, "index", message, "Declare int64."))
        return np.asarray(shifted, array.dtype)

    def _write_joined(
        self,
        out: np.ndarray,
        column: Column,
        sizes: Sizes,
        shape: Shape,
        axis: int,
        pad: Any,
        checking: bool,
    ) -> int:
        joined, limit = self._join(column, axis if shape else None), None
        extent = shape[axis] if shape else 1
        if self.field.index_into is not None and self.check.deferred:
            limit = _repeated(sizes.per_sample(self.field.index_into), joined, axis, extent)
        if checking and not self.check.rule.holds(joined, limit):
            raise Doubt
        if limit is not None and self.shifted_by is not None:
            shifts = _repeated(sizes.of_axis(self.shifted_by).starts, joined, axis, extent)
            joined = self._shift(joined, shifts, len(column) - 1)
        spread(out, joined, axis, extent, pad)
        return joined.size

    def _join(self, column: Column, axis: int | None) -> np.ndarray:
        if type(column[0]) is Tensor:
            tensors: Any = column
            try:
                return (torch.stack(tensors) if axis is None else torch.cat(tensors, axis)).numpy()
            except (TypeError, RuntimeError):  # some are arrays or lists, or are bad
                pass
        kinds = set(map(type, column))
        if kinds == {list}:
            return self._array(reduce(operator.iadd, column, []))
        arrays = column if kinds == {np.ndarray} else [self._array(piece) for piece in column]
        return np.array(arrays) if axis is None else np.concatenate(arrays, axis)

    def _array(self, piece: Any) -> np.ndarray:
        try:
            if type(piece) is Tensor:
                return piece.resolve_neg().numpy()
            return bits(self.check.converter(piece) if type(piece) is list else piece)
        except (Mismatch, TypeError) as error:  # the latter if it is sparse, or not on the CPU
            raise Doubt from error

    def _write_each(
        self, out: np.ndarray, column: Column, sizes: Sizes, shape: Shape, pad: Any, checking: bool
    ) -> int:
        target, written = self.field.index_into if self.check.deferred else None, 0
        limits = sizes.per_sample(target) if target else [None] * len(column)
        shifts = sizes.of_axis(target).starts if target and self.shifted_by else None
        for position, (slot, piece) in enumerate(zip(slots(out, shape), column, strict=True)):
            array = self._array(piece)
            placed = array if shifts is None else self._shift(array, shifts[position], position)
            put(slot, placed, shape, pad)
            # Just after the copy, the piece is still in the cache.
            if checking and not self.check.rule.holds(array, limits[position]):
                raise Doubt
            written += array.size
        return written

    def _ignore_first(self, out: np.ndarray, shape: Shape, dtype: str) -> None:
        for axis, extent in enumerate(shape):
            if isinstance(extent, Extent) and extent.pack:
                firsts = extent.starts[extent.lengths > 0]
                out.swapaxes(axis - len(shape), 0)[firsts] = element(self.spec.ignore_index, dtype)


def _repeated(per_sample: np.ndarray, joined: np.ndarray, axis: int, extent: Any) -> np.ndarray:
    """Each sample's number for each of its elements in `joined`."""
    counts = extent.lengths if isinstance(extent, Extent) else extent
    return per_sample.repeat(counts).reshape(-1, *[1] * (joined.ndim - axis - 1))
