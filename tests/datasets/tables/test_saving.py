"""`save_dataset`, and the folder that it writes."""

import datetime
import enum
import itertools
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from beartype.vale import Is
from jaxtyping import Float32, Int64
from torch import Tensor
from torch.utils.data import Subset

from tests import ranks
from tests.collate.test_properties import assert_same
from tests.conftest import ROOT
from tests.datasets.tables.comparing import outcome
from tests.declaring import as_lists, floats, ints, schema
from typedata import (
    Ragged,
    SampleError,
    Schema,
    TypedataError,
    check,
    field,
    infer_schema,
    save_dataset,
    typed,
)
from typedata._datasets.saved import writer
from typedata._loader import save

VERSION_1 = ROOT / "tests" / "fixtures" / "saved_1"
ON_RANKS = ROOT / "tests" / "fixtures" / "saved_1_on_ranks"
VERSION_2 = ROOT / "tests" / "fixtures" / "saved_2"


class Text(Schema, ragged="n"):
    ids: Int64[Tensor, "n"] = field(classes=50)
    weight: float


class Colour(enum.Enum):
    RED = "red"


ROWS = [{"ids": [i] * (i % 4), "weight": i / 3} for i in range(40)]
WITH_A_BAD_ROW = [*ROWS[:25], {"ids": [99], "weight": 0}, *ROWS[25:]]


class Stream:
    def __iter__(self):
        return iter(WITH_A_BAD_ROW)


def assert_holds(saved, rows):
    assert_same(list(saved), list(typed(rows, Text)))


@pytest.fixture
def folder(tmp_path):
    save_dataset(typed(ROWS, Text), tmp_path / "saved")
    return tmp_path / "saved"


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("source", [WITH_A_BAD_ROW, Stream(), pa.Table.from_pylist(WITH_A_BAD_ROW)])
def test_samples_keep_their_order_and_those_skipped_are_listed(source, workers, tmp_path, capsys):
    dataset = typed(source, Text, splits_workers=False)
    saved = save_dataset(dataset, tmp_path / "a" / "b", workers=workers, on_error="skip")
    assert_holds(saved, ROWS)
    assert type(saved[0]) is Text
    [skipped] = json.loads((tmp_path / "a" / "b" / "manifest.json").read_text())["skipped"]
    assert skipped["index"] == 25 and "got 99" in skipped["error"]
    assert "Saving" in capsys.readouterr().err


def test_a_bad_sample_leaves_nothing(tmp_path):
    with pytest.raises(SampleError, match=r"list\[25\]"):
        save_dataset(typed(WITH_A_BAD_ROW, Text), tmp_path / "saved")
    with pytest.raises(SampleError, match=r"list\[0\]"):
        save_dataset(typed(WITH_A_BAD_ROW[25:], Text), tmp_path / "saved")
    for rows, message in [(WITH_A_BAD_ROW[25:26], "all are bad"), ([], "it is empty")]:
        with pytest.raises(TypedataError, match=message):
            save_dataset(typed(rows, Text), tmp_path / "saved", on_error="skip")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.long
