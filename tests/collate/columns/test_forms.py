"""Every ordinary form of sample is handled a column at a time, and gives the same batch."""

import dataclasses
import sys
from collections import namedtuple
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
import torch
from jaxtyping import Float, Float32, Int64, UInt8
from torch import Tensor

import typedata
from tests.declaring import floats, ints, schema
from typedata import Ragged, SampleError, Schema, computed, field, typed

PACKAGE = str(Path(typedata.__file__).parent)


class Digit(Schema):
    x: Float32[Tensor, "1 4 4"]
    y: int = field(classes=["a", "b", "c"])


class Photo(Schema):
    image: UInt8[Tensor, "4 4 3"]
    label: int | None
    name: str
    split: Literal["train", "test"] = "train"


class Chat(Schema, ragged=Ragged("seq", max_length=4, truncate="left")):
    input_ids: Int64[Tensor, "seq"] = field(classes=50)
    attention_mask: Int64[Tensor, "seq"] = computed(mask_of="seq")


class Graph(Schema, ragged=Ragged("nodes edges", pack=True)):
    x: Float32[Tensor, "nodes 2"]
    edges: Int64[Tensor, "2 edges"] = field(index_into="nodes")


class Boxes(Schema, ragged="n"):
    boxes: Float32[Tensor, "n 4"] = field(boxes="xyxy")


class Nested(Schema):
    digit: Digit
    weight: float


Words = schema(["words", Ragged("chars", per="words")], chars=ints("words chars"))
Family = schema(x=Float[Tensor, "1 4 4"], y=int)
Pair = namedtuple("Pair", "x y")
Data = dataclasses.make_dataclass("Data", ["x", "y"])


def image(i):
    return torch.full((1, 4, 4), float(i))


def tokens(i):
    return [i % 50] * (1 + i % 4)


FORMS = {
    "dict": (Digit, lambda i: {"x": image(i), "y": i % 3}),
    "tuple": (Digit, lambda i: (image(i), i % 3)),
    "named tuple": (Digit, lambda i: Pair(image(i), i % 3)),
    "dataclass": (Digit, lambda i: Data(image(i), i % 3)),
    "checked sample": (Digit, lambda i: Digit(image(i), i % 3)),
    "0-d label": (Digit, lambda i: (image(i), torch.tensor(i % 3))),
    "int32 label": (Digit, lambda i: (image(i), torch.tensor(i % 3, dtype=torch.int32))),
    "class name": (Digit, lambda i: (image(i), "abc"[i % 3])),
    "float64 tensor": (Digit, lambda i: (image(i).double(), i % 3)),
    "numpy": (Digit, lambda i: (image(i).numpy(), np.int64(i % 3))),
    "numpy float64": (Digit, lambda i: (image(i).double().numpy(), np.uint8(i % 3))),
    "nested lists": (Digit, lambda i: (image(i).tolist(), i % 3)),
    "family": (Family, lambda i: (image(i).half(), i)),
    "optional": (
        Photo,
        lambda i: (np.full((4, 4, 3), i % 256, np.uint8), i % 2 or None, "a", "test"),
    ),
    "token lists": (Chat, lambda i: {"input_ids": tokens(i), "attention_mask": [1] * (1 + i % 4)}),
    "token tensors": (
        Chat,
        lambda i: {
            "input_ids": torch.tensor(tokens(i)),
            "attention_mask": torch.ones(1 + i % 4).long(),
        },
    ),
    "token arrays": (Chat, lambda i: (np.array(tokens(i), np.uint16),)),
    "graphs": (Graph, lambda i: (torch.ones(2 + i % 3, 2), torch.ones(2, i % 4).long())),
    "box lists": (Boxes, lambda i: ([[0, 0, 1, 1 + i]] * (i % 3),)),
    "lists of lists": (Words, lambda i: ([tokens(i), tokens(i + 1)],)),
    "records": (Nested, lambda i: {"digit": (image(i), i % 3), "weight": i / 2}),
}


def calls_in_package(function):
    """How many of our own Python functions run. Time is the benchmarks' matter."""
    count = 0

    def profile(frame, event, _):
        nonlocal count
        count += event == "call" and frame.f_code.co_filename.startswith(PACKAGE)

    function()  # the first call builds what is cached
    sys.setprofile(profile)
    try:
        function()
    finally:
        sys.setprofile(None)
    return count


def one_batch(samples, made, **options):
    loader = typed(samples, made).dataloader(len(samples), **options)
    return lambda: list(loader)


@pytest.mark.parametrize("form", FORMS)
def test_no_python_of_ours_runs_for_each_sample(form):
    made, sample = FORMS[form]
    few, many = (one_batch(list(map(sample, range(count))), made) for count in (24, 2400))
    assert calls_in_package(many) < calls_in_package(few) + 240


