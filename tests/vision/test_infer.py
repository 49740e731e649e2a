"""An inferred schema keeps the libraries' classes, and so their transforms keep working."""

import torch
from monai.data import MetaTensor
from torchvision.transforms import v2
from torchvision.tv_tensors import BoundingBoxes, Image, KeyPoints, Mask

from typedata import check, infer_schema, typed


def scene(n):
    size = (20 + n, 100 + n % 2)
    target = {
        "boxes": BoundingBoxes([[0.0, 0, 10, 10]] * n, format="XYWH", canvas_size=size),
        "masks": Mask(torch.ones(n, *size, dtype=torch.uint8)),
        "keypoints": KeyPoints(torch.ones(n, 17, 2), canvas_size=size),
        "labels": torch.ones(n, dtype=torch.int64),
    }
    return Image(torch.rand(3, *size)), target


def test_a_detection_dataset():
    data = [scene(n) for n in (2, 5, 6, 3)]
    assert check(data).ok
    [(images, targets)] = typed(data, infer_schema(data), output="tuple").dataloader(batch_size=4)
    assert list(map(type, targets[0].values())) == [BoundingBoxes, Mask, KeyPoints, torch.Tensor]
    _, flipped = v2.RandomHorizontalFlip(p=1)(images[0], targets[0])
    assert flipped["boxes"][0].tolist() == [90, 0, 10, 10]


def test_boxes_with_no_image_keep_their_class():
    data = [{"boxes": scene(n)[1]["boxes"]} for n in (1, 2)]
    assert type(infer_schema(data).collate(data).boxes[0]) is BoundingBoxes


def test_crops_of_scans():
    affine = torch.diag(torch.tensor([2.0, 2, 2, 1]))
    data = [[{"image": MetaTensor(torch.rand(1, 4, 4, 4), affine)} for _ in "ab"] for _ in "abc"]
    report = check(data)
    assert (report.ok, report.samples, report.warnings) == (True, 3, [])
    [batch] = typed(data, infer_schema(data), many=True).dataloader(batch_size=3)
    assert batch.image.affine.shape == (6, 4, 4)
