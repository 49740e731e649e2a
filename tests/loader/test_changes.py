"""Settings that are set, and datasets that grow, between passes."""

import copy
import itertools
import os
import pickle

import pytest
import torch
from torch.utils.data import BatchSampler, ConcatDataset, DataLoader

from tests.samples import WORKERS, SplitStream, Stream, Texts, flat, ids, length_of
from typedata import Batch, TypedataError, TypedLoader

PERSISTENT = {"num_workers": 2, "persistent_workers": True}


@pytest.mark.long
@pytest.mark.parametrize("data", [Texts(12), Stream(12), SplitStream(12)], ids=type)
def test_a_persistent_loader_takes_a_new_number_of_workers(data):
    def with_pid(batch):
        return batch.id.item(), os.getpid()

    loader, pids = data.dataloader(batch_transform=with_pid, **PERSISTENT), []
    for loader.num_workers in (2, 2, 1, 3, 0):
        samples, seen = zip(*loader, strict=True)
        assert sorted(samples) == list(range(12))
        pids.append(set(seen))
    assert list(map(len, pids)) == [2, 2, 1, 3, 1]
    assert pids[0] == pids[1]
    assert pids[4] == {os.getpid()}


@pytest.mark.parametrize("owner", [lambda loader: loader, lambda loader: loader.sampler])
def test_a_new_generator_decides_the_next_order(owner):
    def second_epoch(first_seed, second_seed):
        generator = torch.Generator().manual_seed(first_seed)
        loader = Texts(20).dataloader(20, shuffle=True, generator=generator)
        list(loader)
        owner(loader).generator = torch.Generator().manual_seed(second_seed)
        return ids(loader)

    assert second_epoch(0, 5) == second_epoch(1, 5) != second_epoch(1, 6)


@pytest.mark.parametrize("workers", [{}, PERSISTENT])
@pytest.mark.parametrize("data", [Texts(6), Stream(6)], ids=type)
def test_a_new_batch_size_is_for_the_next_pass_and_not_the_running_one(data, workers):
    loader = data.dataloader(2, **workers)
    batches = iter(loader)
    next(batches)
    loader.batch_sampler.batch_size = 4
    assert loader.state_dict()["fits"]["batch_size"] == 2
    assert ids(batches) == [[2, 3], [4, 5]]
    assert ids(loader) == [[0, 1, 2, 3], [4, 5]]


def test_the_users_own_batch_sampler_may_be_set_too():
    batch_sampler = BatchSampler(range(6), 2, False)
    loader = Texts(6).dataloader(batch_sampler=batch_sampler)
    batch_sampler.batch_size, batch_sampler.drop_last = 4, True
    assert (len(loader), ids(loader)) == (1, [[0, 1, 2, 3]])


@pytest.mark.parametrize("workers", [{}, PERSISTENT])
def test_a_collate_fn_can_be_set_and_put_back(workers):
    loader = Texts(2).dataloader(2, **workers)
    assert isinstance(next(iter(loader)), Batch)
    old, loader.collate_fn = loader.collate_fn, len
    assert list(loader) == [2]
    loader.collate_fn = old
    assert isinstance(next(iter(loader)), Batch)


def test_our_own_options_can_be_set_and_are_checked():
    loader = Texts(4, bad=[1]).dataloader(4, **PERSISTENT)
    loader.on_error, loader.output = "skip", "tuple"
    assert next(iter(loader))[0].tolist() == [0, 2, 3]
    loader.on_error = "skpi"
    with pytest.raises(TypedataError, match="on_error must be"):
        iter(loader)


def test_a_loaded_position_is_refused_if_the_batch_size_changes_before_its_pass():
    loader = Texts().dataloader(2)
    next(iter(loader))
    loader.load_state_dict(loader.state_dict())
    loader.batch_sampler.batch_size = 3
    with pytest.raises(TypedataError, match="was 2 and is now 3"):
        list(loader)


class Curriculum(Texts):
    def set_epoch(self, epoch):
        self.size = 6 + 5 * epoch


BATCHING = [{"batch_size": 2}, {"batch_size": 2, "bucket_by": "seq"}, {"max_tokens": 22}]


@pytest.mark.long
@pytest.mark.parametrize("workers", [*WORKERS, PERSISTENT])
@pytest.mark.parametrize("batching", BATCHING)
@pytest.mark.parametrize("kind", [Curriculum, Texts])
def test_a_dataset_may_grow_in_set_epoch_or_between_passes(kind, batching, workers):
    data = kind(6)
    loader = data.dataloader(shuffle=True, **batching, **workers)
    for size in (6, 11):
        if kind is Texts:
            data.size = size
        batches = ids(loader)
        assert sorted(flat(batches)) == list(range(size))
        assert len(batches) == len(loader)


def test_growth_reaches_a_stock_loaders_persistent_workers():
    data = Curriculum(6)
    loader = DataLoader(data, 2, num_workers=1, persistent_workers=True)
    for epoch in range(2):
        data.set_epoch(epoch)
        assert flat(ids(loader)) == list(range(6 + 5 * epoch))


@pytest.mark.parametrize("batching", BATCHING)
@pytest.mark.parametrize("steps", [2, None], ids=["within an epoch", "at its end"])
def test_a_dataset_that_grows_in_set_epoch_resumes(steps, batching):
    running, resumed = (Curriculum(6).dataloader(shuffle=True, **batching) for _ in range(2))
    list(running)
    batches = iter(running)
    list(itertools.islice(batches, steps))
    resumed.load_state_dict(running.state_dict())
    due = [ids(batches), ids(running)]
    assert [ids(resumed) for _ in filter(None, due)] == list(filter(None, due))


def test_a_checkpoint_between_epochs_serves_a_dataset_that_has_grown_since():
    running, resumed = Texts(4).dataloader(2), Texts(6).dataloader(2)
    list(running)
    resumed.load_state_dict(running.state_dict())
    assert flat(ids(resumed)) == list(range(6))
    assert resumed.state_dict()["epoch"] == 2


def test_given_lengths_that_no_longer_fit_are_refused_with_the_cause():
    data = Texts(6)
    loader = data.dataloader(max_tokens=22, lengths=list(map(length_of, range(6))))
    list(loader)
    data.size = 9
    with pytest.raises(TypedataError, match=r"9 samples, and has the shape \[6\].*changed in len"):
        list(loader)
    loader.lengths = list(map(length_of, range(9)))
    assert sorted(flat(ids(loader))) == list(range(9))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_of_a_used_loader_goes_on_as_the_original_does(clone):
    data = ConcatDataset([Texts(9), Texts(4)])
    loader = TypedLoader(data, max_tokens=22, shuffle=True, **PERSISTENT)
    next(iter(loader))
    copied = clone(loader)
    assert copied.state_dict() == loader.state_dict()
    assert ids(copied) == ids(loader)
