"""Copying a batch to a GPU: through pinned memory, on a stream that training does not use."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from typedata._batch.transfer import Walk, is_strided, pin
from typedata._integrations import torch_subclasses
from typedata._memory.pool import ALIGNMENT, SMALL_BYTES

Arrival = Callable[[], Any]
"""Called on the consumer's thread, to get a batch whose transfer has begun."""


@functools.cache
def side_stream(device: torch.device) -> Any:
    """One for each device, since the allocator caches freed memory for each stream apart."""
    return torch.get_device_module(device).Stream()


def begin_copy(batch: Any, device: torch.device) -> Arrival:
    """Queue the copies to `device`, which must be this thread's current one.

    Plain tensors are read before this returns. torch's caching host allocator reuses each pinned
    buffer once its copy has completed.
    """
    backend = torch.get_device_module(device)
    stream = side_stream(device)
    plain: dict[int, Tensor] = {}

    def prepare(leaf: Any, name: str) -> Any:
        if isinstance(leaf, Tensor) and _is_plain(bare := torch_subclasses.plain(leaf)):
            plain[id(leaf)] = bare
        elif not isinstance(leaf, Tensor) and hasattr(leaf, "pin_memory"):
            return pin(leaf)
        return leaf

    batch = Walk(prepare, "to").apply(batch)
    # Small tensors travel alone, or keeping a label would keep its images.
    groups = [{key: tensor} for key, tensor in plain.items() if tensor.nbytes <= SMALL_BYTES]
    groups.append({key: tensor for key, tensor in plain.items() if tensor.nbytes > SMALL_BYTES})
    buffers: list[Tensor] = []
    copies: dict[int, Tensor] = {}
    with backend.stream(stream):
        for group in filter(None, groups):
            tensors = list(group.values())
            buffer = gather(tensors, pinned=device.type != "cpu").to(device, non_blocking=True)
            buffers.append(buffer)
            copies.update(zip(group, carve(buffer, tensors), strict=True))
        copied = stream.record_event()

    def on_device(leaf: Any, name: str) -> Any:
        if id(leaf) in copies:
            return torch_subclasses.with_class_of(leaf, copies[id(leaf)])
        return leaf.to(device)  # jagged and sparse tensors, and objects, on the consumer's stream

    def arrive() -> Any:
        consumer = backend.current_stream(device)
        consumer.wait_event(copied)
        # On the buffers: the allocator does not know the storages that are carved from them.
        for buffer in buffers:
            if not buffer.is_cpu:
                buffer.record_stream(consumer)
        return Walk(on_device, "to").apply(batch)

    return arrive


def _is_plain(leaf: object) -> bool:
    return type(leaf) is Tensor and leaf.is_cpu and is_strided(leaf) and not leaf.requires_grad


def _aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


def gather(tensors: Sequence[Tensor], *, pinned: bool) -> Tensor:
    """One new buffer with a copy of each tensor."""
    size = sum(_aligned(tensor.nbytes) for tensor in tensors)
    buffer = torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=pinned and size > 0)
    for part, tensor in zip(carve(buffer, tensors), tensors, strict=True):
        part.copy_(tensor)
    return buffer


def carve(buffer: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    """Tensors in `buffer`, each with its own storage: views would share one version counter."""
    if len(like) == 1:  # it may as well own the allocation, which keeps record_stream working
        storages = [buffer.untyped_storage()]
    else:
        storages = _slices(buffer.untyped_storage(), like)
    parts = []
    for storage, tensor in zip(storages, like, strict=True):
        # A channels-last tensor stays so, and an expanded one becomes dense.
        strides = torch.empty_like(tensor, device="meta").stride()
        part = torch.empty(0, dtype=tensor.dtype, device=buffer.device)
        parts.append(part.set_(storage, 0, tensor.shape, strides))
    return parts


def _slices(storage: torch.UntypedStorage, like: Sequence[Tensor]) -> list[torch.UntypedStorage]:
    slices = []
    start = 0
    for tensor in like:
        slices.append(storage[start : start + tensor.nbytes])
        start += _aligned(tensor.nbytes)
    return slices
