"""`missing`: a value that marks a gap."""

import json
from math import inf, nan

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from jaxtyping import BFloat16, Float, Float16, Float64
from torch import Tensor

from tests.declaring import as_lists, assert_named, floats, ints, schema
from typedata import SampleError, SchemaError, check, field, flat_module, typed

Series = schema("t", x=(floats("t"), field(missing=nan, min=0, pad=-1)))


@pytest.mark.parametrize("marker", [nan, -9999, -99.9])
def test_the_sample_keeps_a_gap_and_the_batch_marks_it(marker):
    made = Series.replace(fields={"x": {"missing": marker}})
    rows = [{"x": np.array([1, marker, 3], "f4")}, {"x": [marker]}, {"x": [None, 2.0]}]
    assert str(made(rows[0]).x) == str(torch.tensor([1.0, marker, 3]))
    batch = made.collate(rows)
    assert as_lists(batch) == {
        "x": [[1, -1, 3], [-1, -1, -1], [-1, 2, -1]],
        "x_observed": [[True, False, True], [False] * 3, [False, True, False]],
        "t_lengths": [3, 1, 2],
    }
    assert batch.unbatch() == list(map(made, rows))
    assert str(rows[0]["x"]) == str(np.array([1, marker, 3], "f4"))


@pytest.mark.parametrize(("kind", "rounded"), [(Float16, -10000.0), (BFloat16, -9984.0)])
def test_a_field_may_not_round_its_marker_to_a_usual_number(kind, rounded):
    with pytest.raises(SchemaError, match=f"a real {rounded} would be taken for a gap"):
        schema("t", x=(kind[Tensor, "t"], field(missing=-9999)))
    for marker in (rounded, nan):
        made = schema("t", x=(kind[Tensor, "t"], field(missing=marker)))
        assert made.collate([{"x": [1.0, marker]}]).x_observed.tolist() == [[True, False]]


def test_a_marker_that_bfloat16_data_has_rounded_is_still_a_gap():
    made = schema("t", x=(Float[Tensor, "t"], field(missing=-9999, min=0)))
    batch = made.collate([{"x": torch.tensor([1, -9999], dtype=torch.bfloat16)}])
    assert batch.x_observed.tolist() == [[True, False]]


@pytest.mark.parametrize("marker", [-99.9, 1e20])
def test_a_marker_that_float32_data_has_rounded_is_still_a_gap(marker):
    made = schema("t", x=(Float64[Tensor, "t"], field(missing=marker, min=0, max=9)))
    rows = [{"x": np.array([1, marker], dtype)} for dtype in ("f4", "f8")]
    assert made.collate(rows).x_observed.tolist() == [[True, False]] * 2


def test_a_round_number_near_the_marker_is_no_gap():
    made = schema("t", x=(Float64[Tensor, "t"], field(missing=999_999_999)))
    assert made.collate([{"x": [1e9, 999_999_999]}]).x_observed.tolist() == [[True, False]]


@pytest.mark.parametrize("marker", [nan, -9999])
@pytest.mark.parametrize(
    "column",
    [
        pa.array([1.0, None]),
        pa.chunked_array([[1], [None]], pa.int64()),
        pl.Series([1.0, None]),
        pd.Series([1, None], dtype="Int64"),
        pd.array([1.0, None], dtype="Float64"),
        np.ma.array([1.0, 5.0], mask=[False, True]),
        [1.0, pd.NA],
    ],
)
def test_each_librarys_null_is_a_gap(column, marker):
    made = Series.replace(fields={"x": {"missing": marker}})
    batch = made.collate([{"x": column}])
    assert (batch.x.tolist(), batch.x_observed.tolist()) == ([[1, -1]], [[True, False]])


@pytest.mark.parametrize("null", [None, pd.NA, np.ma.masked])
def test_a_null_is_a_gap_in_a_scalar(null):
    assert schema(x=(int, field(missing=-1)))(x=null).x == -1


def test_the_other_rules_hold_beside_a_gap():
    assert_named(Series, {"x": [nan]}, {"x": [nan, inf]}, "x", "got inf at [1] (1 of 2")
    assert_named(Series, {"x": [nan]}, {"x": [nan, -2.0]}, "x", "at least 0 or nan for a gap")
    with pytest.raises(SampleError, match="got NaN"):
        Series.replace(fields={"x": {"missing": -9999}})(x=[-9999, nan])


def test_a_missing_class_becomes_the_ignored_one():
    made = schema("t", y=(ints("t"), field(classes=3, missing=-1, ignore_index=-100)))
    batch = made.collate([{"y": [2, -1, -100]}])
    assert batch.y.tolist() == [[2, -100, -100]]
    assert batch.y_observed.tolist() == [[True, False, True]]


def test_the_nulls_of_a_table_are_gaps(tmp_path):
    gap = field(missing=nan)
    made = schema(a=(float, gap), both=(floats("2"), field(missing=nan, source=["a", "b"])))
    frame = pd.DataFrame({"a": [1, nan, nan], "b": [nan, 2, nan]})
    rows = json.loads(frame.to_json(orient="records"))
    for table in (frame, rows):
        [batch] = typed(table, made).dataloader(3)
        assert batch.a.tolist() == [1, 0, 0] and batch.a_observed.tolist() == [True, False, False]
        assert batch.both_observed.tolist() == [[True, False], [False, True], [False, False]]
        assert check(table, schema=made).ok


def test_check_counts_gaps_and_takes_them_for_no_sentinel(tmp_path):
    rng = np.random.default_rng(0)
    rows = [{"x": np.where(rng.random(30) < 0.01, -9999, rng.normal(9, 1, 30))} for _ in range(99)]
    made = Series.replace(fields={"x": {"missing": -9999}})
    report = check(rows, schema=made)
    assert report.ok and not report.warnings
    report.write_html(tmp_path / "page.html")
    assert (
        f"{sum((row['x'] < 0).sum() for row in rows)} gaps" in (tmp_path / "page.html").read_text()
    )


def test_examples_have_gaps_and_a_flat_module_takes_the_key():
    batch = Series.collate([Series.example(seed, t=20) for seed in range(3)])
    assert 0 < batch.x_observed.sum() < 60
    assert flat_module(torch.nn.Identity(), Series).input_names == ["x", "x_observed", "t_lengths"]


@pytest.mark.parametrize(
    ("annotation", "options", "words"),
    [
        (ints("3"), {"missing": nan}, "does not fit int64"),
        (floats("3"), {"missing": inf}, "inf is always an error"),
        (floats("3"), {"missing": nan, "finite": False}, "Leave out finite"),
        (floats("3"), {"missing": nan, "collate": "list"}, "stays a list"),
        (floats("1 4"), {"missing": nan, "boxes": "xyxy"}, "no meaning with boxes"),
        (floats("t"), {"missing": 9, "sample_rate": 80, "resample": True}, "with resample"),
        (str, {"missing": 0}, "no meaning"),
    ],
)
def test_options_without_a_meaning(annotation, options, words):
    with pytest.raises(SchemaError, match=words):
        schema(x=(annotation, field(**options)))


def test_its_key_must_be_free():
    with pytest.raises(SchemaError, match="clashes"):
        schema(x=(float, field(missing=nan)), x_observed=bool)
