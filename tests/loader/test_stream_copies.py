"""Each worker has a copy of the stream, and a resume reads one again. All must agree."""

import itertools
import random
import resource

import pytest
import torch
from jaxtyping import Float32, Int64
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from tests.samples import (
    WORKERS,
    Odometer,
    SeekingStream,
    SplitStream,
    Stream,
    Text,
    flat,
    ids,
    text,
)
from typedata import Schema, TypedataError, TypedLoader, field, typed

LASTING = [
    {},
    {"num_workers": 1, "persistent_workers": True},
    {"num_workers": 2, "persistent_workers": True},
    {"num_workers": 2, "worker_method": "thread"},
]


def take(loader, count):
    return flat(ids(itertools.islice(loader, count)))


class SplitOdometer(Odometer, splits_workers=True):
    def __iter__(self):
        info = get_worker_info()
        while (index := self.next * info.num_workers + info.id) < self.size:
            self.next += 1
            yield self.sample(index)
        self.next = 0


class StartsWhereLoaded(Stream):
    """Starts over on each iteration, from the last state that it was given."""

    start = next = 0

    def __iter__(self):
        for index in range(self.start, self.size):
            self.next = index + 1
            yield self.sample(index)

    def state_dict(self):
        return {"next": self.next}

    def load_state_dict(self, state):
        self.start = state["next"]


@pytest.mark.parametrize("workers", LASTING)
def test_after_a_break_a_stream_that_keeps_its_position_goes_on_from_the_last_batch(workers):
    loader = Odometer(21).dataloader(2, **workers)
    assert take(loader, 1) + take(loader, 3) + take(loader, 5) == list(range(18))
    assert flat(ids(loader)) == [18, 19, 20]
    assert flat(ids(loader)) == list(range(21))


@pytest.mark.parametrize("steps", [1, 3])
def test_so_does_each_part_of_one_that_splits_itself(steps):
    loader = SplitOdometer(20).dataloader(2, num_workers=2, persistent_workers=True)
    assert sorted(take(loader, steps) + flat(ids(loader))) == list(range(20))


@pytest.mark.parametrize("workers", LASTING)
@pytest.mark.parametrize("kind", [SeekingStream, StartsWhereLoaded])
def test_after_a_break_a_stream_that_starts_over_still_does(kind, workers):
    loader = kind(12).dataloader(2, **workers)
    assert take(loader, 2) == take(loader, 2) == [0, 1, 2, 3]
    assert flat(ids(loader)) == flat(ids(loader)) == list(range(12))


@pytest.mark.parametrize("workers", LASTING)
@pytest.mark.parametrize("kind", [Odometer, StartsWhereLoaded])
def test_position_0_is_the_start_in_a_used_loader_too(kind, workers):
    loader = kind(12).dataloader(2, **workers)
    start = loader.state_dict()
    take(loader, 2)
    loader.load_state_dict(loader.state_dict())
    assert take(loader, 1) == [4, 5]
    loader.load_state_dict(start)
    assert flat(ids(loader)) == list(range(12))


class Reshuffled(Stream):
    shuffles = itertools.count()

    def __init__(self, size):
        super().__init__(size)
        self.order = random.Random(next(self.shuffles)).sample(range(size), size)

    def __iter__(self):
        return map(self.sample, self.order)


def state_after(loader, steps):
    take(loader, steps)
    return loader.state_dict()


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("batching", [{}, {"bucket_by": "seq"}])
def test_a_replay_that_differs_gets_a_warning(batching, workers):
    loader = Reshuffled(40).dataloader(4, **batching, **workers)
    loader.load_state_dict(state_after(Reshuffled(40).dataloader(4, **batching), 2))
    with pytest.warns(UserWarning, match="Reshuffled was replayed .* differs from what was read"):
        next(iter(loader))


