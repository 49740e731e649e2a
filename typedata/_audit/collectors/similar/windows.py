"""Windows of one series that share most of their rows.

A sketch holds a few anchors: runs of rows that were picked by their hashes, so that any window
which has them picks them too, each with its place. Two windows with a common anchor show their
shift by it. They overlap if more anchors agree on that shift, and none contradicts it.
"""

from collections.abc import Iterator

import numpy as np

from typedata._audit.collectors.column_values import pieces_of, stacked
from typedata._audit.collectors.similar.pairs import (
    Sides,
    Similarity,
    Sketches,
    by_blocks,
    distinct_pairs,
    neighbours,
    sequences_of,
)
from typedata._audit.collectors.similar.roles import is_named_label, is_plain_numbers
from typedata._audit.collectors.similar.texts import FEWEST_TOKENS
from typedata._audit.fingerprints import mixed
from typedata._check.arrays import positions_within
from typedata._collate.columns.column import Column
from typedata._schema.spec.layout import Field

ANCHORS = 16
"""A sketch has the least hash in each of so many bins, and then the window's length."""
RUN = 3
"""The rows of an anchor. Each differs from the one before, so padding and silence have none."""
LEAST_ROWS, LEAST_INTEGERS = 8, 32
"""The fewest rows of a window. Short sequences of integers overlap by chance."""
LEAST_AGREEING = 3
ROWS_OF_AN_ANCHOR = 4
"""A window with fewer anchors, for its length, hardly moves. Such windows meet by chance."""
LONGEST = 1 << 16
"""Anchors are sought in so many of a window's first rows."""
COMPARED_PAIRS = 1 << 14

_NONE = np.iinfo(np.uint64).max
_PLACE_BITS = np.uint64(16)
_PLACE = np.uint64(LONGEST - 1)
_ODD = mixed(np.arange(RUN)) | np.uint64(1)


