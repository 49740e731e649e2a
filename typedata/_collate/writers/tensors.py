"""Fields that become one tensor: stacked, padded or packed, as their dims say."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from typedata._batch.memory.pool import SMALL_BYTES
from typedata._batch.placement import Packed, shifts_indices
from typedata._check.arrays import NAMES, NUMPY, along, bits, element, flatten, from_bits
from typedata._check.rules.indices import by_row
from typedata._check.rules.rule import pieces_of
from typedata._collate.columns.column import Column, Joined, Measured, passes
from typedata._collate.screening import Conflict
from typedata._collate.shapes import BatchShapes, Extent, FieldShape
from typedata._collate.writers.scatter import places_in, put, scatter, scatter_nested
from typedata._collate.writers.writer import Job, Writer
from typedata._schema.errors import Problem
from typedata._schema.spec import dtypes
from typedata._schema.spec.layout import Field
from typedata._schema.tensor_classes import ARRAY_TYPES

Starts = Sequence[np.ndarray | np.integer]
"""One entry for each dim that a field's values index."""


class TensorWriter(Writer):
    def __init__(self, field: Field) -> None:
        super().__init__(field)
        sizes = [axis.size for axis in field.axes if axis.size is not None]
        self.fixed_shape = sizes if len(sizes) == len(field.axes) else None
        self.shifts = shifts_indices(field)
        self.ignores_first = self.spec.ignore_first and field.packed
        self.may_overflow = self.shifts and self.spec.dtypes != ("int64",)
        self.may_conflict = self.may_overflow or len(self.pads) < len(self.spec.dtypes)

    def conflicts(self, column: Column, shapes: BatchShapes) -> list[Conflict]:
        dtype = self._dtype(column, shapes)
        if dtype not in self.pads:
            return self._pad_conflicts(column, [dtype] * shapes.count)
        if not self.may_overflow:
            return []
        starts, greatest = self._starts(shapes), dtypes.range_of(dtype)[1]
        for position, array in zip(column.positions, self._flat_arrays(column, dtype), strict=True):
            shifted = array.astype(np.int64) + _offsets([each[position] for each in starts])
            if (index := int(shifted[array >= 0].max(initial=0))) > greatest:  # < 0: ignore_index
                message = f"an index becomes {index} in the batch, too much for {dtype}"
                problem = Problem(self.field.name, "index", message, "Declare int64.")
                return [Conflict(position, problem)]  # without it, the others start earlier
        return []

    def write(self, column: Column, job: Job) -> Tensor:
        if self.fixed_shape is not None and isinstance(column, Measured):
            count = job.shapes.count
            tensor, out = job.memory.empty((count, *self.fixed_shape), column.dtype)
            job.note(column.write(count, out, None))
            return tensor
        shapes = job.shapes
        if type(column) is Joined and self._is_finished(column, shapes.count):
            if column.tensor is not None:
                return column.tensor
            if column.array.nbytes <= SMALL_BYTES:
                return from_bits(np.ascontiguousarray(column.array), column.dtype)
        dtype, shape = self._dtype(column, shapes), shapes.of_field(self.field)
        tensor, out = job.memory.empty(shape.batched, dtype)
        if isinstance(column, Measured):
            written = self._write_measured(out, column, shape, job)
        elif isinstance(column, Joined):
            written = self._write_joined(out, column, shape, shapes)
        elif self.field.holds_rows:
            written = self._write_joined(out, self._joined(column, shape, dtype), shape, shapes)
        elif self.field.depth:
            written = self._write_lists(out, column, shape, dtype, shapes)
        else:
            written = self._write_pieces(out, column, shape, dtype, job)
        if shape.ragged:
            shapes.elements += out.size
            shapes.padding += out.size - written
        if self.ignores_first:
            self._ignore_first(out, shape, dtype)
        return tensor

    def _is_finished(self, column: Joined, count: int) -> bool:
        """Whether the column is a stack of every sample's value, and so the batch's tensor."""
        return column.lengths is None and len(column.values) == count and not self.shifts

    def _dtype(self, column: Column, shapes: BatchShapes) -> str:
        if isinstance(column, Joined | Measured):
            return column.dtype
        if self.field.dtype_dim is None:
            return self.spec.dtypes[0]
        chosen: str | None = shapes.agreed(self.field.dtype_dim)
        empties = (NAMES[piece.dtype] for piece in flatten(column.values, self.field.depth + 1))
        return chosen or next(empties, self.spec.dtypes[0])

    def _flat_arrays(self, column: Column, dtype: str) -> list[np.ndarray]:
        """One array for each value. Lists of lists are joined."""
        if isinstance(column, Joined):
            return column.arrays()
        empty = np.empty(0, NUMPY[dtype])
        depth = self.field.depth
        return [
            np.concatenate(
                [empty, *(bits(p).ravel() for p in flatten(value, depth) if 0 not in p.shape)]
            )
            if depth
            else bits(value)
            for value in column.values
        ]

    def _joined(self, column: Column, shape: FieldShape, dtype: str) -> Joined:
        """Join the lists of a field with `per`, once their samples are known to agree."""
        depth = self.field.depth
        rest = shape.batched[len(shape.placement.lead) + depth + 1 :]
        lengths = [sum(map(len, flatten(value, depth))) for value in column.values]
        flat = np.concatenate([np.empty(0, NUMPY[dtype]), *self._flat_arrays(column, dtype)])
        array = flat.reshape(sum(lengths), *rest)
        return Joined(self.field, column.values, column.positions, array, dtype, 0, lengths)

    def _write_measured(
        self, out: np.ndarray, column: Measured, shape: FieldShape, job: Job
    ) -> int:
        count = job.shapes.count
        written = job.note(column.write(count, out, shape.packed_starts()))
        if len(column.values) < count:
            written += sum(map(shape.elements_of, np.flatnonzero(~column.present(count)).tolist()))
        return written

    def _write_joined(
        self, out: np.ndarray, column: Joined, shape: FieldShape, shapes: BatchShapes
    ) -> int:
        joined, pad = column.array, self.pads[column.dtype]
        if self.shifts:
            joined = self._shifted(joined, list(map(column.broadcast, self._starts(shapes))))
        if len(column.values) < shapes.count:
            joined = self._with_absent(joined, column, shape, shapes)
        if self.field.depth:
            scatter_nested(out, joined, list(shape.ragged.values()), pad)
        else:
            scatter(out, joined, column.axis, shape.ragged.get(column.axis), pad)
        return joined.size

    def _with_absent(
        self, joined: np.ndarray, column: Joined, shape: FieldShape, shapes: BatchShapes
    ) -> np.ndarray:
        """Add the absent values: all pad, at the size that other fields give their dims."""
        present = column.present(shapes.count)
        for extent in shape.ragged.values():
            present = present.repeat(extent.lengths)
        sizes = list(joined.shape)
        sizes[column.axis] = len(present)
        filled = np.full(sizes, self.pads[column.dtype])
        filled[along(column.axis, present)] = joined
        return filled

    def _write_pieces(
        self, out: np.ndarray, column: Column, shape: FieldShape, dtype: str, job: Job
    ) -> int:
        pad, rules, written = self.pads[dtype], job.pending.get(self.field), 0
        starts = self._starts(job.shapes) if self.shifts else None
        pieces, sizes = column.for_all(column.values, job.shapes.count), job.shapes.sizes
        for position, (row, piece) in enumerate(zip(shape.rows(out), pieces, strict=True)):
            array = None if piece is None else bits(piece)
            if array is None or not array.size:  # within a family, an empty one has any dtype
                row[...] = pad
                written += shape.elements_of(position)
            else:
                if starts is not None:
                    array = self._shifted(array, [each[position] for each in starts])
                put(row, array, shape.ragged, pad)
                written += array.size
            if (
                rules
                and piece is not None
                and not passes(rules, pieces_of(piece, 0), sizes, position)
            ):
                job.breaking.append(position)
        return written

    def _write_lists(
        self, out: np.ndarray, column: Column, shape: FieldShape, dtype: str, shapes: BatchShapes
    ) -> int:
        """Write lists of tensors that vary on other axes than their first, such as images."""
        depth, pad, written = self.field.depth, self.pads[dtype], 0
        levels = [shape.ragged[place] for place in range(depth)]
        ragged = {place - depth: each for place, each in shape.ragged.items() if place >= depth}
        starts = self._starts(shapes) if self.shifts else None
        values = column.for_all(column.values, shapes.count)
        for position, (row, value) in enumerate(zip(shape.rows(out), values, strict=True)):
            for place, piece in places_in(row, value or [], levels, pad):
                array = bits(piece)
                if not array.size:  # within a family, an empty one has any dtype
                    place[...] = pad
                    continue
                if starts is not None:
                    array = self._shifted(array, [each[position] for each in starts])
                put(place, array, ragged, pad)
                written += array.size
        return written

    def _starts(self, shapes: BatchShapes) -> list[np.ndarray]:
        """Where each sample starts, on each dim that its values index."""
        return [
            shapes.of_ragged_axis(axis).starts if axis.ragged else np.zeros(shapes.count, np.int64)
            for axis in self.field.index_into
        ]

    def _shifted(self, indices: np.ndarray, starts: Starts) -> np.ndarray:
        shifted = indices.astype(np.int64, copy=False) + _offsets(starts)
        if self.spec.ignore_index is not None:
            shifted = np.where(indices == self.spec.ignore_index, indices, shifted)
        return np.asarray(shifted).astype(indices.dtype, copy=False)

    def _ignore_first(self, out: np.ndarray, shape: FieldShape, dtype: str) -> None:
        assert self.spec.ignore_index is not None
        for axis, extent in shape.ragged.items():
            if isinstance(extent.placement, Packed) and extent.size:
                firsts = np.divmod(extent.starts[extent.lengths > 0], extent.size)
                extent.placement.in_rows(out, axis)[firsts] = element(self.spec.ignore_index, dtype)


