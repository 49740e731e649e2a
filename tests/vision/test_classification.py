"""An `ImageFolder`'s loops run unchanged on the typed dataset, and see the same batches."""

import numpy as np
import pytest
import torch
from jaxtyping import Float32
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, default_collate
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from typedata import Schema, TypedataError, TypedLoader, check, field, typed

TO_FLOATS = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])


class Photo(Schema):
    image: Float32[Tensor, "3 8 8"] = field(min=0, max=1)
    label: int = field(classes=3)


def folder(root, transform, classes=("ash", "elm", "oak")):
    rng = np.random.default_rng(0)
    for name in classes:
        (root / name).mkdir(parents=True)
        for number in range(2):
            pixels = rng.integers(256, size=(12, 16, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(root / name / f"{number}.png")
    return ImageFolder(root, transform)


def crop(size):
    return v2.Compose([v2.RandomResizedCrop(size), TO_FLOATS])


def train_with_mixup_in_the_collate(dataset, loader_type):
    mixup = v2.MixUp(num_classes=len(dataset.classes))
    loader = loader_type(dataset, 3, collate_fn=lambda batch: mixup(*default_collate(batch)))
    return [(images.tolist(), labels.tolist()) for images, labels in loader]


def train_with_mixup_in_the_loop(dataset, loader_type):
    mixup, seen = v2.MixUp(num_classes=len(dataset.classes)), []
    for images, labels in loader_type(dataset, 3):
        images, labels = mixup(images, labels)
        seen.append((images.tolist(), labels.tolist()))
    return seen


def train_on_views(dataset, loader_type):
    return [
        (torch.cat(views[:2]).tolist(), torch.cat(views[2:]).tolist())
        for views, _ in loader_type(dataset, 3)
    ]


def assert_same_training(train, bare, wrapped, loader_type):
    torch.manual_seed(0)
    usual = train(bare, DataLoader)
    torch.manual_seed(0)
    assert train(wrapped, loader_type) == usual
    assert len(usual) == 2


@pytest.mark.parametrize("loader_type", [TypedLoader, DataLoader])
@pytest.mark.parametrize("train", [train_with_mixup_in_the_collate, train_with_mixup_in_the_loop])
def test_mixup(train, loader_type, tmp_path):
    bare = folder(tmp_path, crop(8))
    assert_same_training(train, bare, typed(bare, Photo, output="tuple"), loader_type)


@pytest.mark.parametrize("loader_type", [TypedLoader, DataLoader])
def test_multi_crop(loader_type, tmp_path):
    class Views(Schema):
        views: list[Float32[Tensor, "3 _ _"]]
        label: int

    bare = folder(tmp_path, lambda image: [crop(size)(image) for size in (8, 8, 4, 4, 4)])
    assert_same_training(train_on_views, bare, typed(bare, Views, output="tuple"), loader_type)


def test_a_split_that_lacks_a_folder(tmp_path):
    whole = typed(folder(tmp_path / "a", crop(8)), Photo)
    lacking = typed(folder(tmp_path / "b", crop(8), ["ash", "oak"]), Photo)
    assert not check(whole).warnings
    assert [warning.kind for warning in check(lacking).warnings] == ["class names"]
    with pytest.raises(
        TypedataError, match=r"class 1 is 'elm' in ImageFolder \(part 0\) and 'oak'"
    ):
        TypedLoader(whole + lacking)
