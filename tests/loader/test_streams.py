import numpy as np
import pytest
from torch.utils.data import DataLoader

from tests.samples import WORKERS, SplitStream, Stream, Text, flat, ids, length_of, text
from typedata import SampleError, TypedataError, TypedIterableDataset, TypedLoader, typed


@pytest.mark.parametrize("workers", WORKERS)
def test_batches_do_not_depend_on_the_workers(workers):
    loader = Stream(8).dataloader(3, **workers)
    assert ids(loader) == ids(loader) == [[0, 1, 2], [3, 4, 5], [6, 7]]
    assert ids(Stream(8).dataloader(3, drop_last=True, **workers)) == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize("loader_type", [TypedLoader, DataLoader])
@pytest.mark.parametrize("stream", [Stream(9), SplitStream(9)], ids=["dealt", "splits itself"])
def test_each_value_arrives_once_from_two_workers(stream, loader_type):
    loader = loader_type(stream, batch_size=2, num_workers=2, persistent_workers=True)
    next(iter(loader))
    assert sorted(flat(ids(loader))) == list(range(9))


def test_several_workers_need_to_be_told_who_splits():
    stream = typed(iter([text(0)]), Text)
    with pytest.raises(TypedataError, match="splits_workers=True"):
        stream.dataloader(num_workers=2)
    with pytest.raises(TypedataError, match="splits_workers=True"):
        list(DataLoader(stream, num_workers=2))
    with pytest.raises(TypedataError, match="threads do not have"):
        SplitStream().dataloader(num_workers=2, worker_method="thread")


def test_errors_name_the_place_in_the_stream():
    for read in (list, lambda stream: list(stream.dataloader(2, num_workers=2))):
        with pytest.raises(SampleError, match=r"^Stream\[5\] does not match Text") as caught:
            read(Stream(bad=[5]))
        assert caught.value.index == 5
    with pytest.raises(SampleError, match=r"SplitStream\[2\] \(in the part of worker 1\)"):
        list(SplitStream(bad=[5]).dataloader(2, num_workers=2))


def test_a_stream_that_raises_cannot_be_skipped_over():
    class Breaks(Stream):
        def __iter__(self):
            yield from super().__iter__()
            raise OSError("connection reset")

    with pytest.raises(SampleError, match=r"(?s)Breaks\[3\] could not be read.*connection reset"):
        list(Breaks(3).dataloader(on_error="skip"))


@pytest.mark.parametrize("workers", WORKERS)
def test_skip_and_replace(workers):
    loader = Stream(8, bad=[1, 4, 5]).dataloader(2, on_error="skip", **workers)
    assert ids(loader) == [[0], [2, 3], [6, 7]]
    assert [error.index for error in loader.errors] == [1, 4, 5]
    loader = Stream(8, bad=[1, 4, 5]).dataloader(2, on_error="replace", **workers)
    assert ids(loader) == [[0, 0], [2, 3], [6, 7]]
    assert (loader.stats.replaced, loader.stats.skipped) == (1, 2)


def test_a_transform_runs_before_the_check_and_its_errors_can_be_skipped():
    class Numbers:
        def __iter__(self):
            return iter([2, 0, 1])

    loader = typed(Numbers(), Text, lambda n: text(2 // n)).dataloader(3, on_error="skip")
    assert ids(loader) == [[1, 2]]
    assert "Numbers[1] could not be read\n  ZeroDivisionError" in str(loader.errors[0])


def test_a_spent_iterator_is_an_error_not_an_empty_epoch():
    stream = typed(map(text, range(3)), Text)
    assert [sample.id for sample in stream] == [0, 1, 2]
    with pytest.raises(SampleError, match="one epoch only"):
        list(stream)


@pytest.mark.parametrize("size", [{"batch_size": 16, "bucket_by": "seq"}, {"max_tokens": 64}])
def test_bucketing_works_on_a_window(size):
    loader = Stream(2500).dataloader(seed=0, **size)
    batches = ids(loader)
    assert sorted(flat(batches)) == list(range(2500))
    assert loader.stats.padding_share < 0.1
    assert max(flat(batches[:20])) < 1024
    assert batches == ids(Stream(2500).dataloader(seed=0, num_workers=2, **size))
    if "max_tokens" in size:
        assert max(len(batch) * max(map(length_of, batch)) for batch in batches) <= 64


def test_a_streamed_sample_larger_than_the_budget_is_named():
    with pytest.raises(SampleError, match=r"(?s)Stream\[3\].*max_tokens=10 elements, got 11"):
        list(Stream().dataloader(max_tokens=10))


def test_len_is_exact_or_absent():
    class Sized(Stream):
        def __len__(self):
            return self.size

    assert len(Sized(7).dataloader(2, num_workers=2)) == 4
    for loader in (Stream().dataloader(), Sized().dataloader(max_tokens=20)):
        with pytest.raises(TypeError):
            len(loader)


def test_epochs_reach_a_stream_in_persistent_workers():
    class Told(TypedIterableDataset[Text], splits_workers=False):
        def set_epoch(self, epoch):
            self.epoch = epoch

        def __iter__(self):
            return (text(self.epoch) for _ in range(2))

    loader = Told().dataloader(num_workers=2, persistent_workers=True)
    assert [flat(ids(loader)) for _ in range(3)] == [[0, 0], [1, 1], [2, 2]]


@pytest.mark.parametrize("loader_type", [TypedLoader, DataLoader])
@pytest.mark.parametrize("where", ["stream", "transform"])
def test_a_buffer_that_is_filled_for_every_sample_gives_each_its_own_values(where, loader_type):
    buffer = np.zeros(1, np.int64)

    def fill(i):
        buffer[:] = i
        return {"id": i, "tokens": buffer}

    if where == "stream":
        stream = typed(map(fill, range(100)), Text)
    else:
        stream = typed(iter(range(100)), Text, fill)
    assert [int(each) for batch in loader_type(stream, 8) for each in batch.tokens] == [*range(100)]
