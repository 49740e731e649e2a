"""A `datasets` stream gives what it gives in a stock loader, and resumes as an unbroken run."""

import itertools
import shutil

import datasets
import pytest
from torch.utils.data import DataLoader

from tests.loader.test_resume import saved
from tests.samples import Stream, Text, flat, ids, text
from typedata import TypedataError, typed

SIZE = 48


def table(start=0):
    return datasets.Dataset.from_list([text(start + i) for i in range(SIZE)])


def plain(start=0):
    return table(start).to_iterable_dataset(4)


def rows_of(shards):
    for shard in shards:
        yield from map(text, range(12 * shard, 12 * shard + 12))


def generated():
    return datasets.IterableDataset.from_generator(rows_of, gen_kwargs={"shards": [0, 1, 2, 3]})


def shuffled():
    return plain().shuffle(seed=0, buffer_size=10)


def same(rows):
    return rows


STREAMS = {
    "plain": plain,
    "generated": generated,
    "shuffled": shuffled,
    "shuffled, then mapped": lambda: generated().shuffle(seed=0, buffer_size=7).map(same),
    "mapped in batches": lambda: plain().map(same, batched=True, batch_size=5),
    "mapped as tables": lambda: (
        plain().with_format("arrow").map(same, batched=True, batch_size=5).with_format(None)
    ),
    "filtered": lambda: plain().filter(lambda row: row["id"] % 3).with_format("torch"),
    "a part": lambda: generated().skip(5).take(30).select_columns(["id", "tokens"]),
    "repeated": lambda: plain().repeat(2),
    "concatenated": lambda: datasets.concatenate_datasets([plain(), plain(100)]),
    "interleaved": lambda: datasets.interleave_datasets([plain(), plain(100)]),
    "mixed": lambda: datasets.interleave_datasets([plain(), plain(100)], [0.3, 0.7], seed=0),
    "mixed, one shuffled": lambda: datasets.interleave_datasets([shuffled(), plain(100)]),
}


def assert_resumes(make, every, **options):
    """From checkpoints in the second epoch, to the end of the third."""
    running = typed(make(), Text).dataloader(3, **options)
    list(running)
    states, batches = [], []
    for batch in running:
        states.append(saved(running))
        batches.append(batch.id.tolist())
    following = ids(running)
    for step in [*range(0, len(states), every), len(states) - 1]:
        resumed = typed(make(), Text).dataloader(3, **options)
        resumed.load_state_dict(states[step])
        assert ids(resumed) == batches[step + 1 :]
    assert ids(resumed) == following


@pytest.mark.long
@pytest.mark.parametrize("name", STREAMS)
def test_it_resumes_as_the_unbroken_run(name):
    assert_resumes(STREAMS[name], 5)


@pytest.mark.long
@pytest.mark.parametrize("name", ["plain", "shuffled"])
def test_so_it_does_with_workers(name):
    assert_resumes(STREAMS[name], 9, num_workers=2, multiprocessing_context="fork")


def test_one_without_a_shuffle_buffer_is_not_read_again():
    read = []

    def loader():
        return typed(generated().map(lambda row: read.append(row["id"]) or row), Text).dataloader(4)

    running, resumed = loader(), loader()
    list(itertools.islice(running, 7))
    resumed.load_state_dict(saved(running))
    read.clear()
    assert flat(ids(resumed)) == read == list(range(28, SIZE))


def test_a_stream_of_the_users_that_passes_on_a_shuffled_ones_state_is_replayed():
    class Delegating(Stream):
        def __init__(self):
            self.inner = shuffled()

        def __iter__(self):
            return iter(self.inner)

        def state_dict(self):
            return self.inner.state_dict()

        def load_state_dict(self, state):
            self.inner.load_state_dict(state)

    running, resumed = Delegating().dataloader(3), Delegating().dataloader(3)
    batches = iter(running)
    next(batches)
    resumed.load_state_dict(saved(running))
    assert ids(resumed) == ids(batches)


def stock(stream, **options):
    return [int(row["id"]) for row in DataLoader(stream, None, **options)]


def ours(loader):
    return flat(ids(loader))


@pytest.mark.long
@pytest.mark.parametrize("workers", [{}, {"num_workers": 2, "persistent_workers": True}], ids=str)
def test_only_a_stream_that_shuffles_has_another_order_in_each_pass(workers):
    loader = typed(plain(), Text).dataloader(**workers)
    assert ours(loader) == ours(loader) == stock(plain(), **workers)
    stream, loader = shuffled(), typed(shuffled(), Text).dataloader(**workers)
    for epoch in range(2):
        stream.set_epoch(epoch)
        assert ours(loader) == stock(stream, **workers)


@pytest.mark.parametrize("make", [plain, shuffled])
def test_a_resume_leaves_nothing_behind_in_the_stream(make):
    running, stream = typed(make(), Text).dataloader(), make()
    list(itertools.islice(running, 20))
    resumed = typed(stream, Text).dataloader()
    resumed.load_state_dict(saved(running))
    assert ours(resumed) == stock(make())[20:]
    list(resumed)
    assert ours(typed(stream, Text).dataloader()) == stock(stream) == stock(make())


@pytest.mark.parametrize("make", [plain, shuffled])
@pytest.mark.parametrize("on_the_wrapper", [False, True])
def test_the_users_own_epoch_counts(make, on_the_wrapper):
    stream, due = make(), make()
    due.set_epoch(3)
    stream.set_epoch(3)  # before it is wrapped, too
    wrapped = typed(stream, Text)
    loader = wrapped.dataloader()
    assert ours(loader) == stock(due) != stock(make())
    for epoch in (3, 1, 0):
        due.set_epoch(epoch), (wrapped if on_the_wrapper else stream).set_epoch(epoch)
        assert ours(loader) == stock(due)


def test_its_files_may_move_but_other_shards_are_refused(tmp_path):
    def loader(folder):
        files = sorted(map(str, (tmp_path / folder).iterdir()))
        stream = datasets.IterableDataset.from_parquet(files)
        return typed(stream, Text).dataloader(4)

    for folder, start in (("first", 0), ("other", 100)):
        (tmp_path / folder).mkdir()
        for shard in range(2):
            table(start).shard(2, shard).to_parquet(tmp_path / folder / f"{shard}.parquet")
    shutil.copytree(tmp_path / "first", tmp_path / "moved")
    running, moved = loader("first"), loader("moved")
    list(itertools.islice(running, 7))
    moved.load_state_dict(saved(running))
    assert ours(moved) == list(range(28, SIZE))
    for other in (loader("other"), typed(plain(), Text).dataloader(4)):
        with pytest.raises(TypedataError, match="other data"):
            other.load_state_dict(saved(running))


def test_it_need_not_say_who_splits_it():
    from datasets.distributed import split_dataset_by_node

    whole, part = typed(plain(), Text), typed(split_dataset_by_node(plain(), 0, 2), Text)
    assert sorted(ours(whole.dataloader(num_workers=2))) == list(range(SIZE))
    assert (whole.splits_ranks, part.splits_ranks) == (False, True)
    with pytest.raises(TypedataError, match="splits itself"):
        typed(plain(), Text, splits_workers=False)
