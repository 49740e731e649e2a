import pytest
import webdataset as wds
from torch.utils.data import DataLoader

from tests.samples import Text, flat, ids, text
from typedata import TypedataError, TypedLoader, typed
from typedata._integrations.webdataset import splitting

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
