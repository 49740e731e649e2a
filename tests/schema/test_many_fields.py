"""Ten times the fields cost about ten times as much to declare and to show."""

import sys
import tracemalloc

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


def show(folder, form, count):
    path = folder / f"{count}.yaml"
    fields = "".join(f"  {FORMS[form].format(number)}\n" for number in range(count))
    ragged = "[h, w]" if form == "masks" else "[]"
    path.write_text(f"typedata: 1\nragged: {ragged}\nfields:\n{fields}")
    result = CliRunner().invoke(main, ["show", str(path)])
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


@pytest.mark.parametrize("form", FORMS)
def test_work_grows_in_step_with_the_fields(form, tmp_path):
    show(tmp_path, form, 2)  # imports and caches
    few, many = (calls_made(show, tmp_path, form, count) for count in (30, 300))
    assert many < 11 * few


@pytest.mark.slow
def test_showing_the_most_fields_takes_little_memory(tmp_path):
    tracemalloc.start()
    try:
        show(tmp_path, "tensors", 9_999)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 150 * 2**20
