"""Deals a scan's positions to workers and ranks, and outlives the workers that die of them."""

from collections import deque
from collections.abc import Generator, Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch.utils.data._utils import worker as torch_worker

from typedata._audit.errorlog import Fault
from typedata._audit.scanner import Findings, Scanner
from typedata._audit.source import Mark
from typedata._errors import Problem
from typedata._loader.fetch import Fetcher, Task
from typedata._runtime.processes import Processes
from typedata._runtime.workers import Failure

TASK_SECONDS = 0.2
FIRST_TASK, LARGEST_TASK = 8, 2048
TASKS_AHEAD = 2


class Backlog:
    """Positions that are still to be read, handed out in tasks of about `TASK_SECONDS`."""

    def __init__(self, positions: range) -> None:
        self.positions, self.size = positions, FIRST_TASK

    def take(self) -> range:
        taken, self.positions = self.positions[: self.size], self.positions[self.size :]
        return taken

    def learn(self, found: Findings) -> None:
        if found.ended:
            self.positions = range(0)
        if found.seconds:
            fits = int(found.samples * TASK_SECONDS / found.seconds)
            self.size = max(2, min(fits, 8 * self.size, LARGEST_TASK))


class _Job(Fetcher):
    """A scanner, in the form that the loader's worker processes run."""

    def __init__(self, scanner: Scanner, number: int, count: int) -> None:
        super().__init__(scanner.source.dataset, scanner.schema, None, None, True, None, False)
        self.scanner, self.number, self.count = scanner, number, count
        self.mark = Mark()

    def introduce(self, _: int) -> None:
        """Each worker is a pool of its own, but the dataset must see it as one of many."""
        torch_worker._worker_info = torch_worker.WorkerInfo(
            id=self.number, num_workers=self.count, seed=torch.initial_seed(), dataset=self.dataset
        )

    def __call__(self, task: Task) -> Any:
        if task.method == "reread":
            return self.scanner.reread(task.argument)
        found = self.scanner.scan(task.argument, self.mark)
        self.mark.clear()
        return found


class Lane:
    """One worker process, replaced when it dies. Alone in its pool, it takes no other with it."""

    def __init__(self, scanner: Scanner, number: int, count: int) -> None:
        self.scanner, self.number = scanner, number
        self.job = _Job(scanner, number, count)
        self.pool: Processes | None = None

    def _submit(self, method: str, argument: Any) -> Any:
        if self.pool is None:
            self.job.mark.clear()
            self.pool = Processes(self.job, 1, self.job.introduce, 0, None, self.number)
        return self.pool.submit(Task(method, 0, 0, argument), 0)

    def _result(self, ticket: Any) -> Any:
        assert self.pool is not None
        return self.pool.result(ticket)

    def close(self) -> None:
        if self.pool is not None:
            self.pool.close(wait=False)
            self.pool = None

    def scan(self, backlog: Backlog) -> Iterator[Findings]:
        due: deque[range] = deque()
        tickets: deque[Any] = deque()
        while True:
            while len(due) < TASKS_AHEAD and (positions := backlog.take()):
                due.append(positions)
            if not due:
                return
            try:
                if len(tickets) < len(due):
                    tickets += [self._submit("scan", each) for each in list(due)[len(tickets) :]]
                    yield self.scanner.nothing()  # so that the other lanes start before we wait
                found = self._result(tickets.popleft())
            except RuntimeError as death:
                self.close()
                tickets.clear()
                if (mark := self.job.mark.get()) is None:
                    raise
                wanted, killer = mark
                if wanted == killer:
                    due = deque(filter(None, (part for r in due for part in _without(r, killer))))
                    yield self._blame(killer, death)
                else:  # the stream itself dies on the way, so only what lies before can be read
                    due = deque(
                        filter(None, (range(r.start, min(r.stop, killer), r.step) for r in due))
                    )
                    backlog.positions = range(0)
                    yield Findings(ended=True, broke_off=True)
                continue
            if isinstance(found, Failure):
                raise found.error
            due.popleft()
            backlog.learn(found)
            yield found
            if found.ended:
                return

    def _blame(self, position: int, death: RuntimeError) -> Findings:
        how = str(death).partition("exited unexpectedly: ")[2] or str(death)
        hint = "Native code crashed on this sample, or it took too much memory. Read it alone."
        problem = Problem(None, "crash", f"the worker that read it died: {how}", hint)
        found = self.scanner.nothing()
        origin = self.scanner.source.origin(position)
        found.samples, found.faults = 1, [Fault(position, origin, "could not be read", problem)]
        return found

    def reread(self, positions: list[int]) -> Findings:
        try:
            found = self._result(self._submit("reread", positions))
        except RuntimeError:  # a crash that comes and goes; the scan names those that it met
            return self.scanner.nothing()
        if isinstance(found, Failure):
            raise found.error
        return found


def _without(positions: range, position: int) -> list[range]:
    if position not in positions:
        return [positions]
    at = positions.index(position)
    return [positions[:at], positions[at + 1 :]]


def scan_here(scanner: Scanner, positions: range) -> Iterator[Findings]:
    backlog = Backlog(positions)
    while taken := backlog.take():
        backlog.learn(found := scanner.scan(taken))
        yield found


def in_turn(scans: list[Iterator[Findings]]) -> Iterator[Findings]:
    turns = deque(scans)
    while turns:
        if (found := next(turns[0], None)) is None:
            turns.popleft()
        else:
            turns.rotate(-1)
            yield found


def of_all_ranks(own: Iterator[Findings]) -> Generator[Findings, None, None]:
    """Every rank's findings, on every rank, a task at a time."""
    group = None if dist.get_backend() == "gloo" else dist.new_group(backend="gloo")
    own = (found for found in own if found.samples or found.ended or found.interrupted)
    while True:
        gathered: list[Any] = [None] * dist.get_world_size()
        dist.all_gather_object(gathered, next(own, None), group)
        if not any(gathered):
            return
        yield from filter(None, gathered)
