"""The replay of one field's way from raw values to the batch. See `steady`."""

from collections.abc import Callable, Sequence
from operator import attrgetter, countOf
from typing import Any

import numpy as np
import torch
from torch import Tensor

from typedata._arrays import NAMES, NUMPY, TORCH, bits
from typedata._collate.scatter import scatter
from typedata._collate.tensors import TensorWriter
from typedata._collate.writer import Job, Writer
from typedata._columns.cells import Cells
from typedata._columns.column import Column, Joined
from typedata._columns.gather import NumberGatherer
from typedata._columns.join import JOIN_BYTES, Joiner, stack_arrays
from typedata._columns.join_cells import CellJoiner
from typedata._memory.pool import SMALL_BYTES
from typedata._validate.fields import FieldCheck

STEADY_BYTES = 4 * 1024 * 1024
"""A larger field gains nothing here, and is better copied and checked in parts."""

_DTYPE, _GRAD = attrgetter("dtype"), attrgetter("requires_grad")

Replay = Callable[[Any, Job], Any]
"""From raw values to the batch's value. It raises if it cannot."""


class Unsteady(Exception):
    """These samples need the full path."""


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
    if column.lengths is not None:
        return _ragged(check, column, check.gatherer, writer)
    if check.dims:
        raise Unsteady
    if type(column.values) is Cells:
        return _taken(check, column, check.gatherer.cell_joiner)
    return _stacked(check, column, check.gatherer.joiner)


def _texts(values: Sequence[Any], job: Job) -> list[Any]:
    texts = list(values)
    if countOf(map(type, texts), str) != len(texts):
        raise Unsteady
    return texts


def _taken(check: FieldCheck, column: Joined, joiner: CellJoiner) -> Replay:
    """A table's scalars are taken from their store. Others are joined as on the full path."""
    dtype, shape, rules = column.dtype, column.array.shape[1:], check.rules
    numpy_dtype = NUMPY[dtype]

    def replay(cells: Cells, job: Job) -> Tensor:
        found = None if shape else cells.numbers()
        if found is not None and not found.levels:
            array, tensor = bits(joiner.converted(found.read(), found.store)), None
        elif joined := joiner.join(cells, range(len(cells)), job.memory):
            array, tensor = joined.array, joined.tensor
        else:
            raise Unsteady
        if array.dtype != numpy_dtype or array.shape[1:] != shape:
            raise Unsteady
        for rule in rules:
            if not rule.holds(array, dtype, {}):
                raise Unsteady
        return _as_output(array, tensor, job)

    return replay


def _as_output(fresh: np.ndarray, written: Tensor | None, job: Job) -> Tensor:
    """`written` is `fresh` as a tensor, if that lies in the batch's own memory already."""
    if written is not None:
        return written
    dtype = NAMES[fresh.dtype]
    if fresh.nbytes <= SMALL_BYTES and fresh.flags.c_contiguous:
        return torch.from_numpy(fresh.view(NUMPY[dtype]))
    tensor, array = job.memory.empty(fresh.shape, dtype)
    array[...] = fresh
    return tensor


def _stacked(check: FieldCheck, column: Joined, joiner: Joiner) -> Replay:
    """The commonest forms are copied as they are. Any other is joined as on the full path."""
    dtype, shape, rules = column.dtype, column.array.shape[1:], check.rules
    first, numpy_dtype = column.values[0], NUMPY[dtype]
    kind, given = type(first), getattr(first, "dtype", None)
    is_exact = isinstance(first, Tensor | np.generic) and NAMES.get(first.dtype) == dtype
    are_tensors = is_exact and type(first) is Tensor
    are_arrays = type(first) is np.ndarray and check.converter.copy_target(first.dtype) == dtype
    are_numbers = (is_exact and isinstance(first, np.generic)) or (
        type(first) is int and dtype == "int64"
    )

    def replay(values: list[Any], job: Job) -> Tensor:
        count = len(values)
        if countOf(map(type, values), kind) != count:
            raise Unsteady
        if are_numbers:
            array = np.fromiter(values, numpy_dtype, count)
            tensor = torch.from_numpy(array)
        elif are_tensors or are_arrays:
            if countOf(map(_DTYPE, values), given) != count or values[0].shape != shape:
                raise Unsteady
            tensor, array = job.memory.empty((count, *shape), dtype)
            if are_arrays:
                stack_arrays(values, array)
            elif torch.is_grad_enabled() or not any(map(_GRAD, values)):
                torch.stack(values, out=tensor)  # with grad enabled, it refuses those itself
            else:
                raise Unsteady
        else:
            joined = joiner.join(values, range(count), job.memory)
            if joined is None or joined.dtype != dtype or joined.array.shape[1:] != shape:
                raise Unsteady
            array, tensor = joined.array, _as_output(joined.array, joined.tensor, job)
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
    given, itemsize = TORCH[dtype], column.array.itemsize
    join: Callable[..., Joined | None] = gatherer.joiner.join
    if type(column.values) is Cells:
        join = gatherer.cell_joiner.join

    def replay(values: list[Any], job: Job) -> Tensor:
        shapes, count = job.shapes, len(values)
        if are_vectors:
            if countOf(map(type, values), Tensor) != count:
                raise Unsteady
            if countOf(map(_DTYPE, values), given) != count:
                raise Unsteady
            lengths: Any = list(map(Tensor.numel, values))
            if sum(lengths) * itemsize > JOIN_BYTES * count:
                raise Unsteady
            if not torch.is_grad_enabled() and any(map(_GRAD, values)):
                raise Unsteady
            array = torch.cat(values).numpy()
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
