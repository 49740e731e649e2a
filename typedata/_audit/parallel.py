"""Deals a reading's positions to workers and ranks, and outlives the workers that die of them.

Both the survey that a schema is inferred from and the scan that checks it are such a `Reading`.
"""

import abc
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import torch.distributed as dist

from typedata._audit.reader import Lane, Mark, Reader, auditing
from typedata._workers.pools import Failure
from typedata._workers.processes import Processes, WorkerDiedError

TASK_SECONDS = 0.2
FIRST_TASK, LARGEST_TASK = 8, 2048
LARGEST_TABLE_TASK = 1 << 19
TABLE_OVERHEADS = 8
"""A table's task may take so many times as long as its fastest: a wide one is slow at any size."""
TASKS_AHEAD = 2


@dataclass
class TaskResult:
    """What came of reading some positions."""

    samples: int = 0
    seconds: float = 0.0
    part: str = ""
    """Whose part this is, of a stream that splits itself."""
    ended: bool = False
    broke_off: bool = False
    interrupted: bool = False
    answer: Any = None
    """What the function of a `revisit` has returned."""


R = TypeVar("R", bound=TaskResult)


class Reading(abc.ABC, Generic[R]):
    """What is done with each sample. It lives in the caller, or as a copy in each worker."""

    source: Reader
    by_column = False
    result_type: type[R]

    @abc.abstractmethod
    def read(self, positions: Sequence[int], mark: Mark | None) -> R: ...

    @abc.abstractmethod
    def crash_at(self, position: int, how: str) -> R:
        """The result for a sample whose reading has killed a worker."""

    def timed(self, positions: Sequence[int], mark: Mark | None = None) -> R:
        started = time.perf_counter()
        with auditing():
            result = self.read(positions, mark)
        result.seconds = time.perf_counter() - started
        return result


class Backlog:
    """Positions that are still to be read, handed out in tasks of about `TASK_SECONDS`."""

    def __init__(self, positions: Sequence[int], *, by_column: bool) -> None:
        self.positions = positions
        self.largest_task = LARGEST_TABLE_TASK if by_column else LARGEST_TASK
        self.task_size, self.least_seconds = FIRST_TASK, float("inf")
        self.overheads = TABLE_OVERHEADS * by_column

    def take(self) -> Sequence[int]:
        taken = self.positions[: self.task_size]
        self.positions = self.positions[self.task_size :]
        return taken

    def clear(self) -> None:
        self.positions = range(0)

    def learn(self, result: TaskResult) -> None:
        if result.ended:
            self.clear()
        if result.seconds:
            self.least_seconds = min(self.least_seconds, result.seconds)
            due = max(TASK_SECONDS, self.overheads * self.least_seconds)
            in_time = int(result.samples * due / result.seconds)
            self.task_size = max(2, min(in_time, 8 * self.task_size, self.largest_task))


@dataclass
class _WorkerSide:
    """What a worker runs: it reads positions, or applies a function to its copy of the reading."""

    reading: Reading[Any]
    mark: Mark

    def __call__(self, task: Sequence[int] | Callable[[Any], Any]) -> Any:
        if callable(task):
            return task(self.reading)
        result = self.reading.timed(task, self.mark)
        self.mark.clear()
        return result


