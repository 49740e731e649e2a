"""The package as a user gets it, away from this checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo_from_another_folder(source, tmp_path):
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "-o", tmp_path / "dist", ROOT], check=True)
        [requirement] = (tmp_path / "dist").glob("*.whl")
    elif (ROOT / ".git").exists():
        requirement = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("needs a git checkout")
    site = tmp_path / "site"
    install = ["install", "--quiet", "--no-deps", "--target", site, requirement]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    shutil.copy(ROOT / "examples" / "demo.py", tmp_path)

    def run(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(site)}
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert run("-c", "import typedata; print(typedata.__file__)").startswith(str(site))
    assert (site / "typedata" / "py.typed").exists()
    assert "does not match" in run("demo.py")
    assert "infer" in run(site / "bin" / "typedata", "--help")
