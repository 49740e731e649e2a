"""Reads the samples that a schema is inferred from, and keeps only what was seen of each."""

import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, takewhile
from typing import NamedTuple

from typedata._convert.items import Item
from typedata._errors import SampleError, read_error
from typedata._infer.observe import Seen, observe
from typedata._reader import Ended, IndexedReader, Reader
from typedata._runtime.processes import Processes, WorkerDiedError
from typedata._runtime.workers import Failure
from typedata._tables.table import scanning

TABLE_CHUNK = 64
SAMPLES_OF_AN_ITEM = 4


class Sighting(NamedTuple):
    position: int
    samples: Sequence[Seen | SampleError | None]
    is_item: bool = False
    """Whether the dataset gave a list of samples."""


def survey(source: Reader, extent: int, limit: int, workers: int) -> Iterator[Sighting]:
    """Up to `limit` of the first `extent` samples. With workers, none is read in this process."""
    observer = _Observer(source)
    positions: Sequence[int] = range(min(extent, limit))
    if not isinstance(source, IndexedReader):
        workers = min(workers, 1)
    elif extent > limit:
        positions = sorted(random.Random(0).sample(range(extent), limit))
    if isinstance(source, IndexedReader) and source.is_columnar():
        starts = range(0, len(positions), TABLE_CHUNK)
        return chain.from_iterable(observer.rows(positions[at : at + TABLE_CHUNK]) for at in starts)
    if workers:
        return _in_workers(observer, positions, workers)
    return filter(None, takewhile(bool, map(observer, positions)))


@dataclass
class _Observer:
    source: Reader

    def __call__(self, position: int) -> Sighting | None:
        """`None` past the end of a stream."""
        try:
            with scanning():
                return self._sighting(position, self.source.read(position))
        except Ended as end:
            if not end.args:
                return None
            return Sighting(position, end.args)  # the error that broke the stream off

    def rows(self, positions: Sequence[int]) -> list[Sighting]:
        assert isinstance(self.source, IndexedReader)
        with scanning():
            return list(map(self._sighting, positions, self.source.read_columns(positions).samples))

    def _sighting(self, position: int, raw: object) -> Sighting:
        if isinstance(raw, list) and (type(raw) is Item or _holds_samples(raw)):
            members = raw[:SAMPLES_OF_AN_ITEM]
            return Sighting(position, [self._seen(position, each) for each in members], True)
        return Sighting(position, [self._seen(position, raw)])

    def _seen(self, position: int, raw: object) -> Seen | SampleError | None:
        if type(raw) is SampleError:
            return raw
        try:
            return observe(raw)
        except Exception as error:  # a lazy value, such as a truncated JPEG, is read only now
            return read_error(self.source.origin(position), error)


def _holds_samples(values: list[object]) -> bool:
    """Any other list is one sample, with its fields in order."""
    return all(isinstance(value, Mapping | tuple) for value in values)


def _in_workers(observer: _Observer, positions: Sequence[int], workers: int) -> Iterator[Sighting]:
    """A sample that kills its worker is passed over. The scan that follows names it."""
    done = 0
    while done < len(positions):
        pool: Processes[int, Sighting | None]
        with closing(Processes(observer, workers, dataset=observer.source.dataset)) as pool:
            try:
                tickets = [pool.submit(each, n) for n, each in enumerate(positions[done:])]
                for result in map(pool.result, tickets):
                    if isinstance(result, Failure):
                        raise result.error
                    if result is None:
                        return
                    done += 1
                    yield result
            except WorkerDiedError:
                if not isinstance(observer.source, IndexedReader):
                    return
                done += 1
