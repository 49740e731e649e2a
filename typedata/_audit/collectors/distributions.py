"""A bounded draw of each field's values and each dim's sizes."""

from collections import defaultdict
from typing import NamedTuple, Self

import numpy as np

from typedata._audit.collector import Chunk, Collector
from typedata._audit.collectors.column_values import all_columns, holds_numbers, runs_of
from typedata._audit.fingerprints import mixed
from typedata._check.arrays import starts_of
from typedata._check.rules.rule import kinds_of
from typedata._collate.columns.column import Column
from typedata._collate.columns.rows import as_array
from typedata._collate.columns.sizes import longest_pieces

KEPT_SAMPLES = 4096
VALUES_OF_A_SAMPLE = 16


class Subject(NamedTuple):
    """The field or dim that a distribution describes."""

    kind: str
    """What is compared: `"values"`, `"class shares"`, `"nulls"` or `"sizes"`."""
    name: str


class Draw(NamedTuple):
    """A random subset of the values of a `Subject`."""

    hashes: np.ndarray
    """A hash of each sample's position. The lowest are kept, in any order of work."""
    values: np.ndarray
    """A row for each sample. NaN stands for a value that is ignored."""


class Distributions(Collector):
    """Collects a `Draw` for each field and dim."""

    def __init__(self) -> None:
        self.draws: defaultdict[Subject, list[Draw]] = defaultdict(list)

    def add(self, chunk: Chunk) -> None:
        hashes = mixed(as_array(chunk.positions))
        for dim in chunk.plan.layout.ragged:
            sizes = longest_pieces(dim, chunk.columns.sizes)
            draw = Draw(hashes, np.array(sizes, np.float64)[:, None])
            self.draws[Subject("sizes", dim.name)].append(draw)
        for column, owners in all_columns(chunk.columns):
            field = column.field
            if not len(owners) or not holds_numbers(field) or "complex" in kinds_of(field.spec):
                continue
            is_single = not field.axes and field in chunk.plan.fields
            draw = _drawn(column, owners, hashes, 1 if is_single else VALUES_OF_A_SAMPLE)
            kind = "values" if field.spec.classes is None else "class shares"
            self.draws[Subject(kind, field.name)].append(draw)

    def merge(self, other: Self) -> None:
        for subject, draws in other.draws.items():
            hashes, values = map(np.concatenate, zip(*self.draws[subject], *draws, strict=True))
            # Of one item's samples, which are alike, the first stands for all.
            kept = np.unique(hashes, return_index=True)[1][:KEPT_SAMPLES]
            self.draws[subject] = [Draw(hashes[kept], values[kept])]


def _drawn(column: Column, owners: np.ndarray, hashes: np.ndarray, width: int) -> Draw:
    """`width` of each sample's elements, at random. In a list, those of all its items count."""
    runs = list(runs_of(column))
    sizes = np.concatenate([own for _, own in runs])
    totals = np.bincount(owners, sizes).astype(np.int64)
    samples = np.flatnonzero(totals)
    random_bits = mixed(hashes[samples, None] + np.arange(width, dtype=np.uint64))
    offsets = (random_bits % totals[samples, None].astype(np.uint64)).astype(np.int64)
    places = np.sort(offsets + starts_of(totals)[samples, None]).ravel()
    values, start = np.empty(len(places)), 0
    for array, _ in runs:
        first, last = places.searchsorted([start, start + array.size])
        values[first:last] = array.flat[places[first:last] - start]
        start += array.size
    values[np.isinf(values) | (values == column.field.spec.ignore_index)] = np.nan
    return Draw(hashes[samples], values.reshape(-1, width))
