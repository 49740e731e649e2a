"""Parquet and compressed text are decoded to temporary files, which workers share."""

import datetime
import gc
import os
import signal
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from tests.collate.test_properties import assert_same
from tests.conftest import ROOT
from tests.datasets.tables.comparing import outcome
from tests.datasets.tables.test_files import ROWS, Text, written
from typedata import typed
from typedata._datasets.tables import joining, scratch
from typedata._datasets.tables.formats import parquet

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
both_kinds = pytest.mark.parametrize("name", ["rows.parquet", "rows.jsonl.gz"])

LEAVES = [
    (pa.bool_(), st.booleans()),
    (pa.int8(), st.integers(-9, 9)),
    (pa.float64(), st.floats(0, 1)),
    (pa.decimal128(5, 1), st.integers(0, 99).map(Decimal)),
    (pa.date32(), st.dates(datetime.date(2000, 1, 1))),
    (pa.binary(2), st.binary(min_size=2, max_size=2)),
    (pa.null(), st.none()),
    *((kind, st.text(max_size=3)) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    (pa.dictionary(pa.int8(), pa.string()), st.sampled_from("abcde")),
    (pa.dictionary(pa.int32(), pa.string(), ordered=True), st.sampled_from("abcde")),
]


def containers_of(inner):
    kind, values = inner[0], st.none() | inner[1]
    return st.sampled_from(
        [
            (pa.list_(kind), st.lists(values, max_size=3)),
            (pa.large_list(kind), st.lists(values, max_size=3)),
            (pa.list_(kind, 2), st.lists(values, min_size=2, max_size=2)),
            (pa.struct({"a": kind, "b": kind}), st.fixed_dictionaries({"a": values, "b": values})),
            (pa.map_(pa.int8(), kind), st.lists(st.tuples(st.just(1), values), max_size=2)),
        ]
    )


KINDS = st.sampled_from(LEAVES)
KINDS |= KINDS.flatmap(containers_of) | KINDS.flatmap(containers_of).flatmap(containers_of)


def joined(pieces):
    return list(map(joining.array_of, joining.joined(pieces, "rows")))


@pytest.mark.long
@settings(max_examples=150)
@given(KINDS, st.data())
def test_pieces_of_any_type_are_joined_as_arrow_joins_them(drawn, data):
    kind, values = drawn
    lists = data.draw(st.lists(st.lists(st.none() | values, max_size=11), min_size=1, max_size=4))
    pieces = [pa.array(each, kind)[data.draw(st.integers(0, 3)) :] for each in lists]
    try:
        pa.chunked_array(pieces).validate(full=True)
    except pa.ArrowInvalid:  # pyarrow 24 puts a code without a name behind a null struct
        reject()
    [array] = joined(pieces)
    array.validate(full=True)
    assert array.type == pieces[0].type
    assert array.to_pylist() == [value for piece in pieces for value in piece.to_pylist()]


def test_an_extension_type_is_kept():
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(24).reshape(4, 2, 3))
    assert joined([tensors[:1], tensors[1:]]) == [tensors]


def test_a_new_array_begins_where_the_type_cannot_count_on(monkeypatch):
    monkeypatch.setattr(joining, "GREATEST_OFFSET", 5)
    texts = [pa.array([{"a": ["xy"]}])] * 5
    names = pa.dictionary(pa.int8(), pa.string())
    coded = [pa.array([str(n + start) for n in range(100)], names) for start in (0, 20, 50)]
    for pieces, lengths in ((texts, [2, 2, 1]), (coded, [200, 100])):
        assert list(map(len, joined(pieces))) == lengths
        assert pa.chunked_array(joined(pieces)).to_pylist() == pa.chunked_array(pieces).to_pylist()


def test_a_loader_holds_no_decoded_parquet_in_arrows_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "WINDOW_BYTES", 1 << 18)
    ids = np.random.default_rng(0).integers(0, 50, (1000, 1000))
    table = pa.table({"ids": list(ids), "note": [f"{n:1000}" for n in range(1000)]})
    pq.write_table(table, tmp_path / "rows.parquet")
    gc.collect()
    dataset, before = typed(tmp_path, Text), pa.total_allocated_bytes()
    batch = next(iter(dataset.dataloader(1000)))
    assert np.array_equal(batch.ids, ids) and batch.note == table["note"].to_pylist()
    assert pa.total_allocated_bytes() - before < table.nbytes / 100


