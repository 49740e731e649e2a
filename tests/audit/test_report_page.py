"""The HTML report stands alone, shows the bad box, and keeps text from the data as text."""

import base64
import io
import re
from html.parser import HTMLParser

import numpy as np
import pytest
import torch
from jaxtyping import Bool, Float32, Int64, UInt8
from PIL import Image
from torch import Tensor

from tests.declaring import floats, schema
from tests.planted import Scene, Scenes, scene
from typedata import Schema, check, compare, field

HOSTILE = "<script>alert(1)</script>\"'><img src=x>[bold]\x1b[2J\ud800"


class Page(HTMLParser):
    def __init__(self, report, path, section=None):
        super().__init__()
        self.tags, self.text = [], ""
        report.write_html(path / "report.html")
        html = (path / "report.html").read_text("utf-8")
        if section is not None:
            html = html.partition(f"<h2>{section}")[2].partition("</section>")[0]
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def pixels(self):
        png = base64.b64decode(self.all("image")[0]["href"].partition(",")[2])
        return np.array(Image.open(io.BytesIO(png)))

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


def test_findings_come_first_and_nothing_is_fetched(tmp_path):
    page = Page(check(Scenes(40, {5: "box area"}), schema=Scene), tmp_path)
    headings = [
        "Findings",
        "does not match Scene",
        "Good samples",
        "Sizes and classes",
        "Image channels",
        "Padding",
    ]
    assert sorted(headings, key=page.text.index) == headings
    links = [v for _, each in page.tags for k, v in each.items() if k in ("href", "src")]
    assert links and all(link.startswith("data:image/png") for link in links)
    assert not page.all("script") and "url(" not in page.text


@pytest.mark.parametrize("workers", [0, 1])
def test_the_image_is_drawn_and_only_the_bad_box_is_marked(tmp_path, workers):
    sample = {**scene(0), "boxes": [[1, 1, 6, 6], [2, 3, 2, 9]]}
    page = Page(check([scene(1), sample], workers, schema=Scene), tmp_path, "Findings")
    assert [(path["class"], path["d"]) for path in page.all("path")] == [
        ("good", "M1 1H6V6H1Z"),
        ("bad", "M2 3H2V9H2Z"),
    ]
    assert np.array_equal(page.pixels(), sample["image"].permute(1, 2, 0))


def test_normalized_boxes_on_a_large_float_image(tmp_path):
    class Grey(Schema):
        image: Float32[Tensor, "1 h w"]
        boxes: Float32[Tensor, "n 4"] = field(boxes="cxcywh", normalized=True)

    image = torch.rand(1, 1000, 2000)
    image[0, 0, 0] = torch.nan
    page = Page(check([{"image": image, "boxes": [[0.5] * 4]}] * 20, schema=Grey), tmp_path)
    assert [path["d"] for path in page.all("path")] == ["M500 250H1500V750H500Z"] * 12
    assert (tmp_path / "report.html").stat().st_size < 2**21


def test_rotated_boxes_and_marked_points_are_drawn(tmp_path):
    class Harbour(Schema):
        image: Float32[Tensor, "1 h w"]
        ship: Float32[Tensor, "5"] = field(boxes="xywhr", within="h w")
        masts: Float32[Tensor, "3 3"] = field(points="xyv", within="h w")

    sample = (torch.ones(1, 32, 32), [5, 8, 4, 2, 90], [[3, 4, 2], [9, 9, 0], [33, 1, 1]])
    page = Page(check([sample], schema=Harbour), tmp_path)
    assert page.all("path")[0] == {"class": "good", "d": "M5 8L5 4L7 4L7 8Z"}
    circles = [(circle["class"], circle["cx"]) for circle in page.all("circle")]
    assert circles == [("good", "3"), ("bad", "33")]


