"""One pass over a stream: it asks workers for windows, and yields their batches in order."""

import itertools
from collections.abc import Callable, Iterator
from functools import reduce
from operator import or_
from typing import NamedTuple, TypeVar

from typedata._collate.collator import Collated, Tally
from typedata._loader.config import Config
from typedata._loader.passes.base import FetchPool, Loaded, Pass, Workers
from typedata._loader.passes.fetch import Task
from typedata._loader.passes.stream_cursor import Opening
from typedata._loader.passes.stream_reader import Request, Window
from typedata._loader.resuming.progress import (
    OwnState,
    PartPosition,
    PassStart,
    Progress,
    StreamPosition,
)
from typedata._loader.resuming.stream_proofs import StreamProofs
from typedata._schema.errors import TypedataError, describe_exception
from typedata._workers import ranks
from typedata._workers.pools import Failure, Interruption
from typedata._workers.ranks import Step

T = TypeVar("T")

_readings = itertools.count()


class StreamDivision(NamedTuple):
    """How a stream is divided in one pass."""

    openings: list[Opening]
    """How to read each part, still without the reading and its place."""
    in_step: bool
    """Whether ranks keep taking steps until all have ended."""
    shares_copies: bool
    """Whether another pass of the loader would read the same copies of the stream."""


class StreamPass(Pass):
    """A pass over a stream, which verifies each window before it yields its batches."""

    def __init__(
        self,
        config: Config,
        progress: Progress,
        get_workers: Callable[[], Workers],
        division: StreamDivision,
        proofs: StreamProofs,
    ) -> None:
        super().__init__(config, progress, get_workers)
        self._division, self._proofs = division, proofs
        self._yielded, self._to_replay = progress.position, 0
        self._broken = ""
        self._batches_in_hand = 0
        self._rewinds = progress.restored
        """Whether the stream must go back to its first state, if the pass has no other start."""
        position, self._rank = progress.stream, division.openings[0].rank.number
        if position is None or position.rank != self._rank:
            # Another rank's place says nothing of our stream, so we replay as many steps.
            position = StreamPosition(self._rank, (PartPosition(),) * len(division.openings))
            self._to_replay = progress.position
        self._parts, self._format_2_batches = position.parts, position.format_2_batches or 0
        self._format_2_checksums: dict[int, int | None] = {}
        if position.format_2_batches is not None:
            self._format_2_checksums = dict(enumerate(part.checksum for part in self._parts))
            self._parts = tuple(part._replace(checksum=None) for part in self._parts)

    def ready(self) -> bool:
        if self._division.in_step:  # a rank that stepped ahead would wait for one that waits for it
            return False
        return self._batches_in_hand > 0 or super().ready()

    def after_another_pass(self) -> None:
        if self._division.shares_copies:
            self._batches = None

    def _remaining(self, pool: FetchPool) -> Iterator[Loaded | Failure | Interruption]:
        if self._broken:
            raise TypedataError(f"This pass cannot go on, after {self._broken}")
        own = self._own_batches(pool)
        while True:
            item = next(own, None)
            if item is not None and self._to_replay:
                if isinstance(item, Collated):
                    self._to_replay -= 1
                if not isinstance(item, Interruption):
                    continue
            if isinstance(item, Failure | Interruption):
                yield item
                continue
            batch, tally, _ = item or (None, Tally(), [])
            goes_on = item is not None
            if self._division.in_step:
                batch, goes_on = self._step(batch, Step.BATCH if goes_on else Step.ENDED)
            if not goes_on:
                self.progress.ends = self._parts
                return
            self._yielded += 1
            yield Loaded(batch, tally, self._yielded, None, StreamPosition(self._rank, self._parts))
            del item, batch  # their buffers should be free when the next batch is made

    def _step(self, batch: object, step: Step) -> tuple[object, bool]:
        try:
            return ranks.in_step(batch, step, self.config.group)
        except TypedataError as error:
            self._broken = describe_exception(error)
            raise

    def _own_batches(self, pool: FetchPool) -> Iterator[Collated | Failure | Interruption]:
        """This rank's batches. `_parts` follows each as it is yielded."""
        ahead = self.config.prefetch
        if self.config.bucketed:
            ahead = self.config.num_workers  # a window is many batches
        places = self._parts
        for task, window in pool.map(self._tasks(), ahead):
            request = task.argument
            if isinstance(window, Interruption):
                yield window
            elif self._parts[request.part].ended and isinstance(window, Failure):
                continue
            elif isinstance(window, Failure):  # the stream itself failed
                raise self._broken_by(window.error)
            elif self._is_due(request, window, places[request.part]):
                if window.bad:
                    yield from self._record(request, window)
                yield from self._yield_batches(request, window)

    def _is_due(self, request: Request, window: Window, first: PartPosition) -> bool:
        """Verify a window, and return whether to yield it. `first` is where the reading began."""
        part, place, proofs = request.part, self._parts[request.part], self._proofs
        try:
            if place.ended:
                proofs.check_past_the_end(part, window)
                return False
            if request.window == first.window and window.opened is not None:
                proofs.check_replay(first, window, self._format_2_checksums.pop(part, None))
                self.progress.starts = _with(self.progress.starts, part, window.opened.start)
            else:
                proofs.check_copy(place, window)
            proofs.check_others(request, window)
        except TypedataError as error:
            raise self._broken_by(error) from None
        return True

    def _broken_by(self, error: BaseException) -> BaseException:
        self._broken = describe_exception(error)
        if self._division.in_step:  # or the other ranks would wait for this one
            self._step(None, Step.FAILED)
        return error

    def _tasks(self) -> Iterator[tuple[int, Task]]:
        """Windows of all parts in turn. Their count is unknown, so the last few are in vain."""
        assert self.progress.seeds is not None
        seed, epoch = self.progress.seeds.rng, self.progress.epoch
        reading, workers = next(_readings), max(self.config.num_workers, 1)
        openings = [self._opening(reading, part) for part in range(len(self._parts))]
        self._rewinds = True  # should this pass have to start over
        for window in itertools.count(min(each.place.window for each in openings)):
            if all(part.ended for part in self._parts):
                return
            for part, opening in enumerate(openings):
                turn = window - opening.place.window
                if turn >= 0 and not self._parts[part].ended:
                    request = Request(reading, part, window, opening if turn < workers else None)
                    yield window * len(openings) + part, Task("window", seed, epoch, request)

    def _opening(self, reading: int, part: int) -> Opening:
        start = self.progress.starts[part]
        if start is None and self._rewinds:
            start = PassStart()
        return self._division.openings[part]._replace(
            reading=reading,
            place=self._parts[part],
            start=start,
            is_format_2=self._format_2_checksums.get(part) is not None,
        )

    def _record(self, request: Request, window: Window) -> Iterator[Failure]:
        log, place = self.progress.log, (request.part, request.window)
        new = [error for row, error in window.bad if log.record((*place, row), error)]
        if new:
            log.stats.replaced += window.replaced
            log.stats.skipped += len(window.bad) - window.replaced
            if log.over_limit:
                yield Failure(log.too_many(new[-1]))

    def _yield_batches(self, request: Request, window: Window) -> Iterator[Collated | Failure]:
        part, batches, items = request.part, window.batches, window.items
        place, after = self._parts[part], window.after
        if len(batches) > 1 or self._format_2_batches:
            taken = place.taken | self._drop_format_2_batches(window)
            begun = place._replace(checksum=window.before[1], window_checksum=after.checksum)
            while len(batches) > 1:
                taken |= items.pop(0)
                self._parts = _with(self._parts, part, begun._replace(taken=taken))
                self._batches_in_hand = len(batches) - 1
                yield batches.pop(0)
        own, earlier = place.own, place.earlier
        if after.state is not None or after.ended:
            own, earlier = OwnState(after.state, after.items), own
        number = request.window + 1
        past = PartPosition(number, own, earlier, after.ended, after.checksum, request.reading)
        self._parts, self._batches_in_hand = _with(self._parts, part, past), 0
        if batches:
            yield batches.pop()

    def _drop_format_2_batches(self, window: Window) -> int:
        """Drop the window's batches that a checkpoint of format 2 counts as yielded.

        Returns the bits of their items.
        """
        count, self._format_2_batches = self._format_2_batches, 0
        if count > len(window.batches):
            raise self._broken_by(self._proofs.ends_early())
        dropped = window.items[:count]
        del window.batches[:count], window.items[:count]
        return reduce(or_, dropped, 0)


def _with(parts: tuple[T, ...], number: int, part: T) -> tuple[T, ...]:
    return (*parts[:number], part, *parts[number + 1 :])
