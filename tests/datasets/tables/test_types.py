"""The less common column types: each gives the value that it stands for, or is named."""

import datetime
import uuid
from decimal import Decimal
from typing import Any

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from jaxtyping import Float64, Int64, UInt64
from torch import Tensor
from torch.utils.data import ConcatDataset, Subset, TensorDataset

from tests.collate.test_properties import assert_same
from tests.datasets.tables.comparing import assert_alike, outcome
from tests.declaring import schema
from typedata import SampleError, TypedataError, TypedLoader, check, infer_schema, typed

OLD = datetime.datetime(1500, 1, 2, 3, 4, 5, 6)
ID = uuid.UUID(int=1)
MAP = pa.map_(pa.string(), pa.int64())
STORED = np.arange(24).reshape(2, 3, 4)
PERMUTED = pa.ExtensionArray.from_storage(
    pa.fixed_shape_tensor(pa.int64(), STORED.shape, permutation=[2, 0, 1]),
    pa.array([STORED.ravel()], pa.list_(pa.int64(), 24)),
)
NULL_IN_A_UNION = pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.nulls(1, pa.int64())])

ARROW = {
    "map": (pa.array([[("a", 1)]], MAP), dict[str, int], {"a": 1}),
    "maps": (pa.array([[[("a", 1)]]], pa.list_(MAP)), list[dict[str, int]], [{"a": 1}]),
    "permuted": (PERMUTED, Int64[Tensor, "4 2 3"], STORED.transpose(2, 0, 1)),
    "list view": (pa.array([[1, 2]], pa.list_view(pa.int64())), Int64[Tensor, "2"], [1, 2]),
    "runs": (pa.RunEndEncodedArray.from_arrays([1], [7]), int, 7),
    "a run of nulls": (pa.RunEndEncodedArray.from_arrays([1], pa.nulls(1, "i8")), int | None, None),
    "a null in a union": (NULL_IN_A_UNION, int | None, None),
    "half": (pa.array(np.array([1.5], "f2")), float, 1.5),
    "hash": (pa.array([2**64 - 1], pa.uint64()), UInt64[Tensor, ""], 2**64 - 1),
    "hashes": (
        pa.array([[2**64 - 1, 1]], pa.list_(pa.uint64())),
        UInt64[Tensor, "2"],
        [2**64 - 1, 1],
    ),
    "old": (pa.array([OLD]), datetime.datetime, OLD),
    "time": (pa.array([1000], pa.time64("ns")), datetime.time, datetime.time(0, 0, 0, 1)),
    "decimal": (pa.array([Decimal("1.10")], pa.decimal32(5, 2)), Decimal, Decimal("1.10")),
    "uuid": (pa.array([ID.bytes], pa.uuid()), uuid.UUID, ID),
    "bool8": (pa.ExtensionArray.from_storage(pa.bool8(), pa.array([2], pa.int8())), bool, True),
}


@pytest.mark.parametrize("name", ARROW)
def test_arrows(name):
    array, annotation, value = ARROW[name]
    table, made = pa.table({"x": pa.concat_arrays([array] * 20)}), schema(x=annotation)
    assert_alike(typed(table, made), typed([{"x": value}] * 20, made))
    assert_same(outcome(typed(table, made), 20), outcome(typed([{"x": value}] * 20, made), 20))
    assert check(table).ok


@pytest.mark.parametrize("name", ["hash", "hashes"])
def test_hashes_are_inferred_as_what_holds_them(name):
    table = pa.table({"x": ARROW[name][0]})
    assert typed(table, infer_schema(table))[0].x.tolist() == ARROW[name][2]


TOO_LATE = pa.array([2**62], pa.timestamp("s"))


@pytest.mark.parametrize(
    "array",
    [
        pa.array([[("a", 1), ("a", 2)]], MAP),
        pa.array([1001], pa.time64("ns")),
        pa.array([5], pa.date64()),
        pa.ListArray.from_arrays([0, 1], TOO_LATE),
        pa.StructArray.from_arrays([TOO_LATE], ["at"]),
    ],
    ids=lambda array: str(array.type),
)
def test_what_python_cannot_hold_is_named(array):
    dataset = typed(pa.table({"x": pa.concat_arrays([array] * 20)}), schema(x=Any))
    for read in (lambda: dataset[0], lambda: list(dataset.dataloader(20))):
        with pytest.raises(SampleError, match=r"x: .* that Python cannot hold"):
            read()


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"x": pd.period_range("2020-01", periods=2, freq="M")}),
        pd.DataFrame({"x": pd.interval_range(0, 2)}),
        pd.DataFrame({"x": pd.cut([1, 2], [0, 2])}),
        pd.DataFrame({"x": pd.Series(["a", "\ud800"], dtype=pd.StringDtype("python"))}),
        pd.DataFrame({"x": pd.array([2**60 + 1, 1], "Int64")}),
        pl.DataFrame({"x": pl.Series([ID, 1], dtype=pl.Object)}),
        pl.DataFrame({"x": pl.Series([2**70, 1], dtype=pl.Int128)}),
        pl.DataFrame({"x": pl.Series(["b", "a"], dtype=pl.Enum(["a", "b"]))}),
    ],
    ids=lambda frame: str(frame["x"].dtype),
)
def test_a_frame_gives_the_values_that_it_shows(frame):
    for table in (frame, {"x": frame["x"]}):
        assert next(iter(typed(table, schema(x=Any)).dataloader(2))).x == list(frame["x"])


