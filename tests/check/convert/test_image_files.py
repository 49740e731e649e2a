"""Fields with `image_mode` that are given files, or lists of images."""

import io
import os

import numpy as np
import pytest
import torch
from jaxtyping import UInt8
from PIL import Image, ImageOps
from torch import Tensor

from tests.audit.test_input_warnings import save_16_bits
from tests.declaring import assert_named, floats, schema
from typedata import SampleError, field


def pictures(shape, mode="RGB", ragged="h w", **others):
    return schema(ragged, image=(UInt8[Tensor, shape], field(image_mode=mode)), **others)


Photo, Video = pictures("3 h w"), pictures("t 3 h w", ragged="t h w")


def drawn(height=12, width=20, seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), "u1"))


def saved(path, image=None, **options):
    (image or drawn()).save(path, **options)
    return str(path)


def pixels(image, mode="RGB"):
    return torch.from_numpy(np.atleast_3d(np.array(image.convert(mode)))).permute(2, 0, 1)


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "bmp", "gif", "tiff", "ppm"])
def test_every_form_of_a_file_gives_pillows_pixels(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    with Image.open(saved(path)) as image:
        due = pixels(image)
    content = path.read_bytes()
    forms = [path, str(path), content, {"bytes": content, "path": None}]
    forms.append({"bytes": None, "path": str(path)})
    for form in forms:
        assert torch.equal(Photo(image=form).image, due)
    assert torch.equal(Photo.collate([(form,) for form in forms]).image, due.expand(5, -1, -1, -1))


def test_a_bad_file_is_one_bad_sample_with_its_path(tmp_path):
    good = saved(tmp_path / "good.jpg", drawn(64, 64))
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "good.jpg").read_bytes()[:1500])
    bad = {"image": str(tmp_path / "cut.jpg")}
    assert_named(Photo, {"image": good}, bad, "image", "cut.jpg", "truncated")