def test_a_replay_of_tensors_is_compared_by_their_values():
    class Point(Schema):
        x: Float32[Tensor, "100"]

    def make(seed):
        points = torch.rand(8, 100, generator=torch.Generator().manual_seed(seed))
        return typed(({"x": x} for x in points), Point).dataloader(2)

    running, same, other = make(0), make(0), make(1)
    next(iter(running))
    for loader in (same, other):
        loader.load_state_dict(running.state_dict())
    assert len(list(same)) == 3
    with pytest.warns(UserWarning, match="differs"):
        list(other)


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("batching", [{}, {"bucket_by": "seq"}])
@pytest.mark.filterwarnings("ignore:.*the replay differs")
def test_a_stream_that_is_now_shorter_than_the_position_is_refused(batching, workers):
    loader = Stream(5).dataloader(2, **batching, **workers)
    loader.load_state_dict(state_after(Stream(20).dataloader(2, **batching), 4))
    with pytest.raises(TypedataError, match=r"does not fit this loader: Stream .* ends"):
        list(loader)


class Denies(SplitStream, splits_workers=False):
    pass


@pytest.mark.parametrize("loader_type", [TypedLoader, DataLoader])
def test_a_stream_that_splits_itself_is_not_dealt_out_again(loader_type):
    assert flat(ids(loader_type(Denies(), num_workers=1))) == list(range(10))
    with pytest.raises(TypedataError, match=r"most of it would be lost\. Say splits_workers=True"):
        list(loader_type(Denies(), num_workers=2))


class Span(IterableDataset):
    def __init__(self):
        self.start, self.end = 0, 8

    def __iter__(self):
        return map(text, range(self.start, self.end))


def take_own_span(worker):
    info = get_worker_info()
    size = (info.dataset.end - info.dataset.start) // info.num_workers
    info.dataset.start += worker * size
    info.dataset.end = info.dataset.start + size


@pytest.mark.parametrize("loader_type", [TypedLoader, DataLoader])
@pytest.mark.parametrize("splits", [True, False])
def test_worker_init_fn_reaches_the_stream_inside_typed(splits, loader_type):
    stream = typed(Span(), Text, splits_workers=splits)
    loader = loader_type(stream, num_workers=2, worker_init_fn=take_own_span)
    assert sorted(flat(ids(loader))) == list(range(8))


class TwoPlanes(Schema, ragged="n"):
    tokens: Int64[Tensor, "n"]
    first: Float32[Tensor, "129 128"]
    second: Float32[Tensor, "129 128"]


class Tiles(Schema):
    tile: Float32[Tensor, "129 128"] = field(collate="list")


@pytest.fixture
def few_descriptors():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def plane(value):
    return torch.tensor(float(value)).expand(129, 128)


@pytest.mark.usefixtures("few_descriptors")
def test_a_window_may_hold_more_large_fields_than_there_are_descriptors():
    samples = (([i] * (1 + i % 5), plane(i), plane(-i)) for i in range(300))
    forked = {"num_workers": 1, "multiprocessing_context": "fork"}  # which inherits the limit
    loader = typed(samples, TwoPlanes).dataloader(1, bucket_by="n", **forked)
    seen = [(int(b.tokens[0, 0]), int(b.first.min()), int(b.second.max())) for b in loader]
    assert sorted(seen) == [(i, i, -i) for i in range(300)]


@pytest.mark.usefixtures("few_descriptors")
def test_so_may_one_batch():
    loader = typed(range(900), Tiles, lambda i: (plane(i),)).dataloader(300, num_workers=1)
    assert [int(tile.mean()) for batch in loader for tile in batch.tile] == list(range(900))


class Clip(Schema):
    id: int
    audio: Float32[Tensor, "channels 4"]


class Clips(Odometer):
    schema = Clip

    def sample(self, i):
        return i, torch.zeros(2 if i in self.bad else 1, 4)


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("odd", [0, 2, 7, 18])
def test_on_a_tie_the_streams_first_samples_decide_which_is_odd(odd, workers):
    loader = Clips(20, bad=[odd]).dataloader(2, on_error="skip", **workers)
    assert flat(ids(loader)) == [i for i in range(20) if i != odd]


@pytest.mark.parametrize("steps", [1, 2, 3, 4, 5])
def test_looking_at_those_does_not_move_a_checkpoint(steps):
    running, resumed = (Clips(20, bad=[0]).dataloader(2, on_error="skip") for _ in range(2))
    resumed.load_state_dict(state_after(running, steps))
    assert flat(ids(resumed)) == list(range(2 * steps, 20))
