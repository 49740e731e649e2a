"""Lists of records and of views.

One item has a layout of its own, which shares the outer dims. In a batch, a list of records is one
record whose fields gain an axis: `spread` gives that layout.
"""

from dataclasses import replace

from typedata._schema.errors import DeclarationError
from typedata._schema.spec import combinations
from typedata._schema.spec.layout import Axis, Dim, Field, Layout, Record, declared_at, require_of
from typedata._schema.spec.shapes import substitute

_OWN_DIMS_ONLY = (
    "a list of records pads a field whose axes are the item's own ragged dims, or have one size. "
    "For any other, say collate='list'"
)


def assign_item_dims(layout: Layout) -> None:
    """Move each item's own dims from the whole layout to the item's, and note the shared ones."""
    for scope in reversed(layout.scopes[1:]):
        for name, dim in list(layout.dims.items()):
            if scope.root.contains(dim):
                scope.dims[name] = layout.dims.pop(name)
    for scope in layout.scopes[1:]:
        used = {dim: field for field in scope.all_fields for dim in _dims_of(field)}
        required = [t for inner in scope.scopes for r in inner.requirements for t in r.terms]
        used |= {dim: scope.fields[0] for dim in required if type(dim) is Dim and dim not in used}
        for dim, field in used.items():
            if not scope.root.contains(dim):
                require_of(not dim.outer, field, "shape", f"{dim} has per, so no item can share it")
                scope.shared.append(dim)
                scope.dims[dim.name] = dim
    for scope in layout.scopes:
        for field in scope.fields:
            _check_reach(field, layout)
        for record in scope.records:
            _check_reach_of_require(record, scope)


def _dims_of(field: Field) -> list[Dim]:
    axes = (*field.axes, *field.within, *field.index_into)
    dims = [dim for axis in axes for dim in axis.dims]
    return [*dims, *field.of, *filter(None, [field.dtype_dim, field.view_sizes])]


def _check_reach(field: Field, layout: Layout) -> None:
    for scope in layout.scopes[1:]:
        if field.path[: len(scope.root.path)] == scope.root.path:
            continue
        for dim in _dims_of(field):
            message = f"{dim} has a size for each item of a list, and this field is outside that"
            require_of(not scope.root.contains(dim), field, "shape", message)


def _check_reach_of_require(record: Record, scope: Layout) -> None:
    for term in [term for each in record.requirements for term in each.terms]:
        if type(term) is Dim and scope.dims.get(term.name) is not term:
            message = f"{term} has a size for each item of a list. Put this require in the item"
            raise DeclarationError(message, *declared_at(record.path, "require"))


def check_item_dims(layout: Layout) -> None:
    for scope in layout.scopes[1:]:
        for dim in [dim for record in scope.records for dim in record.ragged.values()]:
            where = declared_at(dim.owner, "ragged", dim.name.rpartition(".")[2])
            if dim.outer is not None and not scope.root.contains(dim.outer):
                raise DeclarationError("this dim varies from item to item without per", *where)
            if dim.packed and not scope.root.listed:
                raise DeclarationError("an item's dim cannot be packed. Pack the list's", *where)


def check_item_field(field: Field) -> None:
    """Refuse what a field of a record cannot do once that record is an item of a list."""
    in_list, spec = field.parent.in_list, field.spec
    if in_list is None or in_list.spec.views:
        return
    for option in ("ignore_first", "collate"):
        value = getattr(spec, option)
        message = f"{option}={value!r} has no meaning in a list of records"
        require_of(value not in (True, "pad"), field, option, message)
    if field.listed:
        return
    assert in_list.items is not None
    is_own = in_list.items.root.contains
    apart = "Say collate='list'"
    require_of(not spec.views, field, "type", f"a list of records cannot batch views. {apart}")
    message = f"a MetaTensor has one batch axis, and a list of records would add another. {apart}"
    require_of(spec.array_type != "MetaTensor", field, "array_type", message)
    require_of(not field.packed, field, "shape", f"an item cannot have a packed axis. {apart}")
    message = "in a list of records, only an item's own dims are computed"
    require_of(all(map(is_own, field.of)), field, spec.computed or "", message)
    for axis in field.index_into:
        pads_left = axis.ragged is not None and axis.ragged.padding_side == "left"
        message = f"indices cannot follow an item's own dim if that is padded on the left. {apart}"
        require_of(not (pads_left and any(map(is_own, axis.dims))), field, "index_into", message)


def spread(layout: Layout) -> Layout:
    """The layout in which each list of records is one record, whose fields gain an axis.

    Raises a `DeclarationError` for a field that cannot gain the axis.
    """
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
        raise DeclarationError(_OWN_DIMS_ONLY, *error.path) from None
