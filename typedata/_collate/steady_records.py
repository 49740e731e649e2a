"""The replay of one record's way from rows to a column for each field. See `steady`."""

from collections.abc import Callable, Mapping, Sequence
from itertools import repeat
from operator import attrgetter, contains, countOf, itemgetter
from typing import Any

from typedata._collate.steady_stacks import Unsteady
from typedata._columns.cells import Cells
from typedata._columns.transpose import ByKey, Getters, Transposer
from typedata._convert.records import RecordReader
from typedata._mapping import Sample

_VALUES = attrgetter("_values")

Split = Callable[[Sequence[Any]], ByKey]
"""From rows to the values of each field that they bring. It raises if they have another form."""


def learn_split(transposer: Transposer, rows: Sequence[Any]) -> Split:
    if type(rows) is Cells:
        return _of_table(transposer, rows)
    reader, first = transposer.reader, rows[0]
    if isinstance(first, Sample) or type(first) is dict:
        return _of_mappings(reader, first)
    if reader.sourced or (hasattr(first, "keys") and not isinstance(first, tuple)):
        raise Unsteady
    getters = transposer.getters_of(first)
    if isinstance(first, tuple | list):
        return _of_tuples(type(first), reader.keys_of_tuple(first))
    return _by_getters(type(first), getters, None)


def _of_tuples(kind: type, keys: Sequence[str]) -> Split:
    def split(rows: Sequence[Any]) -> ByKey:
        if type(rows) is Cells or countOf(map(type, rows), kind) != len(rows):
            raise Unsteady
        try:
            return dict(zip(keys, zip(*rows, strict=True), strict=True))
        except ValueError:  # some tuple has another length
            raise Unsteady from None

    return split


def _of_table(transposer: Transposer, first: Cells) -> Split:
    keys = set(transposer.of_table(first) or ())

    def split(rows: Sequence[Any]) -> ByKey:
        if type(rows) is not Cells:
            raise Unsteady
        by_key = transposer.of_table(rows)
        if by_key is None or by_key.keys() != keys:
            raise Unsteady
        return by_key

    return split


def _of_mappings(reader: RecordReader, first: Mapping[Any, Any]) -> Split:
    keys = _keys_read(reader, first)
    getters = {name: itemgetter(key) for name, key in keys.items()}
    if len(first) == len(set(keys.values())):  # every key is read, which leaves room for no other
        return _by_getters(type(first), getters, len(first))
    if reader.forbids_extra:
        raise Unsteady
    unbrought = [field.key for field in reader.record.fields if field.key not in keys]
    return _by_getters(type(first), getters, None, unbrought)


def _keys_read(reader: RecordReader, row: Mapping[Any, Any]) -> dict[str, str]:
    """For each field that `row` brings, the key that holds it."""
    keys = {field.key: field.key for field in reader.record.fields if field.key in row}
    for field in reader.sourced:
        source = field.spec.source
        if isinstance(row, Sample) or not isinstance(source, str) or source not in row:
            raise Unsteady
        keys[field.key] = source
    return keys


def _by_getters(
    kind: type, getters: Getters, length: int | None, unbrought: Sequence[str] = ()
) -> Split:
    are_samples, keyed = issubclass(kind, Sample), list(getters.items())

    def split(rows: Sequence[Any]) -> ByKey:
        if type(rows) is Cells or countOf(map(type, rows), kind) != len(rows):
            raise Unsteady
        if are_samples:
            rows = list(map(_VALUES, rows))
        if length is not None and countOf(map(len, rows), length) != len(rows):
            raise Unsteady
        for key in unbrought:
            if any(map(contains, rows, repeat(key))):
                raise Unsteady
        by_key: ByKey = {}
        for key, getter in keyed:
            by_key[key] = list(map(getter, rows))
        return by_key

    return split
