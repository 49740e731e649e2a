"""The work that a worker does: read, check, collate and transform one batch."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np

from typedata._batch.labels import count_labels, label_fields
from typedata._batch.memory.pool import Allocator
from typedata._check.convert.many import Item, samples_in
from typedata._check.convert.tuples import as_tuple
from typedata._collate.collator import Budget, Collated, tally_of
from typedata._collate.columns.rows import Rows
from typedata._collate.columns.sizes import Sizes
from typedata._collate.conflicts import OtherSamples
from typedata._collate.samples import checked_samples
from typedata._collate.screening import BadSample
from typedata._collate.shapes import BatchShapes
from typedata._datasets.epoch import READING
from typedata._datasets.options import DatasetOptions
from typedata._datasets.sources import source_of
from typedata._datasets.sources.many import flattened
from typedata._datasets.sources.source import IndexedSource, Key
from typedata._loader.order.buckets import Buckets
from typedata._loader.passes.reproducible import BATCH, SeededSource, Seeder
from typedata._schema.errors import SampleError, release_frames
from typedata._schema.schema import Schema
from typedata._schema.spec.layout import Field
from typedata._workers.seeds import seeded

REFERENCE_SAMPLES = 15
"""How many samples from all over the dataset decide, where a batch is split evenly on a size."""


class Task(NamedTuple):
    """A method of the worker's fetcher, and its argument."""

    method: str
    seed: int
    epoch: int
    argument: Any


