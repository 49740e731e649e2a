"""Every kind of table that is in memory."""

import pickle
import tracemalloc
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

import datasets
import numpy as np
import pandas as pd
import PIL.Image
import polars as pl
import pyarrow as pa
import pytest
import torch
from jaxtyping import Float32, Float64, Int64, UInt8
from tensordict import TensorDict
from torch import Tensor
from torch.utils.data import ConcatDataset, Subset, TensorDataset

from tests.collate.test_properties import assert_same
from tests.datasets.tables.comparing import assert_alike, outcome
from tests.declaring import as_lists, floats, ints, schema
from typedata import (
    Ragged,
    SampleError,
    Schema,
    TypedataError,
    TypedDataset,
    TypedLoader,
    check,
    dump_schema,
    field,
    infer_schema,
    typed,
)
from typedata._collate.columns.table_values import ColumnSlice

COUNT = 20


class Point(Schema):
    x: Float32[Tensor, "2"]
    y: int = field(classes=3)


class Text(Schema, ragged="n"):
    ids: Int64[Tensor, "n"] = field(classes=50)
    label: int = field(classes=["no", "yes"])


def points():
    """Row 4 has a NaN, and row 7 no class."""
    x, y = np.arange(2.0 * COUNT, dtype=np.float32).reshape(-1, 2), np.arange(COUNT) % 3
    x[4, 1], y[7] = np.nan, 3
    return x, y


def as_arrow(x, y):
    return pa.table({"x": x.tolist(), "y": y})


def structured(x, y):
    array = np.empty(COUNT, [("y", "i1"), ("x", "f4", 2)])
    array["x"], array["y"] = x, y
    return array


def tensors(x, y):
    return TensorDataset(torch.tensor(x), torch.tensor(y))


def hugging_face(x, y):
    order = np.random.default_rng(0).permutation(COUNT)
    parts = [datasets.Dataset(as_arrow(x[rows], y[rows])) for rows in np.split(order, 4)]
    return datasets.concatenate_datasets(parts).select(order.argsort())


KINDS = {
    "pyarrow": as_arrow,
    "a record batch": lambda x, y: as_arrow(x, y).to_batches()[0],
    "tensors in pyarrow": lambda x, y: pa.table(
        {"x": pa.FixedShapeTensorArray.from_numpy_ndarray(x), "y": y}
    ),
    "pandas": lambda x, y: pd.DataFrame({"x": list(x), "y": y}, index=range(COUNT, 0, -1)),
    "pandas on Arrow": lambda x, y: as_arrow(x, y).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda x, y: pl.DataFrame({"x": x, "y": y}),
    "arrays": lambda x, y: {"x": x, "y": y},
    "arrays in other layouts": lambda x, y: {"x": np.asfortranarray(x, "f8"), "y": y.astype(">i2")},
    "lists": lambda x, y: {"x": x.tolist(), "y": tuple(y.tolist())},
    "series": lambda x, y: {"x": pa.array(x.tolist()), "y": pd.Series(y, index=y)},
    "TensorDataset": tensors,
    "TensorDict": lambda x, y: TensorDict({"x": x, "y": y}, [COUNT]),
    "a structured array": structured,
    "datasets": hugging_face,
    "datasets as torch": lambda x, y: hugging_face(x, y).with_format("torch"),
    "datasets as numpy": lambda x, y: hugging_face(x, y).with_format("numpy"),
    "a Subset": lambda x, y: Subset(tensors(x[::-1].copy(), y[::-1].copy()), range(-1, -21, -1)),
    "a ConcatDataset": lambda x, y: ConcatDataset([tensors(x[:5], y[:5]), tensors(x[5:], y[5:])]),
}
every_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


def point_rows():
    return typed([{"x": x, "y": int(y)} for x, y in zip(*points(), strict=True)], Point)


