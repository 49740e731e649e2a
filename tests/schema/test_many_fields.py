"""Ten times the fields cost about ten times as much to declare and to show."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

from typedata._cli import main

FORMS = {
    "tensors": "f{0}: float32[3 n]",
    "optional numbers": "f{0}: {{type: int, optional: true, min: 0}}",
    "families": "f{0}: float[_ ...]",
    "records": "f{0}: {{ragged: [n], fields: {{ids: 'int64[n]'}}}}",
    "masks": "f{0}: float32[h w] | None\n  m{0}: {{type: bool, shape: h w, mask_of: h w}}",
}


def write(folder, form, count):
    path = folder / f"{count}.yaml"
    fields = "".join(f"  {FORMS[form].format(number)}\n" for number in range(count))
    ragged = "[h, w]" if form == "masks" else "[]"
    path.write_text(f"typedata: 1\nragged: {ragged}\nfields:\n{fields}")
    return str(path)


def show(folder, form, count):
    result = CliRunner().invoke(main, ["show", write(folder, form, count)])
    assert result.exit_code == 0, result.output
    assert f"f{count - 1} " in result.output


def calls_made(function, *arguments):
    """Unlike time, this does not depend on what else the machine is doing."""
    count = 0

    def note(frame, event, argument):
        nonlocal count
        count += 1

    sys.setprofile(note)
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.long
@pytest.mark.parametrize("form", FORMS)
def test_work_grows_in_step_with_the_fields(form, tmp_path):
    show(tmp_path, form, 2)  # imports and caches
    few, many = (calls_made(show, tmp_path, form, count) for count in (12, 120))
    assert many < 11 * few


PEAK_GROWTH = r"""
import re, sys
from pathlib import Path
from typedata._cli import main

def peak_mib():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024

before = peak_mib()
main(["show", sys.argv[1]], standalone_mode=False)
print(peak_mib() - before)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_showing_the_most_fields_takes_seconds_and_little_memory(tmp_path):
    command = [sys.executable, "-c", PEAK_GROWTH, write(tmp_path, "tensors", 9_999)]
    *shown, growth = subprocess.check_output(command, text=True, timeout=90).splitlines()
    assert len(shown) > 2 * 9_999
    assert int(growth) < 150
