"""What the loader and the audit ask of a dataset."""

import abc
from collections.abc import Callable, Sequence
from typing import Any

from typedata._collate.columns.rows import Rows
from typedata._schema.errors import SampleError, SampleId, read_error

Key = Any
"""Whatever a sampler gives: mostly an int."""


class Source(abc.ABC):
    """A view of a dataset that keeps none of its data, so it follows every change to it."""

    def __init__(self, dataset: Any, name: str | None = None) -> None:
        self.dataset = dataset
        self.name = name or name_of(dataset)

    @abc.abstractmethod
    def read(self, keys: Sequence[Key]) -> Rows:
        """The rows of these keys. A failed read is a `SampleError` among them, and ends nothing."""

    @abc.abstractmethod
    def id_of(self, key: Key) -> SampleId:
        """Which sample a key means, without reading it."""


class IndexedSource(Source):
    """A source that reads keys in any order."""

    @abc.abstractmethod
    def locate(self, key: Key) -> "tuple[Part, Key]":
        """The innermost dataset that holds a sample, and its key there."""

    def id_of(self, key: Key) -> SampleId:
        part, index = self.locate(key)
        return part.id_at(index)

    def is_columnar(self) -> bool:
        """Whether `read` gives a table's `ColumnSlice`, and so runs no code of the user's."""
        return False


class Part(IndexedSource):
    """The source of a dataset that gives samples itself, and that others may be composed of."""

    trusted: bool
    """Whether a sample that it gives as checked counts as checked."""

    @abc.abstractmethod
    def reader(self) -> Callable[[Key], object]:
        """The function that reads one located key, good for one batch."""

    def id_at(self, index: Key) -> SampleId:
        """Which sample a key means, once it has been located."""
        return SampleId(self.name, index)

    def failure(self, index: Key, error: Exception) -> SampleError:
        return read_error(self.id_at(index), error)

    def read_each(self, indices: Sequence[Key]) -> list[Any]:
        read, samples = self.reader(), []
        for index in indices:  # not map(), which a StopIteration from the dataset would end
            try:
                samples.append(read(index))
            except Exception as error:
                samples.append(self.failure(index, error))
        return samples


class HasSchema:
    """The base of every typed dataset and stream, by which sources and loaders know one."""

    __slots__ = ()


class MakesSource(HasSchema):
    """A typed map-style dataset, which knows how its samples are best read."""

    __slots__ = ()

    def _make_source(self, name: str | None = None, schema: type | None = None) -> IndexedSource:
        """A source of its samples, for a caller that checks them by `schema`."""
        raise NotImplementedError


def is_typed(dataset: object) -> bool:
    return issubclass(type(dataset), HasSchema)  # isinstance would ask a proxy for its class


def name_of(dataset: object) -> str:
    return str(getattr(dataset, "_typedata_name", type(dataset).__name__))
