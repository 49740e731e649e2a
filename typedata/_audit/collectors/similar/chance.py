"""Whether equal rows are a coincidence, as they are in a table of a few columns of few values.

The chance that two rows are equal is estimated twice, and the greater estimate counts. One is the
product of the columns' chances, each given the column that tells most about it. The other goes by
near misses: where chance makes rows equal, it more often makes them equal in all columns but one.
"""

from collections.abc import Mapping, Set

import numpy as np

from typedata._audit.collectors.similar.pairs import distinct, run_starts

COMPARED_ROWS, COMPARED_COLUMNS = 4096, 24
"""The most rows and columns by which it is judged how columns depend on each other."""
FEW_VALUES = 8
"""A column is one of categories if each value has so many rows, on average."""
MOSTLY_DISTINCT = 0.9
FEW_MISSES, LEAST_ODDS = 3, 0.1
"""Each near miss beyond a few stands for so many equal pairs, as neighbours in time are alike."""


def equal_pairs(values: np.ndarray) -> int:
    """The number of pairs of equal values."""
    counts = np.diff(np.flatnonzero(run_starts(np.sort(values))), append=len(values))
    return int((counts * (counts - 1) // 2).sum())


def without_commonest(keys: np.ndarray) -> np.ndarray:
    """The places of all keys, but only one of the commonest: its copies would bend each figure."""
    values, first, counts = np.unique(keys, return_index=True, return_counts=True)
    is_kept = keys != values[counts.argmax()]
    is_kept[first[counts.argmax()]] = True
    return np.flatnonzero(is_kept)


def expected_pairs(
    columns: Mapping[str, np.ndarray], rows: int, labels: Set[str], *, cautious: bool
) -> float:
    """The pairs of equal rows that chance gives among `rows`, of which `columns` hold some.

    If `cautious`, a column whose values were never seen to meet still may.
    """
    if not columns or (seen := len(next(iter(columns.values())))) < 2:
        return float(_pairs(rows)) * cautious
    whole = sum(columns.values(), np.zeros(seen, np.uint64))
    firsts = np.unique(whole, return_index=True)[1]
    unseen = 1 if cautious else 1 - _pairs(seen) / _pairs(rows)
    alone, categories = {}, set()
    for name, values in columns.items():
        count = len(distinct(values))
        if count * FEW_VALUES <= seen:
            categories.add(name)
        elif count >= MOSTLY_DISTINCT * len(firsts):  # it would meet only in the rows in question
            values = values[firsts]
        alone[name] = max(equal_pairs(values), unseen) / max(_pairs(len(values)), 1)
    step = -(-seen // COMPARED_ROWS)
    some = {name: values[::step] for name, values in columns.items()}
    misses = _near_misses(some, whole[::step], alone, labels)
    return _pairs(rows) * max(_together(some, alone, categories), misses)


def _together(
    columns: Mapping[str, np.ndarray], alone: Mapping[str, float], categories: Set[str]
) -> float:
    """The chance that two rows are equal in all columns."""
    chance, given = 1.0, dict[str, int]()
    for number, name in enumerate(sorted(columns, key=alone.__getitem__, reverse=True)):
        own = alone[name]
        for other, pairs in given.items() if number < COMPARED_COLUMNS else ():
            own = max(own, equal_pairs(columns[name] + columns[other]) / pairs)
        chance *= own
        if name in categories and (pairs := equal_pairs(columns[name])):
            given[name] = pairs
    return chance


def _near_misses(
    columns: Mapping[str, np.ndarray],
    whole: np.ndarray,
    alone: Mapping[str, float],
    labels: Set[str],
) -> float:
    """The chance that two rows are equal, by those that differ in one column which is no label."""
    hits, expected = equal_pairs(whole), 0.0
    for name, values in columns.items():
        if name not in labels and 1 / len(whole) <= alone[name] < 1:
            misses = equal_pairs(whole - values) - hits
            odds = min(alone[name] / (1 - alone[name]), 1)
            expected = max(expected, (misses - 1) * odds, (misses - FEW_MISSES) * LEAST_ODDS)
    return expected / max(_pairs(len(whole)), 1)


def _pairs(count: int) -> int:
    return count * (count - 1) // 2
