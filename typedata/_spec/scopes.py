"""Lists of records and of views. One item has a layout of its own, which shares the outer dims."""

from typedata._errors import DeclarationError
from typedata._spec.layout import Dim, Field, Layout, declared_at, require_of


def deal_dims(layout: Layout) -> None:
    """Give each item's layout its own dims, out of the whole one's, and those that it shares."""
    for scope in reversed(layout.scopes[1:]):
        for name, dim in list(layout.dims.items()):
            if scope.root.contains(dim):
                scope.dims[name] = layout.dims.pop(name)
    for scope in layout.scopes[1:]:
        used = {dim: field for field in scope.all_fields for dim in _dims_of(field)}
        for dim, field in used.items():
            if not scope.root.contains(dim):
                require_of(not dim.outer, field, "shape", f"{dim} has per, so no item can share it")
                scope.shared.append(dim)
                scope.dims[dim.name] = dim
    for scope in layout.scopes:
        for field in scope.fields:
            _check_reach(field, layout)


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


def check_item_dims(layout: Layout) -> None:
    for scope in layout.scopes[1:]:
        for dim in [dim for record in scope.records for dim in record.ragged.values()]:
            where = declared_at(dim.owner, "ragged", dim.name.rpartition(".")[2])
            if dim.outer is not None and not scope.root.contains(dim.outer):
                raise DeclarationError("this dim varies from item to item without per", *where)
            if dim.packed and not scope.root.listed:
                raise DeclarationError("an item's dim cannot be packed. Pack the list's", *where)


def check_item_field(field: Field) -> None:
    """What a field of a record cannot do once that record is an item of a list."""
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
