"""Specs made from other specs: by inheritance, and by `replace`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from typedata._schema.errors import DeclarationError
from typedata._schema.spec.models import FieldSpec, RaggedSpec, SchemaSpec, spec_of
from typedata._schema.spec.requirements import LENGTH, parse_requirement
from typedata._schema.spec.shapes import leaves, parse_shape
from typedata._schema.text import suggest

Derive = Callable[[Any, SchemaSpec], type]
"""Makes a subclass of a schema that has the given spec."""


def inherit(
    name: str,
    bases: Iterable[SchemaSpec],
    fields: Mapping[str, FieldSpec | None],
    ragged: Mapping[str, RaggedSpec],
    options: Mapping[str, Any],
    derive: Derive,
) -> SchemaSpec:
    """Merge a schema's declaration with those of its bases.

    Later bases, and then the schema's own fields and dims, override. `None` drops a field.
    """
    all_fields: dict[str, FieldSpec | None] = {}
    all_ragged: dict[str, RaggedSpec] = {}
    inherited: dict[str, Any] = {"ignore": ()}
    required: list[str] = []
    for base in bases:
        required += base.require
        all_fields |= base.fields
        all_ragged |= base.ragged
        inherited["ignore"] += base.ignore
        if base.extra != "forbid":
            inherited["extra"] = base.extra
    for key, spec in fields.items():
        if spec is None and key not in all_fields:
            raise DeclarationError("a field needs a type, such as float32[3 h w]", "fields", key)
    names_before = _names_in(all_fields)
    all_fields |= fields
    kept = {key: spec for key, spec in all_fields.items() if spec is not None}

    for dim, dim_spec in ragged.items():
        key, _, inner_dim = dim.partition(".")
        if inner_dim and _is_record(kept, key):
            old = spec_of(kept[key].record)
            new = inherit(old.name, [old], {}, {inner_dim: dim_spec}, {}, derive)
            kept[key] = _with_record(kept[key], new, derive)
        else:
            all_ragged[dim] = dim_spec
    if kept:  # an inherited dim leaves with the last field that had it
        staying = _dims_in(kept.values()) | ragged.keys()
        all_ragged = {dim: spec for dim, spec in all_ragged.items() if dim in staying}

    header = SchemaSpec.of({"name": name, **inherited, **options})
    ever_known = dict.fromkeys([*inherited["ignore"], *header.ignore, *all_fields])
    ignore = [key for key in ever_known if key not in kept]
    gone = names_before - _names_in(kept)  # and what is required of them leaves too
    required = [text for text in required if gone.isdisjoint(_named_by(text))]
    require = list(dict.fromkeys([*required, *header.require]))
    return header.merged(
        {"fields": kept, "ragged": all_ragged, "ignore": ignore, "require": require}
    )


def _names_in(fields: Mapping[str, FieldSpec | None]) -> set[str]:
    """The names of these fields and of their dims."""
    given = {key: spec for key, spec in fields.items() if spec is not None}
    return {*given, *_dims_in(given.values())}


def _named_by(text: str) -> set[str]:
    terms = parse_requirement(text).terms
    return {name.removeprefix(LENGTH).partition(".")[0] for name in terms}


def _is_record(fields: Mapping[str, FieldSpec], key: str) -> bool:
    return key in fields and fields[key].record is not None


def _with_record(old: FieldSpec, spec: SchemaSpec, derive: Derive) -> FieldSpec:
    return old.model_copy(update={"record": derive(old.record, spec)})


def _dims_in(fields: Iterable[FieldSpec]) -> set[str]:
    """The names in these fields' shapes, but for those that a nested record owns."""
    names: set[str] = set()
    for spec in fields:
        if spec.along is not None:
            names.add(spec.along)
        if spec.record is not None:
            record = spec_of(spec.record)
            names |= _dims_in(record.fields.values()) - set(record.ragged)
        elif not spec.computed:
            for axis in parse_shape(spec.shape or ""):
                if axis.formula is not None:
                    names.update(leaves(axis.formula))
    return names


@dataclass
class _Changes:
    """The arguments of `replace`, for one record."""

    ragged: dict[str, Any] = field(default_factory=dict)
    fields: dict[str, Any] = field(default_factory=dict)


def replaced(spec: SchemaSpec, ragged: object, fields: object, derive: Derive) -> SchemaSpec:
    """Merge options into dims and fields, which dotted names reach inside records."""
    own = _Changes()
    nested: dict[str, _Changes] = {}
    sections = ("ragged", ragged, _merged_dim), ("fields", fields, _merged_field)
    for section, changes, merge in sections:
        if not isinstance(changes, Mapping):
            raise DeclarationError(f"{section} maps each name to a dict of options: {changes!r}")
        for name, options in changes.items():
            key, _, inner = name.partition(".")
            if inner and _is_record(spec.fields, key) and name not in getattr(spec, section):
                record_changes = nested.setdefault(key, _Changes())
                getattr(record_changes, section)[inner] = options
            else:
                with declared_inside(section, name):
                    getattr(own, section)[name] = merge(spec, name, options)

    for key, record_changes in nested.items():
        old = own.fields.get(key, spec.fields[key])
        if old is not None:
            with declared_inside("fields", key):
                record = spec_of(old.record)
                new = replaced(record, record_changes.ragged, record_changes.fields, derive)
            own.fields[key] = _with_record(old, new, derive)
    return inherit(spec.name, [spec], own.fields, own.ragged, {}, derive)


def _merged_field(spec: SchemaSpec, name: str, options: object) -> FieldSpec | None:
    if name not in spec.fields:
        hint = suggest(name, [*spec.fields, *_nested_names(spec, "fields")])
        raise DeclarationError(f"{spec.name} has no such field. {hint}")
    if options is None:
        return None
    return spec.fields[name].merged(_as_options(options))


def _merged_dim(spec: SchemaSpec, name: str, options: object) -> RaggedSpec:
    dims = _dims_in(spec.fields.values())
    if name not in dims:
        hint = suggest(name, [*sorted(dims), *_nested_names(spec, "ragged")])
        raise DeclarationError(f"{spec.name} has no such dim. {hint}")
    return spec.ragged.get(name, RaggedSpec.of({})).merged(_as_options(options))


def _nested_names(spec: SchemaSpec, section: str) -> list[str]:
    records = {key: spec_of(each.record) for key, each in spec.fields.items() if each.record}
    return [f"{key}.{name}" for key, each in records.items() for name in getattr(each, section)]


def _as_options(options: object) -> Mapping[str, Any]:
    if not isinstance(options, Mapping):
        raise DeclarationError(f"replace takes a dict of options, not {options!r}")
    return options


@contextmanager
def declared_inside(*path: str) -> Iterator[None]:
    """Put `path` in front of the path of any `DeclarationError` that is raised inside."""
    try:
        yield
    except DeclarationError as error:
        raise error.inside(*path) from None