def test_text_from_the_data_stays_text(tmp_path):
    named = Scene.replace(fields={"labels": {"classes": [HOSTILE[:-1], "b", "c", "d", "e"]}})
    data = [scene(0), {**scene(1), HOSTILE: 1}, {**scene(2), "weight": HOSTILE}]
    page = Page(check(data, schema=named), tmp_path)
    assert not page.all("script") and not page.all("img")
    assert page.text.count("<script>alert(1)</script>") >= 4
    assert "\x1b" not in page.text


@pytest.mark.parametrize("workers", [0, 2])
def test_good_samples_from_all_over_are_shown_with_their_boxes_and_classes(tmp_path, workers):
    named = Scene.replace(fields={"labels": {"classes": ["ant", "bee", "c", "d", "e"]}})
    page = Page(check(Scenes(80), workers, schema=named), tmp_path, "Good samples")
    assert re.findall(r"Sample (\d+)", page.text) == [str(n) for n in range(0, 80, 10)]
    assert len(page.all("path")) == sum(2 + n % 4 for n in range(0, 80, 10))
    assert "antbee" in page.text and "path: '10.jpg'" in page.text


def test_masks_and_the_boxes_of_a_list_are_drawn(tmp_path):
    class Thing(Schema):
        bbox: Float32[Tensor, "4"] = field(boxes="xywh", within="h w")
        mask: Bool[Tensor, "h w"]

    class Photo(Schema, ragged="n"):
        image: UInt8[Tensor, "h w 3"]
        regions: Int64[Tensor, "1 h w"] = field(classes=3, ignore_index=255)
        objects: list[Thing] = field(along="n")

    regions, mask = torch.zeros(1, 8, 9, dtype=torch.int64), torch.zeros(8, 9, dtype=torch.bool)
    regions[0, 0], regions[0, 1], mask[5, 2:4] = 2, 255, True
    sample = (torch.zeros(8, 9, 3, dtype=torch.uint8), regions, [([2, 5, 2, 1], mask)])
    page = Page(check([sample], schema=Photo), tmp_path, "Good samples")
    assert np.array_equal(page.pixels().any(-1), (regions[0] == 2) | mask)
    assert [path["d"] for path in page.all("path")] == ["M2 5H4V6H2Z"]


@pytest.mark.parametrize(("shape", "sides"), [("3 h w", (9, 12, 300)), ("8 8 3", (8, 8, 8))])
def test_each_channels_mean_and_deviation(shape, sides):
    rng = np.random.default_rng(0)
    images = [rng.normal([1, 2, 3], [0.1, 0.2, 0.3], (side, side, 3)) + side / 9 for side in sides]
    pixels = np.concatenate([image.reshape(-1, 3) for image in images])
    if shape == "3 h w":
        images = [image.transpose(2, 0, 1) for image in images]
    made = schema("h w" * (shape == "3 h w"), image=floats(shape))
    figures = check([(image,) for image in images], schema=made)._summary.fields["image"]
    assert figures["mean"] == pytest.approx(pixels.mean(0), rel=0.01)
    assert figures["std"] == pytest.approx(pixels.std(0), rel=0.01)


def test_a_notebook_gets_the_same_page_in_a_frame_of_its_own(tmp_path):
    for result in (check([scene(0), {HOSTILE: 1}], schema=Scene), compare(Scenes(), Scenes())):
        page = Page(result, tmp_path)
        page.tags = []
        page.feed(result._repr_html_())
        [(tag, frame)] = page.tags
        assert (tag, frame["sandbox"]) == ("iframe", None)
        assert frame["srcdoc"] == (tmp_path / "report.html").read_text("utf-8")


def test_a_second_grey_image_is_not_painted_on_the_first(tmp_path):
    noisy, clean = np.random.default_rng(0).integers(0, 256, (2, 1, 16, 16), np.uint8)
    page = Page(check([{"noisy": noisy, "clean": clean}]), tmp_path, "Good samples")
    assert np.array_equal(page.pixels()[..., 1], noisy[0])
