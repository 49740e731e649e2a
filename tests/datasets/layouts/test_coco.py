"""A COCO file gives the boxes and names that pycocotools reads from it."""

import gc
import json

import numpy as np
import pytest
from PIL import Image

from tests.datasets.layouts.made import column, errors_of, photos, unread_in, write
from typedata import Schema, TypedataError, typed

BOXES = [[[1, 2, 10, 20], [5.5, 5, 4, 4]], [[0, 0, 40, 30]], []]


def coco():
    names = {7: "a.jpg", 3: "more/b.jpg", 5: "c.jpg"}
    objects = [(7, 18, BOXES[0][0]), (3, 2, BOXES[1][0]), (7, 2, BOXES[0][1])]
    return {
        "images": [{"id": i, "file_name": names[i], "width": 40, "height": 30} for i in names],
        "annotations": [
            {"id": 100 + number, "image_id": image, "category_id": category, "bbox": box}
            for number, (image, category, box) in enumerate(objects)
        ],
        "categories": [{"id": 18, "name": "ant"}, {"id": 2, "name": "bee"}],
    }


@pytest.fixture
def file(tmp_path):
    return write(photos(tmp_path, "a.jpg", "more/b.jpg", "c.jpg") / "labels.JSON", coco())


def test_crowd_stays_with_its_box_when_annotations_are_in_another_order(file):
    data = coco()
    data["annotations"][1]["iscrowd"] = 1
    assert column(typed(write(file, data)), "crowd") == [[False, False], [True], []]


@pytest.mark.parametrize(
    ("name", "images"),
    [
        ("_annotations.coco.json", ""),
        ("result.json", "images"),
        ("annotations/instances_val2017.json", "val2017"),
        ("annotations/val.json", "valid"),
        ("annotations/instances_default.json", "images/default"),
    ],
)
def test_the_images_are_found_and_the_ids_count_from_0(tmp_path, name, images):
    photos(tmp_path / images, "a.jpg", "more/b.jpg", "c.jpg")
    for path in (write(tmp_path / name, coco()), tmp_path):
        dataset = typed(path)
        assert list(dataset[0]) == ["image", "boxes", "labels", "crowd", "path"]
        assert column(dataset, "boxes") == BOXES and column(dataset, "labels") == [[1, 0], [0], []]
        assert dataset.classes == ["bee", "ant"] and not unread_in(dataset)
    assert gc.isenabled()


def test_root_is_the_folder_of_the_images(file, tmp_path):
    moved = write(tmp_path / "elsewhere/labels.json", coco())
    assert len(errors_of(moved)) == 3
    assert column(typed(moved, root=tmp_path), "boxes") == BOXES


@pytest.mark.parametrize(
    "spell",
    [
        lambda data: "\ufeff" + json.dumps(data, indent=2).replace("\n", "\r\n"),
        lambda data: json.dumps(data).replace("more/", "more\\\\") + "\n\n",
        lambda data: json.dumps(data).replace('"image_id": 7', '"image_id": "7"'),
        lambda data: json.dumps(data).replace('"id": 18', '"id": "18"'),
        lambda data: json.dumps(data).replace('"width": 40, ', ""),
        lambda data: json.dumps(data).replace("bee", " bee "),
    ],
)
def test_other_spellings_give_the_same_samples(file, spell):
    before = list(typed(file))
    dataset = typed(write(file, spell(coco())))
    assert list(dataset) == before and dataset.classes == ["bee", "ant"]


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("category_id", 4, "category_id is none of the categories: 4"),
        ("bbox", [], "bbox is not four numbers: []"),
        ("bbox", None, "bbox is not four numbers: None"),
        ("bbox", [1, 2, [3], "x"], "bbox is not four numbers"),
        ("bbox", [1, 2, 3, None], "bbox is not four numbers"),
        ("iscrowd", "no", "iscrowd is not 0 or 1: 'no'"),
    ],
)
def test_an_annotation_that_cannot_be_used_is_one_bad_sample(file, key, value, cause):
    data = coco()
    data["annotations"][1][key] = value
    [(path, error)] = errors_of(write(file, data)).items()
    assert path == "more/b.jpg" and f"annotation 101 of labels.JSON, whose {cause}" in error


def test_a_missing_image_another_size_and_a_path_outside_are_errors(file):
    data = coco()
    data["images"][0]["height"] = 60
    data["images"][1]["file_name"], data["images"][2]["file_name"] = "lost.jpg", "../c.jpg"
    errors = errors_of(write(file, data))
    assert "declares 40 x 60" in errors["a.jpg"] and "No such file" in errors["lost.jpg"]
    assert "expected a file under" in errors["../c.jpg"]


