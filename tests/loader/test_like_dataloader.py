"""`TypedLoader` beside `DataLoader`. They agree, but for the differences that the docs list."""

import multiprocessing
import random
import re
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import (
    BatchSampler,
    ConcatDataset,
    DataLoader,
    DistributedSampler,
    RandomSampler,
    SequentialSampler,
    StackDataset,
    Subset,
    SubsetRandomSampler,
    WeightedRandomSampler,
    get_worker_info,
)

from tests.ranks import ROOT
from tests.samples import WORKERS, Images, SplitStream, Stream, Text, Texts, flat, ids
from typedata import SampleError, TypedataError, TypedLoader

SIZE = 11
DATASETS = {
    "typed": lambda: Texts(SIZE),
    "subset": lambda: Subset(Texts(30), range(29, 29 - SIZE, -1)),
    "concat": lambda: ConcatDataset([Texts(4), Texts(SIZE - 4)]),
}


class Rotating:
    """Starts one further on each pass."""

    passes = 0

    def __len__(self):
        return SIZE

    def __iter__(self):
        self.passes += 1
        return iter(np.roll(range(SIZE), self.passes))


class Growing:
    def __len__(self):
        return 4

    def __iter__(self):
        return (list(range(count)) for count in range(1, 5))


def sampled(make):
    return lambda batching: {"sampler": make(), **batching}


FIXED_ORDERS = {
    "none": dict,
    "sequential": sampled(lambda: SequentialSampler(range(SIZE))),
    "list": sampled(lambda: [3, 3, 0, 9, -1]),
    "tensor": sampled(lambda: torch.tensor([5, 1, 2])),
    "empty": sampled(list),
    "one-shot": sampled(lambda: iter(range(7))),
    "stateful": sampled(Rotating),
    "rank 1 of 3": sampled(lambda: DistributedSampler(range(SIZE), 3, 1, shuffle=False)),
    "BatchSampler": lambda batching: {"batch_sampler": BatchSampler(Rotating(), **batching)},
    "own batches": lambda batching: {"batch_sampler": Growing()},
}
RANDOM_ORDERS = {
    "shuffle": lambda batching: {"shuffle": True, **batching},
    "random": sampled(lambda: RandomSampler(range(SIZE), generator=torch.Generator())),
    "subset": sampled(lambda: SubsetRandomSampler([1, 4, 5, 8])),
    "weighted": sampled(lambda: WeightedRandomSampler([1] * 5 + [0] * 6, 5, replacement=False)),
}
WORKER_SETTINGS = st.sampled_from(
    [
        {},
        {},
        {"num_workers": 1, "prefetch_factor": 1},
        {"num_workers": 2, "timeout": 60},
        {"num_workers": 2, "persistent_workers": True},
    ]
)


def length(loader):
    try:
        return len(loader)
    except TypeError:
        return None


def epoch(loader):
    return [
        length(loader),
        *((batch.sample_indices, dict(batch)["id"].tolist()) for batch in loader),
    ]


def set_batch_size(loader):
    loader.batch_sampler.batch_size = 5


def set_workers(loader):
    loader.num_workers, loader.prefetch_factor = 1, 2


def backwards(samples):
    return Text.collate(samples[::-1])


def set_collate(loader):
    if not loader.persistent_workers:  # a stock loader's persistent workers keep the old one
        loader.collate_fn = backwards


@pytest.mark.slow
@settings(max_examples=60)
@given(
    dataset=st.sampled_from(sorted(DATASETS)),
    order=st.sampled_from(sorted(FIXED_ORDERS)),
    batching=st.fixed_dictionaries({"batch_size": st.integers(1, 4), "drop_last": st.booleans()}),
    workers=WORKER_SETTINGS,
    change=st.sampled_from([id, set_batch_size, set_workers, set_collate]),
)
def test_the_same_batches_and_lengths(dataset, order, batching, workers, change):
    def run(loader_type):
        loader = loader_type(DATASETS[dataset](), **FIXED_ORDERS[order](batching), **workers)
        first = epoch(loader)
        change(loader)
        return first, epoch(loader)

    if "num_workers" in workers and order in ("stateful", "BatchSampler"):
        order = "list"  # with workers, a stock loader calls `iter` on its sampler twice
    assert run(TypedLoader) == run(DataLoader)


@pytest.mark.slow
@settings(max_examples=25)
@given(
    order=st.sampled_from(sorted(RANDOM_ORDERS)),
    batch_size=st.integers(1, 4),
    seed=st.integers(0, 5),
    workers=WORKER_SETTINGS,
)
def test_random_orders_hold_the_same_samples_and_follow_torchs_seed(
    order, batch_size, seed, workers
):
    def run(loader_type, **workers):
        torch.manual_seed(seed)
        options = RANDOM_ORDERS[order]({"batch_size": batch_size})
        return ids(loader_type(Texts(SIZE), **options, **workers))

    ours, stock = run(TypedLoader, **workers), run(DataLoader, **workers)
    assert list(map(len, ours)) == list(map(len, stock))
    assert sorted(flat(ours)) == sorted(flat(stock))
    assert ours == run(TypedLoader)


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("workers", [0, 1, 3])
def test_a_stream_that_splits_itself_gives_the_same_batches(workers, drop_last):
    options = {"batch_size": 3, "num_workers": workers, "drop_last": drop_last}
    assert ids(TypedLoader(SplitStream(20), **options)) == ids(
        DataLoader(SplitStream(20), **options)
    )


