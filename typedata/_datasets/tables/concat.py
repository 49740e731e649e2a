"""Slices of several columns end to end, as a `ConcatDataset` of tables gives them."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from typedata._check.arrays import positions_of_runs, starts_of
from typedata._collate.columns.table_values import (
    ArrayStore,
    ColumnSlice,
    ListSlice,
    Names,
    Numbers,
    TableColumn,
)
from typedata._datasets.composites import shares_of


def form_of(records: TableColumn) -> tuple[object, ...]:
    """What columns of records must share to be read as one."""
    return frozenset(records.keys or ()), records.positional, records.sources_read


class Concatenated(TableColumn):
    def __init__(self, parts: Sequence[ColumnSlice]) -> None:
        self._parts = parts
        self._starts = starts_of(np.array(list(map(len, parts))))
        first = parts[0].column
        if len({form_of(part.column) for part in parts}) == 1:
            self.keys, self.positional = first.keys, first.positional
            self.sources_read = first.sources_read

    def _split(self, rows: np.ndarray) -> tuple[list[ColumnSlice], np.ndarray]:
        """Each part's share of `rows`, and where each row comes among those shares."""
        shares, places = shares_of(rows, self._starts)
        return [self._parts[number].select(share) for number, share in shares.items()], places

    def column_slice(self, key: str, rows: np.ndarray) -> ColumnSlice:
        return ColumnSlice(Concatenated([part.field(key) for part in self._parts]), rows)

    def values(self, rows: np.ndarray) -> list[Any]:
        pieces, places = self._split(rows)
        return list(map(list(chain.from_iterable(pieces)).__getitem__, places.tolist()))

    def present(self, rows: np.ndarray) -> np.ndarray | None:
        pieces, places = self._split(rows)
        masks = []
        for piece in pieces:
            mask = piece.column.present(piece.rows)
            masks.append(np.ones(len(piece), bool) if mask is None else mask)
        return np.concatenate(masks)[places]

    def is_text(self, rows: np.ndarray) -> bool:
        return all(piece.column.is_text(piece.rows) for piece in self._split(rows)[0])

    def sizes(self, rows: np.ndarray, axis: int) -> np.ndarray | None:
        pieces, places = self._split(rows)
        sizes = [piece.column.sizes(piece.rows, axis) for piece in pieces]
        known = [each for each in sizes if each is not None]
        if len(known) < len(sizes):
            return None
        return np.concatenate(known)[places]

    def items(self, rows: np.ndarray) -> ListSlice | None:
        pieces, places = self._split(rows)
        found = list(filter(None, (piece.column.items(piece.rows) for piece in pieces)))
        if len(found) < len(pieces):
            return None
        lengths = np.concatenate([each.lengths for each in found])
        order = positions_of_runs(starts_of(lengths)[places], lengths[places])
        return ListSlice(
            lengths[places], ColumnSlice(Concatenated([each.items for each in found]), order)
        )

    def numbers(self, rows: np.ndarray) -> Numbers | None:
        pieces, places = self._split(rows)
        found = list(filter(None, map(ColumnSlice.numbers, pieces)))
        if len(found) < len(pieces) or len(set(map(_form, found))) > 1:
            return None
        if found[0].store.dtype == "bfloat16":
            return None
        return _merged(found, [np.asarray(each.read()) for each in found], places)

    def names(self, rows: np.ndarray) -> Names | None:
        pieces, places = self._split(rows)
        found = list(filter(None, (piece.column.names(piece.rows) for piece in pieces)))
        if len(found) < len(pieces) or len({_form(each.codes) for each in found}) > 1:
            return None
        names: list[str] = []
        arrays = []
        for each in found:
            arrays.append(np.asarray(each.codes.read()) + len(names))
            names += each.names
        return Names(names, _merged([each.codes for each in found], arrays, places))


def _form(numbers: Numbers) -> tuple[object, ...]:
    """What parts must share to be one array. Python's numbers have a kind, but no width."""
    store = numbers.store
    dtype = store.dtype
    if store.as_python and dtype != "uint64":
        dtype = dtype.rstrip("0123456789")
    return len(numbers.levels), store.item_shape, store.as_python, dtype


def _merged(found: Sequence[Numbers], arrays: list[np.ndarray], places: np.ndarray) -> Numbers:
    store = ArrayStore(np.concatenate(arrays), as_python=found[0].store.as_python)
    starts = places
    levels: list[np.ndarray] = []
    for same_depth in zip(*(each.levels for each in found), strict=True):
        if levels:
            places = positions_of_runs(starts, levels[-1])
        lengths = np.concatenate(same_depth)
        starts = starts_of(lengths)[places]
        levels.append(lengths[places])
    return Numbers(store, starts, tuple(levels))
