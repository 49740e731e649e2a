"""Lists along a dim: of Python values, and of records, whose fields gain that axis in a batch."""

import pickle
from typing import Annotated, Literal

import numpy as np
import pytest
import torch
from beartype.vale import Is
from jaxtyping import Float, Float32, Int64
from torch import Tensor
from torch.utils.data import DataLoader

from tests.declaring import Rows, as_lists, assert_named, floats, ints, schema
from typedata import (
    Ragged,
    SampleError,
    Schema,
    SchemaError,
    TypedLoader,
    computed,
    field,
    flat_module,
)


class Thing(Schema):
    bbox: Float32[Tensor, "4"] = field(boxes="xywh", within="h w")
    label: int = field(classes=["cat", "dog"], pad=-1)
    note: str = ""
    score: float | None


class Scene(Schema, ragged="h w n"):
    image: Float32[Tensor, "h w"]
    objects: list[Thing] = field(along="n")


CAT = {"bbox": [0, 0, 2, 2], "label": "cat", "score": 0.5}
DOG = {"bbox": [1, 1, 3, 1], "label": "dog", "note": "asleep"}
IMAGE = torch.zeros(4, 4)
SCENES = [(IMAGE, [CAT, DOG]), (IMAGE, []), (IMAGE, [DOG])]


def listing(item, ragged="n", **options):
    return schema(ragged, things=(list[item], field(along="n", **options)))


def test_a_sample_holds_a_list_of_checked_records():
    cat, dog = Scene.validate(SCENES[0]).objects
    assert type(cat) is Thing and cat.bbox.dtype is torch.float32
    assert (cat.label, cat.note, cat.score, dog.label, dog.score) == (0, "", 0.5, 1, None)
    assert Rows(Scene, SCENES).__getitems__([0, 1, 2]) == list(map(Scene.validate, SCENES))


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("loader", [TypedLoader, DataLoader])
def test_numbers_gain_the_axis_and_other_fields_are_lists_of_lists(loader, workers):
    [batch] = loader(Rows(Scene, SCENES), batch_size=3, num_workers=workers)
    assert as_lists(batch.objects) == {
        "bbox": [[[0, 0, 2, 2], [1, 1, 3, 1]], [[0] * 4] * 2, [[1, 1, 3, 1], [0] * 4]],
        "label": [[0, 1], [-1, -1], [1, -1]],
        "note": [["", "asleep"], [], ["asleep"]],
        "score": [[0.5, 0], [0, 0], [0, 0]],
        "score_present": [[True, False], [False, False], [False, False]],
    }
    assert batch.n_lengths.tolist() == [2, 0, 1]
    assert batch.unbatch() == list(map(Scene.validate, SCENES))


def test_the_batchs_methods_reach_into_the_list():
    batch = pickle.loads(pickle.dumps(Scene.collate(SCENES)))
    assert batch.mask_of("n").tolist() == [[True, True], [False, False], [True, False]]
    corners = batch.boxes_as("objects.bbox", "xyxy", normalized=True)
    assert corners[2].tolist() == [[0.25, 0.25, 1, 0.5], [0] * 4]
    assert batch.jagged("objects.label").values().tolist() == [0, 1, 1]
    assert batch.to("meta").objects.bbox.is_meta
    assert Scene.collate([SCENES[1]]).objects.bbox.shape == (1, 0, 4)


def test_with_collate_list_it_stays_lists_of_plain_dicts():
    made = Scene.replace(fields={"objects": {"collate": "list"}})
    batch = made.collate(SCENES)
    assert [list(map(type, objects)) for objects in batch.objects] == [[dict, dict], [], [dict]]
    dog = {"bbox": [1, 1, 3, 1], "label": 1, "note": "asleep", "score": None}
    assert as_lists(batch.objects[0][1]) == dog
    assert batch.unbatch() == list(map(made.validate, SCENES))
    assert batch.boxes_as("objects.bbox", "xyxy")[2][0].tolist() == [1, 1, 4, 2]


