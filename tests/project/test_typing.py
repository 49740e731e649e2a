"""What a user's type checker and `help()` say about datasets and loaders."""

import inspect
import re

import pytest
from torch.utils.data import DataLoader

from tests.checkers import CHECKERS, assert_refuses
from tests.samples import Stream, Texts
from typedata import TypedDataset, TypedIterableDataset, TypedLoader, typed
from typedata._loader.arguments import AllOptions

PROGRAM = """
from collections.abc import Iterator
from typing import Any, assert_type

from torch.utils.data import Subset

from typedata import Batch, Schema, TypedDataset, TypedIterableDataset, TypedLoader, typed
from typedata import infer_schema, load_schema


class Row(Schema):
    label: int


class Rows(TypedDataset[Row]):
    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: int) -> Row:
        return Row(label=index)


class Lines(TypedIterableDataset[Row], splits_workers=False):
    def __iter__(self) -> Iterator[Row]:
        yield Row(label=0)


class Dicts(TypedDataset[Row]):
    def __getitem__(self, index: int) -> dict[str, int]:
        return {"label": index}


class DictLines(TypedIterableDataset[Row]):
    def __iter__(self) -> Iterator[dict[str, int]]:
        yield {"label": 0}


class RowBatch(Batch[Row]):
    pass


def any_dataset(dataset: TypedDataset[Row], stream: TypedIterableDataset[Row]) -> None:
    assert_type(dataset[0], Row | Any)
    assert_type(next(iter(dataset)), Row)
    assert_type(next(iter(stream)), Row | Any)
    dataset[0].lable  # refused
    next(iter(stream)).lable  # refused


data = typed([{"label": 0}], Row)
assert_type(data[0], Row)
assert_type(len(data), int)
assert_type(next(iter(typed(iter([(0,)]), Row, splits_workers=False))), Row)
assert_type(next(iter(typed(Lines(), Row))), Row)

for batch in data.dataloader(4, shuffle=True, num_workers=2, on_error="skip", device="auto"):
    assert_type(batch, Batch[Row])
assert_type(Rows().dataloader(max_tokens=64, lengths=[1]), TypedLoader[Batch[Row]])
assert_type(Lines().dataloader(batch_size=2), TypedLoader[Batch[Row]])
assert_type(data.dataloader(output="dict"), TypedLoader[dict[str, Any]])
assert_type(data.dataloader(output="tuple"), TypedLoader[tuple[Any, ...]])
assert_type(data.dataloader(output=RowBatch), TypedLoader[RowBatch])
assert_type(data.dataloader(collate_fn=len), TypedLoader[Any])
assert_type(data.dataloader(batch_size=None), TypedLoader[Any])
assert_type(TypedLoader(Subset[Row](data, [0]), 4), TypedLoader[Batch[Row]])
assert_type(TypedLoader(Dicts()), TypedLoader[Batch[Row | Any]])
assert_type(TypedLoader(data, output="dict"), TypedLoader[dict[str, Any]])
assert_type(TypedLoader(data, output=RowBatch), TypedLoader[RowBatch])
assert_type(TypedLoader(data, batch_transform=len), TypedLoader[Any])
assert_type(Dicts().dataloader(), TypedLoader[Batch[Row]])
assert_type(Row.collate([]).label_present, Any)
assert_type(load_schema("row.yaml").example().label, Any)
assert_type(infer_schema([]).example().label, Any)

data[0].lable  # refused
data[0].lable = 1  # refused
Row.example().lable  # refused
data[0].label + ""  # refused
data.dataloader(batch_sise=4)  # refused
data.dataloader(on_error="skpi")  # refused
data.dataloader(output="list")  # refused
data.dataloader(num_workers="2")  # refused
TypedLoader(data, batch_sise=4)  # refused
TypedLoader(data, worker_method="threads")  # refused
"""


@pytest.mark.slow
@pytest.mark.parametrize("checker", CHECKERS)
def test_a_checker_knows_samples_and_batches_and_refuses_slips(tmp_path, checker):
    assert_refuses(checker, tmp_path, PROGRAM)


def explained(documented):
    return re.findall(r"^    \**(\w+): ", inspect.getdoc(documented).partition("Args:")[2], re.M)


def arguments(function):
    return [name for name in inspect.signature(function).parameters if name != "self"]


@pytest.mark.parametrize(
    "function",
    [
        TypedLoader,
        TypedLoader.set_epoch,
        TypedLoader.state_dict,
        TypedLoader.load_state_dict,
        Texts.dataloader,
        Texts.rng,
        TypedDataset.set_epoch,
        Stream.dataloader,
        typed,
    ],
    ids=lambda function: function.__qualname__,
)
def test_help_explains_every_argument_and_has_an_example(function):
    signed = function.__init__ if isinstance(function, type) else function
    assert explained(function) == arguments(signed)
    assert "```python" in function.__doc__


def test_help_explains_the_class_keywords():
    shared = ["output", "many", "name", "root"]
    assert explained(TypedDataset) == ["schema", *shared]
    assert explained(TypedIterableDataset) == ["schema", "splits_workers", "splits_ranks", *shared]


def test_all_of_torchs_arguments_are_taken_and_typed():
    stock, ours = arguments(DataLoader.__init__), arguments(TypedLoader.__init__)
    assert ours[: len(stock)] == stock
    assert set(ours[3:-1]) == set(AllOptions.__annotations__)