class Windows(Similarity):
    """Windows whose rows lie along `axis`."""

    seen = "windows that share most of their rows"
    searched = 16_384
    hint = "Keep them in one split."
    hint_if_most = "That is normal for sliding windows. Split them by time, and not at random."

    def __init__(self, axis: int) -> None:
        self.axis = axis

    def applies_to(self, field: Field) -> bool:
        if not is_plain_numbers(field) or len(field.axes) not in (self.axis + 1, 2):
            return False
        if is_named_label(field) or (field.spec.class_count or FEWEST_TOKENS) < FEWEST_TOKENS:
            return False
        if len(field.axes) == 2 and field.spec.type == "uint8":  # a grey image
            return False
        sizes = [axis.size or LONGEST for axis in field.axes]
        return sizes[self.axis] >= LEAST_ROWS and (self.axis == 0 or sizes[1] > sizes[0])

    def sketch(self, column: Column, rows: np.ndarray) -> Sketches:
        least = LEAST_ROWS
        if len(column.field.axes) == 1:
            values, lengths = sequences_of(column, rows)
            words = _bits(values)
            least = LEAST_ROWS if values.dtype.kind == "f" else LEAST_INTEGERS
        elif (array := stacked(column)) is not None:
            by_row = self._of_rows(array[rows])
            words, lengths = by_row.ravel(), np.full(len(rows), by_row.shape[1])
        else:
            pieces = pieces_of(column)
            each = [self._of_rows(pieces[row][0][None])[0] for row in rows]
            words, lengths = np.concatenate(each), np.array(list(map(len, each)))
        found = by_blocks(_anchors, words, lengths)
        due = np.clip(lengths // ROWS_OF_AN_ANCHOR, LEAST_AGREEING, ANCHORS // 2)
        is_window = (lengths >= least) & ((found[:, :-1] != _NONE).sum(1) >= due)
        return Sketches(rows[is_window], found[is_window])

    def _of_rows(self, windows: np.ndarray) -> np.ndarray:
        """A hash for each row of a stack of windows."""
        if windows.ndim != 3:
            return np.empty((len(windows), 0), np.uint64)
        weights = mixed(np.arange(windows.shape[2 - self.axis]) + RUN) | np.uint64(1)
        return np.einsum("ntc,c->nt" if self.axis == 0 else "nct,c->nt", _bits(windows), weights)

    def pairs(self, sketches: np.ndarray, sides: Sides | None) -> np.ndarray:
        return distinct_pairs(_overlapping(sketches, sides))

    def is_distinctive(self, sketches: np.ndarray) -> np.ndarray:
        return (sketches[:, :-1] != _NONE).sum(1) > 2 * LEAST_AGREEING


def _bits(values: np.ndarray) -> np.ndarray:
    """Each value as a float32's bits, so that it does not matter how a split stores it."""
    with np.errstate(all="ignore"):
        return np.add(values, 0, dtype=np.float32, casting="unsafe").view(np.uint32)


def _anchors(words: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The sketches of windows that lie end to end. An anchor is a hash, and its place below it."""
    found = np.full((len(lengths), ANCHORS + 1), _NONE)
    if (count := len(words) - RUN + 1) > 0:
        runs = sum(words[at : at + count] * _ODD[at] for at in range(RUN))
        runs ^= runs >> np.uint64(29)
        runs *= _ODD[0]
        places = positions_within(lengths)[:count]
        is_anchor = places <= (np.minimum(lengths, LONGEST) - RUN).repeat(lengths)[:count]
        differs = words[1:] != words[:-1]
        for at in range(RUN - 1):
            is_anchor &= differs[at : at + count]
        bins = (np.arange(len(lengths)) * (ANCHORS + 1)).repeat(lengths)[:count]
        bins += (runs >> np.uint64(64 - ANCHORS.bit_length() + 1)).view(np.int64)
        anchors = np.where(is_anchor, runs & ~_PLACE | places.view(np.uint64), _NONE)
        np.minimum.at(found.reshape(-1), bins, anchors)
    found[:, -1] = np.minimum(lengths, LONGEST)
    return found


def _overlapping(sketches: np.ndarray, sides: Sides | None) -> Iterator[np.ndarray]:
    for anchors in sketches.T[:ANCHORS]:
        rows = np.flatnonzero(anchors != _NONE)
        pairs = neighbours(anchors[rows] >> _PLACE_BITS, rows, sides, anchors[rows])
        for some in np.array_split(pairs, len(pairs) // COMPARED_PAIRS + 1):
            ours, theirs = _places(anchors[some.T])
            yield some[_overlap(sketches[some[:, 0]], sketches[some[:, 1]], ours - theirs)]


def _overlap(ours: np.ndarray, theirs: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Whether each pair shares most rows, if the second window starts `shifts` into the first."""
    shifts = shifts[:, None]
    our_rows, their_rows = ours[:, -1:].view(np.int64), theirs[:, -1:].view(np.int64)
    ours, theirs = ours[:, :-1], theirs[:, :-1]
    start, end = np.maximum(shifts, 0), np.minimum(our_rows, their_rows + shifts)
    our_places, their_places = _places(ours), _places(theirs) + shifts
    our_hashes, their_hashes = ours >> _PLACE_BITS, theirs >> _PLACE_BITS
    agrees = (our_hashes == their_hashes) & (our_places == their_places) & (ours != _NONE)
    # Had both windows the rows of the lesser hash, both would have picked it.
    lesser = np.where(our_hashes < their_hashes, our_places, their_places)
    contradicts = (our_hashes != their_hashes) & (lesser >= start) & (lesser <= end - RUN)
    is_most = 2 * (end - start) > np.maximum(our_rows, their_rows)
    return is_most[:, 0] & (agrees.sum(1) >= LEAST_AGREEING) & ~contradicts.any(1)


def _places(anchors: np.ndarray) -> np.ndarray:
    return (anchors & _PLACE).view(np.int64)
