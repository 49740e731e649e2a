"""A table whose ids and boxes are turned, as they are read, into what a schema means by them."""

import copy
from operator import is_
from typing import Any

import numpy as np

from typedata._check.arrays import numbers, starts_of
from typedata._check.convert.meaning import Meaning, Translation, Untranslatable, translation_of
from typedata._collate.columns.table_values import (
    ArrayStore,
    ColumnSlice,
    ListSlice,
    Numbers,
    TableColumn,
)
from typedata._datasets.tables.table import Table
from typedata._schema.errors import TypedataError
from typedata._schema.spec.layout import KeyPath
from typedata._schema.spec.models import spec_of
from typedata._schema.text import brief, printable


def translated(table: Table, schema: type, owner: str) -> Table:
    """`table` as `schema` means it, part by part. `owner` is what a refusal calls it."""
    as_they_are = set(map(".".join, _read_without_names(schema)))  # a source may be dotted
    for path in sorted(named_columns(table)):
        if ".".join(path) in as_they_are:
            class_names(table, path, owner)
    return _translated_parts(table, schema, owner)


def _read_without_names(schema: type, path: KeyPath = ()) -> set[KeyPath]:
    """The columns whose ids reach the batch as they are, so that all parts must agree on them."""
    paths = set()
    for key, spec in spec_of(schema).fields.items():
        for column in spec.source_keys or [key]:
            if spec.record is not None:
                paths |= _read_without_names(spec.record, (*path, column))
            elif not isinstance(spec.classes, tuple):
                paths.add((*path, column))
    return paths


def _translated_parts(table: Table, schema: type, owner: str) -> Table:
    if not table.parts:
        translation = translation_of(table.meaning, schema)
        translation.require_possible(owner)
        return TranslatedTable(table, translation) if translation else table
    parts = [_translated_parts(part, schema, owner) for part in table.parts]
    if not all(map(is_, parts, table.parts)):
        table = copy.copy(table)
        table.parts = parts
    return table


def class_names(table: Table, path: KeyPath, owner: str) -> tuple[str, ...] | None:
    """The names that a column's ids have in all parts. Raises if one id has two."""
    if not table.parts:
        return table.meaning.classes_at(path)
    lists = filter(None, (class_names(part, path, owner) for part in table.parts))
    longest, *others = sorted(lists, key=len, reverse=True) or [()]
    for names in others:
        if names != longest[: len(names)]:
            raise TypedataError(
                printable(
                    f"{owner}: {'.'.join(path)} has the classes {brief(list(longest))} in one "
                    f"part, and {brief(list(names))} in another. Declare classes=[...] by name, "
                    "and give no transform: then each part's ids are mapped to them."
                )
            )
    return longest or None


def named_columns(table: Table) -> set[KeyPath]:
    """The columns whose classes have names in some part."""
    if table.parts:
        return set().union(*map(named_columns, table.parts))
    return _named_in(table.meaning, ())


def _named_in(meaning: Meaning, path: KeyPath) -> set[KeyPath]:
    if meaning.classes:
        return {path}
    return set().union(*(_named_in(inner, (*path, key)) for key, inner in meaning.fields))


class TranslatedTable(Table):
    def __init__(self, table: Table, translation: Translation) -> None:
        super().__init__(table.keys, len(table))
        self.parts, self._translation = [table], translation
        self.sources_read = translation.sources_read

    def column_slice(self, key: str, rows: np.ndarray) -> ColumnSlice:
        return _translated(self.parts[0].column_slice(key, rows), self._translation.fields.get(key))

    def values(self, rows: np.ndarray) -> list[Any]:
        if not self.sources_read:
            return super().values(rows)
        return list(map(self._translation, self.parts[0].values(rows)))


def _translated(sliced: ColumnSlice, translation: Translation | None) -> ColumnSlice:
    if translation is None:
        return sliced
    return ColumnSlice(TranslatedColumn(sliced.column, translation), sliced.rows)


class TranslatedColumn(TableColumn):
    def __init__(self, column: TableColumn, translation: Translation) -> None:
        self._column, self._translation = column, translation
        self.keys, self.sources_read = column.keys, translation.sources_read

    def values(self, rows: np.ndarray) -> list[Any]:
        return list(map(self._translation, self._column.values(rows)))

    def present(self, rows: np.ndarray) -> np.ndarray | None:
        return self._column.present(rows)

    def sizes(self, rows: np.ndarray, axis: int) -> np.ndarray | None:
        return self._column.sizes(rows, axis)

    def column_slice(self, key: str, rows: np.ndarray) -> ColumnSlice:
        return _translated(self._column.column_slice(key, rows), self._translation.fields.get(key))

    def items(self, rows: np.ndarray) -> ListSlice | None:
        lists = self._column.items(rows)
        if lists is None or self._translation.convert is not None:
            return None
        return ListSlice(lists.lengths, _translated(lists.items, self._translation))

    def numbers(self, rows: np.ndarray) -> Numbers | None:
        convert, found = self._translation.convert, self._column.numbers(rows)
        if convert is None or found is None:
            return None
        try:
            array = convert(numbers(found.read()))
        except Untranslatable:  # one by one, they tell which it was
            return None
        starts = starts_of(found.levels[-1]) if found.levels else np.arange(len(rows))
        return Numbers(ArrayStore(array, as_python=found.store.as_python), starts, found.levels)
