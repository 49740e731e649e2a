"""`Subset` and `ConcatDataset`, in any nesting, name samples as their own datasets do."""

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, Dataset, Subset

from tests.declaring import schema
from tests.samples import Text, Texts, flat, ids, text
from typedata import SampleError, TypedDataset, TypedLoader, check, typed


def nested(bad=()):
    first = Subset(Texts(6, bad=bad), np.array([5, -2, 0]))
    inner = ConcatDataset([first, Texts(0), typed([text(7), text(8)], Text)])
    return Subset(ConcatDataset([Texts(1), inner]), torch.tensor([5, 1, 2, -2, 0]))


def test_samples_and_indices_are_those_of_plain_indexing():
    data = nested()
    [batch] = TypedLoader(data, 5)
    assert batch.id.tolist() == [data[k].id for k in range(5)] == [8, 5, 4, 7, 0]
    assert batch.sample_indices == [1, 5, 4, 0, 0]


def test_the_loader_and_the_audit_name_a_bad_sample_alike():
    loader = TypedLoader(nested(bad=[4]), 5, on_error="skip")
    assert ids(loader) == [[8, 5, 7, 0]]
    [error] = check(nested(bad=[4])).errors
    assert str(error) == str(loader.errors[0])
    assert str(error).startswith("part 1.0: Texts[4] does not match Text")


def test_a_part_with_another_schema_is_checked_by_that_too():
    strict = typed([text(1), text(9)], Text.replace(fields={"tokens": {"max": 5}}))
    loader = TypedLoader(ConcatDataset([Texts(10), strict]), 12, on_error="skip")
    assert flat(ids(loader)) == [*range(10), 1]
    assert "at most 5" in str(loader.errors[0])


def test_a_part_without_a_schema_is_checked_by_the_firsts():
    with pytest.raises(SampleError, match=r"list\[1\] does not match Text"):
        list(TypedLoader(ConcatDataset([Texts(2), [text(1), text(-1)]]), 4))


def test_a_users_wrapper_keeps_the_names_and_the_checks_of_its_samples():
    class Reversed(Dataset):
        def __init__(self, inner):
            self.inner = inner

        def __len__(self):
            return len(self.inner)

        def __getitem__(self, i):
            sample = self.inner[-1 - i]
            sample.tokens.neg_()  # after the check, as a normalisation would be
            return sample

    [batch] = TypedLoader(ConcatDataset([Reversed(Texts(3)), Texts(1)]), 4)
    assert batch.sample_indices == [2, 1, 0, 0]
    assert batch.tokens[0, 0] == -2


def test_a_dataset_that_is_swapped_between_passes_is_the_one_read():
    subset = Subset(ConcatDataset([Texts(2)]), [0, 1])
    loader = TypedLoader(subset, 2)
    assert ids(loader) == [[0, 1]]
    subset.dataset.datasets[0] = typed([text(5), text(6)], Text)
    assert ids(loader) == [[5, 6]]
    subset.dataset = Texts(2)
    assert ids(loader) == [[0, 1]]


@pytest.mark.parametrize(
    "indices",
    [[7, 1, -2], (3,), range(8, 0, -3), np.array([7, 1, -2]), torch.tensor([7, 1, -2]).int()],
)
@pytest.mark.parametrize("table", [False, True])
def test_a_subset_takes_any_sequence_of_indices(indices, table):
    rows = {"id": np.arange(9)} if table else [{"id": number} for number in range(9)]
    [batch] = TypedLoader(Subset(typed(rows, schema(id=int)), indices), 4)
    assert batch.id.tolist() == batch.sample_indices == [int(index) % 9 for index in indices]
    assert type(batch.sample_indices) is list


def test_a_part_that_has_shrunk_is_not_read_past_its_end():
    rows = [text(1), text(2)]
    joined = ConcatDataset([typed(rows, Text), Texts(2)])
    rows.pop()
    with pytest.raises(IndexError, match="has 1 samples, so it has no index 1"):
        list(TypedLoader(joined, 4))


@pytest.mark.parametrize("batch_size", [7, 200])
def test_joined_parts_give_each_sample_with_its_own_index_and_name(batch_size):
    made, sizes = schema(id=int), [90, 0, 1, 109]
    parts = [
        typed([(1000 * part + index,) for index in range(size)], made, name=str(part))
        for part, size in enumerate(sizes)
    ]
    seen = []
    for batch in TypedLoader(ConcatDataset(parts), batch_size, shuffle=True):
        places = zip(batch.sample_sources, batch.sample_indices, strict=True)
        assert batch.id.tolist() == [1000 * int(name) + index for name, index in places]
        seen += batch.id.tolist()
    assert len(set(seen)) == sum(sizes)


def numbered(*numbers):
    return typed([(number,) for number in numbers], schema(id=int))


def test_a_change_to_a_part_shows_in_the_next_batch():
    joined = ConcatDataset([numbered(1), numbered(2)])
    batches = iter(TypedLoader(joined, 2, sampler=[0, 1] * 3))
    assert next(batches).id.tolist() == [1, 2]
    joined.datasets[0].transform = lambda row: (-row[0],)
    assert next(batches).id.tolist() == [-1, 2]
    joined.datasets[1] = numbered(7)
    assert next(batches).id.tolist() == [-1, 7]


class Epochal(TypedDataset, schema=schema(id=int)):
    """Each sample is the epoch that it was read in."""

    current = 0

    def set_epoch(self, epoch):
        self.current = epoch

    def __len__(self):
        return 2

    def __getitem__(self, i):
        return (self.current,)


@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "persistent_workers": True}])
def test_every_part_follows_the_epoch(options):
    loader = TypedLoader(ConcatDataset([Epochal(), Epochal()]), 4, **options)
    assert [ids(loader) for _ in range(3)] == [[[epoch] * 4] for epoch in range(3)]


def test_a_part_that_another_loader_reads_too_is_read_in_each_ones_epoch():
    shared = Epochal()
    joined = TypedLoader(ConcatDataset([Epochal(), shared]), 2, sampler=[0, 2, 1, 3])
    alone = TypedLoader(shared, 1)
    joined.set_epoch(3)
    alone.set_epoch(8)
    pairs = [(both.id.tolist(), one.id.tolist()) for both, one in zip(joined, alone, strict=True)]
    assert pairs == [([3, 3], [8])] * 2