@pytest.fixture
def no_python_values(monkeypatch):
    """Fails the test if the cells of a batch become Python objects."""
    monkeypatch.setattr(ColumnSlice, "tolist", lambda cells: pytest.fail("read value by value"))


@pytest.mark.long
@every_kind
def test_it_is_the_list_of_its_rows(make):
    table = make(*points())
    dataset = typed(table, Point)
    assert dataset.dataset is table
    assert [error.index for error in check(dataset).errors] == [4, 7]
    assert_alike(dataset, point_rows(), shuffle=True, seed=0)


@pytest.mark.parametrize(
    "name", sorted(KINDS.keys() - {"pandas", "lists", "arrays in other layouts"})
)
def test_it_is_read_by_column(name, no_python_values):
    dataset = Subset(typed(KINDS[name](*points()), Point), range(8, COUNT))
    [batch] = TypedLoader(ConcatDataset([dataset, dataset]), 24)
    assert batch.sample_indices == [*range(8, COUNT)] * 2
    assert batch.x[:12].tolist() == points()[0][8:].tolist()


@pytest.mark.long
@every_kind
def test_it_reaches_workers_whole(make):
    dataset = typed(make(*points()), Point)
    wanted = outcome(dataset)
    assert_same(outcome(pickle.loads(pickle.dumps(dataset))), wanted)
    assert_same(outcome(dataset, num_workers=1), wanted)


@every_kind
def test_check_and_infer_take_it_untyped(make):
    table = make(*points())
    assert [error.index for error in check(table, schema=Point).errors] == [4, 7]
    assert "2" in dump_schema(infer_schema(table)).split("fields")[1]


@every_kind
def test_a_transform_gets_each_row(make):
    def doubled(row):
        x, y = row if isinstance(row, tuple) else (row["x"], row["y"])
        return np.asarray(x, np.float32) * 2, y

    dataset = typed(make(*points()), Point, doubled)
    assert dataset[1].x.tolist() == [4, 6]
    assert next(iter(dataset.dataloader(2))).x.tolist() == [[0, 2], [4, 6]]


@every_kind
def test_a_batch_shares_no_memory_with_it(make):
    dataset = typed(make(*points()), Point)
    for _ in range(2):
        batch = next(iter(dataset.dataloader(4)))
        assert batch.x[0].tolist() == [0, 1]
        batch.x.zero_()


def test_a_stream_that_can_be_read_only_once_serves_every_epoch():
    dataset = typed(as_arrow(*points()).to_reader(), Point)
    assert_same(outcome(dataset), outcome(dataset))
    assert len(dataset) == COUNT


def test_one_column_is_no_table():
    names = typed(pd.Series(["a", "b"]), schema(name=str), lambda name: (name,))
    assert names[1].name == "b"


def test_a_dict_without_the_fields_is_indexed_as_before():
    by_id = typed({"a": ([1, 2], 0), "b": ([3, 4], 1)}, Point)
    assert next(iter(TypedLoader(by_id, 2, sampler=["b", "a"]))).y.tolist() == [1, 0]


def test_columns_of_two_lengths_are_refused():
    with pytest.raises(TypedataError, match="one value for each row, but x has 20, y has 19"):
        typed({"x": points()[0], "y": points()[1][1:]}, Point)
    with pytest.raises(TypedataError, match="2 columns named 'y'"):
        typed(pd.DataFrame([[1, 2]], columns=["y", "y"]), Point)


def test_changes_to_a_table_are_followed():
    columns = {"x": [[1, 2]], "y": [0]}
    dataset = typed(columns, Point)
    columns["x"].append([3, 4])
    columns["y"] = torch.tensor([1, 2])
    assert next(iter(dataset.dataloader(2))).y.tolist() == [1, 2]
    columns["y"].share_memory_()[0] = 0
    assert next(iter(dataset.dataloader(2))).y.tolist() == [0, 2]


