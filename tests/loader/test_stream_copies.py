"""Each worker has a copy of the stream, and a resume reads one again. All must agree."""

import itertools
import random
import resource

import numpy as np
import pytest
import torch
from jaxtyping import Float32, Int64
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from tests.loader.test_reproducible import BySeed
from tests.loader.test_resume import saved
from tests.release.test_loader_states import STORED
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


@pytest.mark.parametrize("workers", LASTING)
def test_the_epoch_after_a_checkpoint_from_its_last_batch_is_whole_in_a_used_loader_too(workers):
    loader = Odometer(9).dataloader(2, **workers)
    state = state_after(loader, 5)
    take(loader, 1)
    loader.load_state_dict(state)
    assert [flat(ids(loader)) for _ in range(2)] == [[], list(range(9))]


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
def test_a_replay_that_differs_is_refused(batching, workers):
    loader = Reshuffled(40).dataloader(4, **batching, **workers)
    loader.load_state_dict(state_after(Reshuffled(40).dataloader(4, **batching), 2))
    with pytest.raises(TypedataError, match=r"Reshuffled was replayed .* differs .*strict=False"):
        next(iter(loader))


class Listed(Stream):
    def __init__(self, order):
        super().__init__()
        self.order = list(order)

    def __iter__(self):
        return map(self.sample, self.order)


@pytest.mark.parametrize(
    ("batch_size", "steps", "changed"),
    [(4, 20, 41), (10, 300, 2999), (1, 3000, 2000), (100, 30, 1500)],
)
def test_so_is_one_that_lacks_a_single_item(batch_size, steps, changed):
    loader = Listed(i for i in range(4000) if i != changed).dataloader(batch_size)
    loader.load_state_dict(state_after(Listed(range(4000)).dataloader(batch_size), steps))
    with pytest.raises(TypedataError, match="replay differs"):
        next(iter(loader))


def test_so_is_the_replay_of_a_checkpoint_of_format_2():
    loader = Listed(range(1, 20)).dataloader(3, num_workers=2)
    state = STORED[2]["stream"]["state"]
    loader.load_state_dict(state | {"fits": state["fits"] | {"stream": "Listed"}})
    with pytest.raises(TypedataError, match="replay differs"):
        next(iter(loader))


def test_a_stream_of_paths_may_move_to_another_folder_but_not_change_its_order():
    def loader(root, order):
        paths = (f"{root}/{i}/image.png" for i in order)
        return typed(paths, Text, lambda path: text(int(path.split("/")[-2]))).dataloader(2)

    moved, reordered = loader("/mnt/copy", range(9)), loader("/data", [0, 5, 2, 3, 4, 1])
    for each in (moved, reordered):
        each.load_state_dict(state_after(loader("/data", range(9)), 2))
    assert flat(ids(moved)) == [4, 5, 6, 7, 8]
    with pytest.raises(TypedataError, match="replay differs"):
        list(reordered)


class Augmenting(Stream):
    """Draws from a generator of its own."""

    def __init__(self, size):
        super().__init__(size)
        self.rng = np.random.default_rng()

    def sample(self, i):
        return i, [1] * self.rng.integers(1, 30)


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("batching", [{"batch_size": 4}, {"max_tokens": 60}], ids=str)
def test_without_strict_a_replay_may_differ_and_no_sample_is_lost(batching, workers):
    running, strict, lenient = (Augmenting(40).dataloader(**batching, **workers) for _ in range(3))
    head = take(running, 3)
    strict.load_state_dict(running.state_dict())
    with pytest.raises(TypedataError, match="replay differs"):
        list(strict)
    lenient.load_state_dict(running.state_dict(), strict=False)
    assert sorted(head + flat(ids(lenient))) == list(range(40))


