"""Data files: Parquet, Arrow and JSON Lines, as they are found."""

import codecs
import json
import os
import pickle
import re
import subprocess
import sys

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from jaxtyping import Int64
from torch import Tensor
from torch.utils.data import ConcatDataset

from tests.collate.test_properties import assert_same
from tests.conftest import ROOT
from tests.datasets.tables.comparing import assert_alike, audit, outcome
from tests.declaring import schema
from typedata import (
    SampleError,
    Schema,
    TypedataError,
    check,
    field,
    infer_schema,
    save_dataset,
    typed,
)
from typedata._audit import scanner
from typedata._datasets.tables.formats import json_lines, parquet


class Text(Schema, ragged="n"):
    ids: Int64[Tensor, "n"] = field(classes=50)
    note: str


ROWS = [{"ids": [i] * (i % 4), "note": f"é{i}"} for i in range(30)]
ROWS[17] = {"ids": [99], "note": "bad"}


def write_arrow(rows, path, opener=pa.ipc.new_file, **options):
    table = pa.Table.from_pylist(rows)
    with opener(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, 4)


def write_lines(rows, path):
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")


def write_packed(rows, path):
    with pa.output_stream(path) as file:
        file.write("".join(json.dumps(row) + "\n" for row in rows).encode())


def write_parquet(rows, path):
    pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=7)


WRITERS = {
    "rows.parquet": write_parquet,
    "filtered.PARQUET": lambda rows, path: pd.DataFrame(rows, [9] * len(rows)).to_parquet(path),
    "rows.arrow": write_arrow,
    "stream.arrow": lambda rows, path: write_arrow(rows, path, pa.ipc.new_stream),
    "packed.feather": lambda rows, path: write_arrow(rows, path, compression="zstd"),
    "polars.arrow": lambda rows, path: pl.DataFrame(rows).write_ipc(path),
    "rows.jsonl": write_lines,
    "rows.jsonl.gz": write_packed,
}
every_kind = pytest.mark.parametrize("name", WRITERS)


def written(folder, name, rows=ROWS, prefix=""):
    WRITERS[name](rows, folder / f"{prefix}{name}")
    return folder / f"{prefix}{name}"


@pytest.mark.long
@every_kind
def test_a_file_is_the_list_of_its_rows(name, tmp_path):
    dataset = typed(str(written(tmp_path, name)), Text)
    assert_alike(dataset, typed(ROWS, Text), shuffle=True, seed=0)
    assert_same(outcome(pickle.loads(pickle.dumps(dataset))), outcome(dataset, num_workers=1))


@pytest.mark.long
@every_kind
@pytest.mark.parametrize("pattern", ["", "*-*"])
def test_so_is_a_folder_or_a_glob_and_errors_name_the_file(name, pattern, tmp_path):
    for number in range(3):
        written(tmp_path, name, ROWS[10 * number : 10 * number + 10], f"{number}-")
    (tmp_path / "_SUCCESS").touch()
    dataset = typed(tmp_path / pattern, Text)
    assert_alike(dataset, typed(ROWS, Text))
    place = "line 8" if "jsonl" in name else "row 7"
    named = re.escape(f"[17] (1-{name}, {place}) does not match Text")
    assert re.search(named, str(check(dataset).errors[0]))
    for reads in (dataset.dataloader(4), dataset, typed(ConcatDataset([dataset] * 2), Text)):
        with pytest.raises(SampleError, match=named):
            list(reads)
    with pytest.raises(SampleError, match=named):
        list(type(dataset.dataloader())(ConcatDataset([dataset] * 2), 50))


@every_kind
def test_check_and_infer_take_a_path(name, tmp_path):
    path = written(tmp_path, name)
    assert [error.index for error in check(path, 1, schema=Text).errors] == [17]
    assert list(infer_schema(path).__spec__.fields) == ["ids", "note"]


def test_a_folder_that_datasets_saved(tmp_path):
    table = datasets.Dataset.from_list(ROWS)
    datasets.DatasetDict(train=table, rest=table).save_to_disk(
        tmp_path, num_shards={"train": 3, "rest": 1}
    )
    assert_alike(typed(tmp_path / "train", Text), typed(ROWS, Text))
    assert len(typed(tmp_path, Text, split="rest")) == len(ROWS)
    with pytest.raises(TypedataError, match=r"several splits\. Choose one .*: rest, train"):
        typed(tmp_path, Text)
    next((tmp_path / "train").glob("*.arrow")).unlink()
    with pytest.raises(TypedataError, match=r"train cannot be opened.*\.arrow"):
        typed(tmp_path / "train", Text)


