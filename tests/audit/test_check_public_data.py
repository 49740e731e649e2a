"""On five public data sets, `check` finds the two faults that they have, and no other."""

import pytest

from examples.coco import Coco
from examples.molecules import Molecules
from examples.pascal_voc import PascalVoc
from examples.spoken_digits import SpokenDigits
from examples.word_tagging import Treebank
from typedata import check, dump_schema, infer_schema, load_schema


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
        assert (report.samples, report.errors, report.warnings) == (samples, [], [])