@pytest.mark.parametrize("form", FORMS)
def test_columns_give_what_single_samples_give(form):
    made, sample = FORMS[form]
    raws = list(map(sample, range(24)))
    singly = list(map(made.validate, raws))
    together = typed(raws, made).__getitems__(range(24))
    assert together == singly
    assert made.collate(raws) == made.collate(singly)
    assert made.collate(together).sample_indices == list(range(24))


@pytest.mark.parametrize("bad", [(image(0) / 0, 0), (image(0), 3), (image(0), -1)])
def test_a_bad_value_costs_its_own_diagnosis_whatever_the_batch(bad):
    def calls(count):
        samples = [(image(i), i % 3) for i in range(count)]
        samples[5] = bad
        return calls_in_package(one_batch(samples, Digit, on_error="skip"))

    assert calls(2400) < calls(24) + 240


def test_the_good_samples_beside_a_bad_one_are_converted_once():
    class Lazy:
        reads = 0

        def __array__(self, dtype=None, copy=None):
            Lazy.reads += 1
            return image(1).numpy()

    samples = [(Lazy(), 0) for _ in range(20)] + [(image(0), 7), (image(0)[0], 0)]
    [batch] = typed(samples, Digit).dataloader(22, on_error="skip")
    assert (batch.batch_size, Lazy.reads) == (20, 20)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("form", [list, np.array, torch.tensor])
def test_truncation_in_columns_is_counted_and_reaches_samples(side, form):
    made = schema(Ragged("n", max_length=3, truncate=side), x=(ints("n"), field(min=0)))
    cut_off, kept = [-1, -1], [1, 2, 3]
    long = cut_off + kept if side == "left" else kept + cut_off
    data = typed([(form(long),), (form([7]),)] * 5, made)
    loader = data.dataloader(10)
    assert next(iter(loader)).x.tolist() == [kept, [7, 0, 0]] * 5
    assert loader.stats.truncated == 5
    assert [sample.x.tolist() for sample in data.__getitems__(range(10))] == [kept, [7]] * 5


UNSOUND = {
    "grad": lambda good: good.clone().requires_grad_(),
    "layout": lambda good: good.to_sparse(),
    "device": lambda good: good.to("meta"),
    "dtype": lambda good: good.long(),
    "shape": lambda good: good[None],
    "finite": lambda good: good / 0,
    "conversion": lambda good: good.double().numpy() * 1e300,
}


@pytest.mark.long
@pytest.mark.parametrize("kind", UNSOUND)
@pytest.mark.parametrize("shape", ["n", "d"])
@pytest.mark.parametrize("size", [3, 300_000])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_a_join_lets_no_unsound_tensor_through(kind, shape, size, mode):
    made = schema("n" if shape == "n" else (), x=floats(shape))
    good = torch.ones(size)
    bad = UNSOUND[kind](good)
    for samples, position in [([good, bad, good], 1), ([bad, bad], 0)]:
        with mode(), pytest.raises(SampleError, match=f"Sample {position} of") as caught:
            made.collate([(each,) for each in samples])
        assert kind in [problem.kind for problem in caught.value.problems]


def test_arrays_that_add_up_to_the_right_size_are_not_reshaped():
    made = schema(x=floats("2 2"))
    samples = [(np.ones((rows, 2), np.float32),) for rows in (2, 1, 3)]
    with pytest.raises(SampleError, match="Sample 1 of"):
        made.collate(samples)


@pytest.mark.parametrize("options", [{}, {"collate": "list"}])
@pytest.mark.parametrize("size", [2, 30_000])
@pytest.mark.parametrize(
    ("edit", "term"),
    [
        (lambda x: x.neg_().div_(0), "finite"),
        (lambda x: x.numpy().fill(np.nan), "finite"),
        (lambda x: x.unsqueeze_(0), r"got float32\[1 "),
    ],
)
def test_a_checked_sample_that_is_edited_in_place_is_named(options, size, edit, term):
    made = schema("n", x=(floats("n"), field(min=0, **options)))
    data = typed([(torch.ones(size),) for _ in range(3)], made)
    samples = list(data)
    samples[0].x.sub_(2)  # as a normalisation does
    assert made.collate(samples).x[0][0] == -1
    edit(samples[1].x)
    with pytest.raises(SampleError, match=rf"(?s)list\[1\].*{term}"):
        made.collate(samples)


def test_so_is_one_whose_classes_are_edited_in_place():
    made = schema(x=(ints("2"), field(classes=3)))
    edited = made.validate(([1, 2],))
    edited.x.add_(1)
    with pytest.raises(SampleError, match="a class from 0 to 2, got 3"):
        made.collate([edited])
