"""The HTML report stands alone, shows the bad box, and keeps text from the data as text."""

import base64
import io
from html.parser import HTMLParser

import numpy as np
import pytest
import torch
from jaxtyping import Float32
from torch import Tensor

from tests.planted import Scene, Scenes, scene
from typedata import Schema, check, field

HOSTILE = "<script>alert(1)</script>\"'><img src=x>[bold]\x1b[2J\ud800"


class Page(HTMLParser):
    def __init__(self, report, path):
        super().__init__()
        self.tags, self.text = [], ""
        report.write_html(path / "report.html")
        self.feed((path / "report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


def test_findings_come_first_and_nothing_is_fetched(tmp_path):
    page = Page(check(Scenes(40, {5: "box area"}), schema=Scene), tmp_path)
    headings = ["Findings", "Bad images", "Sizes and classes", "Values", "Padding"]
    assert sorted(headings, key=page.text.index) == headings
    links = [v for _, each in page.tags for k, v in each.items() if k in ("href", "src")]
    assert links and all(link.startswith("data:image/png") for link in links)
    assert not page.all("script") and "url(" not in page.text


@pytest.mark.parametrize("workers", [0, 1])
def test_the_image_is_drawn_and_only_the_bad_box_is_marked(tmp_path, workers):
    from PIL import Image as image_module

    sample = {**scene(0), "boxes": [[1, 1, 6, 6], [2, 3, 2, 9]]}
    page = Page(check([scene(1), sample], workers, schema=Scene), tmp_path)
    assert [(path["class"], path["d"]) for path in page.all("path")] == [
        ("good", "M1 1H6V6H1Z"),
        ("bad", "M2 3H2V9H2Z"),
    ]
    png = base64.b64decode(page.all("image")[0]["href"].partition(",")[2])
    assert np.array_equal(image_module.open(io.BytesIO(png)), sample["image"].permute(1, 2, 0))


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
    schema = Scene.replace(fields={"labels": {"classes": [HOSTILE[:-1], "b", "c", "d", "e"]}})
    data = [scene(0), {**scene(1), HOSTILE: 1}, {**scene(2), "weight": HOSTILE}]
    page = Page(check(data, schema=schema), tmp_path)
    assert not page.all("script") and not page.all("img")
    assert page.text.count("<script>alert(1)</script>") >= 4
    assert "\x1b" not in page.text
