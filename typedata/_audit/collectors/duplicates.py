"""Samples that the dataset holds more than once."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from typedata._audit.collector import Chunk, Collector, Scan
from typedata._audit.fingerprints import fingerprints
from typedata._audit.report.summary import Summary
from typedata._collate.columns.rows import as_array
from typedata._schema.errors import Problem
from typedata._schema.text import FIRST_INDICES, counted, listed

SEARCHED_SAMPLES = 262_144
"""The number of leading samples that are searched, so that memory stays flat."""
_HINT = "They weigh more in training, and a random split may put one in each part."


class Duplicates(Collector):
    """Warns of samples that have the same fingerprint."""

    def __init__(self) -> None:
        self.positions, self.prints = bytearray(), bytearray()

    def add(self, chunk: Chunk) -> None:
        if chunk.positions[0] >= SEARCHED_SAMPLES:
            return
        names = {field.name for field in chunk.plan.all_fields}
        positions = as_array(chunk.positions)
        early = positions < SEARCHED_SAMPLES
        self.positions += positions[early].astype(np.uint32).tobytes()
        self.prints += fingerprints(chunk.columns, chunk.plan, names)[early].tobytes()

    def merge(self, other: Self) -> None:
        self.positions += other.positions
        self.prints += other.prints

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        among = ""
        if scan.samples > SEARCHED_SAMPLES:
            among = f" among the first {SEARCHED_SAMPLES:,}"
            summary.unchecked.append(f"duplicates, which were sought{among} samples only")
        positions = np.frombuffer(self.positions, np.uint32)
        prints = np.frombuffer(self.prints, np.uint64)
        order = np.lexsort((positions, prints))
        positions, prints = positions[order], prints[order]
        # The crops of one item may well be alike.
        repeats = np.flatnonzero((prints[1:] == prints[:-1]) & (positions[1:] != positions[:-1]))
        if not len(repeats):
            return
        first = repeats[positions[repeats + 1].argsort(kind="stable")[:FIRST_INDICES]]
        pairs = [
            f"{scan.index_at(int(positions[at + 1]))} = {scan.index_at(int(positions[at]))}"
            for at in first
        ]
        count = counted(len(repeats), "repeated sample")
        yield Problem(None, "duplicates", f"{count}{among} ({listed(pairs, len(repeats))})", _HINT)
