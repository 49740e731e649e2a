"""Moving and pinning every tensor in a batch, or in whatever a user made of it."""

import copy
import dataclasses
from collections import UserDict, UserList, deque
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from typedata._schema.sample import FieldMapping
from typedata._schema.tensor_classes.subclasses import is_subclassed, plain, with_class_of

_WITHOUT_TENSORS = frozenset({str, bytes, int, float, bool, type(None)})
_NOT_ON_MPS = (torch.float64, torch.complex128)


class Walk(NamedTuple):
    """Copies the containers in a value, and changes the leaves: tensors, and opaque objects."""

    change: Callable[[Any, str], Any]
    """The function that changes a leaf. It also takes the dotted name of the leaf's field."""
    method: Literal["to", "pin_memory"]
    """The method that makes an object a leaf, since such an object knows best what it holds."""

    def apply(self, value: Any, name: str = "") -> Any:
        if type(value) in _WITHOUT_TENSORS:
            return value
        if isinstance(value, Tensor) or self._is_opaque(value):
            return self.change(value, name)
        if isinstance(value, Mapping):
            return self._mapping(value, name)
        if isinstance(value, PackedSequence):  # its batch_sizes must stay on the CPU
            data, batch_sizes, *orders = value
            return PackedSequence(self.change(data, name), batch_sizes, *self.apply(orders, name))
        if isinstance(value, list | tuple | deque | UserList):
            items = [self.apply(item, name) for item in value]
            rebuild = getattr(value, "_make", type(value))
            return rebuild(items)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            instance = copy.copy(value)
            for field in dataclasses.fields(value):
                item = self.apply(getattr(value, field.name), _dotted(name, field.name))
                object.__setattr__(instance, field.name, item)
            return instance
        return value

    def _is_opaque(self, value: object) -> bool:
        if isinstance(value, FieldMapping | type):
            return False
        # Their own `to` often skips nested values, and would copy tensor by tensor.
        if self.method == "to" and isinstance(value, dict | UserDict | tuple):
            return False
        return callable(getattr(value, self.method, None))

    def _mapping(self, mapping: Mapping[Any, Any], name: str) -> Mapping[Any, Any]:
        python_fields = _python_fields(mapping)
        changed = {}
        for key, item in mapping.items():
            if key not in python_fields or _lists_tensors(item):
                changed[key] = self.apply(item, _dotted(name, key))
        if isinstance(mapping, MutableMapping):
            clone = copy.copy(mapping)
            for key, item in changed.items():
                clone[key] = item
            return clone
        try:
            return type(mapping)(changed)  # type: ignore[call-arg]
        except TypeError:  # as in torch, a class that cannot be rebuilt becomes a dict
            return changed


def _python_fields(mapping: Mapping[Any, Any]) -> frozenset[str]:
    """The keys of a batch that are declared as Python objects."""
    if not isinstance(mapping, FieldMapping):
        return frozenset()
    views = getattr(type(mapping), "_views", None)
    if views is None:
        return frozenset()
    return views.objects


def _lists_tensors(value: object) -> bool:
    """Whether a field of Python objects holds tensors, as one typed with a bare subclass does."""
    return isinstance(value, list) and any(isinstance(item, Tensor) for item in value)


def _dotted(name: str, key: object) -> str:
    return f"{name}.{key}" if name else f"{key}"


def move(
    value: Any,
    device: torch.device | str | int | None,
    dtype: torch.dtype | None,
    non_blocking: bool | None,
) -> Any:
    """`value` on `device`, with its floats cast to `dtype`."""
    if dtype is not None and not dtype.is_floating_point:
        raise TypeError(f"to() casts floats only, so it takes a float dtype, not {dtype}")
    if device is not None:
        device = torch.device(device)

    def move_leaf(leaf: Any, name: str) -> Any:
        if isinstance(leaf, Tensor):
            # torch's own `to` would drop a subclass's attributes.
            if type(leaf) is not Tensor and is_subclassed(leaf) and type(leaf).to is Tensor.to:
                return with_class_of(leaf, move_leaf(plain(leaf), name))
            return _move_tensor(leaf, name, device, dtype, non_blocking)
        if device is None:
            return leaf
        return leaf.to(device)

    return Walk(move_leaf, "to").apply(value)


def _move_tensor(
    tensor: Tensor,
    name: str,
    device: torch.device | None,
    dtype: torch.dtype | None,
    non_blocking: bool | None,
) -> Tensor:
    if dtype is None or not tensor.is_floating_point():
        dtype = tensor.dtype
    if device is None or device.type == "cpu":
        # Always blocking, or the caller could read the result before it has arrived.
        return tensor.to(device=device, dtype=dtype)
    if device.type == "mps" and dtype in _NOT_ON_MPS:
        raise TypeError(
            f"{name or 'The batch'} is {str(dtype).removeprefix('torch.')}, which a Mac's GPU "
            "cannot hold. Declare it as float32, or cast it: batch.to('mps', torch.float32)."
        )
    if non_blocking is None:
        non_blocking = device.type == "cuda" and tensor.is_cpu and tensor.is_pinned()
    return tensor.to(device=device, dtype=dtype, non_blocking=non_blocking)


def pin(value: Any) -> Any:
    """`value` in pinned memory."""
    return Walk(_pin_leaf, "pin_memory").apply(value)


def _pin_leaf(leaf: Any, name: str) -> Any:
    if not isinstance(leaf, Tensor):
        return leaf.pin_memory()
    if not leaf.is_cpu:
        return leaf
    pins_itself = type(leaf).pin_memory is not Tensor.pin_memory
    if type(leaf) is not Tensor and is_subclassed(leaf) and not pins_itself:
        return with_class_of(leaf, _pin_leaf(plain(leaf), name))
    # pin_memory() keeps the strides, and nothing can be written to an expanded tensor.
    if is_strided(leaf) and 0 in leaf.stride():
        leaf = leaf.contiguous()
    return leaf.pin_memory()


def is_strided(tensor: Tensor) -> bool:
    """Whether `tensor` is one array of plain numbers: not sparse, nested or quantized."""
    return tensor.layout is torch.strided and not tensor.is_nested and not tensor.is_quantized
