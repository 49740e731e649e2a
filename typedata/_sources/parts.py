"""What is kept about the parts of a `ConcatDataset`, so that many cost no more than two."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from typedata._columns.rows import Rows, SampleIds
from typedata._errors import SampleId, read_error
from typedata._sources.indexed import TypedSource
from typedata._sources.source import Key
from typedata._sources.table import as_row_numbers


class PartSizes:
    def __init__(self, ends: Sequence[int]) -> None:
        self.given, self.total = list(ends), ends[-1]
        self.ends, self.starts = np.array(ends), np.array([0, *ends[:-1]])
        self.sizes: list[int] = (self.ends - self.starts).tolist()

    def locate(self, keys: Sequence[Key]) -> tuple[list[int], list[int]] | None:
        """Each key's part, and its index there. `None` unless all are integers within range."""
        rows = as_row_numbers(keys, self.total)
        if rows is None:
            return None
        owners = self.ends.searchsorted(rows, "right")
        return owners.tolist(), (rows - self.starts[owners]).tolist()


class PartReaders:
    """The readers of typed parts, by number. Each serves until its part is in another epoch."""

    def __init__(self) -> None:
        self._datasets: dict[int, object] = {}
        self._readers: dict[int, Callable[[Key], object]] = {}
        self._names: dict[int, str] = {}
        self._epoch = 0

    def outdated(self, numbers: list[int], parts: Sequence[Any], first: TypedSource) -> list[int]:
        """The parts that must be kept anew: as those that another loader has taken elsewhere."""
        _, epoch = first.dataset._typedata_epoch.get()
        if epoch != self._epoch:
            self._datasets, self._epoch = {}, epoch
        kept = self._datasets
        return [
            number
            for number in set(numbers)
            if kept.get(number) is not parts[number]
            or parts[number]._typedata_epoch.announced != epoch
        ]

    def keep(self, number: int, part: TypedSource) -> None:
        buffers = part.dataset._typedata_buffers
        is_lasting = buffers.is_idle  # or else the reader is asked for again, once the watch ends
        self._readers[number] = buffers.around(part.dataset._lasting_reader())
        self._names[number] = part.name
        if is_lasting:
            self._datasets[number] = part.dataset  # last, since other threads go by it

    def read(self, numbers: list[int], indices: list[int]) -> Rows:
        readers, samples = self._readers, []
        for number, index in zip(numbers, indices, strict=True):
            try:
                samples.append(readers[number](index))
            except Exception as error:
                samples.append(read_error(SampleId(self._names[number], index), error))
        names = list(map(self._names.__getitem__, numbers))
        return Rows(samples, SampleIds(names, indices, [""] * len(samples), True))
