"""The fields by which `compare` tells samples apart, from its arguments and its schema."""

from collections.abc import Iterable, Set

from typedata._audit.collectors.identities import Criteria
from typedata._audit.collectors.similar.content import may_be_media
from typedata._schema.errors import TypedataError
from typedata._schema.spec.layout import Field, Layout
from typedata._schema.text import suggest


def criteria_of(
    layout: Layout, key: str | Iterable[str], on: str | Iterable[str] | None
) -> Criteria:
    fields = [field for field in layout.all_fields if field.kind != "computed"]
    single = [f for f in layout.fields if f.kind in ("scalar", "object", "tensor")]
    keys = tuple(field.name for field in _named("key", key, single))
    media: tuple[str, ...] = ()
    if on is None:
        but_for_id = [f for f in fields if not (f.spec.id or f.kind == "record")]
        same = _with_relatives(but_for_id or fields, fields)
        if len(but_for_id) > 1:
            media = tuple(field.name for field in single if may_be_media(field))
    elif named := _named("on", on, fields):
        same = _with_relatives(named, fields)
    else:
        raise TypedataError("on names no field. Leave it out to compare all.")
    classes = [f for f in fields if f.spec.classes and (media or f.name not in same)]
    return Criteria(same, media, _with_relatives(classes, fields), keys)


def without(criteria: Criteria, names: Set[str]) -> Criteria:
    """The criteria by which the samples are the same whatever these fields hold."""
    return criteria._replace(same=criteria.same - names)


def _named(option: str, names: str | Iterable[str], fields: list[Field]) -> list[Field]:
    by_name = {field.name: field for field in fields}
    names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    for name in names:
        if name not in by_name:
            raise TypedataError(f"{option} cannot be {name!r}. {suggest(name, by_name)}")
    return [by_name[name] for name in names]


def _with_relatives(named: list[Field], fields: list[Field]) -> frozenset[str]:
    """The names of `named`, of the fields inside them, and of the records around them."""
    paths = {field.path for field in named}
    outer = {path[:length] for path in paths for length in range(len(path))}

    def is_related(field: Field) -> bool:
        around = (field.path[: length + 1] for length in range(len(field.path)))
        return field.path in outer or not paths.isdisjoint(around)

    return frozenset(field.name for field in fields if is_related(field))
