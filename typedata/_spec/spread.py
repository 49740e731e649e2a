"""A layout as its batches have it: a list of records is one record, whose fields gain an axis."""

from dataclasses import replace

from typedata._errors import DeclarationError
from typedata._spec import combinations
from typedata._spec.layout import Axis, Dim, Field, Layout, Record
from typedata._spec.shapes import substitute

_ONE_RAGGED_AXIS = (
    "a list of records pads a field whose own ragged dim comes first, with axes of one size "
    "behind it. For any other, say collate='list'"
)


def spread(layout: Layout) -> Layout:
    """Raises a `DeclarationError` for a field that cannot gain the axis."""
    if len(layout.scopes) == 1:
        return layout
    spreader = _Spreader(layout)
    root = spreader.record(layout.root, None, ())
    result = Layout(root, list(root.walk()), spreader.dims)
    for dim in result.dims.values():
        if dim.lengths_field is not None and dim.lengths_field.parent.in_list:
            dim.lengths_field = spreader.fields[dim.lengths_field]
    for field in result.fields:
        if field.parent.lists and not field.listed:
            _check(field)
    return result


class _Spreader:
    """Copies a layout. An item's own ragged dims become dims with `per`."""

    def __init__(self, layout: Layout) -> None:
        self.dims = {name: dim for scope in layout.scopes for name, dim in scope.dims.items()}
        self.fields: dict[Field, Field] = {}

    def record(self, old: Record, parent: Record | None, lists: tuple[Axis, ...]) -> Record:
        new = replace(old, parent=parent, lists=lists, fields=[], ragged=dict(old.ragged))
        if lists:
            for name, dim in sorted(old.ragged.items(), key=lambda item: len(item[1].outers)):
                outer = self._dim(dim.outer) if dim.outer else lists[-1].dim
                new.ragged[name] = self.dims[dim.name] = replace(dim, outer=outer)
        new.fields = [self._field(field, new) for field in old.fields]
        return new

    def _field(self, old: Field, parent: Record) -> Field:
        source = old.view or old
        new = self.fields[old] = replace(
            old,
            parent=parent,
            items=None,
            axes=(*parent.lists, *self._axes(source.axes)),
            within=self._axes(source.within),
            index_into=self._axes(source.index_into),
            of=tuple(map(self._dim, old.of)),
        )
        if old.items is not None and not old.spec.views:
            new.record, new.axes = self.record(old.items.root, parent, new.axes), ()
        elif old.record is not None:
            new.record, new.axes = self.record(old.record, parent, parent.lists), ()
        return new

    def _dim(self, dim: Dim) -> Dim:
        return self.dims[dim.name]

    def _axes(self, axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
        return tuple(Axis(axis.text, substitute(axis.formula, self._dim)) for axis in axes)


def _check(field: Field) -> None:
    combinations.check_arithmetic(field)
    try:
        combinations.check_nesting(field)
    except DeclarationError as error:
        if error.path[-1] != "shape":
            raise
        raise DeclarationError(_ONE_RAGGED_AXIS, *error.path) from None
