"""What the collate makes by itself: masks, lengths, positions, segments and offsets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from typedata._batch.placement import crossed
from typedata._check.arrays import NUMPY, element, positions_within
from typedata._collate.columns.column import Column
from typedata._collate.screening import Conflict
from typedata._collate.shapes import BatchShapes, FieldShape
from typedata._collate.writers.scatter import scatter_nested
from typedata._collate.writers.writer import Job, Writer
from typedata._schema.errors import Problem
from typedata._schema.spec import dtypes
from typedata._schema.spec.layout import Dim, Field


class ComputedWriter(Writer):
    def __init__(self, field: Field) -> None:
        super().__init__(field)
        self.dtype = self.spec.dtypes[0]
        self.dim = field.of[-1]
        self.may_conflict = not self.spec.mask_of and self.dtype != "int64"

    def conflicts(self, column: Column, shapes: BatchShapes) -> list[Conflict]:
        found, greatest = [], dtypes.range_of(self.dtype)[1]
        for position, size in enumerate(self._sizes(shapes)):
            length = max(size, default=0) if self.dim.outer else size
            if length > greatest:
                message = f"a length of {length} does not fit {self.dtype}"
                problem = Problem(self.field.name, "overflow", message, "Declare int64.")
                found.append(Conflict(position, problem))
        return found

    def _sizes(self, shapes: BatchShapes) -> Sequence[Any]:
        if self.field.derived:
            return shapes.of_ragged_axis(self.field.derived[0]).lengths.tolist()
        return shapes.sizes[self.dim]

    def write(self, column: Column, job: Job) -> Tensor:
        if self.spec.lengths_of and self.field.derived:
            return torch.from_numpy(np.array(self._sizes(job.shapes), NUMPY[self.dtype]))
        if self.spec.lengths_of:
            return write_lengths(self.dim, job, self.dtype)
        shape = job.shapes.of_field(self.field)
        tensor, out = job.memory.empty(shape.batched, self.dtype)
        levels, one = list(shape.ragged.values()), element(1, self.dtype)
        if self.spec.positions_of and self.dim.packed_to_size:
            out.reshape(-1)[...] = positions_within(job.shapes.of_dim(self.dim).documents)
        elif self.spec.positions_of:
            scatter_nested(out, positions_within(levels[-1].lengths), levels, 0)
        else:
            depth = self.field.depth
            mask = crossed([extent.mask for extent in levels[depth:]])
            values = mask * one if self.dtype == "bfloat16" else mask
            if depth:  # it has a row for each piece
                scatter_nested(out, values, levels[:depth], 0)
            else:
                out[...] = values
        return tensor


class SegmentsWriter(ComputedWriter):
    def conflicts(self, column: Column, shapes: BatchShapes) -> list[Conflict]:
        greatest = int(dtypes.range_of(self.dtype)[1])
        message = f"a batch of {shapes.count} samples has segments that do not fit {self.dtype}"
        problem = Problem(self.field.name, "overflow", message, "Declare int64.")
        return [Conflict(position, problem) for position in range(greatest + 1, shapes.count)]

    def write(self, column: Column, job: Job) -> Tensor:
        segments = job.shapes.of_dim(self.dim).segments
        tensor, out = job.memory.empty(segments.shape, self.dtype)
        out[...] = segments
        return tensor


class OffsetsWriter(ComputedWriter):
    def conflicts(self, column: Column, shapes: BatchShapes) -> list[Conflict]:
        total = int(shapes.of_dim(self.dim).documents.sum())
        if dtypes.fits(total, self.dtype):
            return []
        message = f"the batch's offsets reach {total} with this sample, too much for {self.dtype}"
        problem = Problem(self.field.name, "overflow", message, "Declare a wider dtype.")
        return [Conflict(shapes.count - 1, problem)]

    def write(self, column: Column, job: Job) -> Tensor:
        lengths = job.shapes.of_dim(self.dim).documents
        if self.dim.outer is not None:  # with an entry for each place of the padded outer dims
            lengths = write_lengths(self.dim, job).numpy().ravel()
        offsets = np.zeros(len(lengths) + 1, NUMPY[self.dtype])
        offsets[1:] = lengths.cumsum()
        return torch.from_numpy(offsets)


class MaxLengthWriter(Writer):
    def write(self, column: Column, job: Job) -> int:
        return int(job.shapes.of_dim(self.field.of[0]).documents.max(initial=0))


def write_lengths(dim: Dim, job: Job, dtype: str = "int64") -> Tensor:
    lengths = job.shapes.of_dim(dim).lengths
    if dim.outer is None:
        return torch.from_numpy(lengths.astype(NUMPY[dtype]))
    outers = [job.shapes.of_dim(outer) for outer in dim.outers]
    tensor, out = job.memory.empty(FieldShape(list(outers), job.shapes.count).batched, dtype)
    scatter_nested(out, lengths, outers, 0)
    return tensor