def test_a_subclass_with_its_own_getitem_runs():
    class Shifted(TensorDataset):
        def __getitem__(self, index):
            x, y = super().__getitem__(index)
            return x + 1, y

    dataset = typed(Shifted(*tensors(*points()).tensors), Point)
    assert next(iter(dataset.dataloader(1))).x.tolist() == [[1, 2]]


def test_a_schemas_own_code_runs():
    class Ordered(Point):
        def __post_init__(self):
            if self.y == 1:
                raise ValueError("no ones")

    *_, errors, _ = outcome(typed(as_arrow(*points()), Ordered))
    assert [index for index, _ in errors] == [1, 4, 7, 10, 13, 16, 19]


@pytest.mark.parametrize("wrap", [dict, pa.table, pd.DataFrame])
def test_getitems_may_return_columns(wrap):
    x, y = points()

    class Sliced(TypedDataset[Point]):
        def __len__(self):
            return COUNT

        def __getitem__(self, index):
            return x[index], y[index]

        def __getitems__(self, indices):
            return wrap({"x": list(x[indices]), "y": y[indices]})

    assert_same(outcome(Sliced()), outcome(point_rows()))


class TestPandas:
    def test_nan_is_a_null_and_the_index_is_no_column(self):
        class Bird(Schema):
            size: Float32[Tensor, "2"] | None = field(source=["cm", "kg"])
            sex: int | None = field(classes=["f", "m"])
            note: str | None

        frame = pd.DataFrame(
            {"cm": [1, np.nan, 3], "kg": [4, None, 6], "sex": ["m", "f", None]}
            | {"note": pd.Series([np.nan, "a", pd.NA], dtype=object)}
        ).set_axis([9, 5, 7])
        [batch] = typed(frame, Bird).dataloader(3)
        assert batch.size.tolist() == [[1, 4], [0, 0], [3, 6]]
        assert batch.size_present.tolist() == [True, False, True]
        assert (batch.sex_present.tolist(), batch.note) == ([True, True, False], [None, "a", None])

    def test_objects_stay_what_they_are(self):
        values = [{"a": 1}, {"b": (2, 3)}, "text"]
        made = schema(value=dict | str)
        assert (
            next(iter(typed(pd.DataFrame({"value": values}), made).dataloader(3))).value == values
        )

    def test_a_category_that_no_row_has_is_no_fault(self, no_python_values):
        labels = pd.Categorical(["yes", "no"], categories=["maybe", "yes", "no"])
        made = schema(label=(int, field(classes=["no", "yes"])))
        [batch] = typed(pd.DataFrame({"label": labels}), made).dataloader(2)
        assert batch.label.tolist() == [1, 0]


class TestHuggingFace:
    def test_a_format_gives_its_own_dtypes(self):
        exact = datasets.Dataset.from_dict({"x": [[0.1]] * 2})
        made = schema(x=Float64[Tensor, "1"])
        dataset = typed(exact, made)
        assert next(iter(dataset.dataloader(1))).x.item() == 0.1
        exact.set_format("torch")
        assert next(iter(dataset.dataloader(1))).x.item() == float(np.float32(0.1))

    def test_only_the_columns_of_its_format_are_there(self):
        table = hugging_face(*points()).add_column("note", [""] * COUNT)
        assert_alike(typed(table.with_format("torch", ["x", "y"]), Point), point_rows())

    def test_its_transform_runs(self):
        table = hugging_face(*points()).with_transform(
            lambda rows: rows | {"y": [2] * len(rows["y"])}
        )
        assert next(iter(typed(table, Point).dataloader(2))).y.tolist() == [2, 2]

    def test_images_are_decoded_only_if_declared(self):
        table = datasets.Dataset.from_dict({"image": [PIL.Image.new("L", (2, 1), 7)], "y": [1]})
        pictures = schema(image=UInt8[Tensor, "1 2"], y=int)
        assert next(iter(typed(table, pictures).dataloader(1))).image.tolist() == [[[7, 7]]]
        broken = datasets.Dataset.from_dict({"image": [{"bytes": b"?", "path": None}], "y": [1]})
        labels = pictures.replace(fields={"image": None})
        dataset = typed(broken.cast_column("image", datasets.Image()), labels)
        assert next(iter(dataset.dataloader(1))).y.tolist() == [1]


