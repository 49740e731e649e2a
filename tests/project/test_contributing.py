"""Each recipe in CONTRIBUTING.md is followed, in a copy of the package."""

import re
import shutil
import subprocess
import sys
import textwrap

import pytest

from tests.conftest import ROOT

pytestmark = pytest.mark.slow


def snippets(title):
    section = (ROOT / "CONTRIBUTING.md").read_text().split(f"## {title}\n")[1].split("\n## ")[0]
    for path in re.findall(r"`(typedata/\S*/)", section):
        assert (ROOT / path).is_dir(), path
    return list(map(textwrap.dedent, re.findall(r"```py\n(.*?) *```", section, re.S)))


@pytest.fixture
def package(tmp_path):
    return shutil.copytree(ROOT / "typedata", tmp_path / "typedata")


def insert(path, before, text):
    assert before in path.read_text()
    path.write_text(path.read_text().replace(before, text + before, 1))


def printed_by(program, package):
    return subprocess.check_output([sys.executable, "-c", program], cwd=package.parent, text=True)


def test_adding_a_rule(package):
    option, rule = snippets("Adding a rule")
    insert(package / "_schema/spec/models.py", "    finite: bool", f"    {option}")
    insert(package / "_schema/declare.py", "    finite: bool", "    unit: bool\n")
    (package / "_check/rules/unit.py").write_text(rule)
    listing = "from typedata._check.rules.unit import Unit\nRULES += (Unit,)\n"
    insert(package / "_check/rules/__init__.py", "def rules_of", listing)
    program = """
from jaxtyping import Float32
from torch import Tensor
from typedata import Schema, check, field, typed
class Ray(Schema, ragged="n"):
    directions: Float32[Tensor, "n 2"] = field(unit=True)
rays = [Ray.example(), ([[0.6, 0.8]],), ([[1, 1]],)]
print(check(rays, schema=Ray))
[batch] = typed(rays, Ray).dataloader(3, on_error="skip")
print(batch.sample_indices)
"""
    printed = printed_by(program, package)
    assert "error in 1 sample: 2\n" in printed and "expected vectors of length 1" in printed
    assert printed.endswith("[0, 1]\n")


def test_adding_a_finding(package):
    [collector] = snippets("Adding a finding")
    (package / "_audit/collectors/markup.py").write_text(collector)
    listed = package / "_audit/collectors/__init__.py"
    insert(listed, "def for_check", "from typedata._audit.collectors.markup import Markup\n")
    insert(listed, "        Duplicates(),", "        Markup(),\n")
    program = """
from typedata import check
print(check([{"text": f"{n}<br>" if n % 20 == 7 else str(n)} for n in range(40)], workers=2))
"""
    assert "text: it has HTML, in 2 samples (7, 27)" in printed_by(program, package)


def test_adding_a_file_format(package):
    module, line = snippets("Adding a file format")
    (package / "_datasets/tables/formats/orc.py").write_text(module)
    insert(package / "_datasets/tables/formats/__init__.py", "    JSON_LINES,\n]", f"    {line}")
    program = """
import pathlib, pyarrow as pa, pyarrow.orc
from typedata import Schema, typed
class Row(Schema):
    x: int
pathlib.Path("data").mkdir()
for number, values in enumerate([[1, 2], [3]]):
    pa.orc.write_table(pa.table({"x": values}), f"data/{number}.orc")
print([batch.x.tolist() for batch in typed("data", Row).dataloader(3)])
"""
    assert printed_by(program, package) == "[[1, 2, 3]]\n"
