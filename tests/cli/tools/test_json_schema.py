"""The shipped JSON Schema is current, and agrees with `load_schema` on what editors can see."""

import json
from importlib import resources

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from tests.conftest import ROOT
from typedata import SchemaError, dump_schema, load_schema
from typedata._cli.tools.json_schema import json_schema

SHIPPED = json.loads(resources.files("typedata").joinpath("schema.json").read_bytes())
FILES = sorted(ROOT.glob("schemas/*.yaml"))


def is_valid(text):
    return Draft7Validator(SHIPPED).is_valid(YAML(typ="safe", pure=True).load(text))


def test_the_shipped_file_is_current():
    Draft7Validator.check_schema(SHIPPED)
    assert json_schema() == SHIPPED, (
        "python -m typedata._cli.tools.json_schema > typedata/schema.json"
    )


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_ready_schemas_are_valid_as_written_and_as_dumped(path):
    assert is_valid(path.read_bytes())
    assert is_valid(dump_schema(load_schema(path)))


@pytest.mark.parametrize(
    "text",
    [
        "fields: {x: {type: Float32, shape: [n, 4], pad: NaN}}\nragged: n",
        "fields: {x: {type: int, shape: 3}, y: 'int | None', z: 'dict[str, Any]'}",
        "fields: {x: 'int8[a b]'}\nragged: [a, {b: {pad_to: [8, 16]}}]",
        "fields: {x: {optional: true, collate: list, fields: {y: str}}}",
        "fields: {x: {along: n, fields: {y: str}}, z: 'list[uint8[3 _ _]] | None'}",
    ],
)
def test_other_spellings_are_valid(tmp_path, text):
    (tmp_path / "s.yaml").write_text(text := f"typedata: 1\n{text}")
    assert load_schema(tmp_path / "s.yaml") and is_valid(text)


@pytest.mark.parametrize(
    "text",
    [
        "fields: {x: int}",
        "typedata: 2\nfields: {x: int}",
        "typedata: 1",
        "typedata: 1\nfeilds: {x: int}",
        "typedata: 1\nfields: [x]",
        "typedata: 1\nfields: {x: 3}",
        "typedata: 1\nfields: {x: 'flaot32[3]'}",
        "typedata: 1\nfields: {x: {shape: n}}",
        "typedata: 1\nfields: {x: {type: int, clases: 3}}",
        "typedata: 1\nfields: {x: {type: int, classes: 0}}",
        "typedata: 1\nfields: {x: {type: int, optional: yes}}",
        "typedata: 1\nfields: {x: {type: float32, shape: 4, boxes: xyhw}}",
        "typedata: 1\nfields: {x: {fields: {y: {type: int, max: big}}}}",
        "typedata: 1\nfields: {x: 'int8[n]'}\nragged: {n: {padding_side: top}}",
        "typedata: 1\nfields: {x: 'int8[n]'}\nragged: {n: {maxlength: 3}}",
    ],
)
def test_typical_slips_are_refused_by_both(tmp_path, text):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(SchemaError):
        load_schema(tmp_path / "s.yaml")
    assert not is_valid(text)
