"""Fields that are declared with torchvision's classes."""

import itertools
import pickle
import runpy

import numpy as np
import pytest
import torch
from jaxtyping import Float32, UInt8
from torch import Tensor
from torch.utils.data import DataLoader
from torchvision.ops import box_convert
from torchvision.transforms import v2
from torchvision.tv_tensors import BoundingBoxes, BoundingBoxFormat, Image, KeyPoints, Mask, Video

from tests.declaring import ALL_SCHEMAS, READY_SCHEMAS, Rows, assert_named, floats, schema
from typedata import Schema, SchemaError, TypedLoader, dump_schema, field, load_schema
from typedata._cli.tools.codegen import generate


class Scene(Schema, ragged="h w n"):
    image: UInt8[Image, "3 h w"] = field(collate="list")
    boxes: Float32[BoundingBoxes, "n 4"] = field(boxes="xyxy", within="h w", collate="list")


class Clip(Schema, ragged="h w"):
    frames: UInt8[Video, "2 3 h w"]
    mask: UInt8[Mask, "h w"]
    joints: Float32[KeyPoints, "1 2"] = field(points="xy", within="h w")


IMAGE = torch.zeros(3, 50, 100, dtype=torch.uint8)
IMAGE[:, :10, :10] = 1


def wrapped(canvas_size=(50, 100), box_format="xyxy"):
    boxes = BoundingBoxes([[0, 0, 10, 10]], format=box_format, canvas_size=canvas_size)
    return Image(IMAGE), boxes


Plain = Scene.replace(fields={name: {"array_type": None} for name in ("image", "boxes")})


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("loader", [TypedLoader, DataLoader])
@pytest.mark.parametrize(
    ("made", "row"),
    [(Scene, (IMAGE.numpy(), [[0, 0, 10, 10]])), (Scene, wrapped()), (Plain, wrapped())],
    ids=["plain input", "wrapped input", "plain fields"],
)
def test_a_flip_after_the_loader_moves_image_and_boxes(made, row, loader, workers):
    batches = list(loader(Rows(made, [row] * 6), batch_size=2, num_workers=workers))
    for batch in [*batches, pickle.loads(pickle.dumps(batches[0])), batches[0].to("cpu")]:
        image, boxes = v2.RandomHorizontalFlip(1)(batch.image[1], batch.boxes[1])
        assert boxes.tolist() == [[90, 0, 100, 10]]
        assert type(image) is Image and image[:, :10, 90:].all()


def test_every_way_to_a_sample_wraps_it():
    rows = [(IMAGE, []), (IMAGE[:, :20], np.array([[0, 0, 1, 1]]))]
    dataset = Rows(Scene, rows)
    ways = [dataset[0], dataset[1]], dataset.__getitems__([0, 1]), Scene.collate(rows).unbatch()
    for samples in ways:
        assert [type(sample.image) for sample in samples] == [Image, Image]
        assert [sample.boxes.canvas_size for sample in samples] == [(50, 100), (20, 100)]
        assert [sample.boxes.shape for sample in samples] == [(0, 4), (1, 4)]
        assert samples[0].boxes.format is BoundingBoxFormat.XYXY


@pytest.mark.parametrize("made", [Scene, Plain])
def test_a_canvas_or_a_format_that_is_not_the_declared_one_is_named(made):
    assert_named(made, wrapped(), wrapped((100, 50)), "boxes", "(50, 100), got (100, 50)")
    assert_named(made, wrapped(), wrapped(box_format="xywh"), "boxes", "in xywh")


def test_another_class_is_not_taken_for_the_declared_one():
    assert_named(Scene, wrapped(), (Mask(IMAGE), []), "image", "expected Image", "got Mask")


def test_repair_keeps_what_the_boxes_carry():
    boxes = [[0, 0, 0, 0], [90, 0, 110, 10]]
    boxes = BoundingBoxes(boxes, format="xyxy", canvas_size=(50, 100), clamping_mode="hard")
    [kept] = Scene.replace(fields={"boxes": {"repair": True}}).collate([(IMAGE, boxes)]).boxes
    assert (kept.tolist(), kept.clamping_mode) == ([[90, 0, 100, 10]], "hard")


def test_a_padded_batch_has_the_classes_and_the_padded_canvas():
    samples = [Clip.example(seed, h=4, w=width) for seed, width in enumerate((6, 9))]
    batch = Clip.collate([{k: v.numpy() for k, v in each.items()} for each in samples])
    assert list(map(type, batch.as_tuple())) == [Video, Mask, KeyPoints]
    assert batch.joints.canvas_size == batch.to("meta").joints.canvas_size == (4, 9)
    assert batch.unbatch() == samples
    assert [sample.joints.canvas_size for sample in batch.unbatch()] == [(4, 6), (4, 9)]
    assert type(batch.unbatch()[0].mask) is Mask