def test_a_region_is_written_in_whole_pages_and_begins_at_one(monkeypatch):
    monkeypatch.setattr(scratch, "HUGE_PAGE_BYTES", 1000)
    content = np.random.default_rng(0).bytes(5500)
    for size in (7, len(content)):
        writer, written_sizes = scratch.RegionWriter("rows"), []
        for piece in np.split(np.frombuffer(content[:size], np.uint8), [3, 3, 1000, 3700]):
            writer.write(piece)
            written_sizes.append(writer._file.tell())
        region = writer.finish()
        assert bytes(region.content()) == content[:size]
    assert written_sizes == [0, 0, 1000, 3000, 5000]
    assert region.start > 0 and region.start % 1000 == 0


def open_in(folder, process="self"):
    """The inodes of the files in a folder that a process holds open."""
    links = [link for link in Path(f"/proc/{process}/fd").iterdir() if link.exists()]
    return {link.stat().st_ino for link in links if os.readlink(link).startswith(str(folder))}


def open_in_the_temporary_folder(batch):
    return open_in(os.environ["TMPDIR"])


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """An empty folder that is the temporary one, here and in new processes."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    scratch._filling.clear()
    return folder


@on_linux
@pytest.mark.long
def test_workers_that_are_not_forked_share_the_files(temporary, tmp_path):
    parts = [typed(written(tmp_path, n, ROWS[:9]), Text) for n in ("rows.parquet", "rows.jsonl.gz")]
    options = {"num_workers": 1, "multiprocessing_context": "spawn"}
    loader = type(parts[0].dataloader())(
        parts[0] + parts[1], 18, batch_transform=open_in_the_temporary_folder, **options
    )
    assert list(loader) == [open_in(temporary)] != [set()]


@on_linux
@pytest.mark.parametrize("shared_bytes", [1, 1 << 20])
@both_kinds
def test_small_tables_share_a_file_which_goes_with_them(
    name, shared_bytes, temporary, tmp_path, monkeypatch
):
    monkeypatch.setattr(scratch, "SHARED_BYTES", shared_bytes)
    datasets = [typed(written(tmp_path, name, prefix=n), Text) for n in "abc"]
    assert_same(list(map(outcome, datasets)), [outcome(typed(ROWS, Text))] * 3)
    assert (len(open_in(temporary)) == 1) == (shared_bytes > 1)
    del datasets
    gc.collect()
    assert open_in(temporary) == set()


@both_kinds
def test_large_files_show_a_progress_bar(name, tmp_path, monkeypatch, capsys):
    outcome(typed(written(tmp_path, name), Text))
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(scratch, "BAR_BYTES", 1)
    outcome(typed(written(tmp_path, name), Text))
    [line] = capsys.readouterr().err.splitlines()
    assert name in line and "100%" in line


PROGRAM = """
import os, resource, signal, sys, typedata

class Row(typedata.Schema):
    note: str

def read(path):
    dataset = typedata.typed(path, Row)
    return dataset, next(iter(dataset.dataloader(2))).note[1].strip()

_, most = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, most))
for path in sys.argv[1:]:
    try:
        read(path)
    except typedata.TypedataError as error:
        print(error)
resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
datasets, notes = zip(*map(read, sys.argv[1:]))
print(*notes, flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


@on_linux
@pytest.mark.slow
def test_a_full_folder_is_named_and_a_kill_leaves_nothing(temporary, tmp_path):
    rows = [{"note": f"{number:1000}"} for number in range(2000)]
    paths = [written(tmp_path, name, rows) for name in ("rows.parquet", "rows.jsonl.gz")]
    run = subprocess.run([sys.executable, "-c", PROGRAM, *paths], cwd=ROOT, capture_output=True)
    assert (run.stderr.decode(), run.returncode) == ("", -signal.SIGKILL)
    *errors, notes = run.stdout.decode().splitlines()
    assert notes == "1 1"
    for path, error in zip(paths, errors, strict=True):
        assert error.startswith(str(path)) and f"temporary folder {temporary}: " in error
        assert "Set TMPDIR" in error
    assert list(temporary.iterdir()) == []
