"""Every file under a path is read, or is named in a refusal."""

import gzip
import json
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.collate.test_properties import assert_same
from tests.datasets.tables.comparing import assert_alike, one_by_one, outcome
from tests.declaring import schema
from typedata import Schema, TypedataError, check, field, typed


def write(path, table):
    """In the kind of file that its name says."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() in (".parquet", ""):
        pq.write_table(table, path)
    elif path.suffix == ".arrow":
        with pa.ipc.new_file(path, table.schema) as file:
            file.write(table)
    else:
        lines = "".join(json.dumps(row) + "\n" for row in table.to_pylist()).encode()
        path.write_bytes(gzip.compress(lines) if path.suffix == ".gz" else lines)


def numbered(folder, *names):
    for number, name in enumerate(names):
        write(folder / name, pa.table({"x": [number]}))


class Row(Schema, extra="ignore"):
    x: int


def rows_of(path):
    return [row.x for row in typed(path, Row)]


@pytest.mark.parametrize(
    "other",
    [
        *("b.jsonl.xz", "b.csv", "b.json", "b.jsonl.1", "b.tar", "b.npz", "b.parquet", "b.txt"),
        *("000001_0", "_b.jsonl", "more/b.jsonl", "far/down/b.jsonl", "more/b.jsonl.gz"),
    ],
)
def test_data_that_is_not_read_is_named(other, tmp_path):
    numbered(tmp_path, "a.jsonl", other)
    with pytest.raises(TypedataError, match=f"{Path(other).name}.*glob"):
        typed(tmp_path, Row)
    assert rows_of(tmp_path / "a*") == [0]


@pytest.mark.parametrize("pattern", ["", "*", "**", "**/*", "**/*.parquet"])
def test_what_is_no_data_is_passed_over(pattern, tmp_path):
    numbered(tmp_path, "a.parquet", "b.parquet", ".c.parquet", "_temporary/0/a.parquet")
    for name in [
        "_SUCCESS",
        "README.md",
        "LICENSE",
        "notes.txt",
        "dataset_info.json",
        "a.parquet.md5",
    ]:
        (tmp_path / name).write_text("" if name == "_SUCCESS" else "{}")
    assert rows_of(tmp_path / pattern) == [0, 1]
    assert rows_of(tmp_path / "_temporary" / "*" / "*") == [3]


def test_a_folder_that_a_glob_matches_gives_its_files(tmp_path):
    numbered(tmp_path, "a.parquet", "b.parquet/part-0.parquet", "b.parquet/part-1.parquet")
    assert rows_of(tmp_path / "*.parquet") == [0, 1, 2]


def test_links_that_lead_nowhere_or_to_another_shard(tmp_path):
    numbered(tmp_path, "a.parquet")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "latest.parquet").symlink_to("b.parquet")
    with pytest.raises(TypedataError, match=r"latest\.parquet is a link that leads nowhere"):
        typed(tmp_path, Row)
    numbered(tmp_path, "b.parquet")
    with pytest.raises(TypedataError, match=r"b\.parquet and .*latest\.parquet are one file"):
        typed(tmp_path, Row)


@pytest.mark.parametrize(
    "names",
    [
        ("train-00000-of-00001.parquet", "test-00000-of-00001.parquet"),
        ("train-00000-of-00001-9ab.parquet", "unsupervised-00000-of-00001-7cd.parquet"),
        ("squad_train.jsonl", "squad_dev.jsonl"),
        ("all.jsonl", "Test2.jsonl"),
        ("split=train/0.parquet", "split=test/0.parquet"),
    ],
)
def test_two_splits_are_not_one_dataset(names, tmp_path):
    numbered(tmp_path, *names)
    with pytest.raises(TypedataError, match="holds several splits") as refusal:
        typed(tmp_path, Row)
    splits = str(refusal.value).rpartition(": ")[2].removesuffix(".").split(", ")
    assert sorted(typed(tmp_path, Row, split=split)[0].x for split in splits) == [0, 1]
    assert sorted(rows_of(tmp_path / "*")) == [0, 1]


def test_numbered_shards_must_all_be_there(tmp_path):
    numbered(tmp_path, "train-00000-of-00003.parquet", "train-00002-of-00003.parquet")
    with pytest.raises(TypedataError, match="is one of 3: some are missing"):
        typed(tmp_path, Row)
    numbered(tmp_path, "train-00001-of-00003.parquet")
    assert rows_of(tmp_path) == [0, 0, 1]


@pytest.mark.parametrize("pattern", ["", "*/*", "**/*.parquet", "year=1"])
@pytest.mark.parametrize(
    ("mark", "name"), [("_delta_log/0.json", "Delta"), ("metadata/1.metadata.json", "Iceberg")]
)
def test_a_table_with_deleted_rows_is_refused(mark, name, pattern, tmp_path):
    numbered(tmp_path, "year=1/a.parquet", mark)
    with pytest.raises(TypedataError, match=f"{name} table, whose files still hold deleted rows"):
        typed(tmp_path / pattern, Row)


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "jsonl"])
@pytest.mark.parametrize("pattern", ["", "*/*/*", "**", "year=*"])
def test_partitions_are_the_columns_that_pyarrow_finds(pattern, suffix, tmp_path):
    base = tmp_path / "lr=0.1"
    folders = [
        "year=2020/city=K%C3%B6ln",
        "year=2021/city=7",
        "year=2021/city=__HIVE_DEFAULT_PARTITION__",
    ]
    numbered(base, *(f"{folder}/{part}.{suffix}" for folder in folders for part in "ab"))
    (base / "_SUCCESS").touch()
    kind = suffix.removesuffix("l")
    rows = pyarrow.dataset.dataset(base, format=kind, partitioning="hive").to_table().to_pylist()
    made = schema(x=(int, field(max=4)), year=int, city=str | None)
    assert rows[0] == {"x": 0, "year": 2020, "city": "Köln"}
    assert_alike(typed(base / pattern, made, name="t"), typed(rows, made, name="t"))
    assert f"({folders[2]}/b.{suffix}, " in str(check(base / pattern, schema=made).errors[0])


class Loose(Schema):
    x: int
    note: str | None = "none"
    weight: float = 1.0


SHARDS = [
    pa.table({"x": [2**60 + 1, 1]}),
    pa.table({"x": [2.0, 2.5]}),
    pa.table({"x": pa.array([2**63, 3], pa.uint64()), "weight": [1, 2]}),
    pa.table({"note": ["a", None], "x": pa.array([4, 5], pa.int8())}),
    pa.table({"x": [6], "note": pa.array(["b"]).dictionary_encode()}),
    pa.table({"x": [7], "note": pa.array(["c"], pa.large_string()), "weight": [0.5]}),
    pa.table({"x": [8], "note": [None]}),
    pa.table({"x": [9], "surplus": [0]}),
    pa.table({"x": ["ten"]}),
    pa.table({"x": pa.array([], pa.string())}),
    pa.table({"other": pa.nulls(0)}),
]


@pytest.mark.long
@pytest.mark.parametrize("suffix", ["parquet", "arrow", "jsonl"])
@pytest.mark.parametrize("transform", [None, dict])
def test_each_row_is_what_its_shard_gives_alone(transform, suffix, tmp_path):
    shards = SHARDS + SHARDS[:4]
    for number, shard in enumerate(shards):
        write(tmp_path / f"{number:02}.{suffix}", shard)
    rows = [row for shard in shards for row in shard.to_pylist()]
    dataset = typed(tmp_path, Loose, transform)
    assert_alike(dataset, typed(rows, Loose), shuffle=True, seed=0)
    assert_same(outcome(dataset, num_workers=1), outcome(typed(rows, Loose)))


NO_DATA = ["README.md", "LICENSE", "_SUCCESS", ".hidden.parquet", "_temporary/0/a.parquet"]
FOLDERS = ["", "", "", "", "day=1/", "day=2/", "day=2/hour=3/", "more/", "more/deeper/"]
SUFFIXES = [".parquet", ".PARQUET", ".arrow", ".jsonl", ".jsonl.gz", ".csv", ".json", ""]


class Dated(Loose, extra="ignore"):
    day: int = 0


@st.composite
def folders(draw):
    """Mostly files of one kind in one sort of folder, so that many are read."""
    usual = draw(st.sampled_from([".parquet", ".arrow", ".jsonl"]))
    places = st.sampled_from(draw(st.sampled_from([FOLDERS[:1], FOLDERS[:7], FOLDERS])))
    suffixes = st.sampled_from(draw(st.sampled_from([[usual], [usual] * 20 + SUFFIXES])))
    files = draw(
        st.lists(st.tuples(places, suffixes, st.sampled_from(SHARDS)), min_size=1, max_size=5)
    )
    data = {f"{place}{n}{suffix}": shard for n, (place, suffix, shard) in enumerate(files)}
    return data, draw(st.sets(st.sampled_from(NO_DATA)))


@pytest.mark.slow
def test_a_drawn_folder_is_the_rows_of_all_its_files_or_a_refusal_that_names_one():
    verdicts = []

    @settings(max_examples=120)
    @given(folders(), st.sampled_from(["", "**"]))
    def holds(drawn, pattern):
        data, strays = drawn
        rows = []
        with tempfile.TemporaryDirectory() as folder:
            for name in sorted(data, key=Path):
                write(Path(folder, name), data[name])
                day = {"day": int(name[4])} if name.startswith("day=") else {}
                rows += [row | day for row in data[name].to_pylist()]
            for name in strays:
                write(Path(folder, name), SHARDS[0] if "." in name else pa.table({}))
                if "." not in name:
                    Path(folder, name).write_text("Some words.")
            try:
                dataset = typed(Path(folder, pattern), Dated)
            except TypedataError as error:
                is_named = any(Path(name).name in str(error).replace(folder, "") for name in data)
                assert is_named or not rows
                verdicts.append("refused")
            else:
                assert_same(one_by_one(dataset), one_by_one(typed(rows, Dated)))
                assert_same(outcome(dataset), outcome(typed(rows, Dated)))
                verdicts.append("read")

    holds()
    assert verdicts.count("read") > 30 and verdicts.count("refused") > 10
