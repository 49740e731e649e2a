"""No conversion of a PIL image loses its content in silence, and a broken file is named."""

import functools

import h5py
import numpy as np
import pytest
import torch
from jaxtyping import Float64, UInt8
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader

from tests.declaring import collate, floats, ints, schema
from typedata import SampleError, check, field, typed

IDS = np.array([[0, 1, 7, 10]], np.uint8)
NONE = np.zeros_like(IDS)


def image(*bands):
    return Image.fromarray(np.dstack(bands).squeeze(2) if len(bands) == 1 else np.dstack(bands))


def masks(mode):
    return schema(x=(ints("1 4"), field(classes=13, image_mode=mode, cast=True)))


def photos(mode="RGB"):
    shape = f"{Image.getmodebands(mode)} h w"
    return schema(x=(UInt8[Tensor, shape], field(image_mode=mode)))


@pytest.mark.parametrize(
    ("mask", "mode", "term"),
    [
        (image(IDS, NONE, NONE), "L", r"getchannel\('R'\)"),
        (image(IDS, NONE, NONE, NONE + 255), "I", "mixes its channels"),
        (image(IDS), "1", "dithers"),
        (image(IDS).convert("PA"), "L", "palette"),
        (image(IDS.astype(np.float32) + 0.5), "I", "no whole number"),
        (image(IDS.astype(np.int32) * 10000), "I;16", "70000"),
    ],
)
def test_a_conversion_that_would_change_class_ids_is_named(mask, mode, term):
    with pytest.raises(SampleError, match=term):
        collate(masks(mode), mask)


@pytest.mark.parametrize("mask", [image(IDS, IDS, IDS), image(IDS.astype(np.int32))])
def test_one_that_keeps_them_is_not(mask):
    assert collate(masks("L"), mask).x.tolist() == [IDS.tolist()]


def stroke_in_a_palette():
    drawing = image((IDS > 0).astype(np.uint8)).convert("P")
    drawing.putpalette([0] * 6)
    drawing.info["transparency"] = 0
    return drawing


@pytest.mark.parametrize(
    "stroke", [image(NONE, NONE, NONE, IDS), image(NONE, IDS), stroke_in_a_palette()]
)
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_drawing_that_is_all_in_its_transparency_is_named(stroke, mode):
    with pytest.raises(SampleError, match=r"(?s)blank in mode.*alpha_composite"):
        collate(photos(mode), stroke)
    assert collate(photos("RGBA"), stroke).x[0, 3].any()


def test_colours_that_are_all_one_grey_are_named_and_a_blank_image_is_not():
    red_and_green = Image.fromarray(np.array([[[255, 0, 0], [0, 130, 0]]], np.uint8))
    with pytest.raises(SampleError, match="all alike in mode L"):
        collate(photos("L"), red_and_green)
    assert not collate(photos("L"), Image.new("RGBA", (2, 2), (0, 0, 0, 255))).x.any()


READS = {
    "index": lambda data: data[0],
    "loader": lambda data: list(data.dataloader()),
    "worker": lambda data: list(data.dataloader(num_workers=1, multiprocessing_context="fork")),
    "stock loader": lambda data: list(DataLoader(data)),
}


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize("name", ["cut.jpg", "cut.png", "cut.tiff", "cut.gif"])
def test_a_cut_file_that_was_opened_lazily_is_named_by_its_first_error(read, name, tmp_path):
    path = tmp_path / name
    Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype="u1")).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with Image.open(path) as lazy, pytest.raises(OSError) as first:
        lazy.load()
    with Image.open(path) as lazy:
        data = typed([{"x": lazy}], photos())
        with pytest.raises(SampleError, match=r"^list\[0\] could not be read") as caught:
            READS[read](data)
        assert check(data).errors == [caught.value]
    with Image.open(path) as frame, pytest.raises(SampleError, match=name):
        collate(schema(x=UInt8[Tensor, "t ..."]), [frame])
    assert caught.value.field == "x"
    assert f"OSError: {first.value} (in {path})" in str(caught.value)
    assert isinstance(caught.value.__cause__, OSError)


def test_so_is_any_other_lazy_value(tmp_path):
    made = schema(inner=schema(x=floats("2")))
    np.savez(tmp_path / "a.npz", x=np.array([None, None]))
    with np.load(tmp_path / "a.npz") as archive, pytest.raises(SampleError) as caught:
        made.collate([{"inner": archive}])
    assert (caught.value.field, type(caught.value.__cause__)) == ("inner.x", ValueError)
    assert "a.npz)" in str(caught.value)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        closed = file.create_dataset("x", data=np.ones(2))
    with pytest.raises(SampleError, match="could not be read") as caught:
        made.collate([{"inner": {"x": closed}}])
    assert caught.value.field == "inner.x"


