"""A batch that has just the form of the last one needs only its sizes and values checked.

Most datasets give the same container, types, dtypes and ranks for ever. Once the full path has
passed a batch, its decisions are replayed: for small samples, making them anew costs more than the
copy. A replay judges nothing. Whatever differs or is bad is left to the full path.
"""

from collections.abc import Mapping, Sequence
from itertools import repeat
from operator import attrgetter, contains, is_, itemgetter
from typing import Any

import numpy as np
import torch

from typedata._batch.batch import new_batch
from typedata._collate.computed import write_lengths
from typedata._collate.steady_fields import Replay, Unsteady, learn_field
from typedata._collate.writer import Job, Writer
from typedata._columns.column import Column
from typedata._columns.transpose import Getters
from typedata._mapping import Sample
from typedata._spec.layout import Field, Record
from typedata._validate.screening import Screening

_VALUES = attrgetter("_values")


def learn(
    screening: Screening, writers: Mapping[Field, Writer], classes: Mapping[Record, type]
) -> Replay | None:
    """How to collate samples like those of this batch. `None` unless all were good and alike."""
    checker, rows = screening.screen.checker, screening.rows.samples
    if screening.samples is not rows or type(rows) is not list:
        return None
    if screening.bad or screening.truncated:
        return None
    if screening.screen.has_unknown:  # a replay does not count such names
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

    def record(self, record: Record, rows: Sequence[Any]) -> Replay:
        kinds, first = set(map(type, rows)), rows[0]
        if len(kinds) > 1 or record.listed or self.screen.plan.records[record].sourced:
            raise Unsteady
        getters = self._getters(record, first)
        are_samples = isinstance(first, Sample)
        if are_samples and self.screen.checker.amends:  # they carry counts of their own
            raise Unsteady
        is_mapping = are_samples or type(first) is dict
        lengths, unbrought = None, []
        if isinstance(first, tuple | list) or (is_mapping and len(first) == len(getters)):
            lengths = {len(getters)}  # every key is read, so this leaves no room for another
        elif is_mapping:
            if self.screen.plan.records[record].forbids_extra:
                raise Unsteady
            unbrought = [field.key for field in record.fields if field.key not in getters]
        steps = [
            (field.key, getters.get(field.key), self._field(field, getters, rows))
            for field in sorted(record.fields, key=self._needs_others)
        ]
        presence_keys = [field.presence_key for field in record.fields if field.presence_key]
        measured = [(dim.lengths_key[-1], dim) for dim in record.ragged.values() if dim.lengths_key]
        cls, no_values = self.classes[record], dict.fromkeys(record.keys)

        def replay(rows: list[Any], job: Job) -> Any:
            if set(map(type, rows)) != kinds:
                raise Unsteady
            if are_samples:
                rows = list(map(_VALUES, rows))
            if lengths and set(map(len, rows)) != lengths:
                raise Unsteady
            for key in unbrought:
                if any(map(contains, rows, repeat(key))):
                    raise Unsteady
            values = no_values.copy()
            for key, getter, step in steps:
                values[key] = step(list(map(getter, rows)) if getter else [], job)
            for key in presence_keys:
                values[key] = torch.from_numpy(np.ones(len(rows), bool))
            for key, dim in measured:
                values[key] = write_lengths(dim, job)
            return new_batch(cls, values, job.indices, job.sources)

        return replay

    def _needs_others(self, field: Field) -> tuple[bool, bool]:
        """Sorts fields after those that give them sizes."""
        return field.kind == "computed", bool(self.screen.plan.fields[field].dims)

    def _getters(self, record: Record, row: Any) -> Getters:
        """For the keys that `row` has, which must include every field that is not computed."""
        getters: Getters
        if isinstance(row, Sample) or type(row) is dict:
            getters = {
                field.key: itemgetter(field.key) for field in record.fields if field.key in row
            }
        elif isinstance(row, tuple) or not hasattr(row, "keys"):
            getters = self.screen.reader.transposers[record].getters_of(row)
        else:
            raise Unsteady
        if any(field.key not in getters for field in self.screen.plan.records[record].given):
            raise Unsteady
        return getters

    def _field(self, field: Field, getters: Getters, rows: Sequence[Any]) -> Replay:
        if field.kind == "computed":
            return self._computed(field)
        column, raw = self.columns.by_field[field], list(map(getters[field.key], rows))
        if len(column.values) < len(raw) or not all(map(is_, column.values, raw)):
            raise Unsteady  # some are absent, or were converted one by one
        if field.record is not None:
            return self.record(field.record, raw)
        if self.writers[field].may_conflict or field.spec.min_labels or field.spec.none_if_empty:
            raise Unsteady
        return learn_field(self.screen.plan.fields[field], column, self.writers[field])

    def _computed(self, field: Field) -> Replay:
        writer, brought = self.writers[field], self.screen.plan.brought[field]

        def replay(values: list[Any], job: Job) -> object:
            column = Column(field, values, range(len(values)))
            if brought.breaking(column, job.shapes.sizes):
                raise Unsteady
            if writer.may_conflict and writer.conflicts(column, job.shapes):
                raise Unsteady
            return writer.write(column, job)

        return replay
