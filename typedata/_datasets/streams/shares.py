"""The items of a stream that one worker of one rank keeps, under a loader that is not ours.

As in a `TypedLoader`, copies that we deal from draw alike and must yield the same items, and the
parts of a stream that splits itself must not.
"""

import multiprocessing
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, count, islice
from multiprocessing.context import get_spawning_popen
from typing import Any, NamedTuple, Self, TypeVar

from torch.utils.data import get_worker_info

from typedata._datasets.streams.checksums import (
    FIRST_ITEMS,
    FirstItems,
    RunningChecksum,
    copies_differ,
    parts_are_copies,
)
from typedata._datasets.streams.randomness import StreamRandomness
from typedata._datasets.transform_seeds import seed_alike
from typedata._workers import accelerate
from typedata._workers.ranks import ALONE, Share
from typedata._workers.seeds import generators_of, mix

T = TypeVar("T")

COMPARISONS, MOST_WORKERS = 3, 64
"""The size of a `WorkerBoard`: the comparisons in a pass, and the workers that it can hold."""
COMPARED_AGAIN_AFTER = 1024
"""The items between the first two comparisons of copies. The third is at their end."""

Checked = Callable[[object, int], object]
"""A function from an item and its position to a checked sample."""


def own_share(stream: Any, rank: Share, dealt_to: Share, checked: Checked) -> Iterator[object]:
    """The checked samples that this worker of this rank keeps.

    `rank` and `dealt_to` are the rank and the worker, as far as we deal to them.
    """
    worker, items = _this_worker(stream), stream._raw_items(0)
    share = Share(rank.number + dealt_to.number * rank.count, rank.count * dealt_to.count)
    if worker.place.count > dealt_to.count:
        items = _refusing_equal_parts(items, worker)
    if share.count == 1:
        return map(checked, items, count())
    seed = mix(worker.this_pass, stream._typedata_epoch.place().number)
    if rank.count > 1 or accelerate.deals_batches():  # ranks have only the epoch in common
        seed = mix(*stream._typedata_epoch.get(), worker.place.number * (dealt_to.count == 1))
    seed_alike(stream._iterated(), seed)
    start = _Position()
    samples = _samples(items, share, checked, seed, worker if dealt_to.count > 1 else None, start)
    return _ResumableShare(samples, start) if hasattr(stream, "state_dict") else samples


class WorkerBoard:
    """Shared memory in which a stock loader's workers post checksums, to compare them."""

    def __init__(self, slots: Any = None) -> None:
        if slots is None:
            slots = multiprocessing.RawArray("q", COMPARISONS * MOST_WORKERS * 2)
        self._slots = slots
        self.iterations = 0
        """How many iterations this worker has begun. Persistent workers count them alike."""

    def __reduce__(self) -> tuple[object, ...]:
        """Share the board with a spawned worker. Any other copy has a board of its own."""
        return WorkerBoard, (self._slots,) if get_spawning_popen() else ()

    def post(self, comparison: int, this_pass: int, worker: Share, value: int) -> list[int]:
        """Post a value.

        The worker that posts last gets all workers' values, and the others none.
        """
        if worker.count > MOST_WORKERS:
            return []
        start = comparison * MOST_WORKERS * 2
        end, own = start + 2 * worker.count, start + 2 * worker.number
        self._slots[own : own + 2] = value, this_pass
        posted = self._slots[start:end]
        if set(posted[1::2]) != {this_pass}:
            return []
        self._slots[start + 1 : end : 2] = [0] * worker.count  # a later pass may have the same seed
        return posted[::2]


class _StockWorker(NamedTuple):
    """A worker of a stock loader, in one pass."""

    stream: Any
    place: Share
    this_pass: int

    def post(self, comparison: int, value: int) -> list[int]:
        return self.stream._typedata_board.post(comparison, self.this_pass, self.place, value)


def _this_worker(stream: Any) -> _StockWorker:
    info, epoch, board = get_worker_info(), stream._typedata_epoch.get(), stream._typedata_board
    if info is None:
        return _StockWorker(stream, ALONE, mix(*epoch))
    board.iterations += 1
    this_pass = mix(*epoch, info.seed - info.id, board.iterations)
    return _StockWorker(stream, Share(info.id, info.num_workers), this_pass)


def _calling(function: Callable[[], None]) -> Iterator[Any]:
    """An empty iterator that, in a chain, calls `function` when the items before it are over."""
    function()
    yield from ()


def _refusing_equal_parts(items: Iterator[object], worker: _StockWorker) -> Iterator[object]:
    first_items = FirstItems()

    def compare() -> None:
        own = first_items.checksum()
        posted = worker.post(0, -1 - worker.place.number if own is None else own)
        if len(set(posted)) < len(posted):
            raise parts_are_copies(worker.stream._typedata_name, "workers")

    return chain(islice(first_items.passing(items), FIRST_ITEMS), _calling(compare), items)


def _requiring_equal_copies(
    items: Iterator[object], worker: _StockWorker
) -> Iterator[tuple[object, int]]:
    """Each item with its position. Raises if another worker's copy yields other items."""
    checksum, positions = RunningChecksum(0, FIRST_ITEMS, has_state=False), count()
    numbered = zip(checksum.passing(items, 0), positions, strict=False)

    def compare(comparison: int, length: int = 0) -> None:
        if len(set(worker.post(comparison, mix(checksum.value, length)))) > 1:
            raise copies_differ(worker.stream._typedata_name, "workers")

    return chain(
        islice(numbered, FIRST_ITEMS),
        _calling(lambda: compare(0)),
        islice(numbered, COMPARED_AGAIN_AFTER),
        _calling(lambda: compare(1)),
        numbered,
        _calling(lambda: compare(2, next(positions))),
    )


@dataclass
class _Position:
    next_item: int = 0


def _samples(
    items: Iterator[object],
    share: Share,
    checked: Checked,
    seed: int,
    worker: _StockWorker | None,
    position: _Position,
) -> Iterator[object]:
    """The checked samples of our share.

    `worker` is given if the other workers have copies of the same items.
    """
    start = position.next_item
    numbered: Iterator[tuple[object, int]] = zip(items, count(start))
    if worker is not None and not start:  # else each copy goes on from another item
        numbered = _requiring_equal_copies(items, worker)
    ours = islice(numbered, (share.number - start) % share.count, None, share.count)
    for item, number in _drawing_alike(ours, seed):
        position.next_item = number + 1
        yield checked(item, number)


class _ResumableShare:
    """An iterator over our share that has a `state_dict`.

    torchdata's `StatefulDataLoader` restores its position beside the stream's own state.
    """

    def __init__(self, samples: Iterator[object], position: _Position) -> None:
        self._samples, self._position = samples, position

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> object:
        return next(self._samples)

    def state_dict(self) -> dict[str, int]:
        return {"position": self._position.next_item}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self._position.next_item = state["position"]


def _drawing_alike(items: Iterator[T], seed: int) -> Iterator[T]:
    randomness = StreamRandomness([seed] * len(generators_of(None)), has_copies=True)
    for read in count(1):
        if not randomness.is_needed:
            break
        with randomness:
            one = list(islice(items, 1))
        if not one:
            return
        randomness.settle(read, ended=False)
        yield one.pop()
    yield from items
