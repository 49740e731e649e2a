"""A transform never moves an image and leaves its mask, boxes or points behind in silence."""

import numpy as np
import pytest
import torch
from jaxtyping import Float32, Int64
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset
from torchvision.transforms import v2
from torchvision.tv_tensors import BoundingBoxes, Image, KeyPoints, Mask

from tests.datasets.test_tuples import Changed
from tests.declaring import floats, ints, schema
from typedata import SampleError, TypedataError, TypedDataset, TypedLoader, check, field, typed

H, W = 8, 12
FLIP = v2.RandomHorizontalFlip(p=1)
FIELDS = {
    "mask": (ints("h w"), {}, torch.arange(H * W).view(H, W) % 5),
    "depth": (floats("1 h w"), {}, torch.rand(1, H, W)),
    "boxes": (floats("n 4"), {"boxes": "xyxy", "within": "h w"}, torch.tensor([[0.0, 0, 2, 3]])),
    "points": (floats("n 3"), {"points": "xyv"}, torch.tensor([[1.0, 2, 2]])),
}


def plain(key):
    """A schema with an image and that field, and a sample."""
    annotation, options, value = FIELDS[key]
    made = schema(image=floats("3 h w"), **{key: (annotation, field(**options))})
    return made, {"image": torch.rand(3, H, W), key: value}


class Own(TypedDataset):
    def __init__(self, made, read):
        self.schema, self.read = made, read

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return self.read()


class InBatches(Own):
    def __getitems__(self, indices):
        return [self.read() for _ in indices]


class Stream(IterableDataset):
    def __init__(self, read):
        self.read = read

    def __iter__(self):
        yield self.read()


class Untyped:
    def __init__(self, read):
        self.read = read

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return self.read()


def batches(data, **options):
    return list(TypedLoader(data, 2, **options))


WAYS = {
    "in a typed dataset": lambda made, row, f: Own(made, lambda: f(row))[0],
    "in __getitems__": lambda made, row, f: batches(InBatches(made, lambda: f(row))),
    "in a dataset, as arguments": lambda made, row, f: batches(
        typed(Untyped(lambda: f(*row.values())), made)
    ),
    "in a stream": lambda made, row, f: batches(typed(Stream(lambda: f(row)), made)),
    "as transform": lambda made, row, f: list(DataLoader(typed([row], made, f))),
    "as a stream's transform": lambda made, row, f: batches(typed(Stream(row.copy), made, f)),
    "on a sample": lambda made, row, f: f(made.validate(row)),
    "on a tuple": lambda made, row, f: f(typed([row], made, output="tuple")[0]),
    "in a wrapper": lambda made, row, f: batches(Changed(typed([row], made), f)),
    "as batch_transform": lambda made, row, f: batches(typed([row], made), batch_transform=f),
    "on a batch": lambda made, row, f: f(made.collate([row, row]).to("meta")),
}


@pytest.mark.parametrize("key", FIELDS)
@pytest.mark.parametrize("way", WAYS)
def test_a_flip_is_refused_and_a_change_of_colour_passes(way, key):
    with pytest.raises(TypedataError, match=f"{key}: RandomHorizontalFlip moved the image"):
        WAYS[way](*plain(key), v2.Compose([v2.RandomInvert(p=1), FLIP]))
    WAYS[way](*plain(key), v2.Compose([v2.RandomInvert(p=1), v2.RandomHorizontalFlip(p=0)]))


TWO_WAYS = pytest.mark.parametrize("way", ["as transform", "on a sample"])


class Mirror(v2.RandomHorizontalFlip):
    pass


