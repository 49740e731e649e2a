"""An epoch goes on with another number of ranks, or with batches of another size."""

import itertools
import json
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import BatchSampler, DistributedSampler, SubsetRandomSampler

from tests.conftest import ROOT
from tests.loader.test_resume import Private, interrupted, saved
from tests.ranks import join, on_ranks
from tests.samples import Stream, Text, Texts, flat, ids, length_of, text
from typedata import TypedataError, typed

SAMPLES = 61
Packed = Text.replace(ragged={"seq": {"pack": True}})
InRows = Text.replace(ragged={"seq": {"pack": "row", "pad_to": 12}})
KINDS = {
    "plain": lambda size: (Text, {"batch_size": size}),
    "bucketed": lambda size: (Text, {"batch_size": size, "bucket_by": "seq"}),
    "budgeted": lambda size: (Text, {"max_tokens": 12 * size}),
    "packed": lambda size: (Packed, {"max_tokens": 12 * size}),
    "in rows": lambda size: (InRows, {"max_tokens": 12 * size}),
}


def loader_of(kind, size, **options):
    schema, batching = KINDS[kind](size)
    if kind != "plain":
        options["lengths"] = list(map(length_of, range(SAMPLES)))
    return typed(range(SAMPLES), schema, text).dataloader(**batching, **options)


def loaders_of(kind, size, ranks, state=None, shuffle=True):
    """One loader for each rank, all in this process."""
    samplers = [DistributedSampler(range(SAMPLES), ranks, rank, shuffle) for rank in range(ranks)]
    loaders = [loader_of(kind, size, sampler=sampler) for sampler in samplers]
    for loader in loaders if state else ():
        loader.load_state_dict(state)
    return loaders


def steps_of(loaders, count=None):
    """The samples of each step, on all ranks together."""
    batches = [ids(itertools.islice(loader, count)) for loader in loaders]
    return [sorted(flat(step)) for step in zip(*batches, strict=True)]


def assert_each_once(samples, repeats=0):
    assert set(samples) == set(range(SAMPLES))
    assert len(samples) - SAMPLES <= repeats


RUNS = st.tuples(st.integers(1, 5), st.integers(1, 3))


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=25)
@given(st.lists(st.tuples(RUNS, st.integers(0, 3)), min_size=1, max_size=3), RUNS, st.booleans())
def test_each_sample_comes_once_however_often_the_sizes_change(kind, stopped, last, shuffle):
    state, seen, repeats = None, [], 0
    for (size, ranks), steps in stopped:
        loaders = loaders_of(kind, size, ranks, state, shuffle)
        seen += flat(steps_of(loaders, steps))
        state, repeats = saved(loaders[-1]), max(repeats, ranks - 1)
        if state["epoch"]:
            return assert_each_once(seen, repeats)
    loaders = loaders_of(kind, *last, state, shuffle)
    assert_each_once(seen + flat(steps_of(loaders)), max(repeats, last[1] - 1))
    unbroken = loaders_of(kind, *last, shuffle=shuffle)
    steps_of(unbroken)
    assert steps_of(loaders) == steps_of(unbroken)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("kind", ["plain", "bucketed"])
@pytest.mark.parametrize(("size", "ranks"), [(6, 1), (2, 3)])
def test_the_same_global_batch_gives_the_same_steps(kind, size, ranks, shuffle):
    running = loaders_of(kind, 3, 2, shuffle=shuffle)
    steps_of(running, 4)
    resumed = steps_of(loaders_of(kind, size, ranks, saved(running[0]), shuffle))
    assert resumed[:-1] == steps_of(loaders_of(kind, 3, 2, shuffle=shuffle))[4:-1]


@pytest.mark.parametrize("kind", KINDS)
def test_a_resized_epoch_resumes_exactly(kind):
    _, state = interrupted(loader_of(kind, 2, shuffle=True), 3)
    running, resumed = (loader_of(kind, 3, shuffle=True) for _ in range(2))
    running.load_state_dict(state)
    batches = iter(running)
    next(batches)
    resumed.load_state_dict(saved(running))
    assert ids(resumed) == ids(batches)


