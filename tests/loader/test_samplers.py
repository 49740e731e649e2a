"""A user's sampler: its randomness, how often it is read, and its order on ranks."""

import itertools
import random

import numpy as np
import pytest
import torch
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, WeightedRandomSampler

from tests.samples import WORKERS, Texts, flat, ids, length_of
from typedata import TypedataError

SEEDERS = {"python": random.seed, "numpy": np.random.seed, "torch": torch.manual_seed}
BATCHING = {
    "plain": {"batch_size": 4},
    "bucketed": {"batch_size": 4, "bucket_by": "seq"},
    "budget": {"max_tokens": 30},
}


def batching(name, size):
    if name == "plain":
        return BATCHING[name]
    return {**BATCHING[name], "lengths": list(map(length_of, range(size)))}


class Shard:
    """Shuffles all of 100 samples, and takes every other."""

    def __init__(self, source, rank, own_seed=0):
        self.source, self.rank = source, rank
        if source == "own":
            self.generator = torch.Generator().manual_seed(own_seed)

    def __len__(self):
        return 50

    def __iter__(self):
        if self.source == "python":
            order = random.sample(range(100), 100)
        elif self.source == "numpy":
            order = np.random.permutation(100).tolist()
        else:
            order = torch.randperm(100, generator=getattr(self, "generator", None)).tolist()
        yield from order[self.rank :: 2]


@pytest.mark.parametrize("name", BATCHING)
@pytest.mark.parametrize("source", [*SEEDERS, "own"])
def test_each_generator_follows_from_its_own_state(source, name):
    def epochs(rank, shared_seed=0):
        for other, seed in SEEDERS.items():
            seed(shared_seed if other == source else 100 + rank)
        sampler = Shard(source, rank, shared_seed)
        loader = Texts(100).dataloader(sampler=sampler, **batching(name, 100))
        return [set(flat(ids(loader))) for _ in range(2)]

    first, second = epochs(0), epochs(1)
    assert first[0] | second[0] == first[1] | second[1] == set(range(100))
    assert first[0] != first[1]
    assert epochs(0, shared_seed=1) != first


@pytest.mark.parametrize("source", [*SEEDERS, "own"])
def test_an_unseeded_sampler_resumes_exactly_and_the_next_loader_differs(source):
    sampler = Shard(source, 0)
    running, resumed = (Texts(100).dataloader(5, sampler=sampler) for _ in range(2))
    batches = iter(running)
    head = next(batches)
    assert next(iter(resumed)) != head
    resumed.load_state_dict(running.state_dict())
    assert ids(resumed) + ids(resumed) == ids(batches) + ids(running)


def test_a_sampler_and_the_training_loop_do_not_draw_from_each_other():
    class Lazy:
        def __iter__(self):
            return (random.randrange(5) + np.random.randint(5) for _ in range(20))

    def draws():
        return random.random(), np.random.random()

    def seed():
        random.seed(0), np.random.seed(0)

    seed()
    alone = [draws() for _ in range(10)]
    order = ids(Texts().dataloader(2, sampler=Lazy(), seed=0))
    seed()
    loop = [(batch.id.tolist(), draws()) for batch in Texts().dataloader(2, None, Lazy(), seed=0)]
    assert loop == list(zip(order, alone, strict=True))


class Counting:
    """Moves to its next twenty samples on each pass, and counts what is asked of it."""

    def __init__(self):
        self.passes, self.drawn = [], 0

    def __len__(self):
        return 20

    def __iter__(self):
        start = 20 * len(self.passes)
        self.passes.append(start)
        for index in random.sample(range(start, start + 20), 20):
            self.drawn += 1
            yield index


@pytest.mark.parametrize("name", BATCHING)
@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_a_sampler_is_iterated_once_for_each_pass(name, on_error):
    sampler, bad = Counting(), {3, 27, 44}
    loader = Texts(60, bad).dataloader(sampler=sampler, on_error=on_error, **batching(name, 60))
    for start in (0, 20, 40):
        len(loader), loader.state_dict()
        assert set(flat(ids(loader))) == set(range(start, start + 20)) - bad
    assert sampler.passes == [0, 20, 40]