def test_when_it_is_killed_nothing_opens(tmp_path):
    program = f"""
import os, torch
from tests.datasets.tables.test_saving import *
def row(i):
    if i == 300:
        os._exit(9)
    return torch.ones(10_000, dtype=torch.int64), 0
save_dataset(typed(range(400), Text, row), {str(tmp_path / "saved")!r})
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT).returncode == 9
    [hidden] = tmp_path.iterdir()
    [part] = hidden.iterdir()
    assert part.stat().st_size > 8_000_000
    for path in (tmp_path / "saved", tmp_path, hidden, part):
        with pytest.raises(TypedataError):
            typed(path, Text)


@pytest.mark.long
@pytest.mark.parametrize("had_one", [False, True])
def test_killed_at_any_rename_the_old_or_the_new_opens(had_one, tmp_path):
    """The child is a copy of this process that dies just before its nth rename."""

    def save_and_die(folder, renames):
        def die(event, _):
            if event == "os.rename" and next(left, None) is None:
                os._exit(9)

        left = iter(range(renames))
        sys.addaudithook(die)
        save_dataset(typed(ROWS[:5], Text), folder, overwrite=True)

    for renames in itertools.count():
        folder = tmp_path / str(renames)
        if had_one:
            save_dataset(typed(ROWS, Text), folder)
        child = multiprocessing.get_context("fork").Process(
            target=save_and_die, args=(folder, renames)
        )
        child.start()
        child.join()
        if had_one or folder.exists():
            assert_holds(saved := typed(folder), ROWS[: len(saved)])
            assert len(saved) in (5, 40)
        assert_holds(save_dataset(typed(ROWS[:7], Text), folder, overwrite=True), ROWS[:7])
        shutil.rmtree(folder)
        with pytest.raises(TypedataError, match="does not exist"):
            typed(folder)
        if child.exitcode == 0:
            break
    assert renames > 3


@pytest.mark.parametrize("url", ["memory://bucket/tokens", Path("memory://bucket")])
def test_a_url_is_refused(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TypedataError, match="is a URL"):
        save_dataset(typed(ROWS, Text), url)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("workers", [0, 1])
def test_a_value_that_cannot_be_saved_is_a_bad_sample(workers, tmp_path):
    texts = ["a", "b", "half of \ud83d", "c", "d"]
    dataset = typed([(text,) for text in texts], schema(text=str))
    with pytest.raises(SampleError, match=r"list\[2\]: text cannot be saved"):
        save_dataset(dataset, tmp_path, workers=workers)
    saved = save_dataset(dataset, tmp_path, workers=workers, on_error="skip")
    assert [sample.text for sample in saved] == list("abcd")
    [skipped] = json.loads((tmp_path / "manifest.json").read_text())["skipped"]
    assert skipped["index"] == 2


@pytest.mark.long
def test_a_large_dataset_is_cut_into_files(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "CHUNK_BYTES", 2000)
    monkeypatch.setattr(writer, "FILE_BYTES", 10_000)
    monkeypatch.setattr(save, "TASK_BYTES", 1000)
    assert_holds(save_dataset(typed(ROWS * 30, Text), tmp_path), ROWS * 30)
    sizes = [path.stat().st_size for path in sorted(tmp_path.glob("part-0000?.arrow"))]
    assert len(sizes) > 2 and max(sizes) < 12_500


def test_a_part_is_read_only_with_its_folder(folder):
    for path in (folder / "part-00000.arrow", folder / "*.arrow"):
        with pytest.raises(TypedataError, match=r"is a part of a saved dataset\. Pass its folder"):
            typed(path, Text)


def test_other_libraries_open_its_files(folder):
    [path] = folder.glob("*.arrow")
    assert pa.ipc.open_file(path).read_all().to_pylist() == pl.read_ipc(path).to_dicts() == ROWS


def test_a_folder_of_format_1_from_two_ranks_keeps_opening_whole():
    [batch] = typed(ON_RANKS).dataloader(6)
    assert batch.head.tolist() == [[0, 0], [1, 2], [2, 3], [4, 5], [5, 6], [6, 7]]
    assert batch.whole[-1].tolist() == list(range(6, 13))
    assert batch.label.tolist() == [0, 1, 0, 0, 1, 0]
    assert batch.title == [None, "é1", "é2", "é4", "é5", None]
    assert batch.things.box[4].tolist() == [[0, 1, 2, 4], [1, 1, 3, 4]]
    assert batch.image[4].tolist() == [[5, 5], [5, 5]]


@pytest.mark.parametrize("stored", [VERSION_1, VERSION_2], ids=["1", "2"])
def test_each_format_keeps_opening_whole(stored):
    saved = typed(stored)
    [batch] = saved.dataloader(2)
    assert check(saved).ok
    assert as_lists(batch.as_dict()) | {"box": as_lists(batch.box.as_dict())} == {
        "id": [7, 8],
        "score": [0.5, 0.0],
        "flag": [True, False],
        "name": ["é", ""],
        "raw": [b"\xff", b""],
        "words": [["a", "b"], []],
        "size": [(1, 2), (3, 4)],
        "notes": [{"a": [1, None]}, {}],
        "fixed": [[[1.0, 2.0]], [[3.0, 4.0]]],
        "ids": [[1, 2], [3, 0]],
        "edges": [[[0, 1], [1, 0]], [[0, 0], [0, 0]]],
        "letters": [[[1, 0], [2, 3]], [[4, 0], [0, 0]]],
        "image": [[[1, 2], [0, 0]], [[3, 0], [4, 0]]],
        "half": [[1.5], [2.5]],
        "mask": [[True, False], [True, False]],
        "box": {"corner": [[1, 2], [0, 0]]},
        "score_present": [True, False],
        "box_present": [True, False],
        "n_lengths": [2, 1],
        "c_lengths": [[1, 2], [1, 0]],
        "h_lengths": [1, 2],
        "w_lengths": [2, 1],
    }
    assert batch.half.dtype is torch.bfloat16


class TestDamage:
    @pytest.mark.parametrize(
        "name", ["manifest.json", "schema.yaml", "part-00000.arrow", "part-00000.checksums"]
    )
    @pytest.mark.parametrize("kept", [None, 0, 0.9])
    def test_a_cut_or_missing_file_is_named(self, name, kept, folder):
        content = (folder / name).read_bytes()
        (folder / name).unlink()
        if kept is not None:
            (folder / name).write_bytes(content[: int(len(content) * kept)])
        for given in (None, Text):
            with pytest.raises(TypedataError, match=f"{name} is (missing|.*cut short)"):
                typed(folder, given)

    def test_a_later_format_asks_for_an_upgrade(self, folder):
        (folder / "manifest.json").write_text('{"typedata_dataset": 3}')
        with pytest.raises(TypedataError, match=r"format version 3.*Upgrade"):
            typed(folder)

    def test_values_are_still_checked(self, folder):
        strict = Text.replace(fields={"weight": {"max": 12.9}})
        assert [index for index, _ in outcome(typed(folder, strict))[2]] == [39]

    def test_a_copy_with_other_line_ends_opens(self, folder):
        copy = shutil.copytree(folder, folder.with_name("copy"))
        for path in (copy / "schema.yaml", copy / "manifest.json"):
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
        assert_holds(typed(copy), ROWS)


class TestOverwrite:
    def test_it_must_be_asked_for_and_may_replace_its_own_source(self, folder):
        first_five = Subset(typed(folder), range(5))
        with pytest.raises(TypedataError, match="overwrite=True"):
            save_dataset(first_five, folder)
        assert_holds(save_dataset(first_five, folder, overwrite=True), ROWS[:5])
        assert [path.name for path in folder.parent.iterdir()] == ["saved"]

    def test_a_failure_keeps_the_old_one(self, folder):
        with pytest.raises(SampleError):
            save_dataset(typed(WITH_A_BAD_ROW, Text), folder, overwrite=True)
        assert_holds(typed(folder), ROWS)

    def test_no_other_file_is_ever_removed(self, folder):
        (folder / "notes.txt").touch()
        with pytest.raises(TypedataError, match=r"also holds notes\.txt"):
            save_dataset(typed(ROWS, Text), folder, overwrite=True)
        for other in (folder.parent, folder / "notes.txt"):
            with pytest.raises(TypedataError, match="did not write it"):
                save_dataset(typed(ROWS, Text), other, overwrite=True)


class TestCode:
    @pytest.mark.parametrize(
        ("annotation", "value"),
        [
            (Decimal, Decimal("0.10")),
            (Colour, Colour.RED),
            (Annotated[int, Is[lambda number: number > 0]], 1),
        ],
    )
    def test_it_must_be_given_again(self, annotation, value, tmp_path):
        made = schema(x=annotation)
        assert save_dataset(typed([(value,)], made), tmp_path)[0].x == value
        with pytest.raises(TypedataError, match=r"held code.*typed\(folder, MySchema\)"):
            typed(tmp_path)
        assert typed(tmp_path, made)[0].x == value
        assert check(tmp_path).ok

    @pytest.mark.parametrize(
        ("annotation", "value", "message"),
        [
            (Any, threading.Lock(), r"list\[1\]: x cannot be saved: .*lock"),
            (dict, {"a": (1, 2)}, r"list\[1\]: x cannot be saved: .* would come back as"),
            (list[int], [2**70], r"list\[1\]: x cannot be saved"),
            (threading.Thread, threading.Thread(), "x cannot be saved: Arrow cannot hold a Thread"),
        ],
    )
    def test_what_arrow_cannot_hold_is_named(self, annotation, value, message, tmp_path):
        made = schema(x=annotation | None if annotation is not Any else Any)
        with pytest.raises(TypedataError, match=message):
            save_dataset(typed([(None,), (value,)], made), tmp_path / "saved")

    def test_a_subclass_is_not_lost_in_silence(self, tmp_path):
        class Tagged(Tensor):
            pass

        made = schema(x=(floats("1"), field(collate="list")))
        with pytest.raises(TypedataError, match="its class, Tagged"):
            save_dataset(typed([(torch.ones(1).as_subclass(Tagged),)], made), tmp_path)


class TestSources:
    @pytest.mark.parametrize("nested", [False, True])
    @pytest.mark.parametrize("source", ["head", ["head"]])
    def test_a_field_is_read_as_it_was_saved(self, source, nested, tmp_path):
        made = schema(
            [Ragged("n", max_length=2, truncate="right"), "m"],
            head=ints("n"),
            whole=(ints("m" if source == "head" else "1 m"), field(source=source)),
        )
        rows = [{"head": list(range(count))} for count in range(1, 12)]
        if nested:
            made, rows = schema(inner=made), [{"inner": row} for row in rows]
        saved, wanted = save_dataset(typed(rows, made), tmp_path), typed(rows, made)
        for dataset in (saved, typed(tmp_path, made), Subset(saved + saved, range(11))):
            assert_same(list(dataset), list(wanted))
            assert_same(outcome(dataset)[0], outcome(wanted)[0])

    def test_two_fields_may_swap(self, tmp_path):
        swapped = schema(a=(int, field(source="b")), b=(int, field(source="a")))
        save_dataset(typed([{"a": 1, "b": 2}], swapped), tmp_path)
        assert dict(typed(tmp_path, swapped)[0]) == dict(typed(tmp_path)[0]) == {"a": 2, "b": 1}

    def test_a_source_that_was_not_read_yet_is(self, tmp_path):
        made = schema(label=int, fine=int)
        save_dataset(typed([(1, 20)], made), tmp_path)
        finer = made.replace(fields={"label": {"source": "fine"}, "fine": None})
        assert next(iter(typed(tmp_path, finer).dataloader())).label.tolist() == [20]

    def test_format_1_does_not_say_so_only_its_own_schema_is_taken(self):
        own = typed(ON_RANKS).schema.replace(fields={"whole": {"source": "head"}})
        assert typed(ON_RANKS, own)[2].whole.tolist() == [2, 3, 4]
        with pytest.raises(TypedataError, match="'whole' and also its source"):
            typed(ON_RANKS, own.replace(fields={"head": None}))


def test_a_transform_gets_tensors_and_another_schema_checks_it(folder):
    class Scaled(Schema, ragged="n"):
        scaled: Float32[Tensor, "n"]

    def scale(text):
        return {"scaled": text.ids.add_(1) * text.weight}

    for _ in range(2):
        assert typed(folder, Scaled, scale)[3].scaled.tolist() == [4, 4, 4]


def test_items_of_many_samples_and_tuples_are_saved_as_samples(tmp_path):
    items = typed([ROWS[:3], ROWS[3:5]], Text, many=True, output="tuple")
    ids, weight = save_dataset(items, tmp_path)[3]
    assert (ids.tolist(), weight) == ([3, 3, 3], 1)
    assert_holds(typed(tmp_path), ROWS[:5])


class BreaksOnRank1:
    def __iter__(self):
        if torch.distributed.get_rank() == 1:
            yield from WITH_A_BAD_ROW[25:26] * 20
            raise OSError("the disk is gone")
        yield from ROWS


def saving_on_ranks(folder):
    ranks.join()
    stream = typed(Stream(), Text, splits_ranks=False)
    with pytest.raises(SampleError, match=r"list\[25\]"):
        save_dataset(typed(WITH_A_BAD_ROW, Text), f"{folder}/bad", distributed=True)
    with pytest.raises(SampleError, match="the disk is gone"):
        breaking = typed(BreaksOnRank1(), Text, splits_ranks=True)
        save_dataset(breaking, f"{folder}/cut", on_error="skip", distributed=True)
    sources = {"rows": typed(WITH_A_BAD_ROW, Text), "stream": stream, "one": typed(ROWS[:1], Text)}
    return [
        len(save_dataset(source, f"{folder}/{name}", on_error="skip", distributed=True))
        for name, source in sources.items()
    ]


@pytest.mark.long
def test_two_ranks_share_the_work_and_fail_together(tmp_path):
    assert ranks.on_two_ranks(saving_on_ranks, tmp_path) == [[40, 40, 1]] * 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["one", "rows", "stream"]
    assert_holds(typed(tmp_path / "rows"), ROWS)
    assert_holds(sorted(typed(tmp_path / "stream"), key=lambda text: text.weight), ROWS)
    assert len(list((tmp_path / "rows").glob("*.arrow"))) == 2


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (datetime.date(2020, 2, 29), "date"),
        (datetime.datetime(2020, 1, 1, 0, 0, 0, 1), "datetime"),
        (pd.Timestamp("2020-01-01 09:30", tz="Asia/Tokyo"), "datetime"),
        (datetime.timedelta(days=-400, microseconds=1), "timedelta"),
    ],
)
def test_a_column_of_times_is_inferred_saved_and_opened(value, name, tmp_path):
    frame = pd.DataFrame({"at": [value, None]})
    inferred = infer_schema(frame)
    save_dataset(typed(frame, inferred), tmp_path / "inferred")
    assert f"type: {name}," in (tmp_path / "inferred" / "schema.yaml").read_text()
    assert [row.at for row in typed(tmp_path / "inferred")] == [value, None]

    kind = getattr(datetime, name)
    with_default = schema(at=(kind, field(default=value)))
    assert isinstance(schema(at=kind).example().at, kind)
    assert save_dataset(typed([{}], with_default), tmp_path / "default")[0].at == value
    assert check(tmp_path / "default").ok
