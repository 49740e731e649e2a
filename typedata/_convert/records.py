"""Any kind of raw sample as a dict: a mapping, a dataclass or a tuple."""

import copy
import dataclasses
from typing import Any

from typedata._convert.mismatch import Mismatch, describe
from typedata._convert.sources import from_source
from typedata._mapping import Sample
from typedata._spec.layout import Field, Record
from typedata._spec.models import spec_of
from typedata._text import brief


class RecordReader:
    """Knows which keys a record must have and may have."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.given = [field for field in record.fields if field.kind != "computed"]
        """The fields that a sample holds."""
        self.sourced = [field for field in self.given if field.spec.source is not None]
        sources = [key for field in self.sourced for key in field.spec.source_keys]
        self.known = frozenset([*record.spec.fields, *record.spec.ignore, *sources])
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
        """Then a key with the source's name is another field, and no source."""
        if isinstance(raw, Sample):
            own = spec_of(type(raw)).fields.get(field.key)
            return own is not None and own.source == field.spec.source
        return isinstance(raw, tuple) and not self._goes_by_name(raw)

    def _by_own_keys(self, raw: Any) -> dict[Any, Any]:
        if type(raw) is dict:
            return raw
        if isinstance(raw, Sample):
            return raw._values
        if isinstance(raw, tuple):
            return dict(zip(self.keys_of_tuple(raw), raw, strict=True))
        if callable(getattr(raw, "keys", None)) and hasattr(raw, "__getitem__"):
            # Unknown keys are never read: a lazy mapping might decode an image for one.
            return {key: raw[key] if key in self.known else None for key in raw.keys()}  # noqa: SIM118
        if dataclasses.is_dataclass(raw) and not isinstance(raw, type):
            return {each.name: getattr(raw, each.name) for each in dataclasses.fields(raw)}
        hint = f"Return the fields {brief([field.key for field in self.given])} as a dict."
        if raw is None:
            hint = f"Is a return missing? {hint}"
        message = f"expected a mapping, a dataclass or a tuple, got {describe(raw)}"
        raise Mismatch("sample", message, hint)

    def keys_of_tuple(self, raw: tuple[object, ...]) -> list[str]:
        """A named tuple's own names where they are the schema's, and else the fields in order."""
        if self._goes_by_name(raw):
            return list(getattr(raw, "_fields", ()))
        keys = [field.key for field in self.given]
        if len(raw) > len(keys) or not self.required.issubset(keys[: len(raw)]):
            message = f"expected a tuple of {len(keys)} ({', '.join(keys)}), got one of {len(raw)}"
            raise Mismatch("sample", message, "A tuple gives the fields in their order.")
        return keys[: len(raw)]

    def _goes_by_name(self, raw: tuple[object, ...]) -> bool:
        names = set(getattr(raw, "_fields", ()))
        sourced = {field.key for field in self.sourced if names >= set(field.spec.source_keys)}
        return bool(names) and (names <= self.known or self.required <= names | sourced)


def default_of(field: Field) -> Any:
    """A copy, since a sample may be edited."""
    default = field.spec.default
    if type(default) in (int, float, bool, str):
        return default
    return copy.deepcopy(default)
