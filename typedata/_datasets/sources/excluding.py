"""Reading a dataset without the samples that an exclude file lists."""

import operator
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from typedata._collate.columns.rows import Indices, Rows
from typedata._datasets.sources.source import IndexedSource, Key, Part
from typedata._datasets.sources.table import as_row_numbers
from typedata._schema.errors import UnreadableFileError
from typedata._schema.text import printable


class Exclusion:
    """The indices of a dataset that stay. It holds 4 bytes for each, or 8 beyond 2^31 samples."""

    def __init__(self, path: str, stays: np.ndarray, samples: Any) -> None:
        """`stays` is a mask over the whole dataset, and `samples` are the `ExcludedSamples`."""
        self.path, self.length, self.samples = path, len(stays), samples
        self.kept = np.flatnonzero(stays).astype(np.int32 if len(stays) < 2**31 else np.int64)
        self._verified: tuple[int, int] | None = None

    @property
    def count(self) -> int:
        """How many samples are left out."""
        return self.length - len(self.kept)

    def verify(self, epoch: int) -> None:
        """Raise if an entry's place has another id, which is looked at once in each epoch."""
        if self._verified != (os.getpid(), epoch):
            self.samples.verify()
            self._verified = os.getpid(), epoch

    def changed(self, name: str) -> UnreadableFileError:
        return UnreadableFileError(
            printable(
                f"{name} has changed since {self.path} was applied to it, so other samples might "
                "be left out. Change it first, and then call typed(..., exclude=...)."
            )
        )


class ExcludingSource(IndexedSource):
    """Takes keys that count the samples that stay, and reads those from the whole dataset."""

    def __init__(self, whole: IndexedSource, exclusion: Exclusion) -> None:
        super().__init__(whole.dataset, whole.name)
        self._whole, self._kept, self._length = whole, exclusion.kept, exclusion.length

    def is_columnar(self) -> bool:
        return self._whole.is_columnar()

    def read(self, keys: Sequence[Key]) -> Rows:
        rows = as_row_numbers(keys, len(self._kept))
        if rows is None:
            return self._whole.read(list(map(self._in_whole, keys)))
        return self._whole.read(Indices(self._kept.take(rows), self._length))

    def locate(self, key: Key) -> tuple[Part, Key]:
        return self._whole.locate(self._in_whole(key))

    def _in_whole(self, key: Key) -> int:
        if not hasattr(key, "__index__"):
            kind = type(key).__name__
            raise TypeError(f"With exclude=, an index is one whole number, and not a {kind}.")
        index, count = operator.index(key), len(self._kept)
        if not -count <= index < count:
            raise IndexError(f"{self.name} has {count} samples left, so it has no index {index}")
        return self._kept.item(index)
