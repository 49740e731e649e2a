"""From rows to a list of raw values for each field, with no Python call for each sample."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress, repeat
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np

from typedata._check.convert.records import RecordReader, default_of, from_source, split_key
from typedata._collate.columns.table_values import ArrayStore, ColumnSlice, Numbers, TableColumn
from typedata._schema.errors import UnreadableFileError
from typedata._schema.sample import Sample
from typedata._schema.spec.layout import Field

_VALUES = attrgetter("_values")

ByKey = dict[str, Sequence[Any]]
"""Each key's value in every sample. A key that no sample has may be left out."""
Getters = Mapping[str, Callable[[Any], Any]]


class Transposer:
    """Reads the rows of one record."""

    def __init__(self, reader: RecordReader) -> None:
        self.reader = reader
        fields = reader.record.fields
        self.required = [(f.key, itemgetter(f.key)) for f in fields if f.key in reader.required]
        self.others = [field for field in fields if field.key not in reader.required]
        self._last_getters: tuple[object, Getters] = None, {}

    def transpose(
        self, rows: Sequence[Any], positions: Sequence[int], suspects: set[int]
    ) -> tuple[ByKey, Sequence[int]]:
        """The values by key, and the positions that they are from. The others become suspects."""
        try:
            by_key = self.of_table(rows) if type(rows) is ColumnSlice else self.all_alike(rows)
        except UnreadableFileError:
            raise
        except Exception:  # some row is bad
            by_key = None
        if by_key is not None:
            return by_key, positions
        dicts = list(map(self._usable_dict, rows))
        usable = [each is not None for each in dicts]
        suspects.update(position for position, ok in zip(positions, usable, strict=True) if not ok)
        return self._of_dicts(list(compress(dicts, usable))), list(compress(positions, usable))

    def of_table(self, rows: ColumnSlice) -> ByKey | None:
        keys = rows.column.keys
        present = rows.column.present(rows.rows)
        if keys is None or not (present is None or present.all()):
            return None
        if rows.column.positional:
            names = self.reader.keys_of_tuple(tuple(keys))
            by_key: ByKey = dict(zip(names, map(rows.field, keys), strict=True))
        elif self._allows(keys):
            by_key = dict(self._columns_of(rows, set(keys)))
        else:
            return None
        for field in self.others:
            if field.key not in by_key and field.spec.default is not None:
                by_key[field.key] = [default_of(field) for _ in range(len(rows))]
        if not by_key.keys() >= self.reader.required:
            return None
        return by_key

    def _columns_of(self, rows: ColumnSlice, keys: set[str]) -> Iterator[tuple[str, ColumnSlice]]:
        for field in self.reader.record.fields:
            source = field.spec.source
            if field.key in rows.column.sources_read:
                source = None
            found = [split_key(key, keys)[0] is not None for key in field.spec.source_keys]
            if source is None or not all(found):
                if field.key in keys:
                    yield field.key, rows.field(field.key)
                elif any(found):
                    raise KeyError("a part of a vector is lacking")
            elif isinstance(source, str):
                yield field.key, _reached(rows, source)
            elif not keys.issuperset(source):
                raise KeyError("the parts of a vector lie in records")
            else:
                yield field.key, ColumnSlice(VectorColumn(field, rows.column), rows.rows)

    def all_alike(self, rows: Sequence[Any]) -> ByKey | None:
        """The values by key, if the rows are of one form. It may raise if one is bad."""
        kinds = set(map(type, rows))
        if len(kinds) != 1 or self.reader.sourced:
            return None
        [kind] = kinds
        if kind is not dict:
            if issubclass(kind, tuple | list):
                if len(set(map(len, rows))) > 1:
                    return None
                return self._by_getters(self.getters_of(rows[0]), rows)
            if Sample in kind.__mro__:
                rows = list(map(_VALUES, rows))
            elif not hasattr(kind, "keys"):
                return self._by_getters(self.getters_of(rows[0]), rows)
            else:
                return None
        by_key = self._of_dicts(rows)
        only_required = sum(map(len, rows)) == len(rows) * len(self.required)
        if only_required or self._allows(chain.from_iterable(rows)):
            return by_key
        return None

    def _of_dicts(self, rows: Sequence[Any]) -> ByKey:
        by_key: ByKey = {}
        for key, getter in self.required:
            by_key[key] = list(map(getter, rows))
        for field in self.others:
            key = field.key
            if field.spec.default is None:
                by_key[key] = list(map(dict.get, rows, repeat(key)))
            else:
                by_key[key] = [row[key] if key in row else default_of(field) for row in rows]
        return by_key

    def getters_of(self, row: Any) -> Getters:
        """A getter for each key of rows like `row`. They are kept for the next batch."""
        length = len(row) if isinstance(row, tuple | list) else 0
        form, getters = self._last_getters
        if form == (type(row), length):
            return getters
        getters = self.reader.getters_of(row)
        if not self._allows(getters):
            raise KeyError("there is a key too many")
        self._last_getters = (type(row), length), getters
        return getters

    def _by_getters(self, getters: Getters, rows: Sequence[Any]) -> ByKey:
        by_key: ByKey = {}
        for key, _ in self.required:
            by_key[key] = list(map(getters[key], rows))
        for field in self.others:
            if field.key in getters:
                by_key[field.key] = list(map(getters[field.key], rows))
            elif field.spec.default is not None:
                by_key[field.key] = [default_of(field) for _ in rows]
        return by_key

    def _allows(self, keys: Iterable[object]) -> bool:
        return not self.reader.forbids_extra or self.reader.known.issuperset(keys)

    def _usable_dict(self, row: object) -> dict[Any, Any] | None:
        try:
            values = self.reader.as_dict(row)
        except Exception:  # the diagnosis meets it again, and names the sample
            return None
        if values.keys() >= self.reader.required and self._allows(values):
            return values
        return None


