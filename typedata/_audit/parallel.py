"""Deals a scan's positions to workers and ranks, and outlives the workers that die of them."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch.distributed as dist

from typedata._audit.errorlog import Fault
from typedata._audit.scanner import Findings, Scanner
from typedata._errors import Problem
from typedata._reader import Mark
from typedata._runtime.processes import Processes, WorkerDiedError
from typedata._runtime.workers import Failure

TASK_SECONDS = 0.2
FIRST_TASK, LARGEST_TASK = 8, 2048
LARGEST_TABLE_TASK = 1 << 19
TASKS_AHEAD = 2


class Backlog:
    """Positions that are still to be read, handed out in tasks of about `TASK_SECONDS`."""

    def __init__(self, positions: range, scanner: Scanner) -> None:
        self.positions = positions
        self.largest_task = LARGEST_TABLE_TASK if scanner.by_column else LARGEST_TASK
        self.task_size = FIRST_TASK

    def take(self) -> range:
        taken = self.positions[: self.task_size]
        self.positions = self.positions[self.task_size :]
        return taken

    def clear(self) -> None:
        self.positions = range(0)

    def learn(self, found: Findings) -> None:
        if found.ended:
            self.clear()
        if found.seconds:
            in_time = int(found.samples * TASK_SECONDS / found.seconds)
            self.task_size = max(2, min(in_time, 8 * self.task_size, self.largest_task))


@dataclass
class _Job:
    """What a worker runs: it scans a range of positions, and reads a list of them again."""

    scanner: Scanner
    mark: Mark

    def __call__(self, positions: range | list[int]) -> Findings:
        if isinstance(positions, list):
            return self.scanner.reread(positions)
        found = self.scanner.scan(positions, self.mark)
        self.mark.clear()
        return found


class ScanWorker:
    """One worker process, replaced when it dies. Alone in its pool, it takes no other with it."""

    def __init__(self, scanner: Scanner, number: int, count: int) -> None:
        self.scanner, self.number, self.count = scanner, number, count
        self._mark = Mark()
        self._pool: Processes[range | list[int], Findings] | None = None

    def _running(self) -> Processes[range | list[int], Findings]:
        if self._pool is None or self._pool.closed:
            self._mark.clear()
            job, dataset = _Job(self.scanner, self._mark), self.scanner.source.dataset
            self._pool = Processes(job, self.count, dataset=dataset, only=self.number)
        return self._pool

    def _result(self, ticket: int) -> Findings:
        found = self._running().result(ticket)
        if isinstance(found, Failure):
            raise found.error
        return found

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close(wait=False)

    def scan(self, backlog: Backlog) -> Iterator[Findings]:
        due: deque[range] = deque()
        tickets: deque[int] = deque()
        while True:
            while len(due) < TASKS_AHEAD and (positions := backlog.take()):
                due.append(positions)
            if not due:
                return
            try:
                if unsent := list(due)[len(tickets) :]:
                    tickets.extend(self._running().submit(each, 0) for each in unsent)
                    yield Findings()  # so that the other workers start before we wait
                found = self._result(tickets.popleft())
            except WorkerDiedError as death:
                tickets.clear()
                yield self._recover(death, due, backlog)
                continue
            due.popleft()
            backlog.learn(found)
            yield found
            if found.ended:
                return

    def _recover(self, death: WorkerDiedError, due: deque[range], backlog: Backlog) -> Findings:
        """Take out of `due` whatever would kill the next worker too."""
        mark = self._mark.get()
        if mark is None:
            raise death
        wanted, killer = mark
        if wanted == killer:
            readable = [part for positions in due for part in _without(positions, killer)]
            found = self._blame(killer, death)
        else:  # the stream itself dies on the way, so only what lies before can be read
            readable = [range(each.start, min(each.stop, killer), each.step) for each in due]
            backlog.clear()
            found = Findings(ended=True, broke_off=True)
        due.clear()
        due.extend(filter(None, readable))
        return found

    def _blame(self, position: int, death: WorkerDiedError) -> Findings:
        hint = "Native code crashed on this sample, or it took too much memory. Read it alone."
        problem = Problem(None, "crash", f"the worker that read it died: {death.how}", hint)
        found = Findings()
        origin = self.scanner.source.origin(position)
        found.samples, found.faults = 1, [Fault(position, origin, "could not be read", problem)]
        return found

    def reread(self, positions: list[int]) -> Findings:
        try:
            return self._result(self._running().submit(positions, 0))
        except WorkerDiedError:  # a crash that comes and goes; the scan names those that it met
            return Findings()


def _without(positions: range, position: int) -> list[range]:
    if position not in positions:
        return [positions]
    at = positions.index(position)
    return [positions[:at], positions[at + 1 :]]


def scan_here(scanner: Scanner, positions: range) -> Iterator[Findings]:
    backlog = Backlog(positions, scanner)
    while taken := backlog.take():
        found = scanner.scan(taken)
        backlog.learn(found)
        yield found


def in_turn(scans: Iterable[Iterator[Findings]]) -> Iterator[Findings]:
    turns = deque(scans)
    while turns:
        found = next(turns[0], None)
        if found is None:
            turns.popleft()
        else:
            turns.rotate(-1)
            yield found


def of_all_ranks(own: Iterator[Findings]) -> Generator[Findings, None, None]:
    """Every rank's findings, on every rank, a task at a time."""
    group = None
    if dist.get_backend() != "gloo":
        group = dist.new_group(backend="gloo")
    own = (found for found in own if found.samples or found.ended or found.interrupted)
    while True:
        gathered: list[Any] = [None] * dist.get_world_size()
        dist.all_gather_object(gathered, next(own, None), group)
        if not any(gathered):
            return
        yield from filter(None, gathered)
