"""The commands: what they print, where, and with which status."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from click.testing import CliRunner
from ruamel.yaml import YAML

from tests.conftest import ROOT
from tests.declaring import ALL_SCHEMAS, READY_SCHEMAS
from typedata import load_schema
from typedata._cli import main

NUMBER = "typedata: 1\nfields:\n  value: {type: int, min: 0}\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    # It would change malloc for the rest of the test run.
    monkeypatch.setattr("typedata._batch.memory.libc.keep_freed_memory", lambda: None)
    Path("number.yaml").write_text(NUMBER)
    yield
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


def write(path, source):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(textwrap.dedent(source))


def run(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def start(line, **environment):
    return subprocess.Popen(
        [sys.executable, "-m", "typedata", *shlex.split(line)],
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def test_two_commands_lead_from_a_dataset_to_its_bad_samples():
    write(
        "data.py", "from tests.planted import Scenes\ntrain = Scenes(200, {7: 'rank', 90: 'nan'})"
    )
    inferred = run("infer data.py:train --name Scene")
    assert inferred.exit_code == 0
    assert inferred.stderr.splitlines() == [
        "outlier: labels: rank 0, not 1, in 1 sample: 7",
        "outlier: embedding: NaN or inf, in 1 sample: 90",
    ]
    write("scene.yaml", inferred.stdout)
    checked = run("check data.py:train --schema scene.yaml --report report.html")
    assert checked.exit_code == 1
    assert "Scenes[7] does not match Scene" in checked.stdout
    assert "one value for 5" in checked.stdout
    assert checked.stdout.endswith("2 of 200 samples are bad\n")
    assert "Scenes[90]" in Path("report.html").read_text("utf-8")


def test_one_command_is_enough_and_infer_adopts_the_same_guesses():
    write("boxes.py", "from tests.planted import Scenes\ntrain = Scenes(99, {7: 'box area'})")
    checked = run("check boxes.py:train")
    assert checked.exit_code == 1 and "No schema was given" in checked.stdout
    assert "Scenes[7]" in checked.stdout and "rests on a guess" in checked.stdout
    write("scene.yaml", run("infer boxes.py:train --adopt").stdout)
    found = json.loads(run("check boxes.py:train --schema scene.yaml --json").stdout)
    assert [error["index"] for error in found["errors"]] == [7]


def test_compare_fails_only_on_a_leak():
    for name, values in [("a", range(50)), ("b", range(49, 99)), ("c", range(50, 99))]:
        write(f"{name}.jsonl", "\n".join(json.dumps({"x": x, "y": x // 60}) for x in values))
    leaking = run("compare a.jsonl b.jsonl --on x --json --report page.html")
    assert leaking.exit_code == 1 and "A[49] and B[0]" in Path("page.html").read_text("utf-8")
    assert json.loads(leaking.stdout)["leaks"] == [{"field": None, "a": [49], "b": [0]}]
    shifted = run("compare a.jsonl c.jsonl")
    assert shifted.exit_code == 0 and "warning: values" in shifted.stdout
    assert run("compare a.jsonl c.jsonl --key y").exit_code == 1
    assert run("compare a.jsonl c.jsonl --key z").exit_code == 2


def test_json_lists_every_bad_sample():
    write("data.py", "rows = [{'value': -i} for i in range(300)]")
    result = run("check data.py:rows --schema number.yaml --json --workers 2")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["ok"], report["samples"]) == (1, False, 300)
    assert [(e["index"], e["field"]) for e in report["errors"]] == [
        (i, "value") for i in range(1, 300)
    ]
    assert "at least 0, got -1" in report["errors"][0]["message"]


def test_an_empty_dataset_is_not_ok():
    write("data.py", "rows = []")
    result = run("check data.py:rows --schema number.yaml --json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["errors"], report["warnings"][0]["kind"]) == (1, [], "empty")


@pytest.mark.parametrize(
    "target",
    [
        "pack/data.py:rows",
        "pack.data:rows",
        "pack.data:make",
        "pack.data:Rows",
        "pack.data:Rows.stream",
        "pack.data:loader",
        "random.py:rows",
    ],
)
def test_a_target_is_a_dataset_or_makes_one(target):
    write("random.py", "rows = [{'value': 1}]")
    write("pack/__init__.py", "ONE = 1")
    write(
        "pack/data.py",
        """
        import argparse
        from torch.utils.data import DataLoader
        from . import ONE

        argparse.ArgumentParser().parse_args()
        rows = [{"value": ONE}]
        loader = DataLoader(rows)
        make = lambda: rows

        class Rows:
            def __len__(self): return 1
            def __getitem__(self, i): return rows[i]
            def stream(): yield from rows
        """,
    )
    result = run(f"check {target} --schema number.yaml")
    assert result.exit_code == 0 and "no errors in 1 sample\n" in result.stdout


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("check", "Missing argument"),
        ("chek data.py:rows", "No such command"),
        ("check data.py:rows --workers -1", "--workers"),
        ("check data.py", "file.py:name"),
        ("check gone.py:rows", "gone.py: no such file"),
        ("check gone:rows", "No module named 'gone'"),
        ("check data.py:rosw", "Did you mean 'rows'?"),
        ("check data.py:count", "Expected a dataset"),
        ("check data.py:needs_root", "missing 1 required positional argument"),
        ("check data.py:Sizeless --schema number.yaml", "data.py:6"),
        ("check data.py:rows --schema gone.yaml", "gone.yaml: cannot read it"),
        ("check data.py:rows --schema number.yaml --report gone/r.html", "its folder"),
        ("check broken.py:rows", "broken.py:2: import not_installed"),
        ("infer exits.py:rows", "SystemExit"),
        ("infer unparsed.py:rows", "unparsed.py, line 1"),
        ("check data.py:rows --schema bad.yaml", "bad.yaml:3:"),
        ("show number.yaml bad.yaml", "bad.yaml:3:"),
        ("diff number.yaml bad.yaml", "bad.yaml:3:"),
        ("codegen bad.yaml", "bad.yaml:3:"),
    ],
)
def test_what_cannot_run_gives_a_short_message_and_status_2(line, words):
    write(
        "data.py",
        """\
        rows, count = [{"value": 1}], 3
        def needs_root(root): ...

        class Sizeless:
            def __getitem__(self, i): ...
            def __len__(self): return self.size
        """,
    )
    write("broken.py", "import os\nimport not_installed")
    write("exits.py", "raise SystemExit(0)")
    write("unparsed.py", "def")
    write("bad.yaml", NUMBER.replace("min", "mni"))
    result = run(line)
    assert result.exit_code == 2 and words in result.stderr
    assert len(result.stderr.splitlines()) <= 5 and str(ROOT / "typedata") not in result.stderr


def test_text_from_data_cannot_steer_the_terminal(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    text = "[/bold][link=x]:smile:\x1b]0;title\x07"
    write("data.py", f"rows = [{{'value': {text!r}, {text!r}: 1}}] * 2 + [{{'value': 1}}]")
    write("odd.json", json.dumps({"typedata": 1, "fields": {text: {"type": "int", "doc": text}}}))
    for line in (
        "check data.py:rows --schema number.yaml",
        "show odd.json",
        "diff odd.json number.yaml",
    ):
        output = run(line).output
        assert "[/bold][link=x]:smile:" in output and "\x1b]" not in output and "\x07" not in output


def test_a_name_that_the_terminal_cannot_encode_is_escaped():
    Path("odd.yaml").write_text(NUMBER.replace("value", "größe"), "utf-8")
    result = CliRunner(charset="ascii").invoke(main, ["show", "odd.yaml"])
    assert result.exit_code == 0 and r"gr\xf6\xdfe" in result.stdout


def test_diff_fails_only_on_a_breaking_change():
    write("wider.yaml", NUMBER.replace("0", "-1"))
    assert run("diff number.yaml number.yaml").stdout == "No changes\n"
    assert run("diff number.yaml wider.yaml").exit_code == 0
    narrower = run("diff wider.yaml number.yaml")
    assert narrower.exit_code == 1 and "min: -1 -> 0  breaks data" in narrower.stdout


@pytest.mark.parametrize("path", READY_SCHEMAS, ids=lambda path: path.name)
def test_show_predicts_the_batch(path):
    def flat(batch, prefix=""):
        for key, value in batch.items():
            yield prefix + key, value
            if hasattr(value, "keys"):
                yield from flat(value, f"{prefix}{key}.")

    schema = load_schema(path)
    batch = dict(flat(schema.collate([schema.example()] * 3)))
    [layout] = json.loads(run(f"show --json {shlex.quote(str(path))}").stdout).values()
    assert list(layout["batch"]) == list(batch)
    for key, value in batch.items():
        name, _, shape = layout["batch"][key]["type"][:-1].partition("[")
        if isinstance(value, torch.Tensor):
            assert (f"torch.{name}", len(shape.split())) == (str(value.dtype), value.ndim)
            assert not shape.startswith("batch") or len(value) == 3
        elif isinstance(value, int):
            assert layout["batch"][key]["type"] == "int"
        else:
            assert name == ("list" if isinstance(value, list) else "Batch")


def test_the_pre_commit_hook_is_silent_until_a_file_is_bad():
    [hook] = YAML(typ="safe").load(ROOT / ".pre-commit-hooks.yaml")
    command = hook["entry"].removeprefix("typedata ")
    passed = run(f"{command} {shlex.join(map(str, ALL_SCHEMAS))}")
    assert (passed.exit_code, passed.output) == (0, "")
    write("a.yaml", "fields:")
    write("b.yaml", NUMBER + "  value: int")
    failed = run(f"{command} a.yaml number.yaml b.yaml")
    assert failed.exit_code == 2 and "a.yaml:1:" in failed.stderr and "b.yaml:4:" in failed.stderr


def test_codegen_prints_a_module():
    assert "class NumberBatch(Batch[Number]):" in run("codegen number.yaml").stdout


@pytest.mark.long
def test_importing_the_library_loads_nothing_of_the_command_line():
    code = "import sys, typedata; print({'click', 'rich', 'PIL'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


CHATTY = """
    import os, sys, time
    print("importing")

    class Rows:
        def __len__(self): return 400
        def __getitem__(self, i):
            os.write(1, f"rank {os.environ.get('RANK')} reads {i}\\n".encode())
            if i == 300 and "STALL" in os.environ:
                time.sleep(60)
            return {"value": -1 if i in (6, 7, 399) else i}
