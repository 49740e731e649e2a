"""The two changes that a schema may ask for. Both replace values in a row and write to none."""

from collections.abc import Sequence
from typing import Any

from typedata._spec.layout import Axis, Dim, Field
from typedata._spec.shapes import evaluate


def truncate(fields: Sequence[Field], row: list[Any]) -> bool:
    """Cut every field to the `max_length` of its dims. Returns whether anything was too long."""

    def cut_size(dim: Dim) -> int:
        size = max(row[dim.slot], default=0) if dim.outer else row[dim.slot]
        limit = dim.ragged.max_length if dim.ragged and dim.ragged.truncate else None
        return int(size if limit is None else min(size, limit))

    changed = False
    for field in fields:
        for place, axis in enumerate(field.axes):
            cut = [dim for dim in axis.dims if dim.ragged and dim.ragged.truncate]
            if any(
                cut_size(d) < max(row[d.slot] if d.outer else [row[d.slot]], default=0) for d in cut
            ):
                size, changed = max(0, evaluate(axis.formula, cut_size)), True
                from_left = axis.ragged is not None and axis.ragged.truncate == "left"
                part = slice(-size, None) if from_left and size else slice(size)
                row[field.slot] = _select(row[field.slot], field.axes, place, part)
    return changed


def keep_rows(fields: Sequence[Field], row: list[Any], dim: Dim | None, kept: list[int]) -> None:
    """Keep these positions of `dim`, in every field that has it."""
    for field in fields:
        for place, axis in enumerate(field.axes):
            if axis.dim is dim:
                row[field.slot] = _select(row[field.slot], field.axes, place, kept)


def _select(value: Any, axes: Sequence[Axis], place: int, part: slice | list[int]) -> Any:
    if isinstance(value, list):
        if place:
            return [_select(item, axes[1:], place - 1, part) for item in value]
        return value[part] if isinstance(part, slice) else [value[i] for i in part]
    if any(axis.variadic for axis in axes[:place]):
        place += value.ndim - len(axes)
    return value[(*[slice(None)] * place, part)]
