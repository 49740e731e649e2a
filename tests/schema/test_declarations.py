"""A declaration means what it says, or is refused when it is made, with its place and why."""

import dataclasses
import inspect
import sys
from typing import Annotated, ClassVar, TypedDict

import numpy as np
import pytest
import torch
from jaxtyping import Float, Float32, Int64, UInt8
from torch import Tensor

from tests.declaring import as_lists, floats, ints, schema
from typedata import Ragged, SampleError, Schema, SchemaError, TypedataError, computed, field

PER = ["w", Ragged("c", per="w")]
BOXES = floats("n 4"), field(boxes="xyxy", repair=True)
INSIDE = floats("4"), field(boxes="xyxy", within="h h")
POINTER = int, field(index_into="h")
LISTED = field(collate="list")


@pytest.mark.parametrize(
    ("annotation", "options", "reason"),
    [
        (UInt8[Tensor, "n"], {"pad": -100}, "pad=-100 does not fit uint8"),
        (UInt8[Tensor, "n"], {"ignore_index": -100}, "does not fit uint8"),
        (UInt8[Tensor, "n"], {"classes": 257}, "does not fit uint8"),
        (UInt8[Tensor, "n"], {"min": 300}, "no uint8 is at least 300"),
        (ints("n"), {"pad": 0.5}, "does not fit int64"),
        (ints("n"), {"padding": 0}, "Did you mean 'pad'"),
        (ints("n"), {"min": 2, "max": 1}, "above max"),
        (ints("n"), {"classes": ["a", "a"]}, "repeats"),
        (ints("n"), {"classes": [1, 2]}, "a list of names as text"),
        (ints("n"), {"ignore_first": True}, "needs an ignore_index"),
        (floats("n"), {"classes": 3}, "classes has no meaning"),
        (str, {"min": 3}, "min has no meaning"),
        (int, {"default": 5, "classes": 3}, "the default does not fit"),
        (int, {"default": None}, "X | None"),
        (floats("2"), {"default": [1]}, "the default does not fit"),
        (floats("n 3"), {"boxes": "xyxy"}, "last axis of 4"),
        (floats("n 4"), {"boxes": "ltrb"}, "'xyxy', 'xywh', 'cxcywh', 'xywhr'"),
        (floats("n 4"), {"within": "h w"}, "needs a box format"),
        (ints("n 4"), {"boxes": "xyxy", "normalized": True}, "float dtype"),
        (floats("h w 3"), {"image_mode": "RGB"}, "channels first"),
        (floats("h w"), {"image_mode": "RGB"}, "channels first"),
        (floats("3 h w"), {"image_mode": "rgb"}, "Did you mean 'RGB'"),
        (floats("#n"), {}, "nothing is broadcast"),
        (floats("{n}"), {}, "cannot read the axis"),
        (floats("n**2"), {}, "cannot read the axis"),
        (floats("2-3"), {}, "negative"),
        (Tensor, {}, "needs a dtype and a shape"),
        (torch.LongTensor, {}, "needs a dtype and a shape"),
        (Float32[np.ndarray, "3"], {}, "torch's Tensor"),
        (list[list[floats("n")]], {}, "per="),
        (list[schema(a=int)], {}, "list of records"),
        (Annotated[int, field(min=0)], {}, "after '='"),
        ("Missing", {}, "cannot resolve"),
    ],
)
def test_a_field_that_has_no_meaning(annotation, options, reason):
    with pytest.raises(SchemaError, match=r"declaring\.py:\d+: x: ") as raised:
        schema(x=(annotation, field(**options)))
    assert reason in str(raised.value)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"max_len": 3}, "Did you mean 'max_length'"),
        ({"truncate": "left"}, "needs a max_length"),
        ({"min_length": 4, "max_length": 3}, "above the greatest"),
        ({"pad_to": [8, 4]}, "ascending"),
        ({"pad_to": 6, "pad_to_multiple_of": 4}, "no multiple"),
        ({"pad_to": 2, "max_length": 3, "truncate": "left"}, "no size in pad_to holds"),
        ({"pack": True, "padding_side": "left"}, "no padding"),
        ({"pack": True, "per": "w"}, "Pack its outer dim"),
    ],
)
def test_a_dim_that_has_no_meaning(options, reason):
    with pytest.raises(SchemaError, match=rf"test_declarations\.py:\d+: n: .*{reason}"):
        Ragged("n", **options)


