"""A cheap checksum of any value, the same in every process. It looks at a small part only."""

import zlib
from collections.abc import Mapping
from itertools import islice
from numbers import Number
from pathlib import PurePath

import numpy as np
import torch

ITEMS = 16
"""Of an array or a container, about this many items count."""


def fingerprint(value: object, depth: int = 3) -> int:
    return zlib.crc32(repr(_digest(value, depth)).encode(errors="replace"))


def combined(checksum: int, more: int) -> int:
    return zlib.crc32(more.to_bytes(4), checksum)


def _digest(value: object, depth: int) -> object:
    """Plain data whose `repr` holds no address."""
    kind = type(value)
    if kind is int or kind is float or value is None:
        return value
    if isinstance(value, str | bytes):
        return len(value), value[:64], value[-64:]
    if isinstance(value, torch.Tensor):
        try:
            return _digest(value.numpy(), depth)
        except (TypeError, RuntimeError):  # numpy lacks its dtype or layout, or it needs grad
            return value.numel()
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return value.shape
        return value.shape, value.flat[:: value.size // ITEMS + 1].tobytes()
    if depth and isinstance(value, Mapping):
        return [_digest(item, depth - 1) for item in islice(value.values(), ITEMS)]
    if depth and isinstance(value, list | tuple):
        return len(value), [_digest(item, depth - 1) for item in value[:: len(value) // ITEMS + 1]]
    if isinstance(value, Number | np.generic | PurePath):
        return str(value)
    if depth and hasattr(kind, "__dataclass_fields__"):
        return [
            _digest(getattr(value, name, None), depth - 1) for name in kind.__dataclass_fields__
        ]
    return kind.__name__
