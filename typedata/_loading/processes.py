"""Worker processes, each with a pipe of its own.

torch's workers share one queue, where a worker that is killed in the middle of a message leaves
the reader waiting for ever. A pipe with one writer ends when its writer does.
"""

import itertools
import os
import pickle
import queue
import random
import signal
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.util import register_after_fork
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils import worker as torch_worker

from typedata._errors import portable
from typedata._loading.fetch import Fetcher, Task
from typedata._loading.workers import JOIN_SECONDS, Failure, attempt, timed_out
from typedata._memory import handover, libc
from typedata._memory.shared import WorkerGoneError, worker_allocator

WATCH_SECONDS = 1.0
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
        try:
            self._workers[worker][1].send_bytes(message)
        except OSError as error:
            raise self._death(worker) from error
        self._results[serial] = _PENDING
        return serial, worker

    def result(self, ticket: tuple[int, int]) -> Any:
        serial, worker = ticket
        try:
            while self._results[serial] is _PENDING:
                self._receive(worker)
        except BaseException:  # after Ctrl-C too, a message may be half read
            self.close(wait=False)
            raise
        return self._results.pop(serial)

    def _receive(self, worker: int) -> None:
        pipe = self._workers[worker][1]
        ready = wait([pipe, *(each.sentinel for each, _ in self._workers)], self.timeout or None)
        if not ready:
            raise timed_out(self.timeout)
        if pipe not in ready:
            raise self._death(
                next(n for n, (p, _) in enumerate(self._workers) if p.sentinel in ready)
            )
        try:
            message = pipe.recv_bytes()
        except (EOFError, OSError) as error:
            raise self._death(worker) from error
        # Even a discarded batch is unpickled: dropping it is what frees its segments.
        try:
            serial, value = pickle.loads(message)
        except (WorkerGoneError, EOFError, ConnectionError, FileNotFoundError) as error:
            raise self._death(worker) from error  # it died before we fetched a descriptor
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

    # Tasks are taken in by a thread, so that neither side can block writing to the other.
    tasks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    stopped = threading.Event()
    threading.Thread(target=_take_tasks, args=(pipe, tasks, stopped), daemon=True).start()
    threading.Thread(target=_watch_parent, daemon=True).start()
    while (message := tasks.get()) and not stopped.is_set():
        serial, *task = pickle.loads(message)
        value = started if isinstance(started, Failure) else attempt(fetcher, Task(*task))
        reply = _reply(serial, value, fetcher)
        del value  # so that the parent alone holds its segments
        try:
            pipe.send_bytes(reply)
        except OSError:
            break


def _reply(serial: int, value: Any, fetcher: Fetcher) -> bytes:
    if not isinstance(value, Failure):
        try:
            return handover.dumps((serial, value), fetcher.memory)
        except Exception as error:
            error.add_note("This was raised while sending a batch from a worker process.")
            value = Failure(error)
    return pickle.dumps((serial, Failure(portable(value.error))))


def _take_tasks(pipe: Any, tasks: Any, stopped: threading.Event) -> None:
    try:
        while message := pipe.recv_bytes():
            tasks.put(message)
    except (EOFError, OSError):
        pass
    stopped.set()
    tasks.put(b"")


def _watch_parent() -> None:
    watchdog = torch_worker.ManagerWatchdog()
    while watchdog.is_alive():
        time.sleep(WATCH_SECONDS)
    os._exit(1)
