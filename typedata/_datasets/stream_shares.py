"""The items of a stream that one worker of one rank keeps, under a loader that is not ours.

As in a `TypedLoader`, copies that we deal from draw alike and must yield the same items, and the
parts of a stream that splits itself must not.
"""

from collections.abc import Callable, Iterator
from itertools import chain, islice, starmap
from typing import Any, Self

from torch.utils.data import get_worker_info

from typedata._integrations import accelerate
from typedata._loader.ranks import ALONE, Share
from typedata._loader.seeds import generators_of, mix
from typedata._loader.stream_checksums import FIRST_ITEMS, FirstItems, RunningChecksum
from typedata._loader.stream_proofs import copies_differ, parts_are_copies
from typedata._loader.stream_randomness import StreamRandomness
from typedata._loader.transform_seeds import seed_alike

COMPARED_AT = (FIRST_ITEMS, 1024)
"""Copies are compared after so many items, and at their end."""

Checked = Callable[[int, object], object]


def own_share(stream: Any, rank: Share, worker: Share, checked: Checked) -> Iterator[object]:
    """`rank` and `worker` are those that we deal to. `checked` makes a sample of an item."""
    info = get_worker_info()
    workers, this_pass = ALONE, mix(*stream._typedata_epoch.get())
    if info is not None:
        workers = Share(info.id, info.num_workers)
        stream._typedata_board.iterations += 1
        this_pass = mix(this_pass, info.seed - info.id, stream._typedata_board.iterations)
    share = Share(rank.number + worker.number * rank.count, rank.count * worker.count)
    items = stream._raw_items(0)
    if workers.count > worker.count:
        items = _unlike_other_parts(items, stream, this_pass, workers)
    if share.count == 1:
        return starmap(checked, enumerate(items))
    seed = _seed_of_copies(stream, rank, this_pass, workers.number * (worker.count == 1))
    seed_alike(stream._iterated(), seed)
    kind = _ResumableShare if hasattr(stream, "state_dict") else _Share
    return kind(stream, items, share, checked, seed, this_pass, worker)


def _seed_of_copies(stream: Any, rank: Share, this_pass: int, part: int) -> int:
    if rank.count > 1 or accelerate.deals_batches():  # ranks have only the epoch in common
        return mix(*stream._typedata_epoch.get(), part)
    return mix(this_pass, stream._typedata_epoch.place().number)


def _unlike_other_parts(
    items: Iterator[object], stream: Any, this_pass: int, worker: Share
) -> Iterator[object]:
    first_items = FirstItems()

    def compare() -> Iterator[object]:
        own = first_items.checksum()
        value = -1 - worker.number if own is None else own
        posted = stream._typedata_board.post(0, this_pass, worker, value)
        if len(set(posted)) < len(posted):
            raise parts_are_copies(stream._typedata_name, "workers")
        yield from ()

    return chain(islice(first_items.passing(items), FIRST_ITEMS), compare(), items)


class _Share:
    def __init__(
        self,
        stream: Any,
        items: Iterator[object],
        share: Share,
        checked: Checked,
        seed: int,
        this_pass: int,
        worker: Share,
    ) -> None:
        self._stream, self._share, self._checked = stream, share, checked
        self._randomness = StreamRandomness([seed] * len(generators_of(None)), has_copies=True)
        self._items: Iterator[tuple[int, object]] = enumerate(items)
        if worker.count > 1:
            self._items = self._like_other_copies(items, this_pass, worker)
        self._position = 0
        """That of the next item."""
        self._is_from_start = True

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> object:
        skipped = (self._share.number - self._position) % self._share.count
        ours = islice(self._items, skipped, None)
        if self._randomness.is_needed:
            with self._randomness:
                count, item = next(ours)
            self._randomness.settle(count, ended=False)
        else:
            _, item = next(ours)
        self._position += skipped + 1
        return self._checked(self._position - 1, item)

    def _like_other_copies(
        self, items: Iterator[object], this_pass: int, worker: Share
    ) -> Iterator[tuple[int, object]]:
        checksum = RunningChecksum(0, FIRST_ITEMS, has_state=False)

        def compare(subject: int, count: int) -> None:
            value = mix(count, checksum.value)
            if len(set(self._stream._typedata_board.post(subject, this_pass, worker, value))) > 1:
                raise copies_differ(self._stream._typedata_name, "workers")

        count = 0
        for count, item in enumerate(checksum.passing(items, 0), 1):
            if count in COMPARED_AT and self._is_from_start:
                compare(COMPARED_AT.index(count), count)
            yield count, item
        if self._is_from_start:
            compare(len(COMPARED_AT), count)


class _ResumableShare(_Share):
    """torchdata's `StatefulDataLoader` restores this beside the stream's own state."""

    def state_dict(self) -> dict[str, int]:
        return {"position": self._position}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self._position, self._is_from_start = state["position"], False
