"""Splits are found and chosen, and one command checks and compares them all."""

import json
import shutil

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from tests.datasets.layouts.made import column, photos, write
from tests.datasets.layouts.test_coco import coco
from typedata import Schema, TypedataError, compare, load_schema, typed
from typedata._cli import main


class Row(Schema):
    x: int


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture
def pets(tmp_path):
    names = [f"train/{kind}/{n}.png" for kind in ("cat", "dog", "elk") for n in range(8)]
    names += [f"val/{kind}/{n}.png" for kind in ("cat", "elk") for n in range(4)]
    return photos(tmp_path / "pets", *names)


def test_typed_lists_the_splits_and_all_have_the_same_classes(pets):
    with pytest.raises(TypedataError, match=r"Choose one with split= or --split: train, val\."):
        typed(pets)
    with pytest.raises(TypedataError, match=r"has no split 'test'\. It has train, val\."):
        typed(pets, split="test")
    val = typed(pets, split="validation")
    assert column(val, "label") == [0] * 4 + [2] * 4 and val[0].path == "val/cat/0.png"
    assert val.schema is typed(pets, split="train").schema
    assert repr(val) == "typed(pets/val, Images)"


@pytest.mark.parametrize(
    ("folders", "split"),
    [
        (["train", "tiger"], None),
        (["bullet train", "test tube", "tiger"], None),
        (["bullet_train", "steam_train"], None),
        (["Training", "Testing"], "Testing"),
        (["seg_train", "seg_test"], "seg_test"),
        (["train2017", "val2017", "unlabelled"], "unlabelled"),
        (["data/train", "data/test"], "test"),
        (["seg_train", "seg_test", "seg_pred"], "seg_pred"),
    ],
)
def test_a_class_is_no_split(tmp_path, folders, split):
    dataset = typed(photos(tmp_path, *(f"{each}/a.png" for each in folders)), split=split)
    assert (len(dataset), dataset.classes) == (
        (1, None) if split else (len(folders), sorted(folders))
    )


@pytest.mark.parametrize("others", [["unlabelled"], ["extra/cat", "extra/elk"]])
def test_a_folder_of_classes_is_a_split_whatever_lies_beside_it(tmp_path, others):
    photos(tmp_path, *(f"{each}/a.png" for each in ["train/cat", "train/elk", *others]))
    with pytest.raises(TypedataError, match="holds several splits"):
        typed(tmp_path)
    assert typed(tmp_path, split="train").classes == ["cat", "elk"]


def test_classes_may_have_folders_of_their_own(tmp_path):
    folders = ["train/steam", "train/diesel", "tiger/bengal", "tiger/amur"]
    assert typed(photos(tmp_path, *(f"{f}/a.png" for f in folders))).classes == ["tiger", "train"]


def test_split_is_refused_where_there_is_none(pets):
    with pytest.raises(TypedataError, match=r"has no split 'train'\. It has none"):
        typed(pets / "val", split="train")
    with pytest.raises(TypedataError, match="split is for a path"):
        typed([(1,)], Row, split="train")


@pytest.mark.parametrize(
    "names",
    [
        ["train-00000-of-00002", "train-00001-of-00002", "validation-00000-of-00001"],
        ["train1", "train2", "val"],
        ["qa-train.3fa9c01", "qa-train.abcdefab-dead-4eef-8abc-0123456789ab", "qa-val"],
        ["train/0", "train/1", "val/0"],
        ["data/train-0-of-2", "data/train-1-of-2", "data/val-0-of-1"],
        ["split=train/0", "split=train/1", "split=val/0"],
    ],
)
def test_tables_have_splits_by_name_or_by_folder(tmp_path, names):
    for number, name in enumerate(names):
        pq.write_table(pa.table({"x": [number]}), write(tmp_path / f"{name}.parquet", ""))
    schema = type("Rows", (Row,), {"__module__": __name__}, extra="ignore")
    assert column(typed(tmp_path, schema, split="train"), "x") == [0, 1]
    assert column(typed(tmp_path, schema, split="val"), "x") == [2]
    result = run("check", tmp_path)
    assert result.exit_code == 0 and ": no leaks" in result.stdout.splitlines()[-1]


