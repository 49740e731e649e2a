"""One pass over a map-style dataset: tasks go out ahead, and their results come back in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain, cycle, islice
from typing import Any, NamedTuple

from typedata._collate.collator import Collated, Tally
from typedata._loader.fetch import Task
from typedata._loader.policy import Ledger
from typedata._runtime.workers import Failure, Workers

SPARE_TRIES = 1000
"""How many spare samples are tried against `max_tokens` before a place is left empty."""


class Step(NamedTuple):
    """A batch, and where a checkpoint taken just after it resumes."""

    batch: Any
    tally: Tally
    position: int
    stream: dict[str, Any] | None = None


def prefetched(
    workers: Workers, tasks: Iterable[tuple[int, Task]], depth: int
) -> Iterator[tuple[Task, Any]]:
    """Each task with its result, in order, with `depth` more under way. Tasks name their worker."""
    tickets = ((task, workers.submit(task, worker)) for worker, task in tasks)
    pending: deque[tuple[Task, Any]] = deque()
    try:
        pending.extend(islice(tickets, depth))
        while pending:
            ready = [(pending[0][0], workers.result(pending[0][1]))]
            pending.popleft()
            pending.extend(islice(tickets, 1))
            yield ready.pop()  # a paused generator must not hold the batch, or its buffers
    finally:
        for _, ticket in pending:
            workers.discard(ticket)


class MapPass(NamedTuple):
    workers: Workers
    depth: int
    seed: int
    epoch: int
    ledger: Ledger
    replace: bool
    never_empty: bool
    """Other ranks will take this step, so a batch that was emptied is replaced."""
    spares: Callable[[int], Iterator[Any]]
    fits: Callable[[list[Any]], bool]

    def _task(self, indices: list[Any]) -> Task:
        return Task("fetch", self.seed, self.epoch, indices)

    def steps(self, batches: Iterable[list[Any]], position: int) -> Iterator[Step | Failure]:
        tasks = enumerate(map(self._task, islice(batches, position, None)))
        with closing(prefetched(self.workers, tasks, self.depth)) as results:  # type: ignore[type-var]
            for task, fetched in results:
                position += 1
                if not isinstance(fetched, Failure) and fetched.bad:
                    fetched = self._mend(task.argument, fetched, position)
                if isinstance(fetched, Failure):
                    yield fetched
                elif fetched.tally.samples:
                    yield Step(fetched.batch, fetched.tally, position)
                del fetched

    def _mend(self, indices: list[Any], fetched: Any, position: int) -> Collated | Failure:
        """Record the bad samples, and read the batch again with spares in their places if due."""
        wanted, lost = len(indices), len(fetched.bad)
        refill = self.replace or (self.never_empty and not fetched.tally.samples)
        spares = self.spares(position) if refill else iter(())
        while not isinstance(fetched, Failure) and fetched.bad:
            for place, error in fetched.bad:
                self.ledger.record(indices[place], error)
            holes = {place for place, _ in fetched.bad}
            filled = self._filled(indices, holes, spares) if refill else []
            if len(filled) <= len(indices) - len(holes):
                break
            indices = filled
            fetched = self.workers.result(self.workers.submit(self._task(indices), position))
        if not isinstance(fetched, Failure):
            if refill and not fetched.tally.samples:
                raise self.ledger.no_good_sample()
            self.ledger.stats.skipped += wanted - fetched.tally.samples
            self.ledger.stats.replaced += lost - (wanted - fetched.tally.samples)
        return fetched

    def _filled(self, indices: list[Any], holes: set[int], spares: Iterator[Any]) -> list[Any]:
        good = [index for place, index in enumerate(indices) if place not in holes]
        # Only when no other sample is left does one come twice in a batch.
        candidates = chain((spare for spare in spares if spare not in indices), cycle(good))
        filled = list(good)
        for place in sorted(holes):
            for spare in islice(candidates, SPARE_TRIES if filled else None):
                if self.fits([*filled, spare]):
                    filled.insert(place, spare)
                    break
        return filled