class TestArrowTypes:
    @pytest.mark.parametrize(
        ("made", "rows"),
        [
            (Text, [{"ids": [1, 2], "label": "yes"}, {"ids": [], "label": "no"}]),
            (schema("n", boxes=floats("n 2")), [{"boxes": [[1, 2]]}, {"boxes": []}]),
            (schema("e", edges=ints("2 e")), [{"edges": [[1, 2], [3, 4]]}, {"edges": [[5], [6]]}]),
            (schema("h w", x=ints("h w")), [{"x": [[1, 2], [3, 4]]}, {"x": [[5, 6, 7]]}]),
            (
                schema(["n", Ragged("c", per="n")], x=(ints("n c"), field(classes=["a", "b"]))),
                [{"x": [["a"], ["b", "a"]]}, {"x": []}],
            ),
            (schema(at=Point | None), [{"at": {"x": [1, 2], "y": 0}}, {"at": None}]),
            (schema(Ragged("n", max_length=1, truncate="left"), x=ints("n")), [{"x": [1, 2]}] * 2),
            (
                schema(y=(int, field(classes=["a", "rest"], unknown="rest"))),
                [{"y": "b"}, {"y": "a"}],
            ),
            (
                schema("n", things=(list[Point], field(along="n"))),
                [{"things": [{"x": [1, 2], "y": 0}, {"x": [3, 4], "y": 1}]}, {"things": []}],
            ),
            (schema(v=(floats("2"), field(source=["a", "b"]))), [{"a": 1, "b": 0.5}] * 2),
        ],
    )
    def test_no_number_becomes_a_python_object(self, made, rows, request):
        wanted = outcome(typed(rows, made))
        request.getfixturevalue("no_python_values")
        assert_same(outcome(typed(pa.Table.from_pylist(rows), made)), wanted)

    def test_dates_durations_and_decimals_lose_nothing(self):
        row = {"day": date(2020, 2, 29), "wait": timedelta(microseconds=1), "price": Decimal("0.1")}
        made = schema(day=date, wait=timedelta, price=Decimal)
        [batch] = typed(pa.Table.from_pylist([row]), made).dataloader(1)
        assert as_lists(batch) == {key: [value] for key, value in row.items()}

    @pytest.mark.parametrize(
        ("column", "fix"),
        [
            (pa.array([date(2020, 1, 1)]), "toordinal"),
            (pa.array([timedelta(1)]), "total_seconds"),
            (pa.array([Decimal("0.5")]), "whole|int"),
            (pa.array([2**62], pa.timestamp("s")), "Cast the column"),
        ],
    )
    def test_where_a_number_is_due_they_are_named_with_the_fix(self, column, fix):
        with pytest.raises(SampleError, match=rf"(?s)Table\[0\].*x: .*({fix})"):
            next(iter(typed(pa.table({"x": column}), schema(x=int)).dataloader(1)))

    def test_bytes_that_are_no_text_are_one_bad_sample(self):
        texts = pa.array([b"good"] * 40 + [b"\xff"]).view(pa.string())
        dataset = typed(pa.table({"text": texts}), schema(text=str))
        assert [error.index for error in check(dataset).errors] == [40]
        assert [index for index, _ in outcome(dataset, 50)[2]] == [40]

    def test_a_column_is_not_copied_to_take_from_its_chunks(self):
        ids = pa.array(np.zeros(4_000_000, np.int64))
        lists = pa.ListArray.from_arrays(np.arange(0, len(ids) + 1, 100, np.int32), ids)
        chunks = pa.chunked_array(
            [lists[start : start + 10_000] for start in range(0, 40_000, 10_000)]
        )
        loader = typed(pa.table({"ids": chunks}), schema("n", ids=ints("n"))).dataloader(8, True)
        tracemalloc.start()
        try:
            next(iter(loader))
            assert tracemalloc.get_traced_memory()[1] < ids.nbytes / 8
        finally:
            tracemalloc.stop()


