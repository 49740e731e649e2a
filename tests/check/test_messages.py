"""A bad sample is named: its index and field, what was due, what came, and the likely cause."""

from typing import Annotated, Literal

import numpy as np
import pandas as pd
import pydantic
import pytest
import torch
from beartype.vale import Is
from jaxtyping import Float, UInt8
from torch import Tensor
from torch.utils.data import DataLoader

from tests.declaring import Rows, assert_named, collate, floats, ints, schema
from typedata import SampleError, Schema, TypedataError, TypedLoader, field

Targets = schema("n", boxes=(floats("n 4"), field(boxes="xyxy")), labels=ints("n"))
BOX = [0, 0, 2, 2]
TARGETS = {"boxes": [BOX], "labels": [1]}


def test_a_squeezed_label():
    bad = {"boxes": [BOX], "labels": torch.tensor([1]).squeeze()}
    got = "labels: expected int64[n], got a 0-d int64 tensor (n = 1, from boxes)"
    assert_named(Targets, TARGETS, bad, "labels", got, "squeeze()", "reshape(-1)")


@pytest.mark.parametrize("label", [0, 3])
@pytest.mark.parametrize("annotation", [floats("1"), ints("1")], ids=["float", "int"])
def test_float_tensor_of_an_int(label, annotation):
    bad = (torch.FloatTensor(label),)
    assert_named(schema(y=annotation), ([1],), bad, "y", f"float32[{label}]", "FloatTensor(n)")


def test_sizes_that_disagree_within_a_sample_are_not_hidden_by_padding():
    good, bad = ({"boxes": [BOX] * n, "labels": [1, 2, 3]} for n in (3, 2))
    assert_named(Targets, good, bad, "labels", "got int64[3] (n = 2, from boxes)")


@pytest.mark.long
@pytest.mark.parametrize(
    ("bad", "name", "terms"),
    [
        (None, None, ["got None", "return missing"]),
        (7, None, ["expected a mapping", "got int"]),
        (([BOX],), None, ["a tuple of 2 (boxes, labels), got one of 1"]),
        ({"boxes": [BOX]}, "labels", ["no such key"]),
        ({"boxes": [BOX], "lables": [1]}, "labels", ["'lables'", "Did you mean 'labels'?"]),
        ({**TARGETS, "label": 1}, "label", ["Did you mean 'labels'?", "extra='ignore'"]),
        ({**TARGETS, "labels": None}, "labels", ["got None", "optional"]),
    ],
)
def test_a_sample_of_the_wrong_form(bad, name, terms):
    assert_named(Targets, TARGETS, bad, name, *terms)


@pytest.mark.parametrize(
    ("shape", "term"),
    [
        ((4, 4), "grey"),
        ((1, 4, 4), "grey"),
        ((4, 4, 4), "RGBA or CMYK"),
        ((8, 6, 3), "channels last"),
    ],
)
def test_an_image_with_other_channels(shape, term):
    made = schema("h w", image=floats("3 h w"))
    got = f"expected float32[3 h w], got float32[{' '.join(map(str, shape))}]"
    assert_named(made, (torch.zeros(3, 4, 4),), (torch.zeros(shape),), "image", got, term)


@pytest.mark.long
@pytest.mark.parametrize(
    ("annotation", "value", "term"),
    [
        (floats("n"), [1.0, 1e300], "1e+300 at [1]"),
        (floats("n"), np.array([1.0, 1e300]), "1e+300 at [1]"),
        (ints("n"), [1, 2.7], "2.7 at [1]"),
        (ints("n"), [1, 2**63], "9223372036854775808 at [1]"),
        (UInt8[Tensor, "n"], [1, 300], "300 at [1]"),
        (UInt8[Tensor, "n"], np.array([1, -1]), "-1 at [1]"),
        (floats("n"), torch.ones(1, requires_grad=True), "detach"),
    ],
)
def test_a_value_that_conversion_would_change(annotation, value, term):
    assert_named(schema("n", x=annotation), ([1],), (value,), "x", term)


@pytest.mark.parametrize("image", [np.full((2, 2), 200, np.uint8), torch.full((2, 2), 255.0)])
def test_an_unscaled_image(image):
    made = schema(image=(floats("2 2"), field(min=0, max=1)))
    assert_named(made, (torch.zeros(2, 2),), (image,), "image", "not scaled")


