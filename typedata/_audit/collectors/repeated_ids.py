"""Samples whose id, the field with `id=True`, an earlier sample has too."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from typedata._audit.collector import Chunk, Collector, Scan
from typedata._audit.collectors.column_values import positions_of
from typedata._audit.collectors.similar.pairs import are_repeated
from typedata._audit.fingerprints import Fingerprints
from typedata._audit.report.summary import Summary
from typedata._check.ids import as_id
from typedata._collate.columns.rows import as_array
from typedata._schema.errors import IdValue, Problem
from typedata._schema.text import FIRST_INDICES, counted, listed

KIND = "repeated id"
_HINT = "An id names one sample. Remove the copies, or give each sample an id of its own."


def chunk_ids(chunk: Chunk) -> dict[int, IdValue]:
    """The id of each sample that has one, by its position in the scan."""
    field = chunk.plan.layout.id_field
    if field is None:
        return {}
    column = chunk.columns.by_field[field]
    pairs = zip(column.positions, map(as_id, column.values), strict=True)
    return {chunk.positions[at]: IdValue(field.name, own) for at, own in pairs if own is not None}


class RepeatedIds(Collector):
    """Keeps 16 bytes for each sample, if the schema has an id: its position and a fingerprint."""

    def __init__(self) -> None:
        self.positions, self.prints = bytearray(), bytearray()

    def add(self, chunk: Chunk) -> None:
        field = chunk.plan.layout.id_field
        if field is None:
            return
        with_id = positions_of(chunk.columns.by_field[field])
        positions = as_array(chunk.positions)[with_id]
        prints = Fingerprints.of_chunk(chunk).of(field)[with_id]
        if (positions[1:] == positions[:-1]).any():  # the crops of one item may well share an id
            pairs = np.unique(np.stack([positions.view(np.uint64), prints]), axis=1)
            positions, prints = pairs[0].astype(np.int64), pairs[1]
        self.positions += positions.tobytes()
        self.prints += prints.tobytes()

    def merge(self, other: Self) -> None:
        self.positions += other.positions
        self.prints += other.prints

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        field, prints = scan.plan.layout.id_field, np.frombuffer(self.prints, np.uint64)
        shared = are_repeated(prints)
        if field is None or not len(shared):
            return
        positions, prints = np.frombuffer(self.positions, np.int64)[shared], prints[shared]
        order = np.lexsort((positions, prints))
        positions, prints = positions[order], prints[order]
        firsts = prints.searchsorted(prints)
        later = np.flatnonzero(firsts != np.arange(len(prints)))
        pairs = [
            f"{scan.index_at(positions.item(at))} as in {scan.index_at(positions.item(firsts[at]))}"
            for at in later[positions[later].argsort(kind="stable")[:FIRST_INDICES]]
        ]
        which = f"{counted(len(later), 'sample')} ({listed(pairs, len(later))})"
        problem = Problem(field.name, KIND, f"the id came before, in {which}", _HINT)
        yield scan.about(problem, positions[later])
