"""A subclass of Tensor keeps its class and attributes, wherever it stays a tensor of its own."""

import pickle
import subprocess
import sys

import pytest
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from tests.conftest import ROOT
from tests.declaring import Rows, assert_named, floats, schema
from typedata import Ragged, SampleError, SchemaError, TypedLoader, field, load_schema


class Tagged(Tensor):
    """torch's own operations keep this class, but drop its attributes."""


def tagged(values, **attributes):
    tensor = torch.as_tensor(values).as_subclass(Tagged)
    vars(tensor).update(attributes)
    return tensor


def tags(tensors):
    return [(type(each), vars(each)) for each in tensors]


Both = schema("n", stacked=floats("n"), listed=(floats("n"), field(collate="list")))
ROWS = [
    (tagged([1.0], history=["a"]), tagged([2.0], history=["b"])),
    ([1, 2], tagged(torch.ones(2, dtype=torch.float64), history=["c"])),
    ([3], [4]),
]
LISTED = [(Tagged, {"history": ["b"]}), (Tagged, {"history": ["c"]}), (Tensor, {})]


def test_samples_keep_it_even_where_the_dtype_changes():
    dataset = Rows(Both, ROWS)
    for samples in (list(map(Both.validate, ROWS)), dataset.__getitems__([0, 1, 2])):
        assert tags(sample.listed for sample in samples) == LISTED
        assert tags([samples[0].stacked]) == [(Tagged, {"history": ["a"]})]
        assert samples[1].listed.dtype is torch.float32


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("loader", [TypedLoader, DataLoader])
def test_a_listed_field_keeps_it_and_a_stacked_one_is_plain(loader, workers):
    [batch] = loader(Rows(Both, ROWS), batch_size=3, num_workers=workers)
    assert type(batch.stacked) is Tensor
    assert batch.stacked.tolist() == [[1, 0], [1, 2], [3, 0]]
    assert [each.tolist() for each in batch.listed] == [[2], [1, 1], [4]]
    assert tags(batch.listed) == LISTED


def test_small_stacked_ones_keep_it_in_samples_only():
    made = schema(x=(floats("2"), field(min=0)))
    rows = [(tagged([1.0, number], number=number),) for number in range(3)]
    batch = made.collate(rows)
    assert (type(batch.x), batch.x.tolist()) == (Tensor, [[1, 0], [1, 1], [1, 2]])
    assert [sample.x.number for sample in Rows(made, rows).__getitems__([2, 1])] == [2, 1]
    assert_named(made, rows[0], (tagged([1.0, -1.0]),), "x", "at least 0")


def test_it_survives_moving_pickling_and_unbatch():
    batch = Both.collate(ROWS)
    assert tags(batch.to("meta", torch.float16).listed) == LISTED
    assert tags(pickle.loads(pickle.dumps(batch)).listed) == LISTED
    assert tags(sample.listed for sample in batch.unbatch()) == LISTED


@pytest.mark.cuda
def test_it_survives_pinning():
    pinned = Both.collate(ROWS).pin_memory().listed
    assert pinned[0].is_pinned() and tags(pinned) == LISTED


def test_a_batch_shares_neither_memory_nor_history_with_the_dataset():
    first = Both.collate(ROWS).listed[0]
    first.zero_().history.append("flipped")
    assert (ROWS[0][1].tolist(), ROWS[0][1].history) == ([2], ["b"])


def scene(ragged="h w n", **options):
    boxes = field(boxes="xyxy", within="h w", collate="list", **options)
    return schema(ragged, image=floats("h w"), boxes=(floats("n 4"), boxes))


def sample_on(canvas_size, boxes=((0.0, 0, 2, 2),)):
    return torch.zeros(4, 8), tagged(boxes, canvas_size=canvas_size)


def test_a_canvas_that_is_not_the_images_is_named():
    due = "expected the image's canvas_size, (4, 8), got (8, 4)"
    assert_named(scene(), sample_on((4, 8)), sample_on((8, 4)), "boxes", due)


@pytest.mark.parametrize("repair", [False, True])
def test_the_canvas_follows_a_truncated_image(repair):
    made = scene(["h n", Ragged("w", max_length=6, truncate="right")], repair=repair)
    raw = sample_on((4, 8))
    assert made.validate(raw).boxes.canvas_size == (4, 6)
    assert made.collate([raw]).boxes[0].canvas_size == (4, 6)
    assert raw[1].canvas_size == (4, 8)
    with pytest.raises(SampleError, match=r"\(4, 8\), got \(4, 6\)"):
        made.collate([raw, sample_on((4, 6))])


@pytest.mark.parametrize("repair", [False, True])
def test_it_survives_truncation_and_repair(repair):
    made = scene(["h w", Ragged("n", max_length=1, truncate="left")], repair=repair)
    [boxes] = made.collate([sample_on((4, 8), [[0.0, 0, 9, 9], [1, 1, 2, 2]])]).boxes
    assert (type(boxes), boxes.canvas_size, boxes.tolist()) == (Tagged, (4, 8), [[1, 1, 2, 2]])


@pytest.mark.long
def test_a_file_is_read_without_its_library_and_no_sample_is_blamed(tmp_path):
    program = f"""
import sys, typedata
sys.modules["monai"] = None
made = typedata.load_schema({str(ROOT / "schemas" / "patches_3d.yaml")!r})
print("read")
list(typedata.typed([{{}}], made).dataloader(on_error="skip"))
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT)
    assert run.stdout == "read\n"
    assert "SchemaError: array_type: MetaTensor needs monai" in run.stderr


@pytest.mark.parametrize(
    ("entry", "term"),
    [
        ("shape: h w, array_type: Image", "ends in 'c h w'"),
        ("shape: n 4, array_type: BoundingBoxes, within: h w, boxes: xyxy", "collate='list'"),
        ("shape: n 4, array_type: BoundingBoxes, boxes: xyxy, collate: list", "within='h w'"),
        ("shape: n 4, array_type: BoundingBoxes, collate: list", "need their format"),
        ("shape: n 3, array_type: KeyPoints, points: xyv, within: h w", "need points='xy'"),
        ("shape: 1 left, array_type: MetaTensor", "affine would not follow"),
        ("shape: n, array_type: os.system", "array_type must be 'Image', 'Video'"),
    ],
)
def test_an_array_type_that_cannot_hold_the_field_is_refused(tmp_path, entry, term):
    ragged = "ragged: {h w n: {}, left: {padding_side: left}}"
    fields = f"  image: uint8[h w]\n  ids: int64[n left]\n  x: {{type: float32, {entry}}}"
    (tmp_path / "made.yaml").write_text(f"typedata: 1\n{ragged}\nfields:\n{fields}\n")
    with pytest.raises(SchemaError, match=term):
        load_schema(tmp_path / "made.yaml")
