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


def bind(state: DiagnosisState) -> None:
    """Find the size of every dim, afresh."""
    _bind_sizes(state)
    for each in state.with_items():
        _take_shared_sizes(each)  # a later item may have given one
        for field, shape in each.shapes.items():
            with each.checking(field):
                match(each, field, shape)
                _require_formula_dims(each, field)
        for dim in each.layout.ragged:
            if dim not in each.sizes:
                each.sizes[dim] = empty_size(each.sizes[dim.outer] if dim.outer else None)


def _bind_sizes(state: DiagnosisState) -> None:
    state.sizes, state.sized_by, state.shapes = {}, {}, {}
    _take_shared_sizes(state)
    # An empty list takes its shape from the others, and arithmetic needs its dims: both wait.
    tensors = state.usable("tensor")
    waiting = sorted(
        (f for f in tensors if _is_empty_list(state, f)), key=lambda field: len(field.axes)
    )
    for field in tensors:
        if field not in waiting:
            _bind_tensor(state, field)
    for field in state.usable("object", "items"):
        _bind_list(state, field)
    for field in waiting:
        _bind_tensor(state, field)


def _take_shared_sizes(state: DiagnosisState) -> None:
    for dim in state.layout.shared:
        assert state.outer is not None
        if dim in state.outer.sizes:
            state.sizes[dim] = state.outer.sizes[dim]
        if dim in state.outer.sized_by:
            state.sized_by[dim] = state.outer.sized_by[dim]


def _bind_tensor(state: DiagnosisState, field: Field) -> None:
    with state.checking(field):
        shape = _shape_of(state, field)
        for dim, size in match(state, field, shape).items():
            state.sizes[dim], state.sized_by[dim] = size, field
        state.shapes[field] = shape
        if field.dtype_dim in state.layout.shared:
            _bind_dtype(state, field)


def _bind_dtype(state: DiagnosisState, field: Field) -> None:
    """Bind a field's dtype. Within a family, the items of one list choose one dtype."""
    dim, dtype = field.dtype_dim, chosen_dtype(state.values[field], field.depth)
    if dim is None or dtype is None:
        return
    state.sized_by.setdefault(dim, field)
    if (due := state.sizes.setdefault(dim, dtype)) != dtype:
        message = f"expected {due} as in the items before, got {dtype}"
        raise Mismatch("dtype", message, "Declare one exact dtype.")


def _bind_list(state: DiagnosisState, field: Field) -> None:
    if not field.axes or (dim := field.axes[0].dim) is None:
        return
    state.sized_by.setdefault(dim, field)
    length = len(state.values[field])
    if (due := state.sizes.setdefault(dim, length)) != length:
        wanted = f"a list of {due} ({dim}, from {state.sized_by[dim].name})"
        hint = f"It has an item for each place on {dim}. Filter or cut these fields together."
        state.fail(field, Mismatch("shape", f"expected {wanted}, got one of {length}", hint))
    elif field.items is not None:
        for item in state.values[field]:
            _bind_sizes(item)
            for shared in field.items.shared:
                if shared in item.sized_by and shared not in state.sized_by:
                    state.sizes[shared], state.sized_by[shared] = item.sizes[shared], field


def _shape_of(state: DiagnosisState, field: Field) -> tuple[Any, ...]:
    if field.depth:
        return state.plan.fields[field].converter.nested_shape(state.values[field])
    if _is_empty_list(state, field):
        _shape_empty_list(state, field)
    return tuple(state.values[field].shape)


def _require_formula_dims(state: DiagnosisState, field: Field) -> None:
    for dim in [dim for axis in field.axes if not axis.dim for dim in axis.dims]:
        if dim not in state.sized_by and not state.all_failed:
            raise Mismatch("shape", f"its shape needs {dim}, but no field gives that")


def _is_empty_list(state: DiagnosisState, field: Field) -> bool:
    least_rank = sum(not axis.variadic for axis in field.axes)
    return not field.depth and least_rank > 1 and state.values[field].shape == (0,)


def _shape_empty_list(state: DiagnosisState, field: Field) -> None:
    axes = [axis for axis in field.axes if not axis.variadic]
    due = [_due(state, axis) for axis in axes]
    unknown = {axis.text for axis in axes if _due(state, axis) is None}
    if len(unknown) > 1:
        names = ", ".join(sorted(unknown))
        raise Mismatch(
            "shape",
            f"expected {field.spec.notation}, got an empty list, and no field gives {names}",
            "Return an empty tensor of the full shape, such as torch.zeros(0, 4).",
        )
    if unknown or 0 in due:
        value = state.values[field]
        state.values[field] = with_class_of(value, value.reshape([size or 0 for size in due]))


def _due(state: DiagnosisState, axis: Axis) -> Any:
    """The size that other fields give `axis`, or `None`."""
    if any(dim not in state.sized_by for dim in axis.dims):
        return None
    try:
        return evaluate(axis.formula, state.sizes.__getitem__)
    except ZeroDivisionError:
        return -1


def match(state: DiagnosisState, field: Field, shape: tuple[Any, ...]) -> dict[Dim, Any]:
    """The sizes that `shape` gives to dims that have none yet. Raises a `Mismatch`."""
    sizes = split_variadic(shape, field.variadic_place, len(field.axes))
    if len(sizes) != len(field.axes):
        raise _shape_mismatch(state, field, shape)
    fresh: dict[Dim, Any] = {}
    for axis, size in zip(field.axes, sizes, strict=True):
        if size is None:
            continue
        due = _due(state, axis)
        if due is None and axis.dim is not None:
            due = fresh.setdefault(axis.dim, size)
        if due is not None and due != size:
            raise _shape_mismatch(state, field, shape)
    return fresh


def _shape_mismatch(state: DiagnosisState, field: Field, shape: tuple[Any, ...]) -> Mismatch:
    given = state.given[field]
    if field.depth:
        got, hint = f"lists with the sizes {brief(list(shape))}", ""
    else:
        got = describe(given if hasattr(given, "shape") else state.values[field])
        due = [_due(state, axis) for axis in field.axes if not axis.variadic]
        hint = for_shape(field, given, shape, due)
    known = [
        f"{dim} = {brief(state.sizes[dim])}, from {state.sized_by[dim].name}"
        for dim in dict.fromkeys(dim for axis in field.axes for dim in axis.dims)
        if state.sized_by.get(dim, field) is not field
    ]
    if known:
        got += f" ({'; '.join(known)})"
    return Mismatch("shape", f"expected {field.spec.notation}, got {got}", hint)
