"""Rows in, one `Batch` out.

`Collator.collate` screens the rows into columns, drops the samples that are bad or in conflict, and
writes each field. A batch of plain, good samples takes a short cut through `direct`.
"""

import dataclasses
import errno
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from typedata._batch.memory.pool import Allocator
from typedata._batch.memory.shared import default_allocator
from typedata._check.convert.many import samples_in
from typedata._collate import kernel
from typedata._collate.columns.reader import Columns
from typedata._collate.columns.rows import Rows, SampleIds
from typedata._collate.columns.table_values import ColumnSlice
from typedata._collate.conflicts import OtherSamples, odd_ones, past_the_end, too_long_for_memory
from typedata._collate.direct import DirectCollate, NotDirect, goes_directly
from typedata._collate.kernel.columns import kernel_reader
from typedata._collate.screening import BadSample, Conflict, Screen, Screening
from typedata._collate.shapes import BatchShapes
from typedata._collate.unknown import count_unknown
from typedata._collate.writers.gaps import fill_gaps
from typedata._collate.writers.records import RecordWriter
from typedata._collate.writers.writer import Job
from typedata._schema.adjustments import Dropped, dropped_in
from typedata._schema.errors import TypedataError
from typedata._schema.sample import Sample

Budget = Callable[[BatchShapes], list[Conflict]]
"""Names a sample that makes the batch larger than it may be."""


@dataclasses.dataclass
class Tally:
    """Counts for one batch, or summed over many."""

    samples: int = 0
    elements: int = 0
    padding: int = 0
    truncated: int = 0
    repaired: int = 0
    unknown: int = 0
    """Names that became a field's `unknown` class."""
    dropped: tuple[Dropped, ...] = ()
    labels: int = 0
    """The count of values other than `ignore_index`."""


class Collated(NamedTuple):
    batch: Any
    tally: Tally
    """The batch's counts. If it counts no sample, there is no batch."""
    bad: list[BadSample]
    """The samples that were left out: first the bad ones, then the ones in conflict."""


class Collator:
    def __init__(self, screen: Screen, *, with_kernel: bool = kernel.IN_USE) -> None:
        self.screen = screen
        self.reader = kernel_reader(screen.reader) if with_kernel else screen.reader
        self.layout = layout = screen.checker.layout
        self.records = RecordWriter(layout)
        self.writers = self.records.writers
        self.direct = None
        if not screen.checker.runs_user_code and goes_directly(self.reader, self.records):
            self.direct = DirectCollate(self.reader, self.records)
        self.may_conflict = [writer for writer in self.writers.values() if writer.may_conflict]
        self.with_gaps = [field for field in layout.batched.fields if field.observed_key]
        self.must_agree = [dim for dim in layout.dims.values() if dim.must_agree]
        self.may_overflow = [dim for dim in layout.ragged if dim.ragged and dim.ragged.longest_run]

    def __call__(self, samples: Sequence[Any]) -> Any:
        """The `collate_fn` for any loader."""
        if isinstance(samples, Sample | dict):
            raise TypedataError("collate takes a list of samples, and this is one sample.")
        samples = samples_in(samples)
        if not samples:
            raise TypedataError("collate needs at least one sample.")
        memory = default_allocator()
        memory.tick()
        rows = Rows(samples, SampleIds.of_samples(samples), trusted=range(len(samples)))
        batch, _, bad = self.collate(rows, memory)
        if bad:
            raise bad[0].error
        return batch

    def collate(
        self,
        rows: Rows,
        memory: Allocator,
        budget: Budget | None = None,
        others: OtherSamples | None = None,
    ) -> Collated:
        """The batch of the good samples, and the errors of the others."""
        collated = self._written(rows, memory, budget, others)
        for field in self.with_gaps if collated.batch is not None else ():
            fill_gaps(collated.batch, field, memory)
        return collated

    def _written(
        self, rows: Rows, memory: Allocator, budget: Budget | None, others: OtherSamples | None
    ) -> Collated:
        suspects: list[int] = []
        if self.direct is not None and self._may_go_directly(rows.samples):
            shapes = BatchShapes({}, len(rows.samples))
            job = Job(shapes, memory, rows.ids.known_indices(), rows.ids.datasets, {})
            try:
                values, measures, truncated = self.direct.measure(rows.samples, job)
                if budget is None or not budget(shapes):
                    batch = self.direct.write(self.layout.root, values, measures, job)
                    if not (job.breaking or job.declined):
                        tally = Tally(shapes.count, shapes.elements, shapes.padding, truncated)
                        return Collated(batch, tally, [])
                    suspects = job.breaking
                    del batch  # so that its memory serves the next attempt
            except (NotDirect, MemoryError, OSError):  # the columns know whom to blame
                pass
        screening = Screening(self.screen, rows, memory, self.reader, suspects)
        return self._of_columns(screening, memory, budget, others)

    def _may_go_directly(self, samples: Sequence[Any]) -> bool:
        if type(samples) is ColumnSlice or not samples:
            return False
        if Sample not in type(samples[0]).__mro__:
            return True
        # A checked sample may bring another schema's meaning, or a count of its truncations.
        return type(samples[0]) is self.layout.root.factory and not self.screen.checker.adjusts

    def _of_columns(
        self,
        screening: Screening,
        memory: Allocator,
        budget: Budget | None,
        others: OtherSamples | None,
    ) -> Collated:
        while screening.positions:
            columns = screening.columns
            shapes = BatchShapes(columns.sizes, columns.count)
            conflicts = self._conflicts(screening, shapes, budget, others)
            if not conflicts:
                ids = screening.ids()
                job = Job(shapes, memory, ids.known_indices(), ids.datasets, screening.pending)
                try:
                    batch = self.records.write(self.layout.root, columns, job)
                except (MemoryError, OSError) as error:
                    conflicts = self._out_of_memory(columns, error)
                else:
                    is_clean = not (job.breaking or job.declined)
                    if is_clean or screening.resolve_pending(job.breaking, job.declined):
                        return Collated(batch, tally_of(screening, shapes), screening.bad)
                    continue
            screening.refuse(conflicts)
        return Collated(None, Tally(), screening.bad)

    def _conflicts(
        self,
        screening: Screening,
        shapes: BatchShapes,
        budget: Budget | None,
        others: OtherSamples | None,
    ) -> list[Conflict]:
        """The conflicts of the first kind that has any. Leaving them out may settle the rest."""
        for dim in self.must_agree:
            if found := odd_ones(dim, screening, others):
                return found
        for dim in self.may_overflow:
            if found := past_the_end(dim, self.layout, shapes.sizes):
                return found
        for writer in self.may_conflict:
            if found := writer.conflicts(screening.columns.by_field[writer.field], shapes):
                return found
        if budget is None:
            return []
        return budget(shapes)

    def _out_of_memory(self, columns: Columns, error: MemoryError | OSError) -> list[Conflict]:
        if isinstance(error, OSError) and error.errno != errno.ENOMEM:
            raise error
        conflicts = too_long_for_memory(self.layout, columns.sizes, error)
        if not conflicts:
            raise error
        return conflicts


def tally_of(screening: Screening, shapes: BatchShapes) -> Tally:
    tally = Tally(shapes.count, shapes.elements, shapes.padding)
    adjustments = list(filter(None, screening.adjustments()))
    for adjusted in adjustments:
        tally.truncated += "truncated" in adjusted
        tally.repaired += "repaired" in adjusted
    if tally.repaired:
        tally.dropped = dropped_in(adjustments)
    tally.unknown = sum(count_unknown(screening).values())
    return tally
