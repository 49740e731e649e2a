"""Pools that run a callable on tasks: what they share, and the pool without workers."""

import abc
from collections import deque
from collections.abc import Callable, Generator, Iterable
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

TaskT = TypeVar("TaskT")
ResultT = TypeVar("ResultT")

JOIN_SECONDS = 5.0
"""How long workers are given to finish their tasks when a pool closes, as torch's are."""


class Failure(NamedTuple):
    """What a task raised. The pool goes on with the next task."""

    error: BaseException


class Interruption(NamedTuple):
    """A wait that a timeout or Ctrl-C cut short. The task is still under way."""

    error: BaseException


class WorkerTimeoutError(RuntimeError):
    def __init__(self, seconds: object) -> None:
        super().__init__(f"DataLoader timed out after {seconds} seconds")


def attempt(run: Callable[[TaskT], ResultT], task: TaskT) -> ResultT | Failure:
    try:
        return run(task)
    except StopIteration as error:  # it would pass for the end of the epoch
        wrapped = RuntimeError("StopIteration was raised while making a batch")
        wrapped.__cause__ = error
        return Failure(wrapped)
    except Exception as error:
        return Failure(error)


def start_worker(init_fn: Callable[[int], object] | None, number: int) -> Failure | None:
    """Run `init_fn`, and return its failure, with which the worker then answers every task."""
    if init_fn is not None and isinstance(result := attempt(init_fn, number), Failure):
        return result
    return None


class WorkerPool(abc.ABC, Generic[TaskT, ResultT]):
    """Runs one callable on tasks, and gives the results in order."""

    closed = False
    stalled = False
    """Whether the last wait timed out, so that a worker may be stuck."""

    @abc.abstractmethod
    def map(
        self, tasks: Iterable[tuple[int, TaskT]], ahead: int
    ) -> Generator[tuple[TaskT, ResultT | Failure | Interruption], None, None]:
        """Each task with its result, in order, while up to `ahead` more are under way.

        A task comes with a number, which picks its worker. After an `Interruption` the same task
        is yielded again. The generator itself raises only if the pool has failed and is closed.
        """

    def has_result(self) -> bool:
        """Whether the oldest task under way is done."""
        return False

    def close(self, wait: bool = True) -> None:
        self.closed = True


class Inline(WorkerPool[TaskT, ResultT]):
    """Runs each task in the caller, when its result is asked for."""

    def __init__(self, run: Callable[[TaskT], ResultT]) -> None:
        self._run = run

    def map(
        self, tasks: Iterable[tuple[int, TaskT]], ahead: int
    ) -> Generator[tuple[TaskT, ResultT | Failure | Interruption], None, None]:
        for _, task in tasks:
            yield task, attempt(self._run, task)


class BackgroundPool(WorkerPool[TaskT, ResultT]):
    """A pool whose workers run while the caller does."""

    @abc.abstractmethod
    def submit(self, task: TaskT, worker: int) -> int:
        """Start a task without waiting, and return its ticket."""

    @abc.abstractmethod
    def result(self, ticket: int) -> ResultT | Failure:
        """Wait for a task. If this raises and the pool is still open, it may be called again."""

    @abc.abstractmethod
    def discard(self, ticket: int) -> None:
        """Give up a task's result."""

    def map(
        self, tasks: Iterable[tuple[int, TaskT]], ahead: int
    ) -> Generator[tuple[TaskT, ResultT | Failure | Interruption], None, None]:
        started = ((task, self.submit(task, worker)) for worker, task in tasks)
        pending: deque[tuple[TaskT, int]] = deque()
        # Results are popped as they are yielded: a paused generator must not hold a batch.
        ready: list[ResultT | Failure | Interruption] = []
        try:
            pending.extend(islice(started, ahead))
            while pending:
                task, ticket = pending[0]
                try:
                    ready.append(self.result(ticket))
                except BaseException as error:
                    if self.closed:
                        raise
                    self.stalled = isinstance(error, WorkerTimeoutError)
                    ready.append(Interruption(error))
                else:
                    self.stalled = False
                    pending.popleft()
                    pending.extend(islice(started, 1))
                yield task, ready.pop()
        finally:
            for _, ticket in pending:
                self.discard(ticket)
