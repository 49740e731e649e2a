"""Pickling for another process: pooled tensors go by reference and small ones by value.

torch's own route opens a file and a socket connection for every tensor of every batch.
"""

import io
import pickle
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch
from torch import Tensor

from typedata._batch.memory.pool import SMALL_BYTES, Allocator, keep_with
from typedata._batch.memory.shared import SharedSegment, unsent_segment
from typedata._check.arrays import NAMES, NUMPY, TORCH, bits, from_bits
from typedata._schema.tensor_classes.subclasses import is_subclassed, reduce_subclassed

PROTOCOL = 5


def dumps(value: object, allocator: Allocator | None = None) -> bytes:
    """Pickle `value` for another process.

    With an `allocator`, large tensors that are not in shared memory yet are copied there.
    """
    file = io.BytesIO()
    pickler = _Pickler(file, PROTOCOL)
    pickler.allocator = allocator
    pickler.segments = {}
    pickler.copies = []
    pickler.dump(value)
    return file.getvalue()


def register(cls: type) -> None:
    """Have any multiprocessing queue, and so any loader, send instances of `cls` our way."""
    ForkingPickler.register(cls, _reduce_whole)


def _reduce_whole(value: object) -> tuple[Any, ...]:
    # This runs in a queue's feeder thread, where an exception hangs the loader: allocate nothing.
    return pickle.loads, (dumps(value),)


class _Pickler(ForkingPickler):
    """Pickles small tensors by value, and those in shared segments by reference."""

    allocator: Allocator | None
    segments: dict[int, SharedSegment | None]
    copies: list[Tensor]

    def reducer_override(self, value: object) -> Any:
        if type(value) is Tensor:
            return self._reduce_tensor(value)
        if isinstance(value, Tensor) and is_subclassed(value) and not value.requires_grad:
            return reduce_subclassed(value)
        if self.dispatch_table.get(type(value)) is _reduce_whole:
            return value.__reduce__()
        return NotImplemented

    def _reduce_tensor(self, tensor: Tensor) -> Any:
        dtype = NAMES.get(tensor.dtype)
        dense = tensor.layout is torch.strided and not tensor.is_nested
        if not (dtype and dense and tensor.is_cpu) or tensor.requires_grad or tensor.is_conj():
            return NotImplemented
        if tensor.nbytes <= SMALL_BYTES:
            content = bytearray(np.ascontiguousarray(bits(tensor.resolve_neg())).data)
            return _from_bytes, (content, dtype, tuple(tensor.shape))
        if self._segment_of(tensor) is None and self.allocator and not tensor.is_shared():
            strides = torch.empty_like(tensor, device="meta").stride()  # as for channels last
            copy = self.allocator.empty(tensor.shape, dtype)[0].as_strided(tensor.shape, strides)
            tensor = copy.copy_(tensor)
            self.copies.append(tensor)  # its lease must last until its segment is pickled
        if (segment := self._segment_of(tensor)) is None:
            return self.dispatch_table[Tensor](tensor)
        # Read now, not when it was collated: a wrapper may have reshaped the tensor in place.
        geometry = tensor.storage_offset(), tuple(tensor.shape), tensor.stride()
        return _from_storage, (segment, dtype, *geometry)

    def _segment_of(self, tensor: Tensor) -> SharedSegment | None:
        # Remembered, since two views in one message share the one lease that can be sent.
        address = tensor.untyped_storage().data_ptr()
        if self.segments.get(address) is None:
            self.segments[address] = unsent_segment(address)
        return self.segments[address]


def _from_bytes(content: bytearray, dtype: str, shape: tuple[int, ...]) -> Tensor:
    tensor = from_bits(np.ndarray(shape, NUMPY[dtype], content), dtype)
    keep_with(tensor.untyped_storage(), content)
    return tensor


def _from_storage(
    storage: torch.UntypedStorage,
    dtype: str,
    offset: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
) -> Tensor:
    return torch.empty(0, dtype=TORCH[dtype], device="cpu").set_(storage, offset, shape, strides)
