"""Data that keeps its schema, and that would spoil a training run all the same."""

import json

import numpy as np
import pyarrow as pa
import pytest
import torch
from jaxtyping import Float64, Int16, UInt8
from torch import Tensor
from torch.utils.data import BatchSampler, DataLoader, Subset

from tests.declaring import floats, ints, schema
from typedata import Ragged, Schema, TypedLoader, check, field, typed
from typedata._audit.collectors import duplicates


def warned(data, made, **options):
    report = check(data, schema=made, **options)
    assert report.ok
    return {warning.kind: str(warning) for warning in report.warnings}


class Boxes(Schema, ragged="n"):
    boxes: floats("n 4") = field(boxes="xyxy", repair=True)


class Thing(Schema):
    bbox: floats("4") = field(boxes="xyxy", repair=True)


class Things(Schema, ragged="n"):
    objects: list[Thing] = field(along="n")


XYWH = [[[50, 50, 5 + i, 9], [60, 70, 8, 8], [1, 1, 30, 30]] for i in range(10)]


@pytest.mark.parametrize(
    ("made", "rows"),
    [
        (Boxes, [(boxes,) for boxes in XYWH]),
        (Things, [([{"bbox": box} for box in boxes],) for boxes in XYWH]),
    ],
)
@pytest.mark.parametrize("workers", [0, 1])
def test_boxes_that_repair_drops_are_counted_with_their_format(made, rows, workers, caplog):
    text = warned(rows, made, workers=workers)["dropped boxes"]
    assert "repair drops 20 of 30 boxes" in text and "20 of those are valid as xywh" in text
    loader = typed(rows, made).dataloader(batch_size=4, num_workers=workers)
    assert len(list(loader)) == 3 and loader.stats.dropped_boxes == 20
    assert "20 boxes dropped (20 in " in caplog.text and "are valid as xywh)" in caplog.text


def test_a_few_boxes_without_area_are_counted_and_suggest_no_format():
    rows = [([[1, 1, 5 + i, 9]] * 9 + [[4, 4, 4, 4]] * (i < 2),) for i in range(10)]
    report = check(rows, schema=Boxes)
    assert report.warnings == [] and "2 samples repaired\n2 boxes dropped\n" in str(report)


LABELS = [([-100] * (1 + i % 3) + [i],) for i in range(9)]


@pytest.mark.parametrize(
    ("ragged", "options", "rows", "is_warned"),
    [
        ("n", {}, LABELS, True),
        ("n", {"ignore_index": -100}, LABELS, False),
        ("n", {"pad": 0}, LABELS, False),
        (Ragged("n", pack=True), {}, LABELS, False),
        ("n", {}, [*LABELS, ([-7],)], False),
    ],
)
def test_narrow_labels_with_minus_100_that_are_padded_with_0(ragged, options, rows, is_warned):
    made = schema(ragged, labels=(Int16[Tensor, "n"], field(**options)))
    assert ("padded labels" in warned(rows, made)) == is_warned


def masks_of(*values):
    """Only the last holds them all."""
    plain = [(np.zeros((2, 1 + i), np.uint8),) for i in range(5)]
    return [*plain, (np.array([values], np.uint8),)]


@pytest.mark.parametrize("annotation", [UInt8[Tensor, "h w"], ints("h w")])
@pytest.mark.parametrize(
    ("options", "rows", "is_warned"),
    [
        ({}, masks_of(0, 15, 255), True),
        ({}, masks_of(255) + masks_of(150), True),
        ({"ignore_index": 255}, masks_of(0, 15, 255), False),
        ({"pad": 0}, masks_of(0, 15, 255), False),
        ({"collate": "list"}, masks_of(0, 15, 255), False),
        ({}, masks_of(0, 15), False),
        ({}, masks_of(0, 255), False),
        ({}, masks_of(15, 255) + masks_of(240), False),
    ],
)
def test_a_mask_with_255_that_is_padded_with_0(annotation, options, rows, is_warned):
    text = warned(rows, schema("h w", mask=(annotation, field(**options)))).get("padded labels", "")
    assert ("ignore_index=255" in text and "pad=0" in text) == is_warned


@pytest.mark.parametrize(
    ("annotation", "wrap"),
    [
        (float, float),
        (floats("2"), lambda time: [time, 0.5]),
        (floats("n"), lambda time: np.full(9000, time)),
    ],
)
def test_timestamps_that_float32_rounds(annotation, wrap):
    rows = [(wrap(time),) for time in (5.5, 978300760.0, 978300761.0, 2.0**40)]
    made = schema("n" * (annotation == floats("n")), time=annotation)
    assert "does so in 2 samples (1, 2)" in warned(rows, made)["precision"]


