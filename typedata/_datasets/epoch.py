"""The seed and epoch that a typed dataset is read in, in whichever process reads it."""

import contextvars
import multiprocessing
from multiprocessing.context import get_spawning_popen
from typing import Any, NamedTuple

from typedata._batch.memory.shared import in_worker_process
from typedata._workers import ranks
from typedata._workers.accelerate import PreparedStream
from typedata._workers.ranks import ALONE, Share

READING: contextvars.ContextVar[tuple[int, int] | None] = contextvars.ContextVar(
    "reading", default=None
)
"""The seed and epoch of the `TypedLoader` that is reading, since two may share one dataset."""


class StreamReading(NamedTuple):
    """What a stream needs to know of the `TypedLoader` that is reading it."""

    rank: Share
    """This process's place among the ranks that the loader deals to."""
    seed: int | None
    """The pass's seed, for a stream that shuffles. `None` if the stream is to be left alone."""


STREAM_READING: contextvars.ContextVar[StreamReading | None] = contextvars.ContextVar(
    "stream_reading", default=None
)
"""The reading that is under way, while a `TypedLoader` reads a stream."""


class DatasetEpoch:
    """A dataset's seed and epoch.

    They lie in shared memory too, to reach the persistent workers of any other loader.
    """

    def __init__(
        self, value: tuple[int, int] = (0, 0), shared: Any = None, parents_place: Share = ALONE
    ) -> None:
        if shared is None:
            shared = multiprocessing.RawArray("q", value)
        self.value, self._shared, self._parents_place = value, shared, parents_place
        self.announced = 0
        """The epoch that the dataset's `set_epoch` was last called with in this process."""
        self.transforms_seeded = 0, 0
        """The process and the epoch that the dataset's transforms were last seeded for."""
        self.request: list[int] = []
        """The epoch that the user last set. Each call makes a new list, so a repeat shows too."""
        self.prepared = PreparedStream()

    def __reduce__(self) -> tuple[object, ...]:
        arguments: tuple[object, ...] = (self.value,)
        if get_spawning_popen():  # any other copy has an epoch of its own
            arguments = self.value, self._shared, self.place_in_world()
        return DatasetEpoch, arguments, {"announced": self.announced}

    def place(self) -> Share:
        """The rank and the number of ranks, among those that the loader deals to."""
        if reading := STREAM_READING.get():
            return reading.rank
        return self.place_in_world()

    def place_in_world(self) -> Share:
        """The rank and the world size, which a spawned worker knows only from its parent."""
        place = ranks.place()
        if place.count > 1:
            return place
        return self._parents_place

    def get(self) -> tuple[int, int]:
        """The seed and the epoch."""
        if reading := READING.get():
            return reading
        if in_worker_process():
            return self._shared[0], self._shared[1]
        return self.value

    def set(self, seed: int, epoch: int) -> None:
        self.value = seed, epoch
        if not in_worker_process():
            self._shared[:] = self.value