"""


@pytest.mark.long
def test_ctrl_c_prints_what_was_found_and_prints_stay_out_of_the_json():
    write("data.py", CHATTY)
    with start("check data.py:Rows --schema number.yaml --workers 1 --json", STALL="1") as process:
        next(line for line in process.stderr if line.endswith("reads 300\n"))
        os.killpg(process.pid, signal.SIGINT)
        output, errors = process.communicate(timeout=30)
    report = json.loads(output)
    assert (process.returncode, report["interrupted"], report["ok"]) == (130, True, False)
    assert [error["index"] for error in report["errors"]] == [6, 7]
    assert "Traceback" not in errors


@pytest.mark.slow
def test_spawned_workers_import_the_target_and_keep_off_stdout():
    spawning = """
    import multiprocessing
    multiprocessing.set_start_method("spawn", force=True)
    """
    write("data.py", CHATTY + spawning)
    with start("check data.py:Rows --schema number.yaml --workers 2 --json") as process:
        output, errors = process.communicate(timeout=120)
    assert [error["index"] for error in json.loads(output)["errors"]] == [6, 7, 399]
    assert errors.count("importing") == 3


@pytest.mark.slow
def test_ranks_share_the_scan_and_rank_0_reports():
    write("data.py", CHATTY)
    # As torchrun's agent does, we host the store, but on a socket that listens on loopback only.
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = dist.TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach())
    ranks = [
        start(
            "check data.py:Rows --schema number.yaml --workers 1 --json",
            RANK=str(rank),
            WORLD_SIZE="2",
            MASTER_ADDR="127.0.0.1",
            MASTER_PORT=str(store.port),
            TORCHELASTIC_USE_AGENT_STORE="True",
            GLOO_SOCKET_IFNAME="lo" if sys.platform == "linux" else "lo0",
        )
        for rank in range(2)
    ]
    try:
        (output, reads), (silence, more_reads) = (each.communicate(timeout=120) for each in ranks)
    finally:
        for each in ranks:
            each.kill()
    report = json.loads(output)
    assert ([each.returncode for each in ranks], silence) == ([1, 0], "")
    assert (report["samples"], [e["index"] for e in report["errors"]]) == (400, [6, 7, 399])
    assert "reads 6\n" in reads and "reads 7\n" not in reads
    assert "reads 7\n" in more_reads and "reads 6\n" not in more_reads


SLIPS = """
    from typedata import Schema

    splits = {"train": [{"value": 1}], "values": [{"value": 1}]}

    class Number(Schema):
        value: int

    def make(root): ...
    def broken(): return len(1)
    """


@pytest.mark.parametrize("key", ["train", "values"])
def test_a_dot_chooses_a_split(key):
    write("data.py", SLIPS)
    assert run(f"check data.py:splits.{key} --schema number.yaml").exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("data.py:splits", "Choose one: data.py:splits.train"),
        ("data.py:splits.trian", "Did you mean 'train'?"),
        ("data.py:splits[train]", "A key follows a dot"),
        ("data.py:make", "a function that takes no arguments"),
        ("data.py:make(1)", "a function that takes no arguments"),
        ("data.py:broken", "return len(1)"),
        ("data.py:Number", "Number is a schema"),
        ("data.py:splits.train --schema data.py:Number", "typed(dataset, MySchema)"),
    ],
)
def test_a_slip_in_the_target_gets_its_remedy(arguments, advice):
    write("data.py", SLIPS)
    result = run(f"check {arguments}")
    assert result.exit_code == 2 and advice in result.stderr


def test_a_table_that_is_too_wide_wraps_inside_its_column():
    write("long.yaml", f"typedata: 1\nfields:\n  value: {{type: int, doc: {'word ' * 60}}}\n")
    lines = run("show long.yaml").stdout.splitlines()
    wrapped = [line for line in lines if "word" in line]
    assert [line.index("word") for line in wrapped] == [14, 14, 14]
    assert "".join(wrapped).count("word") == 60
    assert max(map(len, lines)) <= 160


def test_a_data_file_is_inferred_checked_and_saved():
    write("data/rows.jsonl", "".join(f'{{"value": {value}}}\n' for value in (1, -2, 3)))
    assert "value: int" in run("infer data").stdout
    checked = run("check 'data/*.jsonl' --schema number.yaml")
    assert checked.exit_code == 1 and "(rows.jsonl, line 2) does not match" in checked.stdout
    refused = run("save data/rows.jsonl saved --schema number.yaml")
    assert refused.exit_code == 1 and "--on-error skip" in refused.stderr
    saved = run("save data/rows.jsonl saved --schema number.yaml --on-error skip --workers 1")
    assert (saved.exit_code, saved.stdout) == (0, "Saved 2 samples in saved\n")
    assert run("check saved").stdout.endswith("no errors in 2 samples\n")
    assert run("save saved saved").exit_code == 2
    assert run("save saved saved --overwrite").exit_code == 0


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("check rows.parquet", "rows.parquet does not exist"),
        ("save rows.jsonl saved", "rows.jsonl has no schema"),
        ("infer rows.csv", "pandas.read_csv('rows.csv')"),
    ],
)
def test_a_data_file_that_cannot_serve_is_named(line, words):
    write("rows.jsonl", '{"value": 1}')
    write("rows.csv", "value\n1")
    result = run(line)
    assert result.exit_code == 2 and words in result.stderr


def test_a_target_may_be_a_dict_of_columns():
    write("data.py", "import numpy as np\ncolumns = {'value': np.array([1, -1])}")
    assert "1 of 2 samples is bad" in run("check data.py:columns --schema number.yaml").stdout


def test_a_missing_folder_is_called_missing():
    result = run("check saved")
    assert result.exit_code == 2
    assert "saved does not exist" in result.output
