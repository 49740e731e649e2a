"""Names that data carries by itself: those of axes, rows, palette colours and classes.

Conversion goes by position, and so reads past them.
"""

from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from typedata._audit.collectors.losses import Loss
from typedata._check.convert.images import is_pil_image
from typedata._datasets.sources.class_names import carried_classes, mapped_datasets
from typedata._datasets.sources.composed import nested_datasets
from typedata._datasets.sources.source import name_of
from typedata._schema.errors import Problem
from typedata._schema.spec.layout import Field, Layout
from typedata._schema.text import brief

_BY_POSITION = "Values are read by position. Select them in one order, as in row[columns]."
_BY_PALETTE = (
    "A palette's positions are read as the ids. If the colours are what counts, map each to its "
    "class."
)
_BY_ID = (
    "If its labels count in its own list, they are read as other classes. Return the name, "
    "classes[label], under a schema with classes=[...], or give all parts one list."
)

_CLASSES = {("pandas", "Series"), ("pandas", "DataFrame"), ("xarray", "DataArray")}


class Claim(NamedTuple):
    """Something that a sample gives a meaning to."""

    subject: str
    hint: str


def has_names(value: Any) -> bool:
    return is_labelled(value) or (is_pil_image(value) and value.mode == "P")


def claims_of(field: Field, value: Any) -> Iterator[tuple[Claim, object]]:
    if is_labelled(value):
        for place, labels in axis_labels(value).items():
            if _has_one_size(field, place):
                yield Claim(f"axis {place} has the labels", _BY_POSITION), labels
        if names := axis_names(value):
            yield Claim("the axes are", "Put them in one order, with transpose()."), names
    elif has_names(value) and field.spec.image_mode in (None, "P"):
        palette = value.getpalette() or []
        for _, number in value.getcolors():
            colour = tuple(palette[3 * number : 3 * number + 3])
            yield Claim(f"id {number} has the colour", _BY_PALETTE), colour


def _has_one_size(field: Field, place: int) -> bool:
    """Whether an axis has the same size in every sample.

    Along a ragged axis, labels name a sample's own elements.
    """
    return field.variadic_place is None and place < len(field.axes) and not field.axes[place].ragged


def misnamed_axes(field: Field, value: object) -> Iterator[Loss]:
    """The loss for an array that calls an axis what the schema calls another."""
    names, declared = axis_names(value), [axis.text for axis in field.axes]
    pairs = zip(names, declared, strict=False)
    if len(names) == len(declared) and any(name != due and name in declared for name, due in pairs):
        message = f"its axes are {' '.join(names)}, and are read as {' '.join(declared)}"
        yield Loss("axes", message, "Put them in the declared order, with transpose().")


def unlike_classes(dataset: object, layout: Layout, by_name: Container[str]) -> Iterator[Problem]:
    """Warnings where a dataset's own list of classes is not the schema's, or another part's."""
    fields = {field.name: field for field in layout.fields if field.name not in by_name}
    due = {name: ("the schema", field.spec.classes) for name, field in fields.items()}
    mapped = mapped_datasets(dataset, layout.root.factory)
    for part in nested_datasets(dataset):
        for name, names in carried_classes(part, layout, mapped=id(part) in mapped).items():
            if name not in due:
                continue
            owner, classes = due[name]
            if difference := _difference(fields[name], names, classes, owner):
                del due[name]  # one warning for each field
                yield Problem(name, "class names", f"{name_of(part)} {difference}", _BY_ID)
            elif isinstance(classes, int):
                due[name] = f"another {name_of(part)}", names


def _difference(field: Field, names: tuple[str, ...], due: Any, owner: str) -> str | None:
    if isinstance(due, int):
        # Boxes and masks often have a background beside the classes that are named.
        if len(names) == due or (field.axes and len(names) == due - 1):
            return None
        return f"has {len(names)} classes, and {owner} has {due}"
    if lacking := [name for name in due if name not in names]:
        return f"lacks the classes {brief(lacking)} that {owner} has"
    for number, (name, wanted) in enumerate(zip(names, due, strict=False)):
        if name != wanted:
            return f"calls class {number} {name!r}, and {owner} calls it {wanted!r}"
    return None


def is_labelled(value: object) -> bool:
    kind = type(value)
    return (kind.__module__.partition(".")[0], kind.__name__) in _CLASSES


def axis_names(value: object) -> tuple[str, ...]:
    """The names of a `DataArray`'s axes. Any other value has none."""
    if not is_labelled(value) or not hasattr(type(value), "dims"):
        return ()
    return tuple(map(str, value.dims))  # type: ignore[attr-defined]


def axis_labels(value: Any) -> dict[int, tuple[str, ...]]:
    """The labels along each axis, where they are words.

    Numbers and times are mostly those of a sample's own rows.
    """
    if axis_names(value):
        indexes = [value.indexes.get(name, ()) for name in value.dims]
    else:
        indexes = list(getattr(value, "axes", []))
        indexes[:-1] = [()] * (len(indexes) - 1)  # a DataFrame's rows are a sample's own
    return {
        place: tuple(index)
        for place, index in enumerate(indexes)
        if len(index) and isinstance(index[0], str)
    }
