"""What the collate makes by itself: masks, lengths and positions."""

import numpy as np
from torch import Tensor

from typedata._collate.place import spread_nested
from typedata._collate.sizes import Blame, Frame, Shape, Sizes
from typedata._collate.writer import Column, Writer, element
from typedata._errors import Problem
from typedata._memory.pool import Allocator
from typedata._spec import dtypes
from typedata._spec.layout import Dim
from typedata._validate.fields import FieldCheck


class ComputedWriter(Writer):
    def __init__(self, check: FieldCheck) -> None:
        super().__init__(check)
        self.dtype = self.spec.dtypes[0]
        self.one, self.greatest = element(1, self.dtype), dtypes.range_of(self.dtype)[1]

    def write(self, column: Column, sizes: Sizes, memory: Allocator, trusted: bool) -> Tensor:
        field, dtype, one = self.field, self.dtype, self.one
        inner = sizes.of_dim(field.of[-1])
        counts = not self.spec.mask_of and inner.size > self.greatest
        if counts and inner.lengths.max(initial=0) > self.greatest:
            message = f"a length of {inner.lengths.max()} does not fit {dtype}"
            position = 0 if field.of[-1].outer else int(inner.lengths.argmax())
            raise Blame(position, Problem(field.name, "overflow", message, "Declare int64."))
        if self.spec.lengths_of:
            return write_lengths(field.of[-1], sizes, memory, dtype)
        frame = sizes.frame(field)
        shape, (tensor, out) = frame.shape, memory.empty(frame.batched, dtype)
        if self.spec.positions_of:
            starts = inner.offsets.repeat(inner.lengths)
            spread_nested(out, np.arange(len(starts)) - starts, shape, 0)
        elif field.depth:
            spread_nested(out, np.full(inner.lengths.sum(), one), shape, 0)
        else:
            masks = [sizes.of_dim(dim).mask for dim in field.of]
            mask = masks[0]
            for more in masks[1:]:
                mask = mask[..., None] & np.expand_dims(more, tuple(range(1, mask.ndim)))
            out[...] = mask * one if dtype == "bfloat16" else mask
        return tensor


def write_lengths(dim: Dim, sizes: Sizes, memory: Allocator, dtype: str = "int64") -> Tensor:
    outers: Shape = [sizes.of_dim(outer) for outer in dim.outers]
    tensor, out = memory.empty(Frame(outers, sizes.count).batched, dtype)
    spread_nested(out, sizes.of_dim(dim).lengths, outers, 0)
    return tensor