def test_a_bucketed_stream_whose_transform_changes_sizes_resumes_with_the_rest():
    def loader():
        stream = typed(Span(60), Text, lambda row: (row["id"], [1] * random.randint(1, 30)))
        return stream.dataloader(max_tokens=60)

    running, resumed = loader(), loader()
    head = take(running, 5)
    resumed.load_state_dict(saved(running))
    assert sorted(head + flat(ids(resumed))) == list(range(60))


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
    with pytest.raises(TypedataError, match="differs"):
        list(other)


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("batching", [{}, {"bucket_by": "seq"}])
def test_a_stream_that_is_now_shorter_than_the_position_is_refused(batching, workers):
    loader = Stream(5).dataloader(2, **batching, **workers)
    loader.load_state_dict(state_after(Stream(20).dataloader(2, **batching), 4))
    with pytest.raises(TypedataError, match=r"does not fit this loader: Stream .* ends"):
        list(loader)


@pytest.mark.long
@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("kind", [SeekingStream, Odometer, StartsWhereLoaded])
def test_so_is_one_with_a_state_of_its_own_unless_it_is_just_at_its_end(kind, workers):
    for steps in (1, 4):
        state = state_after(kind(20).dataloader(2), steps)
        shorter, at_its_end = (kind(2 * steps - less).dataloader(2, **workers) for less in (1, 0))
        shorter.load_state_dict(state), at_its_end.load_state_dict(state)
        with pytest.raises(TypedataError, match=f"had given {2 * steps} samples, and now ends"):
            list(shorter)
        assert [flat(ids(at_its_end)) for _ in range(2)] == [[], list(range(2 * steps))]


@pytest.mark.parametrize("workers", LASTING)
def test_a_loaded_state_does_not_stay_in_force_for_later_epochs_or_loaders(workers):
    stream = StartsWhereLoaded(12)
    loader = stream.dataloader(2, **workers)
    loader.load_state_dict(state_after(StartsWhereLoaded(12).dataloader(2), 2))
    assert flat(ids(loader)) == list(range(4, 12))
    assert flat(ids(loader)) == flat(ids(stream.dataloader(2))) == list(range(12))


BUCKETED = [{"batch_size": 4, "bucket_by": "seq"}, {"max_tokens": 40}]


@pytest.mark.long
@pytest.mark.parametrize("workers", LASTING)
@pytest.mark.parametrize("batching", BUCKETED, ids=str)
def test_a_break_loses_nothing_of_a_bucketed_stream_that_keeps_its_position(batching, workers):
    loader = Odometer(1100).dataloader(**batching, **workers)
    taken = [
        take(loader, steps) for steps in (1, 3, len(ids(Odometer(1024).dataloader(**batching))), 2)
    ]
    assert sorted(flat([*taken, *ids(loader)])) == list(range(1100))
    assert sorted(flat(ids(loader))) == list(range(1100))


@pytest.mark.parametrize("steps", [0, 2])
@pytest.mark.parametrize("batching", [*BUCKETED, {"batch_size": 4}], ids=str)
def test_nor_does_a_checkpoint_after_that_break(batching, steps):
    running, resumed = (Odometer(100).dataloader(**batching) for _ in range(2))
    head = take(running, 3)
    running.set_epoch(1)
    head += take(running, steps)
    resumed.load_state_dict(saved(running))
    assert sorted(head + flat(ids(resumed))) == list(range(100))


class RewoundByEpoch(Odometer):
    epoch = 0

    def set_epoch(self, epoch):
        if epoch != self.epoch:
            self.epoch, self.next = epoch, 0


@pytest.mark.parametrize("workers", LASTING)
@pytest.mark.parametrize("kind", [SeekingStream, StartsWhereLoaded, RewoundByEpoch])
def test_a_bucketed_stream_that_starts_over_is_whole_after_a_break(kind, workers):
    loader = kind(40).dataloader(4, bucket_by="seq", **workers)
    take(loader, 2)
    assert sorted(flat(ids(loader))) == list(range(40))


