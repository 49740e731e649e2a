"""Worker processes, each with a pipe of its own, as their parent sees them.

torch's workers share one queue, where a worker that is killed in the middle of a message leaves
the reader waiting for ever. A pipe with one writer ends when its writer does.
"""

import itertools
import os
import pickle
import select
import signal
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.context import BaseContext
from multiprocessing.util import register_after_fork
from typing import Any

import torch

from typedata._batch.memory.shared import WorkerGoneError
from typedata._workers.pools import (
    JOIN_SECONDS,
    BackgroundPool,
    Failure,
    ResultT,
    TaskT,
    WorkerTimeoutError,
)
from typedata._workers.worker_main import Assignment, serve

PIPE_BYTES = 64 * 1024 if sys.platform == "linux" else 4096
"""The bytes of tasks that fit in a pipe's buffer, with the kernel's overhead for each message."""
MESSAGE_OVERHEAD = 1024


class WorkerDiedError(RuntimeError):
    """Raised when a worker process has exited unexpectedly."""

    how = ""
    """How the worker ended, such as "it was killed by SIGSEGV."."""


class _WorkerProcess:
    """One process, our end of its pipe, and the tasks that it has not answered."""

    def __init__(self, context: BaseContext | None, assignment: Assignment) -> None:
        starter: Any = context or torch.multiprocessing
        self.number = assignment.number
        self.pipe, their_end = starter.Pipe()
        # Were our end open in a forked worker too, closing it would not end the pipe.
        register_after_fork(self.pipe, type(self.pipe).close)
        self.process = starter.Process(target=serve, args=(their_end, assignment), daemon=True)
        with their_end:
            self.process.start()
        self.unsent: deque[bytes] = deque()
        self.unanswered: deque[int] = deque()
        self._poller = None
        if hasattr(select, "poll"):  # the pipe's own `poll` builds a selector for each call
            self._poller = select.poll()
            self._poller.register(self.pipe, select.POLLIN)

    def send_what_fits(self) -> None:
        # Were we to block on a full pipe while the worker blocks on a reply, neither would go on.
        while self.unsent:
            size = len(self.unsent[0]) + MESSAGE_OVERHEAD
            if self.unanswered and size + sum(self.unanswered) > PIPE_BYTES:
                return
            self.unanswered.append(size)
            self.pipe.send_bytes(self.unsent.popleft())

    def wait(self, seconds: float) -> bool:
        """Whether a reply has begun within `seconds`. 0 waits for ever."""
        if self._poller is None:
            return self.pipe.poll(seconds or None)
        return bool(self._poller.poll(seconds * 1000 or None))

    def death(self) -> WorkerDiedError:
        how = _describe_exit(self.process.exitcode)
        error = WorkerDiedError(
            f"DataLoader worker {self.number} (pid {self.process.pid}) exited unexpectedly: {how}"
        )
        error.how = how
        return error


def _describe_exit(code: int) -> str:
    if code >= 0:
        return f"it ended with status {code}."
    names = {each.value: each.name for each in signal.Signals}  # real-time signals have none
    name = names.get(-code, f"signal {-code}")
    if name == "SIGKILL":
        return "it was killed by SIGKILL. The system may have run out of memory."
    return f"it was killed by {name}."


class Processes(BackgroundPool[TaskT, ResultT]):
    """Processes that are set up as torch's workers are.

    Args:
        run: What each process calls for a task.
        count: How many processes the dataset is told that there are.
        dataset: What `get_worker_info().dataset` gives.
        seed: Each process seeds its global generators with this plus its number.
        init_fn: Called once in each process, with its number.
        timeout: The seconds to wait for a result. 0 waits for ever.
        context: The way to start processes.
        only: Start the process with this number alone.
    """

    def __init__(
        self,
        run: Callable[[TaskT], ResultT],
        count: int,
        *,
        dataset: object,
        seed: int = 0,
        init_fn: Callable[[int], object] | None = None,
        timeout: float = 0,
        context: BaseContext | None = None,
        only: int | None = None,
    ) -> None:
        self._timeout = timeout
        self._owner = os.getpid()
        self._tickets = itertools.count()
        self._workers: list[_WorkerProcess] = []
        self._awaited: dict[int, _WorkerProcess] = {}
        self._results: dict[int, ResultT | Failure] = {}
        try:
            for number in range(count):
                if only in (None, number):
                    assignment = Assignment(run, init_fn, dataset, number, count, seed + number)
                    self._workers.append(_WorkerProcess(context, assignment))
        except BaseException:
            self.close()
            raise

    def submit(self, task: TaskT, worker: int) -> int:
        self._require_open()
        ticket = next(self._tickets)
        chosen = self._workers[worker % len(self._workers)]
        chosen.unsent.append(pickle.dumps((ticket, task)))
        self._awaited[ticket] = chosen
        try:
            chosen.send_what_fits()
        except BaseException as error:
            self._fail(chosen, error)
            raise
        return ticket

    def result(self, ticket: int) -> ResultT | Failure:
        self._require_open()
        while ticket not in self._results:
            self._receive(self._awaited[ticket])
        return self._results.pop(ticket)

    def discard(self, ticket: int) -> None:
        self._awaited.pop(ticket, None)
        self._results.pop(ticket, None)

    def has_result(self) -> bool:
        oldest = min([*self._results, *self._awaited], default=None)
        if oldest in self._awaited:
            return self._awaited[oldest].pipe.poll()
        return oldest is not None

    def _require_open(self) -> None:
        if self.closed:
            raise RuntimeError("The loader's worker processes have been stopped.")

    def _receive(self, worker: _WorkerProcess) -> None:
        if not worker.wait(self._timeout):
            raise WorkerTimeoutError(self._timeout)
        try:
            # Even a discarded batch is unpickled: dropping it is what frees its segments.
            ticket, result = pickle.loads(worker.pipe.recv_bytes())
            worker.unanswered.popleft()
            if self._awaited.pop(ticket, None):
                self._results[ticket] = result
            worker.send_what_fits()
        except BaseException as error:
            self._fail(worker, error)
            raise

    def _fail(self, worker: _WorkerProcess, error: BaseException) -> None:
        """Close the pool, since a message may be half way. Raises if the worker's death is why."""
        death = None
        # A death shows as the end of the pipe, or when a segment's descriptor is fetched.
        if isinstance(error, WorkerGoneError | EOFError | OSError):
            worker.process.join(JOIN_SECONDS)
            if not worker.process.is_alive():
                death = worker.death()
        self.close(wait=False)
        if death is not None:
            raise death from error

    def close(self, wait: bool = True) -> None:
        if self.closed or os.getpid() != self._owner:  # a forked child inherits this object
            return
        self.closed = True
        deadline = time.monotonic()
        if wait and not self.stalled:
            deadline += JOIN_SECONDS
        for worker in self._workers:
            # An empty message ends the worker even if a process that we forked shares this end.
            with worker.pipe, suppress(OSError):
                worker.pipe.send_bytes(b"")
        for worker in self._workers:
            worker.process.join(max(0, deadline - time.monotonic()))
            worker.process.kill()
            worker.process.join()
        # Dropped and not closed: the collector may run this at any moment, and a closed `Process`
        # raises in any code that is going through `active_children()`.
        self._workers.clear()
        self._awaited.clear()
        self._results.clear()