@pytest.mark.parametrize(
    ("bad", "name", "terms"),
    [
        ((3, [[0, 1]]), "label", ["0 to 2 or 255, got 3", "counted from 1?"]),
        ((-1, [[0, 1]]), "label", ["got -1"]),
        ((0, np.array([[255, 192]], np.uint8)), "mask", ["got 192 at [0, 1]"]),
    ],
)
def test_a_class_out_of_range(bad, name, terms):
    classes = field(classes=3, ignore_index=255)
    made = schema(label=(int, classes), mask=(ints("1 2"), classes))
    assert_named(made, (255, [[2, 255]]), bad, name, *terms)


Speech = schema("time", audio=(floats("1 time"), field(min=-1, max=1)), rate=Literal[16000])


@pytest.mark.parametrize(
    ("bad", "name", "terms"),
    [
        ((torch.zeros(1, 5) / 0, 16000), "audio", ["NaN at [0, 0] (5 of 5 values)", "silence"]),
        (([[0, 1e29, 1e29]], 16000), "audio", ["1e+29 at [0, 1] (2 of 3 values)"]),
        ((torch.zeros(2, 50), 16000), "audio", ["float32[2 50]", "stereo"]),
        (([[0]], 44100), "rate", ["expected Literal[16000], got int 44100"]),
    ],
)
def test_bad_audio(bad, name, terms):
    assert_named(Speech, ([[0.5]], 16000), bad, name, *terms)


def test_an_id_that_a_pandas_row_made_a_float():
    made = schema(id=int, score=float)
    table = pd.DataFrame({"id": [7, 2**53], "score": [0.5, 0.5]})
    assert repr(made.validate(table.iloc[0]).id) == repr(made(table.iloc[0]).id) == "7"
    assert_named(made, table.iloc[0], table.iloc[1], "id", "2^53", "pandas")


@pytest.mark.parametrize("annotation", [int, float])
def test_nan_for_an_optional_number_may_be_a_gap_or_a_fault(annotation):
    with pytest.raises(SampleError, match="Give None"):
        schema(x=annotation | None).validate((float("nan"),))


@pytest.mark.parametrize("loader", [TypedLoader, DataLoader])
def test_an_undeclared_ragged_dim_blames_the_odd_one_and_says_how_to_declare_it(loader):
    dataset = Rows(schema(ids=ints("tokens")), [([1] * n,) for n in (16, 16, 10)])
    with pytest.raises(SampleError) as raised:
        list(loader(dataset, batch_size=3, sampler=[2, 0, 1]))
    assert (raised.value.index, raised.value.field) == (2, "ids")
    assert "expected tokens = 16 as in Rows[0], got 10" in str(raised.value)
    assert 'ragged="tokens"' in str(raised.value)


@pytest.mark.parametrize(
    ("annotation", "other", "term"),
    [
        (floats("_"), [1, 2], "give each axis a name"),
        (floats("..."), [[1]], "give each axis a name"),
        (Float[Tensor, "1"], np.ones(1), "Declare one exact dtype"),
    ],
)
def test_samples_that_do_not_stack(annotation, other, term):
    with pytest.raises(SampleError, match=f"(?s)Sample 1 of the batch.*{term}"):
        collate(schema(x=annotation), [1], other)


def test_all_problems_are_listed_in_field_order():
    made = schema(a=int, b=(floats("2"), field(max=1)), c=str)
    with pytest.raises(SampleError) as raised:
        made.validate({"d": 1, "c": 3, "b": [0, 2], "a": 0.5})
    assert [problem.field for problem in raised.value.problems] == ["a", "b", "c", "d"]
    assert isinstance(raised.value, TypedataError) and isinstance(raised.value, ValueError)


def test_a_users_own_checks():
    made = schema(
        p=Annotated[floats("2"), Is[lambda p: p.sum() == 1]],
        code=Annotated[str, pydantic.Field(max_length=2)],
    )
    good = ([0.5, 0.5], "en")
    assert_named(made, good, ([1, 1], "en"), "p", "p.sum() == 1")
    assert_named(made, good, ([1, 0], "eng"), "code", "expected str", "at most 2 characters")


def test_a_rule_across_fields():
    class Span(Schema):
        start: int
        end: int

        def __post_init__(self):
            if self.end < self.start:
                raise ValueError(f"end {self.end} is before start {self.start}")

    assert_named(Span, (1, 2), (2, 1), None, "end 1 is before start 2")
    with pytest.raises(SampleError, match="end 1 is before"):
        Span.collate([(1, 2), (2, 1)])


def test_text_from_data_cannot_steer_a_terminal():
    with pytest.raises(SampleError) as raised:
        Targets.validate({**TARGETS, "\x1b[2J": 1})
    assert "\x1b" not in str(raised.value) and r"\x1b[2J" in str(raised.value)