def test_so_is_a_subclass_of_the_distributed_sampler():
    passes = []

    class Noting(DistributedSampler):
        def __iter__(self):
            passes.append(self.epoch)
            return super().__iter__()

    loader = Texts().dataloader(max_tokens=30, sampler=Noting(range(10), 2, 0, shuffle=False))
    list(loader), list(loader)
    assert passes == [0, 1]


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("as_batches", [False, True])
def test_a_sampler_is_read_no_further_ahead_than_the_prefetch(as_batches, workers):
    class OwnBatches(BatchSampler):
        pass

    sampler = Counting()
    options = {"batch_size": 2, "sampler": sampler}
    if as_batches:
        options = {"batch_sampler": OwnBatches(sampler, 2, False)}
    loader = Texts(20).dataloader(**options, **workers, seed=0)
    ahead = 2 * workers.get("num_workers", 0)
    for done, _ in enumerate(loader, 1):
        assert sampler.drawn == 2 * min(done + ahead, 10)


def test_a_sampler_can_react_to_training():
    hardest = [0]

    def follow():
        while True:
            yield hardest[-1]

    for batch in itertools.islice(Texts().dataloader(sampler=follow()), 4):
        hardest.append(int(batch.id) + 2)
    assert hardest == [0, 2, 4, 6, 8]


def test_replacements_come_from_a_one_shot_sampler_without_reading_it_to_its_end():
    keys = iter(range(100))
    batches = iter(Texts(100, bad=[0, 5]).dataloader(2, sampler=keys, on_error="replace"))
    head = ids(itertools.islice(batches, 3))
    assert head[:2] == [[2, 1], [2, 3]]
    assert head[2][0] == 4
    assert head[2][1] in (1, 2, 3)
    assert keys.__length_hint__() == 94
    assert flat(ids(batches)) == list(range(6, 100))


@pytest.mark.parametrize(("size", "world"), [(8, 2), (9, 2), (10, 3), (2, 5)])
@pytest.mark.parametrize("drop_batch", [False, True])
@pytest.mark.parametrize("drop_samples", [False, True])
def test_unshuffled_ranks_get_the_samplers_own_order(size, world, drop_batch, drop_samples):
    for rank in range(world):
        sampler = DistributedSampler(range(size), world, rank, False, drop_last=drop_samples)
        options = {"batch_size": 2, "sampler": sampler, "drop_last": drop_batch}
        ours, stock = Texts(size).dataloader(**options), DataLoader(Texts(size), **options)
        assert (len(ours), ids(ours)) == (len(stock), ids(stock))


def test_without_even_batches_its_padding_is_left_out():
    samplers = [DistributedSampler(range(5), 2, rank, shuffle=False) for rank in (0, 1)]
    loaders = [Texts(5).dataloader(2, sampler=each, even_batches=False) for each in samplers]
    assert list(map(ids, loaders)) == [[[0, 2], [4]], [[1, 3]]]
    assert list(map(len, loaders)) == [2, 1]


def test_only_the_epoch_that_resumes_from_format_1_keeps_its_dealing():
    loader = Texts(8).dataloader(2, sampler=DistributedSampler(range(8), 2, 0, shuffle=False))
    state = {key: loader.state_dict()[key] for key in ("fits", "seeds", "epoch", "stream")}
    loader.load_state_dict({**state, "typedata": 1, "position": 1})
    assert [ids(loader), ids(loader)] == [[[4, 5]], [[0, 2], [4, 6]]]


@pytest.mark.parametrize("name", ["bucketed", "budget"])
def test_asking_the_length_first_does_not_change_an_unseeded_order(name):
    def order(ask, **workers):
        torch.manual_seed(0)
        loader = Texts(40).dataloader(shuffle=True, **BATCHING[name], **workers)
        if ask:
            len(loader)
        return [batch.id.tolist() for batch in loader], torch.rand(()).item()

    assert order(False) == order(True) == order(True, num_workers=2)


@pytest.mark.parametrize("as_batches", [False, True])
def test_weights_for_classes_in_place_of_samples_are_refused(as_batches):
    options = {"sampler": WeightedRandomSampler([0.1, 0.9], 100)}
    if as_batches:
        options = {"batch_sampler": BatchSampler(options["sampler"], 4, False)}
    with pytest.raises(TypedataError, match=r"2 weights for 100 samples.*a weight for each sample"):
        Texts(100).dataloader(**options)


def test_weights_that_a_dataset_has_outgrown_are_refused():
    data = Texts(4)
    loader = data.dataloader(sampler=WeightedRandomSampler([1, 1, 0, 0], 4))
    assert set(flat(ids(loader))) <= {0, 1}
    data.size = 6
    with pytest.raises(TypedataError, match="4 weights for 6 samples"):
        iter(loader)
