"""What map-style datasets and streams share: the schema, the epoch, and the wrapping of methods."""

import functools
import operator
import typing
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Self

import numpy as np
from torch.utils.data import Dataset, IterableDataset

from typedata._errors import SchemaError
from typedata._files.load import find_schema
from typedata._loader.loader import TypedLoader
from typedata._loader.sources import Epoch
from typedata._schema.schema import Schema

_ANNOUNCING = ContextVar("announcing", default=False)
"""True while a loader's epoch passes down through a dataset and those that it wraps."""


class TypedBase:
    schema: Any = None
    """The `Schema` class. Set it in `__init__` if it is known only at run time."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        # Not in __init__, which subclasses need not call.
        dataset = super().__new__(cls)
        vars(dataset)["_typedata_epoch"] = Epoch()
        return dataset

    _typedata_epoch: Epoch

    def __init_subclass__(cls, *, schema: Any = None, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if schema is None:
            schema = vars(cls).get("schema") or _schema_argument(cls)
        if schema is not None and not isinstance(schema, property):
            cls.schema = find_schema(schema, cls.__module__)
        wrap(cls, "set_epoch", _set_epoch)

    @property
    def _typedata_name(self) -> str:
        return type(self).__name__

    @property
    def _typedata_schema(self) -> Any:
        name = type(self).__name__
        if self.schema is None:
            raise SchemaError(
                f"{name} has no schema. Write class {name}(TypedDataset[MySchema]), or "
                f"class {name}(TypedDataset, schema='my_schema.yaml')."
            )
        if not isinstance(self.schema, type):
            self.schema = find_schema(self.schema, type(self).__module__)
        return self.schema

    def dataloader(self, *arguments: Any, **keywords: Any) -> TypedLoader:
        """`TypedLoader(self, ...)`."""
        return TypedLoader(self, *arguments, **keywords)

    def rng(self, index: int) -> np.random.Generator:
        """A generator that the seed, the epoch and `index` fix, whatever the number of workers."""
        return np.random.default_rng([*self._typedata_epoch.get(), operator.index(index) % 2**64])

    def _enter_epoch(self, seed: int, epoch: int) -> None:
        """Announce an epoch that a loader chose. No other loader should take it for the user's."""
        announcing = _ANNOUNCING.set(True)
        try:
            self.set_epoch(epoch)
        finally:
            _ANNOUNCING.reset(announcing)
        self._typedata_epoch.set(seed, epoch)

    def _follow_epoch(self) -> None:
        """Catch up with an epoch that was set in another process, or by another loader."""
        seed, epoch = self._typedata_epoch.get()
        if epoch != self._typedata_epoch.announced:
            self._enter_epoch(seed, epoch)

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch for `rng`, for workers, and for this dataset's `TypedLoader`s."""
        _set_epoch(self, None, epoch)

    set_epoch.raw = None  # type: ignore[attr-defined]


def _set_epoch(dataset: Any, own: Any, epoch: int) -> None:
    state, epoch = dataset._typedata_epoch, int(operator.index(epoch))
    if own is not None:
        own(dataset, epoch)
    state.set(state.value[0], epoch)
    state.announced = epoch
    if not _ANNOUNCING.get():
        state.request = [epoch]


def _schema_argument(cls: type) -> Any:
    for base in vars(cls).get("__orig_bases__", ()):
        origin = typing.get_origin(base)
        if isinstance(origin, type) and issubclass(origin, TypedBase):
            for argument in typing.get_args(base):
                if (
                    isinstance(argument, type)
                    and issubclass(argument, Schema)
                    and argument is not Schema
                ):
                    return argument
    return None


def unwrapped(cls: type, name: str, after: type | None = None) -> tuple[Any, int]:
    """The users' own method `name` that comes first in the MRO (past `after`), and its place."""
    order = cls.__mro__
    for place in range(order.index(after) + 1 if after else 0, len(order)):
        method = vars(order[place]).get(name)
        method = getattr(method, "raw", method)
        if method is not None and order[place] not in (Dataset, IterableDataset):
            return method, place
    return None, len(order)


def wrap(cls: type, name: str, outermost: Callable[..., Any]) -> None:
    """Put `outermost(self, users_method, ...)` in front of a method, be it defined or inherited.

    Every subclass gets a wrapper of its own, and only that of the instance's class checks. So
    `super()` gives raw data.
    """
    own = vars(cls).get(name)
    own = getattr(own, "raw", own)
    first = unwrapped(cls, name)[0]

    def wrapper(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if type(self) is cls:
            return outermost(self, first, *arguments, **keywords)
        method = own or unwrapped(type(self), name, cls)[0]
        return method(self, *arguments, **keywords) if method else outermost(self, None, *arguments)

    if own is not None:
        functools.update_wrapper(wrapper, own)
    wrapper.__name__, wrapper.raw = name, own  # type: ignore[attr-defined]
    setattr(cls, name, wrapper)
