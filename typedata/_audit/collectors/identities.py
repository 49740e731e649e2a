"""What `compare` keeps of every sample, to find those that both splits hold."""

import pickle
from array import array
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np

from typedata._audit.collector import Chunk, Collector
from typedata._audit.collectors.column_values import all_columns, positions_of, stacked
from typedata._audit.collectors.similar.content import media_of
from typedata._audit.fingerprints import (
    ABSENT,
    Fingerprints,
    kind_of_value,
    may_be_rounded,
    of_keys,
)
from typedata._check.convert.many import as_mapping
from typedata._collate.columns.reader import ColumnReader
from typedata._collate.columns.rows import as_array
from typedata._schema.spec.layout import Field
from typedata._schema.spec.pytypes import is_union

SLICE = 1 << 16
ALL_DIGITS = 0
"""The `digits` of values that float32 holds exactly, and that may so be a rounded copy."""


class Criteria(NamedTuple):
    """The dotted names of the fields by which samples are told apart."""

    same: frozenset[str]
    """The fields that make two samples the same, if they are equal."""
    media: tuple[str, ...]
    """The fields in which one equal image or recording makes two samples the same."""
    classes: frozenset[str]
    """The fields of classes in which two samples may differ, and still be the same."""
    keys: tuple[str, ...]


class Prints:
    """A fingerprint for each sample, by the digits that float32 keeps, and one of the others."""

    def __init__(self) -> None:
        self._rounded, self._digits = bytearray(), bytearray()

    def add(self, rounded: np.ndarray, exact: np.ndarray | None = None) -> None:
        self._rounded += rounded.tobytes()
        if exact is not None:
            digits = np.where(exact == rounded, ALL_DIGITS, exact.astype(np.uint32) | 1)
            self._digits += digits.astype(np.uint32).tobytes()

    def merge(self, other: Self) -> None:
        self._rounded += other._rounded
        self._digits += other._digits

    @property
    def rounded(self) -> np.ndarray:
        return np.frombuffer(self._rounded, np.uint64)

    @property
    def digits(self) -> np.ndarray:
        """Empty if no field can hold more digits."""
        return np.frombuffer(self._digits, np.uint32)


class Identities(Collector):
    """Collects the fingerprints by which the samples of two splits are matched.

    A sample takes 12 bytes, 8 for each key and each image or recording, 4 for its classes, 4
    wherever there are float64s, and the length of its id.
    """

    def __init__(self, criteria: Criteria) -> None:
        self.criteria = criteria
        self._positions, self._classes = bytearray(), bytearray()
        self.samples = Prints()
        self.media: defaultdict[str, Prints] = defaultdict(Prints)
        self.keys: defaultdict[str, Prints] = defaultdict(Prints)
        self.bad = array("q")
        """The positions of the bad samples. Only their keys are compared."""
        self._ids: list[tuple[np.ndarray, bytes]] = []
        """Positions, and the pickled list of their ids."""
        self.types: defaultdict[str, set[str]] = defaultdict(set)
        """The kinds of value that were seen in each field that allows several."""
        self.present: Counter[str] = Counter()
        """How many good samples have each field."""

    def add(self, chunk: Chunk) -> None:
        prints, (same, media, classes, keys) = Fingerprints.of_chunk(chunk), self.criteria
        positions = as_array(chunk.positions).astype(np.uint32)
        self._positions += positions.tobytes()
        has_digits = any(may_be_rounded(f) for f in chunk.plan.fields)
        start = np.uint64(bool(same))  # so that a sample whose fields are all absent is not ABSENT
        exact = start + prints.total(same) if has_digits else None
        self.samples.add(start + prints.total(same, rounded=True), exact)
        if classes:
            self._classes += _of_classes(chunk, classes).astype(np.uint32).tobytes()
        for field, column in chunk.columns.by_field.items():
            self.present[field.name] += len(column.positions)
            if field.name in keys:
                precisions = _precisions(field)
                self.keys[field.name].add(*(_of_key(chunk, field, each) for each in precisions))
            if field.name in media:
                is_media, is_flat = media_of(column, chunk.columns.count)
                own = np.where(is_media & ~is_flat, prints.of(field, rounded=True), ABSENT)
                self.media[field.name].add(own)
            if field.spec.id:
                self._add_ids(positions[positions_of(column)], column.values)
            if _allows_several_types(field):
                self.types[field.name].update(filter(None, map(kind_of_value, column.values)))

    def add_bad(self, reader: ColumnReader, position: int, raw: object) -> None:
        self.bad.append(position)
        if not self.criteria.keys:
            return
        self._positions += np.uint32(position).tobytes()
        nothing = np.full(1, ABSENT, np.uint64)
        has_digits = any(map(may_be_rounded, reader.plan.fields))
        self.samples.add(nothing, nothing if has_digits else None)
        if self.criteria.classes:
            self._classes += np.uint32(ABSENT).tobytes()
        for field in reader.plan.fields:
            if field.name in self.criteria.keys:
                value = [_value_in(reader, field, raw)]
                self.keys[field.name].add(*(of_keys(value, each) for each in _precisions(field)))
            if field.name in self.criteria.media:
                self.media[field.name].add(nothing)
            if field.spec.id:
                self._add_ids(np.array([position], np.uint32), [_value_in(reader, field, raw)])

    def _add_ids(self, positions: np.ndarray, values: Sequence[Any]) -> None:
        ids = [int(v) if isinstance(v, int | np.integer) else v and str(v) for v in values]
        self._ids.append((positions, pickle.dumps(ids)))

    def merge(self, other: Self) -> None:
        self._positions += other._positions
        self._classes += other._classes
        self.samples.merge(other.samples)
        for ours, theirs in [(self.media, other.media), (self.keys, other.keys)]:
            for name, prints in theirs.items():
                ours[name].merge(prints)
        self.bad += other.bad
        self._ids += other._ids
        self.present += other.present
        for name, types in other.types.items():
            self.types[name] |= types

    def positions(self, rows: np.ndarray) -> list[int]:
        return sorted(set(np.frombuffer(self._positions, np.uint32)[rows].tolist()))

    def classes(self, rows: np.ndarray) -> set[int]:
        return set(np.frombuffer(self._classes, np.uint32)[rows].tolist()) - {ABSENT}

    def ids_at(self, positions: Collection[int]) -> dict[int, str | int | None]:
        """The ids of the samples at these positions, and perhaps of others."""
        wanted, found = sorted(positions), dict[int, str | int | None]()
        for held, ids in self._ids:
            if len(held) and bisect_left(wanted, held[0]) < bisect_left(wanted, int(held[-1]) + 1):
                pairs = zip(held.tolist(), pickle.loads(ids), strict=True)
                found |= {position: own for position, own in pairs if position in positions}
        return found


