"""Runs mypy and pyright on a user's program."""

import json
import os
import re
import subprocess
import sys

from tests.conftest import ROOT

CHECKERS = {
    "mypy": [
        "--strict",
        "--follow-imports=silent",
        f"--cache-dir={ROOT / '.mypy_cache/programs'}",
    ],
    "pyright": ["--pythonpath", sys.executable],
}


def assert_refuses(checker, folder, program, *modules):
    """Assert that the errors are on just those lines of `program` that end with `# refused`."""
    (folder / "program.py").write_text(program)
    (folder / "pyrightconfig.json").write_text(json.dumps({"extraPaths": [str(ROOT)]}))
    output = subprocess.run(
        [sys.executable, "-m", checker, *CHECKERS[checker], "program.py", *modules],
        cwd=folder,
        # Or pyright's launcher would ask PyPI for a newer version.
        env={**os.environ, "MYPYPATH": str(ROOT), "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"},
        capture_output=True,
        text=True,
    ).stdout
    errors = set(re.findall(r"(\w+)\.py:(\d+)(?::|:\d+ -) error", output))
    lines = enumerate(program.splitlines(), 1)
    marked = {("program", str(number)) for number, line in lines if line.endswith("# refused")}
    assert errors == marked, re.sub(r".*: note: .*\n", "", output)
