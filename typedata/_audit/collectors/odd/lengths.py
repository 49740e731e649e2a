"""Samples that are empty, or far longer or shorter than all others."""

from collections.abc import Iterator

import numpy as np

from typedata._audit.collector import Chunk, LedgerCollector, Scan
from typedata._audit.collectors.column_values import located_columns
from typedata._audit.collectors.odd.outliers import LEAST_VALUES, drawn, far_larger, far_smaller
from typedata._audit.infer.consensus import LABELS, words_of
from typedata._audit.infer.coordinates import BOXES, MASKS
from typedata._audit.infer.dims import POINTS
from typedata._audit.ledger import Entries
from typedata._audit.report.numbers import span
from typedata._audit.report.summary import Summary
from typedata._collate.columns.sizes import longest_pieces
from typedata._schema.errors import Problem
from typedata._schema.spec.layout import Dim, Field

LEAST_EXCESS = 16
"""The elements by which a sample must exceed all others. Small counts jump about."""
SHORTER = 4
"""How many times shorter than all others a sample must be."""
NEVER_EMPTY = 5
"""The median length from which an empty sample is odd."""

_THINGS = {*BOXES, *POINTS, "edge", "edges", "bond", "bonds", "objects", "annotations"}
_EMPTY = "Did a read, a crop or a filter fail? A mean or a softmax over nothing is NaN."
_LONG = "Were several samples joined? One long sample sets the size of its whole batch."
_SHORT = "Were they cut off, or are they thumbnails or placeholders?"


class OddLengths(LedgerCollector[str | tuple[str]]):
    """Notes each sample's size on each ragged dim, and the lengths of its plain lists of text."""

    def add(self, chunk: Chunk) -> None:
        for dim in chunk.plan.layout.ragged:
            sizes = longest_pieces(dim, chunk.columns.sizes)
            self.ledger.add((dim.name,), chunk.positions, np.array(sizes, np.float32))
        for column, positions in located_columns(chunk):
            if column.field.spec.type == "list[str]" and not column.field.axes:
                lengths = np.array(list(map(len, column.values)), np.float32)
                self.ledger.add(column.field.name, positions, lengths)

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        for dim in scan.plan.layout.ragged:
            fields = _fields_on(dim, scan)
            if fields and (dim.name,) in self.ledger:
                may_be_empty = dim.outer is not None or _counts_things(dim, fields)
                entries, size = self.ledger[dim.name,], f"its size on {dim.name}"
                yield from _warnings(scan, fields[0].name, size, entries, may_be_empty)
        for name in sorted(key for key in self.ledger if isinstance(key, str)):
            may_be_empty = not LABELS.isdisjoint(words_of(name))
            yield from _warnings(scan, name, "its length", self.ledger[name], may_be_empty)


def _fields_on(dim: Dim, scan: Scan) -> list[Field]:
    fields = [field for field in scan.plan.fields if field.kind != "computed"]
    return [field for field in fields if any(dim in axis.dims for axis in field.axes)]


def _counts_things(dim: Dim, fields: list[Field]) -> bool:
    """Whether a dim counts boxes, edges or the like, of which a sample may well have none."""
    if dim.may_be_absent or all(set(words_of(field.key)) & (LABELS | MASKS) for field in fields):
        return True
    for field in fields:
        points_elsewhere = any(axis.dim is not dim for axis in field.index_into)
        is_geometry = field.spec.boxes or field.spec.points or points_elsewhere
        if is_geometry or not _THINGS.isdisjoint(words_of(field.key)):
            return True
    return False


def _warnings(
    scan: Scan, name: str, size: str, entries: Entries, may_be_empty: bool
) -> Iterator[Problem]:
    sizes = entries.values
    if not may_be_empty and not sizes.all() and np.median(sizes) >= NEVER_EMPTY:
        yield scan.warning(
            name, "empty sample", f"{size} is 0", _EMPTY, entries.positions()[sizes == 0]
        )
    yield from odd_lengths(scan, name, size, entries, LEAST_EXCESS)


def odd_lengths(
    scan: Scan, name: str, size: str, entries: Entries, least_excess: int
) -> Iterator[Problem]:
    """Warnings for the lengths that lie apart, and at least `least_excess` from all others."""
    sizes = entries.values
    if len(sizes) < LEAST_VALUES:
        return
    # Twice the usual length, so that a frame more is no finding here.
    longer = far_larger(sizes, max(least_excess, np.median(drawn(sizes))))
    for odd, hint in [(longer, _LONG), (far_smaller(sizes, SHORTER), _SHORT)]:
        others = sizes[~odd & (sizes > 0)] if odd.any() else sizes[:0]
        if len(others) and abs(np.median(sizes[odd]) - others.min()) >= least_excess:
            seen = f"{size} is {span(others)} in all other samples, but {span(sizes[odd])}"
            yield scan.warning(name, "length", seen, hint, entries.positions()[odd])