def _precisions(field: Field) -> tuple[bool, ...]:
    """The values of `rounded` by which a key is fingerprinted."""
    return (True, False) if may_be_rounded(field) else (True,)


def _of_key(chunk: Chunk, field: Field, rounded: bool) -> np.ndarray:
    column = chunk.columns.by_field[field]
    if field.kind == "tensor" and field.axes:
        return Fingerprints.of_chunk(chunk).of(field, rounded=rounded)
    found = np.full(chunk.columns.count, ABSENT, np.uint64)
    if column.positions:
        values = stacked(column)
        found[positions_of(column)] = of_keys(column.values if values is None else values, rounded)
    return found


def _value_in(reader: ColumnReader, field: Field, raw: object) -> object:
    """A field of a bad sample: as the schema takes it, else as it came, and else `None`."""
    value: Any = None
    with suppress(Exception):  # the sample may be anything, and its values lazy
        value = as_mapping(raw)
        for key, record in zip(field.path, field.parent.lineage, strict=True):
            value, holder = None, value
            value = reader.plan.records[record].as_dict(holder).get(key)
        if field.spec.classes:
            value = reader.plan.fields[field].convert(value)
    return value


def _of_classes(chunk: Chunk, names: frozenset[str]) -> np.ndarray:
    """A fingerprint of each sample's classes. One without these fields contradicts no other."""
    is_labelled = np.zeros(chunk.columns.count, bool)
    for column, owners in all_columns(chunk.columns):
        if column.field.name in names and column.field.spec.classes:
            is_labelled[owners] = True
    return np.where(is_labelled, Fingerprints.of_chunk(chunk).total(names), ABSENT)


def _allows_several_types(field: Field) -> bool:
    if field.kind != "object":
        return False
    return field.spec.python_type is Any or is_union(field.spec.python_type)


def shared(a: Prints, b: Prints, *, roughly: bool = False) -> Iterator[tuple[np.ndarray, ...]]:
    """For each value that both hold, the rows of each that have it.

    A float64 equals its float32 copy. If `roughly`, so do any two with the same such copy.
    """
    ours, theirs = a.rounded, b.rounded
    smaller, larger = sorted([ours, theirs], key=len)
    common = np.unique(larger[_rows_among(larger, np.sort(smaller))])
    common = common[common != ABSENT]
    for in_a, in_b in zip(_groups(ours, common), _groups(theirs, common), strict=True):
        if roughly or not len(a.digits):
            yield in_a, in_b
            continue
        of_a, of_b = a.digits[in_a], b.digits[in_b]
        kinds = set(of_a.tolist()), set(of_b.tolist())
        if ALL_DIGITS in kinds[0] | kinds[1]:
            yield in_a, in_b
        else:
            yield from ((in_a[of_a == each], in_b[of_b == each]) for each in kinds[0] & kinds[1])


def _rows_among(prints: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """The rows of `prints` whose value is in `ordered`.

    They are sought a slice at a time, since `np.isin` would take several copies of both.
    """
    found = [np.empty(0, np.intp)]
    for start in range(0, len(prints) if len(ordered) else 0, SLICE):
        rows = start + prints[start : start + SLICE].argsort()  # the search then stays in the cache
        nearest = ordered.take(ordered.searchsorted(prints[rows]), mode="clip")
        found.append(rows[nearest == prints[rows]])
    return np.concatenate(found)


def _groups(prints: np.ndarray, common: np.ndarray) -> list[np.ndarray]:
    rows = _rows_among(prints, common)
    rows = rows[prints[rows].argsort(kind="stable")]
    return np.split(rows, prints[rows].searchsorted(common))[1:]
