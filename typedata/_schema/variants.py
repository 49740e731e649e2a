"""Specs made from other specs: by inheritance, and by `replace`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from typedata._errors import DeclarationError
from typedata._spec.models import FieldSpec, RaggedSpec, SchemaSpec, spec_of
from typedata._spec.shapes import leaves, parse_shape
from typedata._text import suggest

Derive = Callable[[Any, SchemaSpec], Any]
"""Makes a subclass of a schema that has the given spec."""


def inherit(
    name: str,
    bases: Iterable[SchemaSpec],
    fields: Mapping[str, FieldSpec | None],
    ragged: Mapping[str, RaggedSpec],
    options: Mapping[str, Any],
    derive: Derive,
) -> SchemaSpec:
    """Later bases, and then the schema's own fields and dims, override. `None` drops a field."""
    all_fields: dict[str, FieldSpec | None] = {}
    all_ragged: dict[str, RaggedSpec] = {}
    inherited: dict[str, Any] = {"ignore": ()}
    for base in bases:
        all_fields |= base.fields
        all_ragged |= base.ragged
        inherited["ignore"] += base.ignore
        inherited |= {"extra": base.extra} if base.extra != "forbid" else {}
    for key, spec in fields.items():
        if spec is None and key not in all_fields:
            raise DeclarationError("a field needs a type, such as float32[3 h w]", "fields", key)
    all_fields |= fields
    kept = {key: spec for key, spec in all_fields.items() if spec is not None}
    for dim, dim_spec in ragged.items():
        record, _, inner = dim.partition(".")
        if record in kept and kept[record].record and inner:
            old = spec_of(kept[record].record)
            new = inherit(old.name, [old], {}, {inner: dim_spec}, {}, derive)
            kept[record] = kept[record].model_copy(
                update={"record": derive(kept[record].record, new)}
            )
        else:
            all_ragged[dim] = dim_spec
    used = _dims_in(kept.values())
    result = SchemaSpec.of({"name": name, **inherited, **options})
    ignore = [*inherited["ignore"], *result.ignore, *all_fields]
    return result.merged(
        {
            "fields": kept,
            # An inherited dim leaves with the last field that had it.
            "ragged": {d: s for d, s in all_ragged.items() if d in ragged or d in used or not kept},
            "ignore": [key for key in dict.fromkeys(ignore) if key not in kept],
        }
    )


def _dims_in(fields: Iterable[FieldSpec]) -> set[str]:
    names: set[str] = set()
    for field in fields:
        if field.record is not None:
            record = spec_of(field.record)
            names |= _dims_in(record.fields.values()) - set(record.ragged)
        elif not field.computed:
            formulas = [axis.formula for axis in parse_shape(field.shape or "") if axis.formula]
            names.update(name for formula in formulas for name in leaves(formula))
    return names


def replaced(spec: SchemaSpec, ragged: Any, fields: Any, derive: Derive) -> SchemaSpec:
    """Merge options into dims and fields, which dotted names reach inside records."""
    own: dict[str, dict[str, Any]] = {"ragged": {}, "fields": {}}
    nested: dict[str, dict[str, dict[str, Any]]] = {}
    for section, changes, known in (
        ("ragged", ragged, spec.ragged),
        ("fields", fields, spec.fields),
    ):
        if not isinstance(changes, Mapping):
            raise DeclarationError(f"{section} maps each name to a dict of options: {changes!r}")
        for name, options in changes.items():
            record, _, inner = name.partition(".")
            try:
                if (
                    name not in known
                    and inner
                    and record in spec.fields
                    and spec.fields[record].record
                ):
                    nested.setdefault(record, {"ragged": {}, "fields": {}})[section][inner] = (
                        options
                    )
                else:
                    own[section][name] = _merged(spec, section, name, options)
            except DeclarationError as error:
                raise error.inside(section, name) from None
    for name, inside in nested.items():
        if (field := own["fields"].get(name, spec.fields[name])) is not None:
            try:
                record_spec = replaced(spec_of(field.record), **inside, derive=derive)
            except DeclarationError as error:
                raise error.inside("fields", name) from None
            own["fields"][name] = field.model_copy(
                update={"record": derive(field.record, record_spec)}
            )
    return inherit(spec.name, [spec], own["fields"], own["ragged"], {}, derive)


def _merged(spec: SchemaSpec, section: str, name: str, options: Any) -> Any:
    known = list(spec.fields) if section == "fields" else sorted(_dims_in(spec.fields.values()))
    if name not in known:
        what = "field" if section == "fields" else "dim"
        records = {key: spec_of(each.record) for key, each in spec.fields.items() if each.record}
        known += [f"{key}.{n}" for key, record in records.items() for n in getattr(record, section)]
        raise DeclarationError(f"{spec.name} has no such {what}. {suggest(name, known)}")
    if options is None and section == "fields":
        return None
    if not isinstance(options, Mapping):
        raise DeclarationError(f"replace takes a dict of options, not {options!r}")
    old = spec.fields[name] if section == "fields" else spec.ragged.get(name, RaggedSpec.of({}))
    return old.merged(options)
