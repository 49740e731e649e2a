"""The two changes that a schema may ask for. Both replace a sample's values and write to none."""

from collections.abc import Mapping, Sequence
from typing import Any

from typedata._columns.column import select_along
from typedata._spec.layout import Dim, Field
from typedata._spec.shapes import evaluate


def truncate(fields: Sequence[Field], values: dict[Field, Any], sizes: Mapping[Dim, Any]) -> bool:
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
            part = slice(size)
            if size and axis.ragged is not None and axis.ragged.truncate == "left":
                part = slice(-size, None)
            values[field] = select_along(values[field], field.axes, place, part)
            changed = True
    return changed


def keep_rows(
    fields: Sequence[Field], values: dict[Field, Any], dim: Dim | None, kept: list[int]
) -> None:
    """Keep these positions of `dim`, in every field that has it."""
    for field in fields:
        for place, axis in enumerate(field.axes):
            if axis.dim is dim:
                values[field] = select_along(values[field], field.axes, place, kept)
