"""With no schema, a fault is named at any share below a half, and a guess makes no false error."""

import logging

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from tests.audit.findings import (
    clip,
    findings,
    graph,
    made,
    photo,
    row,
    sentence,
    spoilt,
    warned,
    window,
    with_value,
)
from typedata import check, infer_schema, typed


def boxed(rng):
    corners = rng.uniform(20, 200, (rng.integers(3, 9), 2))
    return {"boxes": np.hstack([corners, corners + 15]).astype(np.float32)}


def video(rng):
    return {"video": rng.random((4, 3, 8, 8), np.float32)}


def picture(rng):
    return {"image": Image.fromarray(rng.integers(0, 256, (12, 16, 3), np.uint8))}


FAULTS = {
    "NaN": (photo, lambda s: {"image": with_value(s["image"], (0, 0, 0), np.nan)}),
    "label as text": (photo, lambda s: {"label": str(s["label"])}),
    "label with a fraction": (photo, lambda s: {"label": s["label"] + 0.5}),
    "label -1": (photo, lambda s: {"label": -1}),
    "no label": (photo, lambda s: {"label": None}),
    "channels last": (photo, lambda s: {"image": s["image"].transpose(1, 2, 0)}),
    "0..255": (photo, lambda s: {"image": s["image"] * 255}),
    "float64": (photo, lambda s: {"image": s["image"].astype(np.float64)}),
    "another mode": (picture, lambda s: {"image": s["image"].convert("L")}),
    "video 0..255": (video, lambda s: {"video": s["video"] * 255}),
    "n/a": (row, lambda s: {"mass": "n/a"}),
    "empty window": (window, lambda s: {"series": s["series"][:0]}),
    "a step more": (window, lambda s: {"series": np.vstack([s["series"], s["series"][:1]])}),
    "edges from 1": (graph, lambda s: {"edge_index": s["edge_index"] + 1}),
    "a tag too few": (sentence, lambda s: {"tags": s["tags"][1:]}),
    "corners swapped": (boxed, lambda s: {"boxes": s["boxes"][:, [2, 3, 0, 1]]}),
    "inf": (clip, lambda s: {"audio": with_value(s["audio"], 5, np.inf)}),
}


@pytest.mark.long
@pytest.mark.parametrize("share", [0, 0.1, 0.3])
@pytest.mark.parametrize("fault", FAULTS)
def test_one_finding_names_exactly_the_faulty_samples(fault, share):
    make, change = FAULTS[fault]
    samples, indices = spoilt(made(make, 100), share, change)
    assert findings(check(samples)) == [indices]


@pytest.mark.parametrize("make", [photo, clip, window, graph, sentence, row, boxed, video, picture])
def test_sound_data_has_no_finding(make):
    assert findings(check(made(make, 100))) == []


def test_a_minority_is_a_warning_with_the_hint_of_the_error_and_its_samples_still_load():
    samples, indices = spoilt(made(photo), 0.45, lambda s: {"image": s["image"] * 255})
    report = check(samples)
    assert report.ok and warned(report) == [("minority", "image", indices)]
    assert "Divide by 255" in report.warnings[0].hint
    assert f"in 90 samples ({indices[0]}, {indices[1]}, " in report.warnings[0].message
    assert len(list(typed(samples, infer_schema(samples, adopt=True)))) == 200


def test_one_video_in_0_to_255_is_an_error():
    samples, indices = spoilt(made(video, 50), 0, FAULTS["video 0..255"][1])
    assert [error.index for error in check(samples).errors] == indices


@pytest.mark.parametrize("nodes", [None, 10])
def test_edges_beyond_their_nodes_are_named_even_in_every_graph(nodes):
    samples = made(graph, 40)
    for sample in samples:
        sample["x"] = np.resize(sample["x"], (nodes or len(sample["x"]), 4))
        sample["edge_index"] = with_value(sample["edge_index"] % 5, (0, 0), len(sample["x"]))
    assert warned(check(samples)) == [("minority", "edge_index", list(range(40)))]


def test_people_without_labelled_points_have_no_say_in_their_scale():
    def person(rng):
        points = np.column_stack([rng.uniform(5, 400, (17, 2)), np.full(17, 2)])
        return {"keypoints": (points * (rng.random() < 0.35)).astype(np.float32)}

    assert "minority" not in [each.kind for each in check(made(person)).warnings]


def test_a_dtype_that_no_field_can_have_is_not_checked():
    report = check([{"x": torch.full((8,), n).to(torch.float8_e4m3fn)} for n in range(10)])
    assert report.ok and "for which no type could be inferred" in str(report)


def test_most_images_having_one_box_is_no_fault_of_the_others():
    samples, _ = spoilt(made(boxed), 0.7, lambda s: {"boxes": s["boxes"][:1]})
    assert findings(check(samples)) == []


@pytest.mark.parametrize("labels", [[-1, 1, 1], [-1, 0, 1]])
def test_signs_are_classes(labels):
    assert findings(check([{"x": i / 7, "label": labels[i % 3]} for i in range(90)])) == []


@pytest.mark.long
def test_a_minority_is_named_beyond_the_samples_that_were_surveyed():
    values = np.random.default_rng(0).random(30_000)
    values[::10] = np.nan
    assert warned(check({"x": values})) == [("nan", "x", list(range(0, 30_000, 10)))]


@pytest.mark.long
@pytest.mark.parametrize(("names", "rare"), [(["cat", "dog"], "newt"), ([0, 1], 2)])
@pytest.mark.parametrize(("index", "kind"), [(4, "rare class"), (1, "minority")])
def test_a_rare_class_is_a_warning_whether_or_not_the_survey_has_met_it(names, rare, index, kind):
    labels = names * 10_000
    labels[index] = rare
    report = check({"x": np.arange(20_000) / 7, "label": labels})
    assert report.ok and warned(report) == [(kind, "label", [index])]


def test_rare_nulls_of_a_table_are_one_warning():
    frame = pd.DataFrame(made(row))
    frame.loc[[5, 80, 150], ["mass", "city"]] = None
    report = check(frame)
    assert report.ok and warned(report) == [("missing", "mass", [5, 80, 150])]
    assert "Likewise city: it is missing." in str(report)


def test_gaps_in_many_columns_share_a_warning():
    frame = pd.DataFrame(np.random.default_rng(0).random((50, 9)), columns=list("abcdefghi"))
    for number in range(9):
        frame.iloc[number, number] = None
    assert warned(check(frame)) == [("missing", None, list(range(9)))]


def test_a_field_that_most_samples_lack_is_plainly_optional():
    samples, _ = spoilt(made(row), 0.8, lambda s: {"age": None})
    assert findings(check(samples)) == []


@pytest.mark.parametrize("name", ["target", "y"])
def test_counts_with_spikes_are_no_classes(name):
    sales = np.random.default_rng(0).poisson(3, 500)
    sales[[40, 300]] = 180, 240
    report = check({"price": np.linspace(1, 2, 500), name: sales})
    assert report.ok and warned(report) == [("outliers", name, [40, 300])]


def test_infer_schema_logs_the_minority_that_loosened_it(caplog):
    samples, _ = spoilt(made(photo), 0.1, FAULTS["label as text"][1])
    with caplog.at_level(logging.WARNING, "typedata"):
        infer_schema(made(photo))
        assert not caplog.text
        infer_schema(samples)
    assert "label: another type (str), in 20 samples: 3, 13," in caplog.text
