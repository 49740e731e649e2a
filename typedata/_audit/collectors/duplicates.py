"""Samples that the dataset holds more than once, perhaps under another id or another label."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from typedata._audit.collector import Chunk, Collector, Scan
from typedata._audit.collectors.column_values import holds_numbers, positions_of, stacked
from typedata._audit.collectors.similar import content
from typedata._audit.collectors.similar.repeats import Digests, Repeats, merged_digests
from typedata._audit.collectors.similar.roles import Roles, roles_of
from typedata._audit.fingerprints import Fingerprints, Names
from typedata._audit.report.summary import Summary
from typedata._audit.report.warning import DataWarning
from typedata._collate.columns.column import Column
from typedata._collate.columns.rows import as_array
from typedata._schema.errors import Problem
from typedata._schema.spec.layout import Field
from typedata._schema.text import FIRST_INDICES, counted, first_few, listed

SEARCHED_SAMPLES = 262_144
"""The number of leading samples that are searched, so that memory stays flat."""
STUDIED_VALUES, FEWEST_STUDIED = 1 << 19, 1024
"""The fingerprints of single fields that are kept to judge chance by, and their fewest samples."""
MOST_RICH, MOST_RICH_FLOATS = 8, 2
"""The most fields that are asked whether a value is too particular for chance.

With more single floats than these, the counts of their values show it.
"""
MOST_PARTS = 16
"""The most chunks whose arrays are kept apart. A chunk of images may have a single sample."""
LOOKED_AT = 32
"""The number of leading samples whose texts show whether a field holds names of things."""

_LIKE_ID = re.compile(r"\S*[\d/\\.]\S*|\d{4}-\d\d-\d\d \S+")
_REPEATED = "They weigh more in training, and a random split may put one in each part."
_HIDDEN = f"{_REPEATED} Keep one of each."
_MISLABELLED = "One of each pair is likely mislabelled. Correct it, or drop both."


def count_before(chunk: Chunk, position: int) -> int:
    """How many of a chunk's samples lie before a position."""
    return bisect_left(chunk.positions, position)


def about_pairs(scan: Scan, problem: Problem, pairs: np.ndarray, sign: str) -> DataWarning:
    """A warning about pairs of positions. Its message names the first, with `sign` between."""
    pairs = pairs[np.lexsort(pairs.T)]
    first = [
        f"{scan.index_at(later)} {sign} {scan.index_at(earlier)}"
        for earlier, later in pairs[:FIRST_INDICES].tolist()
    ]
    message = f"{problem.message} ({listed(first, len(pairs))})"
    warning = scan.about(replace(problem, message=message), pairs.ravel())
    return replace(warning, positions=list(dict.fromkeys(pairs.ravel().tolist())))


