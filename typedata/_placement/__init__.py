"""Where each sample lies in a batch's tensor. The collate writes by it, and `unbatch` reads."""

from collections.abc import Iterable
from functools import lru_cache

from typedata._placement.packed import Packed, PackedInRow, PackedInRows
from typedata._placement.padded import Padded
from typedata._placement.placement import Placement
from typedata._spec.layout import Axis, Dim, Field
from typedata._spec.models import RaggedSpec

STACKED = Placement(pads=False)


def placement_of(dims: Iterable[RaggedSpec | None]) -> Placement:
    """That of a tensor with these dims: a packed one decides, and else the first ragged one."""
    ragged = [dim for dim in dims if dim is not None]
    for dim in ragged:
        if dim.row_size is not None:
            return PackedInRows(True, dim, dim.row_size)
        if dim.pack == "row":
            return PackedInRow(dim.pads, dim)
        if dim.pack:
            return Packed(dim.pads, dim)
    for dim in ragged:
        return Padded(True, dim, dim.padding_side == "left")
    return STACKED


def placement_of_axes(axes: Iterable[Axis]) -> Placement:
    return placement_of([axis.ragged for axis in axes])


@lru_cache(maxsize=1024)
def placement_of_dim(dim: Dim) -> Placement:
    return placement_of([dim.ragged])


def shifts_indices(field: Field) -> bool:
    """Whether samples start past 0 on a dim that this field's values index."""
    return any(placement_of([axis.ragged]).moves_starts for axis in field.index_into)
