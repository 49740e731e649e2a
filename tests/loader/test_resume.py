import io
import itertools
import json
import random
import signal
import subprocess
import sys
import textwrap

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import (
    BatchSampler,
    DistributedSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

from tests.conftest import ROOT
from tests.release.loaders import Drawing
from tests.samples import (
    WORKERS,
    Draws,
    SeekingStream,
    SplitStream,
    Stream,
    Text,
    Texts,
    flat,
    ids,
    length_of,
    text,
)
from typedata import TypedataError, typed


def saved(loader):
    """The state, by way of a checkpoint file."""
    file = io.BytesIO()
    torch.save(loader.state_dict(), file)
    file.seek(0)
    return torch.load(file, weights_only=True)


def interrupted(loader, steps):
    batches = iter(loader)
    return ids(itertools.islice(batches, steps)), saved(loader)


@pytest.mark.parametrize("workers", WORKERS)
def test_batches_consumed_count_not_batches_prefetched(workers):
    unbroken = Texts().dataloader(2, shuffle=True, seed=1)
    first, second = ids(unbroken), ids(unbroken)
    head, state = interrupted(Texts().dataloader(2, shuffle=True, seed=1, num_workers=2), 2)
    data = Texts()
    resumed = data.dataloader(2, shuffle=True, **workers)
    resumed.load_state_dict(state)
    resumed.set_epoch(0)
    assert saved(resumed) == state
    assert head + ids(resumed) == first
    assert not set(data.reads) & set(flat(head))
    assert ids(resumed) == second


def test_a_state_from_the_end_of_an_epoch_resumes_at_the_next():
    loader = Draws().dataloader(4, shuffle=True)
    list(loader)
    resumed = Draws().dataloader(4, shuffle=True, seed=9)
    resumed.load_state_dict(saved(loader))
    assert list(resumed) == list(loader)


def test_setting_another_epoch_drops_the_position():
    _, state = interrupted(Texts().dataloader(2), 2)
    loader = Texts().dataloader(2)
    loader.load_state_dict(state)
    batches = iter(loader)
    loader.sampler.set_epoch(1)
    assert len(ids(batches)) == 5


@pytest.mark.parametrize("epoch", range(1, 9))
def test_a_budget_resumes_in_an_epoch_that_drops_other_samples_than_the_first(epoch):
    def loader():
        sampler = DistributedSampler(range(23), 6, 0, drop_last=True)
        lengths = list(map(length_of, range(23)))
        return Texts(23).dataloader(sampler=sampler, max_tokens=12, lengths=lengths)

    running, resumed = loader(), loader()
    list(running)
    running.set_epoch(epoch)
    batches = iter(running)
    next(batches)
    resumed.load_state_dict(saved(running))
    assert ids(resumed) == ids(batches)


def test_a_weighted_sampler_resumes():
    def loader():
        sampler = WeightedRandomSampler(torch.ones(10), 40, generator=torch.Generator())
        return Texts().dataloader(sampler=sampler, max_tokens=30)

    running = loader()
    batches = iter(running)
    next(batches)
    resumed = loader()
    resumed.load_state_dict(saved(running))
    assert ids(resumed) == ids(batches)


@pytest.mark.parametrize(
    ("size", "options", "words"),
    [
        (11, {"batch_size": 2}, "dataset's length was 10 and is now 11"),
        (10, {"max_tokens": 30}, r"batch size \(batch_size\) was 2 and is now None"),
        (10, {"batch_size": 2, "shuffle": True}, "shuffle was False"),
        (10, {"batch_size": 2, "bucket_by": "seq"}, "bucket_by was None"),
        (10, {"batch_size": 3, "drop_last": True}, "drop_last was False"),
    ],
)
def test_a_state_that_does_not_fit_is_refused_with_the_cause(size, options, words):
    _, state = interrupted(Texts().dataloader(2), 1)
    with pytest.raises(TypedataError, match=words):
        Texts(size).dataloader(**options).load_state_dict(state)


class Private:
    """Shuffles with a generator that the loader cannot know of."""

    def __init__(self, seed):
        self.rng = random.Random(seed)

    def __len__(self):
        return 40

    def __iter__(self):
        return iter(self.rng.sample(range(40), 40))


class OwnBatches(BatchSampler):
    pass


def swapped(first, second):
    order = list(range(40))
    order[first], order[second] = second, first
    return order


ORDERS = {
    "shuffle": lambda: {"shuffle": True},
    "weighted": lambda: {"sampler": WeightedRandomSampler(torch.ones(40), 40, replacement=False)},
    "subset": lambda: {"sampler": SubsetRandomSampler(range(39, -1, -1))},
    "list": lambda: {"sampler": list(range(40))},
    "list with one swap": lambda: {"sampler": swapped(5, 30)},
    "private": lambda: {"sampler": Private(0)},
    "private, another seed": lambda: {"sampler": Private(1)},
}


@pytest.mark.parametrize("batching", [{}, {"bucket_by": "seq", "lengths": [1] * 40}], ids=str)
@pytest.mark.parametrize("first", ORDERS)
def test_another_sampler_gives_the_rest_of_the_epoch_or_is_refused(first, batching):
    head, state = interrupted(Texts(40).dataloader(4, **ORDERS[first](), **batching), 9)
    for second, make in ORDERS.items():
        loader = Texts(40).dataloader(4, **make(), **batching)
        loader.load_state_dict(state)
        try:
            rest = ids(loader)
        except TypedataError as error:
            assert second != first
            assert "first 9 batches of the epoch now have other samples" in str(error)
        else:
            assert sorted(flat(head + rest)) == list(range(40))


def test_a_private_generator_that_has_moved_on_is_refused_until_the_epoch_starts_afresh():
    running, resumed = (Texts(40).dataloader(4, sampler=Private(0)) for _ in range(2))
    list(running)
    resumed.load_state_dict(interrupted(running, 2)[1])
    batches = iter(resumed)
    for _ in range(2):
        with pytest.raises(TypedataError, match=r"other samples.*set_epoch\(1\)"):
            next(batches)
    resumed.set_epoch(1)
    assert sorted(flat(ids(resumed))) == list(range(40))


def test_a_sampler_that_differs_only_in_what_is_still_due_resumes():
    head, state = interrupted(Texts(40).dataloader(4, sampler=list(range(40))), 2)
    loader = Texts(40).dataloader(4, sampler=swapped(20, 30))
    loader.load_state_dict(state)
    assert flat(head + ids(loader)) == swapped(20, 30)


def test_without_strict_it_goes_on_by_the_count_and_can_be_saved_again():
    _, state = interrupted(Texts(40).dataloader(4, sampler=Private(0)), 2)
    for steps in (1, 7):
        loader = Texts(40).dataloader(4, sampler=Private(1))
        loader.load_state_dict(state, strict=steps > 1)
        batches, state = interrupted(loader, steps)
    assert flat(batches) == list(Private(1))[12:]
    with pytest.raises(TypedataError, match="length was 40"):
        Texts(41).dataloader(4, sampler=Private(1)).load_state_dict(state, strict=False)


@pytest.mark.parametrize("key", [str, lambda i: (i, "a"), lambda i: f"/data/{i % 3}/{i}.jpg"])
def test_keys_that_are_no_integers_are_compared_too(key):
    def loader(order, move=lambda each: each):
        rows = {move(key(i)): text(i) for i in range(40)}
        return typed(rows, Text).dataloader(4, sampler=[move(key(i)) for i in order])

    def move(each):
        return each.replace("/data", "/mnt/copy") if isinstance(each, str) else each

    _, state = interrupted(loader(range(40)), 2)
    moved, other = loader(range(40), move), loader(swapped(5, 30))
    moved.load_state_dict(state), other.load_state_dict(state)
    assert flat(ids(moved)) == list(range(8, 40))
    with pytest.raises(TypedataError, match="other samples"):
        list(other)


def test_ranks_with_batch_samplers_of_their_own_take_the_count_from_any_state():
    def loader(rank):
        batches = OwnBatches(DistributedSampler(range(40), 2, rank), 4, False)
        return Texts(40).dataloader(batch_sampler=batches)

    resumed = loader(1)
    resumed.load_state_dict(interrupted(loader(0), 2)[1])
    assert ids(resumed) == ids(loader(1))[2:]


def test_ranks_that_are_not_in_step_refuse_each_others_state():
    first, second = (
        Texts(40).dataloader(4, sampler=DistributedSampler(range(40), 2, rank), even_batches=False)
        for rank in (0, 1)
    )
    with pytest.raises(TypedataError, match=r"rank 0's.*each rank's own state"):
        second.load_state_dict(interrupted(first, 2)[1])


def test_foreign_damaged_and_newer_states_are_refused():
    loader = Texts().dataloader(2)
    state = loader.state_dict()
    for wrong, words in [
        ({"_num_yielded": 3}, "not the state of a TypedLoader"),
        ({**state, "typedata": 5}, "Upgrade typedata"),
        ({**state, "position": None}, "damaged: its 'position'"),
    ]:
        with pytest.raises(TypedataError, match=words):
            loader.load_state_dict(wrong)


PART = {"unit": 1, "consumed": 2, "state": None, "ended": False}


@pytest.mark.parametrize(
    ("kind", "damage", "key"),
    [
        (Texts, {"typedata": 0}, "typedata"),
        (Texts, {"position": -1}, "position"),
        (Texts, {"position": True}, "position"),
        (Texts, {"position": 6}, "position"),
        (Texts, {"epoch": -1}, "epoch"),
        (Texts, {"seeds": []}, "seeds"),
        (Texts, {"seeds": [1, "2"]}, "seeds"),
        (Texts, {"sampler_seeds": [-1]}, "sampler_seeds"),
        (Texts, {"fits": None}, "fits"),
        (Texts, {"checksum": "1"}, "checksum"),
        (Texts, {"data": {"dataset": 1}}, "data"),
        (Stream, {"starts": [{"epoch": 0, "taken": "xyz", "after_break": True}]}, "taken"),
        (Stream, {"stream": [1]}, "stream"),
        (Stream, {"stream": {"rank": 0, "lanes": [], "within": 0}}, "lanes"),
        (Stream, {"stream": {"rank": 0, "lanes": [PART]}}, "within"),
        (Stream, {"stream": {"rank": 0, "lanes": [{**PART, "unit": -1}], "within": 0}}, "unit"),
    ],
)
def test_a_damaged_state_is_refused_by_its_entry_and_changes_nothing(kind, damage, key):
    loader = kind().dataloader(2)
    with pytest.raises(TypedataError, match=f"damaged: its '{key}' is"):
        loader.load_state_dict({**interrupted(kind().dataloader(2), 1)[1], **damage})
    assert flat(ids(loader)) == list(range(10))


FORMAT_2_LOADERS = {
    "sampler": lambda: Texts(30).dataloader(3, sampler=Drawing("python")),
    "unshuffled rank": lambda: Texts(15).dataloader(
        2, sampler=DistributedSampler(range(15), 2, 1, shuffle=False)
    ),
    "stream": lambda: Stream(12).dataloader(2),
    "bucketed stream": lambda: Stream(20).dataloader(4, bucket_by="seq"),
}


@pytest.mark.parametrize("name", FORMAT_2_LOADERS)
def test_stored_states_of_format_2_keep_giving_the_same_batches(name):
    stored = json.loads((ROOT / "tests" / "fixtures" / "loader_states_2.json").read_text())[name]
    loader = FORMAT_2_LOADERS[name]()
    loader.load_state_dict(stored["state"])
    assert [ids(loader), ids(loader)] == stored["then"]


STORED_LOADERS = {
    "shuffled": lambda: Texts(12).dataloader(3, shuffle=True),
    "budget": lambda: Texts(40).dataloader(max_tokens=40, shuffle=True),
    "stream": lambda: SeekingStream(40).dataloader(8, bucket_by="seq"),
}


@pytest.mark.parametrize("name", STORED_LOADERS)
def test_stored_states_of_format_1_keep_giving_the_same_batches(name):
    stored = json.loads((ROOT / "tests" / "fixtures" / "loader_states_1.json").read_text())[name]
    loader = STORED_LOADERS[name]()
    loader.load_state_dict(stored["state"])
    assert ids(loader) == stored["rest"]


@pytest.mark.long
@pytest.mark.parametrize("kind", [Stream, SplitStream, SeekingStream])
@pytest.mark.parametrize("options", [{"batch_size": 200}, {"max_tokens": 2000, "seed": 0}])
def test_streams_resume(kind, options):
    def loader(workers):
        return kind(2300, bad=[7]).dataloader(num_workers=workers, on_error="skip", **options)

    whole = ids(loader(2))
    for steps in (1, len(whole) - 2, len(whole)):
        head, state = interrupted(loader(2), steps)
        resumed = loader(2 if kind is SplitStream else 0)
        resumed.load_state_dict(state)
        assert head + ids(resumed) == whole
    assert len(flat(ids(resumed))) == 2299


def test_a_stream_with_a_state_of_its_own_is_not_replayed():
    _, state = interrupted(SeekingStream().dataloader(2, num_workers=2), 3)
    stream = SeekingStream()
    loader = stream.dataloader(2)
    loader.load_state_dict(state)
    assert ids(loader) == [[6, 7], [8, 9]]
    assert stream.began == 6


def test_a_stream_that_splits_itself_needs_the_same_workers():
    _, state = interrupted(SplitStream().dataloader(num_workers=2), 1)
    with pytest.raises(TypedataError, match="splits itself among was 2 and is now 1"):
        SplitStream().dataloader().load_state_dict(state)


@pytest.mark.slow
@settings(max_examples=120)
@given(data=st.data())
def test_all_arrive_ranks_keep_step_and_a_resumed_run_equals_an_unbroken_one(data):
    draw = data.draw
    size, world = draw(st.integers(1, 40)), draw(st.integers(1, 4))
    bad = draw(st.sets(st.integers(0, size - 1), max_size=size - 1))
    even, on_error = draw(st.booleans()), draw(st.sampled_from(["skip", "replace"]))
    batch_size, lengths = draw(st.integers(1, 7)), list(map(length_of, range(size)))
    batching = draw(
        st.sampled_from(
            [
                {"batch_size": batch_size},
                {"batch_size": batch_size, "bucket_by": "seq", "lengths": lengths},
                {"max_tokens": 11 * batch_size, "lengths": lengths},
            ]
        )
    )
    workers = draw(st.sampled_from([{}, {}, {}, *WORKERS]))
    shuffle, seed = draw(st.booleans()), draw(st.integers(0, 3))

    def loader(rank, **more):
        dataset = Texts(size, bad=bad)
        sampler = DistributedSampler(dataset, world, rank, shuffle=shuffle, seed=seed)
        options = {"on_error": on_error, "even_batches": even, **batching, **more}
        return dataset.dataloader(sampler=sampler, **options)

    loaders = [loader(rank) for rank in range(world)]
    runs = [ids(each) for each in loaders]
    arrived, good = flat(flat(runs)), set(range(size)) - bad
    assert set(arrived) == good
    assert {error.index for each in loaders for error in each.errors} == bad
    repeats = sum(each.stats.replaced for each in loaders) + (world - 1) * even
    assert len(arrived) - len(good) <= repeats
    if on_error == "skip" and not even:
        assert len(arrived) == len(good)
    if even and world > 1:
        assert {len(run) for run in runs} == {len(each) for each in loaders} == {len(runs[0])}

    steps, rank = draw(st.integers(0, len(runs[0]))), draw(st.integers(0, world - 1)) * even
    _, state = interrupted(loader(0, **workers), steps)
    resumed = loader(rank)
    resumed.load_state_dict(state)
    assert ids(resumed) == runs[rank][steps:]


TRAINING = """
    import os, signal, sys, torch
    from tests.samples import Draws

    path, fatal_step = sys.argv[1], int(sys.argv[2])
    loader = Draws().dataloader(2, shuffle=True, seed=0, num_workers=2)
    run = {"weight": torch.zeros((), dtype=torch.float64), "step": 0, "epoch": 0}
    if os.path.exists(path):
        run = torch.load(path, weights_only=True)
        loader.load_state_dict(run["loader"])
    for run["epoch"] in range(run["epoch"], 3):
        for batch in loader:
            run["weight"] = run["weight"] * 0.9 + batch.tokens.double().mean()
            run["step"] += 1
            torch.save({**run, "loader": loader.state_dict()}, path)
            if run["step"] == fatal_step:
                os.kill(os.getpid(), signal.SIGKILL)
    print(run["step"], run["weight"].item())
"""


@pytest.mark.long
def test_a_training_process_that_is_killed_resumes_exactly(tmp_path):
    def train(name, fatal_step):
        # The pipes close, and so this returns, only once the orphaned workers have left too.
        command = [
            sys.executable,
            "-c",
            textwrap.dedent(TRAINING),
            tmp_path / name,
            str(fatal_step),
        ]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)

    assert train("broken", 6).returncode == -signal.SIGKILL
    resumed, unbroken = train("broken", -1), train("unbroken", -1)
    assert resumed.stdout == unbroken.stdout
    assert unbroken.stdout.startswith("12 ")