@pytest.mark.parametrize(
    ("ragged", "fields", "reason"),
    [
        ("tme", {"x": ints("time")}, "Did you mean 'time'"),
        ("h,w", {"x": ints("h w")}, "separated by spaces"),
        ("n n", {"x": ints("n")}, "twice"),
        ("n", {"x": ints("n"), "n_lengths": int}, "clashes"),
        ((), {"x": int | None, "x_present": bool}, "clashes"),
        ((), {"x": (list[str], dataclasses.field(default_factory=list))}, "typedata's field"),
        ((), {"a": schema(b=int), "a.b": int}, "two fields have this dotted name"),
        ((), {"a": schema()}, "at least one field"),
        ((), {"x": ints("n+1")}, "plain axis 'n'"),
        ((), {"x": ints("a.n")}, "no record's ragged dim"),
        ("n", {"x": ints("n"), "y": ints("9-n")}, "can shrink"),
        (PER, {"x": ints("w c"), "y": ints("w c+1")}, "has a dim with per"),
        (
            ["n", Ragged("m", pack=True)],
            {"x": ints("n m"), "y": ints("n+m")},
            "laid out differently",
        ),
        (PER, {"x": ints("c w")}, "must begin 'w'"),
        (PER, {"x": ints("w c w")}, "has one size or is per w"),
        (PER, {"x": (ints("w c"), field(ignore_index=-1, ignore_first=True))}, "list of tensors"),
        (PER, {"x": (ints("w c"), field(index_into="c"))}, "no one size"),
        (Ragged("c", per="w"), {"x": ints("w c")}, "must be in ragged too"),
        (Ragged("c", per="c"), {"x": ints("c")}, "leads back"),
        (Ragged("n", pack=True), {"x": ints("n n")}, "one packed axis"),
        (Ragged("h", max_length=2, truncate="left"), {"x": ints("h"), "p": POINTER}, "not follow"),
        (Ragged("h", padding_side="left"), {"x": ints("h"), "b": INSIDE}, "moves an image"),
        (
            Ragged("h", pack=True),
            {"x": (ints("h"), field(index_into="h", ignore_index=9))},
            "negative",
        ),
        ((), {"b": BOXES}, "must be a ragged dim"),
        ("n", {"b": BOXES, "p": (int, field(index_into="n"))}, "p could not follow"),
        ("n", {"b": BOXES, "y": ints("n+1")}, "y could not follow"),
        ((), {"r": (schema(a=(int, field(collate="pad"))), LISTED)}, "for a tensor without per"),
        (
            Ragged("n", pack=True),
            {"r": (schema(a=(ints("n"), field(collate="pad"))), LISTED)},
            "cannot pad a packed dim",
        ),
        (
            "n",
            {"x": ints("n"), "r": (schema(m=(ints("n"), computed(mask_of="n"))), LISTED)},
            "nothing is computed inside",
        ),
        ((), {"x": ints("n"), "m": (ints("n"), computed(mask_of="n"))}, "needs a ragged dim"),
        ("n", {"x": ints("n"), "m": (ints("n"), computed(mask_of=""))}, "needs a dim"),
        ("n", {"x": ints("n"), "m": (ints("n"), computed(lengths_of="n"))}, "gives the shape ''"),
        ("n", {"x": ints("n"), "m": (int, computed(lengths_of="n n"))}, "takes one dim"),
        ("n", {"x": ints("n"), "m": (float, computed(lengths_of="n"))}, "integer dtype"),
        ("n", {"x": ints("n"), "m": (Float[Tensor, "n"], computed(mask_of="n"))}, "exact dtype"),
        (
            Ragged("n", pack=True),
            {"x": ints("n"), "m": (ints("n"), computed(mask_of="n"))},
            "no padding",
        ),
    ],
)
def test_a_combination_that_has_no_meaning(ragged, fields, reason):
    with pytest.raises(SchemaError, match=reason):
        schema(ragged, **fields).example()