class TestBucketing:
    ROWS = [{"ids": [1] * (i * 7 % 11), "label": "no"} for i in range(40)]

    @pytest.mark.parametrize(
        "make", [pa.Table.from_pylist, datasets.Dataset.from_list, pd.DataFrame]
    )
    def test_lengths_come_from_the_table(self, make, capsys):
        options = {"batch_size": None, "max_tokens": 30, "shuffle": True, "seed": 0}
        got = outcome(Subset(typed(make(self.ROWS), Text), range(39, 0, -1)), **options)
        assert "Measuring" not in capsys.readouterr().err
        assert_same(got, outcome(Subset(typed(self.ROWS, Text), range(39, 0, -1)), **options))
        assert "Measuring" in capsys.readouterr().err

    def test_a_checkpoint_that_was_planned_by_a_scan_still_resumes(self):
        rows = [*self.ROWS, {"ids": [1] * 9, "label": "neither"}]
        options = {"batch_size": 4, "bucket_by": "n", "on_error": "skip", "seed": 0}
        scanned = typed(rows, Text).dataloader(**options)
        batches = iter(scanned)
        next(batches)
        resumed = typed(datasets.Dataset.from_list(rows), Text).dataloader(**options)
        resumed.load_state_dict(scanned.state_dict())
        assert_same(list(resumed), list(batches))


def test_a_cell_that_cannot_be_read_is_named_in_a_field_of_any_type():
    class Lazy(list):
        def __getitem__(self, row):
            if row == 1:
                raise OSError("the disk is gone")
            return super().__getitem__(row)

    dataset = typed({"note": Lazy("abc")}, schema(note=Any))
    loader = dataset.dataloader(3, on_error="skip")
    assert [batch.note for batch in loader] == [["a", "c"]]
    assert "the disk is gone" in str(loader.errors[0])
    with pytest.raises(SampleError, match="the disk is gone"):
        dataset[1]


def test_a_frame_in_place_of_an_array_is_told_how_to_become_one():
    x, y = pd.DataFrame({"a": [1.0], "b": [2.0]}), pd.Series([1])
    with pytest.raises(SampleError, match=r"\.to_numpy\(\)"):
        typed({"x": x, "y": y}, Point)[0]
    assert typed({"x": x.to_numpy(), "y": y}, Point)[0].x.tolist() == [1, 2]
    with pytest.raises(TypedataError, match="numbered, name them"):
        check(pd.DataFrame(x.to_numpy()).to_dict("records"))


class Score(Schema):
    x: int = field(max=10)


SCORES = [{"x": x} for x in (1, 2, 30, 4, 5, 6)]
FRAMES = {
    "pandas": lambda rows: pd.DataFrame(rows, index=range(len(rows), 0, -1)),
    "polars": pl.DataFrame,
    "pyarrow": pa.Table.from_pylist,
    "arrow format": lambda rows: datasets.Dataset.from_list(rows).with_format("arrow"),
    "polars format": lambda rows: datasets.Dataset.from_list(rows).with_format("polars"),
}


@pytest.mark.long
@pytest.mark.parametrize("kind", FRAMES)
def test_frames_may_be_split_and_joined_before_they_are_typed(kind):
    def parts(make):
        return Subset(ConcatDataset([make(SCORES[:2]), make(SCORES[2:])]), [5, 2, 0, 3])

    for dataset, rows in (FRAMES[kind](SCORES), SCORES), (parts(FRAMES[kind]), parts(list)):
        wanted = typed(rows, Score, name="scores")
        assert_alike(typed(dataset, Score, name="scores"), wanted)
        assert_alike(typed(dataset, Score, transform=dict, name="scores"), wanted)
        assert len(check(dataset, schema=Score).errors) == 1