@pytest.mark.parametrize("variant", ["_hard", ".clean", "_v2", "-10k", " (1)"])
def test_a_variant_of_a_split_is_not_one_of_its_shards(tmp_path, variant):
    for number, name in enumerate(["train-0", "train-1", f"train{variant}", "test"]):
        write(tmp_path / f"{name}.jsonl", {"x": number})
    assert column(typed(tmp_path, Row, split="train"), "x") == [0, 1]
    assert column(typed(tmp_path, Row, split=f"train{variant}"), "x") == [2]
    output = run("check", tmp_path).stdout
    assert "train and test: no leaks" in output and "which is for training too" in output


def test_the_only_split_is_kept_apart_from_its_variants_but_not_from_its_parts(tmp_path):
    for number, name in enumerate(["test_en", "test_fr"]):
        write(tmp_path / f"{name}.jsonl", {"x": number})
    assert column(typed(tmp_path, Row), "x") == [0, 1]
    write(tmp_path / "test.jsonl", {"x": 2})
    assert column(typed(tmp_path, Row, split="test"), "x") == [2]
    with pytest.raises(TypedataError, match="holds several splits"):
        typed(tmp_path, Row)


def test_json_arrays_are_splits_by_their_names(tmp_path):
    for number, name in enumerate(["train", "test"]):
        write(tmp_path / f"{name}.json", json.dumps([{"x": number}]))
    assert column(typed(tmp_path, Row, split="test"), "x") == [1]
    write(tmp_path / "test.jsonl", {"x": 1})
    with pytest.raises(TypedataError, match=r"test\.json may hold rows"):
        typed(tmp_path, Row, split="test")


def test_the_splits_of_a_dataset_dict_may_have_any_name(tmp_path):
    parts = {name: datasets.Dataset.from_dict({"x": [n]}) for n, name in enumerate(["en", "fr"])}
    datasets.DatasetDict(parts).save_to_disk(tmp_path)
    assert column(typed(tmp_path, Row, split="fr"), "x") == [1]


def test_files_that_may_be_shards_or_variants_are_not_joined(tmp_path):
    for name in ["train_small", "train_full", "test"]:
        write(tmp_path / f"{name}.jsonl", {"x": 0})
    with pytest.raises(TypedataError, match=r"has no split 'train'.*train_full, train_small"):
        typed(tmp_path, Row, split="train")


@pytest.mark.parametrize("form", ["annotations/instances_{}.json", "{}/_annotations.coco.json"])
def test_coco_files_are_splits(tmp_path, form):
    for split in ("train", "valid"):
        write(tmp_path / form.format(split), coco())
        photos(tmp_path, *(f"{split}/{name}" for name in ("a.jpg", "more/b.jpg", "c.jpg")))
    assert run("check", tmp_path).stdout.endswith(
        "train: no errors in 3 samples; valid: no errors in 3 samples; train and valid: no leaks\n"
    )


def test_cocos_own_tree_is_compared_by_its_instances(tmp_path):
    photos(tmp_path / "train2017", "a.jpg", "more/b.jpg", "c.jpg")
    shutil.copytree(tmp_path / "train2017", tmp_path / "val2017")
    for split in ("train2017", "val2017"):
        write(tmp_path / f"annotations/instances_{split}.json", coco())
        people = coco() | {"categories": [{"id": 9, "name": "person"}], "annotations": []}
        write(tmp_path / f"annotations/person_keypoints_{split}.json", people)
    assert typed(tmp_path, split="val").classes == ["bee", "ant"]
    assert typed(tmp_path, split="person_keypoints_val2017").classes == ["person"]
    assert "train2017 and val2017: 3 leaks" in run("check", tmp_path).stdout


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.long)])
def test_one_command_finds_a_cut_file_a_lacking_class_and_a_shared_photo(pets, tmp_path, workers):
    write(pets / "train/dog/3.png", (pets / "train/dog/3.png").read_bytes()[:300])
    shutil.copy(pets / "train/cat/1.png", pets / "val/cat/copy.png")
    result = run("check", pets, "--workers", workers, "--report", tmp_path / "report.html")
    assert result.exit_code == 1
    for text in (result.stdout, (tmp_path / "report.html").read_text().replace("&#x27;", "'")):
        assert "(path='train/dog/3.png') does not match" in text
        assert "label: no good sample has 'dog', which other splits have" in text
        assert "A[1] ('train/cat/1.png') and B[4] ('val/cat/copy.png')" in text
        assert "train: 1 of 24 samples is bad; val: no errors in 9 samples" in text


