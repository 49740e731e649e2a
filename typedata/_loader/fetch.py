"""The work that a worker does: read, check, collate and transform one batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from typedata._collate.collator import Tally
from typedata._collate.sizes import Blame, Sizes
from typedata._errors import SampleError
from typedata._loader import sources
from typedata._loader.buckets import Buckets
from typedata._loader.order import seeded
from typedata._loader.sources import READING, Reads
from typedata._memory.pool import Allocator


class Fetched(NamedTuple):
    batch: Any
    tally: Tally
    """With no samples in it, there is no batch."""
    bad: list[tuple[int, SampleError]]
    """The samples that were left out, by their position in the request."""


class Task(NamedTuple):
    """A method of the worker's fetcher, and its argument."""

    method: str
    seed: int
    epoch: int
    argument: Any


@dataclass
class Fetcher:
    dataset: Any
    schema: Any
    collate_fn: Callable[[Any], Any] | None
    batch_transform: Callable[[Any], Any] | None
    tolerant: bool
    buckets: Buckets | None
    single: bool
    """With `batch_size=None`, samples are yielded one by one."""
    memory: Allocator = field(default_factory=Allocator)

    def __call__(self, task: Task) -> Any:
        reading = READING.set((task.seed, task.epoch))
        try:
            self.memory.tick()
            return getattr(self, task.method)(task.argument)
        finally:
            READING.reset(reading)

    def fetch(self, indices: Sequence[Any]) -> Fetched:
        return self.collate(*sources.read(self.dataset, indices))

    def collate(self, reads: Reads, raw: bool) -> Fetched:
        samples, origins = reads
        tally = Tally()
        bad: list[tuple[int, SampleError]] = []
        positions: Sequence[int] = range(len(samples))
        own_collate = self.collate_fn is not None or self.single
        if own_collate or SampleError in map(type, samples):
            good = self.checked(reads, raw, bad)
            if own_collate and self.buckets and self.buckets.max_tokens:
                self._hold_budget(self.buckets, good, bad)
            positions, samples, raw = list(good), list(good.values()), False
            origins = [origins[position] for position in positions]
        if not samples:
            return Fetched(None, tally, bad)
        if own_collate:
            tally.samples = len(samples)
            tally.count_amended(samples)
            batch = samples[0] if self.single else samples
            batch = self.collate_fn(batch) if self.collate_fn else batch
        else:
            batch = self.schema.__compiled__.collator.collate(
                samples,
                origins,
                self.memory,
                tally,
                lambda position, error: self.reject(bad, positions[position], error),
                recheck=raw,
                guard=self.buckets.guard if self.buckets and self.buckets.max_tokens else None,
            )
        if self.batch_transform is not None and tally.samples:
            batch = self.batch_transform(batch)
        return Fetched(batch, tally, bad and sorted(bad, key=lambda each: each[0]))

    def _hold_budget(self, buckets: Buckets, good: dict[int, Any], bad: list[Any]) -> None:
        """What our own collate does for `max_tokens`, for one that is not ours."""
        checker = self.schema.__compiled__.checker
        while good:
            columns = list(zip(*map(checker.scan, good.values()), strict=True))
            try:
                return buckets.guard(Sizes(checker.layout, columns, len(good)))
            except Blame as blame:
                position, problems = list(good)[blame.position], [blame.problem]
            self.reject(bad, position, checker.refusal(good.pop(position)._origin, problems))

    def reject(self, bad: list[tuple[int, SampleError]], position: int, error: SampleError) -> None:
        if not self.tolerant:
            raise error
        bad.append((position, error))

    def checked(
        self, reads: Reads, raw: bool, bad: list[tuple[int, SampleError]]
    ) -> dict[int, Any]:
        """The good samples, each checked in full, by position."""
        checker, good = self.schema.__compiled__.checker, {}
        for position, (sample, origin) in enumerate(zip(*reads, strict=True)):
            try:
                if type(sample) is SampleError:
                    raise sample
                sound = not raw and checker.is_checked(sample)
                good[position] = sample if sound else checker.validate(sample, origin)
            except SampleError as error:
                self.reject(bad, position, error)
        return good

    def measure(self, indices: Sequence[int]) -> np.ndarray:
        """The sizes to bucket by. A bad sample counts as empty, and fails again when it is due."""
        assert self.buckets is not None
        lengths = np.zeros((len(indices), len(self.buckets.names)), np.int64)
        # Every rank and every run must find the same sizes, even behind a random crop.
        with seeded(None, indices[0]):
            for number, index in enumerate(indices):  # one by one: samples may be large
                reads, raw = sources.read(self.dataset, [index])
                if self.tolerant and type(reads.samples[0]) is SampleError:  # it may be transient
                    reads, raw = sources.read(self.dataset, [index])
                for row in self.rows(reads, raw).values():
                    lengths[number] = self.buckets.measure(row)
        return lengths

    def rows(self, reads: Reads, raw: bool) -> dict[int, Any]:
        """The row of each sample whose structure is sound, by position."""
        checker = self.schema.__compiled__.checker
        rows = dict(enumerate(map(checker.scan, reads.samples)))
        if checker.amends or checker.has_post_init or None in rows.values():
            return {k: checker.scan(sample) for k, sample in self.checked(reads, raw, []).items()}
        return rows
