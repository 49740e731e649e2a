"""The objects that a dataset holds, found without running any of its code."""

import functools
import io
import itertools
import logging
import pickle
import random
import types
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

SEARCHED_OBJECTS = 2000
SEARCHED_ITEMS = 16
"""How many items of each list or dict of data are searched.

What the first few samples hold, the rest do too.
"""

_GLOBAL_RANDOM = random.random.__self__  # type: ignore[attr-defined]
_OPAQUE = (type, types.ModuleType, logging.Logger, np.ndarray, torch.Tensor, io.IOBase, str, bytes)
_PASSED_OVER: tuple[type, ...] = (int, float, str, types.NoneType, *weakref.ProxyTypes)
_LIBRARIES = ("builtins", "abc", "typing", "torch", "typedata")
"""The libraries whose code refers to nothing of a user's."""

Step = tuple[str, Any]


def reachable(
    root: object, name: str, stop: Callable[[object], bool], seen: set[int] | None = None
) -> Iterator[Step]:
    """Objects by their path from `root`, nearest first. None is looked into that `stop` names."""
    if seen is None:
        seen = set()
    queue, limit = deque([(name, root)]), len(seen) + SEARCHED_OBJECTS
    seen.add(id(root))
    while queue:
        path, value = queue.popleft()
        yield path, value
        if len(seen) >= limit or stop(value):
            continue
        for step, child in _children(value):
            if id(child) not in seen and not issubclass(type(child), _PASSED_OVER):
                seen.add(id(child))
                queue.append((path + step, child))


def state_of(generator: object) -> bytes:
    if isinstance(generator, torch.Generator):
        return generator.get_state().numpy().tobytes()
    return pickle.dumps(generator)


def _children(value: Any) -> list[Step]:
    kind = type(value)  # isinstance would ask a lazy proxy for its __class__
    # Memory from multiprocessing is a mapped file that is meant to be shared.
    if issubclass(kind, _OPAQUE) or str(kind.__module__).startswith("multiprocessing"):
        return []
    if issubclass(kind, dict | list | tuple):
        return _items(value) + _attributes(value)
    if issubclass(kind, functools.partial):
        return [(".func", value.func), (".args", value.args), (".keywords", value.keywords)]
    if issubclass(kind, types.MethodType | types.BuiltinMethodType):
        if value.__self__ is _GLOBAL_RANDOM:
            return []
        return [("", value.__self__), ("", getattr(value, "__func__", None))]
    if issubclass(kind, types.FunctionType):
        return _variables(value) + _attributes(value)
    return _attributes(value)


def _items(container: dict[Any, Any] | list[Any] | tuple[Any, ...]) -> list[Step]:
    items: Iterator[tuple[object, object]]
    if isinstance(container, dict):
        items = iter(dict.items(container))
    elif isinstance(container, list):
        items = enumerate(list.__iter__(container))
    else:
        items = enumerate(tuple.__iter__(container))
    first = list(itertools.islice(items, SEARCHED_ITEMS))
    if first and callable(first[0][1]):  # the steps of a transform all differ
        first += itertools.islice(items, SEARCHED_OBJECTS)
    return [(f"[{key!r}]", item) for key, item in first]


def _attributes(value: object) -> list[Step]:
    attributes: dict[str, Any] = {}
    if issubclass(type(value), Dataset):  # its methods may use a module's variables
        for kind in reversed(type(value).__mro__):
            if not _is_library_module(kind.__module__):
                attributes |= vars(kind)
    with suppress(AttributeError):
        attributes |= object.__getattribute__(value, "__dict__")
    return [(f".{key}", item) for key, item in attributes.items()]


def _variables(function: types.FunctionType) -> list[Step]:
    """What a function takes from its closure, its module and its defaults."""
    if _is_library_module(function.__globals__.get("__name__", "")):
        return []
    code, scope = function.__code__, function.__globals__
    variables = {name: scope[name] for name in _names_in(code) if name in scope}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            variables[name] = cell.cell_contents
    positional = reversed(code.co_varnames[: code.co_argcount])
    variables |= zip(positional, reversed(function.__defaults__ or ()), strict=False)
    variables |= function.__kwdefaults__ or {}
    return [(f".<{name}>", value) for name, value in variables.items()]


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _is_library_module(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES
