"""Which replay takes one field from raw values to the batch. See `steady`."""

from collections.abc import Sequence
from operator import countOf
from typing import Any

from torch import Tensor

from typedata._collate.steady_labels import labels, learn_read
from typedata._collate.steady_lengths import Binders
from typedata._collate.steady_ragged import joined_values, pieces
from typedata._collate.steady_stacks import Stack, Unsteady, learn_stack
from typedata._collate.steady_tokens import is_token_lists, token_lists
from typedata._collate.tensors import TensorWriter
from typedata._collate.writer import Job, Replay, Writer
from typedata._columns.cells import Cells
from typedata._columns.column import Column, Joined, Pieces
from typedata._columns.gather import NumberGatherer
from typedata._columns.join import Joiner
from typedata._rules.rule import Rule
from typedata._validate.fields import FieldCheck

WHOLE_BYTES = 4 * 1024 * 1024
"""A larger stack is better copied and checked in parts."""


def learn_field(check: FieldCheck, column: Column, writer: Writer, binders: Binders) -> Replay:
    field = check.field
    if field.spec.type == "str":
        return _texts
    if not isinstance(check.gatherer, NumberGatherer) or field.spec.array_type:
        raise Unsteady
    has_formula = any(axis.dims and not axis.dim for axis in field.axes)
    if field.listed or field.depth or has_formula or not all(dim.ragged for dim in check.dims):
        raise Unsteady
    assert isinstance(writer, TensorWriter)
    if isinstance(column, Pieces) and field.variadic_place is None and field.kind == "tensor":
        return pieces(check, column, writer, binders)
    if not isinstance(column, Joined) or column.dtype == "bfloat16" or column.array.size == 0:
        raise Unsteady
    if is_token_lists(check, column, writer):
        return token_lists(check, writer, binders)
    if column.lengths is not None:
        return joined_values(check, column, writer, binders)
    if check.dims:
        raise Unsteady
    if read := learn_read(column, check.gatherer.converter.class_ids):
        return labels(read, check.rules, column.dtype)
    if column.array.nbytes > WHOLE_BYTES and type(column.values) is not Cells:
        return _stacked_in_parts(check.gatherer.joiner, check.rules, column)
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


def _stacked_in_parts(joiner: Joiner, rules: Sequence[Rule], first: Joined) -> Replay:
    kind, dtype, shape = type(first.values[0]), first.dtype, first.array.shape[1:]
    if first.tensor is None:
        raise Unsteady

    def replay(values: Sequence[Any], job: Job) -> Tensor:
        if countOf(map(type, values), kind) != len(values):
            raise Unsteady
        column = joiner.join(values, range(len(values)), job.memory)
        if column is None or column.dtype != dtype or column.array.shape[1:] != shape:
            raise Unsteady
        if column.tensor is None or column.breaking(rules, {}):
            raise Unsteady
        return column.tensor

    return replay
