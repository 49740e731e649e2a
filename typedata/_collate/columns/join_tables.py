"""Joining a table's values straight from its arrays, with no Python object for a number."""

import math
from collections.abc import Sequence

import numpy as np

from typedata._batch.memory.pool import Allocator
from typedata._check.arrays import Array, numbers, positions_of_runs, starts_of
from typedata._collate.columns.column import Joined
from typedata._collate.columns.join import FAILURES, JOIN_BYTES, Joiner
from typedata._collate.columns.table_values import ArrayStore, ColumnSlice, Names, Numbers, Store

TAKEN_BYTES = 256 * 1024
"""A larger item is better checked just after its own copy, while it is in the cache."""


class Irregular(ValueError):
    """The rows make no array, or not surely the one that their Python values would."""


class TableJoiner:
    """Gives what its `Joiner` would give for the same rows as Python values, or else `None`."""

    def __init__(self, joiner: Joiner) -> None:
        self.joiner, self.field, self.converter = joiner, joiner.field, joiner.converter

    def join(
        self, sliced: ColumnSlice, positions: Sequence[int], memory: Allocator | None
    ) -> Joined | None:
        try:
            found = self._numbers(sliced)
            if found is None or not self.joiner.can_join:
                return None
            if self.field.depth:
                return self._nested(found, sliced, positions)
            if self.joiner.axis is None:
                return self._stacked(found, sliced, positions, memory)
            return self._concatenated(found, sliced, positions, self.joiner.axis)
        except FAILURES:
            return None

    def split(self, sliced: ColumnSlice) -> list[Array] | None:
        """An array for each sample's nested lists, for a field with several ragged dims."""
        try:
            found = self._numbers(sliced)
            if found is None or self.field.depth or not (found.levels and found.store.as_python):
                return None
            shapes, array = _shapes(found), self.converted(found.read(), found.store)
            sizes = shapes.prod(1)
            return [
                array[start : start + size].reshape(*shape, *found.store.item_shape)
                for start, size, shape in zip(starts_of(sizes), sizes, shapes.tolist(), strict=True)
            ]
        except FAILURES:
            return None

    def numbers_of(self, sliced: ColumnSlice) -> Numbers | None:
        """Where the rows' numbers lie, or the ids of their class names."""
        try:
            return self._numbers(sliced)
        except FAILURES:
            return None

    def _numbers(self, sliced: ColumnSlice) -> Numbers | None:
        found = sliced.numbers()
        if found is not None and len(self.converter.dtype_by_kind) > 1:
            has_empty_list = not all(lengths.all() for lengths in found.levels)
            if has_empty_list and found.store.as_python:
                raise Irregular("an empty list chooses a kind of dtype of its own")
        if found is not None or not self.converter.class_ids:
            return found
        names = sliced.column.names(sliced.rows)
        if names is None:
            return None
        return self._class_ids(names)

    def _class_ids(self, names: Names) -> Numbers:
        ids = numbers(self.converter.from_python(names.names))
        store = ArrayStore(ids.take(names.codes.read()), as_python=True)
        if not names.codes.levels:
            return Numbers(store, np.arange(len(names.codes.starts)))
        return Numbers(store, starts_of(names.codes.levels[-1]), names.codes.levels)

    def converted(self, array: Array, store: Store) -> Array:
        dtypes = self.converter.dtypes
        if store.dtype in dtypes and (len(dtypes) == 1 or not store.as_python):
            return array
        if store.as_python or self.joiner.is_scalar:
            return self.converter.from_numbers(numbers(array), array)
        return self.converter.array(array)

    def _stacked(
        self,
        found: Numbers,
        sliced: ColumnSlice,
        positions: Sequence[int],
        memory: Allocator | None,
    ) -> Joined | None:
        store = found.store
        if store.item_bytes > TAKEN_BYTES and not store.as_python:
            return None
        shape = (len(sliced), *map(_common_length, found.levels), *store.item_shape)
        if 0 in shape:
            raise Irregular("an empty list gives no size to the axes behind")
        is_final = (store.dtype,) == self.converter.dtypes
        if is_final and len(shape) > 1 and not found.levels and memory is not None:
            tensor, array = memory.empty(shape, store.dtype)
            store.take(found.starts, array)
            column = Joined(self.field, sliced, positions, array, store.dtype)
            column.tensor = tensor
            return column
        taken = self.converted(found.read(), store)
        return self.joiner.column(taken.reshape(shape), sliced, positions)

    def _concatenated(
        self, found: Numbers, sliced: ColumnSlice, positions: Sequence[int], axis: int
    ) -> Joined | None:
        store, levels = found.store, found.levels
        rank = len(levels) + len(store.item_shape)
        axis = range(rank)[axis]
        items = int(levels[-1].sum()) if levels else len(sliced)
        if not store.as_python and items * store.item_bytes > JOIN_BYTES * len(sliced):
            return None
        column = self.joiner.column(self.converted(found.read(), store), sliced, positions, axis)
        lead, lengths, rest = _around(axis, found, len(sliced))
        if rest and store.as_python and not (lengths.all() or self._knows_empty(axis)):
            raise Irregular("an empty list gives no size to the axes behind")
        array = column.array.reshape(int(lengths.sum()), *rest)
        if lengths.shape[1] > 1:  # each sample's rows lie together, and now each row's samples do
            starts = starts_of(lengths.ravel()).reshape(lengths.shape)
            array = array.take(positions_of_runs(starts.T.ravel(), lengths.T.ravel()), 0)
        column.array = array.reshape(*lead, len(array) // lengths.shape[1], *rest)
        column.lengths = lengths[:, 0].tolist()
        return column

    def _knows_empty(self, axis: int) -> bool:
        return axis == 0 and self.joiner.rest_is_fixed

    def _nested(
        self, found: Numbers, sliced: ColumnSlice, positions: Sequence[int]
    ) -> Joined | None:
        """Join the nested lists of a field with `per`."""
        ragged = self.field.depth + 1
        if not self.joiner.joins_nested or len(found.levels) < ragged:
            return None
        rest = (*map(_common_length, found.levels[ragged:]), *found.store.item_shape)
        array = self.converted(found.read(), found.store)
        levels = [lengths.tolist() for lengths in found.levels[:ragged]]
        column = self.joiner.column(array.reshape(sum(levels[-1]), *rest), sliced, positions)
        return self.joiner.with_levels(column, levels)


def _common_length(lengths: np.ndarray) -> int:
    if not len(lengths) or np.count_nonzero(lengths != lengths[0]):
        raise Irregular("these lists have no one length")
    return int(lengths[0])


def _around(axis: int, found: Numbers, count: int) -> tuple[list[int], np.ndarray, list[int]]:
    """The sizes before a ragged axis, its lengths as `[samples, rows before]`, and the rest."""
    levels, item_shape = found.levels, found.store.item_shape
    sizes = [_common_length(each) for place, each in enumerate(levels) if place != axis]
    sizes += item_shape
    if axis >= len(levels):  # it has one size throughout this table
        length = sizes.pop(axis)
        lengths = np.full((count, math.prod(sizes[:axis])), length)
    else:
        lengths = levels[axis].reshape(count, -1)
    if lengths.shape[1] != 1 and not (lengths.size and (lengths == lengths[:, :1]).all()):
        raise Irregular("the rows of a value differ in length")
    return sizes[:axis], lengths, sizes[axis:]


def _shapes(found: Numbers) -> np.ndarray:
    """The shape that each sample's lists make, as `[samples, levels]`."""
    sizes, lists = [], np.ones(len(found.levels[0]), np.int64)
    for lengths in found.levels:
        if not lengths.all():
            raise Irregular("an empty list gives no size to the axes behind")
        firsts = lengths[starts_of(lists)]
        if not np.array_equal(firsts.repeat(lists), lengths):
            raise Irregular("the rows of a value differ in length")
        sizes.append(firsts)
        lists = lists * firsts
    return np.stack(sizes, 1)
