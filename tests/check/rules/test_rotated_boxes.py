"""Rotated boxes have an area and a centre inside their image, and convert among their formats."""

import itertools

import pytest
import torch

from tests.declaring import assert_named, floats, ints, schema
from typedata import SchemaError, TypedataError, field

IMAGE = torch.zeros(10, 20)
# One box, 4 wide and 2 high, after a quarter turn.
UPRIGHT = {
    "xywhr": [5, 8, 4, 2, 90],
    "cxcywhr": [6, 6, 4, 2, 90],
    "xyxyxyxy": [5, 8, 5, 4, 7, 4, 7, 8],
}


def scene(box_format, **options):
    boxes = floats(f"n {len(UPRIGHT[box_format])}")
    options = field(boxes=box_format, within="h w", **options)
    return schema("h w n", image=floats("h w"), boxes=(boxes, options), labels=ints("n"))


@pytest.mark.parametrize(
    ("box_format", "box", "term"),
    [
        ("cxcywhr", [6, 6, 0, 2, 30], "with an area, got [6, 6, 0, 2, 30] in row 0"),
        ("xyxyxyxy", [0, 0, 1, 1, 2, 2, 3, 3], "with an area"),
        ("cxcywhr", [6, 11, 4, 2, 30], "centre inside the image (height 10, width 20)"),
        ("xywhr", [5, 1, 4, 2, 90], "centre at [6, -1]"),
    ],
)
def test_a_bad_box_is_named(box_format, box, term):
    good = (IMAGE, [UPRIGHT[box_format]], [1])
    assert_named(scene(box_format), good, (IMAGE, [box], [1]), "boxes", term)


def test_repair_drops_and_never_clips():
    boxes = [[1, 1, 30, 30, 45], [21, 1, 4, 4, 0], [5, 5, -1, 4, 0]]
    sample = scene("cxcywhr", repair=True).validate((IMAGE, boxes, [1, 2, 3]))
    assert (sample.boxes.tolist(), sample.labels.tolist()) == (boxes[:1], [1])


@pytest.mark.parametrize(("source", "target"), list(itertools.product(UPRIGHT, repeat=2)))
def test_boxes_as_converts_and_keeps_padding(source, target):
    batch = scene(source, pad=-1).collate([(IMAGE, [UPRIGHT[source]], [1]), (IMAGE, [], [])])
    due = torch.tensor([[UPRIGHT[target]], [[-1.0] * len(UPRIGHT[target])]])
    torch.testing.assert_close(batch.boxes_as("boxes", target), due)


def test_normalized_boxes_are_turned_in_pixels():
    corners = [0.25, 0.8, 0.25, 0.4, 0.35, 0.4, 0.35, 0.8]
    batch = scene("xyxyxyxy", normalized=True).collate([(IMAGE, [corners], [1])])
    assert batch.boxes_as("boxes", "cxcywhr", False)[0, 0].tolist() == pytest.approx(
        [6, 6, 4, 2, 90]
    )
    assert batch.boxes_as("boxes", "cxcywhr")[0, 0].tolist() == pytest.approx(
        [0.3, 0.6, 0.2, 0.2, 90]
    )


def test_a_rotated_box_has_no_plain_format():
    made = scene("xywhr")
    with pytest.raises(TypedataError, match="holds xywhr boxes, and has no xyxy"):
        made.collate([made.example()]).boxes_as("boxes", "xyxy")


def test_options_without_meaning_are_refused():
    with pytest.raises(SchemaError, match="last axis of 5"):
        schema("n", boxes=(floats("n 4"), field(boxes="xywhr")))
    with pytest.raises(SchemaError, match="cannot be found without pixels"):
        scene("xywhr", normalized=True)
