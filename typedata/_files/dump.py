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

from typedata._errors import DeclarationError
from typedata._files import FORMAT_VERSION
from typedata._schema.schema import Schema
from typedata._spec.models import CODE_TYPE, FieldSpec, spec_of
from typedata._text import brief

LINE_WIDTH = 4096


def dump_schema(schema: type[Schema], path: str | os.PathLike[str] | None = None) -> str:
    """Return `schema` as YAML text, and write it to `path` if given. A `.json` path gets JSON.

    A schema that holds code, such as `__post_init__`, is a `SchemaError`: a file never runs any.
    """
    data = as_data(schema)
    if path is not None and Path(path).suffix.lower() == ".json":
        text = json.dumps(for_json(data), indent=2, ensure_ascii=False) + "\n"
        # JSON allows some control characters as they are, which YAML refuses or takes for breaks.
        text = "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)
    else:
        text = yaml_text(styled(data))
    if path is not None:
        Path(path).write_text(text, encoding="utf-8")
    return text


def as_data(schema: type[Schema]) -> dict[str, Any]:
    """What the schema's file holds."""
    try:
        return {"typedata": FORMAT_VERSION, **_record(schema)}
    except DeclarationError as error:
        raise error.at(schema.__compiled__.location) from None


def _record(schema: Any) -> dict[str, Any]:
    if hasattr(schema, "__post_init__"):
        raise _holds_code(f"{schema.__name__}.__post_init__")
    spec = spec_of(schema)
    data = {k: v for k, v in spec.options().items() if k not in ("ragged", "fields")}
    ragged = {name: dim.options() for name, dim in spec.ragged.items()}
    if ragged:
        data["ragged"] = ragged if any(ragged.values()) else list(ragged)
    data["fields"] = {}
    for name, field in spec.fields.items():
        try:
            data["fields"][name] = _field(field)
        except DeclarationError as error:
            raise error.inside("fields", name) from None
    return data


def _field(field: FieldSpec) -> Any:
    if field.checks:
        raise _holds_code(f"the check {' '.join(repr(field.checks[0]).split())}")
    if field.type == CODE_TYPE:
        raise _holds_code(f"the type {field.notation}")
    options = field.options()
    if not _is_plain(field.default, tuples=field.kind == "tensor"):
        raise _holds_code(f"the default {brief(field.default)}")
    if field.record is not None:
        del options["type"]
        return {**options, **_record(field.record)}
    return field.notation if options.keys() <= {"type", "shape"} else options


def _holds_code(what: str) -> DeclarationError:
    return DeclarationError(f"{what} is code, which a schema file cannot hold")


def _is_plain(value: Any, tuples: bool) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _is_plain(item, tuples) for key, item in value.items())
    if type(value) is list or (tuples and type(value) is tuple):
        return all(_is_plain(item, tuples) for item in value)
    return value is None or type(value) in (bool, int, float, str)


def for_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [for_json(item) for item in value]
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def styled(record: dict[str, Any]) -> CommentedMap:
    """One line for each field and each dim, as a person would write them."""
    result = CommentedMap({key: _inline(value) for key, value in record.items()})
    if isinstance(record.get("ragged"), dict):
        result["ragged"] = CommentedMap(
            {_inline(k): _inline(v) for k, v in record["ragged"].items()}
        )
    result["fields"] = CommentedMap(
        {
            _inline(key): styled(entry)
            if isinstance(entry, dict) and "fields" in entry
            else _inline(entry)
            for key, entry in record["fields"].items()
        }
    )
    return result


def _inline(value: Any) -> Any:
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
    yaml, text = YAML(), io.StringIO()
    yaml.width = LINE_WIDTH
    yaml.dump(document, text)
    return text.getvalue()
