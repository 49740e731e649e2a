"""YOLO, by its data file or by its folders."""

import pytest
import torch

from tests.datasets.layouts.made import column, errors_of, photos, unread_in, write
from typedata import TypedataError, typed

LINES = "1 0.5 0.5 0.25 0.5\n0 0.25 0.25 0.5 0.5\n"
BOXES = [[[0.5, 0.5, 0.25, 0.5], [0.25, 0.25, 0.5, 0.5]], []]
SPLITS = "train: images/train\nval: images/val\n"
NAMES = "names: [dog, cat]\n"


@pytest.fixture
def yolo(tmp_path):
    folder = tmp_path / "yolo"
    write(folder / "data.yaml", SPLITS + NAMES)
    write(folder / "labels/train/a.txt", LINES)
    write(folder / "labels/val/c.txt", "0 0.5 0.5 1 1")
    return photos(folder, "images/train/a.jpg", "images/train/b.JPG", "images/val/c.png")


@pytest.mark.parametrize("named", ["", "data.yaml"])
@pytest.mark.parametrize(
    "text",
    [
        SPLITS + NAMES,
        "\ufeff" + (SPLITS + "test:\nnc: 2\nnames:\n  1: cat\n  0: dog\n").replace("\n", "\r\n"),
        (SPLITS + NAMES + "nc: '2'").replace("\n", "\r"),
        "path: ../yolo\n" + SPLITS + NAMES,
        "path: images\ntrain: [train]\nval: val\n" + NAMES,
        "path: C:\\Users\\ann\\yolo\n" + SPLITS.replace("/", "\\") + NAMES,
        SPLITS.replace(" images", " ../images") + NAMES,
        SPLITS + NAMES + "download: |\n  raise SystemExit\n",
        "train: train.txt\nval: images/val\n" + NAMES,
    ],
)
def test_a_data_file_names_the_splits_and_keeps_the_ids(yolo, text, named):
    write(yolo / "data.yaml", text)
    if "train.txt" in text:
        write(yolo / "train.txt", "./images/train/a.jpg\r\n\r\ndata\\images\\train\\b.JPG")
    train = typed(yolo / named, split="train")
    assert list(train[0]) == ["image", "boxes", "labels", "path"]
    assert column(train, "path") == ["images/train/a.jpg", "images/train/b.JPG"]
    assert column(train, "boxes") == BOXES and column(train, "labels") == [[1, 0], []]
    assert train.classes == ["dog", "cat"] and not unread_in(train)


def test_boxes_are_normalized_centres_and_sizes(yolo):
    [batch] = typed(yolo, split="val").dataloader()
    assert torch.equal(batch.boxes_as("boxes", "xyxy", False), torch.tensor([[[0.0, 0, 40, 30]]]))


@pytest.mark.parametrize("form", ["{kind}/{split}", "{split}/{kind}"])
@pytest.mark.parametrize("classes", [None, ["dog", "cat"]])
def test_folders_alone_will_do(tmp_path, form, classes):
    for split, lines in [("train", LINES), ("valid", "0 .5 .5 1 1")]:
        photos(tmp_path / form.format(kind="images", split=split), "a.jpg")
        write(tmp_path / form.format(kind="labels", split=split) / "a.TXT", lines)
    if classes:
        write(tmp_path / form.format(kind="labels", split="train") / "classes.txt", "dog\ncat\n")
    train, val = (typed(tmp_path, split=split) for split in ("train", "val"))
    assert column(train, "boxes") == BOXES[:1] and not unread_in(train)
    assert val.classes == classes and val.schema is train.schema


def test_label_files_may_lie_beside_their_images(tmp_path):
    write(photos(tmp_path, "all/a.jpg", "all/b.jpg") / "all/a.txt", LINES)
    assert column(typed(write(tmp_path / "data.yml", "train: all\nnc: 2")), "boxes") == BOXES


@pytest.mark.parametrize(
    ("folder", "names"), [("", "classes.txt"), ("obj_train_data", "obj.names")]
)
def test_they_need_no_data_file_there(tmp_path, folder, names):
    write(photos(tmp_path / folder, "a.jpg", "b.jpg") / "a.txt", LINES)
    write(tmp_path / names, "dog\ncat\n")
    dataset = typed(tmp_path)
    assert column(dataset, "boxes") == BOXES
    assert dataset.classes == ["dog", "cat"] and not unread_in(dataset)


def test_captions_are_no_label_files(tmp_path):
    write(photos(tmp_path, "a.jpg") / "a.txt", "2 dogs and 1 cat")
    assert list(typed(tmp_path)[0]) == ["image", "path"]


