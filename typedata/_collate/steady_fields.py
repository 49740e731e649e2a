"""The replay of one field's way from raw values to the batch. See `steady`."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from typedata._arrays import NAMES, NUMPY
from typedata._collate.scatter import scatter
from typedata._collate.tensors import TensorWriter
from typedata._collate.writer import Job, Writer
from typedata._columns.column import Column, Joined
from typedata._columns.gather import NumberGatherer
from typedata._columns.join import JOIN_BYTES, Joiner, stack_arrays
from typedata._validate.fields import FieldCheck

STEADY_BYTES = 4 * 1024 * 1024
"""A larger field gains nothing here, and is better copied and checked in parts."""

_DTYPE, _GRAD = attrgetter("dtype"), attrgetter("requires_grad")

Replay = Callable[[list[Any], Job], Any]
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
        return _ragged(check, column, check.gatherer.joiner, writer)
    if check.dims:
        raise Unsteady
    return _stacked(check, column, check.gatherer.joiner)


def _texts(values: list[Any], job: Job) -> list[Any]:
    if set(map(type, values)) != {str}:
        raise Unsteady
    return values


def _stacked(check: FieldCheck, column: Joined, joiner: Joiner) -> Replay:
    """The commonest forms are copied as they are. Any other is joined as on the full path."""
    dtype, shape, rules = column.dtype, column.array.shape[1:], check.rules
    first, numpy_dtype = column.values[0], NUMPY[dtype]
    kinds, given = {type(first)}, {getattr(first, "dtype", None)}
    is_exact = isinstance(first, Tensor | np.generic) and NAMES.get(first.dtype) == dtype
    are_tensors = is_exact and type(first) is Tensor
    are_arrays = type(first) is np.ndarray and check.converter.copy_target(first.dtype) == dtype
    are_numbers = (is_exact and isinstance(first, np.generic)) or (
        type(first) is int and dtype == "int64"
    )

    def replay(values: list[Any], job: Job) -> Tensor:
        if set(map(type, values)) != kinds:
            raise Unsteady
        if are_numbers:
            array = np.fromiter(values, numpy_dtype, len(values))
            tensor = torch.from_numpy(array)
        elif are_tensors or are_arrays:
            if set(map(_DTYPE, values)) != given or values[0].shape != shape:
                raise Unsteady
            tensor, array = job.memory.empty((len(values), *shape), dtype)
            if are_arrays:
                stack_arrays(values, array)
            elif torch.is_grad_enabled() or not any(map(_GRAD, values)):
                torch.stack(values, out=tensor)  # with grad enabled, it refuses those itself
            else:
                raise Unsteady
        else:
            joined = joiner.join(values, range(len(values)), job.memory)
            if joined is None or joined.dtype != dtype or joined.array.shape[1:] != shape:
                raise Unsteady
            tensor, array = job.memory.empty(joined.array.shape, dtype)
            array[...] = joined.array
        for rule in rules:
            if not rule.holds(array, dtype, {}):
                raise Unsteady
        return tensor

    return replay


def _ragged(check: FieldCheck, column: Joined, joiner: Joiner, writer: TensorWriter) -> Replay:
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
    given, itemsize = {getattr(column.values[0], "dtype", None)}, column.array.itemsize

    def replay(values: list[Any], job: Job) -> Tensor:
        shapes, count = job.shapes, len(values)
        if are_vectors:
            if set(map(type, values)) != {Tensor} or set(map(_DTYPE, values)) != given:
                raise Unsteady
            lengths: Any = list(map(Tensor.numel, values))
            if sum(lengths) * itemsize > JOIN_BYTES * count:
                raise Unsteady
            if not torch.is_grad_enabled() and any(map(_GRAD, values)):
                raise Unsteady
            array = torch.cat(values).numpy()
        else:
            joined = joiner.join(values, range(count), None)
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
