"""A batch that has just the form of the last one needs only its sizes and values checked.

Most datasets give the same container, types, dtypes and ranks for ever. Once the full path has
passed a batch, its decisions are replayed: for small samples, making them anew costs more than the
copy. A replay judges nothing. Whatever differs or is bad is left to the full path.
"""

from collections.abc import Mapping, Sequence
from operator import is_
from typing import Any

import numpy as np
import torch

from typedata._batch.batch import new_batch
from typedata._collate.computed import write_lengths
from typedata._collate.steady_fields import learn_field
from typedata._collate.steady_lengths import Binder
from typedata._collate.steady_records import learn_split
from typedata._collate.steady_stacks import Unsteady
from typedata._collate.writer import Job, Replay, Writer
from typedata._columns.cells import Cells
from typedata._columns.column import Column
from typedata._columns.transpose import ByKey
from typedata._mapping import Sample
from typedata._memory.pool import FRESH
from typedata._spec.layout import Field, Record
from typedata._validate.screening import Screening


def learn(
    screening: Screening, writers: Mapping[Field, Writer], classes: Mapping[Record, type]
) -> Replay | None:
    """How to collate samples like those of this batch. `None` unless all were good and alike."""
    checker, rows = screening.screen.checker, screening.rows.samples
    if screening.samples is not rows or type(rows) not in (list, Cells):
        return None
    if screening.bad or screening.screen.has_unknown:  # a replay does not count such names
        return None
    try:
        return _Learner(screening, writers, classes).record(checker.layout.root, rows)
    except (Unsteady, LookupError):  # some sample lacks a key that the first has
        return None


class _Learner:
    def __init__(
        self, screening: Screening, writers: Mapping[Field, Writer], classes: Mapping[Record, type]
    ) -> None:
        self.screen, self.columns = screening.screen, screening.columns
        self.writers, self.classes = writers, classes
        reader = self.screen.reader
        if screening.truncated:  # its columns no longer show the form that they came in
            self.columns = reader.read(screening.samples, FRESH, set())
        self.binders = {
            dim: Binder(dim, cuttable=dim in reader.cuttable) for dim in reader.layout.ragged
        }

    def record(self, record: Record, rows: Sequence[Any]) -> Replay:
        if record.listed:
            raise Unsteady
        if type(rows) is not Cells and isinstance(rows[0], Sample) and self.screen.checker.amends:
            raise Unsteady  # they carry counts of their own
        split = learn_split(self.screen.reader.transposers[record], rows)
        first = split(rows)
        steps = [
            (field.key, self._field(field, first))
            for field in sorted(record.fields, key=self._needs_others)
        ]
        presence_keys = [field.presence_key for field in record.fields if field.presence_key]
        measured = [(dim.lengths_key[-1], dim) for dim in record.ragged.values() if dim.lengths_key]
        cls, no_values = self.classes[record], dict.fromkeys(record.keys)

        def replay(rows: Sequence[Any], job: Job) -> Any:
            by_key, values = split(rows), no_values.copy()
            for key, step in steps:
                values[key] = step(by_key.get(key, ()), job)
            for key in presence_keys:
                values[key] = torch.from_numpy(np.ones(len(rows), bool))
            for key, dim in measured:
                values[key] = write_lengths(dim, job)
            return new_batch(cls, values, job.indices, job.sources)

        return replay

    def _needs_others(self, field: Field) -> tuple[bool, bool]:
        """Sorts fields after those that give them sizes."""
        return field.kind == "computed", bool(self.screen.plan.fields[field].dims)

    def _field(self, field: Field, first: ByKey) -> Replay:
        if field.kind == "computed":
            return self._computed(field)
        column, raw = self.columns.by_field[field], first[field.key]
        if len(column.values) < len(raw):
            raise Unsteady  # some are absent
        if type(raw) is not Cells and not all(map(is_, column.values, raw)):
            raise Unsteady  # they were converted one by one
        if field.record is not None:
            return self.record(field.record, raw)
        if self.writers[field].may_conflict or field.spec.min_labels or field.spec.none_if_empty:
            raise Unsteady
        check = self.screen.plan.fields[field]
        replay = learn_field(check, column, self.writers[field], self.binders)
        if type(raw) is Cells and type(column.values) is not Cells:  # a column of Python objects
            return lambda cells, job: replay(cells.tolist(), job)
        return replay

    def _computed(self, field: Field) -> Replay:
        writer, brought = self.writers[field], self.screen.plan.brought[field]

        def replay(values: Sequence[Any], job: Job) -> object:
            column = Column(field, values, range(len(values)))
            if brought.breaking(column, job.uncut):
                raise Unsteady
            if writer.may_conflict and writer.conflicts(column, job.shapes):
                raise Unsteady
            return writer.write(column, job)

        return replay