@pytest.mark.parametrize("indices", [list, np.array, torch.tensor])
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("kind", [*FRAMES, "tensors"])
def test_a_subsets_index_past_the_end_is_the_fault_of_that_sample_alone(kind, nested, indices):
    if kind == "tensors":
        table = TensorDataset(torch.tensor([row["x"] for row in SCORES]))
    else:
        table = FRAMES[kind](SCORES)
    subset = Subset(table, indices([0, 1, 99, 3]))
    dataset = typed(ConcatDataset([subset]) if nested else subset, Score)
    loader = dataset.dataloader(4, on_error="skip")
    assert [batch.x.tolist() for batch in loader] == [[1, 2, 4]]
    assert [error.index for error in loader.errors] == [2]
    [error] = check(dataset).errors
    assert error.index == 2
    assert "IndexError" in str(error)


class CountedIndices(list):
    reads = 0

    def __getitem__(self, position):
        self.reads += 1
        return super().__getitem__(position)


@pytest.mark.parametrize("transform", [None, dict])
def test_a_subsets_indices_are_not_all_read_for_each_sample(transform):
    table, indices = datasets.Dataset.from_list(SCORES[:2]), CountedIndices([0, 1] * 20)
    other = table if transform is None else table.with_transform(transform)
    dataset = typed(ConcatDataset([Subset(table, indices), other]), Score)
    assert [sample.x for sample in dataset] == [1, 2] * 21
    assert indices.reads <= 2 * len(indices)


@pytest.mark.parametrize("other", [SCORES, pd.DataFrame({"y": [1]})])
def test_a_frame_that_is_joined_to_something_else_is_refused(other):
    with pytest.raises(TypedataError, match="Give each part to typed first"):
        typed(ConcatDataset([pd.DataFrame(SCORES), other]), Score)


def test_the_index_in_a_feather_file_is_no_column(tmp_path):
    table = pa.Table.from_pandas(pd.DataFrame(SCORES).iloc[[3, 0, 1]])
    with pa.ipc.new_file(tmp_path / "scores.feather", table.schema) as file:
        file.write(table)
    dataset = pickle.loads(pickle.dumps(typed(tmp_path / "scores.feather", Score)))
    assert [sample.x for sample in dataset] == [4, 1, 2]


def test_a_stream_that_pyarrow_cannot_read_is_refused():
    def batches():
        yield pa.record_batch({"x": ["a"]})

    reader = pa.RecordBatchReader.from_batches(pa.schema({"x": pa.int64()}), batches())
    with pytest.raises(TypedataError, match="pyarrow cannot read this RecordBatchReader"):
        typed(reader, Score)


class Sevens:
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return {"x": 7}


class SevensInDict(Sevens, dict):
    pass


class SevensInArrow(Sevens, torch.utils.data.Dataset):
    def __arrow_c_stream__(self, requested_schema=None):
        return pa.table({"x": [1, 2]}).__arrow_c_stream__(requested_schema)


@pytest.mark.parametrize(
    "dataset", [SevensInDict(x=[1, 2]), SevensInArrow()], ids=["dict", "arrow"]
)
def test_a_dataset_that_looks_like_a_table_gives_its_own_samples(dataset):
    [batch] = typed(dataset, Score).dataloader(batch_size=2)
    assert batch.x.tolist() == [7, 7]


def test_a_dicts_columns_may_be_renamed():
    class Loose(Schema, extra="ignore"):
        x: int

    columns = {"x": [1], "y": [2]}
    dataset = typed(columns, Loose)
    assert dataset[0].x == 1
    columns["z"], columns["x"] = columns.pop("x"), columns.pop("y")
    assert dataset[0].x == 2
