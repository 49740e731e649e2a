"""Samples and batches show themselves in a notebook, with the pictures that the report has."""

import base64
import html
import io
import re

import numpy as np
import pytest
import torch
from jaxtyping import Float32, UInt8
from PIL import Image
from torch import Tensor

from tests.declaring import floats, schema
from tests.planted import Scene, Scenes, scene
from typedata import Batch, Ragged, Schema, check, field, typed


def page_of(shown):
    [page] = re.findall(r'^<iframe sandbox [^>]*srcdoc="([^"]*)"', shown._repr_html_())
    return html.unescape(page)


def images_in(page):
    found = re.findall(r'href="data:image/png;base64,([^"]*)"', page)
    return [np.array(Image.open(io.BytesIO(base64.b64decode(each)))) for each in found]


def lines_in(page):
    return re.findall(r'<svg class="curve"[^>]*><path d="([^"]*)"', page)


def pages_of(made, sample):
    """The pages of the sample, of its batch and of the report."""
    shown = made.validate(sample), made.collate([sample]), check([sample], schema=made)
    return list(map(page_of, shown))


def test_a_batch_shows_its_first_samples_by_index_and_without_padding():
    [batch] = typed(Scenes(40), Scene).dataloader(20, sampler=range(20, 40))
    page = page_of(batch)
    assert re.findall(r"Sample (\d+)", page) == list(map(str, range(20, 28)))
    for index, drawn in enumerate(images_in(page), 20):
        assert np.array_equal(drawn, scene(index)["image"].permute(1, 2, 0))
    assert page.count('class="good"') == sum(len(scene(n)["boxes"]) for n in range(20, 28))
    assert html.escape(repr(batch)) in page


@pytest.mark.parametrize(
    ("shape", "order"),
    [("t 3 h w", (0, 1, 2, 3)), ("t h w 3", (0, 2, 3, 1)), ("3 t h w", (1, 0, 2, 3))],
)
def test_a_video_shows_four_frames(shape, order):
    video = torch.randint(256, (8, 3, 10, 12), dtype=torch.uint8)
    for page in pages_of(schema("t", video=UInt8[Tensor, shape]), (video.permute(order),)):
        assert np.array_equal(images_in(page), video[1::2].permute(0, 2, 3, 1))
        assert "video: 4 of 8" in page


@pytest.mark.parametrize("shape", ["d h w", "1 d h w", "2 d h w"])
def test_a_volume_shows_four_slices(shape):
    volume = torch.randint(256, (8, 10, 12), dtype=torch.uint8)
    value = volume if shape[0] == "d" else volume.expand(int(shape[0]), -1, -1, -1)
    for page in pages_of(schema("d", scan=UInt8[Tensor, shape]), (value,)):
        assert np.array_equal(np.array(images_in(page))[..., 0], volume[1::2])


class Views(Schema):
    crops: list[UInt8[Tensor, "3 _ _"]]


class Photos(Schema, ragged=["n", Ragged("h w", per="n")]):
    crops: UInt8[Tensor, "n 3 h w"]


@pytest.mark.parametrize("made", [Views, Photos])
def test_a_list_shows_its_images(made):
    crops = [torch.randint(256, (3, side, side), dtype=torch.uint8) for side in (9, 5)]
    for page in pages_of(made, {"crops": crops}):
        for drawn, crop in zip(images_in(page), crops, strict=True):
            assert np.array_equal(drawn, crop.permute(1, 2, 0))


@pytest.mark.parametrize(
    ("shape", "sizes", "count"), [("t", (900,), 1), ("2 t", (2, 900), 2), ("t 9", (900, 9), 1)]
)
def test_audio_and_series_are_lines(shape, sizes, count):
    for page in pages_of(schema("t", x=floats(shape)), (torch.randn(sizes),)):
        assert len(lines_in(page)) == count and not images_in(page)


@pytest.mark.parametrize("gap", [torch.nan, -9999.0])
def test_a_line_rises_with_its_values_and_breaks_at_a_gap(gap):
    class Series(Schema):
        load: Float32[Tensor, "2 41"] = field(missing=gap)

    load = torch.stack([torch.arange(41.0), torch.full([41], gap)])
    load[0, 10:30] = gap
    line, empty = lines_in(page_of(Series(load=load)))
    assert re.findall(r"M[^L]*", line) == ["M0 1.000", "M30 0.250"] and not empty


def test_text_from_the_data_stays_text():
    made = schema("t", x=floats("t"), **{"<i>": str})
    for page in pages_of(made, (torch.randn(40), "<script>\x1b")):
        assert "&lt;script&gt;" in page and not re.search("<script|<i>|\x1b", page)


def test_with_nothing_to_draw_a_notebook_shows_the_repr():
    class Target(Schema):
        boxes: Float32[Tensor, "n 4"] = field(boxes="xyxy", within="h w")

    class Photo(Schema):
        image: UInt8[Tensor, "3 h w"]
        target: Target

    photo, changed = Photo.example(), Scene.collate([scene(0)])
    del changed["n_lengths"]
    batch = Photo.collate([photo])
    plain = [photo.target, batch.target, batch.to("meta"), changed, Batch(x=torch.zeros(40))]
    assert [each._repr_html_() for each in plain] == [None] * len(plain)


def test_a_schemas_repr_lists_its_fields():
    class Clip(Schema, ragged="time"):
        audio: Float32[Tensor, "time"]
        text: str | None

    assert repr(Clip) == "<schema Clip(audio: float32[time], text: str | None)>"
    assert repr(Schema) == "<class 'typedata.Schema'>"
