"""A worker's part in a pass over a stream: it reads a window, and makes that window's batches.

Windows, not samples, are dealt to workers, so the batches do not depend on how many there are.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from typedata._collate.collator import Collated
from typedata._collate.columns.rows import Rows
from typedata._collate.columns.sizes import Sizes
from typedata._datasets.epoch import READING, STREAM_READING, StreamReading
from typedata._datasets.sources.many import flattened
from typedata._datasets.streams.randomness import StreamRandomness
from typedata._loader.order.buckets import JITTER, Buckets
from typedata._loader.order.packing import RowBuckets
from typedata._loader.passes.fetch import Fetcher
from typedata._loader.passes.stream_cursor import Cursor, Opening, WindowEnd
from typedata._loader.resuming.progress import PassStart
from typedata._schema.errors import SampleError
from typedata._workers.pools import Failure, attempt
from typedata._workers.seeds import generators_of

REFERENCE_SAMPLES = 7
"""How many of a stream's first samples decide, where a batch is split evenly on a size."""
_BIT = (1).__lshift__


class Request(NamedTuple):
    """The window that a pass asks a worker for."""

    reading: int
    part: int
    window: int
    opening: Opening | None
    """How to read the stream. It comes with each worker's first request of a reading."""


class OpenedStream(NamedTuple):
    """What a worker has found on its way to its first window."""

    start: PassStart | None
    format_2_checksum: int | None


class Window(NamedTuple):
    """A worker's answer to a `Request`: the window's batches, and what verifies them."""

    batches: list[Collated | Failure]
    items: list[int]
    """For each batch of a bucketed window, a bit for each item that it was made from."""
    bad: list[tuple[int, SampleError]]
    """The bad samples, by position in the window."""
    replaced: int
    before: tuple[int, int]
    """The count and the checksum of the items before the window, in this worker's copy."""
    after: WindowEnd
    opened: OpenedStream | None
    first_items: int | None
    """The checksum of this part's first items, in the window in which it is first known."""


@dataclass(slots=True)
class StreamFetcher(Fetcher):
    """Reads a window of a stream, and makes its batches."""

    batch_size: int | None = 1
    drop_last: bool = False
    replace: bool = False
    in_own_process: bool = False
    _cursor: Cursor | None = field(default=None, init=False)
    _reading: StreamReading | None = field(default=None, init=False)
    _seeded_by_user: Sequence[bool] = field(default=(False, False, False), init=False)
    """For each global generator, whether `worker_init_fn` has seeded it."""

    def set_up_worker(self, worker_init_fn: Callable[[], object]) -> None:
        before = [each.state_bytes() for each in generators_of(None)]
        worker_init_fn()
        after = [each.state_bytes() for each in generators_of(None)]
        self._seeded_by_user = list(map(bytes.__ne__, before, after))

    def window(self, request: Request) -> Window:
        opening = request.opening
        if self._cursor is not None and self._cursor.opening.reading == request.reading:
            opening = None
        elif opening is not None:
            self._cursor = None  # the old iteration ends before the new one begins
            self._reading = StreamReading(opening.rank, opening.seed)
        token = STREAM_READING.set(self._reading)
        try:
            opened = None if opening is None else self._open(opening)
            return self._read(request, opened)
        finally:
            STREAM_READING.reset(token)

    def _open(self, opening: Opening) -> OpenedStream:
        references = 0
        if self.schema.__compiled__.collator.must_agree:
            references = REFERENCE_SAMPLES
        randomness = self._randomness(opening)
        self._cursor = Cursor(self.dataset, opening, references, self.seeder, randomness)
        return OpenedStream(self._cursor.start, self._cursor.format_2_checksum)

    def _randomness(self, opening: Opening) -> StreamRandomness | None:
        seeds: Sequence[int | None] = opening.generator_seeds
        if not seeds:
            return None
        if opening.has_siblings:  # the user may have seeded all parts alike, to split one shuffle
            seeds = [None if own else s for s, own in zip(seeds, self._seeded_by_user, strict=True)]
        randomness = StreamRandomness(seeds, has_copies=opening.has_copies)
        others_draw = self.dataset._transform() or self.collate_fn or self.batch_transform
        if self.in_own_process and not others_draw:
            randomness.keep_permanently()
        return randomness

    def _read(self, request: Request, opened: OpenedStream | None) -> Window:
        cursor = self._cursor
        assert cursor is not None
        before = cursor.skip_to(request.window)
        rows, numbers, after = cursor.read(request.window)
        count = len(rows.samples)
        if self.drop_last and self.batch_size and count % self.batch_size:
            rows = rows.select(range(count - count % self.batch_size))
        first_items = None
        if cursor.first_items is not None and (cursor.first_items.is_complete or after.ended):
            first_items, cursor.first_items = cursor.first_items.checksum(), None
        window = Window([], [], [], 0, before, after, opened, first_items)
        if self.buckets is None:
            replaced = self._add_batch(window, rows, list(range(len(rows.samples))))
        else:
            place = cursor.opening.place
            taken = place.taken if request.window == place.window else 0
            groups = self._bucketed(self.buckets, rows, request)
            replaced = self._add_batches(window, rows, groups, numbers, taken)
        if replaced:
            return window._replace(replaced=replaced)
        return window

    def _add_batches(
        self,
        window: Window,
        rows: Rows,
        groups: list[list[int]],
        numbers: Sequence[int],
        taken: int,
    ) -> int:
        """Add a batch for each group, and return how many bad samples were replaced.

        Items that were `taken` are left out, since a random size may now group them otherwise.
        """
        replaced = 0
        for group in groups:
            if taken:
                group = [row for row in group if not taken >> numbers[row] & 1]
            replaced += self._add_batch(window, rows, group)
            if len(window.items) < len(window.batches):
                window.items.append(sum(map(_BIT, map(numbers.__getitem__, group))))
        return replaced

    def _add_batch(self, window: Window, rows: Rows, group: list[int]) -> int:
        """Add a group's batch to the window, and return how many bad samples were replaced."""
        if not group:
            return 0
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
        return self.collate(rows, self._reference_sizes)

    def _reference_sizes(self) -> Sizes:
        assert self._cursor is not None
        rows, _ = flattened(self._cursor.reference_rows())
        return self.schema.__compiled__.screen.check(rows).columns.sizes

    def _bucketed(self, buckets: Buckets, rows: Rows, request: Request) -> list[list[int]]:
        sizes = buckets.padded(self.lengths_of(rows))
        checker = self.schema.__compiled__.checker
        rows.samples = samples = list(rows.samples)
        for row in buckets.too_large(sizes).tolist():  # it fails in its batch, as bad samples do
            problem = buckets.too_large_problem(sizes[row])
            samples[row], sizes[row] = checker.refusal(rows.ids[row], [problem], samples[row]), 0
        rng = np.random.default_rng([*(READING.get() or ()), request.part, request.window])
        order = rng.permutation(len(sizes))
        order, bounds = buckets.cut(order, sizes, self.batch_size, rng, JITTER)
        turns = shuffled = np.arange(len(bounds) - 1)
        if isinstance(buckets, RowBuckets):
            shuffled = turns[:-1]  # only the last may have fewer rows
        rng.shuffle(shuffled)
        return [order[bounds[turn] : bounds[turn + 1]].tolist() for turn in turns]