def test_what_is_no_local_image_is_refused(tmp_path):
    (tmp_path / "empty.png").touch()
    (tmp_path / "a.eps").write_bytes(b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n")
    os.mkfifo(tmp_path / "pipe.png")
    for value, words in [
        (tmp_path / "gone.png", "gone.png.*No such file"),
        (tmp_path / "empty.png", "empty.png as an image: its format is unknown"),
        (tmp_path / "a.eps", "format is unknown"),
        (tmp_path / "pipe.png", "regular file"),
        (tmp_path, "regular file"),
        ("http://localhost/a.png", "got the URL"),
        ("images\\a.png", "Windows path"),
        ("a\0.png", "cannot open"),
        ("", "expected a path"),
        (b"abc", "a file of 3 bytes"),
    ]:
        with pytest.raises(SampleError, match=words):
            Photo(image=value)


@pytest.mark.parametrize("side", [11, 100])
def test_an_image_past_the_limit_is_not_decoded(tmp_path, monkeypatch, side):
    path = saved(tmp_path / "a.png", drawn(side, side))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    monkeypatch.delattr("PIL.ImageFile.ImageFile.load")
    with pytest.raises(SampleError, match=r"at most 100 pixels.*a\.png"):
        Photo(image=path)


def test_the_limit_counts_the_pixels_of_all_frames(tmp_path, monkeypatch):
    path = saved(tmp_path / "a.tiff", drawn(8, 8), save_all=True, append_images=[drawn(8, 8)])
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(SampleError, match="at most 100 pixels, in all its frames"):
        Video(image=path)


def test_any_problem_names_the_samples_file(tmp_path):
    made = pictures("3 h w", label=(int, field(classes=2)))
    with pytest.raises(SampleError, match=r"got 7 \(its image is '.*a\.png'\)"):
        made(image=saved(tmp_path / "a.png"), label=7)
    with pytest.raises(SampleError, match=r"got .*\(in .*a\.png\)"):
        pictures("3 9 9", ragged=())(image=tmp_path / "a.png")


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff"])
@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
def test_a_file_is_turned_upright(tmp_path, suffix, orientation):
    path = saved(tmp_path / f"a.{suffix}", exif=turned(orientation))
    with Image.open(path) as image:
        due = pixels(ImageOps.exif_transpose(image))
    assert torch.equal(Photo(image=path).image, due)
    assert Photo.__compiled__.checker.measure({"image": path}) == list(due.shape[1:])


@pytest.mark.parametrize(
    "annotation",
    [
        (floats("1 4") | None, field(boxes="xyxy", within="h w")),
        (floats("1 4") | None, field(boxes="cxcywh", normalized=True)),
        UInt8[Tensor, "h w"] | None,
        (UInt8[Tensor, "3 h w"] | None, field(image_mode="RGB")),
    ],
)
def test_an_annotated_image_keeps_its_stored_pixels(tmp_path, annotation):
    path = saved(tmp_path / "a.jpg", exif=turned(6))
    assert pictures("3 h w", other=annotation)(image=path).image.shape == (3, 12, 20)


def test_two_photos_of_one_fixed_size_are_each_turned(tmp_path):
    other = (UInt8[Tensor, "3 20 12"], field(image_mode="RGB"))
    path = saved(tmp_path / "a.jpg", exif=turned(6))
    sample = pictures("3 20 12", ragged=(), other=other)(image=path, other=path)
    assert sample.image.shape == sample.other.shape == (3, 20, 12)


def test_colours_of_16_bits_are_not_cut_to_8(tmp_path):
    save_16_bits(tmp_path / "deep.png")
    with pytest.raises(SampleError, match=r"16 bits a colour.*deep\.png"):
        Photo(image=tmp_path / "deep.png")


@pytest.mark.parametrize("form", [b"P6 1 1 %d \0\1\0\2\0\3", b"P3 1 1 %d 1 2 3 "])
def test_a_ppm_is_refused_only_past_8_bits(form):
    assert Photo(image=form % 255).image.shape == (3, 1, 1)
    for largest in (256, 65535):
        with pytest.raises(SampleError, match="16 bits a colour"):
            Photo(image=form % largest)


@pytest.mark.parametrize("suffix", ["jp2", "j2k"])
def test_a_jpeg_2000_is_refused_only_past_8_bits(suffix, tmp_path):
    path = tmp_path / f"a.{suffix}"
    drawn().save(path)
    assert torch.equal(Photo(image=path).image, pixels(drawn(), "RGB"))
    eight_bits, nine_bits = b"\x07\x01\x01" * 3, b"\x08\x01\x01" * 3
    with pytest.raises(SampleError, match="16 bits a colour"):
        Photo(image=path.read_bytes().replace(eight_bits, nine_bits))


def test_frames_come_from_a_list_or_from_one_file(tmp_path):
    frames = [drawn(seed=seed) for seed in range(3)]
    paths = [saved(tmp_path / f"{n}.png", frame.copy()) for n, frame in enumerate(frames)]
    whole = saved(tmp_path / "all.tiff", frames[0], save_all=True, append_images=frames[1:])
    for mode, shape in [("RGB", "t 3 h w"), ("L", "t 1 h w"), ("L", "t h w")]:
        made = pictures(shape, mode, "t h w")
        due = torch.stack([pixels(frame, mode) for frame in frames])
        for form in (frames, paths, np.array(paths), whole):
            assert torch.equal(made(image=form).image, due if len(shape) > 5 else due[:, 0])
    batch = Video.collate([(paths,), (whole,), (paths[0],)])
    assert batch.t_lengths.tolist() == [3, 3, 1]
    for made in (Photo, pictures("1 h w", "L"), pictures("h w", "L")):
        with pytest.raises(SampleError, match=r"got 3 frames.*all\.tiff"):
            made(image=whole)
    with pytest.raises(SampleError, match=r"(?s)several sizes.*item 3.*per="):
        Video(image=[*paths, drawn(5, 5)])


def test_a_jpeg_with_a_preview_is_one_image():
    content = io.BytesIO()
    drawn().save(content, "MPO", save_all=True, append_images=[drawn(4, 4)])
    assert Photo(image=content.getvalue()).image.shape == (3, 12, 20)
    assert Video(image=content.getvalue()).image.shape == (1, 3, 12, 20)
