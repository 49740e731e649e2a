"""From checked columns back to samples, for `__getitems__` or a user's own collate."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

from typedata._check.plan import CheckPlan
from typedata._collate.columns.column import Column, Joined
from typedata._collate.columns.lists import Items
from typedata._collate.columns.reader import Columns
from typedata._collate.columns.table_values import ColumnSlice
from typedata._collate.screening import Screening
from typedata._schema.sample import Sample, set_state
from typedata._schema.spec.layout import Record


def checked_samples(screening: Screening) -> list[Sample]:
    """The good samples of a finished screening, each with its name."""
    screen, positions = screening.screen, screening.positions
    if len(screening.passed) == len(positions):
        return [screening.samples[position] for position in positions]
    root, ids = screen.checker.layout.root, list(screening.rows.ids.origins())
    if len(positions) < len(ids):
        ids = [ids[position] for position in positions]
    samples = _samples_of(root, screen.plan, screening.columns, ids)
    for number, position in enumerate(positions if screening.passed else ()):
        if position in screening.passed:
            samples[number] = screening.samples[position]
    for sample, adjusted in zip(samples, screening.adjustments(), strict=False):
        if adjusted:
            vars(sample)["_adjusted"] = adjusted
    return samples


def _items_of(plan: CheckPlan, columns: Columns) -> list[Any]:
    root = plan.layout.root
    if root.factory is None:
        return [view[root.fields[0].key] for view in _dicts_of(root, plan, columns)]
    return _samples_of(root, plan, columns, [None] * columns.count)


def _dicts_of(record: Record, plan: CheckPlan, columns: Columns) -> list[dict[str, Any]]:
    dicts: list[dict[str, Any]] = [{} for _ in range(columns.count)]
    for field in plan.records[record].given:
        key, column = field.key, columns.by_field[field]
        values = column.values
        if field.record is not None:
            nested = _samples_of(field.record, plan, columns, [None] * columns.count)
            values = [nested[position] for position in column.positions]
        elif isinstance(column, Items):
            values = column.grouped(_items_of(plan.items[field], column.columns))
        elif not column.converted:
            values = list(map(plan.fields[field].convert, _nearest_to_done(column)))
        if field.spec.array_type and field.items is None:
            values = plan.fields[field].wrapper.wrap_all(values, column.positions, columns.sizes)
        for own, value in zip(dicts, column.for_all(values, columns.count), strict=True):
            own[key] = value
    return dicts


def _samples_of(
    record: Record, plan: CheckPlan, columns: Columns, ids: Sequence[object]
) -> list[Sample]:
    dicts = _dicts_of(record, plan, columns)
    samples: list[Sample] = list(map(object.__new__, repeat(record.factory, columns.count)))
    for sample, own, sample_id in zip(samples, dicts, ids, strict=True):
        set_state(sample, {"_values": own, "_checked": True, "_origin": sample_id})
    return samples


def _nearest_to_done(column: Column) -> Sequence[Any]:
    """The values that need least conversion. A table's are parts of the joined array."""
    is_tensor = column.field.kind == "tensor" and not column.field.depth
    if is_tensor and type(column.values) is ColumnSlice and isinstance(column, Joined):
        return column.pieces()
    return column.values