class NoneIfEmptyWriter(Writer):
    """Gives `None` in place of a tensor to which no sample gives an element."""

    def __init__(self, writer: TensorWriter) -> None:
        super().__init__(writer.field)
        self.writer, self.may_conflict = writer, writer.may_conflict

    def conflicts(self, column: Column, shapes: BatchShapes) -> list[Conflict]:
        return self.writer.conflicts(column, shapes)

    def write(self, column: Column, job: Job) -> Tensor | None:
        if isinstance(column, Joined):
            arrays = [column.array]
        else:
            arrays = list(flatten(column.values, self.field.depth + 1))
        if all(0 in array.shape for array in arrays):
            return None
        return self.writer.write(column, job)


def _offsets(starts: Starts) -> np.ndarray | np.integer:
    if len(starts) == 1:
        return starts[0]
    return by_row(*starts)


class ArrayTypeWriter(TensorWriter):
    def __init__(self, field: Field) -> None:
        super().__init__(field)
        self.array_type = ARRAY_TYPES[self.spec.array_type or ""]

    def write(self, column: Column, job: Job) -> Tensor:
        canvas = None
        if self.field.within:  # that of the batch's padded images
            sides = map(job.shapes.of_axis, self.field.within)
            height, width = (side.size if isinstance(side, Extent) else side for side in sides)
            canvas = height, width
        samples = column.for_all(column.values, job.shapes.count)
        return self.array_type.batched(super().write(column, job), samples, self.spec, canvas)
