"""Any kind of raw sample as a dict, by its own names or by position, and a list's items as rows."""

import copy
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np

from typedata._check.convert import containers, hints
from typedata._check.convert.mismatch import Mismatch, describe
from typedata._schema.sample import Sample
from typedata._schema.spec.layout import Field, Record
from typedata._schema.spec.models import spec_of, starts_of_key
from typedata._schema.text import brief, suggest

GAP = "Declare missing=, fill the gap with fillna(), or give that key an optional field of its own."
BY_COLUMN = (
    "This is one record, or a list for each key. Give a list of records, or declare a record "
    "whose fields have that axis."
)
NOT_VIEWS = "Give a list with a tensor for each view. Use list(tensor) if they are stacked."
_ABSENT = object()


@dataclass(frozen=True)
class Incomplete:
    """Stands for a value that cannot be made. No check passes it, and the diagnosis words it."""

    got: str
    hint: str
    kind: str = "missing"


class Channels(list[Any]):
    """The values of a field's keys, to be stacked on its last axis."""


class SavedRecord(dict[str, Any]):
    """A record in which the fields `sources_read` have been read from their `source` already."""

    def __init__(self, values: Mapping[str, Any], sources_read: frozenset[str]) -> None:
        super().__init__(values)
        self.sources_read = sources_read


class RecordReader:
    """Knows which keys a record must have and may have."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.given = [field for field in record.fields if field.kind != "computed"]
        """The fields that a sample holds."""
        self._keys = tuple(field.key for field in self.given)
        self._last_tuple: tuple[object, list[str]] = None, []
        """The class and length of the last tuple, and its keys: the next is mostly alike."""
        self.sourced = [field for field in self.given if field.spec.source is not None]
        sources = [key for field in self.sourced for key in field.spec.source_heads]
        self.known = frozenset([*record.spec.fields, *record.spec.ignore, *sources])
        self._read_keys = frozenset([*record.spec.fields, *sources])
        self.forbids_extra = record.spec.extra == "forbid"
        self.required = frozenset(
            field.key
            for field in self.given
            if not field.spec.optional and field.spec.default is None
        )

    def as_dict(self, raw: Any) -> dict[Any, Any]:
        """Each field's value under the field's own key, beside the sample's other keys."""
        values = self._by_own_keys(raw)
        if not self.sourced:
            return values
        entries: dict[str, Any] = {}
        for field in self.sourced:
            if not self._has_read_source(raw, field):
                entries |= from_source(field, values)
        return values | entries

    def _has_read_source(self, raw: object, field: Field) -> bool:
        """Whether `raw` holds the field as it was read from its source already.

        Then a key with the source's name is another field, and no source.
        """
        if isinstance(raw, Sample):
            own = spec_of(type(raw)).fields.get(field.key)
            return own is not None and own.source == field.spec.source
        if isinstance(raw, SavedRecord):
            return field.key in raw.sources_read
        return containers.is_ordered(raw) and not self._goes_by_name(raw)

    def _by_own_keys(self, raw: Any) -> dict[Any, Any]:
        if type(raw) is dict:
            return raw
        if isinstance(raw, Sample):
            return raw._values
        if isinstance(raw, tuple):
            form, keys = self._last_tuple
            if form != (type(raw), len(raw)):
                keys = self.keys_of_tuple(raw)
                self._last_tuple = (type(raw), len(raw)), keys
            return dict(zip(keys, raw, strict=True))
        if attributes := containers.attributes_of(type(raw)):
            return {key: getattr(raw, name) for key, name in attributes.items()}
        if containers.is_ordered(raw):
            values = containers.values_in_order(raw)
            return dict(zip(self.keys_of_tuple(raw), values, strict=True))
        if (entries := containers.entries_of(raw, self._read_keys)) is not None:
            return entries
        hint = f"Return the fields {brief(list(self._keys))} as a dict."
        if raw is None:
            hint = f"Is a return missing? {hint}"
        message = f"expected a mapping, a dataclass or a tuple, got {describe(raw)}"
        raise Mismatch("sample", message, hint)

    def keys_of_tuple(self, raw: Any) -> list[str]:
        """The keys of an ordered record: its own names if they mean fields, else those in order."""
        if self._goes_by_name(raw):
            return list(containers.names_in_order(raw))
        if self._holds_samples(raw) and self.record.path:
            name = self.record.spec.name
            hint = (
                f'For a list of records, declare list[{name}] = field(along="n") and ragged="n", '
                "or along: n in a file."
            )
            raise Mismatch("sample", f"expected one record, got a list of {len(raw)}", hint)
        if self._holds_samples(raw):
            message = f"expected one sample, got a list of {len(raw)}"
            raise Mismatch(
                "sample", message, "If all go into the batch, give the dataset many=True."
            )
        keys, count = self._keys, len(containers.values_in_order(raw))
        if count > len(keys) or not self.required.issubset(keys[:count]):
            kind = "list" if isinstance(raw, list) else "tuple"
            message = f"expected a {kind} of {len(keys)} ({', '.join(keys)}), got one of {count}"
            raise Mismatch("sample", message, f"A {kind} gives the fields in their order.")
        return list(keys[:count])

    def _holds_samples(self, raw: object) -> bool:
        """Whether `raw` is a list that has a mapping where the first field has numbers or text."""
        if not isinstance(raw, list) or not raw:
            return False
        first = self.given[0]
        is_plain = first.kind in ("tensor", "scalar") or first.spec.type in ("str", "Path")
        return is_plain and isinstance(raw[0], Mapping)

    def _goes_by_name(self, raw: object) -> bool:
        ordered = containers.names_in_order(raw)
        if not ordered:
            return False
        names = set(ordered)
        sourced = {field.key for field in self.sourced if names >= set(field.spec.source_keys)}
        if names <= self.known or self.required <= names | sourced:
            return True
        return containers.contradicts(ordered, self._keys)  # then a near miss is named

    def getters_of(self, row: object) -> dict[str, Callable[[Any], Any]]:
        """A getter for each key, for every row of this class and length.

        Raises a `KeyError` if such rows may differ in keys.
        """
        if isinstance(row, tuple | list):
            return {key: itemgetter(place) for place, key in enumerate(self.keys_of_tuple(row))}
        attributes = containers.attributes_of(type(row))
        if attributes is None:
            raise KeyError("each row has keys of its own")
        return {key: attrgetter(name) for key, name in attributes.items()}


