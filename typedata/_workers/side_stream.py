"""Copying a batch to a GPU: through pinned memory, on a stream that training does not use."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from typedata._batch.transfer import Walk, is_strided, pin
from typedata._schema.tensor_classes import subclasses

Arrival = Callable[[], Any]
"""A function that the consumer's thread calls to get a batch whose transfer has begun."""


@functools.cache
def side_stream(device: torch.device) -> Any:
    """The stream that copies to `device`.

    Each device has only one, since the allocator caches freed memory for each stream apart.
    """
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
        if isinstance(leaf, Tensor) and _is_plain(bare := subclasses.plain(leaf)):
            plain[id(leaf)] = bare
        elif not isinstance(leaf, Tensor) and hasattr(leaf, "pin_memory"):
            return pin(leaf)
        return leaf

    batch = Walk(prepare, "to").apply(batch)
    # Each is an allocation of its own. For parts of one buffer, `record_stream` would do nothing,
    # and whoever kept one field would keep them all.
    with backend.stream(stream):
        copies = {
            key: _staged(tensor, pinned=device.type != "cpu").to(device, non_blocking=True)
            for key, tensor in plain.items()
        }
        copied = stream.record_event()

    def on_device(leaf: Any, name: str) -> Any:
        if id(leaf) in copies:
            return subclasses.with_class_of(leaf, copies[id(leaf)])
        return leaf.to(device)  # jagged and sparse tensors, and objects, on the consumer's stream

    def arrive() -> Any:
        consumer = backend.current_stream(device)
        consumer.wait_event(copied)
        for copy in copies.values():
            if not copy.is_cpu:
                copy.record_stream(consumer)
        return Walk(on_device, "to").apply(batch)

    return arrive


def _is_plain(leaf: object) -> bool:
    return type(leaf) is Tensor and leaf.is_cpu and is_strided(leaf) and not leaf.requires_grad


def _staged(tensor: Tensor, *, pinned: bool) -> Tensor:
    """Copy a tensor to the buffer from which it is sent.

    Even a pinned tensor is copied, since a `collate_fn` may fill it again before it has arrived.

    A channels-last tensor stays so, and an expanded one becomes dense.
    """
    return torch.empty_like(tensor, pin_memory=pinned and tensor.numel() > 0).copy_(tensor)
