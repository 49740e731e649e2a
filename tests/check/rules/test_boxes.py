"""Boxes have an area and lie inside their image, or are named or repaired."""

import enum

import numpy as np
import pytest
import torch

from tests.declaring import Rows, assert_named, floats, ints, schema
from typedata import Ragged, SampleError, TypedataError, field

IMAGE = torch.zeros(100, 100)
GOOD = (IMAGE, [[0, 0, 100, 100]], [1])


def scene(image=None, **options):
    boxes = field(**{"boxes": "xyxy", "within": "h w", **options})
    return schema(
        "h w n", image=image or floats("h w"), boxes=(floats("n 4"), boxes), labels=ints("n")
    )


def test_an_image_without_boxes():
    empty, full = (IMAGE, [], np.array([])), (IMAGE, np.array([[1, 2, 3, 4]] * 2), [1, 2])
    batch = scene().collate([empty, full])
    assert batch.boxes.tolist() == [[[0, 0, 0, 0]] * 2, [[1, 2, 3, 4]] * 2]
    assert batch.n_lengths.tolist() == [0, 2]
    batch = scene().collate([empty] * 3)
    assert (batch.boxes.shape, batch.labels.dtype) == ((3, 0, 4), torch.int64)


@pytest.mark.long
@pytest.mark.parametrize(
    ("box", "terms"),
    [
        ([0, 0, 0, 0], ["[0, 0, 0, 0] in row 1", "repair=True"]),
        ([5, 2, 5, 9], ["[5, 2, 5, 9] in row 1", "positive width"]),
        ([50, 60, 10, 20], ["valid as xywh"]),
        ([1, 1, 103, 9], ["(height 100, width 100)", "3 over"]),
        ([1, 1, np.nan, 9], ["NaN at [1, 2]"]),
    ],
)
def test_a_bad_box_is_named(box, terms):
    assert_named(scene(), GOOD, (IMAGE, [[1, 1, 2, 2], box], [1, 2]), "boxes", *terms)


@pytest.mark.parametrize(
    ("box", "term"), [([50, 50, 20, 20], "looks like pixels"), ([0.5, 0.5, 1.02, 0.5], "0.01 over")]
)
def test_a_normalized_box_outside_the_unit_square(box, term):
    made = schema(box=(floats("4"), field(boxes="cxcywh", normalized=True)))
    assert_named(made, ([0.5, 0.5, 1.0001, 1],), (box,), "box", term)


class Format(enum.Enum):
    XYXY = 1
    XYWH = 2


class BoundingBoxes(torch.Tensor):
    format = Format.XYXY


class XywhBoxes(BoundingBoxes):
    format = Format.XYWH


def test_boxes_that_know_their_format_must_have_the_declared_one():
    def boxes(subclass):
        return IMAGE, torch.tensor([[1.0, 1, 5, 5]]).as_subclass(subclass), [1]

    assert_named(scene(), boxes(BoundingBoxes), boxes(XywhBoxes), "boxes", "in xywh")


def test_repair_clips_and_drops_the_row_from_every_field():
    boxes = torch.tensor([[0.0, 0, 0, 0], [-5, 2, 105, 9], [5, 2, 5, 9], [101, 1, 102, 2]])
    before = boxes.clone()
    loader = Rows(scene(repair=True), [(IMAGE, boxes, [1, 2, 3, 4]), GOOD]).dataloader(batch_size=2)
    [batch] = loader
    assert batch.boxes.tolist() == [[[0, 2, 100, 9]], [[0, 0, 100, 100]]]
    assert batch.labels.tolist() == [[2], [1]]
    assert torch.equal(boxes, before)


@pytest.mark.parametrize("repair", [False, True])
def test_boxes_of_an_absent_image_are_kept(repair):
    made = scene(floats("h w") | None, repair=repair)
    batch = made.collate([(None, [[1, 2, 3, 4]], [1])])
    assert batch.boxes.tolist() == [[[1, 2, 3, 4]]]
    with pytest.raises(TypedataError, match="absent"):
        batch.boxes_as("boxes", "xyxy", normalized=True)


def test_boxes_as_scales_by_each_images_own_size_and_keeps_padding():
    samples = [
        (torch.zeros(8, 16), [[2, 2, 4, 6]] * 2, [0, 0]),
        (torch.zeros(4, 4), [[0, 1, 2, 3]], [0]),
    ]
    batch = scene(pad=-1).collate(samples)
    assert batch.boxes_as("boxes", "xywh")[1].tolist() == [[0, 1, 2, 2], [-1] * 4]
    scaled = batch.boxes_as("boxes", "cxcywh", normalized=True)
    assert scaled[:, 0].tolist() == [[3 / 16, 0.5, 1 / 8, 0.5], [0.25, 0.5, 0.5, 0.5]]
    assert batch.boxes[1, 0].tolist() == [0, 1, 2, 3]


def test_boxes_as_reads_the_size_of_listed_images():
    target = schema("n", boxes=(floats("n 4"), field(boxes="xyxy", within="h w")))
    as_list = field(collate="list")
    made = schema(image=(floats("h w"), as_list), target=(target, as_list))
    batch = made.collate([(torch.zeros(n, 2 * n), ([[0, 0, 2, 2]],)) for n in (2, 4)])
    scaled = batch.boxes_as("target.boxes", "xyxy", normalized=True)
    assert [boxes.tolist() for boxes in scaled] == [[[0, 0, 0.5, 1]], [[0, 0, 0.25, 0.5]]]


def test_each_frame_of_a_video_has_its_own_boxes():
    made = schema(["t", Ragged("n", per="t")], boxes=(floats("t n 4"), field(boxes="xywh")))
    batch = made.collate([([[[1, 1, 2, 2]], []],)])
    assert batch.boxes_as("boxes", "xyxy").tolist() == [[[[1, 1, 3, 3]], [[0, 0, 0, 0]]]]
    with pytest.raises(SampleError, match=r"\[1, 1, 0, 2\] in row 0.* in item 1"):
        made.collate([([[], [[1, 1, 0, 2]]],)])
