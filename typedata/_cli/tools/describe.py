"""What a schema's samples and batches hold, worked out from the declaration alone."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from typedata._batch.placement import placement_of
from typedata._schema.files.dump import for_json
from typedata._schema.schema import Schema
from typedata._schema.spec.layout import Dim, Field, Record


class BatchKey(NamedTuple):
    """One key of a batch."""

    name: str
    field: Field | None
    """The declared field, or `None` for a key that the collate adds."""
    type: str
    shape: str | None
    """The tensor's shape, or `None` for a list or a nested batch."""
    remark: str

    @property
    def notation(self) -> str:
        if self.shape is None:
            return self.type
        notation = f"{self.type}[{self.shape}]"
        return as_listed(notation, self.field) if self.field else notation


def keys_of(record: Record) -> list[BatchKey]:
    """The keys of a record's batch, in order."""
    keys = [_key(field) for field in record.fields]
    for field in record.fields:
        if field.observed_key:
            remark = f"False on the gaps and the padding of {field.key}"
            keys.append(BatchKey(field.observed_key, None, "bool", _key(field).shape, remark))
        if field.presence_key:
            dims = tuple(dim for axis in record.lists for dim in axis.dims)
            shape = _batch_shape(dims, [axis.text for axis in record.lists])
            keys.append(
                BatchKey(field.presence_key, None, "bool", shape, f"which have {field.key}")
            )
    for dim in record.ragged.values():
        if dim.lengths_key:
            shape = _batch_shape(dim.outers, [outer.name for outer in dim.outers])
            keys.append(
                BatchKey(dim.lengths_key[-1], None, "int64", shape, f"the sizes of {dim.name}")
            )
    by_name = {key.name: key for key in keys}
    return [by_name[name] for name in record.keys]


def _key(field: Field) -> BatchKey:
    spec = field.spec
    if field.listed:
        item = as_listed("dict", field) if field.record else spec.notation
        return BatchKey(field.key, field, in_lists(item, field), None, spec.array_type or "")
    if field.record is not None:
        return BatchKey(field.key, field, f"Batch[{field.record.factory.__name__}]", None, "")
    if field.per_batch:
        return BatchKey(field.key, field, spec.type, spec.shape, _remark(field, ()))
    dims = tuple(dim for axis in field.axes for dim in axis.dims if dim.ragged)
    shape = _batch_shape(dims, [axis.text for axis in field.axes])
    dtype = spec.type
    if spec.kind == "scalar":
        [dtype] = spec.dtypes
    return BatchKey(field.key, field, dtype, shape, _remark(field, dims))


def as_listed(item: str, field: Field) -> str:
    """The annotation of a field, from that of one of its items if it is a list of them."""
    if field.spec.holds_items:
        return f"list[{item}]"
    return item


def in_lists(annotation: str, field: Field) -> str:
    """The annotation of a listed field in a batch, from its annotation in a sample."""
    depth = 1 + len(field.parent.lists)
    return "list[" * depth + or_none(annotation, field) + "]" * depth


def or_none(annotation: str, field: Field) -> str:
    if field.spec.optional:
        return f"{annotation} | None"
    return annotation


def _remark(field: Field, ragged_dims: tuple[Dim, ...]) -> str:
    spec = field.spec
    if spec.computed:
        return f"{spec.computed} {getattr(spec, spec.computed)}"
    remarks = [f"packed on {dim.name}" for dim in ragged_dims if dim.packed]
    if spec.array_type:
        remarks.insert(0, spec.array_type)
    if field.may_be_absent or any(dim.ragged.pads for dim in ragged_dims if dim.ragged):
        remarks.append(f"padded with {spec.fill}")
    if spec.none_if_empty:
        remarks.append("None if empty")
    return ", ".join(remarks)


def _batch_shape(ragged_dims: tuple[Dim, ...], axes: list[str]) -> str:
    placement = placement_of([dim.ragged for dim in ragged_dims])
    return " ".join([*placement.lead, *axes])


def describe(schema: type[Schema]) -> dict[str, Any]:
    """A schema's sample and batch as plain data, with dotted names for what is nested."""
    layout = schema.__compiled__.layout.batched
    sample = {}
    for field in layout.fields:
        if field.kind != "computed":
            options = field.spec.options()
            for name in ("shape", "views"):  # the notation has them
                options.pop(name, None)
            sample[field.name] = {**options, "type": field.spec.notation}
    required = [text for record in layout.records for text in record.spec.require]
    return for_json(
        {
            "name": layout.name,
            **({"require": required} if required else {}),
            "ragged": {dim.name: dim.ragged.options() for dim in layout.ragged},
            "sample": sample,
            "batch": dict(_batch_entries(layout.root)),
        }
    )


def _batch_entries(record: Record) -> Iterator[tuple[str, dict[str, str]]]:
    for key in keys_of(record):
        entry = {"type": key.notation}
        if key.remark:
            entry["remark"] = key.remark
        yield ".".join((*record.path, key.name)), entry
        if key.field is not None and key.field.record is not None and not key.field.listed:
            yield from _batch_entries(key.field.record)
