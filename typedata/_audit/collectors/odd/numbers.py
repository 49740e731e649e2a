"""Notes the numbers by which a sample may be odd: its scalars, and its arrays' extremes."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from typedata._audit.collector import Chunk, LedgerCollector, Positions, Scan
from typedata._audit.collectors.column_values import blocks_of, holds_numbers, located_columns
from typedata._audit.collectors.odd.arrays import Arrays
from typedata._audit.collectors.odd.extremes import channel_axis, extremes_of, without_ignored
from typedata._audit.collectors.odd.judge import Bounds
from typedata._audit.collectors.odd.outliers import DRAWN
from typedata._audit.collectors.odd.scalars import Scalars, draw_of, may_be_odd
from typedata._audit.report.summary import Summary
from typedata._check.rules.rule import kinds_of
from typedata._collate.columns.column import Column
from typedata._collate.columns.rows import as_array
from typedata._schema.errors import Problem
from typedata._schema.spec.layout import Field

CHANNEL_NOTES = 1 << 21
"""The most samples times channels that are noted of one field, channel by channel."""
LOADED = 1 << 14
"""The most scalars that are judged without a first look at a draw of them."""

_WHOLE, _CHANNELS = "whole", "channels"


class OddNumbers(LedgerCollector[tuple[str, str]]):
    """Notes each scalar, and the least and the greatest number of each array and its channels."""

    def add(self, chunk: Chunk) -> None:
        for column, positions in located_columns(chunk):
            field = column.field
            if not len(positions) or not _is_measured(field, chunk):
                continue
            if not field.axes:
                self.ledger.add((field.name, _WHOLE), positions, _scalars(column))
                continue
            self._add_extremes(_WHOLE, column, positions, None)
            if positions[0] < _searched(field):
                self._add_extremes(_CHANNELS, column, positions, channel_axis(field))

    def _add_extremes(self, key: str, column: Column, at: Positions, axis: int | None) -> None:
        numbers, notes = extremes_of(column, axis)
        if len(numbers) < len(at):
            at = as_array(at)[numbers]
        if key == _CHANNELS:
            count = int(np.searchsorted(as_array(at), _searched(column.field)))
            at, notes = at[:count], notes[:count]
        self.ledger.add((column.field.name, key), at, notes)

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        for field in scan.plan.all_fields:
            if (field.name, _WHOLE) not in self.ledger:
                continue
            if 0 < (searched := _searched(field)) < scan.samples:
                channels = f"single channels of {field.name}"
                summary.unchecked.append(f"odd values in {channels}, beyond {searched:,} samples")
            with np.errstate(all="ignore"):
                yield from list(self._judged(scan, field))

    def _judged(self, scan: Scan, field: Field) -> Iterator[Problem]:
        if field.axes:
            [whole] = self._bounds(field, _WHOLE)
            yield from Arrays(scan, field).warnings(whole, list(self._bounds(field, _CHANNELS)))
            return
        judge, count = Scalars(scan, field), self.ledger.counts[field.name, _WHOLE]
        if count > LOADED and not judge.holds_classes():
            some = draw_of(
                (values for _, values in self.ledger.blocks((field.name, _WHOLE))), count
            )
            is_negative = judge.is_amount() and (some < 0).any()
            if len(some) > DRAWN / 2 and not (is_negative or may_be_odd(some)):
                return
        yield from judge.warnings(*self._bounds(field, _WHOLE))

    def _bounds(self, field: Field, key: str) -> Iterator[Bounds]:
        if (field.name, key) not in self.ledger:
            return
        entries = self.ledger[field.name, key]
        notes, positions = entries.values, cache(entries.positions)
        if notes.dtype not in (np.float32, np.float64):
            notes = notes.astype(np.float64)
        if notes.ndim == 1:
            yield Bounds(notes, notes, positions)
            return
        for channel, own in enumerate(np.ascontiguousarray(notes.T)):
            where = f" in channel {channel}" if key == _CHANNELS else ""
            low, *others = own
            high, is_long = (others[0], others[1] > 0) if others else (low, None)
            yield Bounds(low, high, positions, is_long, where)


def _is_measured(field: Field, chunk: Chunk) -> bool:
    if not holds_numbers(field) or not kinds_of(field.spec) <= {"integer", "float"}:
        return False
    # Declared classes are known to be right, and the ids of names have no order.
    is_guessed = chunk.inferred is not None and isinstance(field.spec.classes, int)
    return field.spec.index_into is None and (field.spec.classes is None or is_guessed)


def _scalars(column: Column) -> np.ndarray:
    """A column's single numbers, as int16 if they fit: most codes and counts do."""
    blocks = [block.ravel() for block in blocks_of(column)]
    values = without_ignored(
        blocks[0] if len(blocks) == 1 else np.concatenate(blocks), column.field
    )
    if values.dtype.kind == "i" and max(-int(values.min()), int(values.max())) < 2**15:
        return values.astype(np.int16)
    return values


def _searched(field: Field) -> int:
    """The count of leading samples whose channels are noted. 0 for a field without any."""
    axis = channel_axis(field)
    return 0 if axis is None else CHANNEL_NOTES // (field.axes[axis].size or 1)
