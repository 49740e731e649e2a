"""One YAML or JSON file as plain data, with the line of every key."""

import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import (
    AliasEvent,
    CollectionEndEvent,
    DocumentStartEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceStartEvent,
)
from ruamel.yaml.nodes import ScalarNode

from typedata._errors import DeclarationError, SchemaError
from typedata._text import printable

MAX_BYTES = 1 << 20
MAX_LEVELS = 32
MAX_FIELDS = 10_000
MAX_VALUES = 1_000_000
"""Of any kind, once aliases are expanded. Long text counts as many, since it is parsed again."""
CHARS_PER_VALUE = 4

_CORE = "tag:yaml.org,2002:"
_NUMBERS_AND_NULL = {_CORE + name for name in ("int", "float", "bool", "null")}
_TAGS = {None, "!", *_NUMBERS_AND_NULL, *(_CORE + name for name in ("str", "map", "seq"))}


class Lines(dict[str, Any]):
    """A mapping that knows where its keys stand."""

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}


class Document:
    """Built from the parser's events, so that a file past a limit is refused at that point."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.data: Any = None
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}
        self._values = self._fields = self._deepest = 0
        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise SchemaError(printable(f"{path}: cannot read it: {error.strerror}")) from error
        if len(content) > MAX_BYTES:
            raise self._refuse(1, "a schema file is at most 1 MiB")
        self._yaml = YAML(typ="safe", pure=True)
        self._events = self._yaml.parse(content)
        try:
            starts = (event for event in self._events if isinstance(event, DocumentStartEvent))
            if next(starts, None) is not None:
                self.data = self._value(next(self._events), 1, "")
            for event in starts:
                if self._value(next(self._events), 1, "") is not None:
                    raise self._refuse(
                        event.start_mark.line + 1, "a schema file holds one document"
                    )
        except MarkedYAMLError as error:
            raise self._syntax_error(error, content) from None
        except YAMLError as error:
            message = f"this is not plain UTF-8 or UTF-16 text ({str(error).splitlines()[0]})"
            line = content[: getattr(error, "position", 0)].count(b"\n") + 1
            raise self._refuse(line, f"{message}. Save it as UTF-8") from None
        except AssertionError as error:  # how ruamel refuses a %YAML version
            raise self._refuse(1, f"this is not YAML 1.2 ({error})") from None

    def _syntax_error(self, error: MarkedYAMLError, content: bytes) -> SchemaError:
        mark = error.problem_mark or error.context_mark
        message = (
            f"not valid YAML or JSON: {', '.join(filter(None, [error.context, error.problem]))}"
        )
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
        return self._refuse(mark.line + 1 if mark else 1, message)

    def _refuse(self, line: int, message: str) -> SchemaError:
        return DeclarationError(message).at(f"{self.path}:{line}")

    def line_of(self, keys: tuple[str, ...]) -> tuple[int, int]:
        """How many of `keys` lead somewhere, and the line of the last that does."""
        node, line = self.data, 1
        for depth, key in enumerate(keys):
            if not isinstance(node, Lines) or key not in node:
                return depth, line
            node, line = node[key], node.lines[key]
        return len(keys), line

    def _count(self, line: int, values: int, fields: int, level: int) -> None:
        self._values += values
        self._fields += fields
        self._deepest = max(self._deepest, level)
        if level > MAX_LEVELS:
            raise self._refuse(line, f"a schema file is at most {MAX_LEVELS} levels deep")
        if self._fields > MAX_FIELDS or self._values > MAX_VALUES:
            limits = f"{MAX_FIELDS:,} fields and {MAX_VALUES:,} values"
            raise self._refuse(
                line, f"a schema file has at most {limits}, once aliases are expanded"
            )

    def _value(self, event: Any, level: int, key: str) -> Any:
        line = event.start_mark.line + 1
        if isinstance(event, AliasEvent):
            if event.anchor not in self._anchors:
                raise self._refuse(line, f"no anchor &{event.anchor} is complete before this alias")
            value, values, fields, height = self._anchors[event.anchor]
            self._count(line, values, fields, level + height)
            return value
        if event.tag not in _TAGS:
            raise self._refuse(line, f"the tag {event.tag} is not allowed: a file never runs code")
        before, deepest, self._deepest = (self._values, self._fields), self._deepest, 0
        self._count(line, 1, 0, level - isinstance(event, ScalarEvent))
        if isinstance(event, MappingStartEvent):
            value = self._mapping(level, key == "fields")
        elif isinstance(event, SequenceStartEvent):
            value = [self._value(item, level + 1, "") for item in self._items()]
        else:
            value = self._scalar(event)
            self._count(line, len(event.value) // CHARS_PER_VALUE, 0, 0)
        if event.anchor:
            added = self._values - before[0], self._fields - before[1]
            self._anchors[event.anchor] = value, *added, self._deepest - level
        self._deepest = max(self._deepest, deepest)
        return value

    def _items(self) -> Any:
        while not isinstance(event := next(self._events), CollectionEndEvent):
            yield event

    def _mapping(self, level: int, of_fields: bool) -> Lines:
        mapping, own = Lines(), set()
        for event in self._items():
            line = event.start_mark.line + 1
            if not isinstance(event, ScalarEvent):
                raise self._refuse(line, "a key must be plain text")
            key = _text(event)
            if key in own:
                first = f", first on line {mapping.lines[key]}" if key in mapping else ""
                raise self._refuse(line, f"the key {key!r} is repeated{first}")
            own.add(key)
            self._count(line, 1, of_fields, level)
            value = self._value(next(self._events), level + 1, "" if of_fields else key)
            if key != "<<" or event.style:
                mapping[key], mapping.lines[key] = value, line
                continue
            for merged in value if isinstance(value, list) else [value]:
                if not isinstance(merged, Lines):
                    raise self._refuse(line, "<< merges mappings only")
                for name in [name for name in merged if name not in mapping]:
                    mapping[name], mapping.lines[name] = merged[name], merged.lines[name]
        return mapping

    def _scalar(self, event: ScalarEvent) -> Any:
        tag = event.tag or str(self._yaml.resolver.resolve(ScalarNode, event.value, event.implicit))
        if tag not in _NUMBERS_AND_NULL:
            return _text(event)
        constructor = self._yaml.constructor
        try:
            return constructor.yaml_constructors[tag](constructor, ScalarNode(tag, event.value))
        except (ValueError, KeyError, IndexError):
            raise self._refuse(event.start_mark.line + 1, "cannot read this value") from None


def _text(event: ScalarEvent) -> str:
    # JSON escapes a character beyond U+FFFF as two halves, which YAML does not join.
    text: str = event.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    return text