def test_the_error_has_the_line_of_the_field():
    line = inspect.currentframe().f_lineno
    with pytest.raises(SchemaError, match=rf"test_declarations\.py:{line + 5}: mask: "):

        class Bad(Schema):
            label: int
            mask: UInt8[Tensor, "h w"] = field(pad=-100)


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="pydantic takes typing.TypedDict from 3.12")
def test_a_type_that_pydantic_refuses():
    with pytest.raises(SchemaError, match="x: pydantic cannot check this type"):
        schema(x=TypedDict("Meta", {"a": int}))


def test_a_label_names_its_number():
    made = schema(scale=floats("mel"), spectrum=floats("mel=2 3"))
    assert made.example().scale.shape == (2,)
    with pytest.raises(SampleError, match="scale"):
        made(scale=[1, 2, 3], spectrum=torch.ones(2, 3))


def test_a_field_may_have_any_name():
    names = ["items", "keys", "validate", "collate", "cls", "self", "_values", "a b", "'\n"]
    made = schema(**dict.fromkeys(names, int))
    sample = made(**{name: number for number, name in enumerate(names)})
    assert (sample["items"], sample.validate) == (0, 2)
    assert as_lists(made.collate([sample])) == {name: [k] for k, name in enumerate(names)}


class Chat(Schema, ragged="seq"):
    LIMIT: ClassVar[int] = 3
    ids: Int64[Tensor, "seq"] = field(min=0)
    labels: Int64[Tensor, "seq"]

    def first(self):
        return int(self.ids[0])


def test_a_subclass_inherits_and_overrides():
    class Short(Chat, ragged=Ragged("seq", pad_to=Chat.LIMIT)):
        labels: Float32[Tensor, "seq"] = field(pad=-1)
        weight: float = 1.0

    assert Short(ids=[4], labels=[5]).first() == 4
    assert as_lists(Short.collate([([4], [5])])) == {
        "ids": [[4, 0, 0]],
        "labels": [[5.0, -1.0, -1.0]],
        "weight": [1.0],
        "seq_lengths": [1],
    }


def test_replace_merges_options_and_leaves_the_original():
    left = Chat.replace(
        ragged={"seq": {"padding_side": "left"}}, fields={"ids": {"pad": 9}, "labels": None}
    )
    samples = [{"ids": [1], "labels": [1]}, {"ids": [2, 3], "labels": [2, 3]}]
    assert as_lists(left.collate(samples)) == {"ids": [[9, 1], [2, 3]], "seq_lengths": [1, 2]}
    assert Chat.collate(samples).ids.tolist() == [[1, 0], [2, 3]]
    with pytest.raises(SampleError, match="at least 0"):
        left(ids=[-1])


def test_replace_reaches_into_one_record():
    pair = schema(a=Chat, b=Chat).replace(
        ragged={"a.seq": {"pad_to": 2}}, fields={"a.ids": {"pad": 7}}
    )
    batch = pair.collate([(([1], [1]),) * 2])
    assert (batch.a.ids.tolist(), batch.b.ids.tolist()) == ([[1, 7]], [[1]])


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"fields": {"chat.id": None}}, "Did you mean 'ids'"),
        ({"ragged": {"seq": {}}}, "chat.seq"),
        ({"fields": {"chat.ids": {"pad": 0.5}}}, "does not fit"),
        ({"fields": {"chat": None}}, "no field"),
    ],
)
def test_a_bad_replacement(changes, reason):
    with pytest.raises(SchemaError, match=rf"test_declarations\.py:\d+: .*{reason}"):
        schema(chat=Chat).replace(**changes)


def test_an_example_follows_its_seed_and_sizes():
    assert Chat.example(1) == Chat.example(1) != Chat.example(2)
    assert Chat.example(seq=0).ids.shape == (0,)
    for sizes in ({"sequence": 1}, {"seq": -1}):
        with pytest.raises(TypedataError, match="seq"):
            Chat.example(**sizes)