@pytest.mark.long
@pytest.mark.parametrize(
    ("objects", "name", "term"),
    [
        ([CAT, CAT, {**DOG, "bbox": [1, 1, 9, 1]}], "objects[2].bbox", "got [1, 1, 9, 1], 6 over"),
        ([CAT, {**DOG, "bbox": [1, 1, 9]}], "objects[1].bbox", "float32[4], got float32[3]"),
        ([CAT, {"bbox": [1, 1, 1, 1]}], "objects[1].label", "no such key"),
        ([{**CAT, "colour": 1}] * 12, "objects[0].colour", "(and in 11 more items)"),
        ([CAT, None], "objects[1]", "got None"),
        ({"bbox": [[0, 0, 1, 1]], "label": [0]}, "objects", "a list for each key"),
    ],
)
def test_an_error_names_the_item_and_its_field(objects, name, term):
    assert_named(Scene, SCENES[0], (IMAGE, objects), name, term)


def test_repair_drops_the_record_and_its_place_in_every_field():
    class Tagged(Scene):
        ids: Int64[Tensor, "n"]
        names: list[str] = field(along="n")

    made = Tagged.replace(fields={"objects.bbox": {"repair": True}})
    objects = [{**CAT, "bbox": [0, 0, 0, 0]}, {**DOG, "bbox": [1, 1, 9, 1]}]
    loader = Rows(made, [(IMAGE, objects, [7, 8], ["a", "b"])]).dataloader()
    [batch] = loader
    assert batch.objects.bbox.tolist() == [[[1, 1, 3, 1]]]
    assert (batch.objects.note, batch.ids.tolist(), batch.names) == ([["asleep"]], [[8]], [["b"]])
    assert loader.stats.repaired == 1


def test_an_error_after_truncation_has_the_items_number_in_the_dataset():
    made = Scene.replace(ragged={"n": {"max_length": 1, "truncate": "left"}})
    outside = {**DOG, "bbox": [1, 1, 9, 1]}
    assert made.collate([(IMAGE, [outside, CAT])]).objects.label.tolist() == [[0]]
    assert_named(made, SCENES[0], (IMAGE, [CAT, outside]), "objects[1].bbox", "inside the image")


def test_a_list_of_words_is_checked_and_cut_with_its_dim():
    words = list[str], field(along="n")
    made = schema(Ragged("n", max_length=2, truncate="left"), ids=ints("n"), words=words)
    good = ([1, 2, 3], ["a", "b", "c"])
    assert made.collate([good, ([4], ["d"])]).words == [["b", "c"], ["d"]]
    assert made.validate(good).words == ["b", "c"]
    assert_named(made, good, ([1, 2], ["a"]), "words", "a list of 2 (n, from ids), got one of 1")


class Part(Schema):
    kind: Literal["text", "image"]
    width: int = 0


class Message(Schema, ragged="seq parts"):
    ids: Int64[Tensor, "seq"] = field(pad=9)
    mask: Int64[Tensor, "seq"] = computed(mask_of="seq")
    content: list[Part] = field(along="parts")


def test_items_have_ragged_dims_and_lists_of_their_own():
    made = listing(Message)
    text, picture = {"kind": "text"}, {"kind": "image", "width": 5}
    rows = [([([1, 2], [text, picture]), ([3], [])],), ([([4], [picture])],)]
    batch = made.collate(rows)
    assert batch.things.ids.tolist() == [[[1, 2], [3, 9]], [[4, 9], [9, 9]]]
    assert batch.things.mask.tolist() == batch.mask_of("things.seq").long().tolist()
    assert batch.lengths_of("things.seq").tolist() == [[2, 1], [1, 0]]
    assert batch.things.content.width.tolist() == [[[0, 5], [0, 0]], [[5, 0], [0, 0]]]
    assert batch.things.content.kind == [[["text", "image"], []], [["image"]]]
    assert batch.unbatch() == list(map(made.validate, rows))
    bad = ([([1], []), ([2], [text, {"kind": "sound"}])],)
    assert_named(made, rows[0], bad, "things[1].content[1].kind", "'sound'")


