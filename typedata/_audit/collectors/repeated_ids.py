"""Samples whose id, the field with `id=True`, an earlier sample has too."""

import hashlib
from collections.abc import Iterator
from typing import Self

import numpy as np

from typedata._audit.collector import Chunk, Collector, Scan
from typedata._audit.collectors.column_values import positions_of, stacked
from typedata._audit.report.summary import Summary
from typedata._check.ids import as_id
from typedata._collate.columns.column import Column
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


def _fingerprints(column: Column) -> np.ndarray:
    """64 bits for each id, which are the same in every process. A number stands for itself."""
    if column.field.spec.type == "int":
        numbers = stacked(column)
        if numbers is None:
            numbers = np.array(list(map(int, column.values)))
        return numbers.astype(np.int64).view(np.uint64)
    texts = (each if type(each) is str else str(as_id(each)) for each in column.values)
    digests = [
        hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
        for text in texts
    ]
    return np.frombuffer(b"".join(digests), np.uint64)


class RepeatedIds(Collector):
    """Keeps 16 bytes for each sample, if the schema has an id: its position and a fingerprint."""

    def __init__(self) -> None:
        self.positions, self.prints = bytearray(), bytearray()

    def add(self, chunk: Chunk) -> None:
        field = chunk.plan.layout.id_field
        if field is None:
            return
        column = chunk.columns.by_field[field]
        positions, prints = as_array(chunk.positions)[positions_of(column)], _fingerprints(column)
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
        ordered = np.sort(prints)
        repeated = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
        if field is None or not len(repeated):
            return
        shared = repeated.take(repeated.searchsorted(prints), mode="clip") == prints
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
