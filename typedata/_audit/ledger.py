"""A few numbers for each sample, kept in a temporary file so that memory stays flat.

Which values are odd is known only when all have been seen.
"""

import pickle
import tempfile
import weakref
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from typedata._collate.columns.rows import as_array

IN_MEMORY = 1 << 20
"""The bytes that a ledger holds before it takes a file."""

Key = TypeVar("Key", bound=Hashable)
Block = tuple[Sequence[int] | np.ndarray, np.ndarray]


class Entries(NamedTuple):
    """All that a ledger holds under one key."""

    values: np.ndarray
    """The values, along the first axis and in no particular order."""
    owners: list[Sequence[int] | np.ndarray]
    """The positions of their samples, in pieces that are mostly ranges."""

    def positions(self) -> np.ndarray:
        """The position of each value's sample."""
        return np.concatenate(list(map(as_array, self.owners)))


class Ledger(Generic[Key]):
    """Values under keys. A task's ledger holds them in memory, until it is merged."""

    def __init__(self) -> None:
        self._blocks: defaultdict[Key, list[Block]] = defaultdict(list)
        self._offsets: defaultdict[Key, list[int]] = defaultdict(list)
        self.counts: Counter[Key] = Counter()
        """How many values have been merged under each key."""
        self._file: tempfile.SpooledTemporaryFile[bytes] | None = None

    def add(self, key: Key, positions: Sequence[int] | np.ndarray, values: np.ndarray) -> None:
        """Note values, each with the position of its sample."""
        if len(values):  # a view would keep its batch alive, or change with a reused buffer
            self._blocks[key].append((positions, values if values.flags.owndata else values.copy()))

    def merge(self, other: "Ledger[Key]") -> None:
        for key, blocks in other._blocks.items():
            if self._file is None:
                self._file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self.counts[key] += sum(len(values) for _, values in blocks)
            self._offsets[key].append(self._file.seek(0, 2))
            pickle.dump(blocks, self._file, pickle.HIGHEST_PROTOCOL)

    def __contains__(self, key: Key) -> bool:
        return key in self._offsets

    def __iter__(self) -> Iterator[Key]:
        return iter(self._offsets)

    def __getitem__(self, key: Key) -> Entries:
        blocks = list(self.blocks(key))
        return Entries(np.concatenate([values for _, values in blocks]), [at for at, _ in blocks])

    def blocks(self, key: Key) -> Iterator[Block]:
        """What was noted under a key, a little at a time."""
        assert self._file is not None
        for offset in self._offsets[key]:
            self._file.seek(offset)
            yield from pickle.load(self._file)
