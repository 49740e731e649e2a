"""Samples in which an image, a text or a window of a series is nearly that of another."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from typedata._audit.collector import Chunk, Collector, Scan
from typedata._audit.collectors.column_values import holds_numbers, positions_of
from typedata._audit.collectors.duplicates import about_pairs, count_before
from typedata._audit.collectors.similar.images import Images
from typedata._audit.collectors.similar.pairs import (
    Sides,
    Similarity,
    distinct,
    distinct_pairs,
    run_starts,
)
from typedata._audit.collectors.similar.roles import is_named_id, is_named_label
from typedata._audit.collectors.similar.texts import SameText, SharedWords
from typedata._audit.collectors.similar.windows import Windows
from typedata._audit.fingerprints import Fingerprints, Names
from typedata._audit.report.summary import Summary
from typedata._collate.columns.column import Column
from typedata._collate.columns.rows import as_array
from typedata._schema.errors import Problem
from typedata._schema.text import counted

SIMILARITIES: tuple[Similarity, ...] = (SameText(), Windows(0), Windows(1), SharedWords(), Images())
"""The ways in which values are alike. A pair is named for the first that it has."""
KIND = "near duplicates"
DISTINCT_CONTENT, FEWEST_CATEGORIES = 0.1, 1000
"""A text field holds categories if its distinct values are fewer than both of these."""
TABLE_COLUMNS = 3
"""Beside so many measurements, a short text is a name, and says little about its sample."""


class FieldPrints(NamedTuple):
    """The fingerprints of one field's values, and the positions of their samples."""

    prints: np.ndarray
    positions: np.ndarray


class Sketched(NamedTuple):
    """Some of a field's distinct values: their fingerprints, and their sketches."""

    prints: np.ndarray
    sketches: np.ndarray


class Alike(NamedTuple):
    """The pairs of samples that are alike in one way, in one field."""

    field: str
    similarity: Similarity
    pairs: np.ndarray
    """Positions, as `[pairs, 2]`."""


class NearDuplicates(Collector):
    """Warns of values that are nearly equal. Equal ones are left to `Duplicates`.

    For each searched sample it keeps 12 bytes of each such field, and a sketch of up to 170.
    """

    def __init__(self, names: Names = None, searched: int | None = None) -> None:
        """Look at the fields with these dotted `names`, in so many `searched` samples."""
        self.names, self.searched = names, searched
        self.values: defaultdict[str, list[FieldPrints]] = defaultdict(list)
        self.sketched: defaultdict[tuple[str, int], list[Sketched]] = defaultdict(list)
        """The sketches by the field's name, and by the number of the similarity."""

    def add(self, chunk: Chunk) -> None:
        for field, column in chunk.columns.by_field.items():
            if self.names is not None and field.name not in self.names:
                continue
            counts = {
                number: count_before(chunk, self.searched or similarity.searched)
                for number, similarity in enumerate(SIMILARITIES)
                if similarity.applies_to(field)
            }
            if any(counts.values()) and column.positions:
                self._add_column(chunk, column, counts)

    def _add_column(self, chunk: Chunk, column: Column, counts: dict[int, int]) -> None:
        """Sketch the values of as many first samples as `counts` has for each similarity."""
        name, owners = column.field.name, positions_of(column)
        owners = owners[owners < max(counts.values())]
        prints = Fingerprints.of_chunk(chunk).of(column.field)[owners]
        positions = as_array(chunk.positions)[owners].astype(np.uint32)
        self.values[name].append(FieldPrints(prints, positions))
        for number, count in counts.items():
            if len(rows := np.sort(_one_of_each(prints[owners < count]))):
                similarity = SIMILARITIES[number]
                kept, sketches = similarity.sketch(column, rows)
                if isinstance(similarity, SameText) and len(kept) and _is_table(chunk):
                    is_long = similarity.are_long(sketches)
                    kept, sketches = kept[is_long], sketches[is_long]
                if len(kept):
                    self.sketched[name, number].append(Sketched(prints[kept], sketches))

    def merge(self, other: Self) -> None:
        for name, values in other.values.items():
            self.values[name] += values
        for key, sketched in other.sketched.items():
            self.sketched[key] += sketched

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        names = [field.name for field in scan.plan.fields]
        for name in sorted({name for name, _ in self.sketched}, key=names.index):
            searched = min(SIMILARITIES[n].searched for each, n in self.sketched if each == name)
            if scan.samples > searched:
                beyond = f"beyond the first {searched:,} samples"
                summary.unchecked.append(f"near duplicates in {name}, {beyond}")
        for name, similarity, pairs in _each_once(self._alike(names)):
            count = len(distinct(pairs.ravel()))
            is_most = 2 * count > sum(len(each.prints) for each in self.values[name])
            hint = (is_most and similarity.hint_if_most) or similarity.hint
            seen = f"{similarity.seen}, in {counted(count, 'sample')}"
            yield about_pairs(scan, Problem(name, KIND, seen, hint), pairs, "~")
            if hint == similarity.hint_if_most:  # the other fields slide too
                return

    def _alike(self, names: Sequence[str]) -> Iterator[Alike]:
        for name, number in sorted(self.sketched, key=lambda k: (k[1], names.index(k[0]))):
            prints, sketches = _in_order(self.sketched[name, number])
            if _are_categories(SIMILARITIES[number], len(prints), self.values[name]):
                continue
            if len(pairs := SIMILARITIES[number].pairs(sketches, None)):
                pairs = np.sort(_first_positions(self.values[name], prints[pairs]), axis=1)
                # The crops of one item may well be alike.
                yield Alike(name, SIMILARITIES[number], pairs[pairs[:, 0] != pairs[:, 1]])

    def shared_with(self, b: Self, names: Sequence[str], leaked: np.ndarray) -> list[Alike]:
        """The samples of split B that are like one of these, each once and as the pair's second.

        Those at the positions `leaked` are named already.
        """
        keys = sorted(self.sketched.keys() & b.sketched.keys())
        keys.sort(key=lambda key: (key[1], names.index(key[0])))
        found = []
        for name, number in keys:
            similarity, parts = (
                SIMILARITIES[number],
                [each.sketched[name, number] for each in (self, b)],
            )
            prints, sketches = _in_order([*parts[0], *parts[1]])
            if _are_categories(similarity, len(prints), [*self.values[name], *b.values[name]]):
                continue
            held = (np.concatenate([each.prints for each in part]) for part in parts)
            # By a table, which it would choose for a single value, numpy 2.0 overflows on these.
            sides = Sides(*(np.isin(prints, each, kind="sort") for each in held))
            same = np.flatnonzero(sides.a & sides.b & similarity.is_distinctive(sketches))
            pairs = distinct_pairs([similarity.pairs(sketches, sides), np.stack([same, same], 1)])
            partners = np.full(len(prints), -1)
            partners[pairs[:, 1]] = pairs[:, 0]
            theirs, positions = map(np.concatenate, zip(*b.values[name], strict=True))
            rows = prints.searchsorted(theirs).clip(max=len(prints) - 1)
            is_near = (prints[rows] == theirs) & (partners[rows] >= 0) & ~np.isin(positions, leaked)
            if is_near.any():
                ours = _first_positions(self.values[name], prints[partners[rows[is_near]]])
                pairs = _one_partner(np.stack([ours, positions[is_near]], 1))
                found.append(Alike(name, similarity, pairs))
                leaked = np.append(leaked, pairs[:, 1])
        return found


