"""Faults of a dataset as a whole get a warning, and honest datasets get none."""

import io
import logging
import random
import threading
from typing import Any

import numpy as np
import pytest
import torch
from jaxtyping import Float32, Float64, Int64
from torch import Tensor

from typedata import Ragged, Schema, TypedDataset, check, field, typed


class Boxes(Schema):
    box: Float32[Tensor, "4"]


class Reader(TypedDataset[Boxes]):
    """`read(self, i)` gives the box."""

    def __init__(self, read, size=30, **held):
        self.read, self.size = read, size
        self.cache = [torch.tensor([10.0, 20, 30, 40]) + i for i in range(size)]
        vars(self).update(held)

    def __len__(self):
        return self.size

    def __getitem__(self, i):
        return {"box": self.read(self, i)}


def plain(self, i):
    return self.cache[i]


def warned(dataset, workers=0, **options):
    report = check(dataset, workers, **options)
    assert report.ok
    others = [each for each in report.warnings if each.kind != "duplicates"]
    return {(each.kind, each.field): str(each) for each in others}


class Photo(Schema, ragged="n"):
    image: Float32[Tensor, "3 h w"] = field(min=0, max=1)
    boxes: Float32[Tensor, "n 4"] = field(boxes="xyxy", within="h w")


def test_boxes_below_one_pixel_and_images_scaled_twice():
    suspect = {"image": torch.full((3, 8, 8), 0.004), "boxes": [[0.1, 0.2, 0.5, 0.9]]}
    warnings = warned([suspect] * 5, schema=Photo)
    assert "normalized" in warnings["tiny boxes", "boxes"]
    assert "255" in warnings["dark images", "image"]
    usual = {"image": torch.full((3, 8, 8), 0.5), "boxes": [[1, 2, 5, 7]]}
    assert not warned([suspect, usual], schema=Photo)


def test_truncation_that_leaves_no_label():
    class Chat(Schema, ragged=Ragged("seq", max_length=3, truncate="right")):
        labels: Int64[Tensor, "seq"] = field(ignore_index=-100)

    data = [{"labels": row} for row in ([1, 2], [-100, -100, -100, 7], [-100, -100, 6, 7])]
    assert "in 1 sample (1)" in warned(data, schema=Chat)["no label", "labels"]
    assert check(data, schema=Chat)._summary.notes() == ["2 samples truncated"]


@pytest.mark.long
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "read",
    [
        lambda self, i: self.cache[i].div_(2),
        lambda self, i: self.cache[i].div_(2).tolist(),
        lambda self, i: self.cache[i].neg_(),
        lambda self, i: self.cache[i].add_(torch.randn(4)),
        lambda self, i: self.cache[i].div_(2) if i == 17 else self.cache[i],
    ],
    ids=["halved", "halved, then copied", "flipped", "jittered", "one sample"],
)
def test_a_cache_that_is_edited_in_place(read, workers):
    assert list(warned(Reader(read), workers)) == [("drift", "box")]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("generator", "draw"),
    [
        (np.random.default_rng(0), "random"),
        (np.random.RandomState(0), "rand"),
        (random.Random(0), "random"),
    ],
)
def test_a_generator_of_the_datasets_own(generator, draw, workers):
    dataset = Reader(lambda self, i: self.cache[i] + getattr(self.noise, draw)(), noise=generator)
    [(kind, text)] = warned(dataset, workers).items()
    assert kind == ("generator", None)
    assert "dataset.noise" in text and "repeat" in text and "self.rng(i)" in text


def test_a_generator_inside_a_transform():
    class Jitter:
        def __init__(self):
            self.generator = torch.Generator().manual_seed(0)

        def __call__(self, sample):
            return {"box": sample["box"] + torch.rand(4, generator=self.generator)}

    warnings = warned(typed(Reader(plain), Boxes, Jitter()))
    assert "dataset.transform.generator" in warnings["generator", None]


@pytest.mark.long
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "read",
    [
        lambda self, i: self.cache[i] + random.random() + np.random.rand() + torch.rand(4),
        lambda self, i: self.cache[i].flip(0) if random.random() < 0.5 else self.cache[i],
        lambda self, i: self.cache[i] * self.rng(i).uniform(1, 2),
        lambda self, i: self.cache[i] * np.random.default_rng().uniform(1, 2),
        lambda self, i: self.cache[i] * random.SystemRandom().choice([1, 2, 3, 3, 3]),
        lambda self, i: torch.rand(4, generator=self.held.manual_seed(i)),
        plain,
    ],
    ids=["global", "flip", "rng", "entropy", "few outcomes", "reseeded", "unused generator"],
)
def test_honest_randomness_raises_no_alarm(read, workers):
    assert not warned(Reader(read, held=torch.Generator()), workers)


def test_float64_that_arrives_as_float32():
    import datasets

    class Event(Schema):
        time: Float64[Tensor, ""]

    table = datasets.Dataset.from_dict({"time": [1700000001.0, 1700000002.0]})
    assert not warned(table, schema=Event)
    assert (
        "digits were lost" in warned(table.with_format("torch"), schema=Event)["precision", "time"]
    )


def test_a_buffer_that_the_next_read_overwrites():
    def fill(self, i):
        self.buffer[:] = i
        return self.buffer

    reader = Reader(fill, 3, buffer=np.zeros(4, np.float32))
    assert list(warned(reader)) == [("overwritten", "box")]

    def refilled():
        sample = {}
        for i in range(3):
            sample["box"] = [i] * 4
            yield sample

    assert list(warned(refilled(), schema=Boxes)) == [("overwritten", "box")]


def test_files_that_are_open_before_the_workers_start(tmp_path):
    import h5py

    np.save(path := tmp_path / "rows.npy", np.zeros(4))
    with open(path, "rb") as file, h5py.File(tmp_path / "rows.h5", "w") as store:
        for held in (file, np.load(path, mmap_mode="r"), {"train": store}):
            text = warned(Reader(plain, held=held))["open file", None]
            assert "dataset.held" in text and "open it in each worker" in text
    harmless = [file, store, io.BytesIO(), logging.getLogger(), np.load(path, mmap_mode="r").copy()]
    assert not warned(Reader(plain, held=harmless))


def test_a_file_that_is_opened_on_first_use_is_fine(tmp_path):
    np.save(tmp_path / "rows.npy", np.zeros((30, 4), np.float32))

    def read(self, i):
        if self.rows is None:
            self.rows = np.load(tmp_path / "rows.npy", mmap_mode="r")
        return self.rows[i]

    assert not warned(Reader(read, rows=None))


def test_a_value_that_no_worker_could_send():
    class Tagged(Schema):
        tag: Any

    data = typed(range(9), Tagged, lambda i: {"tag": threading.Lock() if i == 6 else i})
    assert "1 sample (6)" in warned(data, 1)["unpicklable", "tag"]
