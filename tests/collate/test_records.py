"""Nested records, optional fields, and records that stay lists."""

from __future__ import annotations

import pytest
import torch
from jaxtyping import Bool, Float32, Int64
from torch import Tensor

from tests.declaring import as_lists, assert_named, floats, ints, schema
from typedata import Batch, SampleError, Schema, SchemaError, field


@pytest.mark.parametrize(
    ("samples", "labels", "present"),
    [
        ([{"label": 3}, {"label": None}], [3, -1], [True, False]),
        ([{"label": None}, {"label": None}], [-1, -1], [False, False]),
        ([{}, {"label": 3}], [-1, 3], [False, True]),
    ],
)
def test_an_optional_field_has_the_same_keys_and_dtypes_in_every_batch(samples, labels, present):
    batch = schema(label=(int | None, field(pad=-1))).collate(samples)
    assert batch == {"label": torch.tensor(labels), "label_present": torch.tensor(present)}


def test_an_absent_field_has_length_zero_unless_another_gives_it():
    made = schema("n m", a=ints("n"), b=ints("n") | None, c=ints("m") | None)
    batch = as_lists(made.collate([{"a": [1, 2]}, {"a": [3], "b": [4], "c": [5]}]))
    assert (batch["b"], batch["n_lengths"], batch["m_lengths"]) == (
        [[0, 0], [4, 0]],
        [2, 1],
        [0, 1],
    )


def test_a_default_is_for_an_absent_key_and_is_never_shared():
    made = schema(weight=(float | None, 1.0), tags=(list[str], field(default=[])))
    made.validate({}).tags.append("changed")
    assert as_lists(made.collate([{}, {"weight": None}])) == {
        "weight": [1, 0],
        "tags": [[], []],
        "weight_present": [True, False],
    }


def test_a_dim_is_shared_across_records_under_postponed_annotations():
    class Geometry(Schema):
        boxes: Float32[Tensor, "n 4"]

    class Meaning(Schema):
        labels: Int64[Tensor, "n"]

    class Scene(Schema, ragged="n"):
        geometry: Geometry
        meaning: Meaning

    good, bad = ({"geometry": (torch.ones(n, 4),), "meaning": ([1, 2, 3],)} for n in (3, 2))
    assert_named(Scene, good, bad, "meaning.labels", "int64[3] (n = 2, from geometry.boxes)")


def test_a_record_that_serves_twice_owns_its_dim_twice():
    answer = schema("seq", ids=ints("seq"))
    pair = schema(chosen=answer, rejected=answer | None, weights=floats("chosen.seq"))
    batch = pair.collate([(([1, 2],), ([3],), [1, 1]), (([4],), None, [1])])
    assert isinstance(batch.chosen, Batch[answer])
    assert (batch.chosen.ids.tolist(), batch.rejected.ids.tolist()) == (
        [[1, 2], [4, 0]],
        [[3], [0]],
    )
    assert batch.lengths_of("rejected.seq").tolist() == [1, 0]
    assert torch.equal(batch.mask_of("chosen.seq"), batch.chosen.mask_of("seq"))
    assert batch.unbatch()[1].rejected is None


class Target(Schema, ragged="n"):
    boxes: Float32[Tensor, "n 4"] = field(boxes="xyxy", within="height w")
    masks: Bool[Tensor, "n height w"] = field(collate="pad")


def test_a_listed_record_gives_plain_dicts_and_pads_only_on_its_parents_dims():
    made = schema("height w", image=floats("height w"), target=(Target, field(collate="list")))
    sizes = [(1, 2, 3), (2, 4, 2)]
    batch = made.collate(
        [(torch.ones(s[1:]), ([[0, 0, 1, 1]] * s[0], torch.ones(s).bool())) for s in sizes]
    )
    assert [type(target) for target in batch.target] == [dict, dict]
    assert [target["boxes"].shape for target in batch.target] == [(1, 4), (2, 4)]
    assert [target["masks"].shape for target in batch.target] == [(1, 4, 3), (2, 4, 3)]
    assert torch.equal(batch.target[0]["masks"][0], batch.mask_of("height w")[0])


def test_a_name_that_stays_unresolved_raises_when_the_record_is_used_alone():
    inner = schema(pointer=(int, field(index_into="seq")))
    outer = schema("seq", ids=ints("seq"), inner=inner)
    assert outer.validate(([7, 8], (1,))).inner.pointer == 1
    with pytest.raises(SchemaError, match="index_into names 'seq'"):
        inner.validate((1,))


def test_setting_a_key_of_a_record_has_the_sample_checked_again():
    made = schema(inner=schema(label=(int, field(classes=2))))
    sample = made(inner={"label": 1})
    sample.inner.label = 2
    with pytest.raises(SampleError, match=r"inner\.label"):
        made.collate([sample])