class ScanWorker(Generic[R]):
    """One worker process, replaced when it dies. Alone in its pool, it takes no other with it."""

    def __init__(self, reading: Reading[R], number: int, count: int) -> None:
        self.reading, self.number, self.count = reading, number, count
        self._mark = Mark()
        self._pool: Processes[Any, R] | None = None

    def _running(self) -> Processes[Any, R]:
        if self._pool is None or self._pool.closed:
            self._mark.clear()
            job, dataset = _WorkerSide(self.reading, self._mark), self.reading.source.dataset
            self._pool = Processes(job, self.count, dataset=dataset, only=self.number)
        return self._pool

    def _result(self, ticket: int) -> R:
        result = self._running().result(ticket)
        if isinstance(result, Failure):
            raise result.error
        return result

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close(wait=False)

    def call(self, function: Callable[[Any], R]) -> R:
        """Apply `function` to the worker's copy of the reading."""
        try:
            return self._result(self._running().submit(function, 0))
        except WorkerDiedError:  # a crash that comes and goes; the scan names those that it met
            return self.reading.result_type()

    def read(self, backlog: Backlog) -> Iterator[R]:
        due: deque[Sequence[int]] = deque()
        tickets: deque[int] = deque()
        while True:
            while len(due) < TASKS_AHEAD and (positions := backlog.take()):
                due.append(positions)
            if not due:
                return
            try:
                if unsent := list(due)[len(tickets) :]:
                    tickets.extend(self._running().submit(each, 0) for each in unsent)
                    yield self.reading.result_type()  # so that the others start before we wait
                result = self._result(tickets.popleft())
            except WorkerDiedError as death:
                tickets.clear()
                yield self._recover(death, due, backlog)
                continue
            due.popleft()
            backlog.learn(result)
            yield result
            if result.ended:
                return

    def _recover(self, death: WorkerDiedError, due: deque[Sequence[int]], backlog: Backlog) -> R:
        """Take out of `due` whatever would kill the next worker too."""
        mark = self._mark.get()
        if mark is None:
            raise death
        wanted, killer = mark
        if wanted == killer:
            readable = [part for positions in due for part in _without(positions, killer)]
            result = self.reading.crash_at(killer, death.how)
        else:  # the stream itself dies on the way, so only what lies before can be read
            readable = [each[: bisect_left(each, killer)] for each in due]
            backlog.clear()
            result = self.reading.result_type(ended=True, broke_off=True)
        due.clear()
        due.extend(filter(None, readable))
        return result


def _without(positions: Sequence[int], position: int) -> list[Sequence[int]]:
    if position not in positions:
        return [positions]
    at = positions.index(position)
    return [positions[:at], positions[at + 1 :]]


@contextmanager
def workers_for(reading: Reading[R], count: int) -> Iterator[list[ScanWorker[R]]]:
    with ExitStack() as stack:
        yield [stack.enter_context(closing(ScanWorker(reading, n, count))) for n in range(count)]


def revisit(reading: Reading[Any], workers: int, function: Callable[[Reader], Any]) -> Any:
    """What `function` makes of the reader: in a worker, if there are any. `None` if that dies."""
    with workers_for(reading, min(workers, 1)) as pool:
        task = partial(_answered, function)
        return (pool[0].call(task) if pool else task(reading)).answer


def _answered(function: Callable[[Reader], Any], reading: Reading[R]) -> R:
    with auditing():
        return reading.result_type(answer=function(reading.source))


def results_of(reading: Reading[R], lanes: list[Lane], pool: list[ScanWorker[R]]) -> Iterator[R]:
    """Have each worker read its lane, or without workers read the one lane here."""
    backlogs = {id(lane): Backlog(lane.positions, by_column=reading.by_column) for lane in lanes}
    if not pool:
        [lane] = lanes
        return _of_lane(_read_here(reading, backlogs[id(lane)]), lane)
    pairs = zip(pool, lanes, strict=True)
    return _in_turn([_of_lane(worker.read(backlogs[id(lane)]), lane) for worker, lane in pairs])


def _read_here(reading: Reading[R], backlog: Backlog) -> Iterator[R]:
    while taken := backlog.take():
        result = reading.timed(taken)
        backlog.learn(result)
        yield result


def _of_lane(results: Iterator[R], lane: Lane) -> Iterator[R]:
    for result in results:
        result.part = lane.part
        yield result


def _in_turn(lanes: Iterable[Iterator[R]]) -> Iterator[R]:
    turns = deque(lanes)
    while turns:
        result = next(turns[0], None)
        if result is None:
            turns.popleft()
        else:
            turns.rotate(-1)
            yield result


def of_all_ranks(own: Iterator[R]) -> Generator[R, None, None]:
    """Every rank's results, on every rank, a task at a time."""
    group = None
    if dist.get_backend() != "gloo":
        group = dist.new_group(backend="gloo")
    own = (result for result in own if result.samples or result.ended or result.interrupted)
    while True:
        gathered: list[Any] = [None] * dist.get_world_size()
        dist.all_gather_object(gathered, next(own, None), group)
        if not any(gathered):
            return
        yield from filter(None, gathered)
