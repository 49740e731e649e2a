"""`max_tokens` on a dim that is packed to a fixed size."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DistributedSampler, SubsetRandomSampler, WeightedRandomSampler

from tests.declaring import ints, schema
from typedata import Ragged, SampleError, TypedataError, field, typed

ROW = 64


def documents(lengths, bad=(), **options):
    """Each holds its index, or a negative number if it is bad."""
    options = options or {"pack": "row", "pad_to": ROW}
    made = schema(Ragged("seq", **options), ids=(ints("seq"), field(min=0, pad=-1)))
    values = [-1 if index in bad else index for index in range(len(lengths))]
    return typed(
        [(torch.full([n], value),) for n, value in zip(lengths, values, strict=True)], made
    )


def lognormal(count, row=ROW):
    lengths = np.random.default_rng(0).lognormal(np.log(row / 10), 1, count)
    return lengths.astype(int).clip(1, row).tolist()


def indices(batches):
    return sorted(index for batch in batches for index in batch.sample_indices)


def shapes(batches):
    return [tuple(batch.ids.shape) for batch in batches]


def rows_of(batches):
    return {frozenset(row.tolist()) - {-1} for batch in batches for row in batch.ids}


def test_lognormal_lengths_fill_rows_of_4096_and_each_epoch_has_other_rows():
    data = documents(lognormal(2000, 4096), pack="row", pad_to=4096)
    loader = data.dataloader(max_tokens=4 * 4096, shuffle=True, seed=0)
    first, second = list(loader), list(loader)
    assert loader.stats.padding_share < 0.01
    for epoch in (first, second):
        assert len(epoch) == len(loader) and indices(epoch) == list(range(2000))
        assert set(shapes(epoch[:-1])) == {(4, 4096)}
    again = [row for row in rows_of(first) & rows_of(second) if len(row) > 1]
    assert len(again) < 0.25 * len(rows_of(first))


@pytest.mark.slow
@settings(max_examples=60)
@given(
    lengths=st.lists(st.integers(0, ROW), min_size=1, max_size=60),
    rows=st.integers(1, 4),
    shuffle=st.booleans(),
    world=st.integers(1, 3),
    drop_last=st.booleans(),
)
def test_every_step_but_the_last_has_all_its_rows(lengths, rows, shuffle, world, drop_last):
    data = documents(lengths)
    loaders = [
        data.dataloader(
            max_tokens=rows * ROW + 5,
            sampler=DistributedSampler(data, world, rank, shuffle),
            drop_last=drop_last,
        )
        for rank in range(world)
    ]
    for _ in range(2):
        epochs = [list(loader) for loader in loaders]
        assert {len(epoch) for epoch in epochs} == {len(loaders[0])}
        for epoch in epochs:
            assert set(shapes(epoch if drop_last else epoch[:-1])) <= {(rows, ROW)}
            assert all(len(batch.ids) <= rows for batch in epoch)
        seen = indices([batch for epoch in epochs for batch in epoch])
        if not drop_last:
            assert set(seen) == set(range(len(lengths))) and len(seen) < len(lengths) + world


def test_without_shuffle_each_epoch_is_the_same():
    loader = documents(lognormal(200)).dataloader(max_tokens=2 * ROW)
    assert list(loader) == list(loader)


def test_a_pass_resumes_with_any_workers_but_not_with_other_rows():
    data = documents(lognormal(300))
    loader = data.dataloader(max_tokens=2 * ROW, shuffle=True)
    list(loader)
    batches = iter(loader)
    next(batches)
    state = loader.state_dict()
    resumed = data.dataloader(
        max_tokens=2 * ROW, shuffle=True, num_workers=2, multiprocessing_context="fork"
    )
    resumed.load_state_dict(state)
    assert list(resumed) == list(batches)
    wider = documents(lognormal(300), pack="row", pad_to=2 * ROW)
    with pytest.raises(TypedataError, match="in rows of 64' and is now 'seq in rows of 128"):
        wider.dataloader(max_tokens=2 * ROW, shuffle=True).load_state_dict(state)


@pytest.mark.parametrize("on_error", ["skip", "replace"])
@pytest.mark.parametrize("knows_lengths", [False, True])
def test_bad_samples_never_add_a_row(on_error, knows_lengths):
    lengths, bad = lognormal(300), set(range(0, 300, 7))
    loader = documents(lengths, bad).dataloader(
        max_tokens=3 * ROW, shuffle=True, seed=0, on_error=on_error
    )
    if knows_lengths:
        loader.lengths = lengths
    batches = list(loader)
    assert {error.index for error in loader.errors} == bad
    assert set(indices(batches)) == set(range(300)) - bad
    assert max(shapes(batches)) == (3, ROW)
    assert bool(loader.stats.replaced) == (on_error == "replace")


def test_lengths_that_are_wrong_are_named():
    data = documents([40, 40, 40])
    with pytest.raises(SampleError, match="longer than planned"):
        list(data.dataloader(max_tokens=2 * ROW, lengths=[20, 20, 20]))
    with pytest.raises(SampleError, match=r"(?s)\[1\].*fit a row of 64, got 65"):
        list(data.dataloader(max_tokens=2 * ROW, lengths=[40, 65, 40]))


def test_a_sampler_of_some_samples_keeps_full_batches():
    loader = documents(lognormal(400)).dataloader(
        max_tokens=2 * ROW, sampler=SubsetRandomSampler(range(0, 400, 2))
    )
    for _ in range(3):
        batches = list(loader)
        assert indices(batches) == list(range(0, 400, 2))
        assert set(shapes(batches[:-1])) == {(2, ROW)}


@pytest.mark.parametrize("drop_last", [False, True])
def test_a_weighted_sampler_keeps_the_loaders_length(drop_last):
    sampler = WeightedRandomSampler([1.0] * 400, 400)
    loader = documents([10, 20] * 200).dataloader(
        max_tokens=2 * ROW, sampler=sampler, seed=0, drop_last=drop_last
    )
    for _ in range(3):
        batches = list(loader)
        assert len(batches) == len(loader)
        if drop_last:
            assert set(shapes(batches)) == {(2, ROW)}
        else:
            assert len(indices(batches)) == 400


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({"pack": True, "pad_to": [ROW, 4 * ROW]}, (ROW,)),
        ({"pack": "row", "pad_to_multiple_of": 16}, (1, 96)),
    ],
)
def test_one_run_is_filled_to_the_size_that_the_budget_allows(options, shape):
    loader = documents(lognormal(300), **options).dataloader(max_tokens=100, shuffle=True)
    batches = list(loader)
    assert indices(batches) == list(range(300)) and loader.stats.padding_share < 0.03
    assert shapes(batches).count(shape) >= len(batches) - 1


def test_a_stream_fills_rows_within_its_window_and_resumes():
    data = documents(lognormal(1500))

    class Stream:
        def __iter__(self):
            return iter(data.dataset)

    def loader():
        return typed(Stream(), data.schema).dataloader(max_tokens=4 * ROW, seed=0)

    running = loader()
    batches = iter(running)
    head = [next(batches) for _ in range(5)]
    resumed = loader()
    resumed.load_state_dict(running.state_dict())
    rest = list(batches)
    assert list(resumed) == rest and indices(head + rest) == list(range(1500))
    assert running.stats.padding_share < 0.01
    assert shapes(head + rest).count((4, ROW)) >= len(head + rest) - 2  # two windows


def test_a_budget_that_cannot_work_is_refused():
    with pytest.raises(TypedataError, match="max_tokens=63 holds no row"):
        documents([1]).dataloader(max_tokens=63)
    with pytest.raises(TypedataError, match="For several rows, declare pack='row'"):
        documents([1], pack=True, pad_to=8).dataloader(max_tokens=16)
    made = schema(Ragged("a b", pack=True, pad_to=8), x=ints("a"), y=ints("b"))
    with pytest.raises(TypedataError, match="max_tokens counts it alone"):
        typed([], made).dataloader(max_tokens=8, bucket_by="a b")


@pytest.mark.parametrize("seed", range(3))
def test_a_streams_short_batch_is_the_last_of_its_window(seed):
    data = documents([ROW] * 41)
    loader = typed(iter(data.dataset), data.schema).dataloader(max_tokens=4 * ROW, seed=seed)
    assert shapes(loader) == [(4, ROW)] * 10 + [(1, ROW)]
