"""Whatever a dataset gives becomes the declared dtype with the same values, or is refused."""

import collections
import dataclasses
from pathlib import Path
from typing import Any, NewType

import numpy as np
import pandas as pd
import pytest
import torch
from jaxtyping import Bool, Float, Float16, Float64, Int, UInt8, UInt64
from PIL import Image
from torch import Tensor

from tests.declaring import Rows, as_lists, collate, floats, ints, schema
from typedata import SampleError, Schema, field


def test_lists_are_rows_and_never_transposed():
    assert collate(schema(x=ints("2")), [1, 2], [3, 4]).x.tolist() == [[1, 2], [3, 4]]


def test_a_label_in_a_list_keeps_its_axis_and_a_float_has_none():
    for count in (1, 2):
        batch = schema(boxed=floats("1"), bare=float).collate([([3], 3)] * count)
        assert as_lists(batch) == {"boxed": [[3.0]] * count, "bare": [3.0] * count}


def test_python_objects_stay_one_a_sample():
    made = schema(words=list[str], blob=bytes, path=Path)
    rows = [(["a", "b"], b"\0", Path("a")), ([np.str_("c")], b"", Path("b"))]
    batch = next(iter(Rows(made, rows).dataloader(batch_size=2, device="meta")))
    assert batch == {"words": [["a", "b"], ["c"]], "blob": [b"\0", b""], "path": [*map(Path, "ab")]}
    assert type(batch.words[1][0]) is str


@pytest.mark.parametrize(
    ("annotation", "value", "wanted"),
    [
        (floats(""), 0.1, torch.tensor(0.1)),
        (floats("1"), np.array([0.1]), torch.tensor([0.1])),
        (floats("1"), pd.Series([0.5]), torch.tensor([0.5])),
        (floats("2"), range(2), torch.tensor([0.0, 1.0])),
        (floats("1 1"), [torch.ones(1).bfloat16()], torch.ones(1, 1)),
        (float, np.float64(0.5), torch.tensor(0.5)),
        (int, torch.tensor(7, dtype=torch.uint8), torch.tensor(7)),
        (NewType("Id", int), 7, torch.tensor(7)),
        (UInt64[Tensor, "1"], [2**64 - 1], torch.tensor([-1]).view(torch.uint64)),
        (ints("1"), np.array([3], np.longlong), torch.tensor([3])),
        (bool, np.True_, torch.tensor(True)),
        (Float64[Tensor, ""], 1700000001.0, torch.tensor(1700000001, dtype=torch.float64)),
        (ints("2"), [2**53 + 1, True], torch.tensor([2**53 + 1, 1])),
        (ints("1"), np.array([9], ">u2"), torch.tensor([9])),
        (UInt64[Tensor, "2"], [1, 2**64 - 1], torch.tensor([1, -1]).view(torch.uint64)),
        (Float[Tensor, "1"], np.ones(1), torch.ones(1).double()),
        (Float[Tensor, "1"], [1], torch.ones(1)),
        (Int[Tensor, "1"], [1], torch.tensor([1])),
        ((floats("1"), field(cast=True)), np.array([255], np.uint8), torch.tensor([255.0])),
        ((ints("1"), field(cast=True)), np.array([2.0]), torch.tensor([2])),
        ((floats("1"), field(finite=False)), [np.inf], torch.tensor([np.inf])),
        ((floats("1"), field(max=0.1)), [0.1], torch.tensor([0.1])),
        ((ints("3"), field(classes=["no", "7"])), ["7", "no", 1], torch.tensor([1, 0, 1])),
        ((int, field(classes=["no", "7"])), np.str_("7"), torch.tensor(1)),
    ],
)
def test_what_converts(annotation, value, wanted):
    made = schema(x=annotation)
    assert collate(made, value) == {"x": wanted[None]}
    sample = made.validate((value,))
    assert made.validate(sample) == sample
    assert made.collate([sample]) == {"x": wanted[None]}