def describe_worker(samples):
    info, name = get_worker_info(), Path("/proc/self/comm")
    draws = torch.rand(()).item(), random.random()
    name = name.exists() and name.read_text()
    return info.id, info.num_workers, info.seed, draws, torch.get_num_threads(), name


@pytest.mark.parametrize("own_generator", [False, True])
def test_workers_are_seeded_and_named_alike_and_reseeding_repeats_them(own_generator):
    def run(loader_type):
        generator = torch.Generator() if own_generator else None
        options = {"num_workers": 2, "collate_fn": describe_worker, "generator": generator}
        loader, passes = loader_type(Texts(2), **options), []
        for seed in (1, 1, None):
            if seed:
                (generator or torch).manual_seed(seed)
            passes.append([list(each) for each in loader])
        return passes

    ours = run(TypedLoader)
    assert ours == run(DataLoader)
    assert ours[0] == ours[1] != ours[2]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_pass_moves_torchs_generator_alike(workers):
    def after_two_passes(loader_type):
        torch.manual_seed(0)
        loader = loader_type(Texts(2), num_workers=workers)
        list(loader), list(loader)
        return torch.rand(()).item()

    assert after_two_passes(TypedLoader) == after_two_passes(DataLoader)


@pytest.mark.parametrize(
    "options",
    [
        {"num_workers": -1},
        {"timeout": -1},
        {"batch_size": 0},
        {"prefetch_factor": 2},
        {"persistent_workers": True},
        {"shuffle": True, "sampler": [0]},
        {"batch_size": 2, "batch_sampler": [[0]]},
        {"batch_size": None, "drop_last": True},
        {"multiprocessing_context": "fork"},
    ],
    ids=str,
)
def test_the_same_arguments_are_refused(options):
    with pytest.raises(ValueError) as stock:
        DataLoader(Texts(), **options)
    with pytest.raises(ValueError, match=re.escape(str(stock.value))):
        TypedLoader(Texts(), **options)


@pytest.mark.parametrize("name", ["batch_size", "sampler", "batch_sampler", "drop_last", "dataset"])
@pytest.mark.parametrize("loader_type", [TypedLoader, DataLoader])
def test_the_same_attributes_are_frozen(loader_type, name):
    with pytest.raises(ValueError, match="should not be set"):
        setattr(loader_type(Texts()), name, None)


@pytest.mark.parametrize("loader_type", [TypedLoader, DataLoader])
def test_a_profile_shows_the_wait_for_data(loader_type):
    with torch.autograd.profiler.profile() as profile:
        list(loader_type(Texts(3)))
    labels = [event.name.partition("#")[0] for event in profile.function_events]
    assert labels.count("enumerate(DataLoader)") == 4


def test_the_class_takes_a_type_argument():
    class Subclass(TypedLoader[dict]):
        pass

    assert ids(TypedLoader[dict](Texts(2), 2)) == ids(Subclass(Texts(2), 2)) == [[0, 1]]


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize(
    "data",
    [
        StackDataset(Texts(5), Images(5)),
        StackDataset(number=range(5), text=Texts(5)),
        Subset(StackDataset(Texts(5), Texts(5)), [4, 0, 1]),
    ],
    ids=["tuple", "dict", "subset"],
)
def test_stacked_datasets_are_batched_part_by_part(data, workers):
    def plain(batch):
        parts = batch.values() if isinstance(batch, dict) else batch
        return type(batch), [part.tolist() if torch.is_tensor(part) else part for part in parts]

    ours, stock = TypedLoader(data, 2, **workers), DataLoader(data, 2)
    assert list(map(plain, ours)) == list(map(plain, stock))


def test_a_stacked_item_with_a_bad_part_is_named_or_skipped_whole():
    data = StackDataset(Texts(4), Texts(4, bad=[1]))
    with pytest.raises(SampleError, match=r"^Texts\[1\]"):
        list(TypedLoader(data, 4))
    [parts] = TypedLoader(data, 4, on_error="skip")
    assert ids(parts) == [[0, 2, 3]] * 2
    with pytest.raises(TypedataError, match="cannot be bucketed"):
        TypedLoader(data, max_tokens=20)


@pytest.mark.parametrize("workers", WORKERS)
def test_a_sum_of_streams_is_one_stream(workers):
    data = Stream(3) + Stream(4) + Stream(2)
    ours = list(TypedLoader(data, 2, **workers))
    assert ours == list(DataLoader(data, 2))
    assert ours[1].sample_indices == [2, 0]