def test_timestamps_in_a_table_and_as_float64():
    table = pa.table({"time": [978300760.0, 978300761.0]})
    assert list(warned(table, schema(time=float))) == ["precision"]
    assert warned(table, schema(time=Float64[Tensor, ""])) == {}


def test_views_that_are_padded():
    made = schema(["v", Ragged("side", per="v")], views=floats("v side"))
    crops = [([torch.rand(size) for size in (8, 8, 4, 4, 4, 4)],) for _ in range(5)]
    assert "list of views" in warned(crops, made)["padded views"]
    assert warned([*crops, ([torch.rand(3)],)], made) == {}


@pytest.mark.parametrize("options", [{"ignore_index": -100, "classes": 9}, {}])
def test_every_label_is_ignored(options):
    made = schema("n", labels=(ints("n"), field(pad=-100, **options)))
    text = warned([([-100] * (1 + i),) for i in range(9)], made)["no label"]
    assert "every label is -100\n" in text and "{% generation %}" in text


def test_some_samples_have_no_label_and_empty_ones_are_not_among_them():
    made = schema("n", labels=(ints("n"), field(ignore_index=-100)))
    rows = [*LABELS, ([],), ([-100, -100],), ([3],)]
    assert "every label is -100 in 1 sample (10)" in warned(rows, made)["no label"]


def test_every_scalar_label_is_ignored():
    made = schema(x=int, label=(int, field(classes=3, ignore_index=-1)))
    assert "every label is -1" in warned([(1, -1), (2, -1)], made)["no label"]
    assert warned([(1, -1), (2, 0)], made) == {}


class Scaled:
    """Its keys are an index and a size, as a multi-scale sampler gives them."""

    def __len__(self):
        return 4

    def __getitem__(self, key):
        index, size = key
        return {"x": torch.full((size,), torch.nan if index == 2 else float(index))}


KEYS = [(index, size) for index in range(4) for size in (3, 5)]


@pytest.mark.parametrize("loader", [DataLoader, TypedLoader])
@pytest.mark.parametrize(
    "options",
    [
        {"sampler": KEYS * 2, "batch_size": 2},
        {"sampler": KEYS, "batch_size": None},
        {"batch_sampler": [KEYS[:3], KEYS[3:]]},
        {"batch_sampler": BatchSampler(KEYS, 3, drop_last=True)},
    ],
)
def test_a_loader_is_read_by_its_samplers_keys(loader, options):
    report = check(loader(typed(Scaled(), schema("n", x=floats("n"))), **options))
    assert (report.dataset, report.samples) == ("Scaled", 8)
    assert [error.index for error in report.errors] == [(2, 3), (2, 5)]


def test_a_sampler_of_integers_hides_no_sample_and_draws_nothing():
    rows = typed([(i,) for i in range(9)], schema(x=int))
    assert check(DataLoader(rows, sampler=[1, 2])).samples == 9
    state = torch.get_rng_state()
    assert check(DataLoader(rows, shuffle=True)).samples == 9
    assert torch.equal(state, torch.get_rng_state())


REPEATS = [{"ids": [i % 47] * 3, "text": str(i % 47)} for i in range(50)]
Text = schema("n", ids=ints("n"), text=str)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("form", [list, pa.Table.from_pylist])
def test_duplicates(form, workers):
    text = warned(form(REPEATS), Text, workers=workers)["duplicates"]
    assert text.startswith("3 repeated samples (47 = 0, 48 = 1, 49 = 2)\n")


def test_duplicates_have_their_datasets_indices():
    assert "(48 = 1)" in warned(Subset(REPEATS, [1, 5, 48]), Text)["duplicates"]


def test_duplicates_are_sought_among_the_first_only_and_that_is_said(monkeypatch):
    monkeypatch.setattr(duplicates, "SEARCHED_SAMPLES", 48)
    assert "1 repeated sample among the first 48 (47 = 0)" in warned(REPEATS, Text)["duplicates"]
    monkeypatch.setattr(duplicates, "SEARCHED_SAMPLES", 40)
    report = check(REPEATS, schema=Text)
    assert not report.warnings and "sought among the first 40 samples only" in str(report)
    assert json.loads("".join(report._json_lines()))["unchecked"] == report.unchecked != []


def test_a_report_says_what_else_it_passed_over():
    rows = [{"x": i, "outer": [{"inner": [{"y": i}]}]} for i in range(1100)]
    numbers = schema(x=int, outer=list)
    assert check(rows[:9], schema=numbers).unchecked == []
    assert check(pa.Table.from_pylist(rows), schema=numbers).unchecked == []
    [of_many] = check(rows, schema=numbers).unchecked
    [of_stream] = check(iter(rows[:9]), schema=numbers).unchecked
    assert "drift" in of_many and "that we read twice" in of_many
    assert "drift" in of_stream and "a stream is read only once" in of_stream
    assert "Not checked: the values in outer.inner, for which no type" in str(check(rows[:9]))
