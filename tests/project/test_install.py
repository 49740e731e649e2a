"""The package as a user gets it, away from this checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """A source archive, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "-o", folder, ROOT], check=True)
    return folder


@pytest.mark.parametrize(
    ("source", "has_compiler"),
    [("*.whl", False), ("*.tar.gz", True), ("git", True), ("*.tar.gz", False)],
)
def test_an_installed_copy_runs_the_demo_from_another_folder(source, has_compiler, dist, tmp_path):
    if source != "git":
        [requirement] = dist.glob(source)
    elif (ROOT / ".git").exists():
        requirement = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("needs a git checkout")
    site = tmp_path / "site"
    install = ["install", "--quiet", "--no-deps", "--no-cache-dir", "--target", site, requirement]
    compiler = {} if has_compiler else {"CC": "no-such-compiler"}
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, env=os.environ | compiler)
    shutil.copy(ROOT / "examples" / "demo.py", tmp_path)

    def run(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(site)}
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert run("-c", "import typedata; print(typedata.__file__)").startswith(str(site))
    assert (site / "typedata" / "py.typed").exists()
    assert "does not match" in run("demo.py")
    assert (site / "typedata" / "schema.json").exists() and any(site.rglob("page.css"))
    assert "infer" in run(site / "bin" / "typedata", "--help")
    has_kernel = has_compiler or source == "*.whl"
    assert ("with the C kernel" in run(site / "bin" / "typedata", "--version")) == has_kernel


def test_one_wheel_serves_every_python(dist):
    [wheel] = dist.glob("*.whl")
    assert "-cp311-abi3-" in wheel.name
