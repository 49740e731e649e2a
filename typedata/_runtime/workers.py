"""Three ways to run tasks: in the caller, on threads, and in processes."""

import queue
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

from typedata._loader.fetch import Task

JOIN_SECONDS = 2.0
"""How long a worker is given to finish its task when the loader closes."""


class Failure(NamedTuple):
    """What a task raised. The pass goes on after it, as a stock loader's does."""

    error: BaseException


@runtime_checkable
class Workers(Protocol):
    count: int
    closed: bool

    def submit(self, task: Task, worker: int) -> Any:
        """Start a task, and return its ticket."""

    def result(self, ticket: Any) -> Any:
        """Wait for a task's value or `Failure`. Raises only if the workers themselves failed."""

    def discard(self, ticket: Any) -> None: ...
    def close(self) -> None: ...


def attempt(run: Callable[[Any], Any], argument: Any) -> Any:
    try:
        return run(argument)
    except StopIteration as error:  # it would pass for the end of the epoch
        wrapped = RuntimeError("StopIteration was raised while making a batch")
        wrapped.__cause__ = error
        return Failure(wrapped)
    except Exception as error:
        return Failure(error)


def timed_out(seconds: float) -> RuntimeError:
    return RuntimeError(f"DataLoader timed out after {seconds} seconds")


class Inline:
    """Runs each task when its result is asked for."""

    count, closed = 1, False

    def __init__(self, run: Callable[[Task], Any]) -> None:
        self.run = run

    def submit(self, task: Task, worker: int) -> Task:
        return task

    def result(self, ticket: Task) -> Any:
        return attempt(self.run, ticket)

    def discard(self, ticket: Task) -> None:
        """It never started."""

    def close(self) -> None:
        self.closed = True


class _Ticket:
    """A future with one reader, which costs far less than a `Future`."""

    def __init__(self, task: Task) -> None:
        self.task: Task | None = task
        self.value: queue.SimpleQueue[Any] = queue.SimpleQueue()


class Threads:
    """Daemon threads that share one queue, so a read that is stuck cannot block the exit."""

    def __init__(
        self,
        run: Callable[[Task], Any],
        count: int,
        initialise: Callable[[int], Any] | None,
        timeout: float,
    ) -> None:
        self.count, self.timeout, self.closed = count, timeout, False
        self._tickets: queue.SimpleQueue[_Ticket | None] = queue.SimpleQueue()
        self._threads = [
            threading.Thread(
                target=_serve,
                args=(run, self._tickets, initialise, n),
                name="typedata",
                daemon=True,
            )
            for n in range(count)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, task: Task, worker: int) -> _Ticket:
        self._tickets.put(ticket := _Ticket(task))
        return ticket

    def result(self, ticket: _Ticket) -> Any:
        try:
            return ticket.value.get(timeout=self.timeout or None)
        except queue.Empty:
            self.close(wait=False)
            raise timed_out(self.timeout) from None

    def discard(self, ticket: _Ticket) -> None:
        ticket.task = None

    def close(self, wait: bool = True) -> None:
        if not self.closed:
            self.closed = True
            for _ in self._threads:
                self._tickets.put(None)
            for thread in self._threads:
                if wait and thread is not threading.current_thread():
                    thread.join(JOIN_SECONDS)


def _serve(
    run: Callable[[Task], Any], tickets: Any, initialise: Callable[[int], Any] | None, number: int
) -> None:
    started = attempt(initialise, number) if initialise else None
    while (ticket := tickets.get()) is not None:
        if (task := ticket.task) is not None:
            try:
                ticket.value.put(started if isinstance(started, Failure) else attempt(run, task))
            except (
                BaseException
            ) as error:  # such as SystemExit, which would leave the loader waiting
                ticket.value.put(Failure(error))
        del ticket  # an idle thread must not hold a batch's buffers
