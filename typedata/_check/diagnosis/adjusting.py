"""Truncation and repair. Both replace a sample's values, and write to none."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from typedata._check.arrays import along, as_tensor
from typedata._check.diagnosis.binding import bind
from typedata._check.diagnosis.state import DiagnosisState
from typedata._schema.adjustments import Dropped
from typedata._schema.spec.layout import Axis, Dim, Field, sample_axis
from typedata._schema.spec.shapes import evaluate
from typedata._schema.tensor_classes.subclasses import with_class_of


def adjust(state: DiagnosisState) -> None:
    _repair_all(state)
    cut = [_truncate(_on_dims(each), each.values, each.sizes) for each in state.with_items()]
    if any(cut):
        state.adjusted.add("truncated")
        bind(state)
        adjust(state)  # a cut image may leave boxes to repair


def _on_dims(state: DiagnosisState) -> list[Field]:
    return state.usable("tensor", "object", "items")


def _repair_all(state: DiagnosisState) -> None:
    for field in state.usable("tensor"):
        if field.spec.repair:
            _repair(state, field)
    for field in state.usable("items"):
        for item in state.values[field]:
            _repair_all(item)
        kept = [number for number, item in enumerate(state.values[field]) if not item.is_dropped]
        if len(kept) < len(state.values[field]):
            _keep_rows(state, field.axes[0].dim, kept)


def _repair(state: DiagnosisState, field: Field) -> None:
    """Repair a field by the first rule that it breaks, so that the rules before that one hold."""
    check, value = state.plan.fields[field], state.values[field]
    sizes = state.sizes_for(check)
    [(array, dtype)] = check.pieces(value)
    for rule in check.rules:
        if rule.holds(array, dtype, sizes):
            continue
        if (repair := rule.repair(np.atleast_2d(array), dtype, sizes)) is not None:
            repaired = as_tensor(repair.values.reshape(array.shape)).to(value.dtype)
            state.values[field] = with_class_of(value, repaired)
            state.adjusted.add("repaired")
            if lost := len(repair.values) - len(repair.kept):
                state.dropped.append(Dropped(field.name, repair.valid_as, lost))
            if array.ndim == 1:
                state.is_dropped |= not repair.kept
            else:
                _keep_rows(state, field.axes[0].dim, repair.kept)
        return


def _keep_rows(state: DiagnosisState, dim: Dim | None, kept: list[int]) -> None:
    for each in state.with_items():
        _keep(_on_dims(each), each.values, dim, kept)
    bind(state)


def _truncate(fields: Sequence[Field], values: dict[Field, Any], sizes: Mapping[Dim, Any]) -> bool:
    """Cut every field to the `max_length` of its dims. Returns whether anything was too long."""

    def longest(dim: Dim) -> int:
        if dim.outer is None:
            return int(sizes[dim])
        return int(max(sizes[dim], default=0))

    def after_cut(dim: Dim) -> int:
        if dim.ragged is None or not dim.ragged.truncate or dim.ragged.max_length is None:
            return longest(dim)
        return min(longest(dim), dim.ragged.max_length)

    changed = False
    for field in fields:
        for place, axis in enumerate(field.axes):
            ragged = [dim for dim in axis.dims if dim.ragged is not None]
            if all(after_cut(dim) == longest(dim) for dim in ragged):
                continue
            size = max(0, evaluate(axis.formula, after_cut))
            values[field] = truncated(values[field], field, place, size)
            changed = True
    return changed


def _keep(
    fields: Sequence[Field], values: dict[Field, Any], dim: Dim | None, kept: list[int]
) -> None:
    """Keep these positions of `dim`, in every field that has it."""
    for field in fields:
        for place, axis in enumerate(field.axes):
            if axis.dim is dim:
                values[field] = select_along(values[field], field.axes, place, kept)


def truncated(value: Any, field: Field, place: int, size: int) -> Any:
    """A converted value, cut to `size` on the declared axis `place`."""
    part = slice(-size, None) if size and field.axes[place].cuts_left else slice(size)
    return select_along(value, field.axes, place, part)


def select_along(value: Any, axes: Sequence[Axis], place: int, part: slice | list[int]) -> Any:
    """`part` of the declared axis `place`, from an array or from lists of lists."""
    if not isinstance(value, list | tuple):
        selected = value[along(sample_axis(axes, place), part)]
        if type(value) in (Tensor, np.ndarray):
            return selected
        return with_class_of(value, selected)
    if place:
        return [select_along(item, axes[1:], place - 1, part) for item in value]
    if isinstance(part, slice):
        return value[part]
    return [value[i] for i in part]
