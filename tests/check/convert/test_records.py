"""Every kind of record is read by its names, or by position where no name contradicts that."""

import collections

import attrs
import numpy as np
import pydantic
import pytest
import torch

from tests.declaring import as_lists, floats, ints, schema
from typedata import SampleError, check, infer_schema, typed

Point = schema(xy=floats("2"), label=int)


@attrs.define
class Attrs:
    _label: int
    xy: list


class Model(pydantic.BaseModel):
    label: int
    xy: list[float]


class OpenModel(pydantic.BaseModel, extra="allow"):
    label: int


def structured(dtype, *values):
    return np.array([values], dtype)[0]


RECORDS = {
    "attrs": lambda xy, label: Attrs(label, xy),
    "pydantic": lambda xy, label: Model(label=label, xy=xy),
    "pydantic with extras": lambda xy, label: OpenModel(label=label, xy=xy),
    "structured": lambda xy, label: structured([("label", "i4"), ("xy", "f4", 2)], label, xy),
    "structured without names": lambda xy, label: structured("(2,)f8,i8", xy, label),
    "list": lambda xy, label: [xy, label],
}


@pytest.mark.parametrize("kind", RECORDS)
def test_another_kind_of_record_gives_the_batches_and_errors_of_a_dict(kind):
    rows = [RECORDS[kind]([np.nan if i == 37 else i, 0], i) for i in range(40)]
    data = typed(rows, Point)
    assert data[3] == Point(xy=[3, 0], label=3)
    loader = data.dataloader(2, on_error="skip")
    batches = list(map(as_lists, loader))
    assert batches[17] == {"xy": [[34, 0], [35, 0]], "label": [34, 35]}
    assert [(error.index, error.field) for error in loader.errors] == [(37, "xy")]
    assert check(data).errors == loader.errors


@pytest.mark.parametrize("kind", ["attrs", "pydantic", "structured"])
def test_infer_reads_them_too(kind):
    rows = [RECORDS[kind]([0.5, 0], i) for i in range(3)]
    assert set(infer_schema(rows).validate(rows[0])) == {"xy", "label"}


def test_a_list_that_grows_or_holds_samples_is_named():
    with pytest.raises(
        SampleError, match=r"(?s)list\[30\].*a list of 2 \(xy, label\), got one of 3"
    ):
        list(typed([[[0, 0], 1]] * 30 + [[[0, 0], 1, 2]], Point).dataloader())
    with pytest.raises(SampleError, match="many=True"):
        Point.validate([{"xy": [0, 0], "label": 1}] * 2)


Step = schema(obs=floats("1"), reward=float, done=float)
NAMED = [
    lambda names, *values: collections.namedtuple("Row", names)(*values),
    lambda names, *values: structured(
        [(name, "f8", np.shape(value)) for name, value in zip(names.split(), values, strict=True)],
        *values,
    ),
]


@pytest.mark.parametrize("make", NAMED)
@pytest.mark.parametrize("names", ["obs dones reward", "obs dones rewards", "state done r"])
def test_names_that_contradict_the_positions_are_named(make, names):
    with pytest.raises(SampleError, match="no such key") as caught:
        Step.collate([make(names, [0.5], 1.0, 7.0)])
    assert ("'dones': a misspelling?" in str(caught.value)) == ("dones" in names)


@pytest.mark.parametrize("make", NAMED)
@pytest.mark.parametrize("names", ["s r d", "obs rewards dones", "state reward terminal"])
def test_position_serves_where_no_name_contradicts_it(make, names):
    assert Step.collate([make(names, [0.5], 7.0, 1.0)]).reward.item() == 7


def graph():
    from torch_geometric.data import HeteroData

    data = HeteroData()
    data["user"].x = torch.ones(2, 1)
    data["user", "knows", "user"].edge_index = torch.tensor([[0], [1]])
    data.y = 1
    return data


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # PyG's own, when it is imported
def test_hetero_data_is_nested_records_and_is_never_written_to():
    nodes, edges = schema("n", x=floats("n 1")), schema("e", edge_index=ints("2 e"))
    data = graph()
    batch = schema(user=nodes, user__knows__user=edges, y=int).collate([data, data])
    assert batch.user.x.shape == (2, 2, 1)
    assert batch.user__knows__user.edge_index.shape == (2, 2, 1)
    with pytest.raises(SampleError, match="x: expected float32"):
        schema("n e", x=floats("n 1"), edge_index=ints("2 e"), y=int).collate([data])
    infer_schema([data])
    assert data.metadata() == graph().metadata()


def test_a_defaultdict_gains_no_key():
    raw = collections.defaultdict(int, xy=[0, 0])
    with pytest.raises(SampleError, match="label: expected int, got no such key"):
        Point.collate([raw])
    assert list(raw) == ["xy"]
