"""`dump_schema`: from a `Schema` class to a file."""

import io
import json
import math
import os
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from typedata._schema.errors import DeclarationError
from typedata._schema.files import FORMAT_VERSION
from typedata._schema.schema import Schema
from typedata._schema.spec.models import CODE_TYPE, FieldSpec, spec_of
from typedata._schema.text import brief
from typedata._schema.variants import declared_inside

LINE_WIDTH = 4096


def dump_schema(schema: type[Schema], path: str | os.PathLike[str] | None = None) -> str:
    """Write a schema as a schema file, which `load_schema` reads back.

    ```python
    dump_schema(Scene, "scene.yaml")
    print(dump_schema(Scene))
    ```

    Args:
        schema: A subclass of `Schema`.
        path: The file to write, if any. One that ends in `.json` gets JSON, and any other YAML.

    Returns:
        The file's text.

    Raises:
        SchemaError: If the schema holds code, such as `__post_init__`. A file never runs any.
    """
    data = as_data(schema)
    if path is not None and Path(path).suffix.lower() == ".json":
        text = _json_text(data)
    else:
        text = yaml_text(styled(data))
    if path is not None:
        Path(path).write_text(text, encoding="utf-8")
    return text


def as_data(schema: type[Schema]) -> dict[str, Any]:
    """The plain data that the schema's file holds."""
    try:
        return {"typedata": FORMAT_VERSION, **_record(schema)}
    except DeclarationError as error:
        raise error.at(schema.__compiled__.location) from None


def _record(schema: type) -> dict[str, Any]:
    if hasattr(schema, "__post_init__"):
        raise _holds_code(f"{schema.__name__}.__post_init__")
    spec = spec_of(schema)
    data = spec.options()
    data.pop("ragged", None)
    data.pop("fields", None)
    ragged = {name: dim.options() for name, dim in spec.ragged.items()}
    if any(ragged.values()):
        data["ragged"] = ragged
    elif ragged:
        data["ragged"] = list(ragged)
    data["fields"] = {}
    for name, field in spec.fields.items():
        with declared_inside("fields", name):
            data["fields"][name] = _field(field)
    return data


def _field(field: FieldSpec) -> str | dict[str, Any]:
    if field.checks:
        raise _holds_code(f"the check {' '.join(repr(field.checks[0]).split())}")
    if field.type == CODE_TYPE:
        raise _holds_code(f"the type {field.notation}")
    if not is_data(field.default, allow_tuples=field.kind == "tensor"):
        raise _holds_code(f"the default {brief(field.default)}")
    options = field.options()
    if field.record is not None:
        del options["type"]
        return {**options, **_record(field.record)}
    if options.keys() <= {"type", "shape", "views"}:
        return field.notation
    return options


def _holds_code(what: str) -> DeclarationError:
    return DeclarationError(f"{what} is code, which a schema file cannot hold")


def is_data(value: object, allow_tuples: bool) -> bool:
    """Whether a file would give `value` back. It gives a tuple back as a list."""
    if type(value) is dict:
        has_text_keys = all(type(key) is str for key in value)
        return has_text_keys and all(is_data(item, allow_tuples) for item in value.values())
    if type(value) is list or (allow_tuples and type(value) is tuple):
        return all(is_data(item, allow_tuples) for item in value)
    return value is None or type(value) in (bool, int, float, str)


def for_json(value: object) -> Any:
    """`value` with NaN and inf as text, since JSON has no such numbers."""
    if isinstance(value, dict):
        return {key: for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [for_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value


def _json_text(data: dict[str, Any]) -> str:
    text = json.dumps(for_json(data), indent=2, ensure_ascii=False) + "\n"
    return "".join(map(_escaped, text))


def _escaped(character: str) -> str:
    """A character, escaped unless it is printable.

    JSON allows some control characters as they are, which YAML refuses or takes for breaks.
    """
    if character.isprintable() or character == "\n":
        return character
    return json.dumps(character).strip('"')


def styled(record: dict[str, Any]) -> CommentedMap:
    """A record as YAML nodes, with one line for each field and dim, as a person would write it."""
    result = CommentedMap()
    for section, value in record.items():
        if section in ("ragged", "fields") and isinstance(value, dict):
            result[section] = CommentedMap({_inline(key): _entry(value[key]) for key in value})
        else:
            result[section] = _inline(value)
    return result


def _entry(entry: object) -> object:
    if isinstance(entry, dict) and "fields" in entry:
        return styled(entry)
    return _inline(entry)


def _inline(value: object) -> object:
    """`value` as a node that YAML writes on one line."""
    node: CommentedMap | CommentedSeq
    if isinstance(value, dict):
        node = CommentedMap({_inline(key): _inline(item) for key, item in value.items()})
    elif isinstance(value, list | tuple):
        node = CommentedSeq([_inline(item) for item in value])
    elif isinstance(value, str) and not value.isprintable():
        return DoubleQuotedScalarString(value)  # the one style that escapes every line break
    else:
        return value
    node.fa.set_flow_style()
    return node


def yaml_text(document: CommentedMap) -> str:
    yaml = YAML()
    yaml.width = LINE_WIDTH
    text = io.StringIO()
    yaml.dump(document, text)
    return "".join(map(_escaped_in_yaml, text.getvalue()))


def _escaped_in_yaml(character: str) -> str:
    """A character, escaped if it is one that ruamel leaves although it can reorder or hide text.

    Text that has one is in double quotes, where the escape means the same.
    """
    if character.isprintable() or character == "\n":
        return character
    return f"\\u{ord(character):04X}" if ord(character) <= 0xFFFF else f"\\U{ord(character):08X}"
