import re
from importlib.metadata import version

from tests.conftest import ROOT


def pins(name):
    return dict(re.findall(r"^(\S+)==(\S+)", (ROOT / name).read_text(), re.M))


def test_each_package_is_at_its_pin():
    wanted = pins("requirements-vision.txt")
    assert "torchvision" in wanted
    assert {name: version(name).partition("+")[0] for name in wanted} == wanted


def test_only_torch_differs_from_the_first_environment():
    first, second = (
        pins("requirements.txt") | pins("requirements-test.txt"),
        pins("requirements-vision.txt"),
    )
    assert {name for name in first.keys() & second if first[name] != second[name]} == {"torch"}