DECLARABLE = ["1", "L", "P", "I", "F", "I;16", "LA", "RGB", "RGBA", "CMYK", "YCbCr", "HSV"]
DEEP = {"I;16": "<u2", "I;16L": "<u2", "I;16B": ">u2", "I;16N": "=u2", "I": "=i4", "F": "=f4"}
SHALLOW = [*(mode for mode in DECLARABLE if mode not in DEEP), "La", "PA", "RGBa", "RGBX", "LAB"]


def deep_image(mode, values):
    return Image.frombytes(mode, (len(values), 1), np.array(values, DEEP[mode]).tobytes())


@functools.cache
def exact_photos(mode):
    annotation = Float64[Tensor, f"{Image.getmodebands(mode)} h w"]
    return schema(x=(annotation, field(image_mode=mode, cast=True)))


def in_mode(mode, given):
    """Its pixels as `[channels, h, w]`, in a dtype that holds those of any mode."""
    made = exact_photos(mode)
    batched = collate(made, given).x[0]
    assert torch.equal(made.validate((given,)).x, batched)
    return batched.numpy()


def channels_first(picture):
    return np.atleast_3d(np.array(picture)).transpose(2, 0, 1)


def test_these_are_all_of_pillows_modes():
    assert {mode for mode in Image.MODES if not mode.startswith("BGR")} <= {*DEEP, *SHALLOW}


@pytest.mark.parametrize("target", DECLARABLE)
@pytest.mark.parametrize("source", DEEP)
def test_deep_pixels_keep_their_values_in_any_mode_or_are_named(source, target):
    small = [0, 1, 200, 255]
    grey = Image.fromarray(np.array([small], np.uint8))
    wanted = channels_first(grey if target in DEEP else grey.convert(target))
    assert np.array_equal(in_mode(target, deep_image(source, small)), wanted)
    for value in (300, 65535, 70000, -1, 0.5, 2**24 + 1):
        holders = [mode for mode in DEEP if np.array(value).astype(DEEP[mode]).item() == value]
        if source not in holders:
            continue
        given = deep_image(source, [7, value])
        if target in holders:
            assert in_mode(target, given).tolist() == [[[7, value]]]
        else:
            with pytest.raises(SampleError, match=f"(?s)got {value}.*Rescale the {source} image"):
                in_mode(target, given)


@pytest.mark.parametrize("target", DECLARABLE)
@pytest.mark.parametrize("source", SHALLOW)
def test_any_other_image_shows_the_same_in_any_mode(source, target):
    """Greys, which every mode can show, and half transparent where the source can be."""
    greys = np.array([[0, 255, 255, 0]] if "1" in (source, target) else [[0, 102, 204, 255]], "u1")
    opacity = 128 if source[-1] in "Aa" else 255
    drawn = image(greys, greys, greys, np.full_like(greys, opacity))
    if source in ("La", "PA"):
        given = drawn.convert("LA").convert(source) if source == "La" else palette_with_alpha(drawn)
    else:
        given = (drawn if source[-1] in "Aa" else drawn.convert("RGB")).convert(source)
    pixels = in_mode(target, given)
    if target == "P":  # indices, which tell the greys apart
        assert len(np.unique(pixels)) == len(np.unique(greys))
        return
    if target in ("1", *DEEP):
        shown = pixels[0] * (255 if target == "1" else 1)
    else:
        stored = pixels.transpose(1, 2, 0).astype(np.uint8).tobytes()
        shown = np.array(Image.frombytes(target, given.size, stored).convert("RGB"))[..., 0]
    assert np.abs(shown.astype(float) - greys).max() <= 3
    if target.endswith("A"):
        assert (pixels[-1] == opacity).all()


def palette_with_alpha(drawn):
    picture = Image.frombytes("PA", drawn.size, drawn.convert("LA").tobytes())
    picture.putpalette([level for level in range(256) for _ in range(3)])
    return picture


@pytest.mark.parametrize("mode", ["I;16", "I", "F", None])
def test_a_big_endian_tiff_keeps_its_values(mode, tmp_path):
    deep_image("I;16B", [300, 65535]).save(tmp_path / "scan.tiff")
    made = schema(x=(floats("1 2"), field(image_mode=mode, cast=True)))
    with Image.open(tmp_path / "scan.tiff") as scan:
        assert scan.mode == "I;16B" and collate(made, scan).x.tolist() == [[[300, 65535]]]


def test_each_frame_of_a_list_is_converted():
    made = schema(x=(UInt8[Tensor, "t h w"], field(image_mode="L")))
    frame = image(IDS).convert("P")
    frame.putpalette([255 - level for level in range(256) for _ in range(3)])
    assert collate(made, [frame, image(IDS)]).x[0].tolist() == [(255 - IDS).tolist(), IDS.tolist()]
    with pytest.raises(SampleError, match="got 300"):
        collate(made, [image(IDS), deep_image("I;16B", [0, 1, 2, 300])])
