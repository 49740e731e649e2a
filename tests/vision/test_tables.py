"""Array types in tables and in saved datasets."""

import pyarrow as pa
import pytest
import torch
from jaxtyping import Float32, UInt8
from monai.data import MetaTensor
from torchvision.tv_tensors import BoundingBoxes, Image, KeyPoints, Mask

from typedata import Schema, TypedataError, field, save_dataset, typed


class Scene(Schema, ragged="h w n"):
    image: UInt8[Image, "1 h w"]
    mask: UInt8[Mask, "h w"]
    boxes: Float32[BoundingBoxes, "n 4"] = field(boxes="xywh", within="h w", collate="list")
    points: Float32[KeyPoints, "n 2"] = field(points="xy", within="h w")
    views: list[UInt8[Image, "1 _ _"]]


def row(side):
    plane = [[side] * 6] * side
    boxes, points = [[0.0, 0.0, 2.0, 1.0]] * side, [[1.0, 1.0]] * side
    return {"image": [plane], "mask": plane, "boxes": boxes, "points": points, "views": [[[[1]]]]}


@pytest.mark.parametrize("saved", [False, True])
def test_plain_columns_get_their_classes(saved, tmp_path):
    rows = [row(2), row(4), row(3)]
    dataset = typed(pa.Table.from_pylist(rows), Scene)
    if saved:
        save_dataset(dataset, tmp_path)
        dataset = typed(tmp_path)
    assert dataset[1] == Scene.validate(rows[1])
    assert (type(dataset[1].boxes), dataset[1].boxes.canvas_size) == (BoundingBoxes, (4, 6))
    for batch in [*dataset.dataloader(batch_size=3), *dataset.dataloader(batch_size=3)]:
        assert batch == Scene.collate(rows)
        kinds = [type(each) for each in (batch.image, batch.mask, batch.points, batch.views[0])]
        assert kinds == [Image, Mask, KeyPoints, Image]
        assert [boxes.canvas_size for boxes in batch.boxes] == [(2, 6), (4, 6), (3, 6)]
        assert batch.boxes[0].format.name == "XYWH"


class Scan(Schema):
    image: Float32[MetaTensor, "1 2 2 2"]


class ScanViews(Schema):
    image: list[Float32[MetaTensor, "1 2 2 2"]]


@pytest.mark.parametrize(("made", "wrap"), [(Scan, lambda x: x), (ScanViews, lambda x: [x])])
def test_an_affine_is_not_lost_in_silence(made, wrap, tmp_path):
    scan = MetaTensor(torch.ones(1, 2, 2, 2), affine=torch.diag(torch.tensor([2.0, 2, 2, 1])))
    with pytest.raises(TypedataError, match="MetaTensor, and its metadata would be lost"):
        save_dataset(typed([{"image": wrap(scan)}], made), tmp_path)


def test_nor_is_the_way_that_boxes_are_clamped(tmp_path):
    boxes = BoundingBoxes(row(2)["boxes"], format="xywh", canvas_size=(2, 6), clamping_mode="hard")
    with pytest.raises(TypedataError, match="BoundingBoxes, and its metadata would be lost"):
        save_dataset(typed([row(2) | {"boxes": boxes}], Scene), tmp_path)
