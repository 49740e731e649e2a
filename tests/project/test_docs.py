"""Every page's examples run, in order, as one script, and print what the page says.

A block that begins `# name.ext` is a file. A `text` block right after a `python` one is its output.
In a `console` block, each `$ typedata` line is a command, and what follows it is its output, in
which a line of `...` stands for any lines.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
SLOW = {"frameworks.md", "language-models.md", "command-line.md", "checking.md", "comparing.md"}
SLOW |= {"files.md", "README.md"}
VISION = ["vision.md"]
"""These run in tests/vision."""
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.S | re.M)
COMMAND = re.compile(r"^\$ (typedata .*)\n((?:(?!\$ ).*\n)*)", re.M)
# A page is no script with `if __name__ == "__main__":`, which a fork server's workers would need.
PRELUDE = 'import multiprocessing; multiprocessing.set_start_method("fork")\n'
SEPARATOR = "--- end of block ---\n"


def runnable():
    for page in PAGES:
        if page.name not in VISION and re.search("^```(python|console)", page.read_text(), re.M):
            yield pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.name in SLOW))


def pattern_of(shown):
    return "(?:.*\n)*".join(map(re.escape, re.split(r"^\.\.\.\n", shown, flags=re.M)))


@pytest.mark.long
@pytest.mark.parametrize("page", list(runnable()))
def test_examples_run_and_print_what_the_page_says(page, tmp_path):
    run_page(page, tmp_path)


def run_page(page, tmp_path):
    for folder in ("schemas", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    text, script, due, commands, python_end = page.read_text(), [], [], [], 0
    for block in BLOCK.finditer(text):
        language, body = block.groups()
        if file := re.match(r"# ([\w./-]+\.(?:py|yaml))\n", body):
            (tmp_path / file[1]).parent.mkdir(exist_ok=True)
            (tmp_path / file[1]).write_text(body)
        elif language == "python":
            script.append(f"{body}\nprint(end={SEPARATOR!r})\n")
            due.append(None)
            python_end = block.end()
        elif language == "text" and python_end and not text[python_end : block.start()].strip():
            due[-1] = body
        elif language == "console":
            commands += COMMAND.findall(body)
    assert script or commands

    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "COLUMNS": "100"}
    options = {"cwd": tmp_path, "env": environment, "capture_output": True}
    if script:
        (tmp_path / "page.py").write_text("".join([PRELUDE, *script]))
        run = subprocess.run([sys.executable, "page.py"], text=True, **options)
        assert run.returncode == 0, run.stderr
        for printed, expected in zip(run.stdout.split(SEPARATOR)[:-1], due, strict=True):
            assert expected is None or printed == expected
    for command, shown in commands:
        run = subprocess.run(command, shell=True, text=True, **options)
        assert run.returncode in (0, 1), run.stderr
        assert "Traceback" not in run.stderr
        printed = re.sub(r"\n+\Z", "\n", run.stdout + run.stderr)
        assert re.fullmatch(pattern_of(shown), printed), f"$ {command}\n{printed}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())
    ):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
