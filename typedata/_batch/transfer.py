"""Applying one change to every tensor in a batch, or in whatever a user made of it."""

import copy
import dataclasses
from collections.abc import Callable, MutableMapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from typedata._mapping import FieldMapping


def map_tensors(change: Callable[[Tensor], Any], value: Any) -> Any:
    """A copy of the containers in `value`, with `change` applied to each tensor."""
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, MutableMapping):
        views = getattr(type(value), "_views", None) if isinstance(value, FieldMapping) else None
        mapping = copy.copy(value)
        for key, item in value.items():
            if views is None or key not in views.objects:
                mapping[key] = map_tensors(change, item)
        return mapping
    if isinstance(value, PackedSequence):  # its batch_sizes must stay on the CPU
        data, sizes, *orders = value
        return PackedSequence(change(data), sizes, *map_tensors(change, orders))
    if isinstance(value, list | tuple):
        items = [map_tensors(change, item) for item in value]
        return type(value)._make(items) if hasattr(value, "_make") else type(value)(items)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        instance = copy.copy(value)
        for each in dataclasses.fields(value):
            object.__setattr__(instance, each.name, map_tensors(change, getattr(value, each.name)))
        return instance
    return value


def move(value: Any, device: Any, dtype: torch.dtype | None, non_blocking: bool | None) -> Any:
    target = None if device is None else torch.device(device)
    if dtype is not None and not dtype.is_floating_point:
        raise TypeError(f"to() casts floats only, so it takes a float dtype, not {dtype}")
    return map_tensors(lambda tensor: _moved(tensor, target, dtype, non_blocking), value)


def _moved(
    tensor: Tensor, target: torch.device | None, dtype: torch.dtype | None, lazy: bool | None
) -> Tensor:
    if target is None or target.type == "cpu":
        lazy = False  # the caller could read the result before it has arrived
    elif lazy is None:
        lazy = target.type == "cuda" and tensor.is_cpu and tensor.is_pinned()
    dtype = dtype if tensor.is_floating_point() else None
    return tensor.to(device=target, dtype=dtype, non_blocking=lazy)


def pin(value: Any) -> Any:
    return map_tensors(lambda tensor: tensor.pin_memory() if tensor.is_cpu else tensor, value)
