"""Worker processes, each with a pipe of its own.

torch's workers share one queue, where a worker that is killed in the middle of a message leaves
the reader waiting for ever. A pipe with one writer ends when its writer does.
"""

import itertools
import os
import pickle
import random
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.util import register_after_fork
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils import worker as torch_worker

from typedata._errors import portable
from typedata._loader.fetch import Fetcher, Task
from typedata._memory import handover, libc
from typedata._memory.shared import WorkerGoneError, worker_allocator
from typedata._runtime.workers import JOIN_SECONDS, Failure, attempt, timed_out

WATCH_SECONDS = 1.0
PIPE_BYTES = 64 * 1024 if sys.platform == "linux" else 4096
"""Tasks that fit in a pipe's buffer, each counted with the kernel's overhead for a message."""
MESSAGE_OVERHEAD = 1024
_PENDING = object()


class Processes:
    def __init__(
        self,
        fetcher: Fetcher,
        count: int,
        initialise: Callable[[int], Any] | None,
        timeout: float,
        context: Any,
        seed: int,
    ) -> None:
        self.count, self.timeout, self.closed = count, timeout, False
        self._owner = os.getpid()
        self._workers: list[tuple[Any, Any]] = []
        self._results: dict[int, Any] = {}
        self._unanswered: list[deque[int]] = [deque() for _ in range(count)]
        self._serials = itertools.count()
        context = context or torch.multiprocessing
        try:
            for number in range(count):
                ours, theirs = context.Pipe()
                # Were this end open in a forked worker too, closing it would not end the pipe.
                register_after_fork(ours, type(ours).close)
                arguments = (theirs, fetcher, initialise, number, count, seed + number)
                process = context.Process(target=_serve, args=arguments, daemon=True)
                with theirs:
                    process.start()
                self._workers.append((process, ours))
        except BaseException:
            self.close()
            raise

    def submit(self, task: Task, worker: int) -> tuple[int, int]:
        serial, worker = next(self._serials), worker % self.count
        message = pickle.dumps((serial, *task))
        size, unanswered = len(message) + MESSAGE_OVERHEAD, self._unanswered[worker]
        # Were we to block on a full pipe while the worker blocks on a reply, neither would go on.
        while unanswered and size + sum(unanswered) > PIPE_BYTES:
            self._receive(worker)
        unanswered.append(size)
        try:
            self._workers[worker][1].send_bytes(message)
        except OSError as error:
            raise self._death(worker) from error
        self._results[serial] = _PENDING
        return serial, worker

    def result(self, ticket: tuple[int, int]) -> Any:
        serial, worker = ticket
        while self._results[serial] is _PENDING:
            self._receive(worker)
        return self._results.pop(serial)

    def _receive(self, worker: int) -> None:
        pipe = self._workers[worker][1]
        try:
            if self.timeout and not pipe.poll(self.timeout):
                raise timed_out(self.timeout)
            # Even a discarded batch is unpickled: dropping it is what frees its segments.
            serial, value = pickle.loads(pipe.recv_bytes())
        except BaseException as error:  # after Ctrl-C too, a message may be half read
            # A death shows as the end of the pipe, or when a segment's descriptor is fetched.
            if isinstance(error, WorkerGoneError | EOFError | OSError):
                self._workers[worker][0].join(JOIN_SECONDS)
                if not self._workers[worker][0].is_alive():
                    raise self._death(worker) from error
            self.close(wait=False)
            raise
        self._unanswered[worker].popleft()
        if serial in self._results:
            self._results[serial] = value

    def _death(self, worker: int) -> RuntimeError:
        process = self._workers[worker][0]
        process.join(JOIN_SECONDS)
        code = process.exitcode or 0
        how = (
            f"was killed by {signal.Signals(-code).name}"
            if code < 0
            else f"ended with status {code}"
        )
        hint = " The system may have run out of memory." if code == -9 else ""
        message = f"DataLoader worker {worker} (pid {process.pid}) exited unexpectedly: it {how}."
        self.close(wait=False)
        return RuntimeError(message + hint)

    def discard(self, ticket: tuple[int, int]) -> None:
        self._results.pop(ticket[0], None)

    def close(self, wait: bool = True) -> None:
        if self.closed or os.getpid() != self._owner:  # a forked child inherits this object
            return
        self.closed = True
        for process, pipe in self._workers:
            with pipe:
                try:
                    pipe.send_bytes(b"")
                except OSError:
                    process.kill()
        deadline = time.monotonic() + (JOIN_SECONDS if wait else 0)
        for process, _ in self._workers:
            process.join(max(0, deadline - time.monotonic()))
            process.kill()
            process.join()
            process.close()
        self._workers.clear()
        self._results.clear()


def _serve(
    pipe: Any, fetcher: Fetcher, initialise: Any, number: int, count: int, seed: int
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a trainer's handler is inherited by fork
    torch.set_num_threads(1)
    random.seed(seed)
    torch.manual_seed(seed)
    np.random.seed(np.random.SeedSequence(seed).generate_state(4))
    libc.keep_freed_memory()
    torch_worker._worker_info = torch_worker.WorkerInfo(
        id=number, num_workers=count, seed=seed, dataset=fetcher.dataset
    )
    fetcher.memory = worker_allocator()
    started = attempt(initialise, number) if initialise else None

    threading.Thread(target=_watch_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):  # the parent has closed its end
        while message := pipe.recv_bytes():
            serial, *task = pickle.loads(message)
            value = started if isinstance(started, Failure) else attempt(fetcher, Task(*task))
            reply = _reply(serial, value, fetcher)
            del value  # so that the parent alone holds its segments
            pipe.send_bytes(reply)


def _reply(serial: int, value: Any, fetcher: Fetcher) -> bytes:
    if not isinstance(value, Failure):
        try:
            return handover.dumps((serial, value), fetcher.memory)
        except Exception as error:
            error.add_note("This was raised while sending a batch from a worker process.")
            value = Failure(error)
    return pickle.dumps((serial, Failure(portable(value.error))))


def _watch_parent() -> None:
    watchdog = torch_worker.ManagerWatchdog()
    while watchdog.is_alive():
        time.sleep(WATCH_SECONDS)
    os._exit(1)
