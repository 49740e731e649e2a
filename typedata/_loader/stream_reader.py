"""A worker's part in a pass over a stream: it reads a window, and makes that window's batches.

Windows, not samples, are dealt to workers, so the batches do not depend on how many there are.
"""

import copy
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, cycle, islice
from typing import NamedTuple

import numpy as np

from typedata._collate.collator import Collated
from typedata._columns.rows import Rows
from typedata._columns.sizes import Sizes
from typedata._errors import SampleError, TypedataError
from typedata._loader.buckets import JITTER, WINDOW_SAMPLES, Buckets
from typedata._loader.dataset_epoch import READING
from typedata._loader.fetch import Fetcher
from typedata._loader.fingerprints import combined, fingerprint
from typedata._loader.packing import RowBuckets
from typedata._loader.progress import PartPosition
from typedata._loader.protocols import TypedStream
from typedata._loader.ranks import Share
from typedata._loader.reproducible import Seeder, seed_stream
from typedata._loader.seeds import seeded
from typedata._loader.stream_copies import copy_of
from typedata._loader.transform_seeds import seed_for_worker
from typedata._runtime.workers import Failure, attempt
from typedata._sources.items import flattened

CHECKSUM_STRIDE = 16
"""Of small windows, the first so many have a checksum, and then one in so many."""
WITNESSES = 7
"""Where a batch is split evenly on a size, so many of the stream's first samples decide."""


class Request(NamedTuple):
    reading: int
    """A new number makes the worker open the stream anew, at `start`."""
    part: int
    window: int
    share: Share
    """We take each item whose position is `share.number` modulo `share.count`."""
    start: PartPosition
    left_off: PartPosition | None
    """Where the consumer stopped reading this part, if a pass was left unfinished."""


class Window(NamedTuple):
    batches: list[Collated | Failure]
    bad: list[tuple[int, SampleError]]
    """By position in the window."""
    replaced: int
    after: PartPosition
    checksum: int
    replay_checksum: int | None
    """Of the windows before `start`, if they had to be read again to get here."""


class Cursor:
    """One iteration of a stream, in windows of `size` items."""

    def __init__(
        self,
        stream: TypedStream,
        request: Request,
        size: int,
        witnesses: int,
        seeder: Seeder | None,
    ) -> None:
        self.reading, self._size = request.reading, size
        self._stream, self._copy = stream, copy_of(stream)
        self._state, self._state_position = None, 0
        if self._copy is not None:
            if request.start.state is not None:
                self._state, self._state_position = request.start.state, request.start.consumed
                self._copy.load(self._state)
            elif request.left_off is not None:
                self._copy.return_to(request.left_off)
            self._copy.moved(self.reading)
        self._source = stream._source(self._state_position)
        if seeder is not None:
            seed_stream(self._source, seeder, request.part, request.share)
        self._first_items: list[object] = []
        self._witnesses, self._looked_ahead_to = witnesses, 0
        items = self._source.items
        self._items = chain(map(self._keep, islice(items, witnesses)), items)
        self._checksum = 0
        self.replay_checksum = self._replay(request.start)

    def _replay(self, start: PartPosition) -> int | None:
        end, checksum = start.window * self._size, None
        if self._state is None:
            checksum = 0
            for window in range(start.window):
                self._mark_window(window)
                if not self._source.skip_to((window + 1) * self._size):
                    break
                checksum = combined(checksum, self._checksum)
        if not self._skip_to(end):
            raise TypedataError(
                f"The state does not fit this loader: {self._source.name} had given {end} samples, "
                f"and now ends after {self._source.position}. Start that epoch afresh."
            )
        return checksum

    def read(self, window: int, share: Share) -> tuple[Rows, PartPosition, int]:
        """This rank's rows, the position after them, and the window's checksum."""
        first, end = window * self._size, (window + 1) * self._size
        self._skip_to(first)
        self._mark_window(window)
        rows = self._source.read(range(first + share.number, end, share.count))
        ended = not self._source.skip_to(end)
        return rows, self._position(window + 1, ended), self._checksum

    def _position(self, window: int, ended: bool) -> PartPosition:
        consumed, state = self._source.position, None
        if self._copy is not None:
            self._copy.moved(self.reading, max(consumed, self._looked_ahead_to), ended)
            if not ended:
                if consumed >= self._looked_ahead_to:
                    self._state, self._state_position = self._copy.state(), consumed
                consumed, state = self._state_position, self._state
        return PartPosition(window, consumed, state, ended, None, self.reading)

    def _skip_to(self, position: int) -> bool:
        self._source.items = self._items
        return self._source.skip_to(position)

    def _mark_window(self, window: int) -> None:
        """Have the next window's first and last item make its checksum, as they pass."""
        self._checksum, self._source.items = 0, self._items
        if window > CHECKSUM_STRIDE and window % CHECKSUM_STRIDE and self._size < WINDOW_SAMPLES:
            return
        first = map(self._note, islice(self._items, 1))
        middle = islice(self._items, max(self._size - 2, 0))
        self._source.items = chain(first, middle, map(self._note, self._items))

    def _note(self, item: object) -> object:
        self._checksum = combined(self._checksum, fingerprint(item))
        return item

    def _keep(self, item: object) -> object:
        self._witnesses -= 1
        with suppress(Exception):  # a copy, since a transform may change its argument
            self._first_items.append(copy.deepcopy(item))
        return item

    def witness_rows(self) -> Rows:
        """The first samples. If they have not all passed yet, the rest are read ahead."""
        if self._witnesses:
            self._look_ahead()
        source = self._stream._source(0)
        source.items = iter(copy.deepcopy(self._first_items))
        with seeded(0):
            return source.read(range(len(self._first_items)))

    def _look_ahead(self) -> None:
        ahead: list[object] = []
        rest: Iterator[object] = self._items
        try:
            for item in islice(self._items, self._witnesses):
                ahead.append(item)
        except SampleError as error:  # it is due only after the items before it
            rest = _raising(error)
        self._items, self._witnesses = chain(ahead, rest), 0
        # Until we are past these, the stream's own state is not that of our position.
        self._looked_ahead_to = self._source.position + len(ahead) + 1
        if self._copy is not None:
            self._copy.moved(self.reading)


