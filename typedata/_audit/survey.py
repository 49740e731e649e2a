"""What the good samples hold, in summaries that merge and do not grow with their number."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from typedata._arrays import NAMES, flatten, numbers
from typedata._spec.dtypes import range_of
from typedata._spec.layout import Field, Layout

KEPT_SIZES = 8192
"""The sizes of this many samples, drawn evenly, stand for all in percentiles and padding."""
SMALL_TENSOR = 1024
"""Values up to this count are joined and reduced once a task: numpy's calls cost more than they."""
FIRST_INDICES = 5


@dataclass
class Values:
    """The finite values of one field, apart from `ignore_index`."""

    low: Any = math.inf
    high: Any = -math.inf
    classes: Counter[int] = field(default_factory=Counter)
    absent: int = 0
    ignored: int = 0
    non_finite: int = 0

    @property
    def seen(self) -> bool:
        return bool(self.low <= self.high)

    def add(self, array: np.ndarray, of: Field) -> None:
        if of.spec.ignore_index is not None:
            kept = array[array != of.spec.ignore_index]
            self.ignored, array = self.ignored + array.size - kept.size, kept
        if not of.spec.finite:
            kept = array[np.isfinite(array)]
            self.non_finite, array = self.non_finite + array.size - kept.size, kept
        if array.size == 0 or array.dtype.kind == "c":
            return
        least, greatest = range_of(NAMES[array.dtype])  # images soon reach both, and are skipped
        if self.low > least:
            self.low = min(self.low, array.min().item())
        if self.high < greatest:
            self.high = max(self.high, array.max().item())
        if of.spec.classes is not None:
            ids, counts = np.unique(array, return_counts=True)
            self.classes.update(dict(zip(ids.tolist(), counts.tolist(), strict=True)))

    def merge(self, other: "Values") -> None:
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.classes.update(other.classes)
        self.absent += other.absent
        self.ignored += other.ignored
        self.non_finite += other.non_finite


@dataclass
class Cases:
    """How many samples something happened to, and the first of their indices."""

    count: int = 0
    first: list[int] = field(default_factory=list)

    def add(self, indices: Sequence[int], count: int = 1) -> None:
        self.count += count
        self.first = sorted([*self.first, *indices])[:FIRST_INDICES]


class Survey:
    """Plain data, keyed by name, so that it can travel from a worker or another rank."""

    def __init__(self, layout: Layout) -> None:
        self.values = {f.name: Values() for f in layout.fields if f.kind != "computed"}
        self.cases: dict[tuple[str, str | None], Cases] = {}
        """By what happened, and to which field."""
        self.extremes: dict[str, tuple[int, int]] = {}
        self.lots = np.zeros(0, np.uint64)
        self.sizes = np.zeros((0, len(layout.ragged), 2), np.int64)
        """For each kept sample and ragged dim: its longest piece, and the sum of its pieces."""

    def note(self, kind: str, name: str | None, index: int) -> None:
        self.cases.setdefault((kind, name), Cases()).add([index])

    def merge(self, other: "Survey") -> None:
        for name, values in other.values.items():
            self.values[name].merge(values)
        for key, cases in other.cases.items():
            self.cases.setdefault(key, Cases()).add(cases.first, cases.count)
        for name, (low, high) in other.extremes.items():
            least, greatest = self.extremes.get(name, (low, high))
            self.extremes[name] = min(least, low), max(greatest, high)
        lots = np.concatenate([self.lots, other.lots])
        kept = lots.argsort(kind="stable")[:KEPT_SIZES]
        self.lots, self.sizes = lots[kept], np.concatenate([self.sizes, other.sizes])[kept]


class Surveyor:
    """Gathers the rows of one task's good samples into a `Survey`."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.survey = layout, Survey(layout)
        self.optional = [f for f in layout.fields if f.spec.optional]
        self.pending: dict[Field, list[Any]] = {
            f: [] for f in layout.fields if f.kind in ("tensor", "scalar")
        }
        self.positions: list[int] = []
        self.dims: list[Sequence[Any]] = []

    def add(self, position: int, row: Sequence[Any]) -> None:
        for each in self.optional:
            self.survey.values[each.name].absent += row[each.slot] is None
        for each, pending in self.pending.items():
            if (value := row[each.slot]) is None:
                continue
            if each.kind == "scalar":
                pending.append(value)
                continue
            for piece in flatten(value, each.depth):
                if (array := numbers(piece)).size <= SMALL_TENSOR:
                    pending.append(array.flatten())  # a copy: the next read may overwrite it
                else:
                    self.survey.values[each.name].add(array, each)
        self.positions.append(position)
        self.dims.append(row[len(self.layout.fields) :])

    def column(self, slot: int) -> list[Any]:
        """The value of a dim in each sample."""
        return [dims[slot - len(self.layout.fields)] for dims in self.dims]

    def finish(self) -> Survey:
        survey, count = self.survey, min(len(self.positions), len(self.dims))
        del self.positions[count:]  # Ctrl-C may have come between the two appends
        for each, pending in self.pending.items():
            if pending:
                joined = np.array(pending) if each.kind == "scalar" else np.concatenate(pending)
                survey.values[each.name].add(joined, each)
        survey.lots = _lots(self.positions)
        survey.sizes = np.zeros((count, len(self.layout.ragged), 2), np.int64)
        for number, dim in enumerate(self.layout.ragged if count else ()):
            column = self.column(dim.slot)
            if dim.outer:
                survey.sizes[:, number] = [(max(each, default=0), sum(each)) for each in column]
            else:
                survey.sizes[:, number] = np.array(column)[:, None]
            longest = survey.sizes[:, number, 0]
            survey.extremes[dim.name] = int(longest.min()), int(longest.max())
        return survey


def _lots(positions: Sequence[int]) -> np.ndarray:
    """A hash of each position. Keeping the lowest draws the same samples in any order of work."""
    lots = (np.array(positions, np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return (lots ^ (lots >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