@pytest.mark.parametrize(
    ("annotation", "value", "term"),
    [
        (floats("1"), np.ones(1, int), "cast=True"),
        (floats("1 1"), [np.ones(1, np.uint8)], "not scaled"),
        (floats("2 1"), [torch.ones(1), torch.ones(2)], "rows that differ"),
        (floats("2 1"), [[1], [1, 2]], "per="),
        (floats("2"), 1.0, "got a 0-d"),
        (floats("1"), [1j], "got list"),
        (floats("2"), [1, None], "holds None"),
        (floats("1"), np.ma.masked_all(1), "masked"),
        (floats("1"), torch.ones(1, device="meta"), "on meta"),
        (floats("1"), torch.ones(1).to_sparse(), "sparse"),
        (ints("1"), np.ones(1), "cast=True"),
        ((ints("1"), field(cast=True)), np.array([0.5]), "0.5 at"),
        (Float16[Tensor, "1"], [70000], "70000 at"),
        (Bool[Tensor, "1"], [2], "2 at"),
        (int, "3", "got str '3'"),
        (int, [3], "got list"),
        (float, 10**400, "does not fit"),
        (str, 3, "got int 3"),
        (Path, 3, "got int 3"),
        (list[str], ["a"] * 50 + [1], r"got int 1 at \[50\]"),
        ((int, field(classes=["cat", "dog"])), "Cat", "Did you mean 'cat'"),
    ],
)
def test_what_is_refused(annotation, value, term):
    with pytest.raises(SampleError, match=term):
        collate(schema(x=annotation), value)


def test_views_and_read_only_arrays_are_read_and_never_shared():
    source, tensor = np.arange(3), torch.arange(3)
    frozen = np.broadcast_to(source, 3)
    for options in ({}, {"collate": "list"}):
        made = schema(x=(ints("3"), field(**options)))
        for value, wanted in [(source[::-1], [2, 1, 0]), (frozen, [0, 1, 2]), (tensor, [0, 1, 2])]:
            for batch in collate(made, value), made.collate([made(x=value)]):
                assert batch.x[0].tolist() == wanted
                batch.x[0].fill_(9)
    assert source.tolist() == tensor.tolist() == [0, 1, 2]


def test_a_time_in_nanoseconds_stays_a_time():
    moment = np.datetime64("2020-01-01", "ns")
    assert type(schema(x=Any)(x=moment).x) is np.datetime64


def test_a_dataclass_in_a_field_is_checked_in_full():
    meta = dataclasses.make_dataclass("Meta", [("year", int)])
    made, value = schema(x=meta), meta(2020)
    assert made(x=value).x is value
    with pytest.raises(SampleError, match=r"got str '2020' at \['year'\]"):
        made(x=meta("2020"))


def test_every_form_of_sample():
    made = schema(a=int, b=(float, 0.5))
    pair = collections.namedtuple("Pair", "b a")
    record = dataclasses.make_dataclass("Record", ["b", "a"])
    forms = [(1,), (1, 0.5), pair(0.5, 1), record(0.5, 1), collections.UserDict(a=1), made(a=1)]
    assert as_lists(made.collate(forms)) == {"a": [1] * 6, "b": [0.5] * 6}


def test_unknown_keys_pass_only_when_the_schema_says_so():
    class Lax(Schema, extra="ignore"):
        a: int

    assert Lax.validate({"a": 1, "b": object()}) == {"a": 1}


def test_image_mode_converts_to_channels_first_unscaled():
    made = schema("h w", image=(UInt8[Tensor, "3 h w"], field(image_mode="RGB")))
    images = Image.new("L", (2, 1), 200), Image.new("RGBA", (1, 1), (1, 2, 3, 4))
    assert collate(made, *images).image.tolist() == [
        [[[200, 200]]] * 3,
        [[[1, 0]], [[2, 0]], [[3, 0]]],
    ]
    with pytest.raises(SampleError, match="300"):
        collate(made, Image.new("I;16", (1, 1), 300))


def test_a_one_bit_image_counts_each_pixel_once():
    mask = collate(schema(mask=Bool[Tensor, "1 2"]), Image.new("1", (2, 1), 1)).mask
    assert mask.view(torch.uint8).tolist() == [[[1, 1]]]


def test_the_class_ids_of_a_palette_mask_are_never_taken_for_colours():
    mask = Image.new("P", (1, 1), 7)
    assert collate(schema(x=(ints("1 1"), field(classes=21))), mask).x.item() == 7
    with pytest.raises(SampleError, match="palette"):
        collate(schema(x=(ints("1 1"), field(classes=21, image_mode="L"))), mask)


def test_setting_a_key_has_the_sample_checked_again():
    made = schema(label=(int, field(classes=3)))
    sample = made(label=1)
    sample.label = 3
    with pytest.raises(SampleError, match="got 3"):
        made.collate([sample])