def test_a_target_takes_its_list_from_the_schema_around_it():
    class Target(Schema, ragged="n"):
        boxes: Float32[BoundingBoxes, "n 4"] = field(boxes="xyxy", within="h w")
        masks: UInt8[Mask, "n h w"] = field(collate="pad")

    made = schema("h w", image=UInt8[Image, "3 h w"], target=(Target, field(collate="list")))
    batch = made.collate([made.example(h=3, w=width, n=1) for width in (4, 5)])
    assert [(type(each["masks"]), each["masks"].shape) for each in batch.target] == [
        (Mask, (1, 3, 5))
    ] * 2
    assert type(batch.unbatch()[0].target.masks) is Mask
    with pytest.raises(SchemaError, match="collate='list'"):
        schema("h w", image=UInt8[Image, "3 h w"], target=Target)


def test_a_file_and_its_generated_module_have_the_classes(tmp_path):
    assert "array_type: BoundingBoxes" in dump_schema(Scene, tmp_path / "scene.yaml")
    loaded = load_schema(tmp_path / "scene.yaml")
    (tmp_path / "scene.py").write_text(generate(loaded, "scene.yaml"))
    generated = runpy.run_path(str(tmp_path / "scene.py"))["Scene"]
    assert dump_schema(generated) == dump_schema(Scene)
    assert type(pickle.loads(pickle.dumps(loaded)).example().boxes) is BoundingBoxes


@pytest.mark.parametrize("path", sorted({*ALL_SCHEMAS} - {*READY_SCHEMAS}), ids=lambda p: p.stem)
def test_a_ready_schema_batches_its_own_examples(path):
    made = load_schema(path)
    batch = made.collate([made.example(seed) for seed in range(3)])
    assert made.collate(batch.unbatch()) == batch
    assert type(batch.unbatch()[0].image).__name__ in ("Image", "MetaTensor")


def test_the_masks_and_points_of_a_list_of_records_have_their_classes():
    joints = Float32[KeyPoints, "1 2"], field(points="xy", within="h w")
    people = list[schema(mask=UInt8[Mask, "h w"], joints=joints)], field(along="n")
    made = schema("h w n", image=UInt8[Image, "3 h w"], people=people)
    samples = [made.example(h=4, w=width, n=count) for width, count in ((6, 2), (9, 1))]
    batch = made.collate(samples)
    assert (type(batch.people.mask), batch.people.mask.shape) == (Mask, (2, 2, 4, 9))
    assert batch.people.joints.canvas_size == (4, 9)
    assert batch.unbatch() == samples
    assert batch.unbatch()[0].people[1].joints.canvas_size == (4, 6)


ROTATED = ["xywhr", "cxcywhr", "xyxyxyxy"]


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(ROTATED, 2)))
def test_rotated_conversions_equal_box_convert(source, target):
    shares = torch.rand(200, 5, generator=torch.Generator().manual_seed(0))
    centred = shares * torch.tensor([100, 50, 30, 30, 358]) + torch.tensor([0, 0, 1, 1, -179])
    boxes = box_convert(centred, "cxcywhr", source)
    declared = Float32[Tensor, f"n {boxes.shape[1]}"], field(boxes=source, within="h w")
    batch = schema("n", image=floats("h w"), boxes=declared).collate([(torch.ones(50, 100), boxes)])
    due = box_convert(boxes, source, target)
    torch.testing.assert_close(batch.boxes_as("boxes", target)[0], due, atol=1e-4, rtol=1e-5)


def test_a_selection_keeps_the_classes_and_gets_its_own_canvas():
    clips = [Clip.example(h=9, w=9), Clip.example(h=4, w=5), Clip.example(h=6, w=3)]
    batch = Clip.collate(clips)
    selected = batch.select([1, 2])
    assert selected == Clip.collate(clips[1:])
    assert [type(value) for value in selected.as_tuple()] == [Video, Mask, KeyPoints]
    assert selected.joints.canvas_size == (6, 5)
    assert Clip.concat(batch.split(1)).joints.canvas_size == (9, 9)
    scenes = Scene.collate([Scene.example(h=9, w=9), wrapped()]).select([1])
    assert scenes.boxes[0].canvas_size == (50, 100)
