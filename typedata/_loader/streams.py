"""One pass over a stream.

A stream is cut into *units* of one batch, or of one window to bucket in. A *lane* is a sequence
of units: the whole stream, or one worker's part of a stream that splits itself. Units, not samples,
are dealt to workers, so the batches do not depend on how many workers there are.
"""

import copy
import itertools
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from typedata._collate.collator import Collated, Tally
from typedata._columns.rows import Rows
from typedata._errors import SampleError
from typedata._loader import ranks
from typedata._loader.buckets import JITTER
from typedata._loader.clock import Progress
from typedata._loader.fetch import Fetcher, Task
from typedata._loader.policy import Ledger
from typedata._loader.sources import READING, TypedStream
from typedata._loader.steps import Step, prefetched
from typedata._runtime.workers import Failure, Workers, attempt
from typedata._sources.stream import StreamSource

WINDOW_SAMPLES = 1024
WINDOW_BATCHES = 8
"""A window holds this many samples, or this many batches if that is more."""

_passes = itertools.count()


class Request(NamedTuple):
    run: int
    lane: int
    unit: int
    share: tuple[int, int]
    """We take each sample whose position is `share[0]` modulo `share[1]`."""
    start: dict[str, Any]
    """Where the lane stood when the pass began."""


class Unit(NamedTuple):
    batches: list[Collated | Failure]
    bad: list[tuple[int, SampleError]]
    replaced: int
    after: dict[str, Any]