class TestRefusals:
    @every_kind
    def test_missing_and_empty(self, name, tmp_path):
        with pytest.raises(TypedataError, match=f"{name} does not exist"):
            typed(tmp_path / name, Text)
        (tmp_path / name).touch()
        with pytest.raises(TypedataError, match=f"{name} is empty"):
            typed(tmp_path / name, Text)

    @pytest.mark.long
    @pytest.mark.parametrize("name", [name for name in WRITERS if "jsonl" not in name])
    def test_cut_anywhere(self, name, tmp_path):
        path = written(tmp_path, name)
        whole = path.read_bytes()
        for size in [*range(1, len(whole), 97), len(whole) - 8]:
            path.write_bytes(whole[:size])
            with pytest.raises(TypedataError, match=f"{name} cannot be read as .* cut short"):
                typed(path, Text)

    @pytest.mark.parametrize(
        ("name", "content", "message"),
        [
            ("a.csv", b"a,b", r"is CSV.*pandas\.read_csv\('.*a\.csv'\)"),
            ("a.tsv.gz", b"?", r"pandas\.read_csv\(.*sep='\\t'\)"),
            ("a.jsonl.xz", b"?", "is compressed"),
            ("a.parquet.gz", b"?", "is compressed"),
            ("a.jsonl.gz", b'{"a": 1}\n' * 9, "cannot be read as gzip.*another kind of file"),
            ("a.npz", b"?", r"dict\(numpy\.load\(path\)\)"),
            ("a.H5", b"?", r"h5py\.File\(path\)"),
            ("a.tar", b"?", r"webdataset\.WebDataset\(path"),
            ("a.tar.gz", b"?", r"webdataset\.WebDataset\(path"),
            ("a.npy", b"?", r"no kind of file that we know.*numpy\.load"),
            ("a.parquet", b'{"a": 1}\n' * 9, "another kind of file"),
            ("a.parquet", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
            ("a.jsonl", b"\n \r\n", "is empty: it has no rows"),
            ("a.jsonl", '{"a": 1}'.encode("utf-16"), "is UTF-16"),
            ("a.jsonl", b'{"a": 1}\r{"a": 2}\r', "CR alone"),
            ("a.jsonl", b'{\n  "a": 1\n}', "one JSON document"),
            ("a.json", b" [ ] ", "is empty: it has no rows"),
        ],
    )
    def test_wrong(self, name, content, message, tmp_path):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(TypedataError, match=f"{name}.*{message}|{message}"):
            typed(tmp_path / name, Text)

    def test_folders_that_would_lose_rows_or_columns(self, tmp_path):
        with pytest.raises(TypedataError, match="has no data file: it holds nothing"):
            typed(tmp_path, Text)
        with pytest.raises(TypedataError, match="matches no file"):
            typed(tmp_path / "*.parquet", Text)
        written(tmp_path, "rows.parquet")
        written(tmp_path, "rows.jsonl")
        with pytest.raises(TypedataError, match=r"holds both JSON Lines .* and Parquet"):
            typed(tmp_path, Text)
        (tmp_path / "more").mkdir()
        written(tmp_path / "more", "rows.parquet")
        with pytest.raises(TypedataError, match="has data in folders"):
            typed(tmp_path, Text)

    def test_a_file_needs_a_schema(self, tmp_path):
        with pytest.raises(TypedataError, match=r"typed\(path, MySchema\)"):
            typed(written(tmp_path, "rows.parquet"))

    @pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith(".gz")])
    def test_a_file_that_changed_is_no_bad_sample(self, name, tmp_path):
        dataset = typed(written(tmp_path, name), Text)
        written(tmp_path, name, ROWS[:5])
        for read in (check, outcome):
            with pytest.raises(TypedataError, match=f"{name} was changed"):
                read(dataset)

    @pytest.mark.parametrize("change", ["rewritten", "cut"])
    @pytest.mark.parametrize("kind", ["arrow", "saved", "datasets"])
    def test_nor_is_a_mapped_file_that_changes_in_an_epoch(self, kind, change, tmp_path):
        if kind == "arrow":
            written(tmp_path, "rows.arrow", ROWS[:16])
        elif kind == "saved":
            save_dataset(typed(ROWS[:16], Text), tmp_path)
        else:
            datasets.Dataset.from_list(ROWS[:16]).save_to_disk(tmp_path)
        dataset, [path] = typed(tmp_path, Text), tmp_path.glob("*.arrow")
        batches = iter(dataset.dataloader(4, on_error="skip"))
        next(batches)
        path.write_bytes(b"" if change == "cut" else bytes(path.stat().st_size))
        for read in (lambda: next(batches), lambda: dataset[0], lambda: check(dataset)):
            with pytest.raises(TypedataError, match=f"{path.name} was changed"):
                read()

    def test_a_mapped_file_that_is_replaced_keeps_its_rows(self, tmp_path):
        dataset = typed(written(tmp_path, "rows.arrow"), Text)
        written(tmp_path, "rows.arrow", ROWS[:5], "new-").replace(tmp_path / "rows.arrow")
        assert_same(outcome(dataset), outcome(typed(ROWS, Text)))

    @pytest.mark.long
    def test_without_pyarrow_arrays_work_and_tables_say_what_to_install(self, tmp_path):
        program = f"""
import sys
sys.modules["pyarrow"] = None
import numpy as np, pytest, typedata
class Row(typedata.Schema, extra="ignore"):
    note: str
assert typedata.typed({{"note": np.array(["a"])}}, Row)[0].note == "a"
assert typedata.typed({str(written(tmp_path, "rows.jsonl"))!r}, Row)[0].note == "é0"
with pytest.raises(typedata.TypedataError, match=r"pip install 'typedata.tables.'"):
    typedata.typed({str(written(tmp_path, "rows.parquet"))!r}, Row)
"""
        subprocess.run([sys.executable, "-c", program], check=True, cwd=ROOT)


