"""A worker's pool of shared segments, and its parent's view of them.

A segment is mapped once on each side and then reused. Four flags at its start are all that the
two sides share, and the worker reuses a segment only when neither side refers to it.
"""

import functools
import itertools
import multiprocessing
import os
import shutil
import uuid
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import reduction
from multiprocessing.process import BaseProcess
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from torch.utils.data import get_worker_info

from typedata._batch.memory import libc
from typedata._batch.memory.pool import (
    ALIGNMENT,
    FRESH,
    Allocation,
    Allocator,
    Pool,
    Segment,
    keep_with,
    new_shared_storage,
)
from typedata._check.arrays import TORCH, bits

HELD = 0
"""The flag that the worker sets when it sends a segment, and the parent's last view clears."""
MAPPED = 1
"""The flag that the parent keeps its mapping, so the segment can be sent without a descriptor."""
RETIRED = 2
"""The flag that a forked child may refer to the segment, so it is never reused."""
GONE = 3
"""The flag that the worker has let go of the segment, so the parent need not keep its mapping."""

SWEEP_STEPS = 32
"""How many of a worker's mappings are looked over whenever a segment arrives."""

_LENT: dict[int, "SharedSegment"] = {}
"""The segments that this process has lent to its own tensors, by address."""
_RECEIVED: dict[int, memoryview] = {}
"""The segments of other processes that tensors of this process refer to."""
_MAPPINGS: "weakref.WeakKeyDictionary[BaseProcess, Mappings]" = weakref.WeakKeyDictionary()
"""Mappings kept for reuse. They go with their worker's `Process`, and so with its loader."""
_serials = itertools.count()


class WorkerGoneError(RuntimeError):
    """The worker that sent a segment died before we could map it."""


@runtime_checkable
class SentDescriptor(Protocol):
    """What `multiprocessing` sends in place of a file descriptor."""

    def detach(self) -> int: ...


class SharedSegment(Segment):
    """The worker's side of a segment."""

    def __init__(self, size: int) -> None:
        self.descriptor = libc.memory_file()
        self.close = weakref.finalize(self, os.close, self.descriptor)
        os.ftruncate(self.descriptor, ALIGNMENT + size)
        self.flags = libc.map_shared(self.descriptor, ALIGNMENT + size)
        super().__init__(self.flags[ALIGNMENT:])
        weakref.finalize(self, _mark_gone, self.flags, os.getpid()).atexit = False
        self.address = np.frombuffer(self.memory, np.uint8).ctypes.data
        self.name = uuid.uuid4().bytes
        self.nbytes = 0
        self.lent = self.sent = False

    @property
    def free(self) -> bool:
        reachable = self.close.alive or self.flags[MAPPED]
        return bool(reachable and not (self.lent or self.flags[HELD] or self.flags[RETIRED]))

    def lend(self, nbytes: int, dtype: np.dtype) -> np.ndarray:
        self.nbytes = nbytes
        self.lent, self.sent = True, False
        _LENT[self.address] = self
        lease = super().lend(nbytes, dtype)
        weakref.finalize(lease, self._take_back).atexit = False
        return lease

    def _take_back(self) -> None:
        """End the lease. This runs in any thread and at any moment, so it takes no lock."""
        _LENT.pop(self.address, None)
        self.lent = False

    def __reduce__(self) -> tuple[Any, ...]:
        """Hand the present lease over. It arrives as a storage."""
        handle = None
        if self.close.alive:
            handle = reduction.DupFd(self.descriptor)
            self.close()
        self.sent = True
        self.flags[HELD] = 1
        return _receive, (os.getpid(), self.name, handle, len(self.flags), self.nbytes)


def _mark_gone(flags: memoryview, owner: int) -> None:
    if os.getpid() == owner:
        flags[GONE] = 1


class SharedPool(Pool):
    """A pool whose segments are in shared memory."""

    def _new_segment(self, size: int) -> Segment:
        return SharedSegment(size)


