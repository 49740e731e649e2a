"""How many names became the `unknown` class. Only the raw values can tell."""

from collections.abc import Iterable, Iterator, Set

import numpy as np

from typedata._collate.columns.lists import raw_columns
from typedata._collate.columns.table_values import ColumnSlice, selected
from typedata._collate.screening import Screening


def count_unknown(screening: Screening) -> dict[str, int]:
    """The count for each field that has an `unknown` class, among the good samples."""
    if not screening.screen.has_unknown:
        return {}
    rows = selected(screening.rows.samples, screening.positions)
    screen = screening.screen
    columns = raw_columns(screen.reader, rows, lambda field: field.spec.unknown is not None)
    return {
        field.name: _count(values, screen.plan.all_fields[field].converter.class_ids.keys())
        for field, values in columns
    }


def _count(values: Iterable[object], known: Set[str]) -> int:
    if type(values) is ColumnSlice:
        if values.numbers() is not None:
            return 0
        if (found := values.column.names(values.rows)) is not None:
            is_unknown = np.array([name not in known for name in found.names], bool)
            return int(is_unknown.take(found.codes.read()).sum())
    return sum(name not in known for name in _names(values))


def _names(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, list | tuple):
            yield from _names(value)
        elif hasattr(value, "__array__") and _may_hold_text(value):
            yield from _names(np.asarray(value).ravel().tolist())


def _may_hold_text(array: object) -> bool:
    return getattr(getattr(array, "dtype", None), "kind", "") in ("O", "U", "T")
