"""On five public data sets, `check` finds the two faults that they have, and no other."""

import random
import re
from functools import partial

import pandas as pd
import pytest

from examples.coco import Coco
from examples.molecules import Molecules
from examples.pascal_voc import PascalVoc
from examples.spoken_digits import SpokenDigits
from examples.word_tagging import Treebank
from typedata import check, compare, dump_schema, infer_schema, load_schema


def test_the_blood_cells_have_two_boxes_without_area(public_data):
    dataset = PascalVoc(public_data / "detection_bccd")
    report = check(dataset, workers=2)
    assert [dataset.names[e.index] for e in report.errors] == [
        "BloodImage_00338",
        "BloodImage_00343",
    ]
    assert "[504, 337, 504, 337] in row 12" in str(report.errors[0])
    assert "[181, 329, 181, 329] in row 3" in str(report.errors[1])
    assert (report.samples, report.warnings) == (120, [])


def all_digits(folder):
    return SpokenDigits(folder, held_out=False) + SpokenDigits(folder, held_out=True)


@pytest.mark.long
@pytest.mark.parametrize(
    ("reader", "path", "samples"),
    [
        (all_digits, "speech_fsdd", 322),
        (Coco, "detection_coco/instances_train2017.json", 50),
        (Coco, "detection_coco/instances_val2017.json", 50),
        (Molecules, "graphs_nci", 200),
        pytest.param(Treebank, "text_ud_ewt", 2001, marks=pytest.mark.slow),
    ],
)
def test_the_others_are_clean_by_a_written_and_an_inferred_schema(
    public_data, tmp_path, reader, path, samples
):
    dataset = reader(public_data / path)
    dump_schema(infer_schema(dataset), tmp_path / "inferred.yaml")
    for schema in (None, load_schema(tmp_path / "inferred.yaml")):
        report = check(dataset, schema=schema)
        assert (report.samples, report.errors) == (samples, [])
        others = [each for each in report.warnings if "duplicates" not in each.kind]
        long_recordings = [("length", 2)] * (reader is all_digits)
        assert [(each.kind, len(each.indices)) for each in others] == long_recordings


class Raw:
    """What an example's `__getitem__` returns, with no schema."""

    def __init__(self, dataset):
        self.read, self.size = dataset._raw_reader(), len(dataset)

    def __len__(self):
        return self.size

    def __getitem__(self, i):
        return self.read(i)


def test_with_no_schema_the_same_two_images_are_named(public_data):
    dataset = PascalVoc(public_data / "detection_bccd")
    report = check(Raw(dataset))
    assert [dataset.names[error.index][-3:] for error in report.errors] == ["338", "343"]
    assert report.warnings == []


@pytest.mark.long
@pytest.mark.parametrize(
    ("reader", "path"),
    [
        (partial(SpokenDigits, held_out=False), "speech_fsdd"),
        (Coco, "detection_coco/instances_train2017.json"),
        (Coco, "detection_coco/instances_val2017.json"),
        (Coco, "detection_coco/person_keypoints_val2017.json"),
        (Molecules, "graphs_nci"),
        pytest.param(Treebank, "text_ud_ewt", marks=pytest.mark.slow),
    ],
)
def test_with_no_schema_the_others_are_clean(public_data, reader, path):
    assert check(Raw(reader(public_data / path))).errors == []


def test_with_no_schema_the_penguins_without_measurements_are_named(public_data):
    report = check(pd.read_csv(public_data / "table_penguins" / "penguins.csv"))
    sex, measurements = report.warnings
    assert report.ok and (len(sex.indices), measurements.indices) == (11, [3, 271])


def test_two_halves_of_the_treebank_share_exactly_their_common_sentences(public_data):
    [path] = (public_data / "text_ud_ewt").glob("*.conllu")
    texts = re.findall(r"^# text = (.*)", path.read_text("utf-8"), re.M)
    random.Random(0).shuffle(texts)
    a, b = ([{"text": text, "codes": list(text.encode())} for text in texts[n::2]] for n in (0, 1))
    result = compare(a, b)
    assert {a[leak.a[0]]["text"] for leak in result.leaks} == set(texts[::2]) & set(texts[1::2])
    for leak in result.leaks:
        assert leak.b == [index for index, row in enumerate(b) if row == a[leak.a[0]]]
    assert result.leaks and {each.kind for each in result.warnings} == {"near duplicates"}
