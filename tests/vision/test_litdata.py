"""LitData's streams. They are tested here because LitData needs torchvision."""

import itertools
import shutil

import litdata
import pytest
import torch.distributed as dist
from litdata.streaming import Cache
from torch.utils.data import DataLoader

from tests.loader.test_resume import interrupted
from tests.ranks import join, on_two_ranks
from tests.samples import Text, flat, ids, text
from tests.streaming import assert_once_anew_and_exact, epochs_and_resumes
from typedata import TypedataError, check, typed

SAMPLES = 60


def write(folder, numbers):
    folder.mkdir()
    cache = Cache(str(folder), chunk_size=7)
    for index, number in enumerate(numbers):
        cache[index] = number
    cache.done()
    cache.merge()
    return str(folder)


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path / "chunks", range(SAMPLES))


def stream(folder, **options):
    return typed(litdata.StreamingDataset(folder, shuffle=True, **options), Text, text)


def test_its_epochs_are_those_of_its_own_loader(folder):
    theirs = litdata.StreamingDataLoader(litdata.StreamingDataset(folder, shuffle=True))
    ours = stream(folder).dataloader(4)
    epochs = [flat(ids(ours)) for _ in range(2)]
    assert epochs == [list(map(int, theirs)) for _ in range(2)]
    ours.set_epoch(0)
    assert flat(ids(ours)) == epochs[0] != epochs[1]


@pytest.mark.long
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("options", [{"batch_size": 7}, {"max_tokens": 50, "seed": 0}], ids=str)
def test_it_resumes_at_any_step(folder, workers, options):
    def loader():
        return stream(folder).dataloader(num_workers=workers, **options)

    unbroken = loader()
    whole, following = ids(unbroken), ids(unbroken)
    assert sorted(flat(whole)) == list(range(SAMPLES))
    for steps in (1, 4, len(whole) - 1, len(whole)):
        head, state = interrupted(loader(), steps)
        resumed = loader()
        resumed.load_state_dict(state)
        assert [head + ids(resumed), ids(resumed)] == [whole, following]


def test_what_was_seen_is_not_read_again_also_after_a_second_resume(folder, tmp_path):
    def loader(path):
        source = litdata.StreamingDataset(path, transform=lambda n: reads.append(n) or n)
        return typed(source, Text, text).dataloader(5)

    reads, seen, state = [], [], None
    for path in (folder, str(shutil.copytree(folder, tmp_path / "moved")), folder):
        running = loader(path)
        if state:
            running.load_state_dict(state)
        reads.clear()
        head, state = interrupted(running, 3)
        assert min(reads) == len(seen)
        seen += flat(head)
    assert seen == list(range(45))


def test_other_data_and_another_order_are_refused(folder, tmp_path):
    _, state = interrupted(stream(folder).dataloader(4), 2)
    with pytest.raises(TypedataError, match="saved with other data"):
        stream(write(tmp_path / "other", range(61))).dataloader(4).load_state_dict(state)
    loader = stream(folder, seed=1).dataloader(4)
    loader.load_state_dict(state)
    with pytest.raises(TypedataError, match="LitData now gives this worker other samples"):
        next(iter(loader))


def test_a_state_of_its_own_loader_is_refused(folder):
    source = litdata.StreamingDataset(folder)
    source.load_state_dict(source.state_dict(8, 1, 4))
    with pytest.raises(TypedataError, match="has loaded a state of its own"):
        next(iter(typed(source, Text, text).dataloader(4)))


def test_combined_streams_resume_by_a_replay(folder, tmp_path):
    folders = folder, write(tmp_path / "more", range(SAMPLES, 80))

    def loader():
        parts = [litdata.StreamingDataset(each, shuffle=True) for each in folders]
        return typed(litdata.CombinedStreamingDataset(parts), Text, text).dataloader(4)

    running, resumed = loader(), loader()
    first, batches = ids(running), iter(running)
    head = ids(itertools.islice(batches, 3))
    resumed.load_state_dict(running.state_dict())
    second = head + ids(resumed)
    assert first != second == head + ids(batches)
    assert sorted(flat(second)) == list(range(80))


@pytest.mark.long
def test_other_readers_get_each_sample_once(folder):
    assert check(stream(folder), workers=2).samples == SAMPLES
    assert sorted(flat(ids(DataLoader(stream(folder), 4, num_workers=2)))) == list(range(SAMPLES))
    with pytest.raises(TypedataError, match="Say splits_workers=True"):
        source = litdata.StreamingDataset(folder)
        typed(source, Text, text, splits_workers=False).dataloader(num_workers=2)


def on_a_rank(folder):
    made_early = stream(folder)
    rank = join()
    own_group = [dist.new_group([each]) for each in range(2)][rank]
    return epochs_and_resumes(lambda: stream(folder)) | {
        "early": flat(ids(made_early.dataloader(3))),
        "alone": flat(ids(stream(folder).dataloader(3, distributed=own_group))),
    }


@pytest.mark.long
def test_two_real_ranks(folder):
    first, second = ranks = on_two_ranks(on_a_rank, folder)
    assert_once_anew_and_exact(ranks, SAMPLES)
    assert sorted(first["early"] + second["early"]) == list(range(SAMPLES))
    assert first["alone"] == second["alone"] and len(first["alone"]) == SAMPLES