class TorchSharing(Allocator):
    """torch's ordinary shared memory, for systems without glibc."""

    def _large(self, shape: Sequence[int], dtype: str, nbytes: int) -> Allocation:
        try:
            # Writing past the end of /dev/shm would be a bus error, not an exception.
            if os.path.isdir("/dev/shm") and shutil.disk_usage("/dev/shm").free < nbytes:
                raise OSError("/dev/shm is full")
            storage = new_shared_storage(nbytes)
        except (OSError, RuntimeError) as error:
            raise RuntimeError(
                f"A batch needs {nbytes / 2**20:.1f} MiB more of shared memory ({error}). Enlarge "
                "/dev/shm (docker run --shm-size), lower batch_size, num_workers or "
                "prefetch_factor, or use worker_method='thread'."
            ) from error
        tensor = torch.empty(0, dtype=TORCH[dtype], device="cpu").set_(storage).view(tuple(shape))
        return tensor, bits(tensor)


@functools.cache
def worker_allocator() -> Allocator:
    if libc.can_share():
        return SharedPool()
    return TorchSharing()


def in_worker_process() -> bool:
    # Some thread-based loaders set the worker info too.
    return get_worker_info() is not None and multiprocessing.parent_process() is not None


def default_allocator() -> Allocator:
    """Shared memory in any loader's worker process, and fresh memory elsewhere."""
    if in_worker_process():
        return worker_allocator()
    return FRESH


def unsent_segment(address: int) -> SharedSegment | None:
    segment = _LENT.get(address)
    if segment is None or segment.sent:
        return None
    return segment


class Mappings:
    """The segments of one worker that its parent keeps mapped, by name."""

    def __init__(self) -> None:
        self.by_name: dict[bytes, memoryview] = {}
        self._unswept: deque[bytes] = deque()

    def add(self, name: bytes, flags: memoryview) -> None:
        self.by_name[name] = flags
        self._unswept.append(name)
        flags[MAPPED] = 1

    def sweep(self) -> None:
        """Drop what neither side uses: a few at a time, since a user may hold thousands."""
        with suppress(IndexError):  # another thread has taken the last
            for _ in range(min(SWEEP_STEPS, len(self._unswept))):
                name = self._unswept.popleft()
                flags = self.by_name[name]
                if flags[GONE] and not flags[HELD]:
                    del self.by_name[name]
                else:
                    self._unswept.append(name)


def _receive(
    worker: int, name: bytes, handle: SentDescriptor | None, size: int, nbytes: int
) -> torch.UntypedStorage:
    flags = None
    for mappings in list(_MAPPINGS.values()):
        flags = mappings.by_name.get(name, flags)
        mappings.sweep()
    if flags is None:
        flags = _map(worker, name, handle, size)
    lease = np.frombuffer(flags, np.uint8, nbytes, ALIGNMENT)
    serial = next(_serials)
    _RECEIVED[serial] = flags
    weakref.finalize(lease, _release, serial).atexit = False
    storage = torch.from_numpy(lease).untyped_storage()
    keep_with(storage, lease)
    return storage


def _map(worker: int, name: bytes, handle: SentDescriptor | None, size: int) -> memoryview:
    if handle is None:
        raise RuntimeError("A batch made in a loader's worker can be sent only to that loader.")
    try:
        descriptor = handle.detach()
    except (EOFError, ConnectionError, FileNotFoundError) as error:
        raise WorkerGoneError(f"DataLoader worker (pid {worker}) exited unexpectedly") from error
    try:
        flags = libc.map_shared(descriptor, size)
    finally:
        os.close(descriptor)
    if (process := _child_process(worker)) is not None:
        _MAPPINGS.setdefault(process, Mappings()).add(name, flags)
    return flags


def _child_process(pid: int) -> BaseProcess | None:
    for process in multiprocessing.active_children():
        with suppress(ValueError):  # another thread, or a finalizer, has just closed it
            if process.pid == pid:
                return process
    return None


def _release(serial: int) -> None:
    # A forked child has no entry, so it never frees what its parent holds.
    if (flags := _RECEIVED.pop(serial, None)) is not None:
        flags[HELD] = 0


def _before_fork() -> None:
    """Retire every segment that is in use.

    The child inherits every batch that is alive now, and we would not see it let go.
    """
    for flags in [*_RECEIVED.values(), *(segment.flags for segment in list(_LENT.values()))]:
        flags[RETIRED] = 1


def _in_child() -> None:
    for table in (_LENT, _RECEIVED, _MAPPINGS):
        table.clear()
    worker_allocator.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
