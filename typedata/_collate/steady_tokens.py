"""The replay of lists of ints, as tokenizers give them. See `steady`.

Each list is converted straight into its row, which spares joining them and spreading them again.
"""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import countOf
from typing import Any

import numpy as np
from torch import Tensor

from typedata._collate.steady_lengths import Binder, Binders
from typedata._collate.steady_stacks import Unsteady
from typedata._collate.tensors import TensorWriter
from typedata._collate.writer import Job, Replay
from typedata._columns.column import Joined
from typedata._spec.layout import Field
from typedata._validate.fields import FieldCheck

DTYPE, ITEM_BYTES = "int64", 8


def are_int_lists(column: Joined) -> bool:
    field, values = column.field, column.values
    if len(field.axes) != 1 or field.axes[0].ragged is None:
        return False
    if field.spec.dtypes != (DTYPE,) or type(values) is not list:
        return False
    return all(type(each) is list and (not each or type(each[0]) is int) for each in values)


def is_token_lists(check: FieldCheck, column: Joined, writer: TensorWriter) -> bool:
    """Padded lists whose padding passes the field's rules, so that whole rows can be checked."""
    if not are_int_lists(column) or check.field.packed or check.dims:
        return False
    return all(rule.holds(np.array([writer.pads[DTYPE]]), DTYPE, {}) for rule in check.rules)


@lru_cache(maxsize=8192)
def _packer(length: int) -> Callable[..., bytes]:
    return struct.Struct(f"{length}q").pack


def join_int_lists(
    field: Field, values: Sequence[Any], positions: Sequence[int], _: None
) -> Joined:
    """For lists that cannot go straight into rows. It spares making one long list of them."""
    if countOf(map(type, values), list) != len(values):
        raise Unsteady
    lengths, joined = list(map(len, values)), bytearray()
    for tokens, pack in zip(values, map(_packer, lengths), strict=True):
        if tokens and type(tokens[0]) is not int:  # a tensor would pass for a number
            raise Unsteady
        joined += pack(*tokens)
    return Joined(field, values, positions, np.frombuffer(joined, DTYPE), DTYPE, 0, lengths)


def token_lists(check: FieldCheck, writer: TensorWriter, binders: Binders) -> Replay:
    dim, rules, pad = check.field.axes[0].dim, check.rules, writer.pads[DTYPE]
    assert dim is not None and dim.ragged is not None
    binder, pads_left = binders[dim], dim.ragged.padding_side == "left"

    def replay(values: Sequence[Any], job: Job) -> Tensor:
        shapes, count = job.shapes, len(values)
        if countOf(map(type, values), list) != count:
            raise Unsteady
        lengths = list(map(len, values))
        is_cut = binder.bind(lengths, job)
        size = shapes.of_dim(dim).size
        tensor, out = job.memory.empty((count, size), DTYPE)
        out.fill(pad)
        rows, start, row_bytes = out.data.cast("B"), 0, size * ITEM_BYTES
        for tokens, pack in zip(values, map(_packer, lengths), strict=True):
            if tokens and type(tokens[0]) is not int:  # a tensor would pass for a number
                raise Unsteady
            packed, end = pack(*tokens), start + row_bytes
            if is_cut:  # only now, since what is cut off must be numbers too
                packed = _cut(packed, binder)
            if pads_left:
                rows[end - len(packed) : end] = packed
            else:
                rows[start : start + len(packed)] = packed
            start = end
        for rule in rules:
            if not rule.holds(out, DTYPE, {}):
                raise Unsteady
        shapes.elements += out.size
        shapes.padding += out.size - sum(shapes.sizes[dim])
        return tensor

    return replay


def _cut(packed: bytes, binder: Binder) -> bytes:
    kept = binder.longest * ITEM_BYTES
    if binder.cuts_left and kept:
        return packed[-kept:]
    return packed[:kept]
