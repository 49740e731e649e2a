"""Checks for combinations of options that have no meaning.

Each is refused with its reason, and never batched wrongly.
"""

from typedata._schema.errors import DeclarationError, UnresolvedError
from typedata._schema.spec import dtypes
from typedata._schema.spec.layout import Dim, Field, Layout, declared_at, require_of
from typedata._schema.spec.shapes import grows_with
from typedata._schema.text import suggest


def check_dims(layout: Layout) -> None:
    """Raise unless every dim has a field that gives its size, and every field its own name."""
    given = [field for field in layout.all_fields if field.kind != "computed"]
    sized = {axis.dim for field in given for axis in field.axes}
    for record in layout.all_records:
        for name, dim in record.ragged.items():
            if dim not in sized and record.fields:
                known = [d.name for d in layout.dims.values() if d in sized and not d.anonymous]
                raise DeclarationError(
                    f"ragged lists {name!r}, but no field has that axis. {suggest(name, known)}",
                    *declared_at(record.path, "ragged", name),
                )
    names = set()
    for field in layout.all_fields:
        if field.parent.factory is not None:  # one view has the name of its list
            require_of(field.name not in names, field, "type", "two fields have this dotted name")
        names.add(field.name)
        inner = field.items.root if field.items else field.record
        if inner is not None:
            require_of(inner.fields, field, "fields", "a record needs at least one field")
    for field in given:
        for axis in field.axes:
            for dim in set(axis.dims) - sized:
                raise UnresolvedError(
                    f"the axis {axis.text!r} needs a field with the plain axis {dim.name!r}",
                    *declared_at(field.path, "shape"),
                )


def check_ids(layout: Layout) -> None:
    """Raise unless the sample has at most one id, which is in no list."""
    ids = [field for field in layout.all_fields if field.spec.id]
    for field in ids:
        message = "an id names the whole sample, and has no meaning in a list of records"
        require_of(field.parent.in_list is None, field, "id", message)
        require_of(field is ids[0], field, "id", f"a sample has one id, and {ids[0]} is that")


def check_field(field: Field) -> None:
    check_arithmetic(field)
    check_nesting(field)
    message = "gaps are filled in a batch's tensor, and this field stays a list"
    require_of(not (field.observed_key and field.listed), field, "missing", message)
    _check_packing(field)
    if field.kind == "computed":
        _check_computed(field)
    if field.spec.sample_rate and field.kind == "tensor":
        own = field.axes[field.depth :]
        is_audio = len(own) in (1, 2) and field.variadic_place is None
        message = "sample_rate is for the shape 'time' or 'channels time'"
        is_time_first = len(own) == 2 and own[1].size in (1, 2)
        require_of(is_audio and not is_time_first, field, "sample_rate", message)
        message = "read the record around 'array', so that its sampling_rate is checked"
        is_bare = any(key.endswith(".array") for key in field.spec.source_keys)
        require_of(not is_bare, field, "source", message)
    _check_stacking(field)
    if field.spec.none_if_empty:
        _check_may_be_empty(field)
    if field.spec.collate == "pad" and field.parent.listed:
        message = "inside a listed record, collate='pad' is for a tensor without per"
        require_of(field.kind == "tensor" and not field.depth, field, "collate", message)


def _check_stacking(field: Field) -> None:
    """Raise if a list of keys would be counted by a ragged axis, as by `t` in the shape `t c`."""
    count = len(field.spec.source_keys)
    if count > 1 and len(field.axes) > 1 and not field.stacks_sources_last:
        first, *_, last = field.axes
        message = (
            f"the keys would be stacked on {first.text!r}, which is ragged. "
            f"To stack them on the last axis, give that the size {count}"
        )
        require_of(not first.ragged or last.ragged, field, "source", message)


def check_arithmetic(field: Field) -> None:
    for axis in (*field.axes, *field.derived):
        if axis.size is not None:
            require_of(axis.size >= 0, field, "shape", f"the axis {axis.text!r} is negative")
        if axis.dim is not None or axis.ragged is None:
            continue
        ragged = {dim: dim.ragged for dim in axis.dims if dim.ragged is not None}
        reasons = {
            "has a dim with per": any(dim.outer for dim in ragged),
            "has a dim that is packed to a fixed size": any(dim.packed_to_size for dim in ragged),
            "can shrink as a ragged dim grows, so padding would not hold it": not grows_with(
                axis.formula, ragged.__contains__
            ),
            "mixes dims that are laid out differently": len(ragged) > 1
            and (
                any(each.pack or each.truncate for each in ragged.values())
                or len({each.padding_side for each in ragged.values()}) > 1
            ),
        }
        for reason, applies in reasons.items():
            message = f"the axis {axis.text!r} {reason}. Give it a ragged dim of its own"
            require_of(not applies, field, "shape", message)


