"""What a dataset object holds that does not survive being copied into workers."""

import contextlib
import functools
import io
import itertools
import logging
import mmap
import pickle
import random
import sqlite3
import types
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from typedata._errors import Problem

SEARCHED_OBJECTS = 2000
SEARCHED_ITEMS = 16
"""Of each list or dict. What the first few samples hold, the rest do too."""

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator)
_GLOBAL_RANDOM = random.random.__self__  # type: ignore[attr-defined]
_HANDLES = (np.memmap, mmap.mmap, sqlite3.Connection)
_OPAQUE = (type, types.ModuleType, logging.Logger, np.ndarray, torch.Tensor, io.IOBase, str, bytes)


class HeldObjects:
    """Found before any sample is read: what a dataset opens on first use is each worker's own."""

    def __init__(self, dataset: object) -> None:
        self.generators: dict[str, Any] = {}
        self.warnings: list[Problem] = []
        for path, value in _reachable(dataset, "dataset"):
            if isinstance(value, _GENERATORS):
                is_global = value is np.random.mtrand._rand  # which each worker seeds anew
                if not is_global and not isinstance(value, random.SystemRandom):
                    self.generators[path] = value
            elif _is_open(value) and not self.warnings:
                self.warnings.append(_open_handle(path, value))

    def generator_states(self) -> dict[str, bytes]:
        return {path: _state_of(generator) for path, generator in self.generators.items()}


def repeated_draws(path: str) -> Problem:
    return Problem(
        None,
        "generator",
        f"{path} is a random generator that every worker gets a copy of, so workers will repeat "
        "its draws, in every epoch",
        "Draw from self.rng(i), which differs by sample and by epoch.",
    )


def _open_handle(path: str, value: object) -> Problem:
    harm = "Forked workers share its position and state, and spawned ones cannot be sent it."
    if isinstance(value, np.memmap):
        harm = "A spawned worker is sent a copy of all its data."
    return Problem(
        None,
        "open file",
        f"{path} is an open {type(value).__name__}, held before the workers start",
        f"{harm}\nKeep the path, and open it in each worker, on the first read.",
    )


def _state_of(generator: object) -> bytes:
    if isinstance(generator, torch.Generator):
        return generator.get_state().numpy().tobytes()
    return pickle.dumps(generator)


def _is_open(value: object) -> bool:
    if isinstance(value, io.IOBase):
        with contextlib.suppress(OSError, ValueError):  # in memory, or closed
            return value.readable() and value.fileno() > 2
        return False
    library, name = type(value).__module__.partition(".")[0], type(value).__name__
    if library == "h5py":
        return name in ("File", "Group", "Dataset") and bool(value)
    if isinstance(value, np.memmap):
        return value.filename is not None  # a copy of one keeps the class
    return isinstance(value, _HANDLES) and not getattr(value, "closed", False)


def _reachable(root: object, name: str) -> Iterator[tuple[str, Any]]:
    """Objects by their path from `root`, nearest first. No property or `__getattr__` runs."""
    queue, seen = deque([(name, root)]), {id(root)}
    while queue and len(seen) < SEARCHED_OBJECTS:
        path, value = queue.popleft()
        yield path, value
        for step, child in _children(value):
            if id(child) not in seen and not isinstance(child, int | float | str | None):
                seen.add(id(child))
                queue.append((path + step, child))
    yield from queue


def _children(value: Any) -> list[tuple[str, Any]]:
    # Memory from multiprocessing is a mapped file that is meant to be shared.
    if isinstance(value, _OPAQUE) or type(value).__module__.startswith("multiprocessing"):
        return []
    if isinstance(value, dict | list | tuple):
        items = dict.items(value) if isinstance(value, dict) else enumerate(value)
        return [(f"[{key!r}]", item) for key, item in itertools.islice(items, SEARCHED_ITEMS)]
    if isinstance(value, functools.partial):
        return [(".func", value.func), (".args", value.args), (".keywords", value.keywords)]
    if isinstance(value, types.MethodType | types.BuiltinMethodType):
        if value.__self__ is _GLOBAL_RANDOM:
            return []
        return [("", value.__self__)]
    try:
        attributes = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return []
    return [(f".{key}", item) for key, item in attributes.items()]
