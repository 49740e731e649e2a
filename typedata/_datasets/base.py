"""What map-style datasets and streams share: the schema, the epoch, and the wrapping of methods."""

import functools
import inspect
import operator
import os
import typing
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import fields, replace
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    Literal,
    Self,
    SupportsIndex,
    TypeVar,
    Unpack,
    overload,
)

import numpy as np
from torch.utils.data import Dataset, IterableDataset, get_worker_info

from typedata._batch.batch import Batch
from typedata._check.convert.many import as_item
from typedata._check.convert.tuples import as_tuple
from typedata._datasets.epoch import DatasetEpoch
from typedata._datasets.options import DEFAULTS, DatasetOptions
from typedata._datasets.roots import Rooting
from typedata._datasets.sources.buffers import BufferWatch
from typedata._datasets.sources.many import checked_item
from typedata._datasets.sources.source import HasSchema
from typedata._datasets.transform_seeds import seed_for_worker
from typedata._loader.arguments import AllOptions, LoaderOptions
from typedata._loader.loader import Output, TypedLoader
from typedata._schema.errors import SampleError, SampleId, SchemaError
from typedata._schema.files.load import find_schema
from typedata._schema.schema import Schema

S = TypeVar("S", covariant=True)
Method = Callable[..., Any]

_ANNOUNCING = ContextVar("announcing", default=False)
"""True while a loader's epoch passes down through a dataset and those that it wraps."""


class TypedBase(HasSchema, Generic[S]):
    """The base class of `TypedDataset` and `TypedIterableDataset`."""

    schema: Any = None
    """The `Schema` class. Set it in `__init__` if it is known only at run time."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        # Not in __init__, which subclasses need not call.
        dataset = super().__new__(cls)
        # A new dict: the one that `vars` makes would halve the speed of the user's `self.x`.
        ours = {"_typedata_epoch": DatasetEpoch(), "_typedata_buffers": BufferWatch()}
        _set_attributes(dataset, {**vars(dataset), **ours})
        return dataset

    _typedata_epoch: DatasetEpoch
    _typedata_buffers: BufferWatch
    _typedata_options = DEFAULTS

    def __init_subclass__(cls, *, schema: object = None, **keywords: Any) -> None:
        later_bases = cls.__mro__[cls.__mro__.index(TypedBase) + 1 :]
        options = take_options(cls._typedata_options, keywords, later_bases)
        if options != cls._typedata_options:
            cls._typedata_options = options
        super().__init_subclass__(**keywords)
        if schema is None:
            schema = vars(cls).get("schema") or _schema_argument(cls)
        if schema is not None and not isinstance(schema, property):
            cls.schema = find_schema(schema, cls.__module__)
        wrap(cls, "set_epoch", _set_epoch)

    @property
    def _typedata_name(self) -> str:
        return self._typedata_options.name or type(self).__name__

    @property
    def _typedata_schema(self) -> type[Schema]:
        name = type(self).__name__
        if self.schema is None:
            raise SchemaError(
                f"{name} has no schema. Write class {name}(TypedDataset[MySchema]), or "
                f"class {name}(TypedDataset, schema='my_schema.yaml')."
            )
        if not isinstance(self.schema, type):
            self.schema = find_schema(self.schema, type(self).__module__)
        return self.schema

    @property
    def _typedata_root(self) -> str | None:
        return self._typedata_options.root

    def _rooting(self) -> Rooting | None:
        """What gives the paths in its samples their root, if it has one and they name files."""
        if self._typedata_root is None or (schema := self._read_by()) is None:
            return None
        plan = schema.__compiled__.checker.plan
        return Rooting(self._typedata_root, plan) if plan.layout.root.file_fields else None

    def _read_by(self) -> type[Schema] | None:
        """The schema that its raw samples will be checked by, if that is known."""
        return None if self.schema is None else self._typedata_schema

    def _checked_item(self, raw: object, sample_id: SampleId) -> Any:
        """What indexing gives for `raw`."""
        if type(raw) is SampleError:
            raise raw
        validate = self._typedata_schema.__compiled__.checker.validate
        options = self._typedata_options
        if options.many:
            return checked_item(validate, as_item(raw), sample_id, options.output)
        if options.output == "tuple":
            return as_tuple(validate(raw, sample_id))
        return validate(raw, sample_id)

    if TYPE_CHECKING:

        @overload
        def dataloader(
            self,
            batch_size: int = 1,
            shuffle: bool | None = None,
            *,
            output: Literal["batch"] = "batch",
            **options: Unpack[LoaderOptions],
        ) -> TypedLoader[Batch[S]]: ...
        @overload
        def dataloader(
            self,
            batch_size: int = 1,
            shuffle: bool | None = None,
            *,
            output: Literal["dict"],
            **options: Unpack[LoaderOptions],
        ) -> TypedLoader[dict[str, Any]]: ...
        @overload
        def dataloader(
            self,
            batch_size: int = 1,
            shuffle: bool | None = None,
            *,
            output: Literal["tuple"],
            **options: Unpack[LoaderOptions],
        ) -> TypedLoader[tuple[Any, ...]]: ...
        @overload
        def dataloader(
            self,
            batch_size: int = 1,
            shuffle: bool | None = None,
            *,
            output: type[Output],
            **options: Unpack[LoaderOptions],
        ) -> TypedLoader[Output]: ...
        @overload
        def dataloader(
            self,
            batch_size: int | None = 1,
            shuffle: bool | None = None,
            *arguments: Any,
            **options: Unpack[AllOptions],
        ) -> TypedLoader[Any]: ...

    def dataloader(self, *arguments: Any, **options: Any) -> TypedLoader[Any]:
        """A `TypedLoader` for this dataset.

        ```python
        for batch in train.dataloader(batch_size=32, shuffle=True, num_workers=4):
            loss = model(batch.image, batch.label)
        ```
        """
        return TypedLoader(self, *arguments, **options)

    def rng(self, index: SupportsIndex) -> np.random.Generator:
        """A generator that the loader's seed, the epoch and `index` fix.

        What is drawn from it is the same for any number of workers, and after a resume.

        ```python
        def __getitem__(self, i):
            flipped = self.rng(i).random() < 0.5
        ```

        Args:
            index: The sample's index, or its position in a stream.
        """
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
        state = self._typedata_epoch
        seed, epoch = state.get()
        if epoch != state.announced:
            self._enter_epoch(seed, epoch)
        if get_worker_info() is not None and state.transforms_seeded != (os.getpid(), epoch):
            state.transforms_seeded = os.getpid(), epoch
            seed_for_worker([self], epoch)

    def set_epoch(self, epoch: SupportsIndex) -> None:
        """Set the epoch for `rng`, for workers, and for the next pass of each `TypedLoader`.

        A subclass may define its own, which a `TypedLoader` calls before each pass.

        ```python
        for epoch in range(10):
            dataset.set_epoch(epoch)
            train(DataLoader(dataset, batch_size=32))
        ```

        Args:
            epoch: A whole number from 0.
        """
        _set_epoch(self, None, epoch)

    set_epoch.raw = None  # type: ignore[attr-defined]


_set_attributes = vars(TypedBase)["__dict__"].__set__


def _show_loaders_arguments(method: Any) -> None:
    """Have `help()` show all that a `TypedLoader` takes after its dataset."""
    signature = inspect.signature(TypedLoader.__init__)
    self, _, *others = signature.parameters.values()
    method.__signature__ = signature.replace(
        parameters=[self, *others], return_annotation=TypedLoader
    )
    if method.__doc__ and (text := inspect.getdoc(TypedLoader)):  # -OO strips them
        arguments = text[text.index("    batch_size:") :]
        method.__doc__ = f"{inspect.getdoc(method)}\n\nArgs:\n{arguments}"


_show_loaders_arguments(TypedBase.dataloader)


def _set_epoch(dataset: TypedBase[Any], own: Method | None, epoch: SupportsIndex) -> None:
    state, number = dataset._typedata_epoch, int(operator.index(epoch))
    if own is not None:
        own(dataset, number)
    state.set(state.value[0], number)
    state.announced = number
    if not _ANNOUNCING.get():
        state.request = [number]


def _schema_argument(cls: type) -> type[Schema] | None:
    """The schema in a class's bases, such as `Scene` in `class Pascal(TypedDataset[Scene])`."""
    for base in vars(cls).get("__orig_bases__", ()):
        origin = typing.get_origin(base)
        if isinstance(origin, type) and issubclass(origin, TypedBase):
            for argument in typing.get_args(base):
                if isinstance(argument, type) and Schema in argument.__mro__[1:]:
                    return argument
    return None


