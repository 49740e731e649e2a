"""One reading of a stream, in windows: from its start, or from where an earlier one stopped."""

import copy
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import chain, islice
from typing import NamedTuple

from typedata._collate.columns.rows import Rows
from typedata._datasets.epoch import READING
from typedata._datasets.migrations import format_2_checksum
from typedata._datasets.protocols import TypedStream
from typedata._datasets.streams.checksums import FirstItems, RunningChecksum
from typedata._datasets.streams.randomness import StreamRandomness
from typedata._datasets.transform_seeds import seed_alike, seed_for_worker
from typedata._loader.passes.reproducible import Seeder, seed_stream
from typedata._loader.passes.stream_copies import StreamCopy, copy_of
from typedata._loader.resuming import checkpoints
from typedata._loader.resuming.progress import OwnState, PartPosition, PassStart
from typedata._schema.errors import SampleError, TypedataError
from typedata._workers.ranks import Share
from typedata._workers.seeds import mix, seeded

_NOTHING = nullcontext()


class Opening(NamedTuple):
    """How to read one part of a stream."""

    rank: Share
    share: Share
    """Our share of the items: each whose position is `share.number` modulo `share.count`."""
    window_size: int
    seed: int | None
    """The pass's seed, if the stream is to draw from it."""
    generator_seeds: tuple[int, ...]
    """The seeds of the stream's own copies of the global generators, if it gets any."""
    has_copies: bool
    """Whether other workers or ranks read the very same items."""
    has_siblings: bool
    """Whether other workers or ranks read other parts."""
    strict: bool
    part: int = 0
    reading: int = 0
    """The number that tells this reading of the stream from all others."""
    place: PartPosition = PartPosition()
    start: PassStart | None = None
    """Where the pass began. `None` leaves the stream as it stands."""
    is_of_another_rank: bool = False
    """Whether `start` is where the pass began on another rank, and may not have on this one."""
    is_format_2: bool = False
    """Whether to find the checksum that format 2 has for the items before `place`."""


class WindowEnd(NamedTuple):
    """Where a reading stands after a window."""

    items: int
    checksum: int
    ended: bool
    state: object
    """The stream's own state, if it is known for this very place."""


