"""A `Similarity` is one way for two values to be nearly equal. Here is what its searches share."""

import abc
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from typedata._audit.collectors.column_values import runs_of
from typedata._collate.columns.column import Column
from typedata._schema.spec.layout import Field

BLOCK = 1 << 15
"""About the most elements that are sketched at once, so that they stay in the CPU's cache."""


class Sketches(NamedTuple):
    """The sketches of those values that have one. A flat or a short value has none."""

    rows: np.ndarray
    """The number of each value in its column."""
    array: np.ndarray


class Sides(NamedTuple):
    """For each sketch, whether split A holds its value, and whether B does."""

    a: np.ndarray
    b: np.ndarray


class Similarity(abc.ABC):
    """One way for two values to be nearly equal."""

    seen: str
    """What a pair has in common, as the start of a warning."""
    hint: str
    searched: int
    """The number of leading samples that `check` searches. A table's rows cost little else."""
    hint_if_most: str | None = None
    """The hint where most samples have a partner, if that may well be by design."""

    @abc.abstractmethod
    def applies_to(self, field: Field) -> bool: ...

    @abc.abstractmethod
    def sketch(self, column: Column, rows: np.ndarray) -> Sketches:
        """Sketch these values of a column. A sketch depends on its own value alone."""

    @abc.abstractmethod
    def pairs(self, sketches: np.ndarray, sides: Sides | None) -> np.ndarray:
        """The numbers of sketches that are alike, as `[pairs, 2]`. With `sides`, A's and then B's.

        Each sketch gets a few of its partners at most, so that many copies cost no more than few.
        """

    def is_distinctive(self, sketches: np.ndarray) -> np.ndarray:
        """Which values are too particular for two splits to hold them by chance."""
        return np.ones(len(sketches), bool)


def sequences_of(column: Column, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some values of a field with one axis, end to end, and their lengths."""
    arrays, sizes = zip(*runs_of(column), strict=True)
    values, lengths = np.concatenate([each.ravel() for each in arrays]), np.concatenate(sizes)
    if len(rows) == len(lengths):
        return values, lengths
    is_wanted = np.zeros(len(lengths), bool)
    is_wanted[rows] = True
    return values[is_wanted.repeat(lengths)], lengths[rows]


def by_blocks(
    sketch: Callable[[np.ndarray, np.ndarray], np.ndarray], values: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """The `sketch` of sequences that lie end to end, found for a few at a time."""
    edges = np.append(0, lengths.cumsum())
    cuts = [0, *(np.flatnonzero(np.diff(edges[:-1] // BLOCK)) + 1).tolist(), len(lengths)]
    return np.concatenate(
        [sketch(values[edges[a] : edges[b]], lengths[a:b]) for a, b in pairwise(cuts)]
    )


def distinct_pairs(pairs: Iterable[np.ndarray]) -> np.ndarray:
    """The distinct pairs among several arrays of them, in order."""
    every = np.concatenate([np.empty((0, 2), np.int64), *pairs]).astype(np.int64)
    codes = distinct(every[:, 0] << 32 | every[:, 1])
    return np.stack([codes >> 32, codes & 0xFFFFFFFF], 1)


def distinct(values: np.ndarray) -> np.ndarray:
    """The same result as `np.unique`, which newer numpy finds far more slowly, by hashing."""
    ordered = np.sort(values)
    return ordered[run_starts(ordered)]


def run_starts(ordered: np.ndarray) -> np.ndarray:
    """A mask that is True where a run of equal values begins."""
    starts = np.ones(len(ordered), bool)
    starts[1:] = ordered[1:] != ordered[:-1]
    return starts


def are_repeated(keys: np.ndarray) -> np.ndarray:
    """The places of the keys that occur more than once, in order."""
    ordered = np.sort(keys)
    if run_starts(ordered).all():  # the usual case, and sorting values is faster than ranking them
        return np.empty(0, np.intp)
    order, is_later = keys.argsort(), ~run_starts(ordered)
    return np.sort(order[is_later | np.roll(is_later, -1)])


def neighbours(
    keys: np.ndarray, rows: np.ndarray, sides: Sides | None, ranks: np.ndarray | None = None
) -> np.ndarray:
    """Pairs of `rows` whose `keys` are equal, and that are next to each other by `ranks`.

    With `sides`, each of B's is paired with the nearest of A's on either side.
    """
    repeated = are_repeated(keys)
    within = repeated if ranks is None else ranks[repeated]
    order = repeated[np.lexsort((within, keys[repeated]))]
    keys, rows, places = keys[order], rows[order], np.arange(len(order))
    if sides is None:
        first, second = places[:-1], places[1:]
    else:
        in_a, in_b = places[sides.a[rows]], places[sides.b[rows]]
        nearest = np.concatenate([in_a.searchsorted(in_b) - 1, in_a.searchsorted(in_b, "right")])
        exists = (nearest >= 0) & (nearest < len(in_a))
        first, second = in_a[nearest[exists]], np.tile(in_b, 2)[exists]
    return np.stack([rows[first], rows[second]], 1)[keys[first] == keys[second]]