def test_a_stored_period_does_not_pass_for_a_number(tmp_path):
    frame = pd.DataFrame({"x": pd.period_range("2020-01", periods=2, freq="M")})
    frame.to_parquet(tmp_path / "a.parquet")
    with pytest.raises(SampleError, match="got a pandas period"):
        list(typed(tmp_path, schema(x=int)).dataloader(2))


@pytest.mark.parametrize("value", [OLD, pd.Timestamp(1001), [OLD, None]], ids=str)
def test_sparks_timestamps(value, tmp_path):
    kind = pa.timestamp("ns") if isinstance(value, pd.Timestamp) else None
    table = pa.table({"x": pa.array([value], kind)})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    assert typed(tmp_path, schema(x=Any))[0].x == value
    assert next(iter(typed(tmp_path, schema(x=Any)).dataloader())).x == [value]


@pytest.mark.long
@pytest.mark.parametrize("form", ["numpy", "torch"])
@pytest.mark.parametrize("transform", [None, dict])
@pytest.mark.parametrize(
    ("column", "annotation"),
    [
        ([0.1, 0.2] * 5, Float64[Tensor, ""]),
        ([[0.1], [0.2]] * 5, Float64[Tensor, "1"]),
        ([2**40 + 1, None] * 5, int),
        (pa.array([2**64 - 1, 1] * 5, pa.uint64()), UInt64[Tensor, ""]),
    ],
    ids=["float64", "lists", "nulls", "uint64"],
)
def test_a_formatted_dataset_gives_what_its_rows_give(column, annotation, transform, form):
    table, made = datasets.Dataset(pa.table({"x": column})).with_format(form), schema(x=annotation)
    rows = [table[index] for index in range(len(table))]
    assert_alike(typed(table, made, transform), typed(rows, made))


NUMBERS = {
    "frame": lambda: pd.DataFrame({"x": [5, 6, 7]}),
    "tensors": lambda: TensorDataset(torch.tensor([5, 6, 7])),
    "datasets": lambda: datasets.Dataset.from_dict({"x": [5, 6, 7]}),
}


class TestIndices:
    @pytest.mark.parametrize("kind", NUMBERS)
    @pytest.mark.parametrize(
        "indices",
        [np.array([1.5, 0]), ["1", 0], pd.Series([2, 0], [1, 0])],
        ids=["floats", "text", "by label"],
    )
    def test_a_table_takes_those_that_a_list_does(self, indices, kind):
        def read(dataset):
            batches, _, errors, _ = outcome(dataset)
            return [batch.x.tolist() for batch in batches], len(errors)

        made = schema(x=int)
        wanted = read(typed(Subset([(5,), (6,), (7,)], indices), made))
        assert read(typed(Subset(NUMBERS[kind](), indices), made)) == wanted
        assert read(typed(ConcatDataset([Subset(NUMBERS[kind](), indices)]), made)) == wanted
        assert read(Subset(typed(NUMBERS[kind](), made), indices)) == wanted

    @pytest.mark.parametrize("mask", [list, np.array, torch.tensor, pd.Series])
    def test_a_mask_is_told_how_to_become_indices(self, mask):
        mask, made = mask([True, False, True]), schema(x=int)
        with pytest.raises(TypedataError, match="flatnonzero"):
            typed(Subset(NUMBERS["frame"](), mask), made)[0]
        with pytest.raises(TypedataError, match="flatnonzero"):
            list(TypedLoader(Subset(typed(NUMBERS["frame"](), made), mask)))


class TestChanges:
    @pytest.mark.parametrize("series", [pd.Series, pl.Series])
    def test_a_series_stays_in_line_with_the_other_columns(self, series):
        columns = {"x": [1, 2], "y": series([1, 2])}
        loader = typed(columns, schema(x=int, y=int)).dataloader(2)
        list(loader)
        columns["x"][0] = columns["y"][0] = 9
        [batch] = loader
        assert batch.x.tolist() == batch.y.tolist() == [9, 2]

    def test_any_column_that_loses_a_row_is_noticed(self):
        columns = {"x": [1, 2, 3], "y": [1, 2, 3]}
        dataset = typed(columns, schema(x=int, y=int))
        del columns["y"][0]
        with pytest.raises(TypedataError, match="x has 3, y has 2"):
            dataset[0]

    def test_a_frame_stays_as_it_was_given(self):
        frame = pd.DataFrame({"x": [2, 1], "y": ["b", "a"]})
        dataset = typed(frame, schema(x=int, y=str))
        assert dataset[0].x == 2
        frame["x"] = [1, 2]
        frame.loc[0, "y"] = "c"
        assert [dict(row) for row in dataset] == [{"x": 2, "y": "b"}, {"x": 1, "y": "a"}]

    def test_a_part_that_changes_in_length_does_not_shift_the_others(self):
        first = TensorDataset(torch.tensor([1, 2, 3]))
        joined = ConcatDataset([first, TensorDataset(torch.tensor([4]))])
        dataset = typed(joined, schema(x=int))
        first.tensors = (torch.tensor([1, 2]),)
        batches, _, errors, _ = outcome(dataset, 4)
        assert (batches[0].x.tolist(), [index for index, _ in errors]) == ([1, 2, 4], [2])