def from_source(field: Field, values: Mapping[Any, Any]) -> dict[str, Any]:
    """The entry that a field's `source` gives. There is none if its own key is to be read."""
    keys = field.spec.source_keys
    parts = [reach(values, key) for key in keys]
    absent = [key for key, part in zip(keys, parts, strict=True) if part is _ABSENT]
    if not absent:
        return {field.key: _value_of(field, parts)}
    if field.key in values:
        return {}
    if len(absent) == len(keys):
        stray = _in_place_of_a_record(values, keys[0])
        return {} if stray is None else {field.key: stray}
    return {field.key: Incomplete(f"no key {absent[0]!r}", suggest(absent[0], values))}


def _in_place_of_a_record(values: Mapping[Any, Any], key: str) -> Incomplete | None:
    """The fault of a dotted key that leads into text or a number, and so is not merely absent."""
    for start in starts_of_key(key):
        value = reach(values, start)
        if isinstance(value, str | bytes | int | float) and not hints.marks_missing(value):
            got = f"{describe(value)} in {start!r}, which is no record"
            return Incomplete(got, "If it is JSON, parse it first.", "type")
    return None


def reach(record: Any, key: str) -> object:
    """The value of a key. A dotted one reaches into records, and into each record of a list."""
    if isinstance(record, list):
        items = [reach(item, key) for item in record]
        return _ABSENT if any(item is _ABSENT for item in items) else items
    if record is None:
        return None
    values = record if isinstance(record, Mapping) else containers.entries_of(record) or {}
    if key in values:
        return values[key]
    head, rest = split_key(key, values)
    return _ABSENT if head is None else reach(values[head], rest)


def split_key(key: str, keys: Container[object]) -> tuple[str | None, str]:
    """The longest start of a dotted key that is among `keys`, and the rest of it."""
    for head in starts_of_key(key):
        if head in keys:
            return head, key[len(head) + 1 :]
    return None, key


def _value_of(field: Field, parts: list[object]) -> object:
    if isinstance(field.spec.source, str):
        return parts[0]
    keys = field.spec.source_keys
    gaps = [key for key, part in zip(keys, parts, strict=True) if part is None]
    if not gaps or (field.spec.missing is not None and not field.spec.optional):
        return Channels(parts) if field.stacks_sources_last else parts
    if len(gaps) == len(keys):
        return None
    if field.spec.missing is not None:
        return parts
    return Incomplete(f"None in {gaps[0]!r}", GAP)


def default_of(field: Field) -> Any:
    """A copy of the field's default, since a sample may be edited."""
    default = field.spec.default
    if type(default) in (int, float, bool, str):
        return default
    return copy.deepcopy(default)


def rows_of(field: Field, value: object) -> list[Any]:
    """The items of a list of records or of views.

    Each view becomes a record with that one field, so that it is checked like any other.
    """
    holds_objects = isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "OV"
    if not isinstance(value, list | tuple) and not holds_objects:
        message = f"expected {field.spec.notation}, got {describe(value)}"
        raise Mismatch("type", message, _hint(field, value))
    items: Any = value
    if field.spec.views:
        return [{field.key: view} for view in items]
    return list(items)


def _hint(field: Field, value: object) -> str:
    if value is None:
        return hints.for_type(None)
    if field.spec.views:
        return NOT_VIEWS
    if isinstance(value, Mapping):
        return BY_COLUMN
    return "Give a list of records, which may be empty."