def test_annotations_of_an_unlisted_image_are_a_warning(file):
    data = coco()
    del data["images"][0]
    assert column(typed(write(file, data)), "boxes") == BOXES[1:]
    [doubt] = unread_in(file)
    assert doubt.startswith("2 annotations of images that labels.JSON does not list: image_id 7")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"id": 3', '"id": 7', "two of its images have the id 7"),
        ('"id": 18', '"id": 2', "two of its categories have the id 2"),
        ('"id": 18', '"id": "x"', "the category id 'x' is no number"),
        ('"file_name": "c.jpg", ', "", r"images\[2\] has no file_name"),
        ('"categories"', '"classes"', "categories is None"),
        ('"bee"}]}', '"be', "line 1 column"),
        ('"bee"', "[" * 200_000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_without_a_meaning_is_refused(file, old, new, cause):
    with pytest.raises(TypedataError, match=f"labels.JSON.*{cause}"):
        typed(write(file, json.dumps(coco()).replace(old, new)))


def test_a_huge_file_is_refused_unread(file):
    with file.open("ab") as opened:
        opened.truncate(2**32 + 1)
    with pytest.raises(TypedataError, match="larger than 4,096 MiB"):
        typed(file)


@pytest.mark.parametrize(
    ("categories", "classes"),
    [
        ({18: "ant"}, ["bee", "ant"]),
        ({18: "ant", 30: "bee"}, ["bee", "ant"]),
        ({18: "ant", 5: "fly"}, ["bee", "fly", "ant"]),
    ],
)
def test_a_class_has_one_id_in_all_splits(file, categories, classes):
    data = coco()
    data["categories"] = [{"id": number, "name": name} for number, name in categories.items()]
    del data["annotations"][1:]
    write(file.with_name("test.json"), {"info": {"categories": [{"of": "insects"}]}} | data)
    file.rename(file.with_name("train.json"))
    train, test = (typed(file.parent, split=split) for split in ("train", "test"))
    assert train.classes == test.classes == classes
    assert [classes[each] for each in train[0].labels] == ["ant", "bee"]
    assert [classes[each] for each in test[0].labels] == ["ant"]


def test_a_split_whose_file_is_missing_is_named(tmp_path):
    write(photos(tmp_path / "train", "a.jpg", "more/b.jpg", "c.jpg") / "labels.json", coco())
    photos(tmp_path, "valid/d.jpg")
    assert unread_in(tmp_path) == ["1 file that no sample reads: valid/d.jpg"]


def test_a_name_that_comes_twice_is_told_apart(file):
    data = coco()
    data["categories"].append({"id": 0, "name": "bee"})
    assert typed(write(file, data)).classes == ["bee (0)", "bee", "ant"]


def test_keypoints_are_padded_with_unmarked_ones(file):
    data = coco()
    data["categories"][0]["keypoints"], data["categories"][1]["keypoints"] = ["a", "b"], ["c"]
    data["annotations"][0]["keypoints"] = [3, 4, 2, 5, 6, 1]
    data["annotations"][1]["keypoints"] = [7, 8, 2]
    assert column(typed(write(file, data)), "keypoints") == [
        [[[3, 4, 2], [5, 6, 1]], [[0, 0, 0]] * 2],
        [[[7, 8, 2], [0, 0, 0]]],
        [],
    ]
    data["annotations"][0]["keypoints"] = [3, 4, 2]
    assert "keypoints are not x, y and v" in errors_of(write(file, data))["a.jpg"]


def test_json_lines_with_the_same_keys_stay_rows(tmp_path):
    class Row(Schema):
        images: int
        categories: int

    file = write(tmp_path / "rows.json", '{"images": 1, "categories": 2}\n' * 2)
    assert column(typed(file, Row), "images") == [1, 1]


@pytest.mark.long
@pytest.mark.parametrize("name", ["instances_train2017", "person_keypoints_val2017"])
def test_it_reads_what_pycocotools_reads(public_data, tmp_path, name):
    file = public_data / "detection_coco" / f"{name}.json"
    theirs = pytest.importorskip("pycocotools.coco").COCO(file)
    for image in theirs.imgs.values():
        Image.new("L", (image["width"], image["height"])).save(tmp_path / image["file_name"])
    dataset = typed(file, root=tmp_path)
    assert dataset.classes == [theirs.cats[each]["name"] for each in sorted(theirs.cats)]
    for sample, image in zip(dataset, theirs.imgs.values(), strict=True):
        objects = theirs.loadAnns(theirs.getAnnIds(image["id"]))
        assert sample.path == image["file_name"]
        assert sample.boxes.tolist() == np.float32([each["bbox"] for each in objects]).tolist()
        assert sample.crowd.tolist() == [each["iscrowd"] for each in objects]
        names = [theirs.cats[each["category_id"]]["name"] for each in objects]
        assert [dataset.classes[label] for label in sample.labels] == names
        if "keypoints" in name:
            assert sample.keypoints.flatten(1).tolist() == [each["keypoints"] for each in objects]
