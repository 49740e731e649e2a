"""Buffers that are reused, but only when nothing refers to them.

Fresh pages cost more than the copy into them, so large fields are written to recycled memory.
Each field gets a segment of its own: keeping one field keeps no other.
"""

import math
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor

from typedata._check.arrays import NUMPY, from_bits

SMALL_BYTES = 64 * 1024
"""The size up to which a field is not pooled, and passes between processes by value."""
ALIGNMENT = 64
IDLE_TICKS = 16
"""The number of batches after which a pool forgets a segment that it has not lent out."""
SWEEP_TICKS = 8
"""The number of batches between a pool's searches for idle segments."""

_NO_TURNS = nullcontext()

Allocation = tuple[Tensor, np.ndarray]
"""Uninitialised memory, as the tensor for the batch and as the array to write to."""


class Segment:
    """A buffer that is lent to one holder at a time."""

    def __init__(self, memory: memoryview) -> None:
        self.memory = memory
        self.last_tick = 0
        self._lease: Callable[[], np.ndarray | None] = lambda: None

    @property
    def free(self) -> bool:
        return self._lease() is None

    def lend(self, nbytes: int, dtype: np.dtype) -> np.ndarray:
        # Every view, tensor and export of this array keeps it alive. A tensor, or a slice of a
        # long-lived array, would die while such views live.
        lease = np.frombuffer(self.memory, dtype, nbytes // dtype.itemsize)
        self._lease = weakref.ref(lease)
        return lease


class Allocator:
    """An allocator that gives every field fresh memory."""

    def empty(self, shape: Sequence[int], dtype: str) -> Allocation:
        numpy_dtype = NUMPY[dtype]
        nbytes = math.prod(shape) * numpy_dtype.itemsize
        if nbytes > SMALL_BYTES:
            return self._large(shape, dtype, nbytes)
        array = np.empty(shape, numpy_dtype)
        return from_bits(array, dtype), array

    def _large(self, shape: Sequence[int], dtype: str, nbytes: int) -> Allocation:
        array = self._flat(nbytes, NUMPY[dtype]).reshape(shape)
        tensor = from_bits(array, dtype)
        keep_with(tensor.untyped_storage(), array)
        return tensor, array

    def _flat(self, nbytes: int, dtype: np.dtype) -> np.ndarray:
        padded = np.empty(nbytes + ALIGNMENT, np.uint8)
        start = -padded.ctypes.data % ALIGNMENT
        return padded[start : start + nbytes].view(dtype)

    def tick(self) -> None:
        """Marks the start of a batch."""

    def turn(self) -> AbstractContextManager[object]:
        """The lock, if any, that a thread holds while it collates."""
        return _NO_TURNS


class SizeClass:
    """A pool's segments of one size, oldest first."""

    def __init__(self) -> None:
        self.segments: list[Segment] = []
        self._unsearched = iter(self.segments)
        self._last_tick = 0

    def first_free(self, now: int) -> Segment | None:
        """The first free segment. It is always the first, so that surplus segments fall idle.

        Within a batch each search goes on where the last ended, so a thousand listed tensors cost
        a thousand steps.
        """
        if now != self._last_tick:
            self._unsearched, self._last_tick = iter(self.segments), now
        for segment in self._unsearched:
            if segment.free:
                return segment
        return None

    def forget_idle(self, now: int) -> None:
        """Drop the segments that are idle.

        The memory of a forgotten segment goes when its last holder does.
        """
        self.segments = [each for each in self.segments if now - each.last_tick <= IDLE_TICKS]
        self._unsearched = iter(self.segments)


class Pool(Allocator):
    """Recycles large buffers. It never waits: with no segment free, it makes one."""

    def __init__(self) -> None:
        self._by_size: defaultdict[int, SizeClass] = defaultdict(SizeClass)
        self._ticks = 0
        self._lock = threading.Lock()
        self._turns = threading.RLock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def turn(self) -> AbstractContextManager[object]:
        # Threads that collate small batches side by side only pass the GIL back and forth, at
        # twice the cost of taking turns. Large copies release it for long enough to overlap.
        if self._by_size:
            return _NO_TURNS
        return self._turns

    def _new_segment(self, size: int) -> Segment:
        return Segment(super()._flat(size, NUMPY["uint8"]).data)

    def _flat(self, nbytes: int, dtype: np.dtype) -> np.ndarray:
        # Few size classes let ragged batches share segments. Untouched pages cost nothing.
        size = 1 << (nbytes - 1).bit_length()
        by_size, now = self._by_size, self._ticks
        with self._lock:
            segment = by_size[size].first_free(now) or by_size[2 * size].first_free(now)
            if segment is None:
                segment = self._new_segment(size)
                by_size[size].segments.append(segment)
            segment.last_tick = now
            return segment.lend(nbytes, dtype)

    def tick(self) -> None:
        self._ticks += 1
        if self._ticks % SWEEP_TICKS:
            return
        with self._lock:
            for size_class in self._by_size.values():
                size_class.forget_idle(self._ticks)


FRESH = Allocator()


def new_shared_storage(nbytes: int) -> torch.UntypedStorage:
    """Uninitialised shared memory. `share_memory_()` would first fill a private copy."""
    return torch.UntypedStorage._new_shared(nbytes)


def keep_with(storage: torch.UntypedStorage, owner: object) -> None:
    """Keep `owner`, whose memory `storage` uses, alive for as long as the storage is.

    torch holds it only until a queue or `share_memory_()` moves the storage to other memory, while
    an array from `numpy()` goes on pointing at the old. torch keeps a storage's attributes.
    """
    storage._typedata_owner = owner  # type: ignore[attr-defined]
