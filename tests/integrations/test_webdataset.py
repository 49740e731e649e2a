import itertools
import shutil

import pytest
import webdataset as wds
from torch.utils.data import DataLoader

from tests.samples import Text, flat, ids, text
from typedata import TypedataError, TypedLoader, typed
from typedata._datasets.streams.webdataset import splitting

# It leaves each shard's file to the garbage collector.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


@pytest.fixture
def shards(tmp_path):
    paths = [str(tmp_path / f"{number}.tar") for number in range(4)]
    for number, path in enumerate(paths):
        with open(path, "wb") as file, wds.TarWriter(file) as writer:
            for index in range(3 * number, 3 * number + 3):
                writer.write({"__key__": str(index), "txt": str(index)})
    return paths


def decode(item):
    return text(int(item["txt"]))


def stream(shards, splits_workers, **options):
    source = wds.WebDataset(shards, shardshuffle=False, **options)
    return typed(source, Text, decode, splits_workers=splits_workers)


@pytest.mark.long
@pytest.mark.parametrize("loader_type", [TypedLoader, DataLoader])
def test_two_workers_give_each_sample_once_or_are_refused(shards, loader_type):
    def samples(data, workers=2):
        return sorted(flat(ids(loader_type(data, 2, num_workers=workers))))

    assert samples(stream(shards, True)) == list(range(12))
    assert samples(stream(shards, False, workersplitter=None)) == list(range(12))
    assert samples(stream(shards, False), workers=1) == list(range(12))
    with pytest.raises(TypedataError, match=r"WebDataset .* Say splits_workers=True"):
        samples(stream(shards, False))


def test_its_stages_tell_what_it_splits(shards):
    by_node = wds.WebDataset(shards, shardshuffle=False, nodesplitter=wds.split_by_node)
    assert splitting(by_node.shuffle(4)) == {"splits_workers": True, "splits_ranks": True}
    assert not splitting(wds.WebDataset(shards, shardshuffle=False))["splits_ranks"]


def plain(shards, **options):
    return wds.WebDataset(shards, shardshuffle=False, **options)


NESTED = {
    "in a pipeline": lambda shards: wds.DataPipeline(plain(shards), wds.shuffle(4)),
    "in two": lambda shards: wds.DataPipeline(wds.DataPipeline(plain(shards))),
    "in a mix": lambda shards: wds.RoundRobin([plain(shards[:2]), plain(shards[2:])], longest=True),
}


@pytest.mark.long
@pytest.mark.parametrize("name", NESTED)
def test_one_inside_another_stream_is_not_dealt_out_again(shards, name):
    loader = typed(NESTED[name](shards), Text, decode).dataloader(num_workers=2)
    assert sorted(flat(ids(loader))) == list(range(12))
    with pytest.raises(TypedataError, match="Say splits_workers=True"):
        typed(NESTED[name](shards), Text, decode, splits_workers=False).dataloader(num_workers=2)


def test_one_without_a_splitter_is_dealt_out_although_it_shuffles(shards):
    source = plain(shards, workersplitter=None).shuffle(8)
    loader = typed(source, Text, decode).dataloader(2, num_workers=2)
    assert sorted(flat(ids(loader))) == list(range(12))
    with pytest.raises(TypedataError, match="same items on several workers"):
        list(typed(source, Text, decode, splits_workers=True).dataloader(2, num_workers=2))


SHUFFLED = {
    "by the clock": lambda shards: plain(shards).shuffle(8),
    "by a count of epochs": lambda shards: plain(shards).compose(wds.detshuffle(8)),
}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", SHUFFLED)
def test_a_shuffled_one_has_a_new_order_in_each_pass_and_resumes_elsewhere(
    shards, name, workers, tmp_path
):
    def loader(paths):
        return typed(SHUFFLED[name](paths), Text, decode).dataloader(2, num_workers=workers)

    (tmp_path / "moved").mkdir()
    running, resumed = loader(shards), loader([shutil.copy(s, tmp_path / "moved") for s in shards])
    first, batches = ids(running), iter(running)
    head = ids(itertools.islice(batches, 3))
    resumed.load_state_dict(running.state_dict())
    rest = ids(batches)
    assert head + rest != first
    assert ids(resumed) == rest
