"""A folder gives what `ImageFolder` gives, and a VOC folder trains a detector."""

import pytest
import torch
from jaxtyping import Float32, Int64, UInt8
from torch import Tensor, nn
from torchvision.datasets import ImageFolder
from torchvision.models.detection import FasterRCNN, faster_rcnn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.transforms.v2.functional import pil_to_tensor

from tests.datasets.layouts.made import photos
from typedata import Schema, field, typed


def test_a_class_folder_has_the_samples_of_image_folder(tmp_path):
    names = ["b/10.jpg", "b/2.JPG", "b/x/1.png", "b/x y/1.png", "b c/1.bmp", "B2/1.png", "_a/1.png"]
    ours, theirs = typed(photos(tmp_path, *names)), ImageFolder(tmp_path)
    assert ours.classes == theirs.classes
    for sample, (image, label), (path, _) in zip(ours, theirs, theirs.samples, strict=True):
        assert (str(tmp_path / sample.path), sample.label) == (path, label)
        assert torch.equal(sample.image, pil_to_tensor(image))


class Smear(Schema, ragged="h w n", extra="ignore"):
    image: UInt8[Tensor, "3 h w"] = field(image_mode="RGB")
    boxes: Float32[Tensor, "n 4"] = field(boxes="xyxy", within="h w", repair=True)
    labels: Int64[Tensor, "n"] = field(classes=["background", "RBC", "WBC", "Platelets"])


@pytest.mark.slow
def test_the_blood_cells_train_a_detector(public_data):
    torch.manual_seed(0)
    backbone = nn.Sequential(nn.Conv2d(3, 8, 8, stride=8), nn.ReLU())
    backbone.out_channels = 8
    model = FasterRCNN(
        backbone,
        min_size=96,
        rpn_anchor_generator=AnchorGenerator(((8, 24),), ((1.0,),)),
        rpn_post_nms_top_n_train=32,
        box_head=faster_rcnn.TwoMLPHead(8 * 7 * 7, 16),
        box_predictor=faster_rcnn.FastRCNNPredictor(16, 4),
    )
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    losses, labels = [], []
    for batch in typed(public_data / "detection_bccd", Smear).dataloader(4, shuffle=True, seed=0):
        samples = batch.unbatch()
        targets = [{"boxes": each.boxes, "labels": each.labels} for each in samples]
        loss = sum(model([each.image / 255 for each in samples], targets).values())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        labels += [each.labels for each in samples]
    assert torch.cat(labels).bincount().tolist() == [0, 1556, 128, 141]  # two boxes have no area
    assert sum(losses[-5:]) < 0.8 * sum(losses[:5])
