"""The replay of values with ragged axes, whether joined or copied one by one. See `steady`."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter, countOf
from typing import Any

import numpy as np
import torch
from torch import Tensor

from typedata._arrays import NAMES, TORCH
from typedata._collate.scatter import scatter
from typedata._collate.steady_lengths import Binder, Binders
from typedata._collate.steady_stacks import Unsteady, require_dtype
from typedata._collate.steady_tokens import are_int_lists, join_int_lists
from typedata._collate.tensors import TensorWriter
from typedata._collate.writer import Job, Replay
from typedata._columns.cells import Cells
from typedata._columns.column import Column, Joined, Pieces
from typedata._columns.gather import NumberGatherer
from typedata._columns.join import JOIN_BYTES
from typedata._spec.layout import Field
from typedata._validate.fields import FieldCheck

_DTYPE, _SHAPE = attrgetter("dtype"), attrgetter("shape")

Join = Callable[[Any, Sequence[int], None], Joined | None]


def joined_values(
    check: FieldCheck, first: Joined, writer: TensorWriter, binders: Binders
) -> Replay:
    """Values that are joined along one ragged axis, such as tokens."""
    field, rules, dtype, axis = check.field, check.rules, first.dtype, first.axis
    [(place, binder)] = _ragged_axes(field, binders)
    is_plain = axis == 0 and not (check.dims or writer.ignores_first)
    has_other_dims = sum(each.size is None for each in field.axes) > 1
    if has_other_dims and not is_plain:  # the writer would ask for sizes that no replay binds
        raise Unsteady
    join, pad = _join_for(check, first), writer.pads[dtype]
    rest = _without(first.array.shape, axis)

    def replay(values: Sequence[Any], job: Job) -> Tensor:
        shapes, count = job.shapes, len(values)
        column = join(values, range(count), None)
        if column is None or column.dtype != dtype or column.axis != axis:
            raise Unsteady
        if column.lengths is None or _without(column.array.shape, axis) != rest:
            raise Unsteady
        if binder.bind(column.lengths, job):
            _cut(column, place, binder, job)
        if not is_plain:
            if column.breaking(rules, shapes.sizes):
                raise Unsteady
            return writer.write(column, job)
        array = column.array
        for rule in rules:
            if not rule.holds(array, dtype, {}):
                raise Unsteady
        extent = shapes.of_dim(binder.dim)
        tensor, out = job.memory.empty((*extent.lead_shape(count), extent.size, *rest), dtype)
        scatter(out, array, 0, extent, pad)
        shapes.elements += out.size
        shapes.padding += out.size - array.size
        return tensor

    return replay


def _join_for(check: FieldCheck, first: Joined) -> Join:
    assert isinstance(check.gatherer, NumberGatherer)
    if type(first.values) is Cells:
        return check.gatherer.cell_joiner.join
    if are_int_lists(first):
        return partial(join_int_lists, first.field)
    if not first.converted or first.array.ndim > 1:
        return check.gatherer.joiner.join
    field, dtype, given = first.field, first.dtype, TORCH[first.dtype]

    def join_vectors(values: Sequence[Any], positions: Sequence[int], _: None) -> Joined:
        if countOf(map(type, values), Tensor) != len(values):
            raise Unsteady
        array = torch.cat(values).numpy()  # type: ignore[arg-type]
        require_dtype(values, given)
        if array.nbytes > JOIN_BYTES * len(values):
            raise Unsteady
        return Joined(field, values, positions, array, dtype, 0, list(map(Tensor.numel, values)))

    return join_vectors


def pieces(check: FieldCheck, first: Pieces, writer: TensorWriter, binders: Binders) -> Replay:
    """Values that are large, as clips are, or have several ragged axes, as images may."""
    field, example = check.field, first.values[0]
    kind, given = type(example), example.dtype
    if (
        kind not in (Tensor, np.ndarray)
        or given is torch.bfloat16
        or NAMES.get(given) not in field.spec.dtypes
    ):
        raise Unsteady
    ragged = _ragged_axes(field, binders)
    fixed = [(n, example.shape[n]) for n, axis in enumerate(field.axes) if not axis.ragged]
    agreed = {axis.dim: sizes[0] for axis, sizes in first.sizes.items() if not axis.ragged}
    if field.dtype_dim is not None:
        agreed[field.dtype_dim] = NAMES[given]

    def replay(values: Sequence[Any], job: Job) -> Tensor:
        count = len(values)
        arrays = _as_arrays(values, kind, given)
        sizes = list(zip(*map(_SHAPE, arrays), strict=True))
        if len(sizes) != len(field.axes):
            raise Unsteady
        for place, size in fixed:
            if sizes[place].count(size) != count:
                raise Unsteady
        for dim, value in agreed.items():
            assert dim is not None
            job.shapes.sizes[dim] = [value] * count
        column = Pieces(field, arrays, range(count))
        for place, binder in ragged:
            if binder.bind(list(sizes[place]), job):
                _cut(column, place, binder, job)
        job.pending = {field: check.rules}
        tensor = writer.write(column, job)
        if job.breaking:
            raise Unsteady
        return tensor

    return replay


def _as_arrays(values: Sequence[Any], kind: type, dtype: object) -> list[np.ndarray]:
    if countOf(map(type, values), kind) != len(values):
        raise Unsteady
    if isinstance(dtype, torch.dtype):
        require_dtype(values, dtype)
        return list(map(Tensor.numpy, values))  # it refuses all but a plain one on the CPU
    if countOf(map(_DTYPE, values), dtype) != len(values):
        raise Unsteady
    return list(values)


def _ragged_axes(field: Field, binders: Binders) -> list[tuple[int, Binder]]:
    dims = [axis.dim for axis in field.axes]
    return [(place, binders[dim]) for place, dim in enumerate(dims) if dim and dim.ragged]


def _cut(column: Column, place: int, binder: Binder, job: Job) -> None:
    column.sizes[column.field.axes[place]] = job.uncut[binder.dim]
    column.cut(place, binder.longest, binder.cuts_left)


def _without(shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return shape[:axis] + shape[axis + 1 :]
