"""The size of every dim in one sample. A field that disagrees with those before it fails."""

from typing import Any

from typedata._check.convert.converter import chosen_dtype
from typedata._check.convert.mismatch import Mismatch, describe
from typedata._check.convert.shape_hints import for_shape
from typedata._check.diagnosis.state import DiagnosisState
from typedata._schema.spec.layout import Axis, Dim, Field, empty_size
from typedata._schema.spec.shapes import evaluate, split_variadic
from typedata._schema.tensor_classes.subclasses import with_class_of
from typedata._schema.text import brief


def bind(found: DiagnosisState) -> None:
    """Find the size of every dim, afresh."""
    _bind_sizes(found)
    for each in found.with_items():
        _take_shared_sizes(each)  # a later item may have given one
        for field, shape in each.shapes.items():
            with each.checking(field):
                match(each, field, shape)
                _require_formula_dims(each, field)
        for dim in each.layout.ragged:
            if dim not in each.sizes:
                each.sizes[dim] = empty_size(each.sizes[dim.outer] if dim.outer else None)


def _bind_sizes(found: DiagnosisState) -> None:
    found.sizes, found.sized_by, found.shapes = {}, {}, {}
    _take_shared_sizes(found)
    # An empty list takes its shape from the others, and arithmetic needs its dims: both wait.
    tensors = found.usable("tensor")
    waiting = sorted(
        (f for f in tensors if _is_empty_list(found, f)), key=lambda field: len(field.axes)
    )
    for field in tensors:
        if field not in waiting:
            _bind_tensor(found, field)
    for field in found.usable("object", "items"):
        _bind_list(found, field)
    for field in waiting:
        _bind_tensor(found, field)


def _take_shared_sizes(found: DiagnosisState) -> None:
    for dim in found.layout.shared:
        assert found.outer is not None
        if dim in found.outer.sizes:
            found.sizes[dim] = found.outer.sizes[dim]
        if dim in found.outer.sized_by:
            found.sized_by[dim] = found.outer.sized_by[dim]


def _bind_tensor(found: DiagnosisState, field: Field) -> None:
    with found.checking(field):
        shape = _shape_of(found, field)
        for dim, size in match(found, field, shape).items():
            found.sizes[dim], found.sized_by[dim] = size, field
        found.shapes[field] = shape
        if field.dtype_dim in found.layout.shared:
            _bind_dtype(found, field)


def _bind_dtype(found: DiagnosisState, field: Field) -> None:
    """Bind a field's dtype. Within a family, the items of one list choose one dtype."""
    dim, dtype = field.dtype_dim, chosen_dtype(found.values[field], field.depth)
    if dim is None or dtype is None:
        return
    found.sized_by.setdefault(dim, field)
    if (due := found.sizes.setdefault(dim, dtype)) != dtype:
        message = f"expected {due} as in the items before, got {dtype}"
        raise Mismatch("dtype", message, "Declare one exact dtype.")


def _bind_list(found: DiagnosisState, field: Field) -> None:
    if not field.axes or (dim := field.axes[0].dim) is None:
        return
    found.sized_by.setdefault(dim, field)
    length = len(found.values[field])
    if (due := found.sizes.setdefault(dim, length)) != length:
        wanted = f"a list of {due} ({dim}, from {found.sized_by[dim].name})"
        hint = f"It has an item for each place on {dim}. Filter or cut these fields together."
        found.fail(field, Mismatch("shape", f"expected {wanted}, got one of {length}", hint))
    elif field.items is not None:
        for item in found.values[field]:
            _bind_sizes(item)
            for shared in field.items.shared:
                if shared in item.sized_by and shared not in found.sized_by:
                    found.sizes[shared], found.sized_by[shared] = item.sizes[shared], field


def _shape_of(found: DiagnosisState, field: Field) -> tuple[Any, ...]:
    if field.depth:
        return found.plan.fields[field].converter.nested_shape(found.values[field])
    if _is_empty_list(found, field):
        _shape_empty_list(found, field)
    return tuple(found.values[field].shape)


def _require_formula_dims(found: DiagnosisState, field: Field) -> None:
    for dim in [dim for axis in field.axes if not axis.dim for dim in axis.dims]:
        if dim not in found.sized_by and not found.all_failed:
            raise Mismatch("shape", f"its shape needs {dim}, but no field gives that")


def _is_empty_list(found: DiagnosisState, field: Field) -> bool:
    least_rank = sum(not axis.variadic for axis in field.axes)
    return not field.depth and least_rank > 1 and found.values[field].shape == (0,)


def _shape_empty_list(found: DiagnosisState, field: Field) -> None:
    axes = [axis for axis in field.axes if not axis.variadic]
    due = [_due(found, axis) for axis in axes]
    unknown = {axis.text for axis in axes if _due(found, axis) is None}
    if len(unknown) > 1:
        names = ", ".join(sorted(unknown))
        raise Mismatch(
            "shape",
            f"expected {field.spec.notation}, got an empty list, and no field gives {names}",
            "Return an empty tensor of the full shape, such as torch.zeros(0, 4).",
        )
    if unknown or 0 in due:
        value = found.values[field]
        found.values[field] = with_class_of(value, value.reshape([size or 0 for size in due]))


def _due(found: DiagnosisState, axis: Axis) -> Any:
    """The size that other fields give `axis`, or `None`."""
    if any(dim not in found.sized_by for dim in axis.dims):
        return None
    try:
        return evaluate(axis.formula, found.sizes.__getitem__)
    except ZeroDivisionError:
        return -1


def match(found: DiagnosisState, field: Field, shape: tuple[Any, ...]) -> dict[Dim, Any]:
    """The sizes that `shape` gives to dims that have none yet. Raises a `Mismatch`."""
    sizes = split_variadic(shape, field.variadic_place, len(field.axes))
    if len(sizes) != len(field.axes):
        raise _shape_mismatch(found, field, shape)
    fresh: dict[Dim, Any] = {}
    for axis, size in zip(field.axes, sizes, strict=True):
        if size is None:
            continue
        due = _due(found, axis)
        if due is None and axis.dim is not None:
            due = fresh.setdefault(axis.dim, size)
        if due is not None and due != size:
            raise _shape_mismatch(found, field, shape)
    return fresh


def _shape_mismatch(found: DiagnosisState, field: Field, shape: tuple[Any, ...]) -> Mismatch:
    given = found.given[field]
    if field.depth:
        got, hint = f"lists with the sizes {brief(list(shape))}", ""
    else:
        got = describe(given if hasattr(given, "shape") else found.values[field])
        due = [_due(found, axis) for axis in field.axes if not axis.variadic]
        hint = for_shape(field, given, shape, due)
    known = [
        f"{dim} = {brief(found.sizes[dim])}, from {found.sized_by[dim].name}"
        for dim in dict.fromkeys(dim for axis in field.axes for dim in axis.dims)
        if found.sized_by.get(dim, field) is not field
    ]
    if known:
        got += f" ({'; '.join(known)})"
    return Mismatch("shape", f"expected {field.spec.notation}, got {got}", hint)
