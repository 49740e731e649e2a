"""Datasets, as the loader sees them."""

import contextvars
import multiprocessing
from collections.abc import Iterator
from multiprocessing.context import get_spawning_popen
from typing import Any, Protocol

from typedata._errors import SampleId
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
    def _origin(self, position: int) -> SampleId: ...
    def _transformed(self, item: object, position: int) -> Any: ...
    def _share_of_ranks(self, place: tuple[int, int]) -> tuple[int, int]: ...
    def _share_of_workers(self, place: tuple[int, int]) -> tuple[int, int]: ...
