"""Datasets that are joined end to end must mean the same by the same numbers."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from torch.utils.data import Subset

from typedata._datasets.sources.class_names import surely_named_classes
from typedata._datasets.sources.composed import leaves_of, nested_datasets, typed_parts
from typedata._datasets.tables.table import NO_MASK
from typedata._schema.errors import TypedataError

_MEANINGS = ("boxes", "points", "normalized")
"""The options that say how a field's numbers are to be read."""


def require_agreement(dataset: object) -> None:
    """Refuse a `ConcatDataset`, or a sum of streams, whose parts disagree. No sample is read."""
    refuse_masks(dataset)
    parts = [
        (f"{part._typedata_name} (part {place})", part)
        for place, leaf in leaves_of(dataset)
        for part in islice(typed_parts(leaf), 1)
    ]
    if len(parts) < 2:
        return
    first_said: dict[tuple[str, str], tuple[object, str]] = {}
    for name, part in _distinct_parts(parts):
        for field, subject, meaning in _declared_meanings(part):
            first, first_name = first_said.setdefault((field, subject), (meaning, name))
            if meaning != first:
                raise TypedataError(
                    f"These parts cannot share a batch. In {field}, {subject} is {first!r} in "
                    f"{first_name} and {meaning!r} in {name}. Give them one schema, and map each "
                    "part's values to it in a transform. For classes, return the names: "
                    "classes=[...] turns them into ids."
                )


def refuse_masks(dataset: object) -> None:
    """Raise if a `Subset` was given a mask in place of indices.

    Python and torch take True and False for indices, so a mask gives rows 1 and 0 many times.
    """
    for subset in nested_datasets(dataset):
        if isinstance(subset, Subset):
            first = next(iter(subset.indices), None)
            is_bool = type(first) is bool or str(getattr(first, "dtype", "")).endswith("bool")
            if is_bool and hasattr(first, "__index__"):  # any other fails when it is read
                raise TypedataError(NO_MASK)


def _distinct_parts(parts: Sequence[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """The parts that may differ in meaning from those before them.

    Of a thousand shards with one schema and no names of their own, one speaks for all.
    """
    seen = set()
    for name, part in parts:
        if part._typedata_schema not in seen or surely_named_classes(part):
            seen.add(part._typedata_schema)
            yield name, part


def _declared_meanings(part: Any) -> Iterator[tuple[str, str, object]]:
    """A field, something about it, and what this part says that is."""
    carried = surely_named_classes(part)
    for field in part._typedata_schema.__compiled__.layout.all_fields:
        spec = field.spec
        names = carried.get(field.name, spec.classes)
        if isinstance(names, tuple):
            for number, name in enumerate(names):
                yield field.name, f"class {number}", name
        options = {option: getattr(spec, option) for option in _MEANINGS}
        if any(options.values()):
            for option, value in options.items():
                yield field.name, option, value