def test_an_optional_record_inside_an_item():
    made = listing(schema(part=Part | None))
    rows = [([(None,), (("image", 3),)],), ([],)]
    batch = made.collate(rows)
    assert batch.things.part.width.tolist() == [[0, 3], [0, 0]]
    assert batch.things.part_present.tolist() == [[False, True], [False, False]]
    assert batch.unbatch() == list(map(made.validate, rows))


@pytest.mark.parametrize(
    ("annotation", "term"),
    [(floats("k"), "(k = 1, from things)"), (floats("_"), "from things"), (None, "float32 as in")],
)
def test_the_items_of_a_sample_agree_on_sizes_and_dtypes(annotation, term):
    made = listing(schema(x=annotation or Float[Tensor, "_"]))
    other = torch.ones(2) if annotation else torch.ones(1, dtype=torch.float64)
    good, bad = ([(torch.ones(1),)],), ([(torch.ones(1),), (other,)],)
    assert_named(made, good, bad, "things[1].x", term)
    with pytest.raises(SampleError, match=r"things\.x: expected"):
        made.collate([good, good, ([(other,)],)])


def test_listed_items_may_have_any_shape():
    crop = schema("h w", pixels=(floats("_ h w"), field(collate="list")), area=int)
    made = listing(crop)
    rows = [([(np.ones((1, 2, 3)), 6), (np.ones((3, 4, 1)), 4)],)]
    batch = made.collate(rows)
    assert [each.shape for each in batch.things.pixels[0]] == [(1, 2, 3), (3, 4, 1)]
    assert batch.things.h_lengths.tolist() == [[2, 4]]
    assert batch.unbatch() == [made.validate(rows[0])]


def test_an_items_own_checks_run():
    class Span(Schema):
        start: Annotated[int, Is[lambda start: start >= 0]]
        end: int

        def __post_init__(self):
            if self.end < self.start:
                raise ValueError("it ends before it starts")

    made, good = listing(Span), ([(0, 1)],)
    assert_named(made, good, ([(0, 1), (2, 1)],), "things[1]", "ends before it starts")
    assert_named(made, good, ([(-1, 1)],), "things[0].start", "start >= 0")


def test_a_checked_sample_whose_item_was_set_is_checked_again():
    sample = Scene.validate(SCENES[0])
    sample.objects[1].label = 5
    with pytest.raises(SampleError, match=r"objects\[1\].label"):
        Scene.collate([sample])


def test_bucketing_and_a_budget_count_items():
    rows = [([("text",)] * count,) for count in (4, 1, 4, 1)]
    loader = Rows(listing(Part), rows).dataloader(bucket_by="n", max_tokens=8)
    assert sorted(batch.n_lengths.tolist() for batch in loader) == [[1, 1], [4, 4]]


def test_a_model_of_such_batches_is_exported():
    class Area(torch.nn.Module):
        def forward(self, batch):
            return (batch.objects.bbox[..., 2:].prod(-1) * batch.mask_of("n")).sum(1)

    flat = flat_module(Area(), Scene)
    assert flat.export().module()(*flat.inputs(Scene.collate(SCENES)))[0].tolist() == [7, 0, 3]


@pytest.mark.parametrize(
    ("ragged", "fields", "term"),
    [
        ("n", {"x": (Part, field(along="n"))}, "along needs a list"),
        ("n", {"x": (str, field(along="n"))}, "along has no meaning"),
        ("n", {"x": (list[floats("2")], field(along="n"))}, "along has no meaning"),
        ("n", {"x": (list[str], field(along="n+1"))}, "along names one dim"),
        (["n", Ragged("c", per="n")], {"x": (list[str], field(along="c"))}, "one length"),
        (
            "n w",
            {"x": (list[schema("h", m=floats("h w"))], field(along="n"))},
            "collate='list'",
        ),
        (
            "n",
            {"x": (list[schema(Ragged("s", pack=True), m=ints("s"))], field(along="n"))},
            "Pack the list's",
        ),
        ("n", {"x": (list[Message], field(along="n")), "y": ints("x.seq")}, "outside that"),
    ],
)
def test_what_has_no_meaning_is_refused(ragged, fields, term):
    with pytest.raises(SchemaError, match=term):
        schema(ragged, **fields)
