"""How a worker's results travel, within the process's limit on open files.

Each new shared segment holds a descriptor until the parent has read the reply. A reply with a
thousand large tensors would run out of them, so past a bound its tensors go through the pipe.
"""

import functools
import io
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from typedata._batch.memory import handover
from typedata._batch.memory.pool import SMALL_BYTES, Allocation, Allocator
from typedata._batch.memory.shared import unsent_segment, worker_allocator
from typedata._check.arrays import NAMES, bits

SHARE_OF_DESCRIPTORS = 6
"""One reply may take a sixth of the process's file descriptors.

Several replies are under way, and the dataset needs some too.
"""


@functools.cache
def _descriptors_for_a_reply() -> int:
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if limit == resource.RLIM_INFINITY:
        return sys.maxsize
    return limit // SHARE_OF_DESCRIPTORS


class ReplyMemory(Allocator):
    """Shared memory while the reply has descriptors left, and then private memory."""

    _opened = 0

    @property
    def exhausted(self) -> bool:
        return self._opened >= _descriptors_for_a_reply()

    def _large(self, shape: Sequence[int], dtype: str, nbytes: int) -> Allocation:
        if self.exhausted:
            return super()._large(shape, dtype, nbytes)
        tensor, array = worker_allocator().empty(shape, dtype)
        segment = unsent_segment(tensor.data_ptr())
        self._opened += segment is None or segment.close.alive  # a reused segment needs none
        return tensor, array

    def tick(self) -> None:
        worker_allocator().tick()

    def dumps(self, reply: object) -> bytes:
        file = io.BytesIO()
        try:
            _ReplyPickler(file, self).dump(reply)
        finally:
            self._opened = 0
        return file.getvalue()


REPLY_MEMORY = ReplyMemory()
"""The allocator of this process's replies, for use in a worker process only."""


class _ReplyPickler(handover._Pickler):
    def __init__(self, file: io.BytesIO, memory: ReplyMemory) -> None:
        super().__init__(file, handover.PROTOCOL)
        self.allocator = self._memory = memory
        self.segments, self.copies = {}, []

    def _reduce_tensor(self, tensor: Tensor) -> Any:
        if self._memory.exhausted and _is_plain_and_large(tensor) and not self._segment_of(tensor):
            content = bytearray(np.ascontiguousarray(bits(tensor.resolve_neg())).data)
            return handover._from_bytes, (content, NAMES[tensor.dtype], tuple(tensor.shape))
        return super()._reduce_tensor(tensor)


def _is_plain_and_large(tensor: Tensor) -> bool:
    dense = tensor.layout is torch.strided and not tensor.is_nested
    if not dense or tensor.requires_grad or tensor.is_conj():
        return False
    return tensor.is_cpu and tensor.dtype in NAMES and tensor.nbytes > SMALL_BYTES