def test_so_is_one_that_the_user_rewinds():
    stream = Odometer(2000)
    loader = stream.dataloader(4, bucket_by="seq")
    take(loader, 2)
    stream.next = 0
    assert sorted(flat(ids(loader))) == list(range(2000))


class Endless(Odometer):
    """Each pass gives the next `size` samples."""

    def __iter__(self):
        for _ in range(self.size):
            self.next += 1
            yield self.sample(self.next - 1)


class RewoundByHand(Odometer):
    def __iter__(self):
        yield from itertools.islice(super().__iter__(), self.size - self.next)


@pytest.mark.parametrize(("kind", "start"), [(Endless, 5), (RewoundByHand, 0), (SeekingStream, 0)])
def test_a_checkpoint_between_epochs_holds_the_streams_own_position(kind, start):
    running, resumed = (kind(5).dataloader(2) for _ in range(2))
    list(running)
    resumed.load_state_dict(saved(running))
    assert flat(ids(resumed)) == list(range(start, start + 5))


SHUFFLES = {
    "python": lambda count: random.sample(range(count), count),
    "numpy": lambda count: np.random.permutation(count).tolist(),
    "torch": lambda count: torch.randperm(count).tolist(),
}


def draw_from_all():
    return random.getrandbits(20) + np.random.randint(2**20) + int(torch.randint(2**20, ()))


class Shuffling(IterableDataset):
    """Draws all along, since it shuffles each ten samples."""

    def __init__(self, source="python", size=200):
        self.source, self.size = source, size

    def __iter__(self):
        for start in range(0, self.size, 10):
            yield from (text(start + i) for i in SHUFFLES[self.source](10))


def with_a_draw(row):
    return row["id"], [draw_from_all()]


@pytest.mark.long
@pytest.mark.parametrize("loader_type", [TypedLoader, DataLoader])
@pytest.mark.parametrize("transform", [None, with_a_draw])
@pytest.mark.parametrize("source", SHUFFLES)
def test_copies_shuffle_alike_and_anew_in_each_pass(source, transform, loader_type):
    stream = typed(Shuffling(source), Text, transform, splits_workers=False)
    loader = loader_type(stream, 4, num_workers=2, persistent_workers=True)
    first, second = list(loader), list(loader)
    assert sorted(flat(ids(first))) == sorted(flat(ids(second))) == list(range(200))
    assert ids(first) != ids(second)
    if transform:  # which keeps each worker's own seed
        assert len({int(draw) for batch in first for draw in batch.tokens}) > 195


@pytest.mark.parametrize("transform", [None, with_a_draw])
def test_such_a_stream_is_the_same_for_any_workers_and_resumes(transform):
    def loader(workers, **options):
        stream = typed(Shuffling(), Text, transform, splits_workers=False)
        return stream.dataloader(4, num_workers=workers, **options)

    assert ids(loader(0, seed=1)) == ids(loader(2, seed=1)) != ids(loader(0, seed=2))
    for first, second in ((0, 2), (2, 0)):
        running, resumed = loader(first), loader(second)
        batches = iter(running)
        take(batches, 30)
        resumed.load_state_dict(saved(running))
        assert ids(resumed) == ids(batches)


def test_one_with_a_state_of_its_own_shuffles_alike_when_it_resumes():
    class ShufflingSeeker(SeekingStream):
        def __iter__(self):
            order = random.sample(range(self.size), self.size)
            return (text(order[row["id"]]) for row in super().__iter__())

    running = ShufflingSeeker(20).dataloader(2, num_workers=2, persistent_workers=True)
    resumed = ShufflingSeeker(20).dataloader(2)
    take(running, 1)  # after which its workers find out whether it keeps its position
    head = take(running, 3)
    resumed.load_state_dict(saved(running))
    assert sorted(head + flat(ids(resumed))) == list(range(20))


