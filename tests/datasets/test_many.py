"""`many=True`: an item is a list of samples, and is good or bad as a whole."""

import pytest
from torch.utils.data import ConcatDataset, DataLoader

from tests.datasets.test_tuples import Changed, Rows
from tests.samples import WORKERS, Text, Texts, ids, text
from typedata import SampleError, TypedataError, TypedDataset, TypedLoader, check, typed


def item(i, bad=()):
    samples = [text(10 * i + crop) for crop in range(1 + i % 3)]
    if i in bad:
        samples[-1]["tokens"] = [-1]
    return samples


class Scans(TypedDataset[Text], many=True):
    def __init__(self, size=4, bad=()):
        self.size, self.bad = size, bad

    def __len__(self):
        return self.size

    def __getitem__(self, i):
        return item(i, self.bad)


class BatchedScans(Scans, name="Scans"):
    def __getitems__(self, indices):
        return [item(i, self.bad) for i in indices]


def wrapped(size=4, bad=()):
    return typed([item(i, bad) for i in range(size)], Text, many=True, name="Scans")


def stream(size=4, bad=()):
    items = Rows([item(i, bad) for i in range(size)])
    return typed(items, Text, many=True, name="Scans", splits_workers=False)


each_dataset = pytest.mark.parametrize("make", [Scans, BatchedScans, wrapped, stream])


@each_dataset
@pytest.mark.parametrize("loader", [TypedLoader, DataLoader])
@pytest.mark.parametrize("workers", [0, 1])
def test_all_samples_go_into_the_batch_and_batch_size_counts_items(make, loader, workers):
    batches = list(loader(make(), 2, num_workers=workers))
    assert ids(batches) == [[0, 10, 11], [20, 21, 22, 30]]
    assert batches[1].sample_indices == [2, 2, 2, 3]


@each_dataset
def test_an_error_names_the_item_and_the_sample(make):
    data = make(bad=[1])
    for read in (
        list,
        lambda each: list(DataLoader(each, 2)),
        lambda each: list(each.dataloader(2)),
    ):
        with pytest.raises(SampleError, match=r"^Scans\[1\]\[1\] does not match Text") as caught:
            read(data)
        assert caught.value.index == 1
    report = check(data)
    assert [str(error) for error in report.errors] == [str(caught.value)]
    assert report.samples == 4


@each_dataset
@pytest.mark.parametrize("workers", WORKERS)
def test_skip_leaves_out_the_whole_item(make, workers):
    loader = make(bad=[1, 2]).dataloader(2, on_error="skip", **workers)
    assert ids(loader) == [[0], [30]]
    assert [error.index for error in loader.errors] == [1, 2]
    assert (loader.stats.skipped, loader.stats.samples) == (2, 2)


@each_dataset
def test_replace_takes_another_whole_item(make):
    loader = make(2, bad=[1]).dataloader(2, on_error="replace")
    assert ids(loader) == [[0, 0]]
    assert (loader.stats.skipped, loader.stats.replaced) == (0, 1)


@each_dataset
def test_a_users_collate_gets_the_items_that_a_stock_loader_would_give_it(make):
    def collate(items):
        return [[sample.id for sample in item] for item in items]

    loader = make(bad=[2]).dataloader(4, collate_fn=collate, on_error="skip")
    assert list(loader) == [[[0], [10, 11], [30]]]
    assert list(DataLoader(make(2), 2, collate_fn=collate)) == [[[0], [10, 11]]]
    assert ids(DataLoader(make(2), 2, collate_fn=Text.collate)) == [[0, 10, 11]]
    assert collate(make(2).dataloader(None)) == [[0], [10, 11]]


@each_dataset
def test_bucketing_is_refused(make):
    with pytest.raises(TypedataError, match="many=True"):
        make().dataloader(max_tokens=50)


@pytest.mark.parametrize(("raw", "hint"), [(text(0), r"Return \[sample\]"), ([], "Filter")])
@pytest.mark.parametrize("container", [list, Rows])
def test_an_item_that_is_no_list_of_samples_is_named(raw, hint, container):
    data = typed(container([item(0), raw]), Text, many=True, name="Scans")
    for read in (list, lambda each: list(each.dataloader(2))):
        with pytest.raises(SampleError, match=rf"(?s)^Scans\[1\] is no list of samples.*{hint}"):
            read(data)


@pytest.mark.parametrize("loader", [TypedLoader, DataLoader])
def test_items_mix_with_single_samples_tuples_and_a_users_wrapper(loader):
    assert ids(loader(ConcatDataset([Texts(1), Scans(2)]), 3)) == [[0, 0, 10, 11]]
    assert ids(loader(ConcatDataset([Scans(2), Texts(1)]), 3)) == [[0, 10, 11, 0]]
    [(numbers, _)] = loader(typed([item(1), item(0)], Text, many=True, output="tuple"), 2)
    assert numbers.tolist() == [10, 11, 0]
    [batch] = loader(Changed(Scans(2), lambda item: item), 2)
    assert batch.sample_indices == [1, 1, 0]


def test_a_plain_list_from_a_users_wrapper_is_an_item_too():
    assert ids(TypedLoader(Changed(Scans(2), list), 2)) == [[10, 11, 0]]


def test_a_part_with_another_schema_names_the_sample_in_its_item():
    strict = typed([item(1)], Text.replace(fields={"tokens": {"max": 10}}), many=True)
    data = ConcatDataset([Texts(1), strict])
    with pytest.raises(SampleError, match=r"^list\[0\]\[1\] does not match") as caught:
        list(TypedLoader(data, 2))
    assert [str(error) for error in check(data).errors] == [str(caught.value)]
