"""`check` warns where valid input carries more than conversion keeps."""

import struct
import zlib

import datasets
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image, ImageFile
from torch.utils.data import ConcatDataset

from tests.audit.test_check_warnings import warned
from tests.check.convert.test_images import IDS, image, photos
from tests.datasets.sources.test_agreement import Folder, Tree
from tests.declaring import floats, ints, schema
from typedata import field, typed

NAMED = Tree.replace(fields={"label": {"classes": ["ash", "elm", "oak"]}})


@pytest.mark.parametrize(
    ("made", "classes", "words"),
    [
        (NAMED, "ash oak", "Folder lacks the classes ['elm']"),
        (NAMED, "ash oak elm", "calls class 1 'oak', and the schema calls it 'elm'"),
        (Tree, "ash oak", "has 2 classes, and the schema has 3"),
    ],
)
def test_a_datasets_own_classes_are_not_the_schemas(made, classes, words):
    assert words in warned(typed(Folder(*classes.split()), made))["class names", "label"]


def test_equal_classes_and_labels_that_come_as_names_raise_no_alarm():
    assert not warned(typed(Folder("ash", "elm", "oak"), NAMED))
    assert not warned(typed(Folder("oak", "ash"), NAMED, lambda row: ("oak",)))


def test_parts_whose_classes_differ_behind_a_transform():
    parts = [typed(Folder(*names), Tree, tuple) for names in ("abc", "acb")]
    assert "calls class 1 'c'" in warned(ConcatDataset(parts))["class names", "label"]


def rows(*values):
    return [{"x": value} for value in values]


LABELLED = {
    "Series": ("2", lambda names: pd.Series([1.0, 2.0], names)),
    "DataFrame": ("1 2", lambda names: pd.DataFrame([[1.0, 2.0]], [str(names)], names)),
    "DataArray": ("2", lambda names: xr.DataArray([1.0, 2.0], {"feature": names})),
}


@pytest.mark.parametrize("kind", LABELLED)
@pytest.mark.parametrize("workers", [0, 2])
def test_labels_that_change_their_order(kind, workers):
    shape, make = LABELLED[kind]
    made, usual = schema(x=floats(shape)), [make(["age", "kg"])] * 20
    text = warned(rows(*usual, *[make(["kg", "age"])] * 20), workers, schema=made)["names", "x"]
    assert "('age', 'kg') in sample 0 and ('kg', 'age') in sample 20" in text
    assert not warned(rows(*usual), schema=made)


def test_labels_of_a_samples_own_elements_raise_no_alarm():
    assert not warned(
        rows(pd.Series([1.0], [3]), pd.Series([1.0], [4])), schema=schema(x=floats("1"))
    )
    ragged = schema("n", x=floats("n"))
    assert not warned(rows(pd.Series([1.0], ["a"]), pd.Series([1.0], ["b"])), schema=ragged)


def test_dims_in_another_order_than_the_schemas():
    made = schema("lat lon", x=floats("lat lon"))
    grid = xr.DataArray(np.ones((2, 3)), dims=["lat", "lon"])
    assert not warned(rows(grid), schema=made)
    assert "lon lat, and are read as lat lon" in warned(rows(grid.T), schema=made)["axes", "x"]
    assert ("names", "x") in warned(rows(grid, grid.T), schema=schema("a b", x=floats("a b")))


def test_palettes_that_differ_between_masks():
    def mask(*palette):
        result = Image.new("P", (1, 1), 1)
        result.putpalette([0, 0, 0, *palette])
        return result

    made, red = schema(x=(ints("1 1"), field(classes=3))), mask(255, 0, 0)
    text = warned(rows(red, mask(0, 255, 0)), schema=made)["names", "x"]
    assert "id 1 has the colour (255, 0, 0) in sample 0 and (0, 255, 0) in sample 1" in text
    assert not warned(rows(red, mask(255, 0, 0, 9, 9, 9)), schema=made)


def test_some_transparency_and_dithering():
    opaque, sheer = (image(IDS, IDS, IDS, alpha) for alpha in (IDS | 255, IDS))
    assert "in 1 sample (1)" in warned(rows(opaque, sheer), schema=photos())["transparency", "x"]
    assert not warned(rows(sheer), schema=photos("RGBA"))
    bits = schema(x=(ints("1 4"), field(image_mode="1", cast=True)))
    assert list(warned(rows(image(IDS * 25)), schema=bits)) == [("quantized", "x")]


def save_turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    image(IDS).save(path, "JPEG", exif=exif)


def save_16_bits(path):
    chunks = [
        b"IHDR" + struct.pack(">2I5B", 1, 1, 16, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(bytes(7)),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


FILES = {
    "orientation": save_turned,
    "bit depth": save_16_bits,
    "frames": lambda path: image(IDS).save(path, "TIFF", save_all=True, append_images=[image(IDS)]),
    None: lambda path: image(IDS, IDS, IDS).save(path, "PNG"),
}


def kinds_warned_of(path):
    with Image.open(path) as lazy:
        return {kind for kind, name in warned(rows(lazy), schema=photos()) if name == "x"}


@pytest.mark.parametrize("kind", FILES)
def test_what_a_file_holds_and_pillow_does_not_read(kind, tmp_path):
    FILES[kind](tmp_path / "file")
    assert kinds_warned_of(tmp_path / "file") == {kind} - {None}


def test_pillow_set_to_fill_up_cut_files(tmp_path, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    FILES[None](tmp_path / "file")
    assert kinds_warned_of(tmp_path / "file") == {"cut files"}


def test_the_class_labels_of_a_table_behind_a_transform():
    features = datasets.Features({"label": datasets.ClassLabel(names=["ash", "oak", "elm"])})
    table = datasets.Dataset.from_dict({"label": [0, 1]}, features)
    assert "calls class 1 'oak'" in warned(typed(table, NAMED, dict))["class names", "label"]
    for mapped in (table, typed(table, NAMED)):
        assert ("class names", "label") not in warned(mapped, schema=NAMED)
