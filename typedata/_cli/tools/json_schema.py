"""The JSON Schema of schema files, for editors. Options and their help come from the spec.

To refresh the shipped copy: `python -m typedata._cli.tools.json_schema > typedata/schema.json`.
"""

import json
import re
from typing import Any

from typedata._schema.files import FORMAT_VERSION
from typedata._schema.spec.dtypes import MEMBERS
from typedata._schema.spec.models import COMPUTED, NON_FINITE, RECORD, FieldSpec, RaggedSpec
from typedata._schema.spec.pytypes import TYPE_NAMES

_WORDS = ("shape", "along", "within", "index_into", *COMPUTED)
_TEXT = {"type": "string"}


def json_schema() -> dict[str, Any]:
    options = _options(FieldSpec)
    for name in _WORDS:  # `3` and `[n, 4]` are shapes too
        word = {"type": ["string", "integer"]}
        options[name]["anyOf"] += [{"type": "integer"}, {"type": "array", "items": word}]
    for name in ("pad", "min", "max", "missing"):
        options[name]["anyOf"].append({"enum": list(NON_FINITE)})
    options["type"] = {**_ref("type"), "description": options["type"]["description"]}
    record = {
        "name": {**_TEXT, "description": "The name of the class, and in messages."},
        "ragged": {
            "description": "The dims that vary between samples: names, or each with its options.",
            "anyOf": [_ref("dims"), {"type": "array", "items": _ref("dims")}, {"type": "null"}],
        },
        "fields": {
            "description": "A type or options for each key. null drops an inherited field.",
            "type": ["object", "null"],
            "additionalProperties": {
                "anyOf": [_ref("type"), _ref("field"), _ref("record"), {"type": "null"}]
            },
        },
        "require": {
            "description": "Comparisons that each sample must meet, such as tokens <= time//320.",
            "anyOf": [_TEXT, {"type": "array", "items": _TEXT}],
        },
        "extra": {"description": "What an unknown key does.", "enum": ["forbid", "ignore"]},
        "ignore": {"description": "Keys that pass unread.", "type": "array", "items": _TEXT},
    }
    header = {
        "typedata": {"description": "The format version.", "const": FORMAT_VERSION},
        "extends": {**_TEXT, "description": "A schema file to inherit from."},
        "doc": options["doc"],
        "$schema": _TEXT,
    }
    record_options = ("optional", "default", "source", "collate", "along", "doc")
    of_records = {name: options[name] for name in record_options}
    dim = {"anyOf": [_object(_options(RaggedSpec)), {"type": "null"}]}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "typedata schema file",
        **_object(header | record, "typedata"),
        "anyOf": [{"required": ["fields"]}, {"required": ["extends"]}],
        "definitions": {
            "type": _type(),
            "field": _object(options, "type"),
            "record": _object({**record, **of_records, "type": {"const": RECORD}}, "fields"),
            "dims": {"type": ["string", "object"], "additionalProperties": dim},
        },
    }


def _options(model: type[FieldSpec | RaggedSpec]) -> dict[str, Any]:
    properties = model.model_json_schema()["properties"]
    options = {name: properties[name] for name in model.option_names()}
    for option in options.values():
        option.pop("title", None)
        for alternative in option.get("anyOf", ()):
            if "const" in alternative:
                alternative.pop("enum", None)  # pydantic 2.9 says it both ways
    return options


def _type() -> dict[str, Any]:
    names = list(dict.fromkeys([*MEMBERS, *TYPE_NAMES]))
    caseless = "|".join(map(_in_any_case, [*names, "None"]))
    return {**_TEXT, "pattern": rf"^\s*({caseless})\s*(\[.*\])?\s*(\|.*)?$", "examples": names}


def _in_any_case(name: str) -> str:
    """A pattern for `name` in any case. JSON Schema has no flag for this."""
    return re.sub("[A-Za-z]", lambda letter: f"[{letter[0].lower()}{letter[0].upper()}]", name)


def _object(properties: dict[str, Any], *required: str) -> dict[str, Any]:
    closed = {"type": "object", "properties": properties, "additionalProperties": False}
    if required:
        closed["required"] = list(required)
    return closed


def _ref(name: str) -> dict[str, str]:
    return {"$ref": f"#/definitions/{name}"}


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=2))
