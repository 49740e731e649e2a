"""A pool of worker threads."""

import itertools
import queue
import threading
import time
from collections.abc import Callable
from typing import Generic

from typedata._workers.pools import (
    JOIN_SECONDS,
    BackgroundPool,
    Failure,
    ResultT,
    TaskT,
    WorkerTimeoutError,
    attempt,
    start_worker,
)


class _LightFuture(Generic[TaskT, ResultT]):
    """A future with one reader, which costs far less than a `Future`."""

    result: ResultT | Failure

    def __init__(self, task: TaskT) -> None:
        self.task = task
        self.wanted = True
        self.done = False
        self.running = threading.Lock()
        self.running.acquire()

    def finish(self, result: ResultT | Failure) -> None:
        self.result, self.done = result, True
        self.running.release()


class Threads(BackgroundPool[TaskT, ResultT]):
    """Daemon threads that share one queue, so a read that is stuck cannot block the exit."""

    def __init__(
        self,
        run: Callable[[TaskT], ResultT],
        count: int,
        *,
        init_fn: Callable[[int], object] | None = None,
        timeout: float = 0,
    ) -> None:
        self._timeout = timeout
        self._tickets = itertools.count()
        self._jobs: dict[int, _LightFuture[TaskT, ResultT]] = {}
        self._queue: queue.SimpleQueue[_LightFuture[TaskT, ResultT] | None] = queue.SimpleQueue()
        self._threads = []
        for number in range(count):
            arguments = run, init_fn, number
            thread = threading.Thread(None, self._serve, "typedata", arguments, daemon=True)
            thread.start()
            self._threads.append(thread)

    def submit(self, task: TaskT, worker: int) -> int:
        ticket = next(self._tickets)
        self._jobs[ticket] = _LightFuture(task)
        self._queue.put(self._jobs[ticket])
        return ticket

    def result(self, ticket: int) -> ResultT | Failure:
        if self.closed:
            raise RuntimeError("The loader's worker threads have been stopped.")
        job = self._jobs[ticket]
        if not job.done and not job.running.acquire(timeout=self._timeout or -1):
            raise WorkerTimeoutError(self._timeout)
        return self._jobs.pop(ticket).result

    def discard(self, ticket: int) -> None:
        if job := self._jobs.pop(ticket, None):
            job.wanted = False

    def has_result(self) -> bool:
        oldest = next(iter(self._jobs.values()), None)
        return oldest is not None and oldest.done

    def close(self, wait: bool = True) -> None:
        if self.closed:
            return
        self.closed = True
        for ticket in list(self._jobs):
            self.discard(ticket)
        for _ in self._threads:
            self._queue.put(None)
        if self.stalled or not wait:
            return
        deadline = time.monotonic() + JOIN_SECONDS
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(max(0, deadline - time.monotonic()))

    def _serve(
        self, run: Callable[[TaskT], ResultT], init_fn: Callable[[int], object] | None, number: int
    ) -> None:
        failure = start_worker(init_fn, number)
        while job := self._queue.get():
            try:
                if failure is not None:
                    job.finish(failure)
                elif job.wanted:
                    job.finish(attempt(run, job.task))
            except BaseException as error:  # such as SystemExit, which would leave us waiting
                job.finish(Failure(error))
            del job  # an idle thread must not hold a batch's buffers