def _is_table(chunk: Chunk) -> bool:
    numbers = (f for f in chunk.plan.fields if holds_numbers(f) and not (f.axes or f.spec.classes))
    measured = (f for f in numbers if not (is_named_id(f) or is_named_label(f)))
    return len(list(islice(measured, TABLE_COLUMNS))) == TABLE_COLUMNS


def _one_of_each(prints: np.ndarray) -> np.ndarray:
    """The place of one of each distinct fingerprint, in the order of the fingerprints."""
    order = prints.argsort()
    return order[run_starts(prints[order])]


def _in_order(parts: list[Sketched]) -> Sketched:
    """Each distinct value once, in an order that does not depend on that of the parts."""
    prints, sketches = map(np.concatenate, zip(*parts, strict=True))
    rows = _one_of_each(prints)
    return Sketched(prints[rows], sketches.take(rows, 0))


def _are_categories(similarity: Similarity, count: int, values: list[FieldPrints]) -> bool:
    """Whether `count` distinct texts are names that many samples share, such as of cities."""
    total = sum(len(each.prints) for each in values)
    is_few = count < min(DISTINCT_CONTENT * total, FEWEST_CATEGORIES)
    return is_few and isinstance(similarity, SameText | SharedWords)


def _first_positions(values: list[FieldPrints], wanted: np.ndarray) -> np.ndarray:
    """The position of the first sample with each of the `wanted` fingerprints."""
    prints, positions = map(np.concatenate, zip(*values, strict=True))
    order = np.lexsort((positions, prints))
    return positions[order[prints[order].searchsorted(wanted)]].astype(np.int64)


def _one_partner(pairs: np.ndarray) -> np.ndarray:
    """For each sample that is a pair's second, the pair with its earliest partner."""
    pairs = pairs[np.lexsort(pairs.T)]
    return pairs[run_starts(pairs[:, 1])]


def _each_once(found: Iterator[Alike]) -> Iterator[Alike]:
    """Leave out what is said already: a text's tokens are alike wherever the text is."""
    named = np.empty(0, np.int64)
    for name, similarity, pairs in found:
        is_new = ~np.isin(pairs, named).all(1)
        if is_new.any():
            yield Alike(name, similarity, _spanning(pairs[is_new]))
        named = np.append(named, pairs)


def _spanning(pairs: np.ndarray) -> np.ndarray:
    """Few of the pairs, in which every sample of any still occurs."""
    kept = _one_partner(pairs)
    return distinct_pairs([kept, pairs[~np.isin(pairs[:, 0], kept)]])
