"""`check` infers a schema where there is none, and says which findings rest on a guess."""

import os
import re
import signal

import numpy as np
import pytest
import torch

from tests import ranks
from tests.collate.test_properties import for_any_schema
from tests.generated.samples import Truth, as_raw
from tests.generated.schemas import declare
from tests.planted import FAULTS, Scenes, found, one_of_each, scene
from typedata import (
    Schema,
    TypedataError,
    check,
    dump_schema,
    field,
    infer_schema,
    load_schema,
    typed,
)

MARK = "This rests on a guess"


@pytest.mark.long
@pytest.mark.parametrize("workers", [0, 2])
def test_faults_are_found_and_only_those_of_a_guess_are_marked(workers):
    dataset = Scenes(200, {3: "box area", 50: "grey", 90: "nan", 120: "box outside"})
    report = check(dataset, workers)
    assert found(report) == [(3, "boxes"), (50, "image"), (90, "embedding"), (120, "boxes")]
    assert [MARK in str(error) for error in report.errors] == [True, False, False, True]
    assert f"{MARK}: boxes='xyxy', within='h w'." in str(report.errors[0])
    assert "\n\nNo schema was given, so one was inferred from 200 samples." in str(report)
    assert "\n  labels: classes=5\n" in str(report)


@pytest.mark.long
def test_it_finds_what_a_declared_schema_does_but_for_ranges_and_classes():
    dataset, planted = one_of_each(FAULTS.keys() - {"range", "class"})
    assert found(check(dataset)) == planted


def test_the_report_holds_the_schema_that_infer_adopts(tmp_path):
    (tmp_path / "s.yaml").write_text(check(Scenes())._summary.as_data()["inferred_schema"])
    adopted = infer_schema(Scenes(), adopt=True)
    assert dump_schema(load_schema(tmp_path / "s.yaml")) == dump_schema(adopted)


def test_a_fault_that_needs_no_guess_is_not_marked_in_a_field_that_has_one():
    data = [scene(i) for i in range(60)]
    data[7]["boxes"][0, 0] = torch.nan
    [error] = check(data).errors
    assert (error.index, MARK in str(error)) == (7, False)


def test_items_of_many_samples():
    data = [[scene(2 * i), scene(2 * i + 1)] for i in range(60)]
    data[9][1]["image"] = data[9][1]["image"][:1]
    report = check(data)
    assert report.samples == 60
    assert [str(error).split()[0] for error in report.errors] == ["list[9][1]"]


class Stream:
    def __iter__(self):
        return iter(Scenes(60, {40: "grey"})[i] for i in range(60))


@pytest.mark.parametrize("workers", [0, 1])
def test_a_stream_is_read_twice(workers):
    report = check(Stream(), workers)
    assert (report.samples, found(report), report.warnings) == (60, [(40, "image")], [])


def test_what_cannot_be_read_twice_does_not_pass_in_silence():
    class GoesOn:
        items = iter(Stream())

        def __iter__(self):
            return self.items

    with pytest.raises(TypedataError, match="can be read only once"):
        check(iter(Stream()))
    assert "incomplete" in [warning.kind for warning in check(GoesOn()).warnings]


class Lazy(Scenes):
    """Opens its file on the first read, and crashes on one sample."""

    file = None

    def __getitem__(self, i):
        self.file = self.file or open(__file__)  # noqa: SIM115
        if i == self.faults.get("crash"):
            os.kill(os.getpid(), signal.SIGKILL)
        return super().__getitem__(i)


def test_with_workers_no_sample_is_read_here_and_a_crash_is_named():
    dataset = Lazy(30, {"crash": 4})
    report = check(dataset, workers=2)
    assert [(error.index, error.problems[0].kind) for error in report.errors] == [(4, "crash")]
    assert dataset.file is None


def test_a_file_that_inference_opened_is_not_taken_for_one_held_before():
    dataset = Lazy(5)
    assert check(dataset).warnings == []
    dataset.file.close()


def test_a_limit_bounds_the_inference_too():
    assert check(Lazy(30, {"crash": 20}), workers=1, limit=10).ok


def check_on_a_rank():
    ranks.join()
    return str(check(Scenes(100, {3: "box area"}), distributed=True))


@pytest.mark.slow
def test_ranks_share_one_inferred_schema():
    assert ranks.on_two_ranks(check_on_a_rank) == [str(check(Scenes(100, {3: "box area"})))] * 2


@pytest.mark.slow
@for_any_schema
def test_sound_data_of_any_kind_passes_with_its_schema_and_with_none(root, seed):
    rng = np.random.default_rng(seed)
    rows = [as_raw(root, Truth(root, rng).values, rng) for _ in range(8)]
    made = declare(root)
    report = check(rows, schema=made)
    assert report.ok, report
    # In eight tiny samples, an array of three axes may by chance look like grey among colour.
    may_be_images = {".".join(each.path) for each in root.walk() if len(each.axes) >= 3}
    errors = check(list(map(made.validate, rows))).errors
    named = {re.sub(r"\[\d+\]", "", each.field) for error in errors for each in error.problems}
    assert named <= may_be_images, errors[0]


def test_empty_lists_have_no_say_in_the_dtype_of_empty_arrays():
    assert check([{"x": []}] * 4 + [{"x": [np.zeros(0, bool)]}]).ok


@pytest.mark.parametrize("item", [7, [1.5, 2.5], np.ones((3, 8, 8), np.float32)])
def test_a_list_that_only_one_sample_fills_has_no_fixed_length_of_zero(item):
    assert check([{"x": [item, item] * (n == 7)} for n in range(60)]).ok


class Crops:
    def __iter__(self):
        return iter([[{"name": "a", "x": i}, {"name": "b", "x": 1}] for i in range(12)])


@pytest.mark.long
@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("data", [Crops(), list(Crops())], ids=["stream", "list"])
def test_items_of_many_samples_against_a_named_schema(data, workers):
    class Crop(Schema):
        name: str
        x: int = field(max=10)

    report = check(data, workers, schema=Crop)
    assert report.samples == 12 and "pass many=True to typed" in str(report)
    assert [str(error).split()[0][-7:] for error in report.errors] == ["[11][0]"]
    assert len(check(typed(list(data), Crop)).errors) == 12  # as its loader would find