def test_each_stream_of_a_sum_names_and_checks_its_own_samples():
    class Small(Stream, schema=Text.replace(fields={"tokens": {"max": 1}})):
        pass

    loader = TypedLoader(Stream(3, bad=[0]) + Small(3), 6, on_error="skip")
    assert ids(loader) == [[1, 2, 0, 1]]
    assert [str(error).split()[0] for error in loader.errors] == ["Stream[0]", "Small[2]"]
    with pytest.raises(TypedataError, match="some False"):
        TypedLoader(Stream() + SplitStream(), num_workers=2)


def test_a_sum_of_streams_resumes():
    running, resumed = (TypedLoader(Stream(3) + Stream(4), 2) for _ in range(2))
    batches = iter(running)
    next(batches), next(batches)
    resumed.load_state_dict(running.state_dict())
    assert ids(resumed) == ids(batches) == [[1, 2], [3]]


@pytest.mark.long
def test_a_worker_is_given_time_to_finish_its_batch(tmp_path):
    def slow(batch):
        if batch.id == 1:
            (tmp_path / "begun").touch()
            time.sleep(2.5)
            (tmp_path / "finished").touch()
        return batch

    batches = iter(Texts(2).dataloader(num_workers=1, batch_transform=slow))
    next(batches)
    while not (tmp_path / "begun").exists():
        time.sleep(0.01)
    del batches
    assert (tmp_path / "finished").exists()


def differs_in_the_shuffles_order():
    def run(loader_type):
        torch.manual_seed(0)
        return ids(loader_type(Texts(20), 20, shuffle=True))

    return run(TypedLoader), run(DataLoader)


def differs_in_epochs():
    def repeats(loader_type):
        loader = loader_type(Texts(20), 20, sampler=DistributedSampler(range(20), 1, 0))
        return ids(loader) == ids(loader)

    return repeats(TypedLoader), repeats(DataLoader)


def differs_in_dealing():
    def run(loader_type):
        return ids(loader_type(Texts(20), 2, sampler=DistributedSampler(range(20), 2, 0)))

    return run(TypedLoader), run(DataLoader)


def differs_in_when_workers_start():
    def started(loader_type):
        before = set(multiprocessing.active_children())
        batches = iter(loader_type(Texts(2), num_workers=1))
        count = len(set(multiprocessing.active_children()) - before)
        list(batches)
        return count

    return started(TypedLoader), started(DataLoader)


def numpys_draw(samples):
    return np.random.random()


def differs_in_numpys_seed():
    def run(loader_type):
        torch.manual_seed(0)
        return list(loader_type(Texts(1), num_workers=1, collate_fn=numpys_draw))

    return run(TypedLoader), run(DataLoader)


def first_is_slow(samples):
    time.sleep(0.5 * (samples[0].id == 0))
    return samples[0].id


def differs_in_in_order():
    options = {"num_workers": 2, "in_order": False, "collate_fn": first_is_slow}
    return list(TypedLoader(Texts(2), **options)), list(DataLoader(Texts(2), **options))


def differs_in_errors():
    def index_of_error(loader_type):
        with pytest.raises(SampleError) as caught:
            list(loader_type(Texts(2, unreadable=[1]), num_workers=1))
        return caught.value.index

    return index_of_error(TypedLoader), index_of_error(DataLoader)


def differs_in_persistent_workers():
    def run(loader_type):
        loader = loader_type(Texts(1), num_workers=1, persistent_workers=True, collate_fn=len)
        list(loader)
        loader.collate_fn = type
        return list(loader)

    return run(TypedLoader), run(DataLoader)


def differs_in_streams():
    return ids(TypedLoader(Stream(4), 2, num_workers=2)), ids(
        DataLoader(Stream(4), 2, num_workers=2)
    )


def differs_in_a_streams_length():
    class Sized(SplitStream):
        def __len__(self):
            return self.size

    return tuple(length(each(Sized(), 4, num_workers=2)) for each in (TypedLoader, DataLoader))


def differs_in_iterators():
    def run(loader_type):
        loader = loader_type(Texts(3), num_workers=1, persistent_workers=True)
        first = iter(loader)
        next(first), next(first)
        next(iter(loader))
        return ids(first)

    return run(TypedLoader), run(DataLoader)


DIFFERENCES = {
    "The shuffle's order": differs_in_the_shuffles_order,
    "Epochs": differs_in_epochs,
    "A shuffled `DistributedSampler`": differs_in_dealing,
    "When workers start": differs_in_when_workers_start,
    "Persistent workers": differs_in_persistent_workers,
    "A second iterator": differs_in_iterators,
    "numpy's seed in a worker": differs_in_numpys_seed,
    "`in_order=False`": differs_in_in_order,
    "Errors": differs_in_errors,
    "Streams": differs_in_streams,
    "A stream's `len`": differs_in_a_streams_length,
}


@pytest.mark.long
@pytest.mark.parametrize("name", DIFFERENCES)
def test_a_documented_difference_is_real(name):
    ours, stock = DIFFERENCES[name]()
    assert ours != stock


def test_the_docs_list_exactly_these():
    section = (ROOT / "docs" / "loading.md").read_text().partition("## Differences from")[2]
    assert re.findall(r"^\| ([^| ][^|]*?) \|", section, re.M) == list(DIFFERENCES)
