"""Pascal VOC, as labelling tools and people leave it."""

import os
import xml.etree.ElementTree as ElementTree

import pytest
from click.testing import CliRunner
from jaxtyping import Float32, Int64, UInt8
from PIL import Image
from torch import Tensor

from tests.datasets.layouts.made import column, errors_of, photos, unread_in, voc_xml, write
from typedata import Schema, TypedataError, field, typed
from typedata._cli import main

A = voc_xml("a.jpg", ("dog", 1, 2, 11, 22), ("cat", 5, 5, 9, 9))
BOXES = [[[1, 2, 11, 22], [5, 5, 9, 9]], []]


@pytest.fixture
def voc(tmp_path):
    write(tmp_path / "Annotations/a.xml", A)
    return photos(tmp_path, "JPEGImages/a.jpg", "JPEGImages/b.jpg")


@pytest.mark.parametrize(
    ("files", "images"), [("", ""), ("Annotations", "JPEGImages"), ("xml", ""), ("x/ann", "x/img")]
)
def test_one_folder_or_two(tmp_path, files, images):
    write(tmp_path / files / "a.XML", A)
    photos(tmp_path / images, "a.JPG", "b.png")
    dataset = typed(tmp_path)
    assert list(dataset[0]) == ["image", "boxes", "labels", "difficult", "path"]
    assert column(dataset, "boxes") == BOXES and column(dataset, "labels") == [[1, 0], []]
    assert dataset.classes == ["cat", "dog"] and not unread_in(dataset)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + A.replace("\n", "\r\n\r\n"),
        f'\n<?xml version="1.0"?>\n{A}',
        A.replace("a.jpg", r"C:\photos\a.jpg"),
        A.replace(">11<", "> 11.0 <").replace(">dog<", ">\n dog\n<"),
        A.replace("<size><width>40</width><height>30</height></size>", ""),
        A.replace("<name>dog", "<part><name>paw</name><bndbox/></part><name>dog"),
    ],
)
def test_other_spellings_give_the_same_sample(voc, text):
    before = list(typed(voc))
    write(voc / "Annotations/a.xml", text)
    assert list(typed(voc)) == before and not unread_in(voc)


def test_difficult_objects_and_fractions_are_kept(voc):
    text = A.replace("cat</name>", "cat</name><difficult>1</difficult>").replace(">5<", ">5.5<")
    write(voc / "Annotations/a.xml", text)
    sample = typed(voc)[0]
    assert sample.difficult.tolist() == [False, True] and sample.boxes[1, 0] == 5.5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (A[:-20], "line 5"),
        ("", "no element found"),
        (A.replace(">11<", ">11,5<"), "in object 0, <xmax> is '11,5', which is no number"),
        (A.replace("<name>cat</name>", ""), "in object 1, <name> is missing"),
        (A.replace("bndbox", "polygon"), "there are 0 of <bndbox>"),
        (A.replace("dog</name>", "dog</name><difficult>2</difficult>"), "<difficult> is '2'"),
        (f"<annotation>{A}</annotation>", "not directly in <annotation>"),
        ("<project/>", "it holds 'project'"),
        ('<!DOCTYPE a [<!ENTITY e "dog">]>' + A.replace("dog", "&e;"), "entities are not expanded"),
        ('<!DOCTYPE a SYSTEM "a.dtd">' + A.replace("dog", "&e;"), "entities are not expanded"),
        ('<?xml version="1.0" encoding="none"?>' + A, "unknown encoding"),
        (A.replace("<size>", "<a>" * 99 + "</a>" * 99 + "<size>"), "more than 32 levels"),
        (A + " " * 2**22, "larger than 4 MiB"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_file_that_cannot_be_used_is_one_bad_sample(voc, text, cause):
    write(voc / "Annotations/b.xml", text)
    [(path, error)] = errors_of(voc).items()
    assert path == "JPEGImages/b.jpg" and "Annotations/b.xml" in error and cause in error


def test_a_pipe_is_not_read(voc):
    os.mkfifo(voc / "Annotations/b.xml")
    assert "no regular file" in errors_of(voc)["JPEGImages/b.jpg"]


def test_a_missing_image_and_another_size_are_errors(voc):
    write(voc / "Annotations/b.xml", voc_xml("b.jpg", size=(80, 60)))
    write(voc / "Annotations/c.xml", A)
    errors = errors_of(voc)
    assert "40 x 30 pixels, whose annotation declares 80 x 60" in errors.pop("JPEGImages/b.jpg")
    assert "No such file" in errors.pop("JPEGImages/c.jpg") and not errors


def test_an_image_that_was_labelled_upright_says_so(voc):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (30, 40)).save(voc / "JPEGImages/a.jpg", exif=exif)
    assert "as its EXIF tag turns it" in errors_of(voc)["JPEGImages/a.jpg"]


def test_a_file_that_names_another_image_goes_by_its_own_name(voc):
    write(voc / "Annotations/a.xml", A.replace("a.jpg", "b.jpg"))
    assert column(typed(voc), "boxes") == BOXES
    assert unread_in(voc) == ["1 file whose <filename> is another image's: Annotations/a.xml"]


def test_a_file_without_an_image_of_its_name_goes_by_what_it_says(voc):
    (voc / "Annotations/a.xml").rename(voc / "Annotations/0001.xml")
    assert column(typed(voc), "boxes") == BOXES and not unread_in(voc)


def test_two_images_cannot_share_a_file(voc):
    assert list(errors_of(photos(voc, "JPEGImages/a.png"))) == [
        "JPEGImages/a.jpg",
        "JPEGImages/a.png",
    ]