def unwrapped(cls: type, name: str, after: type | None = None) -> tuple[Method | None, int]:
    """The users' own method `name` that comes first in the MRO (past `after`), and its place."""
    order = cls.__mro__
    start = 0
    if after is not None:
        start = order.index(after) + 1
    for place in range(start, len(order)):
        method = vars(order[place]).get(name)
        method = getattr(method, "raw", method)
        if method is not None and order[place] not in (Dataset, IterableDataset):
            return method, place
    return None, len(order)


def wrap(cls: type, name: str, outermost: Method) -> None:
    """Put `outermost(self, users_method, ...)` in front of a method, be it defined or inherited.

    Every subclass gets a wrapper of its own, and only that of the instance's class checks. So
    `super()` gives raw data.
    """
    own = vars(cls).get(name)
    own = getattr(own, "raw", own)
    first = unwrapped(cls, name)[0]

    def wrapper(self: object, *arguments: Any, **keywords: Any) -> Any:
        if type(self) is cls:
            return outermost(self, first, *arguments, **keywords)
        method = own or unwrapped(type(self), name, cls)[0]
        if method is None:
            return outermost(self, None, *arguments)
        return method(self, *arguments, **keywords)

    shown = own or vars(TypedBase).get(name)
    if shown is not None:
        functools.update_wrapper(wrapper, shown)
    wrapper.__name__, wrapper.raw = name, own  # type: ignore[attr-defined]
    setattr(cls, name, wrapper)


def take_options(
    inherited: DatasetOptions, keywords: dict[str, Any], later_bases: tuple[type, ...]
) -> DatasetOptions:
    """Remove the options from `keywords`, apart from those that one of `later_bases` takes."""
    given = [option.name for option in fields(DatasetOptions) if option.name in keywords]
    ours = [name for name in given if not any(_takes(base, name) for base in later_bases)]
    return replace(inherited, **{name: keywords.pop(name) for name in ours})


def _takes(base: type, keyword: str) -> bool:
    """Whether the class's own `__init_subclass__` has a parameter of this name."""
    hook = getattr(vars(base).get("__init_subclass__"), "__func__", None)
    return hook is not None and keyword in inspect.signature(hook).parameters