@TWO_WAYS
@pytest.mark.parametrize(
    "transform",
    [
        Mirror(p=1),
        v2.RandomVerticalFlip(p=1),
        v2.RandomRotation((9, 9)),
        v2.RandomResizedCrop((H, W)),
        v2.RandomApply([v2.RandomAffine(9)], p=1),
        v2.ElasticTransform(sigma=1),
        v2.CenterCrop(4),
        v2.Resize(4),
        v2.RandAugment(num_ops=9),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_so_is_any_transform_that_moves_pixels(way, transform):
    torch.manual_seed(0)
    with pytest.raises(SampleError, match=r"(?s)mask: \w+ moved the image.*the class Mask"):
        WAYS[way](*plain("mask"), transform)


@TWO_WAYS
@pytest.mark.parametrize("key", ["mask", "boxes"])
def test_so_is_a_field_that_is_taken_for_the_image(way, key):
    _, row = plain(key)
    backwards = schema(**{key: (FIELDS[key][0], field(**FIELDS[key][1]))}, image=floats("3 h w"))
    with pytest.raises(SampleError, match="moved the image"):
        WAYS[way](backwards, dict(reversed(row.items())), FLIP)


@TWO_WAYS
def test_so_are_boxes_in_a_list_of_records(way):
    things = list[schema(bbox=(floats("4"), field(boxes="xyxy")))], field(along="n")
    row = {"image": torch.rand(3, H, W), "things": [{"bbox": [0, 0, 2, 3]}]}
    with pytest.raises(SampleError, match=r"things\.bbox: RandomHorizontalFlip"):
        WAYS[way](schema("n", image=floats("3 h w"), things=things), row, FLIP)


def test_so_is_a_batch_of_which_the_labels_or_only_the_first_image_are_moved():
    made, row = plain("mask")
    labelled = schema(label=int, image=floats("3 h w"))
    with pytest.raises(TypedataError, match="image: RandomHorizontalFlip"):
        FLIP(labelled.collate([(label, row["image"]) for label in range(2)]))
    listed = made.replace(fields={"mask": None, "image": {"collate": "list"}})
    with pytest.raises(TypedataError, match="image: RandomHorizontalFlip"):
        FLIP(listed.collate([row, {"image": torch.rand(3, 5, 5)}]))


def test_so_is_cutmix_beside_a_mask():
    made, (_, row) = schema(image=floats("3 h w"), mask=ints("h w"), label=int), plain("mask")
    batch, mix = made.collate([row | {"label": 1}] * 2), v2.CutMix(num_classes=2)
    with pytest.raises(TypedataError, match="mask: CutMix moved the image"):
        mix(batch)
    del batch["mask"]
    assert mix(batch).label.shape == (2, 2)


@TWO_WAYS
def test_so_is_a_target_that_is_the_very_same_tensor_as_the_image(way):
    image = torch.rand(3, H, W)
    made = schema(image=floats("3 h w"), clean=floats("3 h w"))
    with pytest.raises(SampleError, match="clean: RandomHorizontalFlip"):
        WAYS[way](made, {"image": image, "clean": image}, FLIP)


@pytest.mark.parametrize(
    "convert", [Tensor.numpy, Tensor.tolist, lambda mask: mask.to(torch.uint8)[None]]
)
def test_a_mask_is_known_again_after_the_dataset_has_converted_it(convert):
    """Declaring its class does not help, since it is wrapped only after the transform."""
    made, (_, row) = schema(image=floats("3 h w"), mask=Int64[Mask, "a b"]), plain("mask")

    def read():
        shrink_and_flip = v2.Compose([v2.Resize(4), FLIP])
        image, mask = shrink_and_flip(v2.ToPILImage()(row["image"]), convert(row["mask"]))
        return v2.PILToTensor()(image) / 255, torch.as_tensor(mask).long().squeeze()

    with pytest.raises(SampleError, match=r"(?s)Own\[0\].*mask: RandomHorizontalFlip"):
        Own(made, read)[0]


@pytest.mark.parametrize("way", [way for way in WAYS if "batch" not in way])
def test_with_their_classes_they_move_together(way):
    made = schema(
        image=Float32[Image, "3 h w"],
        mask=Int64[Mask, "h w"],
        boxes=(floats("n 4"), field(boxes="xyxy", within="h w", collate="list")),
        features=floats("n 4"),
    )
    boxes = FIELDS["boxes"][2]
    row = {"image": Image(torch.rand(3, H, W)), "mask": Mask(FIELDS["mask"][2])}
    row |= {"boxes": BoundingBoxes(boxes, format="XYXY", canvas_size=(H, W)), "features": boxes}
    WAYS[way](made, row, FLIP)


@TWO_WAYS
def test_what_stays_right_without_moving_passes(way):
    made = schema(
        image=floats("3 _ _"),
        mask=ints("h w"),
        boxes=(floats("n 4"), field(boxes="xyxy", normalized=True)),
    )
    row = plain("mask")[1] | {"boxes": torch.tensor([[0, 0, 0.5, 0.5]])}
    WAYS[way](made, row, v2.Resize(4))
    WAYS[way](*plain("mask"), v2.Compose([v2.Resize((H, W)), v2.CenterCrop((H, W))]))
    made, row = plain("boxes")
    WAYS[way](made, row | {"boxes": torch.zeros(0, 4)}, FLIP)


def test_a_dataset_that_moves_its_boxes_itself_passes():
    made, row = plain("boxes")

    def read():
        image, boxes = FLIP(row["image"], row["boxes"].clone())
        boxes[:, [0, 2]] = W - boxes[:, [2, 0]]
        return image, boxes

    assert Own(made, read)[0].boxes.tolist() == [[10, 0, 12, 3]]


@pytest.mark.parametrize("workers", [0, 1])
def test_once_it_is_found_no_such_sample_gets_through(workers):
    made, row = plain("mask")
    data = typed([row] * 600, made, v2.RandomApply([FLIP], p=0.2))
    loader = data.dataloader(50, on_error="skip", max_errors=None, num_workers=workers, seed=0)
    assert all(torch.equal(image, row["image"]) for batch in loader for image in batch.image)
    assert 60 < len(loader.errors) < 200
    assert {error.field for error in check(data, limit=99).errors} == {"mask"}


Pose = schema(
    image=Float32[Image, "3 h w"],
    points=(Float32[KeyPoints, "n 2"], field(points="xy", within="h w")),
)


@pytest.mark.parametrize("vertical", [0, 1])
@pytest.mark.parametrize("horizontal", [0, 1])
def test_a_valid_keypoint_is_valid_after_a_flip(horizontal, vertical):
    points = [[x, y] for x in (-0.5, 0, W - 0.5, W) for y in (-0.5, 0, H - 0.5, H)]
    flip = v2.Compose([v2.RandomHorizontalFlip(horizontal), v2.RandomVerticalFlip(vertical)])
    flipped = flip(Pose(torch.rand(3, H, W), points))
    assert flipped.points.min() == (-1 if horizontal or vertical else -0.5)
    assert torch.equal(Pose.collate([flipped]).points[0], Pose.validate(flipped).points)


@pytest.mark.parametrize("convert", [list, np.array, torch.tensor])
def test_a_point_that_a_dataset_marks_as_missing_is_still_named(convert):
    sample = torch.rand(3, H, W), convert([[1.0, 1], [-1, -1]])
    for attempt in (Pose.validate, lambda sample: Pose.collate([sample])):
        with pytest.raises(SampleError, match=r"got \[-1, -1\]"):
            attempt(sample)
