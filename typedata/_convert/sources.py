"""`source`: a field that is read from another key, or made of several."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from typedata._spec.layout import Field
from typedata._text import suggest

GAP = "Fill the gap, as with fillna(), or give that key an optional field of its own."


@dataclass(frozen=True)
class Incomplete:
    """Stands for a value that cannot be made. No check passes it, and the diagnosis words it."""

    got: str
    hint: str


class Channels(list[Any]):
    """The values of a field's keys, to be stacked on its last axis."""


def from_source(field: Field, values: Mapping[Any, Any]) -> dict[str, Any]:
    """The field's entry. There is none if its own key is to be read."""
    keys = field.spec.source_keys
    absent = [key for key in keys if key not in values]
    if not absent:
        return {field.key: _value_of(field, values)}
    if len(absent) == len(keys) or field.key in values:
        return {}
    return {field.key: Incomplete(f"no key {absent[0]!r}", suggest(absent[0], values))}


def _value_of(field: Field, values: Mapping[Any, Any]) -> object:
    source = field.spec.source
    if isinstance(source, str):
        return values[source]
    keys = field.spec.source_keys
    gaps = [key for key in keys if values[key] is None]
    if not gaps:
        parts = [values[key] for key in keys]
        return Channels(parts) if field.stacks_sources_last else parts
    if len(gaps) == len(keys):
        return None
    return Incomplete(f"None in {gaps[0]!r}", GAP)
