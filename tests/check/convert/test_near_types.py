"""A near type is converted if nothing is lost. Otherwise the hint has the call that converts it."""

import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import torch
import xarray as xr

from tests.declaring import collate, floats, ints, schema
from typedata import SampleError

DAY, NOON = np.datetime64("2020-01-02", "ns"), np.datetime64("2020-01-02T12", "ns")
NANOSECOND = np.timedelta64(1, "ns")


@pytest.mark.parametrize(
    ("annotation", "value", "wanted"),
    [
        (list[str], np.array(["a", "b"]), ["a", "b"]),
        (list[str], np.array(["a"], object), ["a"]),
        (list[str], np.array(["a"], "T"), ["a"]),
        (list[str], np.array([]), []),
        (list[str], pd.Series(["a"], [5], "category"), ["a"]),
        (list[str], pd.Index(["a"]), ["a"]),
        (list[str], xr.DataArray(["a"]), ["a"]),
        (list[str | None], pd.Series(["a", None]), ["a", None]),
        (list[int | None], pd.Series([2**53 + 1, None], dtype="Int64"), [2**53 + 1, None]),
        (list[list[int]], np.eye(2, dtype=int), [[1, 0], [0, 1]]),
        (list[list[str]], [np.array(["a"]), np.array([], str)], [["a"], []]),
        (list[int], torch.arange(2), [0, 1]),
        (tuple[int, int], np.arange(2), (0, 1)),
        (dict[str, list[str]], {"k": np.array(["a"])}, {"k": ["a"]}),
        (str, np.array("a"), "a"),
        (str, xr.DataArray("a"), "a"),
        (str | None, float("nan"), None),
        (str | None, pd.NA, None),
        (list[str] | None, np.float32("nan"), None),
        (int | None, pd.NA, None),
        (float | None, np.ma.masked, None),
        (datetime | None, pd.NaT, None),
        (date | None, np.datetime64("NaT", "ns"), None),
        (float, Decimal("0.1"), 0.1),
        (float, Fraction(1, 4), 0.25),
        (float, xr.DataArray(0.5), 0.5),
        (int, Decimal(2**60 + 1), 2**60 + 1),
        (list[int], [Decimal(2)], [2]),
        (Decimal, 3, Decimal(3)),
        (date, DAY, date(2020, 1, 2)),
        (date, pd.Timestamp(DAY), date(2020, 1, 2)),
        (datetime, NOON, datetime(2020, 1, 2, 12)),
        (datetime, np.datetime64("2020-01-02"), datetime(2020, 1, 2)),
        (list[date], np.array([DAY]), [date(2020, 1, 2)]),
        (timedelta, NOON - DAY, timedelta(hours=12)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_loses_nothing_is_converted(annotation, value, wanted):
    made = schema(x=annotation)
    assert repr(made.validate({"x": value}).x) == repr(wanted)
    assert collate(made, value, value) == collate(made, wanted, wanted)


@pytest.mark.parametrize(
    "value", [[Decimal("0.5"), 2], np.array([Decimal("0.5"), Fraction(2)]), xr.DataArray([0.5, 2])]
)
def test_exact_numbers_in_a_tensor(value):
    assert collate(schema(x=floats("2")), value).x.tolist() == [[0.5, 2]]


@pytest.mark.parametrize(
    ("annotation", "value", "call"),
    [
        (float, Decimal("0.12345678901234567890123"), "float(value)"),
        (floats("1"), [Fraction(1, 3)], "float(value)"),
        (int, Decimal("1.5"), "Round it"),
        (Decimal, 0.1, "Decimal(str(value))"),
        (str, float("nan"), "fillna()"),
        (int, pd.NA, "fillna()"),
        (datetime, pd.NaT, "fillna()"),
        (float, np.ma.masked, "filled()"),
        (list[str], pd.Series(["a", None]), "fillna()"),
        (ints("2"), pd.Series([1, None], dtype="Int64"), "fillna()"),
        (ints("2"), [1, pd.NA], "fillna()"),
        (str, b"a", ".decode()"),
        (list[str], np.array([b"a"]), "asstr()"),
        (ints("1"), np.array([b"a"]), "asstr()"),
        (str, Path("a"), "str(value)"),
        (Path, "http://a", "no URL"),
        (list[str], ("a",), "list(value)"),
        (date, "2 Jan 2020", "strptime"),
        (date, pd.Timestamp(NOON), ".date()"),
        (date, datetime(2020, 1, 2, tzinfo=UTC), ".date()"),
        (date, NOON, "datetime64[D]"),
        (datetime, NOON + NANOSECOND, "datetime64[us]"),
        (datetime, date(2020, 1, 2), "datetime.combine"),
        (datetime, pd.Period("2020-01"), ".to_timestamp()"),
        (timedelta, NANOSECOND, "timedelta64[us]"),
        (int, NANOSECOND, 'np.timedelta64(1, "s")'),
        (floats("1"), np.array([NANOSECOND]), 'np.timedelta64(1, "s")'),
        (int, DAY, "datetime64[s]"),
        (ints("1"), pd.Series([DAY]), "datetime64[s]"),
        (float, pd.Timestamp(DAY), ".timestamp()"),
        (int, date(2020, 1, 2), ".toordinal()"),
        (floats("1"), [pd.Timedelta(1, "s")], ".total_seconds()"),
        (floats("2 2"), scipy.sparse.eye_array(2, format="csr"), ".toarray()"),
        (floats("1"), np.zeros(1, "f4,f4"), "structured_to_unstructured"),
        (int, pa.scalar(1), ".as_py()"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_otherwise_the_hint_has_the_call(annotation, value, call):
    made = schema(x=annotation)
    for read in (lambda: made.validate({"x": value}), lambda: collate(made, value, value)):
        with pytest.raises(SampleError, match=re.escape(call)) as caught:
            read()
        assert caught.value.field == "x"


def test_an_hdf5_group_is_a_record_of_lazy_values(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(x=np.ones(2), age=3, score=0.5)
        assert schema(x=floats("2"), age=int, score=float).validate(file) == {
            "x": torch.ones(2),
            "age": 3,
            "score": 0.5,
        }


@pytest.mark.parametrize(
    ("annotation", "text", "value"),
    [
        (date, "2024-02-29", date(2024, 2, 29)),
        (date, "2024-02-29T00:00:00.000", date(2024, 2, 29)),
        (datetime, "2024-02-29 10:30Z", datetime(2024, 2, 29, 10, 30, tzinfo=UTC)),
        (datetime, "2024-02-29T00:00:00.000001000", datetime(2024, 2, 29, 0, 0, 0, 1)),
        (list[date], ["2024-02-29"], [date(2024, 2, 29)]),
        (Path, "a/b.png", Path("a/b.png")),
        (date, "2024-02-29T10:30", None),
        (date, "02/03/2024", None),
        (datetime, "2024-02-29T00:00:00.000000001", None),
        (Path, "", None),
        (Path, "s3://bucket/a.png", None),
    ],
)
def test_times_and_paths_take_text_that_loses_nothing(annotation, text, value):
    made = schema(x=annotation)
    if value is None:
        with pytest.raises(SampleError):
            made.collate([{"x": text}])
    else:
        assert [made(x=text).x] == made.collate([{"x": text}]).x == [value]
