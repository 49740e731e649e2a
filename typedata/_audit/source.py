"""Any dataset as raw samples by position. A failed read is a value, not an exception."""

import bisect
import multiprocessing
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from torch.utils.data import ConcatDataset, DataLoader, IterableDataset, Subset

from typedata._datasets.stream import TypedIterableDataset
from typedata._datasets.wrappers import WrappedStream
from typedata._errors import Origin, SampleError, TypedataError, brief, read_error

ENDLESS = sys.maxsize


class Mark:
    """Where a reader is, in shared memory: if its process dies, another can see at which sample."""

    def __init__(self) -> None:
        self._cells = multiprocessing.RawArray("q", [-1, -1])

    def set(self, wanted: int, reading: int) -> None:
        """The two differ while a stream passes over samples on its way to the wanted one."""
        self._cells[:] = wanted, reading

    def clear(self) -> None:
        self.set(-1, -1)

    def get(self) -> tuple[int, int] | None:
        wanted, reading = self._cells
        return None if wanted < 0 else (wanted, reading)


class Indexed:
    """A map-style dataset. `Subset` and `ConcatDataset` are seen through."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = self.given = dataset
        self.name, self.size = _name_of(dataset), len(dataset)

    def _locate(self, position: int) -> tuple[Any, int]:
        dataset: Any = self.dataset
        while type(dataset) in (Subset, ConcatDataset):
            if hasattr(dataset, "indices"):
                dataset, position = dataset.dataset, int(dataset.indices[position])
                position += len(dataset) if position < 0 else 0
            else:
                part = bisect.bisect_right(dataset.cumulative_sizes, position)
                position -= dataset.cumulative_sizes[part - 1] if part else 0
                dataset = dataset.datasets[part]
        return dataset, position

    def origin(self, position: int) -> Origin:
        dataset, index = self._locate(position)
        return _name_of(dataset), index, ""

    def read(self, position: int, mark: Mark | None = None) -> Any:
        """The raw sample, or a `SampleError`."""
        if mark is not None:
            mark.set(position, position)
        dataset, index = self._locate(position)
        try:
            if hasattr(type(dataset), "_read_raw"):
                return dataset._read_raw([index]).samples[0]
            return dataset[index]
        except (Exception, SystemExit) as error:
            return _unreadable(self.origin(position), error)


class Streamed:
    """A stream, read forward only. Past its end, or past an exception, `read` raises `Ended`."""

    size = ENDLESS

    def __init__(self, dataset: Any) -> None:
        is_typed = isinstance(dataset, TypedIterableDataset)
        self.dataset: Any = dataset if is_typed else WrappedStream(dataset, None, None)
        self.name, self.given = _name_of(dataset), dataset
        self._items: Iterator[Any] | None = None
        self._taken = 0

    def origin(self, position: int) -> Origin:
        return self.name, position, ""

    def read(self, position: int, mark: Mark | None = None) -> Any:
        if self._items is None:
            self._items = self.dataset._raw_items(0)
        while True:
            here, self._taken = self._taken, self._taken + 1
            if mark is not None:
                mark.set(position, here)
            try:
                item = next(self._items)
            except StopIteration:
                raise Ended from None
            except (SampleError, SystemExit) as error:
                if here < position:  # the reader whose sample this is will name it
                    raise Ended from None
                raise Ended(_unreadable(self.origin(here), error.__cause__ or error)) from None
            if here == position:
                return self.dataset._transformed(item, self.origin(here))


class Ended(Exception):
    """A stream has no more samples. If it broke off, the argument is the `SampleError`."""


Source = Indexed | Streamed


def source_of(dataset: Any) -> Source:
    if isinstance(dataset, DataLoader):
        dataset = dataset.dataset
    if not is_dataset(dataset):
        raise TypedataError(
            f"Expected a dataset, with __len__ and __getitem__ or with __iter__, got "
            f"{type(dataset).__name__} {brief(dataset)}."
        )
    if isinstance(dataset, Mapping) and dataset and 0 not in dataset:
        raise TypedataError(
            f"Expected a dataset, got a mapping with the keys {brief(list(dataset))}. Choose one."
        )
    indexed = hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")
    if indexed and not isinstance(dataset, IterableDataset):
        return Indexed(dataset)
    return Streamed(dataset)


def is_dataset(value: Any) -> bool:
    if isinstance(value, type | str | bytes):
        return False
    indexed = hasattr(value, "__getitem__") and hasattr(value, "__len__")
    return indexed or hasattr(value, "__iter__")


def _name_of(dataset: Any) -> str:
    return str(getattr(dataset, "_typedata_name", type(dataset).__name__))


def _unreadable(origin: Origin, error: Any) -> SampleError:
    if isinstance(error, SystemExit):
        error = RuntimeError(f"it called exit({error.code!r})").with_traceback(error.__traceback__)
    return read_error(origin, error)