class Cursor:
    """A worker's place in its copy of a stream, from which it reads window after window."""

    def __init__(
        self,
        stream: TypedStream,
        opening: Opening,
        references: int,
        seeder: Seeder | None,
        randomness: StreamRandomness | None,
    ) -> None:
        """`references` is how many of the first items to keep for `reference_rows`."""
        self.opening, self._stream, self._seeder = opening, stream, seeder
        self._randomness, self._copy = randomness, copy_of(stream)
        self._rng_seed, self._epoch = READING.get() or (0, 0)
        self.start = opening.start
        """Where the pass began, as it has turned out for this stream."""
        self.first_items: FirstItems | None = None
        self.format_2_checksum: int | None = None
        self._reference_items: list[object] = []
        self._references_left, self._looked_ahead_to = references, 0
        self._ahead: deque[object] = deque()
        self._error_ahead: SampleError | None = None
        with self._drawing():
            self._open()

    def _drawing(self) -> AbstractContextManager[None]:
        if self._randomness is not None and self._randomness.is_needed:
            return self._randomness
        return _NOTHING

    # Opening

    def _open(self) -> None:
        place, own_copy = self.opening.place, self._copy
        resumes = own_copy is not None and place.own.state is not None
        if own_copy is None:
            self.start = None
            self._enter(self._epoch)
            self._iterate(0)
        elif resumes:
            self._resume(own_copy, place.own, place.earlier)
        else:
            self._start_pass(own_copy)
        source, size = self._source, self.opening.window_size
        self._unread_items = source.items
        if self._references_left:
            source.items = chain(self._keeping_references(), source.items)
        if resumes:
            source.skip_to(place.window * size)
        elif self.opening.has_siblings:
            self.first_items = FirstItems()
            source.items = self.first_items.passing(source.items)
        known = (place.checksum or 0) if resumes else 0
        self._checksum = RunningChecksum(known, size, has_state=own_copy is not None)
        source.items = self._checksum.passing(source.items, source.position)
        if self.opening.is_format_2 and not resumes:
            self.format_2_checksum = format_2_checksum(source.up_to(place.window * size), size)
        if not source.skip_to(place.window * size):
            raise self.too_short(place.window * size)

    def _enter(self, epoch: int) -> None:
        self._stream._enter_epoch(self._rng_seed, epoch)

    def _iterate(self, position: int) -> None:
        """Begin an iteration, whose first item is at `position`."""
        opening = self.opening
        seed_for_worker([self._stream], self._epoch)
        if opening.has_copies and opening.generator_seeds:
            seed_alike(self._stream._iterated(), mix(*opening.generator_seeds))
        self._source = self._stream._source(position)
        if self._seeder is not None:
            seed_stream(self._source, self._seeder, opening.part, opening.share)

    def _has_item(self) -> bool:
        items = self._source.items
        first = list(islice(items, 1))
        self._source.items = chain(first, items)
        return bool(first)

    def _start_pass(self, own_copy: StreamCopy) -> None:
        start = self.opening.start
        self._go_to(own_copy, start)
        if not own_copy.was_just_loaded and not own_copy.may_be_stuck:
            return
        # A stream that is rewound by hand between epochs is at its end in a checkpoint.
        may_be_at_end = own_copy.was_just_loaded and start is not None and not start.after_break
        has_item = self._has_item()
        if own_copy.is_stuck(has_item) or (may_be_at_end and not has_item):
            own_copy.rewind()
            self._go_to(own_copy, None)

    def _go_to(self, own_copy: StreamCopy, start: PassStart | None) -> None:
        """Begin an iteration at the start of the pass."""
        if start is not None and self.opening.is_of_another_rank:
            self._refuse_if_position_kept(own_copy, start)
            start = PassStart()
        if start is None or not own_copy.return_to(start, self._enter, self._epoch):
            start = PassStart()
        self._enter(self._epoch)
        self.start = None
        if own_copy.can_rewind:
            state = own_copy.state_if_any()
            self.start = PassStart(state, self._epoch, start.taken, start.after_break)
        own_copy.moved(self.opening.reading)
        self._iterate(0)

    def _refuse_if_position_kept(self, own_copy: StreamCopy, start: PassStart) -> None:
        if not (start.after_break and own_copy.can_rewind):
            return
        if own_copy.keeps_position(self._enter, start.epoch, self._epoch):
            raise TypedataError(
                "The state does not fit this loader: it is another rank's, and does not say where "
                f"{self._stream._typedata_name} stood on this one when the epoch began. Save and "
                "load each rank's own state, or let every epoch run to its end."
            )

    def _resume(self, own_copy: StreamCopy, own: OwnState, earlier: OwnState) -> None:
        if not own_copy.can_rewind:
            self.start = None
        if self._begin_at(own_copy, own) or not self.opening.strict:
            return
        # It is at its end, or it has become shorter and its state points beyond that.
        if earlier.state is not None:
            self._begin_at(own_copy, earlier)
        else:
            self._go_to(own_copy, self.opening.start or PassStart())
        if not self._source.skip_to(own.items):
            raise self.too_short(own.items)

    def _begin_at(self, own_copy: StreamCopy, own: OwnState) -> bool:
        """Begin an iteration from the stream's own state, and return whether there is an item."""
        self._enter(self._epoch)
        own_copy.load(own.state)
        own_copy.moved(self.opening.reading)
        self._iterate(own.items)
        has_item = self._has_item()
        own_copy.is_stuck(has_item)
        return has_item

    def too_short(self, given: int) -> TypedataError:
        cause = f"{self._source.name} had given {given} samples, and now ends before that"
        return checkpoints.state_mismatch(self._epoch, cause, "Give it the same data")

    # Reading

    def skip_to(self, window: int) -> tuple[int, int]:
        """Pass over other workers' windows. Returns the count and the checksum of all items."""
        source, first = self._source, window * self.opening.window_size
        if source.position < first:
            with self._drawing():
                source.skip_to(first)
        return source.position, self._checksum.value

    def read(self, window: int) -> tuple[Rows, Sequence[int], WindowEnd]:
        """This rank's rows, the number of each among its items of the window, and what follows."""
        size, (rank, ranks) = self.opening.window_size, self.opening.share
        source, randomness = self._source, self._randomness
        keys: Sequence[int] = range(window * size + rank, (window + 1) * size, ranks)
        numbers: Sequence[int] = range(len(keys))
        if self.start is not None and (taken := self.start.taken >> window * len(keys)):
            numbers = [number for number in numbers if not taken >> number & 1]
            keys = [keys[number] for number in numbers]
        if randomness is None or not randomness.is_needed:
            return source.read(keys), numbers, self._finish(window)
        with randomness:
            rows, reached = (
                source.read(keys, randomness.with_worker_generators),
                self._finish(window),
            )
        randomness.settle(reached.items - self.opening.place.own.items, ended=reached.ended)
        return rows, numbers, reached

    def _finish(self, window: int) -> WindowEnd:
        ended = not self._source.skip_to((window + 1) * self.opening.window_size)
        items, state = self._source.position, None
        if self._copy is not None:
            self._copy.moved(self.opening.reading, max(items, self._looked_ahead_to), ended=ended)
            if ended:
                state = self._copy.state_if_any()
            elif items >= self._looked_ahead_to:
                state = self._copy.state()
        return WindowEnd(items, self._checksum.value, ended, state)

    # The first samples

    def _keeping_references(self) -> Iterator[object]:
        """The first items, of which copies are kept."""
        while self._ahead or self._read_ahead(min(self._references_left, 1)):
            yield self._ahead.popleft()
        if self._error_ahead is not None:
            raise self._error_ahead

    def _read_ahead(self, count: int) -> bool:
        try:
            for item in islice(self._unread_items, count):
                self._ahead.append(item)
                self._references_left -= 1
                with suppress(Exception):  # a copy, since a transform may change its argument
                    self._reference_items.append(copy.deepcopy(item))
        except SampleError as error:  # it is due only after the items before it
            self._error_ahead, self._references_left = error, 0
        return bool(self._ahead)

    def reference_rows(self) -> Rows:
        """The first samples. If they have not all passed yet, the rest are read ahead."""
        if self._references_left:
            with self._drawing():
                self._read_ahead(self._references_left)
            # Until we are past these, the stream's own state is not that of our position.
            self._references_left, self._looked_ahead_to = (
                0,
                self._source.position + len(self._ahead) + 1,
            )
            if self._copy is not None:
                self._copy.moved(self.opening.reading)
        source = self._stream._source(0)
        source.items = iter(copy.deepcopy(self._reference_items))
        with seeded(0):
            return source.read(range(len(self._reference_items)))
