"""Filling rows of one size with samples.

The search sees only how many samples have each length, and uses a row that it finds as often as
those last. So its time depends on the row size, and not on the number of samples.
"""

import random
from bisect import bisect_left, bisect_right
from collections import Counter
from typing import NamedTuple

import numpy as np

PAIR_TRIES = 24
"""How many samples are drawn in search of two that fill what is left of a row."""
NEAR_BEST_SHARE = 0.9
"""The share of the best sample's length from which another may be taken in its place."""


class Pattern(NamedTuple):
    """One way to fill a row, and how many rows are filled so."""

    lengths: list[int]
    """The lengths of one row's samples, the longest first."""
    repeats: int


class _UnplacedLengths:
    """The lengths that are still to be placed."""

    def __init__(self, lengths: np.ndarray, counts: np.ndarray, seed: int) -> None:
        self.lengths: list[int] = lengths.tolist()
        """The distinct lengths that are left, in ascending order."""
        self.counts: dict[int, int] = dict(zip(self.lengths, counts.tolist(), strict=True))
        self._random = random.Random(seed).random

    def take(self, length: int, count: int = 1) -> int:
        self.counts[length] -= count
        if count and not self.counts[length]:
            del self.lengths[bisect_left(self.lengths, length)]
        return length

    def fill(self, room: int) -> list[int]:
        """A row that begins with the longest sample, and has no room for any that is left."""
        row = [self.take(self.lengths[-1])]
        room -= row[0]
        while fitting := bisect_right(self.lengths, room):
            row.append(self.take(self._next_for(room, fitting)))
            room -= row[-1]
        return row

    def _next_for(self, room: int, fitting: int) -> int:
        """The length to put next in a row. The first `fitting` lengths fit `room`."""
        longest = self.lengths[fitting - 1]
        if longest == room:
            return longest
        if room > 2 * longest:  # any will do, and the choice keeps like lengths apart
            return self.lengths[self._between(fitting // 2, fitting)]
        half = bisect_left(self.lengths, room / 2, hi=fitting)
        for _ in range(min(PAIR_TRIES, 2 * (fitting - half))):
            first = self.lengths[self._between(half, fitting)]
            if self.counts.get(room - first, 0) > (2 * first == room):
                return first
        # One of the two longest, or a small dataset would have the same rows in each epoch.
        near = bisect_left(self.lengths, longest * NEAR_BEST_SHARE, max(fitting - 2, 0), fitting)
        return self.lengths[self._between(near, fitting)]

    def _between(self, start: int, end: int) -> int:
        return start + int(self._random() * (end - start))


def find_patterns(lengths: np.ndarray, counts: np.ndarray, size: int, seed: int) -> list[Pattern]:
    """Rows of `size` for `counts` samples of each of the ascending `lengths`, none of them 0.

    No sample of a later row fits an earlier one. So where rows are laid out in this order, the
    collate begins each of them anew.
    """
    unplaced, patterns = _UnplacedLengths(lengths, counts, seed), []
    while unplaced.lengths:
        row = unplaced.fill(size)
        used = Counter(row)
        more = min(unplaced.counts[length] // count for length, count in used.items())
        for length, count in used.items():
            unplaced.take(length, more * count)
        patterns.append(Pattern(row, 1 + more))
    return patterns


def count_rows(patterns: list[Pattern]) -> int:
    return sum(pattern.repeats for pattern in patterns)
