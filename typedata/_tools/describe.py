"""What a schema's samples and batches hold, worked out from the declaration alone."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from typedata._files.dump import for_json
from typedata._placement import placement_of
from typedata._spec.layout import Dim, Field, Record


class Key(NamedTuple):
    """One key of a batch."""

    name: str
    field: Field | None
    """`None` for a key that the collate adds."""
    type: str
    shape: str | None
    """`None` for a list or a nested batch."""
    remark: str

    @property
    def notation(self) -> str:
        return self.type if self.shape is None else f"{self.type}[{self.shape}]"


def keys_of(record: Record) -> list[Key]:
    """The keys of a record's batch, in order."""
    keys = [_key(field) for field in record.fields]
    for field in record.fields:
        if field.presence_key:
            keys.append(Key(field.presence_key, None, "bool", "batch", f"which have {field.key}"))
    for dim in record.ragged.values():
        if dim.lengths_key:
            shape = _batched(dim.outers, [outer.name for outer in dim.outers])
            keys.append(Key(dim.lengths_key[-1], None, "int64", shape, f"the sizes of {dim.name}"))
    return sorted(keys, key=lambda key: record.keys.index(key.name))


def _key(field: Field) -> Key:
    spec = field.spec
    if field.listed:
        item = "dict" if field.record else spec.notation
        return Key(field.key, field, f"list[{item}{' | None' * spec.optional}]", None, "")
    if field.record is not None:
        return Key(field.key, field, f"Batch[{spec.notation}]", None, "")
    dims = tuple(dim for axis in field.axes for dim in axis.dims if dim.ragged)
    shape = _batched(dims, [axis.text for axis in field.axes])
    remarks = [f"packed on {dim.name}" for dim in dims if dim.packed]
    if spec.computed:
        remarks = [f"{spec.computed} {getattr(spec, spec.computed)}"]
    elif field.may_be_absent or any(not dim.packed for dim in dims):
        remarks.append(f"padded with {spec.fill}")
    dtype = spec.dtypes[0] if field.kind == "scalar" else spec.type
    return Key(field.key, field, dtype, shape, ", ".join(remarks))


def _batched(dims: tuple[Dim, ...], axes: list[str]) -> str:
    return " ".join([*placement_of([dim.ragged for dim in dims]).lead, *axes])


def describe(schema: Any) -> dict[str, Any]:
    """Plain data, with dotted names for what is nested."""
    layout = schema.__compiled__.layout
    sample = {
        field.name: {**field.spec.options(), "type": field.spec.notation}
        for field in layout.fields
        if field.kind != "computed"
    }
    for options in sample.values():
        options.pop("shape", None)
    ragged = {dim.name: dim.ragged.options() for dim in layout.ragged}
    data = {"name": layout.name, "ragged": ragged, "sample": sample}
    return for_json({**data, "batch": dict(_batch_entries(layout.root))})


def _batch_entries(record: Record) -> Iterator[tuple[str, dict[str, str]]]:
    for key in keys_of(record):
        remark = {"remark": key.remark} if key.remark else {}
        yield ".".join((*record.path, key.name)), {"type": key.notation, **remark}
        if key.field is not None and key.field.record is not None and not key.field.listed:
            yield from _batch_entries(key.field.record)