class TestParquet:
    def test_only_declared_columns_are_read(self, tmp_path):
        path = written(tmp_path, "rows.parquet")
        chunk = pq.read_metadata(path).row_group(0).column(1)
        with path.open("rb+") as file:
            file.seek(chunk.dictionary_page_offset)
            file.write(b"\xff" * 20)
        ids = typed(path, Text.replace(fields={"note": None}))
        assert (len(check(ids).errors), len(outcome(ids)[2]), ids[1].ids.tolist()) == (1, 1, [1])
        with pytest.raises(TypedataError, match=r"rows\.parquet cannot be read as Parquet"):
            check(typed(path, Text))

    @pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY", "PLAIN"])
    def test_text_in_any_encoding(self, encoding, tmp_path):
        table, path = pa.table({"note": ["", "a"] * 500}), tmp_path / "rows.parquet"
        pq.write_table(table, path, use_dictionary=False, column_encoding=encoding)
        assert next(iter(typed(path, schema(note=str)).dataloader(3))).note == ["", "a", ""]
        assert check(path).ok

    def test_a_page_that_fails_its_checksum_is_refused_in_plain_words(self, tmp_path):
        path, table = tmp_path / "rows.parquet", pa.table({"x": [0x1234567] * 9})
        pq.write_table(
            table, path, compression="none", write_page_checksum=True, write_statistics=False
        )
        path.write_bytes(path.read_bytes().replace(b"\x67\x45\x23", b"\x68\x45\x23"))

        class Checked(schema(x=int)):
            def __post_init__(self):
                pass

        for read in (check, infer_schema, lambda path: outcome(typed(path, Checked))):
            with pytest.raises(TypedataError, match=r"^\S*rows.parquet cannot be read .* damaged"):
                read(path)

    def test_it_is_decoded_once_for_all_workers_and_epochs(self, tmp_path):
        path = written(tmp_path, "rows.parquet")
        dataset = typed(path, Text)
        first = outcome(dataset, num_workers=2)
        path.unlink()
        assert_same(outcome(dataset, num_workers=2), first)

    @pytest.mark.parametrize("transform", [None, dict])
    def test_a_scan_holds_only_a_window(self, transform, tmp_path, monkeypatch):
        monkeypatch.setattr(parquet, "WINDOW_BYTES", 1 << 19)
        monkeypatch.setattr(scanner, "LARGEST_TABLE_CHUNK", 64)
        ids = np.random.default_rng(0).integers(0, 50, (1000, 2000))
        table = pa.table({"ids": list(ids), "note": [""] * len(ids)})
        pq.write_table(table, tmp_path / "rows.parquet")
        dataset, before, held = typed(tmp_path, Text, transform), pa.total_allocated_bytes(), []
        report = check(dataset, progress=lambda *_: held.append(pa.total_allocated_bytes()))
        assert report.ok and report.samples == len(ids)
        assert max(held) - before < ids.nbytes / 2

    def test_files_may_differ_in_width_and_in_order_of_columns(self, tmp_path):
        pq.write_table(pa.table({"a": pa.array([1], pa.int8()), "b": [None]}), tmp_path / "1.pq")
        pq.write_table(pa.table({"b": ["x"], "a": [2**40]}), tmp_path / "2.pq")
        [batch] = typed(tmp_path, schema(a=int, b=str | None)).dataloader(2)
        assert (batch.a.tolist(), batch.b) == ([1, 2**40], [None, "x"])


