"""The sizes of samples on each ragged dim, and lists that would be better declared as views."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from typedata._audit.collector import Chunk, Collector, Scan
from typedata._audit.collectors.padding import padding_of
from typedata._audit.report.summary import PERCENTILES, Summary
from typedata._collate.columns.rows import as_array
from typedata._collate.columns.sizes import longest_pieces
from typedata._schema.errors import Problem

KEPT_SIZES = 8192
"""The number of samples, drawn evenly, whose sizes stand for all in percentiles and padding."""


class DimSizeStatistics(Collector):
    """Collects the percentiles of each ragged dim's sizes, and estimates the padding."""

    def __init__(self) -> None:
        self.extremes: dict[str, tuple[int, int]] = {}
        self.positions: list[np.ndarray] = []
        self.sizes: list[np.ndarray] = []
        """Blocks of `[samples, ragged dims, 2]`: the longest piece, and the sum of the pieces."""

    def add(self, chunk: Chunk) -> None:
        ragged = chunk.plan.layout.ragged
        if not ragged:
            return
        block = np.zeros((chunk.columns.count, len(ragged), 2), np.int64)
        for number, dim in enumerate(ragged):
            sizes, longest = chunk.columns.sizes[dim], longest_pieces(dim, chunk.columns.sizes)
            if dim.outer is not None:
                sizes = list(map(sum, sizes))
            block[:, number, 0], block[:, number, 1] = longest, sizes
            self._widen(dim.name, min(longest), max(longest))
        self.sizes.append(block)
        self.positions.append(as_array(chunk.positions))

    def _widen(self, name: str, low: int, high: int) -> None:
        least, greatest = self.extremes.get(name, (low, high))
        self.extremes[name] = min(least, low), max(greatest, high)

    def merge(self, other: Self) -> None:
        for name, (low, high) in other.extremes.items():
            self._widen(name, low, high)
        if other.sizes:
            positions = np.concatenate(self.positions + other.positions)
            kept = _lowest(_hashes_of(positions), KEPT_SIZES)
            self.positions = [positions[kept]]
            self.sizes = [np.concatenate(self.sizes + other.sizes)[kept]]

    def finish(self, scan: Scan, summary: Summary) -> list[Problem]:
        if not self.sizes:
            return []
        sizes = np.concatenate(self.sizes)
        for number, dim in enumerate(scan.plan.layout.ragged):
            lengths = summary.lengths[dim.name] = sizes[:, number, 0]
            least, greatest = self.extremes[dim.name]
            shares = np.percentile(lengths, PERCENTILES, method="inverted_cdf").tolist()
            percentiles = {f"p{q}": int(size) for q, size in zip(PERCENTILES, shares, strict=True)}
            summary.sizes[dim.name] = {"min": least, **percentiles, "max": greatest}
        summary.padding = padding_of(scan.plan.layout, sizes, summary.batch_size)
        return []


def _lowest(hashes: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` lowest hashes, in order. Only those are sorted."""
    places = np.arange(len(hashes))
    if len(hashes) > count:
        places = np.flatnonzero(hashes <= np.partition(hashes, count)[count])
    return places[hashes[places].argsort(kind="stable")[:count]]


def _hashes_of(positions: np.ndarray) -> np.ndarray:
    """A hash of each position. Keeping the lowest draws the same samples in any order of work."""
    hashes = (positions.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return (hashes ^ (hashes >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)


class PaddedViews(Collector):
    """Warns of lists whose items differ in size in the same way in every sample, as crops may."""

    def __init__(self) -> None:
        self.patterns: dict[str, set[tuple[int, ...]]] = {}
        """For each dim with `per`, the sizes that samples have on it. Two are enough to know."""

    def add(self, chunk: Chunk) -> None:
        for dim in chunk.plan.layout.ragged:
            if dim.outer is not None and len(self.patterns.get(dim.name, ())) < 2:
                self._note(dim.name, set(map(tuple, chunk.columns.sizes[dim])))

    def _note(self, name: str, patterns: set[tuple[int, ...]]) -> None:
        self.patterns[name] = set(list(self.patterns.get(name, set()) | patterns)[:2])

    def merge(self, other: Self) -> None:
        for name, patterns in other.patterns.items():
            self._note(name, patterns)

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        uneven = {
            name
            for name, (first, *others) in self.patterns.items()
            if not others and len(set(first)) > 1
        }
        message = "its items have the same sizes in every sample, and are padded to the largest"
        hint = "Declare a list of views, as list[float32[3 _ _]]. Each is then batched on its own."
        for field in scan.plan.fields:
            is_padded = field.kind == "tensor" and not field.listed
            if scan.samples > 1 and is_padded and uneven & {axis.text for axis in field.axes}:
                yield Problem(field.name, "padded views", message, hint)
