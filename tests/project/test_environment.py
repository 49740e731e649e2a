"""The tests have all that they need: none passes by skipping, or by checking less."""

import re
from importlib.metadata import distributions, version

import pytest
from beartype.roar import BeartypeCallHintParamViolation
from packaging.utils import canonicalize_name

from tests.conftest import ROOT
from typedata._schema.spec.dtypes import kind_of


def test_every_package_that_the_tests_use_is_installed():
    lists = [(ROOT / name).read_text() for name in ("requirements.txt", "requirements-test.txt")]
    wanted = set(map(canonicalize_name, re.findall(r"^(\S+)==", "".join(lists), re.M)))
    installed = {canonicalize_name(each.name) for each in distributions()}
    assert "torch" in wanted
    assert wanted - installed == set()


def test_annotations_are_enforced_where_beartype_is_at_its_pin():
    if f"beartype=={version('beartype')}\n" not in (ROOT / "requirements.txt").read_text():
        pytest.skip("beartype is at its lower bound")
    with pytest.raises(BeartypeCallHintParamViolation):
        kind_of(3)
