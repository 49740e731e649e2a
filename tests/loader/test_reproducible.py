"""`reproducible=True`, and transforms that have generators of their own."""

import random
import weakref

import numpy as np
import pytest
import torch
from jaxtyping import Float64
from torch import Tensor
from torch.utils.data import ConcatDataset, DataLoader, Subset

from tests.datasets.test_tuples import Changed, Rows
from typedata import Schema, TypedataError, TypedIterableDataset, TypedLoader, check, typed


class Drawn(Schema):
    id: int
    draws: Float64[Tensor, "n"]


class ByState:
    """Has MONAI's method, and shares a generator until that is called, as MONAI's do."""

    R = np.random.RandomState(0)

    def set_random_state(self, seed=None, state=None):
        self.R = np.random.RandomState(seed)
        return self

    def __call__(self, i):
        return i, [self.R.rand()]


class BySeed:
    def __init__(self, seed=None):
        self.set_random_seed(seed)

    def set_random_seed(self, seed):
        self.generator = random.Random(seed)

    def __call__(self, i):
        return i, [self.generator.random()]


class Everything:
    def __init__(self):
        self.own = [ByState(), ByState(), BySeed()]

    def __call__(self, i):
        shared = [torch.rand(()).item(), np.random.randn(), random.random()]
        return i, shared + [each(i)[1][0] for each in self.own]


class Stream(TypedIterableDataset[Drawn], splits_workers=False):
    def __init__(self):
        self.augment = Everything()

    def __iter__(self):
        return map(self.augment, range(8))


DATASETS = {
    "indexed": lambda: typed(range(8), Drawn, Everything()),
    "composed": lambda: Subset(ConcatDataset([DATASETS["indexed"]() for _ in "ab"]), range(4, 12)),
    "own stream": Stream,
    "wrapped stream": lambda: typed(Rows(range(8)), Drawn, Everything(), splits_workers=False),
}


def mixed(batch):
    batch.mix = torch.rand(()).item() + np.random.rand() + random.random()
    return batch


def loader_of(name, seed=0, **options):
    options |= {"seed": seed, "reproducible": True, "batch_transform": mixed}
    return TypedLoader(DATASETS[name](), 2, **options)


def drawn(batches):
    return [[*batch.draws.flatten().tolist(), batch.mix] for batch in batches]


@pytest.mark.long
@pytest.mark.parametrize("name", DATASETS)
def test_draws_are_the_same_for_any_workers_and_never_repeat(name):
    runs = []
    for options in ({}, {"num_workers": 1}, {"num_workers": 2, "persistent_workers": True}):
        loader = loader_of(name, **options)
        runs.append(drawn(loader) + drawn(loader))
    assert runs[0] == runs[1] == runs[2]
    values = np.ravel(runs[0] + drawn(loader_of(name, seed=1)))
    assert len(set(values)) == len(values) == 12 * 13


@pytest.mark.parametrize("name", DATASETS)
def test_draws_are_the_same_after_a_resume(name):
    loader = loader_of(name)
    list(loader)
    batches = iter(loader)
    next(batches)
    resumed = loader_of(name, num_workers=2)
    resumed.load_state_dict(loader.state_dict())
    assert drawn(resumed) == drawn(batches)


def test_a_samples_draws_do_not_depend_on_its_batch():
    def by_id(**options):
        loader = DATASETS["indexed"]().dataloader(seed=0, reproducible=True, **options)
        return {each.id: each.draws.tolist() for batch in loader for each in batch.unbatch()}

    assert by_id(batch_size=3, shuffle=True) == by_id(batch_size=8)


@pytest.mark.parametrize("name", DATASETS)
def test_the_programs_own_generators_are_put_back(name):
    def draws_around(work):
        torch.manual_seed(1), np.random.seed(1), random.seed(1)
        np.random.randn()  # numpy keeps the second of a pair
        work()
        return torch.rand(()).item(), np.random.randn(), random.random()

    assert draws_around(lambda: list(loader_of(name))) == draws_around(lambda: None)


def test_threads_refuse_it():
    with pytest.raises(TypedataError, match="threads share"):
        loader_of("indexed", num_workers=2, worker_method="thread")


AUGMENT = BySeed(0)


def from_the_module(i):
    return AUGMENT(i)


def in_a_closure():
    augment = ByState()
    return lambda i: augment(i)


HOLDERS = {
    "transform": lambda: typed(range(2), Drawn, ByState()),
    "attribute": lambda: typed(Changed(range(2), BySeed(0)), Drawn),
    "closure": lambda: typed(range(2), Drawn, in_a_closure()),
    "module": lambda: typed(range(2), Drawn, from_the_module),
    "stream": lambda: typed(Rows(range(2)), Drawn, BySeed(0), splits_workers=False),
}


@pytest.mark.long
@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("loader", [TypedLoader, DataLoader])
def test_a_transforms_own_generator_differs_in_each_worker_and_epoch(holder, loader):
    batches = loader(HOLDERS[holder](), num_workers=2, multiprocessing_context="fork")
    assert len({batch.draws.item() for _ in range(2) for batch in batches}) == 4


def test_so_does_one_in_a_users_wrapper_or_the_batch_transform():
    data = Changed(typed([(0, [0.0])] * 2, Drawn), lambda sample, own=BySeed(0): own(sample.id))  # noqa: B008
    loader = TypedLoader(data, num_workers=2, batch_transform=BySeed(1))
    values = [
        value for _ in range(2) for batch, [own] in loader for value in (batch.draws.item(), own)
    ]
    assert len(set(values)) == 8


def test_its_own_seed_and_the_loaders_fix_the_draws():
    def draws(own_seed):
        loader = typed(range(2), Drawn, BySeed(own_seed)).dataloader(num_workers=2, seed=0)
        return [batch.draws.item() for batch in loader]

    assert draws(0) == draws(0) != draws(1)


def test_the_search_for_transforms_runs_no_code_of_the_datasets():
    class Lazy:
        @property
        def __class__(self):
            raise RuntimeError("evaluated")

    data = Changed(range(1), BySeed(0))
    data.held = {"lazy": Lazy(), "gone": weakref.proxy(Lazy())}
    assert len(list(typed(data, Drawn).dataloader(reproducible=True))) == 1


def test_without_workers_it_is_left_alone():
    [batch] = typed(range(2), Drawn, BySeed(5)).dataloader(2)
    untouched = random.Random(5)
    assert batch.draws.flatten().tolist() == [untouched.random(), untouched.random()]


@pytest.mark.parametrize("options", [{"num_workers": 2}, {"reproducible": True}])
def test_two_that_were_seeded_alike_stay_in_step_and_others_do_not(options):
    transforms = [BySeed(1), BySeed(1), BySeed(2), ByState(), ByState()]
    data = typed(range(4), Drawn, lambda i: (i, [each(i)[1][0] for each in transforms]))
    for batch in data.dataloader(**options):
        image, mask, *others = batch.draws[0].tolist()
        assert image == mask
        assert len({image, *others}) == 4


def test_check_finds_a_generator_in_a_closure_but_not_one_that_workers_seed():
    generator = np.random.default_rng(0)
    [warning] = check(typed(range(4), Drawn, lambda i: (i, [generator.random()]))).warnings
    assert warning.message.startswith("dataset.transform.<generator> is a random generator")
    assert not check(typed(range(4), Drawn, BySeed(0))).warnings
