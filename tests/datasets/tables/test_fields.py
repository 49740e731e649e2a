"""Lists, points, rotated boxes and bipartite edges: in a table, in a file, and saved."""

import json

import datasets
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from jaxtyping import Float32, Int64
from torch import Tensor

from tests.collate.test_properties import assert_same
from tests.datasets.tables.comparing import assert_alike, outcome
from tests.declaring import schema
from tests.generated.samples import Subclass
from typedata import Ragged, Schema, TypedataError, check, field, save_dataset, typed

ROWS, BAD = 9, 4
NAME = "rows"


class Thing(Schema, ragged="corners"):
    bbox: Float32[Tensor, "4"] = field(boxes="xywh", repair=True)
    label: int = field(classes=["cat", "dog"])
    outline: Float32[Tensor, "corners 2"] = field(points="xy")
    note: str | None


class Objects(Schema, ragged="n"):
    objects: list[Thing] = field(along="n")


class Message(Schema):
    role: str
    content: str


class Chat(Schema, ragged=Ragged("turns", min_length=1)):
    messages: list[Message] = field(along="turns", collate="list")


class Sentence(Schema, ragged=Ragged("n", max_length=3, truncate="right")):
    words: list[str] = field(along="n")
    tags: Int64[Tensor, "n"]


class Crops(Schema):
    views: list[Float32[Tensor, "1 _ _"]] = field(max=9)


class Pose(Schema, ragged="n"):
    keypoints: Float32[Tensor, "n 2 3"] = field(points="xyv", within="10 10")


class Ships(Schema, ragged="n"):
    boxes: Float32[Tensor, "n 5"] = field(boxes="cxcywhr", within="10 10")


class Purchases(Schema, ragged=Ragged("users items e", pack=True)):
    user: Int64[Tensor, "users"]
    item: Int64[Tensor, "items"]
    edges: Int64[Tensor, "2 e"] = field(index_into="users items")


def thing(i, label="cat"):
    note = "wet" if i % 2 else None
    return {"bbox": [1.0, 1.0, i, 2.0], "label": label, "outline": [[1.0, 2.0]] * i, "note": note}


def views(value):
    return {"views": [[[[float(value)] * side] * side] for side in (3, 3, 2)]}


def purchases(i, item=2):
    return {"user": [7] * (1 + i), "item": [8] * 3, "edges": [[i] * (1 + i), [item] * (1 + i)]}


KINDS = {
    Objects: (
        lambda i: {"objects": [thing(k) for k in range(i % 4)]},
        {"objects": [thing(1), thing(1, "cow")]},
        "objects[1].label",
    ),
    Chat: (
        lambda i: {"messages": [{"role": "user", "content": str(i)}] * (1 + i % 3)},
        {"messages": [{"role": "user", "content": None}]},
        "messages[0].content",
    ),
    Sentence: (
        lambda i: {"words": ["a"] * i, "tags": [i] * i},
        {"words": ["a"], "tags": [1, 2]},
        "words",
    ),
    Crops: (views, views(10), "views[0]"),
    Pose: (
        lambda i: {"keypoints": [[[i, 1.0, 2.0], [-5.0, 99.0, 0.0]]] * (i % 3)},
        {"keypoints": [[[11.0, 1.0, 2.0], [1.0, 1.0, 1.0]]]},
        "keypoints",
    ),
    Ships: (
        lambda i: {"boxes": [[i, 5.0, 20.0, 2.0, 30.0]] * (i % 3)},
        {"boxes": [[5.0, 5.0, 0.0, 2.0, 30.0]]},
        "boxes",
    ),
    Purchases: (purchases, purchases(5, item=3), "edges"),
}
"""For each schema: its good rows, a bad row, and the field that is to be named."""

each_kind = pytest.mark.parametrize("made", KINDS, ids=lambda made: made.__name__)


def rows_of(made):
    good, bad, _ = KINDS[made]
    rows = [good(i) for i in range(ROWS)]
    rows[BAD] = bad
    return pa.Table.from_pylist(rows).to_pylist()  # with one type in each column


def as_parquet(rows, folder):
    pq.write_table(pa.Table.from_pylist(rows), folder / "rows.parquet", row_group_size=2)
    return folder / "rows.parquet"


def as_json_lines(rows, folder):
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder / "rows.jsonl"


TABLES = {
    "arrow": lambda rows, _: pa.Table.from_pylist(rows),
    "pandas": lambda rows, _: pd.DataFrame(rows),
    "polars": lambda rows, _: pl.from_arrow(pa.Table.from_pylist(rows)),
    "datasets": lambda rows, _: datasets.Dataset.from_list(rows[::-1]).select(range(ROWS)[::-1]),
    "lists": lambda rows, _: {key: [row[key] for row in rows] for key in rows[0]},
    "parquet": as_parquet,
    "json lines": as_json_lines,
}


@pytest.mark.long
@each_kind
@pytest.mark.parametrize("table", TABLES)
def test_a_table_is_the_list_of_its_rows(made, table, tmp_path):
    rows = rows_of(made)
    dataset = typed(TABLES[table](rows, tmp_path), made, name=NAME)
    assert [(error.index, error.field) for error in check(dataset).errors] == [
        (BAD, KINDS[made][2])
    ]
    assert_alike(dataset, typed(rows, made, name=NAME))


@each_kind
def test_a_saved_dataset_gives_the_same_batches_without_its_schema(made, tmp_path):
    rows = rows_of(made)
    save_dataset(typed(rows, made), tmp_path, on_error="skip")
    del rows[BAD]
    saved, wanted = typed(tmp_path), typed(rows, made)
    assert_same(list(saved), list(wanted))
    assert_same(outcome(saved)[0], outcome(wanted)[0])


def test_views_whose_class_would_be_lost_are_not_saved(tmp_path):
    made = schema(views=(list[Float32[Tensor, "_"]], field(collate="list")))
    with pytest.raises(TypedataError, match=r"list\[0\]: views cannot be saved: its class"):
        save_dataset(typed([([torch.ones(2).as_subclass(Subclass)],)], made), tmp_path)