def test_without_workers_its_order_follows_from_the_programs_generators():
    def order():
        return ids(typed(Shuffling(), Text, splits_workers=False).dataloader(4))

    random.seed(0)
    first, second = order(), order()
    random.seed(0)
    assert order() == first != second


def test_a_transform_with_its_own_generator_inside_a_stream_draws_alike_in_all_copies():
    class Inside(Stream):
        def sample(self, i):
            return i, [int(1000 * self.augment(i)[1][0])]

    stream = Inside(40)
    stream.augment = BySeed(0)
    loader = stream.dataloader(4, num_workers=2, multiprocessing_context="fork")
    assert flat(ids(loader)) == list(range(40))


class Unlike(Stream):
    """Each worker's copy has its own idea of the stream."""

    def __init__(self, how):
        super().__init__()
        self.how = how

    def __iter__(self):
        worker, order = get_worker_info().id, list(range(2000))
        if self.how == "order":
            random.Random(worker).shuffle(order)
        elif self.how == "a late gap":
            del order[1500 : 1500 + worker]
        else:
            del order[1990 + 9 * (worker == int(self.how)) :]
        return map(self.sample, order)


@pytest.mark.parametrize("how", ["order", "a late gap", "0", "1"])
def test_copies_that_differ_are_refused(how):
    with pytest.raises(TypedataError, match="Unlike is dealt out among workers, and its copies"):
        list(Unlike(how).dataloader(8, num_workers=2))


class Claims(Stream, splits_workers=True):
    pass


@pytest.mark.parametrize("size", [5, 100])
def test_a_stream_that_only_says_that_it_splits_itself_is_refused(size):
    with pytest.raises(TypedataError, match=r"same items on several workers.*splits_workers=False"):
        list(Claims(size).dataloader(4, num_workers=2))


@pytest.mark.parametrize(
    "stream", [Unlike("order"), Unlike("a late gap"), Claims(5), Claims(100)], ids=type
)
def test_a_stock_loaders_workers_refuse_both_too(stream):
    batches = iter(DataLoader(stream, 8, num_workers=2))
    with pytest.raises(TypedataError, match="splits_workers="):
        list(batches)
    batches._shutdown_workers()  # the collector would take ten seconds to do it


class Opaque:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value


def deep_in_an_array(i):
    pixels = np.zeros(1000, np.int64)
    pixels[7] = i
    return pixels


ALIKE_AT_A_GLANCE = {
    "one value": (lambda i: 0, lambda item: 0),
    "an array": (lambda i: (i // 2, deep_in_an_array(i)), lambda item: int(item[1][7])),
    "an object": (lambda i: (i // 2, Opaque(i)), lambda item: item[1].value),
    "a path": (lambda i: f"/part{i % 2}/{i // 2}", lambda path: 2 * int(path[7:]) + int(path[5])),
}


@pytest.mark.parametrize("name", ALIKE_AT_A_GLANCE)
def test_parts_that_only_look_alike_are_not_refused(name):
    make, number_of = ALIKE_AT_A_GLANCE[name]

    class Split(IterableDataset):
        def __iter__(self):
            return map(make, range(get_worker_info().id, 80, 2))

    stream = typed(Split(), Text, lambda item: text(number_of(item)), splits_workers=True)
    arrived = sorted(flat(ids(stream.dataloader(8, num_workers=2))))
    assert arrived == [number_of(make(i)) for i in range(80)]


class Denies(SplitStream, splits_workers=False):
    pass


@pytest.mark.parametrize("loader_type", [TypedLoader, DataLoader])
def test_a_stream_that_splits_itself_is_not_dealt_out_again(loader_type):
    assert flat(ids(loader_type(Denies(), num_workers=1))) == list(range(10))
    with pytest.raises(TypedataError, match=r"most of it would be lost\. Say splits_workers=True"):
        list(loader_type(Denies(), num_workers=2))


class Span(IterableDataset):
    def __init__(self, end=8):
        self.start, self.end = 0, end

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