class Duplicates(Collector):
    """Warns of equal samples. One collector finds all three kinds, so that a pair is named once.

    It keeps 20 bytes of each searched sample, 8 for each field that may be an id, and up to 8 more.
    """

    def __init__(self, names: Names = None, *, rounded: bool = False) -> None:
        """Go by the fields with these dotted `names`, and if `rounded` by float32's digits."""
        self.names, self.rounded = names, rounded
        self.parts: list[Digests] = []
        self.roles: Roles | None = None
        self.arrays: set[str] = set()
        self.spans: dict[str, tuple[int, int]] = {}
        """The least and the greatest value of each integer field that may be a row number."""
        self.prose: set[str] = set()
        """The text fields whose first values look like no names of things."""

    def add(self, chunk: Chunk) -> None:
        if self.names == frozenset() or not (count := count_before(chunk, SEARCHED_SAMPLES)):
            return
        fields = [f for f in chunk.plan.fields if self.names is None or f.name in self.names]
        roles = self.roles = self.roles or roles_of(fields)
        columns = {field.name: chunk.columns.by_field[field] for field in fields}
        found = Fingerprints.of_chunk(chunk)
        prints = {
            name: found.of(columns[name].field, self.names, rounded=self.rounded)
            for name in roles.every
        }
        for name in roles.other_ids:
            self._note_looks(columns[name], chunk.positions, count)
        inputs = [columns[n] for n in roles.every if n not in (*roles.labels, *roles.named_ids)]
        rows = np.flatnonzero(~_are_blank(inputs, chunk.columns.count)[:count])
        positions = as_array(chunk.positions)[rows].astype(np.uint32)
        studied = rows[positions < max(STUDIED_VALUES // max(len(prints), 1), FEWEST_STUDIED)]

        def total(names: Sequence[str]) -> np.ndarray:
            return sum((prints[n] for n in names), np.zeros(chunk.columns.count, np.uint64))[rows]

        ids = {name: prints[name][rows] for name in roles.ids}
        rich = {name: each[rows] for name, each in self._rich(inputs, chunk.columns.count)}
        by_field = {name: each[studied] for name, each in prints.items()}
        self.parts.append(
            Digests(positions, total(roles.every), total(roles.labels), ids, rich, by_field)
        )

    def _rich(self, inputs: list[Column], count: int) -> Iterator[tuple[str, np.ndarray]]:
        columns = [column for column in inputs if content.may_be_rich(column.field)]
        floats = [column for column in columns if _is_number(column.field)]
        others = [column for column in columns if not _is_number(column.field)]
        for column in [*others, *floats[:MOST_RICH_FLOATS]][:MOST_RICH]:
            if column.field.kind == "tensor" and column.field.axes:
                self.arrays.add(column.field.name)
            are_rich = np.zeros(count, bool)
            if column.positions:
                are_rich[positions_of(column)] = content.are_rich(column)
            yield column.field.name, are_rich

    def _note_looks(self, column: Column, positions: Sequence[int], count: int) -> None:
        name, owners = column.field.name, positions_of(column)
        if holds_numbers(column.field):
            values = stacked(column)
            values = np.array(list(map(int, column.values))) if values is None else values
            if len(values := values[: owners.searchsorted(count)]):
                self._note_span(name, int(values.min()), int(values.max()))
        elif positions[0] < LOOKED_AT:
            early = int(owners.searchsorted(as_array(positions).searchsorted(LOOKED_AT)))
            if not all(map(_LIKE_ID.fullmatch, (text[:256] for text in column.values[:early]))):
                self.prose.add(name)

    def _note_span(self, name: str, low: int, high: int) -> None:
        known = self.spans.get(name, (low, high))
        self.spans[name] = min(low, known[0]), max(high, known[1])

    def merge(self, other: Self) -> None:
        self.parts += other.parts
        if len(self.parts) > MOST_PARTS:
            self.parts = [merged_digests(self.parts)]
        self.roles = self.roles or other.roles
        self.arrays |= other.arrays
        self.prose |= other.prose
        for name, span in other.spans.items():
            self._note_span(name, *span)

    def repeats(self) -> Repeats | None:
        """The search among the samples that were kept, if there are any."""
        if self.roles is None:
            return None
        self.parts = [merged_digests(self.parts)]
        return Repeats(self.parts[0], self.roles, self.arrays)

    def ids(self, repeats: Repeats, samples: int) -> list[str]:
        """The fields that only name or date a sample, in a dataset of so many `samples`."""
        sparse = {name for name, (low, high) in self.spans.items() if high - low > 2 * samples}
        return repeats.distinct_ids(set(repeats.roles.other_ids) - self.prose - sparse)

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        among = ""
        if scan.samples > SEARCHED_SAMPLES:
            among = f" among the first {SEARCHED_SAMPLES:,}"
            summary.unchecked.append(f"duplicates, which were sought{among} samples only")
        if (repeats := self.repeats()) is None:
            return
        positions = repeats.part.positions
        pairs, by_chance = repeats.exact()
        if len(pairs):
            seen = f"{counted(len(pairs), 'repeated sample')}{among}"
            problem = Problem(None, "duplicates", seen, _REPEATED)
            yield about_pairs(scan, problem, positions[pairs], "=")
        ids = self.ids(repeats, scan.samples)
        if ids:
            pairs, by_chance = repeats.hidden(ids)
            if len(pairs):
                seen = f"{counted(len(pairs), 'repeated sample')}{among}"
                seen += f", apart from {', '.join(ids)}"
                problem = Problem(None, "duplicates", seen, _HIDDEN)
                yield about_pairs(scan, problem, positions[pairs], "=")
        if by_chance and not ids:
            count = counted(by_chance, "repeated sample")
            summary.unchecked.append(f"{count}, as chance gives among so few distinct values")
        labels = [name for name in repeats.roles.labels if name not in ids]
        if labels and len(pairs := repeats.unlike_labels(ids)):
            which = "it" if len(labels) == 1 else f"at least one of {first_few(labels)}"
            seen = f"{counted(len(pairs), 'pair')} of samples with equal inputs"
            seen += f" {'differs' if len(pairs) == 1 else 'differ'} in {which}"
            name = labels[0] if len(labels) == 1 else None
            problem = Problem(name, "labels differ", seen, _MISLABELLED)
            yield about_pairs(scan, problem, positions[pairs], "and")


def _is_number(field: Field) -> bool:
    return holds_numbers(field) and not field.axes


def _are_blank(inputs: list[Column], count: int) -> np.ndarray:
    """Which samples have only flat images and silence, or else nothing in any of the `inputs`."""
    has_flat, has_more = np.zeros(count, bool), np.zeros(count, bool)
    for column in inputs:
        if content.may_be_media(column.field):
            is_media, is_flat = content.media_of(column, count)
            has_flat |= is_flat
            has_more |= is_media & ~is_flat
    blank = has_flat & ~has_more
    if inputs and all(content.may_be_empty(column.field) for column in inputs):
        blank |= np.logical_and.reduce([content.are_empty(column, count) for column in inputs])
    return blank
