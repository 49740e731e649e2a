"""torchvision's detection models get from a typed dataset just what they got from the bare one."""

import pytest
import torch
from jaxtyping import Float32, Int64, UInt8
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchvision.models.detection import (
    KeypointRCNN,
    MaskRCNN,
    faster_rcnn,
    keypoint_rcnn,
    mask_rcnn,
)
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.transforms import v2
from torchvision.tv_tensors import BoundingBoxes, Image, KeyPoints, Mask

from tests.datasets.test_tuples import Changed
from typedata import SampleError, Schema, TypedLoader, field, typed


class Target(Schema, ragged="n"):
    boxes: Float32[BoundingBoxes, "n 4"] = field(boxes="xyxy", within="h w")
    labels: Int64[Tensor, "n"] = field(classes=3)
    masks: UInt8[Mask, "n h w"] = field(max=1)
    keypoints: Float32[KeyPoints, "n 2 2"] = field(points="xy", within="h w")


class Scene(Schema, ragged="h w"):
    image: Float32[Image, "3 h w"] = field(collate="list")
    target: Target = field(collate="list")


def plain_row(i):
    height, width = 32 + 4 * i, 48
    boxes = torch.tensor([[2.0 + n, 3, 20 + 5 * n, 25] for n in range(i + 1)])
    masks = torch.zeros(i + 1, height, width, dtype=torch.uint8)
    masks[:, 5:20, 6:15] = 1
    keypoints = boxes.reshape(-1, 2, 2) * 0.5 + 5
    target = {"boxes": boxes, "labels": torch.arange(i + 1) % 2 + 1, "masks": masks}
    image = torch.rand(3, height, width, generator=torch.Generator().manual_seed(i))
    return image, {**target, "keypoints": keypoints}


def row(i):
    image, target = plain_row(i)
    size = tuple(image.shape[1:])
    target["boxes"] = BoundingBoxes(target["boxes"], format="XYXY", canvas_size=size)
    target["keypoints"] = KeyPoints(target["keypoints"], canvas_size=size)
    return Image(image), {**target, "masks": Mask(target["masks"])}


AUGMENT = v2.Compose([v2.RandomHorizontalFlip(p=1), v2.Resize(40), v2.SanitizeBoundingBoxes()])


def zipped(batch):
    return tuple(zip(*batch, strict=True))


def backwards(make):
    """In the order that `Changed` reads them in."""
    return [make(1), make(0)]


def before():
    return typed(backwards(row), Scene, AUGMENT, output="tuple")


def after():
    return Changed(typed([plain_row(0), plain_row(1)], Scene, output="tuple"), AUGMENT)


LOADERS = {
    "before": lambda: TypedLoader(before(), 2),
    "before, with a worker": lambda: TypedLoader(before(), 2, num_workers=1),
    "before, stock": lambda: DataLoader(before(), 2),
    "before, zipped": lambda: TypedLoader(before(), 2, collate_fn=zipped),
    "after": lambda: TypedLoader(after(), 2),
    "after, stock and zipped": lambda: DataLoader(after(), 2, collate_fn=zipped),
}


def tiny(kind):
    backbone = nn.Conv2d(3, 8, 4, stride=4)
    backbone.out_channels = 8
    options = {
        "box_head": faster_rcnn.TwoMLPHead(8 * 7 * 7, 16),
        "box_predictor": faster_rcnn.FastRCNNPredictor(16, 3),
        "min_size": 40,
        "rpn_anchor_generator": AnchorGenerator(((16, 32),), ((1.0,),)),
        "box_batch_size_per_image": 8,
    }
    if kind == "masks":
        head = mask_rcnn.MaskRCNNHeads(8, [8], 1)
        predictor = mask_rcnn.MaskRCNNPredictor(8, 8, 3)
        return MaskRCNN(backbone, mask_head=head, mask_predictor=predictor, **options)
    head = keypoint_rcnn.KeypointRCNNHeads(8, [8])
    predictor = keypoint_rcnn.KeypointRCNNPredictor(8, 2)
    return KeypointRCNN(backbone, keypoint_head=head, keypoint_predictor=predictor, **options)


def step(kind, loader):
    """The losses, and the weights afterwards."""
    [(images, targets)] = loader
    targets = [dict(target) for target in targets]
    for target in targets:
        points = target["keypoints"].as_subclass(Tensor)
        target["keypoints"] = torch.cat([points, torch.ones_like(points[..., :1])], -1)
    torch.manual_seed(0)
    model = tiny(kind)
    losses = model(images, targets)
    sum(losses.values()).backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    return {name: loss.item() for name, loss in losses.items()}, model.backbone.weight.tolist()


@pytest.mark.parametrize(("kind", "loss"), [("masks", "loss_mask"), ("points", "loss_keypoint")])
@pytest.mark.parametrize("loader", LOADERS)
def test_a_step_has_the_loss_that_the_zip_collate_gives(kind, loss, loader):
    usual = step(kind, DataLoader(list(map(AUGMENT, backwards(row))), 2, collate_fn=zipped))
    assert usual[0][loss] > 0
    assert usual != step(kind, DataLoader(backwards(row), 2, collate_fn=zipped))
    assert step(kind, LOADERS[loader]()) == usual


def test_a_box_that_a_crop_after_the_check_left_without_area_is_named():
    cropped = Changed(typed([row(0)], Scene, name="scenes"), v2.CenterCrop(4))
    with pytest.raises(SampleError, match=r"(?s)^scenes\[0\].*target\.boxes"):
        list(TypedLoader(cropped))
