"""The replay of one field's way from raw values to the batch. See `steady`."""

from collections.abc import Callable, Sequence
from operator import countOf
from typing import Any

import torch
from torch import Tensor

from typedata._arrays import TORCH
from typedata._collate.scatter import scatter
from typedata._collate.steady_stacks import Stack, Unsteady, learn_stack, require_dtype
from typedata._collate.steady_tokens import is_token_lists, token_lists
from typedata._collate.tensors import TensorWriter
from typedata._collate.writer import Job, Writer
from typedata._columns.cells import Cells
from typedata._columns.column import Column, Joined
from typedata._columns.gather import NumberGatherer
from typedata._columns.join import JOIN_BYTES
from typedata._rules.rule import Rule
from typedata._validate.fields import FieldCheck

STEADY_BYTES = 4 * 1024 * 1024
"""A larger field gains nothing here, and is better copied and checked in parts."""


Replay = Callable[[Any, Job], Any]
"""From raw values to the batch's value. It raises if it cannot."""


def learn_field(check: FieldCheck, column: Column, writer: Writer) -> Replay:
    field = check.field
    if field.spec.type == "str":
        return _texts
    if field.spec.array_type:
        raise Unsteady
    if not isinstance(column, Joined) or not isinstance(check.gatherer, NumberGatherer):
        raise Unsteady
    has_formula = any(axis.dims and not axis.dim for axis in field.axes)
    is_special = field.listed or field.depth or has_formula or column.dtype == "bfloat16"
    if is_special or column.array.nbytes > STEADY_BYTES or column.array.size == 0:
        raise Unsteady
    assert isinstance(writer, TensorWriter)
    if is_token_lists(check, column, writer):
        return token_lists(check, writer)
    if column.lengths is not None:
        return _ragged(check, column, check.gatherer, writer)
    if check.dims:
        raise Unsteady
    return _stacked(learn_stack(column, check.gatherer), check.rules, column.dtype)


def _texts(values: Sequence[Any], job: Job) -> list[Any]:
    texts = list(values)
    if countOf(map(type, texts), str) != len(texts):
        raise Unsteady
    return texts


def _stacked(stack: Stack, rules: Sequence[Rule], dtype: str) -> Replay:
    def replay(values: Sequence[Any], job: Job) -> Tensor:
        tensor, array = stack(values, job.memory)
        for rule in rules:
            if not rule.holds(array, dtype, {}):
                raise Unsteady
        return tensor

    return replay


def _ragged(
    check: FieldCheck, column: Joined, gatherer: NumberGatherer, writer: TensorWriter
) -> Replay:
    """Values that are joined along one ragged axis, such as tokens."""
    field, rules, dtype, axis = check.field, check.rules, column.dtype, column.axis
    [dim] = [each.dim for each in field.axes if each.ragged]
    others = [each.size for each in field.axes if each.dim is not dim]
    if dim is None or dim.ragged is None or not all(each.ragged for each in check.dims):
        raise Unsteady
    is_plain = axis == 0 and not (check.dims or writer.ignores_first)
    if None in others and not is_plain:  # the writer would ask for sizes that no replay binds
        raise Unsteady
    least, longest, pad = dim.min_length, dim.ragged.longest, writer.pads[dtype]
    rest = _without(column.array.shape, axis)
    are_vectors = column.converted and is_plain and not rest
    given = TORCH[dtype]
    join: Callable[..., Joined | None] = gatherer.joiner.join
    if type(column.values) is Cells:
        join = gatherer.cell_joiner.join

    def replay(values: list[Any], job: Job) -> Tensor:
        shapes, count = job.shapes, len(values)
        if are_vectors:
            if countOf(map(type, values), Tensor) != count:
                raise Unsteady
            array = torch.cat(values).numpy()
            require_dtype(values, given)
            lengths: Any = list(map(Tensor.numel, values))
            if array.nbytes > JOIN_BYTES * count:
                raise Unsteady
        else:
            joined = join(values, range(count), None)
            if joined is None or joined.dtype != dtype or joined.axis != axis:
                raise Unsteady
            array, lengths = joined.array, joined.lengths
        if _without(array.shape, axis) != rest or shapes.sizes.setdefault(dim, lengths) != lengths:
            raise Unsteady
        if (least and min(lengths) < least) or (longest is not None and max(lengths) > longest):
            raise Unsteady
        if not is_plain:
            assert joined is not None
            if joined.breaking(rules, shapes.sizes):
                raise Unsteady
            return writer.write(joined, job)
        for rule in rules:
            if not rule.holds(array, dtype, {}):
                raise Unsteady
        extent = shapes.of_dim(dim)
        lead = extent.lead_shape(count)
        tensor, out = job.memory.empty((*lead, extent.size, *rest), dtype)
        scatter(out, array, 0, extent, pad)
        shapes.elements += out.size
        shapes.padding += out.size - array.size
        return tensor

    return replay


def _without(shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return shape[:axis] + shape[axis + 1 :]
