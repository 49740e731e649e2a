"""One YAML or JSON file as plain data, with the line of every key."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import (
    AliasEvent,
    CollectionEndEvent,
    DocumentStartEvent,
    Event,
    MappingStartEvent,
    ScalarEvent,
)
from ruamel.yaml.nodes import ScalarNode

from typedata._schema.errors import DeclarationError, SchemaError
from typedata._schema.spec.models import as_list
from typedata._schema.text import printable

MAX_BYTES = 1 << 20
MAX_LEVELS = 32
MAX_FIELDS = 10_000
MAX_VALUES = 1_000_000
"""The most values of any kind that a file may hold, once aliases are expanded.

Long text counts as many, since it is parsed again.
"""
CHARS_PER_VALUE = 4

_CORE = "tag:yaml.org,2002:"
_NUMBERS_AND_NULL = {_CORE + name for name in ("int", "float", "bool", "null")}
_TAGS = {None, "!", *_NUMBERS_AND_NULL, *(_CORE + name for name in ("str", "map", "seq"))}


class LocatedMapping(dict[str, Any]):
    """A mapping that knows where its keys stand."""

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}


class _Anchor(NamedTuple):
    """A value that aliases may repeat, and what each of them counts against the limits."""

    value: object
    values: int
    fields: int
    levels: int


class Document:
    """The data in one file.

    It is built from the parser's events, so that a file past a limit is refused at that point.
    """

    kind = "a schema file"
    max_bytes, max_values = MAX_BYTES, MAX_VALUES

    def __init__(self, path: Path) -> None:
        self.path = path
        self.data: Any = None
        self._anchors: dict[str, _Anchor] = {}
        self._values = 0
        self._fields = 0
        self._deepest = 0
        try:
            with path.open("rb") as file:
                content = file.read(self.max_bytes + 1)
        except OSError as error:
            raise SchemaError(printable(f"{path}: cannot read it: {error.strerror}")) from error
        if len(content) > self.max_bytes:
            raise self._refuse(1, f"{self.kind} is at most {self.max_bytes >> 20} MiB")
        self._yaml = YAML(typ="safe", pure=True)
        self._events = self._yaml.parse(content)
        try:
            self._read_only_document()
        except MarkedYAMLError as error:
            raise self._syntax_error(error, content) from None
        except YAMLError as error:
            message = f"this is not plain UTF-8 or UTF-16 text ({str(error).splitlines()[0]})"
            line = content[: getattr(error, "position", 0)].count(b"\n") + 1
            raise self._refuse(line, f"{message}. Save it as UTF-8") from None
        except AssertionError as error:  # how ruamel refuses a %YAML version
            raise self._refuse(1, f"this is not YAML 1.2 ({error})") from None

    def _read_only_document(self) -> None:
        starts = (event for event in self._events if isinstance(event, DocumentStartEvent))
        if next(starts, None) is not None:
            self.data = self._value(next(self._events), level=1)
        for start in starts:  # a trailing "---" begins an empty one
            if self._value(next(self._events), level=1) is not None:
                raise self._refuse(_line(start), f"{self.kind} holds one document")

    def _syntax_error(self, error: MarkedYAMLError, content: bytes) -> SchemaError:
        details = ", ".join(filter(None, [error.context, error.problem]))
        message = f"not valid YAML or JSON: {details}"
        if "'\\t'" in message:
            message += ". Indent with spaces, not tabs"
        elif "flow mapping" in message and "'['" in message:
            message += '. Inside {...}, quote a type with a shape: "float32[n 4]"'
        elif "undefined alias" in message or "scanning an alias" in message:
            message += ". Quote text that begins with *"
        elif "'`'" in message:
            message += ". Remove the Markdown fence"
        elif re.search(rb"^[ \t]*//", content, re.MULTILINE):
            message += ". A comment begins with #, not //"
        elif "\N{NO-BREAK SPACE}".encode() in content:
            message += ". The file has a no-break space (U+00A0): make it a plain one"
        mark = error.problem_mark or error.context_mark
        return self._refuse(mark.line + 1 if mark else 1, message)

    def _refuse(self, line: int, message: str) -> SchemaError:
        return DeclarationError(message).at(f"{self.path}:{line}")

    def line_of(self, keys: tuple[str, ...]) -> tuple[int, int]:
        """How many of `keys` lead somewhere, and the line of the last that does."""
        node = self.data
        line = 1
        for depth, key in enumerate(keys):
            if not isinstance(node, LocatedMapping) or key not in node:
                return depth, line
            line = node.lines[key]
            node = node[key]
        return len(keys), line

    def _count(self, line: int, *, values: int, fields: int = 0, level: int = 0) -> None:
        """Add to what the file holds, and refuse it if that is past a limit."""
        self._values += values
        self._fields += fields
        self._deepest = max(self._deepest, level)
        if level > MAX_LEVELS:
            raise self._refuse(line, f"{self.kind} is at most {MAX_LEVELS} levels deep")
        if self._fields > MAX_FIELDS or self._values > self.max_values:
            limits = f"{MAX_FIELDS:,} fields and {self.max_values:,} values"
            raise self._refuse(line, f"{self.kind} has at most {limits}, once aliases are expanded")

    def _value(self, event: Event, level: int, lists_fields: bool = False) -> object:
        """Read the value that `event` begins, `level` collections deep."""
        if isinstance(event, AliasEvent):
            return self._alias(event, level)
        tag = getattr(event, "tag", None)
        if tag not in _TAGS:
            message = f"the tag {tag} is not allowed: a file never runs code"
            raise self._refuse(_line(event), message)
        values_before, fields_before, deepest_before = self._values, self._fields, self._deepest
        self._deepest = 0
        value = self._node(event, level, lists_fields)
        if anchor := getattr(event, "anchor", None):
            self._anchors[anchor] = _Anchor(
                value,
                values=self._values - values_before,
                fields=self._fields - fields_before,
                levels=self._deepest - level,
            )
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _alias(self, event: AliasEvent, level: int) -> object:
        anchor = self._anchors.get(event.anchor)
        line = _line(event)
        if anchor is None:
            raise self._refuse(line, f"no anchor &{event.anchor} is complete before this alias")
        self._count(line, values=anchor.values, fields=anchor.fields, level=level + anchor.levels)
        return anchor.value

    def _node(self, event: Event, level: int, lists_fields: bool) -> object:
        if isinstance(event, ScalarEvent):
            values = 1 + len(event.value) // CHARS_PER_VALUE
            self._count(_line(event), values=values, level=level - 1)
            return self._scalar(event)
        self._count(_line(event), values=1, level=level)
        if isinstance(event, MappingStartEvent):
            return self._mapping(level, lists_fields)
        return [self._value(item, level + 1) for item in self._items()]

    def _items(self) -> Iterator[Event]:
        """The first event of each item, up to the end of the collection."""
        while not isinstance(event := next(self._events), CollectionEndEvent):
            yield event

    def _mapping(self, level: int, lists_fields: bool) -> LocatedMapping:
        mapping = LocatedMapping()
        written: set[str] = set()  # a key may override one that was merged in
        for event in self._items():
            line = _line(event)
            if not isinstance(event, ScalarEvent):
                raise self._refuse(line, "a key must be plain text")
            key = _text(event)
            if key in written:
                message = f"the key {key!r} is repeated"
                if key in mapping:
                    message += f", first on line {mapping.lines[key]}"
                raise self._refuse(line, message)
            written.add(key)
            self._count(line, values=1, fields=int(lists_fields), level=level)
            # Among fields, "fields" is a field's name.
            value = self._value(next(self._events), level + 1, key == "fields" and not lists_fields)
            if key == "<<" and not event.style:
                self._merge(mapping, value, line)
            else:
                mapping[key] = value
                mapping.lines[key] = line
        return mapping

    def _merge(self, mapping: LocatedMapping, sources: object, line: int) -> None:
        for source in as_list(sources):
            if not isinstance(source, LocatedMapping):
                raise self._refuse(line, "<< merges mappings only")
            for key, value in source.items():
                if key not in mapping:
                    mapping[key] = value
                    mapping.lines[key] = source.lines[key]

    def _scalar(self, event: ScalarEvent) -> object:
        tag = event.tag or str(self._yaml.resolver.resolve(ScalarNode, event.value, event.implicit))
        if tag not in _NUMBERS_AND_NULL:
            return _text(event)
        constructor = self._yaml.constructor
        try:
            return constructor.yaml_constructors[tag](constructor, ScalarNode(tag, event.value))
        except (ValueError, KeyError, IndexError):
            raise self._refuse(_line(event), "cannot read this value") from None


def _line(event: Event) -> int:
    return int(event.start_mark.line) + 1


def _text(event: ScalarEvent) -> str:
    # JSON escapes a character beyond U+FFFF as two halves, which YAML does not join.
    text: str = event.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    return text
