"""Datasets, as the loader sees them."""

import bisect
import contextvars
import multiprocessing
from collections.abc import Iterator, Sequence
from multiprocessing.context import get_spawning_popen
from typing import Any, NamedTuple, Protocol

from torch.utils.data import ConcatDataset, Dataset, Subset

from typedata._collate.collator import origin_of
from typedata._errors import Origin, SampleError, read_error
from typedata._loader import ranks
from typedata._memory.shared import in_worker_process

READING: contextvars.ContextVar[tuple[int, int] | None] = contextvars.ContextVar(
    "reading", default=None
)
"""The seed and epoch of the `TypedLoader` that is reading, since two may share one dataset."""


class Epoch:
    """A dataset's seed and epoch. They lie in shared memory, to reach any persistent worker."""

    def __init__(
        self, value: tuple[int, int] = (0, 0), shared: Any = None, place: Any = (0, 1)
    ) -> None:
        self.value = value
        self.shared = multiprocessing.RawArray("q", value) if shared is None else shared
        self._parents_place: tuple[int, int] = place
        self.announced = 0
        """The epoch that the dataset's `set_epoch` was last called with in this process."""
        self.request: list[int] = []
        """The epoch that the user last set. Each call makes a new list, so a repeat shows too."""

    def __reduce__(self) -> tuple[Any, ...]:
        spawning = (self.shared, self.place()) if get_spawning_popen() else ()
        return Epoch, (self.value, *spawning), {"announced": self.announced}

    def place(self) -> tuple[int, int]:
        """The rank and the world size, which a spawned worker knows only from its parent."""
        return ranks.place() if ranks.place()[1] > 1 else self._parents_place

    def get(self) -> tuple[int, int]:
        return READING.get() or (tuple(self.shared) if in_worker_process() else self.value)

    def set(self, seed: int, epoch: int) -> None:
        self.value = seed, epoch
        if not in_worker_process():
            self.shared[:] = self.value


class Typed(Protocol):
    """Any typed dataset."""

    schema: Any
    _typedata_epoch: Epoch

    def _enter_epoch(self, seed: int, epoch: int) -> None: ...


class TypedStream(Typed, Protocol):
    splits_workers: bool | None

    def _raw_items(self, start: int) -> Iterator[Any]: ...
    def _stateful(self) -> Any: ...
    def _origin(self, position: int) -> Origin: ...
    def _transformed(self, item: Any, origin: Origin) -> Any: ...
    def _share_of_ranks(self, place: tuple[int, int]) -> tuple[int, int]: ...
    def _share_of_workers(self, place: tuple[int, int]) -> tuple[int, int]: ...


class Reads(NamedTuple):
    """Unchecked samples. Where reading one failed, its `SampleError` stands in its place."""

    samples: list[Any]
    origins: Sequence[Origin | None]


def typed_parts(dataset: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """The typed datasets that `dataset` is or wraps, as `Subset` and `ConcatDataset` do."""
    seen = set() if seen is None else seen
    if id(dataset) in seen:
        return
    seen.add(id(dataset))
    if hasattr(type(dataset), "_enter_epoch"):
        yield dataset
        return
    for value in getattr(dataset, "__dict__", {}).values():
        many = isinstance(value, list | tuple) and value and isinstance(value[0], Dataset)
        for item in value if many else [value]:
            if isinstance(item, Dataset):
                yield from typed_parts(item, seen)


def origin_at(dataset: Any, index: int) -> Origin:
    """The name of a sample, without reading it."""
    while type(dataset) in (Subset, ConcatDataset):
        if type(dataset) is Subset:
            dataset, index = dataset.dataset, int(dataset.indices[index])
        else:
            part = bisect.bisect_right(dataset.cumulative_sizes, index)
            dataset, index = dataset.datasets[part], index - [0, *dataset.cumulative_sizes][part]
    return getattr(dataset, "_typedata_name", type(dataset).__name__), index, ""


def read(dataset: Any, indices: Sequence[Any]) -> tuple[Reads, bool]:
    """The samples, and whether they come raw from a typed dataset, unseen by any check."""
    while type(dataset) is Subset:
        dataset, indices = dataset.dataset, [dataset.indices[index] for index in indices]
    if hasattr(type(dataset), "_read_raw"):
        return dataset._read_raw(indices), True
    samples, origins = [], []
    for index in indices:
        origin = type(dataset).__name__, index, ""
        try:
            sample = dataset[index]
        except SampleError as error:
            sample = error
        except Exception as error:
            sample = read_error(origin, error)
        samples.append(sample)
        origins.append(origin_of(sample) or origin)
    return Reads(samples, origins), False
