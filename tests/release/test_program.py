"""A program written against release 0.1.0 prints what it printed then."""

import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("program.py")


@pytest.mark.long
def test_the_program_prints_what_it_printed_under_the_release():
    run = subprocess.run([sys.executable, PROGRAM], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert run.stdout == PROGRAM.with_suffix(".txt").read_text()