def _raising(error: SampleError) -> Iterator[object]:
    raise error
    yield


@dataclass(slots=True)
class StreamFetcher(Fetcher):
    batch_size: int | None = 1
    drop_last: bool = False
    replace: bool = False
    _cursor: Cursor | None = field(default=None, init=False)

    def window(self, request: Request) -> Window:
        if self._cursor is None or self._cursor.reading != request.reading:
            self._cursor = None  # the old iteration ends before the new one begins
            self._cursor = self._open(request)
        rows, after, checksum = self._cursor.read(request.window, request.share)
        count = len(rows.samples)
        if self.drop_last and self.batch_size and count % self.batch_size:
            rows = rows.select(range(count - count % self.batch_size))
        window = Window([], [], 0, after, checksum, self._cursor.replay_checksum)
        if self.buckets is None:
            groups = [list(range(len(rows.samples)))]
        else:
            groups = self._bucketed(self.buckets, rows, request)
        replaced = sum(self._add_batch(window, rows, group) for group in groups if group)
        if replaced:
            return window._replace(replaced=replaced)
        return window

    def _open(self, request: Request) -> Cursor:
        seed, epoch = READING.get() or (0, 0)
        self.dataset._enter_epoch(seed, epoch)
        seed_for_worker([self.dataset], epoch)
        samples = self.batch_size or 1
        if self.buckets is not None:
            samples = self.buckets.window(self.batch_size)
        witnesses = 0
        if self.schema.__compiled__.collator.must_agree:
            witnesses = WITNESSES
        return Cursor(self.dataset, request, samples * request.share.count, witnesses, self.seeder)

    def _add_batch(self, window: Window, rows: Rows, group: list[int]) -> int:
        """Returns how many bad samples were replaced."""
        replaced = 0
        collated = attempt(partial(self._collate_group, rows), group)
        if not isinstance(collated, Failure) and collated.bad:
            window.bad.extend((group[at], error) for at, error in collated.bad)
            holes = {position for position, _ in collated.bad}
            good = [row for position, row in enumerate(group) if position not in holes]
            if self.replace and self.batch_size and good:
                # A stream has no samples to draw from but those at hand.
                replaced = len(holes)
                group = good + list(islice(cycle(good), replaced))
                collated = attempt(partial(self._collate_group, rows), group)
                if not isinstance(collated, Failure):
                    replaced -= len(collated.bad)  # repeats that do not fit
            if not isinstance(collated, Failure):
                collated = collated._replace(bad=[])
        if isinstance(collated, Failure) or collated.tally.samples:
            window.batches.append(collated)
        return replaced

    def _collate_group(self, rows: Rows, group: list[int]) -> Collated:
        if group != list(range(len(rows.samples))):
            rows = rows.select(group)
        return self.collate(rows, self._witness_sizes)

    def _witness_sizes(self) -> Sizes:
        assert self._cursor is not None
        rows, _ = flattened(self._cursor.witness_rows())
        return self.schema.__compiled__.screen.check(rows).columns.sizes

    def _bucketed(self, buckets: Buckets, rows: Rows, request: Request) -> list[list[int]]:
        sizes = buckets.padded(self.lengths_of(rows))
        checker = self.schema.__compiled__.checker
        rows.samples = samples = list(rows.samples)
        for row in buckets.too_large(sizes).tolist():  # it fails in its batch, as bad samples do
            problem = buckets.too_large_problem(sizes[row])
            samples[row], sizes[row] = checker.refusal(rows.ids[row], [problem]), 0
        rng = np.random.default_rng([*(READING.get() or ()), request.part, request.window])
        order = rng.permutation(len(sizes))
        order, bounds = buckets.cut(order, sizes, self.batch_size, rng, JITTER)
        turns = shuffled = np.arange(len(bounds) - 1)
        if isinstance(buckets, RowBuckets):
            shuffled = turns[:-1]  # only the last may have fewer rows
        rng.shuffle(shuffled)
        return [order[bounds[turn] : bounds[turn + 1]].tolist() for turn in turns]
