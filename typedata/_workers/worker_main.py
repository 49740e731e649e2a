"""What a worker process does from its start to its end."""

import io
import os
import pickle
import random
import signal
import threading
import time
from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.reduction import ForkingPickler
from types import FunctionType
from typing import Any, Protocol, runtime_checkable

import cloudpickle
import numpy as np
import torch

from typedata._batch.memory import libc
from typedata._schema.errors import portable
from typedata._workers.pools import Failure, attempt, start_worker
from typedata._workers.replies import REPLY_MEMORY
from typedata._workers.torch_workers import become_worker, parent_watch

WATCH_SECONDS = 1.0


@runtime_checkable
class Pipe(Protocol):
    def send_bytes(self, message: bytes, /) -> None: ...
    def recv_bytes(self) -> bytes: ...


@dataclass
class Assignment:
    """All that one worker is given. A forked worker inherits it, and any other unpickles it."""

    run: Callable[[Any], object]
    init_fn: Callable[[int], object] | None
    dataset: object
    number: int
    count: int
    seed: int

    def __reduce__(self) -> tuple[object, ...]:
        file = io.BytesIO()
        pickler = _CodePickler(file)
        pickler.dump(dict(vars(self)))  # a copy, or holding the pickler would make a cycle
        # It holds temporary tensors, whose descriptors must stay open until the worker has started.
        vars(self)["_pickler"] = pickler
        return _load_assignment, (file.getvalue(),)


def _load_assignment(content: bytes) -> Assignment:
    return Assignment(**pickle.loads(content))


class _CodePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Sends lambdas and local code by value, and all else as multiprocessing does."""

    def __init__(self, file: io.BytesIO) -> None:
        shared: Any = ForkingPickler(io.BytesIO()).dispatch_table
        self.dispatch_table = ChainMap(shared, cloudpickle.Pickler.dispatch_table)
        super().__init__(file)

    def reducer_override(self, value: object) -> object:
        if not isinstance(value, FunctionType | type) or type(value) in self.dispatch_table:
            return NotImplemented
        if value.__module__ == "__main__" and "<" not in value.__qualname__:
            return NotImplemented  # the worker imports the script, and must use its own classes
        return super().reducer_override(value)


def serve(pipe: Pipe, assignment: Assignment) -> None:
    """Answer tasks until the parent closes its end of the pipe, or dies."""
    _set_up(assignment)
    failure = start_worker(assignment.init_fn, assignment.number)
    with suppress(EOFError, ConnectionError):
        while message := pipe.recv_bytes():
            ticket, task = pickle.loads(message)
            if failure is not None:
                pipe.send_bytes(_reply(ticket, failure))
            else:  # the result gets no name, so that the parent alone holds its segments
                pipe.send_bytes(_reply(ticket, attempt(assignment.run, task)))


def _set_up(assignment: Assignment) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a trainer's handler is inherited by fork
    threading.Thread(target=_exit_with_parent, args=[parent_watch()], daemon=True).start()
    torch.set_num_threads(1)
    random.seed(assignment.seed)
    torch.manual_seed(assignment.seed)
    np.random.seed(np.random.SeedSequence(assignment.seed).generate_state(4))
    libc.keep_freed_memory()
    become_worker(assignment.number, assignment.count, assignment.seed, assignment.dataset)


def _reply(ticket: int, result: object) -> bytes:
    if not isinstance(result, Failure):
        try:
            return REPLY_MEMORY.dumps((ticket, result))
        except Exception as error:
            error.add_note("This was raised while sending a batch from a worker process.")
            result = Failure(error)
    return pickle.dumps((ticket, Failure(portable(result.error))))


def _exit_with_parent(parent_is_alive: Callable[[], bool]) -> None:
    while parent_is_alive():
        time.sleep(WATCH_SECONDS)
    os._exit(1)