@dataclass
class StreamFetcher(Fetcher):
    batch_size: int | None = 1
    drop_last: bool = False
    replace: bool = False

    def __post_init__(self) -> None:
        size = self.batch_size or 1
        self.span = max(-(-WINDOW_SAMPLES // size), WINDOW_BATCHES) * size if self.buckets else size
        self.run = -1
        self.stream: StreamSource | None = None

    def unit(self, request: Request) -> Unit:
        stream: TypedStream = self.dataset
        stateful, (rank, world) = stream._stateful(), request.share
        if self.run != request.run or self.stream is None:
            self.run, start = request.run, 0
            stream._enter_epoch(*READING.get() or (0, 0))
            if stateful is not None and request.start["state"] is not None:
                stateful.load_state_dict(copy.deepcopy(request.start["state"]))
                start = request.start["consumed"]
            self.stream = StreamSource(stream, start)
        first, end = request.unit * self.span * world, (request.unit + 1) * self.span * world
        rows = self.stream.read(range(first + rank, end, world))
        ended = not self.stream.skip_to(end)
        state = None if stateful is None or ended else copy.deepcopy(stateful.state_dict())
        after = {
            "unit": request.unit + 1,
            "consumed": self.stream.position,
            "state": state,
            "ended": ended,
        }
        if self.drop_last and self.batch_size and (spare := len(rows.samples) % self.batch_size):
            rows = rows.select(range(len(rows.samples) - spare))
        batches, bad, replaced = self._batches(rows, request)
        bad = [(rows.ids.indices[place], error) for place, error in bad]
        return Unit(batches, bad, replaced, after)

    def _batches(self, reads: Rows, request: Request) -> tuple[list[Any], list[Any], int]:
        bad: list[tuple[int, SampleError]] = []
        batches, replaced = [], 0
        everything = [list(range(len(reads.samples)))]
        for group in self._bucketed(reads, request) if self.buckets else everything:
            fetched = attempt(partial(self._collate_group, reads), group)
            if not isinstance(fetched, Failure):
                bad += [(group[place], error) for place, error in fetched.bad]
                holes = {place for place, _ in fetched.bad}
                good = [k for place, k in enumerate(group) if place not in holes]
                if self.replace and self.batch_size and holes and good:
                    # A stream has no samples to draw from but those at hand.
                    group = good + list(itertools.islice(itertools.cycle(good), len(holes)))
                    fetched, replaced = self._collate_group(reads, group), replaced + len(holes)
            if isinstance(fetched, Failure):
                batches.append(fetched)
            elif fetched.tally.samples:
                batches.append(fetched._replace(bad=[]))
        return batches, bad, replaced

    def _collate_group(self, reads: Rows, group: list[int]) -> Collated:
        return self.collate(reads.select(group))

    def _bucketed(self, reads: Rows, request: Request) -> list[list[int]]:
        buckets = self.buckets
        assert buckets is not None
        lengths = self.lengths_of(reads)
        sizes = buckets.padded(lengths)
        for place in buckets.too_large(sizes).tolist():  # it fails in its batch, as bad samples do
            problem, checker = (
                buckets.too_large_problem(sizes[place]),
                self.schema.__compiled__.checker,
            )
            reads.samples[place], sizes[place] = checker.refusal(reads.ids[place], [problem]), 0
        rng = np.random.default_rng([*(READING.get() or ()), request.lane, request.unit])
        indices = rng.permutation(len(sizes))
        indices, bounds = buckets.cut(indices, sizes, self.batch_size, rng, JITTER)
        return [
            indices[bounds[k] : bounds[k + 1]].tolist() for k in rng.permutation(len(bounds) - 1)
        ]


class StreamPass(NamedTuple):
    workers: Workers
    depth: int
    seed: int
    ledger: Ledger
    lanes: int
    rank: int
    share: tuple[int, int]
    even: bool

    def steps(self, progress: Progress) -> Iterator[Step | Failure]:
        position, detail = progress.position, progress.stream
        # Another rank's place says nothing of our stream, so we replay as many steps as it took.
        replay = position if detail is None or detail["rank"] != self.rank else 0
        if replay or detail is None:
            start = {"unit": 0, "consumed": 0, "state": None, "ended": False}
            detail = {"rank": self.rank, "lanes": [start] * self.lanes, "within": 0}
        with closing(self._own(progress.epoch, detail)) as own:  # type: ignore[type-var]
            for step in itertools.islice((s for s in own if not isinstance(s, Failure)), replay):
                detail = step[2]
            while True:
                step = next(own, None)
                if isinstance(step, Failure):
                    yield step
                    continue
                batch, tally, detail = step or (None, Tally(), detail)
                batch, goes_on = (
                    ranks.in_step(batch, bool(step)) if self.even else (batch, bool(step))
                )
                if not goes_on:
                    return
                position += 1
                yield Step(batch, tally, position, detail)

    def _own(self, epoch: int, detail: dict[str, Any]) -> Iterator[Any]:
        starts, skip, run = detail["lanes"], detail["within"], next(_passes)
        lanes = list(starts)

        def tasks() -> Iterator[tuple[int, Task]]:
            for unit in itertools.count(min(start["unit"] for start in starts)):
                if all(lane["ended"] for lane in lanes):
                    return
                for lane, start in enumerate(starts):
                    if unit >= start["unit"] and not lanes[lane]["ended"]:
                        request = Request(run, lane, unit, self.share, start)
                        yield unit * self.lanes + lane, Task("unit", self.seed, epoch, request)

        with closing(prefetched(self.workers, tasks(), self.depth)) as results:  # type: ignore[type-var]
            for task, unit in results:
                lane = task.argument.lane
                if lanes[lane]["ended"]:
                    continue
                if isinstance(unit, Failure):
                    raise unit.error  # the stream itself failed, and cannot go on
                for place, error in unit.bad:
                    self.ledger.record((lane, place), error)
                self.ledger.stats.replaced += unit.replaced
                self.ledger.stats.skipped += len(unit.bad) - unit.replaced
                count, before = len(unit.batches), list(lanes)
                lanes[lane] = unit.after
                del unit.batches[:skip]
                for done in range(skip + 1, count + 1):
                    where = (list(lanes), 0) if done == count else (before, done)
                    here = {"rank": self.rank, "lanes": where[0], "within": where[1]}
                    fetched = unit.batches.pop(0)
                    yield fetched if isinstance(fetched, Failure) else (*fetched[:2], here)
                skip = 0
