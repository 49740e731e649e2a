"""URLs, on fsspec's file system in memory and on a web server on loopback."""

import functools
import http.server
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import fsspec
import pytest
from click.testing import CliRunner

from tests.collate.test_properties import assert_same
from tests.conftest import ROOT
from tests.datasets.tables.comparing import outcome
from tests.datasets.tables.test_files import ROWS, Text, written
from tests.datasets.tables.test_scratch import temporary  # noqa: F401
from tests.declaring import schema
from typedata import TypedataError, check, save_dataset, typed
from typedata._cli import main


class Handler(http.server.SimpleHTTPRequestHandler):
    """Serves a folder. It forbids a file called `secret`, and breaks off one called `cut`."""

    def send_head(self):
        if "secret" in self.path:
            return self.send_error(403)
        return super().send_head()

    def copyfile(self, source, output):
        self.server.sent.append(self.path)
        output.write(source.read(20 if "cut" in self.path else -1))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path):
    (tmp_path / "data").mkdir()
    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        server.url, server.sent = f"http://127.0.0.1:{server.server_port}/data", []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(params=["memory", "http"])
def publish(request, server, tmp_path):
    """A function that gives the URL of the folder `data`, as it is by then."""
    memory, bucket = fsspec.filesystem("memory"), f"/{tmp_path.name}"

    def url():
        if request.param == "http":
            return server.url
        memory.put(f"{tmp_path}/data/", f"{bucket}/data", recursive=True)
        return f"memory:/{bucket}/data"

    yield url
    if memory.exists(bucket):
        memory.rm(bucket, recursive=True)


@pytest.mark.parametrize("name", ["rows.parquet", "rows.arrow", "rows.jsonl.gz"])
def test_a_file_a_folder_and_a_glob(name, publish, tmp_path):
    written(tmp_path / "data", name, ROWS[:9], "0-")
    written(tmp_path / "data", name, ROWS[9:], "1-")
    url = publish()
    for end, rows in ((f"/1-{name}", ROWS[9:]), ("/", ROWS), ("/0*", ROWS[:9])):
        assert_same(outcome(typed(url + end, Text)), outcome(typed(rows, Text)))


def test_partitions_and_splits(publish, tmp_path):
    for number, folder in enumerate(["train/day=1", "train/day=2", "test/day=3"]):
        (tmp_path / "data" / folder).mkdir(parents=True)
        written(tmp_path / "data" / folder, "rows.parquet", ROWS[: number + 1], "my ")
    train = typed(f"{publish()}/", schema(day=int, note=str, ids=list[int]), split="train")
    assert [row.day for row in train] == [1, 2, 2]


def test_a_saved_dataset(publish, tmp_path):
    save_dataset(typed(ROWS[:9], Text), tmp_path / "data" / "saved")
    assert [row.note for row in typed(f"{publish()}/saved/")] == [row["note"] for row in ROWS[:9]]


def test_check_and_the_command_line(publish, tmp_path):
    written(tmp_path / "data", "rows.jsonl")
    url = f"{publish()}/rows.jsonl"
    [error] = check(url, schema=Text).errors
    assert str(error).startswith("rows.jsonl[17] (rows.jsonl, line 18)")
    assert "note" in CliRunner().invoke(main, ["infer", url]).stdout


def test_refusals_name_the_url(publish, tmp_path):
    for name in ("a.csv", "a.parquet", "table/_delta_log/0.json", "table/day=1/a.parquet"):
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / name).write_text("a,b\n" * 9)
    url = publish()
    for end, words in {
        "/b.parquet": f"^{url}/b.parquet does not exist",
        "/b*.parquet": "matches no file",
        "/a.csv": rf"pandas.read_csv\('{url}/a.csv'\)",
        "/a.parquet": f"^{url}/a.parquet cannot be read as Parquet",
        "/table/": f"^{url}/table is a Delta table",
        "/table/day=1/*.parquet": f"^{url}/table is a Delta table",
    }.items():
        with pytest.raises(TypedataError, match=words):
            typed(url + end, Text)


def test_what_fsspec_cannot_open():
    with pytest.raises(TypedataError, match=r"nosuch://a/b\.parquet cannot be read.*not known"):
        typed("nosuch://a/b.parquet", Text)
    with pytest.raises(TypedataError, match="Pass it as a string"):
        typed(Path("memory://a/b.parquet"), Text)


def test_a_local_url_is_read_in_place(tmp_path):
    path = written(tmp_path, "rows.jsonl")
    assert Path(typed(f"file://{path}", Text).dataset) == path


def test_a_download_that_fails_is_named_without_its_token(server, tmp_path):
    for name, cause in (("cut.jsonl", "ContentLength|not completed"), ("secret.jsonl", "403")):
        written(tmp_path / "data", "rows.jsonl").rename(tmp_path / "data" / name)
        with pytest.raises(TypedataError, match=f"{name} cannot be read: .*({cause})") as raised:
            typed(f"{server.url}/{name}?token=t0ken%3D", Text)
        assert "t0ken" not in str(raised.value)


def test_a_list_of_files_may_link_to_itself(server, tmp_path):
    written(tmp_path / "data", "rows.jsonl")
    links = '<a href="?C=N;O=D">Name</a> <a href="../">Up</a> <a href="rows.jsonl">rows.jsonl</a>'
    (tmp_path / "data" / "index.html").write_text(links)
    assert len(typed(f"{server.url}/", Text)) == len(ROWS)


def test_it_is_downloaded_again_only_once_it_has_changed(server, tmp_path):
    url = f"{server.url}/rows.jsonl?token=1"
    written(tmp_path / "data", "rows.jsonl")
    first, _ = typed(url, Text), typed(url, Text)
    assert len(server.sent) == 1
    written(tmp_path / "data", "rows.jsonl", ROWS[:2])
    assert (len(typed(url, Text)), first[29].note) == (2, "é29")


PROGRAM = """
import os, signal, sys, tempfile, typedata
print(len(typedata.check(sys.argv[1]).errors), len(os.listdir(tempfile.gettempdir())), flush=True)
os.killpg(0, signal.SIGKILL)
"""


@pytest.mark.slow
def test_a_kill_leaves_no_download_behind(server, temporary, tmp_path):  # noqa: F811
    written(tmp_path / "data", "rows.parquet")
    command = [sys.executable, "-c", PROGRAM, f"{server.url}/rows.parquet"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, start_new_session=True)
    assert (run.returncode, run.stdout.split()) == (-signal.SIGKILL, [b"0", b"1"])
    deadline = time.monotonic() + 30
    while any(temporary.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert list(temporary.iterdir()) == []