class TestJsonLines:
    @pytest.mark.parametrize(
        "change",
        [
            lambda text: codecs.BOM_UTF8 + text,
            lambda text: text.replace(b"\n", b"\r\n"),
            lambda text: b"\n" + text.replace(b"\n", b"\n \t\n"),
            lambda text: text.rstrip(),
            lambda text: text.replace(b"\n{", b"\n" + codecs.BOM_UTF8 + b"{"),
        ],
    )
    def test_as_users_save_it(self, change, tmp_path):
        path = written(tmp_path, "rows.jsonl")
        path.write_bytes(change(path.read_bytes()))
        assert_same(outcome(typed(path, Text)), outcome(typed(ROWS, Text)))

    @pytest.mark.parametrize(
        ("line", "cause"),
        [
            (b'{"ids": [1], "no', "column 17"),
            (b'{"ids": [], "note": "\xe9"}', "byte 22 is no UTF-8"),
            (b'{"ids": [], "note": "", "ids": [1]}', "'ids' comes twice"),
            (b"[" * 100_000, "nested too deeply|Expecting value"),
        ],
        ids=["cut", "latin-1", "repeated key", "deep"],
    )
    def test_a_broken_line_is_one_bad_sample(self, line, cause, tmp_path):
        good = b'{"ids": [1], "note": "\xe2\x80\xa8"}\n'
        (tmp_path / "a.jsonl").write_bytes(good + b"\n" + line + b"\n" + good)
        dataset = typed(tmp_path / "a.jsonl", Text)
        assert outcome(dataset)[1] == [[0, 2]]
        [error] = check(dataset).errors
        assert str(error).startswith("a.jsonl[1] (a.jsonl, line 3) is no valid JSON")
        assert re.search(cause, str(error))

    def test_a_line_past_the_limit_is_refused_without_reading_on(self, tmp_path):
        path = written(tmp_path, "rows.jsonl")
        os.truncate(path, 100 * json_lines.LONGEST_LINE)
        with pytest.raises(TypedataError, match="line 31 is longer than the limit of 64 MiB"):
            typed(path, Text)


@pytest.mark.long
@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_parquet_text_of_few_names_is_read_like_any_other(tmp_path, kind):
    names = ["a", "b", None, "a", "a"] * 400
    names[1700] = "c"
    rows = pa.table({"label": pa.array(names, kind), "name": pa.array(names, kind)})
    for number in range(2):
        pq.write_table(rows[number * 1000 :][:1000], tmp_path / f"{number}.parquet", 700)
    made = schema(label=(int | None, field(classes=["b", "a"])), name=str | None)
    dataset, wanted = typed(tmp_path, made), typed(rows.to_pylist(), made)
    assert_same(audit(dataset), audit(wanted))
    assert_same(outcome(dataset, 300), outcome(wanted, 300))
    assert [error.index for error in check(dataset).errors] == [1700]


def test_lists_of_names_with_a_dictionary_for_each_row_group(tmp_path):
    kind = pa.list_(pa.dictionary(pa.int32(), pa.string()))
    rows = [{"tags": tags} for tags in (["a"], ["b", "a"], [], ["c"], ["b"])]
    with pq.ParquetWriter(tmp_path / "rows.parquet", pa.schema({"tags": kind})) as file:
        for start in (0, 2, 4):
            file.write_table(pa.Table.from_pylist(rows[start : start + 2], file.schema))
    made = schema(tags=list[str])
    assert_alike(typed(tmp_path, made, name="rows"), typed(rows, made, name="rows"))
