"""Hugging Face's streams and WebDatasets on two real ranks. LitData's are in `tests/vision`."""

import datasets
import pytest
import webdataset as wds
from datasets.distributed import split_dataset_by_node

from tests.integrations.test_webdataset import decode
from tests.ranks import join, on_two_ranks
from tests.samples import Text, text
from tests.streaming import assert_once_anew_and_exact, epochs_and_resumes
from typedata import typed

pytestmark = pytest.mark.slow
SHARDS, SAMPLES = 8, 64


def hugging_face(rank=None):
    table = datasets.Dataset.from_list(list(map(text, range(SAMPLES))))
    stream = table.to_iterable_dataset(SHARDS).shuffle(seed=0, buffer_size=6)
    return typed(stream if rank is None else split_dataset_by_node(stream, rank, 2), Text)


def web(folder, **options):
    shards = [f"{folder}/{number}.tar" for number in range(SHARDS)]
    return typed(wds.WebDataset(shards, **options).shuffle(6), Text, decode)


STREAMS = {
    "Hugging Face, dealt out": lambda rank, folder: hugging_face(),
    "Hugging Face, split by node": lambda rank, folder: hugging_face(rank),
    "WebDataset, dealt out": lambda rank, folder: web(
        folder, shardshuffle=False, nodesplitter=None
    ),
    "WebDataset, split by node": lambda rank, folder: web(
        folder, shardshuffle=SHARDS, seed=0, nodesplitter=wds.split_by_node
    ),
}


def read_all(folder):
    rank = join()
    return {n: epochs_and_resumes(lambda m=make: m(rank, folder)) for n, make in STREAMS.items()}


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    for number in range(SHARDS):
        with open(folder / f"{number}.tar", "wb") as file, wds.TarWriter(file) as writer:
            for index in range(number, SAMPLES, SHARDS):
                writer.write({"__key__": str(index), "txt": str(index)})
    return on_two_ranks(read_all, folder)


@pytest.mark.parametrize("name", STREAMS)
def test_each_sample_comes_once_in_a_new_order_and_resumes_exactly(ranks, name):
    assert_once_anew_and_exact([rank[name] for rank in ranks], SAMPLES)
