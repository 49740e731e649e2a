"""No test passes by skipping for want of a package."""

import re
from importlib.metadata import distributions

from packaging.utils import canonicalize_name

from tests.conftest import ROOT


def test_every_package_that_the_tests_use_is_installed():
    lists = [(ROOT / name).read_text() for name in ("requirements.txt", "requirements-test.txt")]
    wanted = set(map(canonicalize_name, re.findall(r"^(\S+)==", "".join(lists), re.M)))
    installed = {canonicalize_name(each.name) for each in distributions()}
    assert "torch" in wanted
    assert wanted - installed == set()