@pytest.mark.parametrize("batching", [{}, {"bucket_by": "seq", "lengths": [1] * 40}], ids=str)
def test_a_sampler_of_the_users_is_verified(batching):
    def loader(size, sampler):
        return Texts(40).dataloader(size, sampler=sampler, **batching)

    for make in (lambda: Private(0), lambda: SubsetRandomSampler(range(40))):
        head, state = interrupted(loader(4, make()), 3)
        same, other = loader(7, make()), loader(7, Private(1))
        same.load_state_dict(state)
        assert sorted(flat(head + ids(same))) == list(range(40))
        other.load_state_dict(state)
        with pytest.raises(TypedataError, match="the earlier batches of the epoch now have other"):
            next(iter(other))


def test_other_data_is_refused_also_before_the_first_resized_batch():
    def loader(size, order):
        return typed(list(map(text, order)), Text).dataloader(size)

    _, state = interrupted(loader(2, range(9)), 2)
    resized = loader(3, range(9))
    resized.load_state_dict(state)
    for each in (state, saved(resized)):
        with pytest.raises(TypedataError, match="saved with other data"):
            loader(3, range(9)[::-1]).load_state_dict(each)


class OwnBatches(BatchSampler):
    pass


def sharded(ranks):
    return DistributedSampler(range(20), ranks, 0)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda n: Texts(20).dataloader(2, sampler=sharded(n), even_batches=False), "how far"),
        (lambda n: Texts(20).dataloader(batch_sampler=OwnBatches(sharded(n), 2, False)), "its own"),
    ],
)
def test_where_samples_could_be_lost_it_waits_for_the_epochs_end(make, words):
    running, resumed = make(2), make(4)
    _, state = interrupted(running, 2)
    with pytest.raises(TypedataError, match=f"world size was 2 and is now 4, and .*{words}"):
        resumed.load_state_dict(state)
    list(running)
    resumed.load_state_dict(saved(running))
    unbroken = make(4)
    unbroken.set_epoch(2)
    assert ids(resumed) == ids(unbroken)


def test_a_stream_keeps_its_sizes():
    _, state = interrupted(Stream(9).dataloader(2), 1)
    with pytest.raises(TypedataError, match=r"\(batch_size\) was 2 and is now 3"):
        Stream(9).dataloader(3).load_state_dict(state)


@pytest.mark.parametrize("damage", [{"world_size": 0}, {"batch_size": None}, {"position": "1"}])
def test_a_damaged_stage_is_refused(damage):
    loader = Texts().dataloader(3)
    loader.load_state_dict(interrupted(Texts().dataloader(2), 1)[1])
    state = saved(loader)
    state["stages"][0] |= damage
    with pytest.raises(TypedataError, match="state is damaged"):
        loader.load_state_dict(state)


@pytest.mark.parametrize("kind", KINDS)
def test_stored_states_of_format_4_keep_giving_the_same_batches(kind):
    stored = json.loads((ROOT / "tests" / "fixtures" / "loader_states_4.json").read_text())[kind]
    loader = loader_of(kind, 3, shuffle=True)
    loader.load_state_dict(stored["state"])
    assert len(stored["state"]["stages"]) == 2
    assert ids(loader) == stored["rest"]


def stop_or_resume(folder):
    """Stop each kind of loader after four steps, or go on from there if that was done before."""
    rank, seen = join(), {}
    torch.manual_seed(rank)
    stops = torch.distributed.get_world_size() == 2
    for kind in KINDS:
        loader = loader_of(kind, 2, shuffle=True, distributed=True, num_workers=1)
        if stops:
            seen[kind], state = interrupted(loader, 4)
            torch.save(state, Path(folder, f"{kind}.{rank}"))
        else:
            loader.load_state_dict(torch.load(Path(folder, f"{kind}.{rank % 2}")))
            seen[kind] = ids(loader)
    return seen


@pytest.mark.slow
def test_two_real_ranks_stop_and_one_or_three_resume(tmp_path):
    stopped = on_ranks(2, stop_or_resume, tmp_path)
    for count in (1, 3):
        resumed = on_ranks(count, stop_or_resume, tmp_path)
        for kind in KINDS:
            assert len({len(rank[kind]) for rank in resumed}) == 1
            assert_each_once([i for rank in stopped + resumed for i in flat(rank[kind])], count - 1)
