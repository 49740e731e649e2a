"""Boxes and points that carry the size of their image must carry the right one."""

from typedata._columns.column import Column, PerSample
from typedata._convert.array_types import Wrapper
from typedata._convert.mismatch import Mismatch


def off_canvas(wrapper: Wrapper, column: Column, sizes: PerSample) -> list[int]:
    """The positions of the samples in which they do not."""
    found = []
    for position, value in zip(column.positions, column.values, strict=True):
        try:
            wrapper.check_canvas(value, wrapper.sizes_at(sizes, position))
        except Mismatch:
            found.append(position)
    return found
