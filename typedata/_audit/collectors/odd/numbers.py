"""Notes the numbers by which a sample may be odd: its scalars, and its arrays' extremes."""

from collections.abc import Iterator

import numpy as np

from typedata._audit.collector import Chunk, LedgerCollector, Scan
from typedata._audit.collectors.column_values import holds_numbers, located_columns, stacked
from typedata._audit.collectors.odd.arrays import LEAST_FLAT, Arrays
from typedata._audit.collectors.odd.extremes import counted, extremes_of
from typedata._audit.collectors.odd.scalars import Scalars
from typedata._audit.report.summary import Summary
from typedata._check.rules.rule import kinds_of
from typedata._collate.columns.rows import as_array
from typedata._schema.errors import Problem
from typedata._schema.spec.layout import Field


class OddNumbers(LedgerCollector[str]):
    """Notes each scalar, and each array's least and greatest number in each channel."""

    def add(self, chunk: Chunk) -> None:
        for column, positions in located_columns(chunk):
            field = column.field
            if not len(positions) or not _is_measured(field, chunk):
                continue
            if not field.axes and (values := stacked(column)) is not None:
                self.ledger.add(field.name, positions, _compact(counted(values, field)))
                continue
            numbers, bounds, sizes = extremes_of(column)
            if not field.axes:
                self.ledger.add(field.name, positions, bounds[:, 0, 0])
                continue
            may_be_flat = np.broadcast_to((sizes >= LEAST_FLAT)[:, None], bounds[:, 0].shape)
            notes = np.concatenate([bounds, may_be_flat[:, None]], 1)
            self.ledger.add(field.name, as_array(positions)[numbers], notes)

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        for field in scan.plan.all_fields:
            if field.name in self.ledger:
                judge = Arrays if field.axes else Scalars
                with np.errstate(all="ignore"):
                    yield from list(judge(scan, field, self.ledger[field.name]).warnings())


def _is_measured(field: Field, chunk: Chunk) -> bool:
    if not holds_numbers(field) or not kinds_of(field.spec) <= {"integer", "float"}:
        return False
    # Declared classes are known to be right, and the ids of names have no order.
    is_guessed = chunk.inferred is not None and isinstance(field.spec.classes, int)
    return field.spec.index_into is None and (field.spec.classes is None or is_guessed)


def _compact(values: np.ndarray) -> np.ndarray:
    """A copy of the values, as float32 if that holds them all."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    return narrow if (narrow == values).all() else values.astype(np.float64)