def test_a_licence_plate_is_no_licence_and_an_empty_list_is_named(voc):
    write(photos(voc, "JPEGImages/license-plate.jpg") / "Annotations/license-plate.xml", A)
    write(voc / "ImageSets/Main/train.txt", "\n")
    assert column(typed(voc), "boxes") == [*BOXES, BOXES[0]]
    assert "1 file that no sample reads: ImageSets/Main/train.txt" in unread_in(voc)


def test_masks_are_no_samples(voc):
    photos(voc, "Masks/a.png")
    assert column(typed(voc), "path") == ["JPEGImages/a.jpg", "JPEGImages/b.jpg"]
    assert unread_in(voc) == ["1 file that no sample reads: Masks/a.png"]


def test_the_files_alone_are_refused(voc):
    with pytest.raises(TypedataError, match="has Pascal VOC files and no image"):
        typed(voc / "Annotations")


def test_lists_are_splits_that_share_their_classes(voc):
    write(photos(voc, "JPEGImages/c.jpg") / "Annotations/b.xml", voc_xml("b", ("elk", 1, 1, 5, 5)))
    lists = {"train": "a\r\n\r\n", "val": "b\nlost\n", "trainval": "a\nb", "cat_val": "b -1\n"}
    for name, text in lists.items():
        write(voc / f"ImageSets/Main/{name}.txt", text)
    with pytest.raises(TypedataError, match=r"--split: train, trainval, val\.$"):
        typed(voc)
    val = typed(voc, split="val")
    assert val.classes == ["cat", "dog", "elk"] and val[0].labels.tolist() == [2]
    assert list(errors_of(val)) == ["JPEGImages/lost.jpg"]
    assert unread_in(val) == ["1 image in no list of ImageSets/Main: JPEGImages/c.jpg"]
    output = CliRunner().invoke(main, ["check", str(voc)]).stdout
    assert "Not checked: trainval" in output and "leak:" not in output


def test_folders_are_splits_even_if_their_files_have_the_same_names(tmp_path):
    for split, name in [("train", "cat"), ("test", "dog")]:
        write(tmp_path / split / "xml/a.xml", voc_xml("a.jpg", (name, 1, 1, 5, 5)))
        photos(tmp_path, f"{split}/images/a.jpg")
    [sample] = typed(tmp_path, split="test")
    assert sample.path == "test/images/a.jpg" and sample.labels.tolist() == [1]


@pytest.mark.parametrize(
    ("file", "image"), [("xml/{0}/{0}1.xml", "img/{0}1.jpg"), ("xml/{0}1.xml", "img/{0}/{0}1.jpg")]
)
def test_the_folders_of_either_the_files_or_the_images_may_name_the_splits(tmp_path, file, image):
    for split in ("train", "val"):
        write(tmp_path / file.format(split), voc_xml(f"{split}1.jpg", (split, 1, 1, 5, 5)))
        photos(tmp_path, image.format(split))
    [sample] = typed(tmp_path, split="val")
    assert sample.path == image.format("val") and sample.labels.tolist() == [1]


def test_a_list_tells_images_of_one_name_apart_by_their_folder(tmp_path):
    for split, video in [("train", "one"), ("val", "two")]:
        write(photos(tmp_path, f"JPEGImages/{video}/a.jpg") / f"Annotations/{video}/a.xml", A)
        write(tmp_path / f"ImageSets/Main/{split}.txt", f"{video}/a\n")
    assert column(typed(tmp_path, split="val"), "path") == ["JPEGImages/two/a.jpg"]
    write(tmp_path / "ImageSets/Main/val.txt", "a\n")
    with pytest.raises(TypedataError, match=r"val\.txt lists 'a', which may be JPEGImages/one"):
        typed(tmp_path, split="val")


def test_labels_are_padded_with_no_class(voc):
    [batch] = typed(voc).dataloader(2)
    assert batch.labels.tolist() == [[1, 0], [-100, -100]]


def test_a_schema_of_ones_own_gets_a_background_and_its_box_format(voc):
    class Scene(Schema, ragged="h w n", extra="ignore"):
        image: UInt8[Tensor, "3 h w"] = field(image_mode="RGB")
        boxes: Float32[Tensor, "n 4"] = field(boxes="xywh", within="h w")
        labels: Int64[Tensor, "n"] = field(classes=["background", "dog", "cat"])

    [batch] = typed(voc, Scene).dataloader(2)
    assert batch.boxes[0].tolist() == [[1, 2, 10, 20], [5, 5, 4, 4]]
    assert batch.labels[0].tolist() == [1, 2] and batch.n_lengths.tolist() == [2, 0]


@pytest.mark.long
def test_the_blood_cells_need_nothing_but_their_folder(public_data, tmp_path):
    folder, page = public_data / "detection_bccd", tmp_path / "report.html"
    result = CliRunner().invoke(main, ["check", str(folder), "--report", str(page)])
    findings = page.read_text().partition("<h2>Findings")[2].partition("</section>")[0]
    assert result.exit_code == 1 and "2 of 120 samples are bad" in result.stdout
    for name in ("BloodImage_00338.jpg", "BloodImage_00343.jpg"):
        assert name in result.stdout and name in findings
    assert findings.count("<image") == findings.count('<circle class="bad"') == 2
    file = ElementTree.parse(folder / "Annotations/BloodImage_00000.xml")
    due = [[int(corner.text) for corner in box] for box in file.iter("bndbox")]
    assert typed(folder)[0].boxes.tolist() == due
