"""How many samples of a split have each class, each of a few texts or integers, and a null."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Self

import numpy as np

from typedata._audit.collector import Chunk, Collector
from typedata._audit.collectors.column_values import (
    all_columns,
    holds_numbers,
    pieces_of,
    runs_of,
    stacked,
)
from typedata._audit.collectors.duplicates import SEARCHED_SAMPLES
from typedata._audit.fingerprints import is_null
from typedata._check.arrays import starts_of
from typedata._collate.columns.column import Column
from typedata._collate.columns.rows import as_array
from typedata._schema.spec.layout import Field

MOST_TEXTS, MOST_INTEGERS = 1000, 32
"""The most distinct values of a field that holds categories, though it declares no classes."""
LONGEST_NAME = 200

Category = int | str


class Categories(Collector):
    """Counts the samples with each category, and those with a null."""

    def __init__(self, *, keeps_samples: bool) -> None:
        """With `keeps_samples`, note which searched samples have each category, at 4 bytes each."""
        self.keeps_samples = keeps_samples
        self.counts: defaultdict[str, Counter[Category]] = defaultdict(Counter)
        """For each field, how many samples have each category."""
        self.holders: defaultdict[str, defaultdict[Category, array[int]]] = defaultdict(
            partial(defaultdict, partial(array, "I"))
        )
        self.with_any: Counter[str] = Counter()
        """For each field, how many samples have any category."""
        self.most: dict[str, int] = {}
        """For each field without classes, the most categories that it may have."""
        self.too_many: set[str] = set()
        self.nulls: Counter[str] = Counter()
        """For each field, how many samples lack it, or have a NaN in it."""
        self.places: Counter[str] = Counter()
        """For each field, how many samples might have had it."""

    def add(self, chunk: Chunk) -> None:
        positions = as_array(chunk.positions)
        present = {
            field.path: len(each.positions) for field, each in chunk.columns.by_field.items()
        }
        for field, column in chunk.columns.by_field.items():
            if field.kind != "computed":
                places = present.get(field.path[:-1], chunk.columns.count)
                self.places[field.name] += places
                self.nulls[field.name] += places - len(column.positions) + _with_nan(column)
        for column, owners in all_columns(chunk.columns):
            field = column.field
            if not len(owners) or field.name in self.too_many or field.spec.id:
                continue
            if holds_numbers(field) and field.spec.classes is not None:
                self._add_ids(field, *_classes(column, positions[owners]))
            elif field.kind == "object":
                self._add_names(column, positions[owners].tolist())
            elif _is_integer(field) and field in chunk.plan.fields:
                self.most[field.name] = MOST_INTEGERS
                values = np.concatenate([each.ravel() for each, _ in runs_of(column)])
                self._add_ids(field, positions[owners], values)

    def _add_ids(self, field: Field, positions: np.ndarray, ids: np.ndarray) -> None:
        found, counts = np.unique(ids, return_counts=True)
        if len(found) > self.most.get(field.name, len(found)):
            return self._give_up(field.name)
        self._count(field.name, dict(zip(found.tolist(), counts.tolist(), strict=True)))
        self.with_any[field.name] += len(np.unique(positions))
        if (field.spec.class_count or 0) <= MOST_TEXTS or not field.axes:  # no vocabulary
            early = positions < SEARCHED_SAMPLES
            self._keep(field.name, zip(positions[early].tolist(), ids[early].tolist(), strict=True))

    def _add_names(self, column: Column, positions: list[int]) -> None:
        name, pairs = column.field.name, set()
        self.most[name] = MOST_TEXTS
        for position, value in zip(positions, column.values, strict=True):
            for each in value if type(value) is list else [value]:
                if isinstance(each, str | int) and len(text := str(each)) <= LONGEST_NAME:
                    pairs.add((position, text))
                elif not is_null(each):
                    return self._give_up(name)
        self.with_any[name] += len({position for position, _ in pairs})
        self._keep(name, (pair for pair in pairs if pair[0] < SEARCHED_SAMPLES))
        self._count(name, Counter(text for _, text in pairs))

    def _keep(self, name: str, pairs: Iterable[tuple[int, Category]]) -> None:
        if self.keeps_samples and name not in self.too_many:
            holders = self.holders[name]
            for position, category in pairs:
                holders[category].append(position)

    def _count(self, name: str, counts: dict[Category, int]) -> None:
        self.counts[name].update(counts)
        if name in self.too_many or len(self.counts[name]) > self.most.get(name, np.inf):
            self._give_up(name)

    def _give_up(self, name: str) -> None:
        self.too_many.add(name)
        self.counts.pop(name, None)
        self.holders.pop(name, None)

    def merge(self, other: Self) -> None:
        self.most |= other.most
        self.with_any += other.with_any
        self.nulls += other.nulls
        self.places += other.places
        for name, holders in other.holders.items():
            for category, positions in holders.items():
                self.holders[name][category] += positions
        for name, counts in other.counts.items():
            self._count(name, counts)
        for name in other.too_many:
            self._give_up(name)


def _is_integer(field: Field) -> bool:
    is_single = holds_numbers(field) and not field.axes
    return is_single and field.spec.type.startswith(("int", "uint"))


def _with_nan(column: Column) -> int:
    """How many of a column's values are NaN, or hold one."""
    field = column.field
    if field.kind == "object" and field.spec.type != "str":
        return sum(map(is_null, column.values))
    if not holds_numbers(field) or not field.spec.takes_nan or not column.positions:
        return 0
    if (values := stacked(column)) is not None:
        return int(np.isnan(values).reshape(len(values), -1).any(1).sum())
    return sum(any(np.isnan(piece).any() for piece in pieces) for pieces in pieces_of(column))


def _classes(column: Column, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct pairs of a sample and a class in it. `positions` says whose each value is."""
    count, done = column.field.spec.class_count or 0, 0
    pairs = []
    for values, sizes in runs_of(column):
        ids, holders = values.ravel(), positions[done : done + len(sizes)]
        done += len(sizes)
        # A mask has long runs of one class, of which the first elements are enough.
        is_first = np.ones(len(ids), bool)
        is_first[1:] = ids[1:] != ids[:-1]
        is_first[starts_of(sizes)[sizes > 0]] = True
        places = np.flatnonzero(is_first & (ids != column.field.spec.ignore_index))
        holders = holders[sizes.cumsum().searchsorted(places, side="right")]
        pairs.append(holders * count + ids[places].astype(np.int64))
    return np.divmod(np.unique(np.concatenate(pairs)), count)
