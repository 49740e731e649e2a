"""Datasets that fill one buffer for every sample, so that each read overwrites the one before.

A batch of such samples would be copies of its last. So a dataset's first samples are copied, and
watched. Whatever part of them turns out to be reused is copied from then on, and all else is not.
"""

import copy
import dataclasses
from collections import UserDict
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from typedata._check.arrays import NAMES, bits
from typedata._schema.tensor_classes.subclasses import is_subclassed, plain, with_class_of

WATCHED_SAMPLES = 32
WATCHED_BYTES = 16 * 1024 * 1024
"""With `WATCHED_SAMPLES`, the limit at which the watch ends, once it has seen two samples."""
COMPARED_ITEMS = 4096
"""How many elements of an array, spread evenly, show whether it has changed."""
MAX_DEPTH = 4

_WATCHING = ContextVar("watching", default=True)

Read = Callable[..., Any]
Place = tuple[object, ...]
"""The keys that lead from a sample to one of its parts."""


@contextmanager
def unwatched() -> Iterator[None]:
    """A context in which samples are not copied, so that `check` can name what a dataset reuses."""
    token = _WATCHING.set(False)
    try:
        yield
    finally:
        _WATCHING.reset(token)


class BufferState(NamedTuple):
    """A mutable part of a sample, as it was just after it was read."""

    part: Any
    """The part itself, which is kept alive so that no later sample gets its address by chance."""
    address: int
    content: object


class BufferWatch:
    """Finds out which parts of its samples a dataset reuses, and copies those."""

    def __init__(self) -> None:
        self._states: dict[Place, list[BufferState]] = {}
        self._samples = self._bytes = 0
        self._reused: frozenset[Place] | None = None
        self.is_idle = False
        """True once the dataset is known to reuse nothing."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return BufferWatch, ()

    def around(self, read: Read, samples: int = WATCHED_SAMPLES) -> Read:
        """`read`, such that what it has returned never changes.

        A dataset of few `samples` is watched for one pass, so that none of them is held for long.
        """
        if self.is_idle or _indexes_plain_list(read) or not _WATCHING.get():
            return read
        return partial(self._read, read, min(samples, WATCHED_SAMPLES))

    def _read(self, read: Read, most: int, *arguments: object) -> object:
        if self._reused is not None:
            return _copied(read(*arguments), (), self._reused)
        try:
            return self._noted(read(*arguments))
        finally:
            self._samples += 1
            if self._samples > 1 and (self._samples >= most or self._bytes > WATCHED_BYTES):
                self._find_reused()

    def _noted(self, sample: object) -> object:
        parts = dict(_mutable_parts(sample, ()))
        for place, part in parts.items():
            self._states.setdefault(place, []).append(_state_of(part))
            self._bytes += getattr(part, "nbytes", 0) if _is_buffer(part) else 0
        return _copied(sample, (), _with_outer(parts))

    def _find_reused(self) -> None:
        states, self._states = self._states, {}
        if self._reused is None:  # or another thread has judged
            reused = [place for place, own in list(states.items()) if _is_reused(own)]
            self._reused, self.is_idle = _with_outer(reused), not reused


def _indexes_plain_list(read: Read) -> bool:
    """Whether `read` indexes a plain list, which runs no code that could write to a sample."""
    return type(getattr(read, "__self__", None)) in (list, tuple)


def _is_reused(states: list[BufferState]) -> bool:
    """Whether a part was overwritten by a later read.

    A part that is always the same object counts too: a label may not change for a long time.
    """
    if len(states) > 1 and len({each.address for each in states}) == 1:
        return True
    return any(_state_of(each.part).content != each.content for each in states)


def _with_outer(places: Iterable[Place]) -> frozenset[Place]:
    return frozenset(place[:depth] for place in places for depth in range(len(place) + 1))


def _is_buffer(value: Any) -> bool:
    """Whether a value is an array that can be written to.

    A mapped or broadcast one may be too large to copy.
    """
    kind = type(value)
    if kind is np.ndarray:
        return value.flags.writeable and value.size > 0 and 0 not in value.strides
    if kind is not Tensor and not is_subclassed(value):
        return False
    is_dense = value.is_cpu and value.layout is torch.strided and not value.is_nested
    is_lazy = value.requires_grad or value.is_conj() or value.is_neg()
    if not is_dense or is_lazy or value.dtype not in NAMES:
        return False
    return value.numel() > 0 and 0 not in value.stride()


def _entries(value: Any) -> dict[Any, Any] | None:
    """What a container holds, by key. A list of numbers or of text is not looked into."""
    kind = type(value)  # isinstance would ask a lazy proxy for its class
    if issubclass(kind, dict):
        return dict(dict.items(value))
    if issubclass(kind, UserDict):
        return {"data": value.data}
    if kind is list and value and isinstance(value[0], int | float | str):
        return {}
    if kind is tuple or issubclass(kind, list) or hasattr(kind, "_make"):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(kind) or hasattr(kind, "__compiled__"):
        return dict(getattr(value, "__dict__", {}))
    return None


def _mutable_parts(value: object, place: Place) -> Iterator[tuple[Place, object]]:
    if _is_buffer(value):
        yield place, value
    elif len(place) <= MAX_DEPTH and (entries := _entries(value)) is not None:
        if not isinstance(value, tuple):
            yield place, value
        for key, item in entries.items():
            yield from _mutable_parts(item, (*place, key))


def _state_of(part: Any) -> BufferState:
    if not _is_buffer(part):
        items = part if type(part) is list else (_entries(part) or {}).values()
        return BufferState(part, id(part), list(map(id, items)))
    array = bits(plain(part)) if isinstance(part, Tensor) else part
    content = array.flat[:: array.size // COMPARED_ITEMS + 1].tobytes()
    return BufferState(part, array.ctypes.data, content)


def _copied(value: Any, place: Place, places: Container[Place]) -> Any:
    """`value`, with a copy of each of its parts at `places`."""
    if place not in places:
        return value
    if _is_buffer(value):
        if isinstance(value, np.ndarray):
            return value.copy("K")
        return with_class_of(value, plain(value).clone())
    if (entries := _entries(value)) is None:
        return value
    entries = {key: _copied(item, (*place, key), places) for key, item in entries.items()}
    if isinstance(value, tuple):
        return getattr(type(value), "_make", tuple)(entries.values())
    clone = copy.copy(value)
    if isinstance(clone, dict):
        dict.update(clone, entries)
    elif isinstance(clone, list):
        clone[: len(entries)] = entries.values()
    else:
        vars(clone).update(entries)
    return clone
