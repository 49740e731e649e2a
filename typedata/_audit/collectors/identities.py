"""What `compare` keeps of every sample: 12 bytes, 4 for its classes, and 8 for each key."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from typedata._audit.collector import Chunk, Collector
from typedata._audit.collectors.column_values import all_columns
from typedata._audit.fingerprints import ABSENT, fingerprints, of_field
from typedata._collate.columns.rows import as_array
from typedata._schema.spec.layout import Field
from typedata._schema.spec.pytypes import TIMES, is_union

SLICE = 1 << 16


class Criteria(NamedTuple):
    """The dotted names of the fields by which samples are told apart."""

    same: frozenset[str]
    """The fields that make two samples the same, if they are equal."""
    classes: frozenset[str]
    """The fields of classes that are not among `same`."""
    keys: tuple[str, ...]


class Identities(Collector):
    """Collects the fingerprints by which the samples of two splits are matched."""

    def __init__(self, criteria: Criteria) -> None:
        self.criteria = criteria
        self._positions, self._classes = bytearray(), bytearray()
        self._prints: defaultdict[str | None, bytearray] = defaultdict(bytearray)
        """The fingerprints of each key's values, and under `None` those of the samples."""
        self.types: defaultdict[str, set[str]] = defaultdict(set)
        """The names of the types that were seen in each field that allows several."""
        self.present: Counter[str] = Counter()
        """How many samples have each optional field."""

    def add(self, chunk: Chunk) -> None:
        columns, plan, (same, classes, keys) = chunk.columns, chunk.plan, self.criteria
        self._positions += as_array(chunk.positions).astype(np.uint32).tobytes()
        self._prints[None] += fingerprints(columns, plan, same).tobytes()
        if classes:
            self._classes += _of_classes(chunk, classes).astype(np.uint32).tobytes()
        for field in plan.fields:
            if field.name in keys:
                self._prints[field.name] += of_field(columns, plan, field, ()).tobytes()
            if field.spec.optional:
                self.present[field.name] += len(columns.by_field[field].positions)
            if _allows_several_types(field):
                kinds = set(map(type, columns.by_field[field].values))
                self.types[field.name].update(map(_name_of_type, kinds))

    def merge(self, other: Self) -> None:
        self._positions += other._positions
        self._classes += other._classes
        for name, prints in other._prints.items():
            self._prints[name] += prints
        self.present += other.present
        for name, types in other.types.items():
            self.types[name] |= types

    @property
    def count(self) -> int:
        return len(self.prints(None))

    def prints(self, key: str | None) -> np.ndarray:
        return np.frombuffer(self._prints[key], np.uint64)

    def positions(self, rows: np.ndarray) -> list[int]:
        return sorted(set(np.frombuffer(self._positions, np.uint32)[rows].tolist()))

    def classes(self, rows: np.ndarray) -> set[int]:
        return set(np.frombuffer(self._classes, np.uint32)[rows].tolist()) - {ABSENT}


def _of_classes(chunk: Chunk, names: frozenset[str]) -> np.ndarray:
    """A fingerprint of each sample's classes. One without these fields contradicts no other."""
    is_labelled = np.zeros(chunk.columns.count, bool)
    for column, owners in all_columns(chunk.columns):
        if column.field.name in names and column.field.spec.classes:
            is_labelled[owners] = True
    return np.where(is_labelled, fingerprints(chunk.columns, chunk.plan, names), ABSENT)


def _allows_several_types(field: Field) -> bool:
    if field.kind != "object":
        return False
    return field.spec.python_type is Any or is_union(field.spec.python_type)


def _name_of_type(kind: type) -> str:
    """The name of a type.

    numpy's and pandas' types count as Python's, as they do in a fingerprint.
    """
    if issubclass(kind, np.generic) and kind is not np.void:
        kind = type(np.zeros((), kind).item())
    return next((base for base in TIMES if issubclass(kind, base)), kind).__name__


def shared(a: Identities, b: Identities, key: str | None) -> Iterator[tuple[np.ndarray, ...]]:
    """For each sample, or value of a key, that both hold: the rows of each that have it."""
    ours, theirs = a.prints(key), b.prints(key)
    smaller, larger = sorted([ours, theirs], key=len)
    common = np.unique(larger[_rows_among(larger, np.sort(smaller))])
    common = common[common != ABSENT]
    return zip(_groups(ours, common), _groups(theirs, common), strict=True)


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
