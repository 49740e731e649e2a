"""The first step of a diagnosis: a sample's keys are compared, and its values converted."""

from typing import Any

from typedata._check.convert import hints
from typedata._check.convert.mismatch import Mismatch, unreadable
from typedata._check.convert.near_types import stands_for_none
from typedata._check.convert.records import Incomplete, default_of
from typedata._check.diagnosis.binding import match
from typedata._check.diagnosis.state import DiagnosisState
from typedata._schema.errors import Problem
from typedata._schema.spec.layout import Field, Record
from typedata._schema.text import brief, nearest, suggest

LISTED_KEYS = 20
"""The most unknown keys that are named, and compared with missing ones."""


def read(state: DiagnosisState, record: Record, raw: object) -> None:
    reader = state.plan.records[record]
    try:
        values = reader.as_dict(raw)
    except Mismatch as mismatch:
        state.problems.append(mismatch.of(state.name_of(record.path) or None))
        state.failed.update(record.walk())
        state.note_cause(mismatch)
        state.all_failed.update(record.walk())
        return
    unknown = [key for key in values if key not in reader.known]
    missing = [f for f in record.fields if f.key in reader.required and f.key not in values]
    _name_missing(state, missing, list(values), unknown)
    for field in record.fields:
        if field in state.failed:
            continue
        value = values[field.key] if field.key in values else default_of(field)
        if value is None and field.may_be_none:
            continue
        state.given[field] = state.values[field] = value
        if field.record is not None:
            read(state, field.record, value)
        elif field.kind != "computed":
            _convert(state, field, value)
        if field.items is not None and field in state.given and field not in state.failed:
            _read_items(state, field)
    if reader.forbids_extra:
        _name_unknown(state, record, unknown[:LISTED_KEYS])


def _read_items(state: DiagnosisState, field: Field) -> None:
    plan, name = state.plan.items[field], state.name_of(field.path)
    rows = state.values[field]
    state.values[field] = [DiagnosisState(plan, state, f"{name}[{at}]") for at in range(len(rows))]
    for item, row in zip(state.values[field], rows, strict=True):
        read(item, plan.layout.root, row)


def _name_missing(
    state: DiagnosisState, missing: list[Field], keys: list[Any], unknown: list[Any]
) -> None:
    usual_hint = f"The sample has the keys {brief(keys)}." if missing else ""
    for number, field in enumerate(missing):
        key, got, hint = field.key, "no such key", usual_hint
        if field.spec.source is not None:
            key = field.spec.source_keys[0]
            got = f"no key {key!r}"
        if number < LISTED_KEYS and (near := nearest(key, unknown)) is not None:
            hint = f"The sample has {near!r}: a misspelling?"
        message = f"expected {field.spec.notation}, got {got}"
        state.fail(field, Mismatch("missing", message, hint))


def _name_unknown(state: DiagnosisState, record: Record, keys: list[Any]) -> None:
    for key in keys:
        name = state.name_of((*record.path, str(key)))
        message = f"{record.spec.name} has no such field"
        hint = f"{suggest(key, record.spec.fields)} To let such keys pass, say extra='ignore'."
        state.problems.append(Problem(name, "unknown", message, hint))


def _convert(state: DiagnosisState, field: Field, value: Any) -> None:
    if isinstance(value, Incomplete):
        message = f"expected {field.spec.notation}, got {value.got}"
        state.fail(field, Mismatch(value.kind, message, value.hint))
        return
    try:
        state.values[field] = state.plan.fields[field].convert(value)
    except Mismatch as mismatch:
        if stands_for_none(field, value):
            del state.given[field], state.values[field]
            return
        if state.marks_missing(field):
            mismatch.hint = hints.MISSING
        is_array = field.kind == "tensor" and not field.depth
        if is_array and mismatch.kind in ("dtype", "conversion") and hasattr(value, "shape"):
            with state.checking(field):  # the shape may tell more, as for FloatTensor(n)
                match(state, field, tuple(value.shape))
        state.fail(field, mismatch)
    except Exception as error:
        state.fail(field, unreadable(value, error))
