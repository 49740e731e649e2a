"""The class names that a dataset carries beside its schema, as `ImageFolder.classes`."""

from contextlib import suppress
from typing import Any

import numpy as np

from typedata._check.convert.many import as_mapping
from typedata._check.convert.meaning import Meaning, Translation
from typedata._datasets import hugging_face
from typedata._datasets.sources.composed import nested_datasets, typed_parts
from typedata._datasets.sources.source import is_typed
from typedata._datasets.tables import gives_rows
from typedata._schema.sample import Sample
from typedata._schema.spec.layout import Field, Layout

ClassNames = dict[str, tuple[str, ...]]
"""The class names of each field, in the order of their ids."""


def meaning_of(dataset: Any) -> Meaning:
    """What a dataset is sure to mean by the numbers that it gives. No sample is read."""
    if is_typed(dataset) and dataset.schema is not None:
        return Meaning.of_schema(dataset._typedata_schema)
    if type(dataset) in (list, tuple) and dataset:
        first = as_mapping(dataset[0])
        if isinstance(first, Sample):
            return Meaning.of_schema(type(first))
    return Meaning.of_classes(hugging_face.classes_of(dataset))


def carried_classes(dataset: Any, layout: Layout, *, mapped: bool = False) -> ClassNames:
    """The class names in a dataset's columns, or its `classes` if only one field has classes.

    If its columns are `mapped`, their names are no matter for a field that has names of its own.
    """
    fields = [field for field in layout.all_fields if field.spec.classes is not None]
    found: ClassNames = {}
    for field in fields:
        names: Any = None
        if not (mapped and isinstance(field.spec.classes, tuple)):
            names = _column_classes(dataset, field)
        if names is None and len(fields) == 1:
            with suppress(Exception):  # it may be a property
                names = dataset.classes
        if isinstance(names, np.ndarray):
            names = names.tolist()
        if isinstance(names, list | tuple) and set(map(type, names)) == {str}:
            found[field.name] = tuple(names)
    return found


def _column_classes(dataset: Any, field: Field) -> tuple[str, ...] | None:
    """The names of the ids in a field's column, before any mapping."""
    column = (*field.path[:-1], *(field.spec.source_keys or [field.key])[:1])
    if hasattr(type(dataset), "_class_names"):
        return dataset._class_names(column)
    return Meaning.of_classes(hugging_face.classes_of(dataset)).classes_at(column)


def mapped_datasets(dataset: object, schema: type) -> set[int]:
    """The `id` of each dataset in this one whose columns' ids are mapped to those of `schema`."""
    mapped = set()
    if gives_rows(dataset):  # `check` reads an untyped one by its schema
        mapped |= set(map(id, nested_datasets(dataset)))
    for part in typed_parts(dataset):
        is_wrapper = "transform" in vars(part) and "dataset" in vars(part)
        if is_wrapper and part.schema is schema and isinstance(part.transform, Translation | None):
            mapped |= set(map(id, nested_datasets(part)))
    return mapped


def surely_named_classes(part: Any) -> ClassNames:
    """The class names of a dataset in `typed` whose ids reach the batch as they are."""
    wrapped = vars(part).get("dataset")
    if wrapped is None or getattr(part, "transform", True) is not None:
        return {}
    if getattr(wrapped, "target_transform", None) is not None:
        return {}
    layout = part._typedata_schema.__compiled__.layout
    carried = carried_classes(wrapped, layout, mapped=True)
    carried |= carried_classes(part, layout, mapped=True)
    # Where the schema has names, a dataset may give names too, and then its order is no matter.
    if hasattr(wrapped, "class_to_idx"):
        return carried
    counted = {field.name for field in layout.all_fields if isinstance(field.spec.classes, int)}
    return {name: names for name, names in carried.items() if name in counted}


def classes_as_read(dataset: Any, layout: Layout) -> ClassNames:
    """The names that a dataset's ids have when it is read by `layout`, as far as it knows them."""
    found = carried_classes(dataset, layout, mapped=True)
    for part in typed_parts(dataset):
        if part.schema is not None:
            fields = part._typedata_schema.__compiled__.layout.all_fields
            named = {f.name: f.spec.classes for f in fields if isinstance(f.spec.classes, tuple)}
            found = named | surely_named_classes(part)
    return found
