"""`output="tuple"`: a dataset of tuples stays one."""

import copy
import pickle

import pytest
import torch
from jaxtyping import Bool, Int64
from torch import Tensor
from torch.utils.data import ConcatDataset, DataLoader, Dataset, Subset

from tests.samples import WORKERS, Text, Texts, text
from typedata import (
    Batch,
    SampleError,
    Schema,
    TypedataError,
    TypedLoader,
    check,
    computed,
    typed,
)


class Counted(Schema, ragged="seq"):
    tokens: Int64[Tensor, "seq"]
    mask: Bool[Tensor, "seq"] = computed(mask_of="seq")
    count: int


class Pairs(Texts, output="tuple"): ...


ROWS = [([1, 2], 2), ([3], 1)]


def test_a_sample_unpacks_and_has_attributes():
    data = typed(ROWS, Counted, output="tuple")
    tokens, count = data[0]
    assert tokens.tolist() == [1, 2]
    assert count == data[0].count == 2
    assert list(zip(*data, strict=True))[1] == (2, 1)
    assert repr(data[0]) == "Counted(tokens=int64[2], count=2)"


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_keeps_its_class_and_its_name(clone):
    sample = clone(Pairs()[3])
    assert type(sample) is type(Pairs()[0])
    assert Text.collate([sample]).sample_indices == [3]


LOADERS = {
    "ours": lambda data: data.dataloader(2),
    "ours with a worker": lambda data: data.dataloader(2, num_workers=1),
    "stock": lambda data: DataLoader(data, 2),
    "stock with a worker": lambda data: DataLoader(data, 2, num_workers=1),
}


@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize("stream", [False, True])
def test_every_loader_gives_a_padded_tuple_with_the_computed_fields(loader, stream):
    rows = Rows(ROWS) if stream else ROWS
    [(tokens, mask, count)] = LOADERS[loader](typed(rows, Counted, output="tuple"))
    assert tokens.tolist() == [[1, 2], [3, 0]]
    assert mask.tolist() == [[True, True], [True, False]]
    assert count.tolist() == [2, 1]


class Rows:
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return iter(self.rows)


def test_a_loader_can_be_told_otherwise():
    assert isinstance(next(iter(Pairs().dataloader(output="batch"))), Batch)
    assert type(next(iter(Pairs().dataloader(output="dict")))) is dict
    assert (Pairs().dataloader().output, Texts().dataloader().output) == ("tuple", "batch")


@pytest.mark.parametrize("workers", WORKERS)
def test_a_users_collate_and_an_unbatched_loader_get_tuples(workers):
    [(numbers, _)] = Pairs(3).dataloader(
        3, collate_fn=lambda b: tuple(zip(*b, strict=True)), **workers
    )
    assert numbers == (0, 1, 2)
    assert [number for number, _ in Pairs(3).dataloader(None, **workers)] == [0, 1, 2]


@pytest.mark.parametrize("size", [2, 10])
def test_getitems_and_composed_datasets_give_tuples(size):
    assert [number for number, _ in Pairs().__getitems__(range(size))] == list(range(size))
    [(numbers, _)] = TypedLoader(ConcatDataset([Subset(Pairs(), [4]), Texts(1)]), 2)
    assert numbers.tolist() == [4, 0]


def test_a_bad_sample_is_named_by_every_route():
    data = Pairs(bad=[3])
    for read in (
        list,
        lambda each: list(DataLoader(each, 9)),
        lambda each: list(each.dataloader(9)),
    ):
        with pytest.raises(SampleError, match=r"Pairs\[3\] does not match Text"):
            read(data)
    assert [error.index for error in check(data).errors] == [3]


class Changed(Dataset):
    def __init__(self, inner, change):
        self.inner, self.change = inner, change

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, i):
        return self.change(self.inner[-1 - i])


def test_a_users_wrapper_keeps_the_names_and_what_it_rebuilds_is_checked_again():
    [batch] = TypedLoader(Changed(Pairs(3), lambda sample: sample), 3, output="batch")
    assert batch.sample_indices == [2, 1, 0]
    negated = Changed(Pairs(3), lambda sample: sample._replace(tokens=-sample.tokens))
    for loader in (TypedLoader, DataLoader):
        with pytest.raises(SampleError, match=r"Pairs\[2\].*\n  tokens"):
            list(loader(negated, 3))
    rebuilt = type(Pairs()[0])(1, torch.tensor([-1]))
    with pytest.raises(SampleError, match="tokens"):
        Text.collate([rebuilt])


def test_another_output_is_refused():
    with pytest.raises(TypedataError, match="'sample' or 'tuple', not 'dict'"):
        typed([text(0)], Text, output="dict")
