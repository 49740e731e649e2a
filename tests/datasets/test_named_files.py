"""An error names the sample's file, and what is no dataset is refused with what to pass."""

from contextlib import ExitStack

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from jaxtyping import UInt8
from PIL import Image
from torch import Tensor
from torch.utils.data import ConcatDataset

from tests.declaring import floats, schema
from typedata import SampleError, TypedataError, check, field, infer_schema, typed

Photo = schema(image=(UInt8[Tensor, "3 64 64"], field(image_mode="RGB")), label=int)
Pair = schema(x=floats("3"), y=int)


def load_now(path):
    with open(path, "rb") as file:
        return Image.open(file).convert("RGB")


OPENED = ExitStack()
"""The lazy images. Pillow leaves the file of one that it cannot decode open."""


def load_later(path):
    return OPENED.enter_context(Image.open(path))


@pytest.fixture(autouse=True)
def closing_images():
    with OPENED:
        yield


class Folder:
    """Reads as torchvision's `ImageFolder` does."""

    def __init__(self, root, loader):
        self.samples, self.loader = [(str(path), 0) for path in sorted(root.iterdir())], loader

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        path, target = self.samples[index]
        return self.loader(path), target


@pytest.fixture
def photos(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    for name in "abc":
        Image.fromarray(noise).save(tmp_path / f"{name}.jpg")
    (tmp_path / "b.jpg").write_bytes((tmp_path / "b.jpg").read_bytes()[:1500])
    return tmp_path


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.long)])
@pytest.mark.parametrize("loader", [load_now, load_later])
def test_a_cut_jpeg_is_named(photos, loader, workers):
    data = typed(Folder(photos, loader), Photo)
    with pytest.raises(SampleError) as raised:
        list(data.dataloader(3, num_workers=workers))
    for error in (raised.value, *check(data, workers).errors):
        message = error.problems[0].message
        assert "truncated" in message and message.endswith(f"(in {photos / 'b.jpg'})")


def test_like_failures_in_different_files_are_one_finding(photos):
    (photos / "c.jpg").write_bytes((photos / "b.jpg").read_bytes())
    assert "error in 2 samples: 1, 2" in str(check(Folder(photos, load_now), schema=Photo))


def test_the_file_that_was_being_read_is_named_and_not_its_neighbour(photos):
    class Pairs:
        def __len__(self):
            return 1

        def __getitem__(self, index):
            image, mask = photos / "a.jpg", photos / "b.jpg"
            return load_now(image), load_now(mask)

    [error] = check(Pairs(), schema=Photo).errors
    assert "b.jpg" in error.problems[0].message and "a.jpg" not in error.problems[0].message


def test_a_file_is_named_once_and_only_if_there_is_one(photos):
    (photos / "b.jpg").write_text("no image")
    with pytest.raises(SampleError) as raised:
        typed(Folder(photos, Image.open), Photo)[1]
    assert str(raised.value).count("b.jpg") == 1
    with pytest.raises(SampleError) as raised:
        typed(["a word\0"], Photo, transform=lambda word: 1 / 0)[0]
    assert raised.value.problems[0].message == "ZeroDivisionError: division by zero"


def test_an_image_of_the_wrong_size_has_its_file(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "small.png")
    with pytest.raises(SampleError, match=r"got .*\(in .*small.png\)"):
        typed(Folder(tmp_path, load_later), Photo)[0]


def test_two_shards_of_one_name_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("first", "second"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "part.jsonl").write_text("{}\n")
    joined = ConcatDataset([typed(f"{each}/part.jsonl", Pair) for each in ("first", "second")])
    for dataset in (typed("*/part.jsonl", Pair), joined):
        first, second = map(str, check(dataset).errors)
        assert "first/part.jsonl" in first and "second/part.jsonl" in second


def assert_refused(dataset, advice):
    for attempt in (check, infer_schema, lambda d: check(d, schema=Pair), lambda d: typed(d, Pair)):
        with pytest.raises(TypedataError, match=advice):
            attempt(dataset)


def test_an_open_hdf5_file_is_refused_and_the_advice_works(tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["x"], file["y"] = np.ones((5, 3), np.float32), np.arange(5)
        assert_refused(file, r"keys \['x', 'y'\].*\{key: file\[key\]\[:\] for key in file\}")
        assert len(typed({key: file[key][:] for key in file}, Pair)) == 5


X, Y = np.ones((5, 3), np.float32), np.arange(5)


@pytest.mark.parametrize(
    "columns", [(X, Y), [X, Y], (torch.tensor(X), torch.tensor(Y)), (pd.DataFrame(X), pd.Series(Y))]
)
def test_x_and_y_are_refused(columns):
    assert_refused(columns, r'Pass a dict of them, such as \{"x": x, "y": y\}')


def test_arrays_that_a_transform_makes_samples_of_are_a_dataset():
    assert len(list(typed((X[0], X[1]), Pair, transform=lambda x: (x, 0)))) == 2
