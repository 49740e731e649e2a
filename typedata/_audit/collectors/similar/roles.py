"""What a field holds, as far as its declaration and its name tell."""

from collections.abc import Sequence
from datetime import date, datetime
from pathlib import Path
from typing import NamedTuple

from typedata._audit.infer.consensus import words_of
from typedata._batch.display.frames import is_image
from typedata._check.rules.rule import kinds_of
from typedata._schema.spec.layout import Field

MOST_IDS = 8
"""The most fields that are tried as ids."""
LEAST_SIDE = 8
"""The least height and width of an image."""

_IDS = {
    *("id", "uid", "uuid", "guid", "key", "idx", "index", "row", "rowid", "unnamed", "serial"),
    *("path", "filepath", "file", "filename", "url", "uri", "name"),
    *("time", "timestamp", "ts", "date", "datetime", "created", "updated"),
}
_LABELS = {
    *("label", "labels", "class", "classes", "category", "categories", "target", "targets"),
    *("tag", "tags", "upos", "digit", "y"),
}
_NUMBERS_AND_NAMES = ("int", "int64", "int32", "uint64", "uint32", "str")
_TEXTS = {"ids", "token", "tokens", "text", "words", "input", "seq", "sequence"}
_MASKS = {"mask", "masks", "seg", "segmentation", "adjacency", "adj"}


def is_plain_numbers(field: Field) -> bool:
    """Whether a field is one array of real numbers, and no annotation such as boxes or a mask."""
    spec = field.spec
    if field.kind != "tensor" or field.depth or kinds_of(spec) & {"bool", "complex"}:
        return False
    is_annotation = spec.boxes or spec.points or spec.index_into or spec.array_type == "Mask"
    return not is_annotation and _MASKS.isdisjoint(words_of(field.key))


def may_be_image(field: Field) -> bool:
    """Whether a field has an image's axes. A grey image may lack the one for channels."""
    if not is_plain_numbers(field) or field.spec.classes or is_named_label(field):
        return False
    sizes = [axis.size or LEAST_SIDE for axis in field.axes]
    return is_image(field) or (len(sizes) == 2 and min(sizes) >= LEAST_SIDE)


def may_be_recording(field: Field) -> bool:
    """Whether a field has the dtype and the axes of sound. Its length must tell the rest."""
    if not is_plain_numbers(field) or field.spec.classes or len(field.axes) not in (1, 2):
        return False
    is_sound = "float" in kinds_of(field.spec) or field.spec.type == "int16"
    return is_sound and not is_named_label(field)


def is_named_label(field: Field) -> bool:
    return not _LABELS.isdisjoint(words_of(field.key))


def is_named_text(field: Field) -> bool:
    return not _TEXTS.isdisjoint(words_of(field.key))


def is_named_id(field: Field) -> bool:
    """Whether a field's type or name is that of an id, a path or a time."""
    if field.kind == "object" and field.spec.python_type in (Path, datetime, date):
        return True
    return not _IDS.isdisjoint(words_of(field.key)) and not is_named_label(field)


def value_fields(fields: Sequence[Field]) -> list[Field]:
    """The fields that hold values of their own, unlike records and computed fields."""
    return [field for field in fields if field.kind not in ("computed", "record")]


class Roles(NamedTuple):
    """The names of a sample's fields, by the part that they play."""

    every: tuple[str, ...]
    declared_id: str | None
    named_ids: tuple[str, ...]
    """The fields that are ids or times if they are distinct."""
    other_ids: tuple[str, ...]
    """The fields whose values must also look like row numbers, or like names of things."""
    labels: tuple[str, ...]
    """The fields that say something about the others."""

    @property
    def ids(self) -> tuple[str, ...]:
        return (*self.named_ids, *self.other_ids)


def roles_of(fields: Sequence[Field]) -> Roles:
    fields = value_fields(fields)
    declared = [field for field in fields if field.spec.id]
    singles = [f for f in fields if not (f.axes or f.spec.id or f.spec.classes or f.items)]
    named = [*declared, *filter(is_named_id, singles)][:MOST_IDS]
    labels = _labels([field for field in fields if field not in named])
    others = [
        field
        for field in singles
        if field.spec.type in _NUMBERS_AND_NAMES and not is_named_label(field)
        if field not in named
    ]
    return Roles(
        _names(fields),
        declared[0].name if declared else None,
        _names(named),
        _names(others[: MOST_IDS - len(named)]),
        _names(labels),
    )


def _labels(fields: list[Field]) -> list[Field]:
    """All that goes with a photo; else the fields named so; else those of classes, or the last."""
    if any(is_image(field) and may_be_image(field) for field in fields):
        return [field for field in fields if not may_be_image(field)]
    found = list(filter(is_named_label, fields))
    found = found or [field for field in fields[-1:] if field.spec.classes]
    found = found or [field for field in fields if field.spec.classes and not field.axes][-1:]
    found = found or [field for field in fields[-1:] if field.spec.type in ("str", "int", "bool")]
    return found if len(found) < len(fields) else []


def _names(fields: Sequence[Field]) -> tuple[str, ...]:
    return tuple(field.name for field in fields)