def test_the_names_are_found_from_the_folder_above_and_from_a_splits_own(tmp_path):
    write(photos(tmp_path, "pets/train/images/a.jpg") / "pets/train/labels/a.txt", LINES)
    write(tmp_path / "pets/data.yaml", "train: ../train/images\n" + NAMES)
    for path in (tmp_path, tmp_path / "pets/train"):
        assert typed(path).classes == ["dog", "cat"]
    (tmp_path / "pets/train").rename(tmp_path / "pets/birds")
    assert typed(tmp_path / "pets/birds").classes is None


@pytest.mark.parametrize("named", ["", "data.yaml"])
def test_a_split_without_any_label_file_is_bad_unless_it_is_for_testing(yolo, named):
    (yolo / "labels").rename(yolo / "annotations")
    write(yolo / "data.yaml", "train: images/train\ntest: images/val\n" + NAMES)
    errors = errors_of(typed(yolo / named, split="train"))
    assert len(errors) == 2 and "no labels/train/a.txt, nor any" in errors["images/train/a.jpg"]
    assert column(typed(yolo / named, split="test"), "boxes") == [[]]


def test_label_files_in_another_folder_are_named(yolo):
    write(yolo / "label/train/b.txt", LINES)
    assert unread_in(typed(yolo, split="train")) == [
        "1 file that no sample reads: label/train/b.txt"
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff\r\n" + LINES.replace("\n", " \r\n\r\n"),
        LINES.replace(" ", "\t").replace("1\t", "1.0\t").replace("0.25", "2.5e-1"),
    ],
)
def test_other_spellings_give_the_same_boxes(yolo, text):
    write(yolo / "labels/train/a.txt", text)
    assert column(typed(yolo, split="train"), "boxes") == BOXES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n2 0.5 0.5 1 1", "line 2 has the class 2, not in 0..1"),
        ("0.5 0.5 1 1 0", "line 1 has the class 0.5"),
        ("dog 0.5 0.5 1 1", "line 1 is 'dog 0.5 0.5 1 1'"),
        ("0 0,5 0,5 1 1", "and not 'class cx cy w h'"),
        ("0 .1 .1 .9 .1 .5 .9", "Polygons, keypoints and scores are not read"),
        (LINES.encode("utf-16"), "it is not UTF-8"),
        (LINES + " " * 2**22, "larger than 4 MiB"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_file_that_cannot_be_used_is_one_bad_sample(yolo, text, cause):
    write(yolo / "labels/train/b.txt", text)
    [error] = errors_of(typed(yolo, split="train")).values()
    assert "labels/train/b.txt" in error and cause in error


def test_boxes_in_pixels_are_an_error(yolo):
    write(yolo / "labels/train/b.txt", "0 20 15 10 1e99")
    assert list(errors_of(typed(yolo, split="train"))) == ["images/train/b.JPG"]


def test_a_label_file_without_an_image_is_a_warning(yolo):
    write(yolo / "labels/train/lost.txt", LINES)
    due = ["1 label file without an image: labels/train/lost.txt"]
    assert unread_in(typed(yolo / "data.yaml", split="train")) == due


def test_a_test_split_that_was_not_exported_is_a_warning(yolo):
    write(yolo / "data.yaml", SPLITS + NAMES + "test: images/test")
    assert unread_in(typed(yolo, split="val")) == [
        "1 split that data.yaml names and that is not there: images/test"
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SPLITS + "names: {0: dog, 2: cat}", "with no gap"),
        (SPLITS + "names: [dog, dog]", "the name 'dog' for both 0 and 1"),
        (SPLITS + NAMES + "nc: 3", "has nc: 3, and 2 names"),
        (SPLITS + "nc: 1000000000", "needs names"),
        ("train: nowhere\n" + NAMES, "nowhere, which does not exist"),
        ("train: {a: b}\n" + NAMES, "in place of a folder"),
        ("train:\n" + NAMES, "names no images"),
        (SPLITS + "names: !!python/name:os.getcwd", "is not allowed"),
        (SPLITS + "names: " + "[" * 99, "at most 32 levels"),
        (SPLITS + NAMES + "#" * 2**20, "at most 1 MiB"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_data_file_without_a_meaning_is_refused(yolo, text, cause):
    with pytest.raises(TypedataError, match=f"data.yaml.*{cause}"):
        typed(write(yolo / "data.yaml", text), split="train")


def test_images_outside_the_files_folder_need_a_wider_root(yolo, tmp_path):
    file = write(tmp_path / "configs/pets.yaml", "path: ../yolo\n" + SPLITS + NAMES)
    with pytest.raises(TypedataError, match=r"outside .*configs\. If you trust it"):
        typed(file, split="train")
    assert column(typed(file, split="train", root=tmp_path), "boxes") == BOXES
    write(tmp_path / "configs/list.txt", "../yolo/images/train/a.jpg")
    [error] = errors_of(write(file, "train: list.txt\n" + NAMES)).values()
    assert "expected a file under" in error