def _reached(rows: ColumnSlice, key: str) -> ColumnSlice:
    """The column of a dotted key. Raises a `KeyError` where only the rows can tell."""
    head, rest = split_key(key, rows.column.keys or ())
    if head is None:
        raise KeyError(key)
    inner = rows.field(head)
    if not rest:
        return inner
    present = inner.column.present(inner.rows)
    if present is not None and not present.all():
        raise KeyError(key)
    return _reached(inner, rest)


class VectorColumn(TableColumn):
    def __init__(self, field: Field, records: TableColumn) -> None:
        self._field, self._records = field, records

    def _parts(self, rows: np.ndarray) -> list[ColumnSlice]:
        return [self._records.column_slice(key, rows) for key in self._field.spec.source_keys]

    def values(self, rows: np.ndarray) -> list[Any]:
        field, keys = self._field, self._field.spec.source_keys
        return [
            from_source(field, dict(zip(keys, items, strict=True)))[field.key]
            for items in zip(*self._parts(rows), strict=True)
        ]

    def present(self, rows: np.ndarray) -> np.ndarray | None:
        """A vector is absent only if all its items are."""
        masks = [part.column.present(part.rows) for part in self._parts(rows)]
        known = [mask for mask in masks if mask is not None]
        if len(known) < len(masks) or not self._field.spec.optional:
            return None
        return np.logical_or.reduce(known)

    def numbers(self, rows: np.ndarray) -> Numbers | None:
        columns = []
        for part in self._parts(rows):
            numbers = part.numbers()
            if numbers is None or numbers.levels or numbers.store.item_shape:
                return None
            columns.append(numbers.read())
        if not all(isinstance(column, np.ndarray) for column in columns):
            return None
        # Their dtype is the one that numpy would give a list of these numbers.
        vectors = np.ascontiguousarray(np.array(columns).T)
        return Numbers(ArrayStore(vectors, as_python=True), np.arange(len(rows)))