@dataclass(slots=True)
class Fetcher:
    """Makes one batch from its keys, in a worker or in the main process."""

    dataset: Any
    schema: type[Schema]
    collate_fn: Callable[[Any], Any] | None
    batch_transform: Callable[[Any], Any] | None
    skips_bad_samples: bool
    buckets: Buckets | None
    single: bool
    """Whether samples are yielded one by one, as `batch_size=None` asks."""
    memory: Allocator = field(default_factory=Allocator)
    options: DatasetOptions | None = None
    """The dataset's options, if its items are tuples or lists of samples."""
    seeder: Seeder | None = None
    threaded: bool = False
    _source: IndexedSource | None = field(default=None, init=False)
    _label_fields: list[Field] | None = field(default=None, init=False)

    def run(self, task: Task) -> Any:
        method, seed, epoch, argument = task
        reading = READING.set((seed, epoch))
        try:
            self.memory.tick()
            return getattr(self, method)(argument)
        finally:
            READING.reset(reading)

    def set_up_worker(self, worker_init_fn: Callable[[], object]) -> None:
        worker_init_fn()

    @property
    def source(self) -> IndexedSource:
        """The dataset's source, which is made in the worker.

        It is no `cached_property`, which would slow every other attribute.
        """
        if self._source is None:
            self._source = source_of(self.dataset, self.schema)
            if self.seeder is not None:
                self._source = SeededSource(self._source, self.seeder)
        return self._source

    def fetch(self, keys: Sequence[Key]) -> Collated:
        return self.collate(self.source.read(keys), self._reference_sizes)

    def collate(self, rows: Rows, others: Callable[[], Sizes] | None = None) -> Collated:
        """Check and collate rows.

        Bad samples are listed in their order, or else the first that is found raises.
        """
        budget = None
        if self.buckets is not None and self.buckets.max_tokens:
            budget = self.buckets.over_budget
        own_collate = self.collate_fn is not None or self.single
        if self.options is not None:
            collated = self._collate_items(rows, budget, others, own_collate)
        elif own_collate:
            collated = self._as_samples(rows, budget)
        else:
            collated = self._as_batch(rows, budget, others)
        if collated.bad:
            if not self.skips_bad_samples:
                raise collated.bad[0].error
            collated.bad.sort(key=attrgetter("position"))
            for _, error in collated.bad:
                release_frames(error)
        if self._label_fields is None:
            self._label_fields = label_fields(self.schema.__compiled__.layout)
        if self._label_fields and collated.tally.samples and not own_collate:
            collated.tally.labels = count_labels(collated.batch._values, self._label_fields)
        if collated.tally.samples and (own_collate or self.batch_transform is not None):
            return collated._replace(batch=self._through_users_code(collated.batch, rows))
        return collated

    def _as_batch(self, rows: Rows, budget: Budget | None, others: OtherSamples | None) -> Collated:
        collator = self.schema.__compiled__.collator
        if not self.threaded:
            return collator.collate(rows, self.memory, budget, others)
        with self.memory.turn():
            return collator.collate(rows, self.memory, budget, others)

    def _collate_items(
        self, rows: Rows, budget: Budget | None, others: OtherSamples | None, own_collate: bool
    ) -> Collated:
        """Collate the rows of a dataset whose items are lists of samples, or tuples."""
        assert self.options is not None
        collate = partial(self._as_batch, budget=budget, others=others)
        if own_collate:
            collate = partial(self._as_own_samples, budget=budget)
        if self.options.many:
            return collate_items(rows, collate, regroup=own_collate)
        if rows.trusted:
            rows = Rows(samples_in(rows.samples), rows.ids, rows.trusted)
        return collate(rows)

    def _as_own_samples(self, rows: Rows, budget: Budget | None) -> Collated:
        """Checked samples, in the form in which the dataset gives them."""
        assert self.options is not None
        collated = self._as_samples(rows, budget)
        if self.options.output == "tuple":
            return collated._replace(batch=list(map(as_tuple, collated.batch)))
        return collated

    def _as_samples(self, rows: Rows, budget: Budget | None) -> Collated:
        """Checked samples in place of a batch."""
        screening = self.schema.__compiled__.screen.check(rows)
        while True:
            shapes = BatchShapes(screening.columns.sizes, screening.columns.count)
            if budget is None or not shapes.count or not (conflicts := budget(shapes)):
                return Collated(
                    checked_samples(screening), tally_of(screening, shapes), screening.bad
                )
            screening.refuse(conflicts)

    def _through_users_code(self, batch: Any, rows: Rows) -> Any:
        if self.seeder is not None:
            self.seeder.seed(BATCH, rows.ids.indices)
        if self.single:
            [batch] = batch
        if self.collate_fn is not None:
            batch = self.collate_fn(batch)
        if self.batch_transform is not None:
            batch = self.batch_transform(batch)
        return batch

    def _reference_sizes(self) -> Sizes:
        """The sizes of a few samples that are the same for every worker.

        They are read without moving any global generator.
        """
        count = len(self.dataset) if hasattr(self.dataset, "__len__") else 0
        keys = sorted(
            {
                number * count // REFERENCE_SAMPLES
                for number in range(min(count, 1) * REFERENCE_SAMPLES)
            }
        )
        with seeded(0):
            rows = self.source.read(keys)
        return self.schema.__compiled__.screen.check(flattened(rows)[0]).columns.sizes

    def measure(self, indices: Sequence[int]) -> np.ndarray:
        """The sizes to bucket by. A bad sample counts as empty, and fails again when it is due."""
        assert self.buckets is not None
        lengths = np.zeros((len(indices), len(self.buckets.names)), np.int64)
        # Every rank and every run must find the same sizes, even behind a random crop.
        with seeded(indices[0]):
            for number, index in enumerate(indices):  # one by one: samples may be large
                rows = self.source.read([index])
                if (
                    self.skips_bad_samples and type(rows.samples[0]) is SampleError
                ):  # it may be transient
                    rows = self.source.read([index])
                lengths[number] = self.lengths_of(rows)[0]
        return lengths

    def lengths_of(self, rows: Rows) -> np.ndarray:
        """`[rows, dims]`: the sizes to bucket by."""
        assert self.buckets is not None
        checker = self.schema.__compiled__.checker
        sizes = dict(enumerate(map(checker.measure, rows.samples)))
        if checker.adjusts or checker.has_post_init or None in sizes.values():
            sizes = {}
            for position, sample in enumerate(rows.samples):
                with suppress(SampleError):
                    if position not in rows.trusted or not checker.is_checked(sample):
                        sample = checker.validate(sample)
                    sizes[position] = checker.measure(sample)
        lengths = np.zeros((len(rows.samples), len(self.buckets.names)), np.int64)
        for position, own in sizes.items():
            if own is not None:
                lengths[position] = self.buckets.measure(own)
        return lengths


def collate_items(rows: Rows, collate: Callable[[Rows], Collated], *, regroup: bool) -> Collated:
    """Collate items that are lists of samples.

    Bad items are listed by their position, each with the error of its first bad sample.

    With `regroup`, `collate` gives a list of samples, and the result has them as items again.
    """
    samples, owners = flattened(rows)
    bad: dict[int, BadSample] = {}
    while True:
        collated = collate(samples)
        for position, error in collated.bad:
            bad.setdefault(owners[position], BadSample(owners[position], error))
        kept = [position for position, owner in enumerate(owners) if owner not in bad]
        owners = [owners[position] for position in kept]
        if len(kept) == collated.tally.samples:
            break
        samples = samples.select(kept)
    batch = collated.batch
    if regroup:
        batch = _grouped(batch, owners)
    return Collated(batch, collated.tally, list(bad.values()))


def _grouped(samples: list[Any], owners: list[int]) -> list[Item]:
    groups = groupby(zip(owners, samples, strict=True), key=itemgetter(0))
    return [Item(sample for _, sample in group) for _, group in groups]