def check_nesting(field: Field) -> None:
    """Raise unless the dims that count a field's lists come first, and each tensor is plain."""
    dims = [axis.dim for axis in field.axes]
    for place, dim in enumerate(dims):
        if dim is not None and dim.outer is not None:
            start = " ".join(each.name for each in dim.outers)
            message = f"{dim} is per {dim.outer}, so the shape must begin {start!r}"
            begins_so = tuple(dims[: len(dim.outers)]) == dim.outers
            require_of(begins_so and place >= len(dim.outers), field, "shape", message)
    if field.depth:
        innermost = dims[field.depth - 1]
        for axis in field.axes[field.depth :]:
            is_own = axis.dim is not None and axis.dim.outer is innermost
            plain = not axis.variadic and axis.ragged is None
            message = f"in a list of tensors, an axis has one size or is per {innermost}, "
            require_of(plain or is_own, field, "shape", f"{message}and {axis.text!r} is not")
        for option in ("ignore_first", "array_type"):
            message = f"{option} has no meaning for a list of tensors (per)"
            require_of(not getattr(field.spec, option), field, option, message)


def _check_packing(field: Field) -> None:
    packed = [
        axis.text
        for axis in field.axes
        if any(dim.packed and field.lays_out(dim) for dim in axis.dims)
    ]
    message = f"a field is concatenated along one packed axis, and this has {' and '.join(packed)}"
    require_of(len(packed) <= 1, field, "shape", message)
    message = "collate='pad' cannot pad a packed dim"
    require_of(not (packed and field.listed), field, "collate", message)


def _check_may_be_empty(field: Field) -> None:
    option = "none_if_empty"
    message = f"{option} is for a field that a batch holds as one tensor, and this is in a list"
    require_of(
        not (field.listed or field.spec.views or field.parent.in_list), field, option, message
    )
    may_be_empty = field.may_be_absent or any(axis.ragged for axis in field.axes)
    message = f"{option} needs a field that can be empty: an optional one, or one on a ragged dim"
    require_of(may_be_empty, field, option, message)


def _check_computed(field: Field) -> None:
    spec, option = field.spec, field.spec.computed or ""
    require_of(not field.listed, field, option, "nothing is computed inside a listed record")
    require_of(field.of, field, option, f"{option} needs a dim")
    if spec.mask_of:
        _check_mask(field)
        return
    require_of(len(field.derived or field.of) == 1, field, option, f"{option} takes one dim")
    message = f"{option} gives whole numbers: use an integer dtype"
    require_of(dtypes.kind_of(spec.dtypes[0]) == "integer", field, "type", message)
    dim = field.of[0]
    if field.per_batch:
        _check_per_batch(field, option)
    elif spec.lengths_of:
        _require_shape(field, dim.outers)
    else:
        _require_shape(field, (*dim.outers, dim))
    if spec.positions_of and dim.ragged is not None and dim.packed_to_size:
        size = max(dim.ragged.sizes, default=dim.ragged.padded(1))
        message = f"padding has positions up to {size - 1}, which do not fit {spec.type}"
        require_of(dtypes.fits(size - 1, spec.dtypes[0]), field, "type", message)
    if spec.segments_of:
        message = f"{dim} is not packed, so each sample has a row of its own"
        require_of(dim.packed, field, option, message)
        is_signed = dtypes.fits(-1, spec.dtypes[0])
        message = "padding is segment -1: use a signed dtype"
        require_of(is_signed or not dim.packed_to_size, field, "type", message)


def _check_mask(field: Field) -> None:
    if field.derived:
        message = "a mask of a formula is for dims that are padded"
        require_of(not any(dim.packed for dim in field.of), field, "mask_of", message)
        wanted = f"mask_of gives the shape {field.spec.mask_of!r} for one sample"
        is_declared = field.formulas == tuple(axis.formula for axis in field.derived)
        require_of(is_declared, field, "shape", f"{wanted}, not {field.spec.shape or ''!r}")
        return
    if field.depth:
        field.of = tuple(dict.fromkeys((*field.of[0].outers, *field.of)))
    for dim in field.of[field.depth :]:  # the mask of a dim with per has its outer axes
        message = f"{dim} is packed, so it has no padding to mask. Use positions_of"
        require_of(not dim.packed or dim.packed_to_size, field, "mask_of", message)
        message = f"{dim} is packed, so its mask cannot be crossed with another's"
        require_of(not dim.packed or len(field.of) == 1, field, "mask_of", message)
    _require_shape(field, field.of)


def _check_per_batch(field: Field, option: str) -> None:
    message = f"{option} describes a whole batch, and has no meaning in a list of records"
    require_of(field.parent.in_list is None, field, option, message)
    if field.spec.offsets_of:
        message = "offsets_of gives an entry for each document, and one more: declare the shape '_'"
        require_of(field.spec.shape == "_", field, "shape", message)
    else:
        message = "max_length_of gives one Python number for the batch: declare it as int"
        require_of(field.spec.kind == "scalar", field, "type", message)


def _require_shape(field: Field, shape: tuple[Dim, ...]) -> None:
    spec, declared = field.spec, tuple(axis.dim for axis in field.axes)
    message = f"{spec.computed} gives the shape {' '.join(map(str, shape))!r} for one sample"
    require_of(declared == shape, field, "shape", f"{message}, not {spec.shape or ''!r}")
