"""The replay of lists of ints, as tokenizers give them. See `steady`.

Each list is converted straight into its row, which spares joining them and spreading them again.
"""

import struct
from collections.abc import Callable
from functools import lru_cache
from operator import countOf
from typing import Any

import numpy as np
from torch import Tensor

from typedata._collate.steady_stacks import Unsteady
from typedata._collate.tensors import TensorWriter
from typedata._collate.writer import Job
from typedata._columns.column import Joined
from typedata._validate.fields import FieldCheck

DTYPE = "int64"


def is_token_lists(check: FieldCheck, column: Joined, writer: TensorWriter) -> bool:
    """Padded lists whose padding passes the field's rules, so that whole rows can be checked."""
    field = check.field
    if len(field.axes) != 1 or field.axes[0].ragged is None or field.packed or check.dims:
        return False
    if field.spec.dtypes != (DTYPE,) or type(column.values) is not list:
        return False
    if not all(type(each) is list and (not each or type(each[0]) is int) for each in column.values):
        return False
    return all(rule.holds(np.array([writer.pads[DTYPE]]), DTYPE, {}) for rule in check.rules)


@lru_cache(maxsize=8192)
def _packer(length: int) -> Callable[..., None]:
    return struct.Struct(f"{length}q").pack_into


def token_lists(check: FieldCheck, writer: TensorWriter) -> Callable[[list[Any], Job], Tensor]:
    dim, rules, pad = check.field.axes[0].dim, check.rules, writer.pads[DTYPE]
    assert dim is not None and dim.ragged is not None
    least, longest = dim.min_length, dim.ragged.longest
    pads_left = dim.ragged.padding_side == "left"

    def replay(values: list[Any], job: Job) -> Tensor:
        shapes, count = job.shapes, len(values)
        if countOf(map(type, values), list) != count:
            raise Unsteady
        lengths = list(map(len, values))
        if shapes.sizes.setdefault(dim, lengths) != lengths:
            raise Unsteady
        if (least and min(lengths) < least) or (longest is not None and max(lengths) > longest):
            raise Unsteady
        size = shapes.of_dim(dim).size
        tensor, out = job.memory.empty((count, size), DTYPE)
        out.fill(pad)
        rows, start = out.data, 0
        for tokens, pack_into in zip(values, map(_packer, lengths), strict=True):
            if tokens and type(tokens[0]) is not int:  # a tensor would pass for a number
                raise Unsteady
            pack_into(rows, start + pads_left * (size - len(tokens)) * 8, *tokens)
            start += size * 8
        for rule in rules:
            if not rule.holds(out, DTYPE, {}):
                raise Unsteady
        shapes.elements += out.size
        shapes.padding += out.size - sum(lengths)
        return tensor

    return replay
