"""Where, among a batch's keys, each dim's lengths and padded size can be read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from typedata._batch.placement import Placement, placement_of, placement_of_axes
from typedata._schema.errors import TypedataError
from typedata._schema.spec.layout import Dim, Field, KeyPath, Layout, Record, sample_axis
from typedata._schema.text import suggest

Values = Mapping[str, Any]
"""A batch's keys and their values."""
FIRST_VIEW = "[0]"
"""The step of a path that leads into a list of views."""


@dataclass(frozen=True)
class DimView:
    """Where a batch keeps one dim. It is plain data, so that `torch.compile` can trace its use."""

    name: str
    ragged: bool
    placement: Placement
    outers: tuple[str, ...]
    lengths: KeyPath | None
    """The key of the lengths, or of a mask that gives them."""
    mask_axis: int | None
    carriers: tuple[tuple[KeyPath, int], ...]
    """The tensors that have this dim, each with its axis."""


class BatchIndex:
    """One record's dims and fields, by the names that they have from inside it."""

    def __init__(self, layout: Layout, record: Record) -> None:
        self.layout, self.record = layout, record
        self.fields = {".".join(self.path(field.path)): field for field in record.walk()}
        carriers: dict[Dim, list[tuple[KeyPath, int]]] = {dim: [] for dim in layout.dims.values()}
        for field in self.fields.values():
            for place, axis in enumerate(field.axes):
                if axis.dim is not None and not axis.variadic and not field.listed:
                    carriers[axis.dim].append(
                        (self.path(_tensor_path(field)), batch_axis(field, place))
                    )
        sizes = [dim for dim in carriers if dim.holds == "size" and not dim.anonymous]
        sizes.sort(key=lambda dim: self._inside(dim.owner))  # a record's own names win
        self.dims = {self.name(dim): self._view(dim, tuple(carriers[dim])) for dim in sizes}
        self.by_name = {self.name(dim): dim for dim in sizes}
        fields = [field for field in self.fields.values() if not field.per_batch]
        counted = [_tensor_path(f) for f in fields if f.listed or not (f.packed or f.record)]
        counted += [
            (*field.path[:-1], field.presence_key)
            for field in fields
            if field.presence_key and not placement_of_axes(field.parent.lists).packed
        ]
        counted += [d.lengths_key for d in sizes if d.lengths_key and not d.outer]
        self.counted = tuple(self.path(path) for path in counted if self._inside(path))
        """The keys whose length is the batch size."""
        self.objects = frozenset(field.key for field in record.fields if field.kind == "object")

    def _inside(self, path: KeyPath) -> bool:
        return path[: len(self.record.path)] == self.record.path

    def path(self, path: KeyPath) -> KeyPath:
        return path[len(self.record.path) :]

    def name(self, dim: Dim) -> str:
        if self.record.path and self._inside(dim.owner):
            return dim.name[len(".".join(self.record.path)) + 1 :]
        return dim.name

    def _view(self, dim: Dim, carriers: tuple[tuple[KeyPath, int], ...]) -> DimView:
        giver = dim.lengths_field
        source = giver.path if giver else dim.lengths_key
        return DimView(
            name=self.name(dim),
            ragged=dim.ragged is not None,
            placement=placement_of([dim.ragged]),
            outers=tuple(map(self.name, dim.outers)),
            lengths=self.path(source) if source and self._inside(source) else None,
            mask_axis=1 + giver.of.index(dim) if giver and giver.spec.mask_of else None,
            carriers=carriers,
        )

    def field(self, name: str) -> Field:
        if name not in self.fields:
            raise TypedataError(f"{name!r} is not a field. {suggest(name, self.fields)}")
        return self.fields[name]


def _tensor_path(field: Field) -> KeyPath:
    """The path of a field's tensor. In a list of views, the first stands for them all."""
    if field.spec.views and not field.listed:
        return (*field.path, FIRST_VIEW)
    return field.path


def batch_axis(field: Field, place: int) -> int:
    """Which axis of the batch's tensor a declared axis is."""
    return placement_of_axes(field.axes).batch_axis(sample_axis(field.axes, place))


def lookup(values: Values | list[Any] | None, path: KeyPath) -> Any:
    """The value at `path`, or `None`. Through a listed record it is a list of B values."""
    for step, key in enumerate(path):
        if key == FIRST_VIEW and isinstance(values, list):
            return next(iter(values), None)
        if isinstance(values, list):
            return [lookup(item, path[step:]) for item in values]
        if values is None or key not in values:
            return None
        values = values[key]
    return values
