"""`help()` and `dir()` explain the public names."""

import inspect
import pydoc
import re
import tomllib
from operator import attrgetter

import pytest

import typedata
from tests.conftest import ROOT
from tests.samples import Text
from typedata._spec.models import FieldSpec, RaggedSpec
from typedata._spec.options import COMPUTED

METHODS = ["validate", "collate", "example", "replace"]
EXPLAINED = [
    *("field", "computed", "Ragged", "Schema", "load_schema", "dump_schema", "infer_schema"),
    *(f"Schema.{method}" for method in METHODS),
]


def parameters(function):
    return list(inspect.signature(function).parameters)


@pytest.mark.parametrize("name", EXPLAINED)
def test_help_has_an_example_and_explains_every_argument(name):
    public = attrgetter(name)(typedata)
    text = inspect.getdoc(public)
    section = re.search(r"^Args:\n((?:    .*\n?)+)", text, re.M)[1]
    explained = re.findall(r"^    \**(\w+): \S", section, re.M)
    due = parameters(public)
    if public is typedata.Schema:
        due = parameters(public.__init_subclass__) + due
    assert explained == due
    assert "```python" in text


def test_signatures_spell_out_every_option_with_its_default():
    from_annotation = {"type", "shape", "optional", *COMPUTED}
    assert set(parameters(typedata.field)) == set(FieldSpec.option_names()) - from_annotation
    assert parameters(typedata.Ragged) == ["names", *RaggedSpec.option_names()]
    assert "finite: bool = True" in pydoc.render_doc(typedata.field)
    assert "lengths: bool = True" in pydoc.render_doc(typedata.Ragged)


@pytest.mark.parametrize("method", METHODS)
def test_a_schema_lists_its_methods_and_a_sample_does_not(method):
    assert method in dir(Text)
    assert method not in dir(Text.example())
    summary = inspect.getdoc(getattr(Text, method)).splitlines()[0]
    assert summary in pydoc.render_doc(Text)


def test_the_version_is_that_of_the_project():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert typedata.__version__ == project["version"]