def test_a_class_of_boxes_that_a_split_lacks_is_named_however_rare(tmp_path):
    labels = {"train/a": "01", "train/b": "1", "val/c": "0", "val/d": "2", "test/e": ""}
    photos(tmp_path / "images", *(f"{name}.png" for name in labels))
    for name, ids in labels.items():
        write(tmp_path / f"labels/{name}.txt", "".join(f"{id} 0.5 0.5 1 1\n" for id in ids))
    write(tmp_path / "classes.txt", "cat\ndog\nelk\n")

    def lacking(*options):
        splits = json.loads(run("check", tmp_path, "--json", *options).stdout)["splits"]
        return {
            name: each["message"]
            for name, report in splits.items()
            for each in report["warnings"]
            if each["kind"] == "lacking class"
        }

    assert lacking() == {
        "train": "no good sample has 'elk', which other splits have",
        "val": "no good sample has 'dog', which other splits have",
    }
    assert lacking("--limit", 1) == {}


def test_json_has_each_report_and_each_comparison(pets):
    found = json.loads(run("check", pets, "--json").stdout)
    assert found["ok"] and found["training"] == "train"
    assert {name: each["samples"] for name, each in found["splits"].items()} == {
        "train": 24,
        "val": 8,
    }
    assert found["comparisons"]["val"]["leaks"] == []
    assert [run("check", pets, *more).exit_code for more in ([], ["--strict"])] == [0, 1]


def test_what_was_not_compared_is_said(pets):
    assert "Not checked: leaks between the splits" in run("check", pets, "--limit", 2).stdout
    (pets / "train").rename(pets / "test")
    assert "since no single one is for training" in run("check", pets).stdout


def test_splits_that_cannot_be_compared_are_no_pass(tmp_path):
    write(tmp_path / "train.jsonl", {"x": 1})
    write(tmp_path / "test.jsonl", {"x": [[1.5]]})
    result = run("check", tmp_path)
    assert result.exit_code == 1 and "Not checked: leaks into test" in result.stdout
    assert result.stdout.endswith("no errors in 1 sample; some splits could not be compared\n")


def test_an_empty_split_is_named(tmp_path):
    write(tmp_path / "train.jsonl", {"x": 1})
    write(tmp_path / "test.jsonl", "")
    with pytest.raises(TypedataError, match=r"The split test of .* is empty"):
        typed(tmp_path, Row, split="test")


def test_a_split_without_labels_is_compared_by_its_images(pets):
    write(pets / "test/1.png", (pets / "train/elk/0.png").read_bytes())
    assert "train and test: 1 leak" in run("check", pets).stdout


def test_folders_that_are_opened_apart_are_not_compared_by_unlike_ids(pets):
    result = compare(pets / "train", pets / "val")
    assert "ids differ" in [each.kind for each in result.warnings] and not result.ok


def test_the_other_commands_take_one_split(pets, tmp_path):
    refused = run("check", pets, "--write-exclude", tmp_path / "bad.yaml")
    assert refused.exit_code == 2 and "Choose with --split: train, val" in refused.stderr
    assert "pets/val against Images: no errors in 8" in run("check", pets, "--split", "val").stdout
    file = write(
        tmp_path / "pet.yaml", run("infer", pets, "--split", "val", "--name", "Pet").stdout
    )
    assert repr(load_schema(file)) == "<schema Pet(image: uint8[3 h w], label: int, path: str)>"
    assert run("check", pets, "--schema", file).exit_code == 0
    assert run("save", pets, tmp_path / "saved", "--split", "val").exit_code == 0
    assert list(typed(tmp_path / "saved")) == list(typed(pets, split="val"))


def test_root_is_an_option_too(tmp_path):
    file = write(tmp_path / "elsewhere/labels.json", coco())
    folder = photos(tmp_path / "photos", "a.jpg", "more/b.jpg", "c.jpg")
    assert [run("check", file, *more).exit_code for more in ([], ["--root", folder])] == [1, 0]
