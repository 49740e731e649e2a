"""Where the paths in samples are sought, and where they may not lead."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from jaxtyping import UInt8
from PIL import Image
from torch import Tensor
from torch.utils.data import ConcatDataset, DataLoader

from tests.declaring import schema
from typedata import (
    SampleError,
    Schema,
    TypedDataset,
    TypedIterableDataset,
    TypedLoader,
    check,
    field,
    save_dataset,
    typed,
)


class Dot(Schema):
    image: UInt8[Tensor, "1 1"] = field(image_mode="L", source="file")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """`dot.png` is 1 in `a`, 2 in `b`, and 9 in the working folder above them."""
    for name, value in [("a", 1), ("b", 2), (".", 9)]:
        (tmp_path / name).mkdir(exist_ok=True)
        Image.new("L", (1, 1), value).save(tmp_path / name / "dot.png")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def values(dataset, loader=TypedLoader, **options):
    batches = loader(dataset, batch_size=16, **options)
    return [value for batch in batches for value in batch.image.flatten().tolist()]


def table(path, *files):
    rows = [{"file": file} for file in files]
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_every_kind_of_dataset_takes_a_root(folder):
    rows = [{"file": "dot.png"}] * 10
    for given in (rows, {"file": ["dot.png"] * 10}, pa.Table.from_pylist(rows)):
        assert values(typed(given, Dot)) == [9] * 10
        dataset = typed(given, Dot, root="a")
        assert values(dataset) == values(dataset, DataLoader) == [1] * 10
        assert dataset[0].image.item() == 1
    assert values(typed(iter(rows), Dot, root="b")) == [2] * 10
    assert values(typed(["dot.png"], Dot, lambda name: {"file": name}, root="b")) == [2]


@pytest.mark.parametrize("make", [dict, Dot])
def test_root_is_a_class_keyword(folder, make):
    class Dots(TypedDataset[Dot], root=folder / "a"):
        def __len__(self):
            return 1

        def __getitem__(self, i):
            return make(file="dot.png")

    class Stream(TypedIterableDataset[Dot], root="b"):
        def __iter__(self):
            yield make(file="dot.png")

    assert values(Dots()) == values(Dots(), num_workers=1) == [1]
    assert values(Stream()) == values(Stream(), DataLoader) == [2]


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.parquet"])
def test_each_data_file_has_its_own_folder_as_root(folder, name):
    a, b = (table(folder / each / name, "dot.png") for each in "ab")
    assert values(ConcatDataset([typed(a, Dot), typed(b, Dot)])) == [1, 2]
    assert values(typed(str(a.with_stem("r*")), Dot)) == [1]
    assert values(typed(a, Dot, root=folder / "b")) == [2]


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.parquet"])
def test_a_data_file_cannot_lead_out_of_its_root(folder, name):
    (folder / "a" / "link").symlink_to(folder / "b")
    (folder / "ab").symlink_to(folder / "b")
    outside = ["../dot.png", str(folder / "dot.png"), "x/../../b/dot.png", "../ab/dot.png"]
    path = table(folder / "a" / name, *outside, "link/dot.png", str(folder / "a" / "dot.png"))
    dataset = typed(path, Dot)
    for index in range(4):
        with pytest.raises(SampleError, match=r"(?s)expected a file under .*wider root="):
            dataset[index]
    assert [dataset[index].image.item() for index in (4, 5)] == [2, 1]
    assert [error.index for error in check(path, schema=Dot).errors] == [0, 1, 2, 3]
    assert typed(path, Dot, root=folder)[1].image.item() == 9


def test_paths_in_records_and_lists_are_rooted(folder):
    made = schema("n", one=Dot, dots=(list[Dot], field(along="n")))
    row = {"one": {"file": "dot.png"}, "dots": [{"file": {"bytes": None, "path": "dot.png"}}]}
    [batch] = typed([row], made, root="a").dataloader()
    assert batch.one.image.item() == batch.dots.image.item() == 1
    frames = schema(video=(UInt8[Tensor, "2 1 1 1"], field(image_mode="L")))
    assert typed([{"video": ["dot.png"] * 2}], frames, root="b")[0].video.sum() == 4


def test_a_saved_dataset_needs_the_files_no_more(folder):
    save_dataset(typed(table(folder / "a" / "rows.jsonl", "dot.png"), Dot), folder / "saved")
    (folder / "a" / "dot.png").unlink()
    assert values(typed(folder / "saved")) == values(typed(folder / "saved", Dot)) == [1]


def test_bad_files_are_excluded_by_an_id_that_lies_in_a_record(folder):
    made = schema(
        image=(UInt8[Tensor, "1 1"], field(image_mode="L")), key=(int, field(source="a.b", id=True))
    )
    rows = [{"image": name, "a": {"b": n}} for n, name in enumerate(["dot.png", "no.png"] * 2)]
    pq.write_table(pa.Table.from_pylist(rows), path := folder / "a" / "rows.parquet")
    for given, bad in [(rows, "of_list.yaml"), (path, "of_file.yaml")]:
        assert check(typed(given, made, root="a")).write_exclude(bad) == 2
        assert values(typed(given, made, root="a", exclude=bad)) == [1, 1]
    assert check(path, exclude=bad).excluded == 2
