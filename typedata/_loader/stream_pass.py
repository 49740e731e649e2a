"""One pass over a stream: it asks workers for windows, and yields their batches in order."""

import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

from typedata._collate.collator import Collated, Tally
from typedata._errors import TypedataError, describe_exception
from typedata._loader import ranks
from typedata._loader.config import Config
from typedata._loader.fetch import Task
from typedata._loader.fingerprints import combined
from typedata._loader.passes import FetchPool, Loaded, Pass, Workers
from typedata._loader.progress import PartPosition, Progress, StreamPosition
from typedata._loader.ranks import Share
from typedata._loader.stream_reader import Request, Window
from typedata._runtime.workers import Failure, Interruption

_readings = itertools.count()


class Division(NamedTuple):
    """How a stream is divided in one pass."""

    name: str
    parts: int
    rank: int
    share: Share
    """The items that are this rank's, of those that the stream yields here."""
    in_step: bool
    """Whether ranks keep taking steps until all have ended."""
    shares_copies: bool
    """Whether another pass of the loader would read the same copies of the stream."""


class StreamPass(Pass):
    def __init__(
        self,
        config: Config,
        progress: Progress,
        get_workers: Callable[[], Workers],
        division: Division,
        left_off: tuple[PartPosition, ...],
    ) -> None:
        """`left_off` is where an unfinished pass before this one stopped, if there was one."""
        super().__init__(config, progress, get_workers)
        self._division, self._left_off = division, left_off
        self._yielded, self._to_replay = progress.position, 0
        self._broken = ""
        self._batches_in_hand = 0
        position = progress.stream
        if position is None or position.rank != division.rank:
            # Another rank's place says nothing of our stream, so we replay as many steps.
            position = StreamPosition(division.rank, (PartPosition(),) * division.parts)
            self._to_replay = progress.position
        start = (PartPosition(),) * division.parts
        self._position = position._replace(left_off=left_off or start)

    def ready(self) -> bool:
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
                batch, goes_on = ranks.in_step(batch, goes_on)
            if not goes_on:
                return
            self._yielded += 1
            yield Loaded(batch, tally, self._yielded, self._position)
            del item, batch  # their buffers should be free when the next batch is made

    def _own_batches(self, pool: FetchPool) -> Iterator[Collated | Failure | Interruption]:
        """`_position` follows each as it is yielded."""
        ahead = self.config.prefetch
        if self.config.bucketed:
            ahead = self.config.num_workers  # a window is many batches
        starts = self._position.parts
        for task, window in pool.map(self._tasks(), ahead):
            request = task.argument
            if isinstance(window, Interruption):
                yield window
            elif self._position.parts[request.part].ended:
                continue
            elif isinstance(window, Failure):  # the stream itself failed
                self._broken = describe_exception(window.error)
                raise window.error
            else:
                if request.window == starts[request.part].window:
                    self._compare_replay(starts[request.part], window)
                if window.bad:
                    yield from self._record(request.part, window)
                yield from self._hand_out(request.part, window)

    def _tasks(self) -> Iterator[tuple[int, Task]]:
        """Windows of all parts in turn. Their count is unknown, so the last few are in vain."""
        assert self.progress.seeds is not None
        seed, epoch = self.progress.seeds.rng, self.progress.epoch
        reading, starts = next(_readings), self._position.parts
        left_off = self._left_off or (None,) * len(starts)
        self._left_off = self._position.left_off  # should this pass have to start over
        for window in itertools.count(min(start.window for start in starts)):
            if all(part.ended for part in self._position.parts):
                return
            for part, start in enumerate(starts):
                if window >= start.window and not self._position.parts[part].ended:
                    share = self._division.share
                    request = Request(reading, part, window, share, start, left_off[part])
                    yield window * len(starts) + part, Task("window", seed, epoch, request)

    def _compare_replay(self, start: PartPosition, window: Window) -> None:
        pairs = [
            (start.checksum, window.replay_checksum),
            (self._position.window_checksum, window.checksum),
        ]
        if any(None not in pair and pair[0] != pair[1] for pair in pairs):
            warnings.warn(
                f"{self._division.name} was replayed to resume it, and the replay differs from "
                "what was read before. If its order has changed, samples are repeated and lost. "
                "Draw its order from the epoch that set_epoch gives it, or give it state_dict and "
                "load_state_dict.",
                stacklevel=2,
            )

    def _record(self, part: int, window: Window) -> Iterator[Failure]:
        log = self.progress.log
        number = window.after.window
        new = [error for row, error in window.bad if log.record((part, number, row), error)]
        if new:
            log.stats.replaced += window.replaced
            log.stats.skipped += len(window.bad) - window.replaced
            if log.over_limit:
                yield Failure(log.too_many(new[-1]))

    def _hand_out(self, part: int, window: Window) -> Iterator[Collated | Failure]:
        rank, parts, within, _, left_off = self._position
        checksum = parts[part].checksum
        if checksum is not None:
            checksum = combined(checksum, window.checksum)
        after = window.after._replace(checksum=checksum)
        left_off = (*left_off[:part], after, *left_off[part + 1 :])
        past = StreamPosition(rank, (*parts[:part], after, *parts[part + 1 :]), 0, None, left_off)
        count = len(window.batches)
        if within > count:
            self._broken = "a state that does not fit"
            raise TypedataError(
                f"The state does not fit this loader: {self._division.name} now ends before the "
                "batch that was yielded last. Start that epoch afresh."
            )
        for done in range(within + 1, count):
            self._position = StreamPosition(rank, parts, done, window.checksum, left_off)
            self._batches_in_hand = count - done
            yield window.batches.pop(within)
        self._position, self._batches_in_hand = past, 0
        if within < count:
            yield window.batches.pop()
        window.batches.clear()
