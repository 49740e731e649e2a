"""`reproducible=True`: every generator is seeded for each read, and for each batch."""

import operator
import random
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import TypeVar

import numpy as np
import torch

from typedata._batch.memory.shared import in_worker_process
from typedata._collate.columns.rows import Rows, SampleIds
from typedata._datasets.epoch import READING
from typedata._datasets.sources.composed import nested_datasets, typed_parts
from typedata._datasets.sources.source import IndexedSource, Key, Part
from typedata._datasets.sources.stream import RawStream, StreamSource, Transform
from typedata._datasets.transform_seeds import SEEDED_FOR_EACH_READ, seed_transform, transforms_in
from typedata._schema.errors import SampleId
from typedata._workers.ranks import Share

T = TypeVar("T")
R = TypeVar("R")

READ, TRANSFORM, BATCH = 1, 2, 3
"""What a seed is for. `dataset.rng(i)` has none of these, and so gives other draws."""
_END = object()


class Seeder:
    """Seeds the global generators, and those of the transforms that a loader reaches."""

    def __init__(self, dataset: object, functions: Sequence[object], rank: int) -> None:
        self._dataset, self._functions = dataset, functions
        self._epoch: int | None = None
        self._transforms: list[tuple[object, int]] = []
        self.rank = rank
        self.owner: tuple[int, ...] = ()
        """The worker and the rank, for a stream in which each counts its own part from 0."""

    def seed(self, purpose: int, keys: Iterable[Key]) -> None:
        seed, epoch = READING.get() or (0, 0)
        if epoch != self._epoch:
            self._find_transforms()
            self._epoch = epoch
        numbers = [seed, epoch, *self.owner, *map(_as_number, keys)]
        sequence = np.random.SeedSequence(numbers, spawn_key=[purpose])
        seeds = sequence.generate_state(3 + len(self._transforms)).tolist()
        torch.default_generator.manual_seed(seeds.pop())
        np.random.seed(seeds.pop())
        random.seed(seeds.pop())
        for transform, number in self._transforms:
            seed_transform(transform, seeds[number])

    def _find_transforms(self) -> None:
        """Find the transforms that have generators of their own.

        Their states differ from run to run, and say only which of them are in step.
        """
        SEEDED_FOR_EACH_READ.set(in_worker_process())
        for part in typed_parts(self._dataset):
            part._follow_epoch()  # its set_epoch may build new ones
        found = transforms_in([*nested_datasets(self._dataset), *self._functions])
        numbers: dict[int, int] = {}
        self._transforms = [
            (each, numbers.setdefault(state, len(numbers))) for each, state in found
        ]


def _as_number(key: Key) -> int:
    try:
        return operator.index(key) % 2**64
    except TypeError:  # a sampler may give any key
        return zlib.crc32(repr(key).encode())


def keeping_generators(run: Callable[[T], R], task: T) -> R:
    """Run a task in the user's own process, and put the global generators back."""
    states = torch.get_rng_state(), np.random.get_state(legacy=False), random.getstate()
    try:
        return run(task)
    finally:
        torch.set_rng_state(states[0])
        np.random.set_state(states[1])
        random.setstate(states[2])


class SeededSource(IndexedSource):
    """Reads one key at a time, so that a sample does not depend on the batch that it is in."""

    def __init__(self, source: IndexedSource, seeder: Seeder) -> None:
        super().__init__(source.dataset)
        self._source, self._seeder = source, seeder

    def locate(self, key: Key) -> tuple[Part, Key]:
        return self._source.locate(key)

    def read(self, keys: Sequence[Key]) -> Rows:
        each = list(map(self._read_one, keys))
        return Rows(
            [rows.samples[0] for rows in each],
            SampleIds.of(rows.ids[0] for rows in each),
            [position for position, rows in enumerate(each) if rows.trusted],
        )

    def _read_one(self, key: Key) -> Rows:
        self._seeder.seed(READ, [key])
        return self._source.read([key])


def seed_stream(source: StreamSource, seeder: Seeder, part: int, share: Share) -> None:
    """Have a stream's source, which has not been read yet, seed each read.

    Copies that we deal from get the same seeds.
    """
    seeder.owner = part, seeder.rank if share.count == 1 else 0
    source.dataset = _SeededStream(source.dataset, seeder)
    source.items = source.dataset._raw_items(source.position)


class _SeededStream:
    def __init__(self, stream: RawStream, seeder: Seeder) -> None:
        self._stream, self._seeder = stream, seeder

    def _origin(self, position: int) -> SampleId:
        return self._stream._origin(position)

    def _raw_items(self, start: int) -> Iterator[object]:
        items = self._stream._raw_items(start)
        for position in count(start):
            self._seeder.seed(READ, [position])
            item = next(items, _END)
            if item is _END:
                return
            yield item

    def _transform(self) -> Transform | None:
        transform = self._stream._transform()
        return transform and partial(self._seeded, transform)

    def _seeded(self, transform: Transform, item: object, position: int) -> object:
        self._seeder.seed(TRANSFORM, [position])
        return transform(item, position)
