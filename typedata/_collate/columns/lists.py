"""A list of records or of views. The items of all samples are the rows of columns of their own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain, compress, islice
from typing import Any, NamedTuple

import numpy as np

from typedata._batch.memory.pool import Allocator
from typedata._check.convert.mismatch import Mismatch
from typedata._check.convert.objects import ObjectCheck
from typedata._check.convert.records import rows_of
from typedata._check.plan import CheckPlan
from typedata._collate.columns.column import Column
from typedata._collate.columns.gather import Gatherer, NumberGatherer, ObjectGatherer
from typedata._collate.columns.reader import ColumnReader, Columns
from typedata._collate.columns.sizes import Sizes, bind
from typedata._collate.columns.table_values import ColumnSlice
from typedata._schema.spec.layout import Axis, Field


class Items(Column):
    """A column of lists. `values` are the lists, and `columns` has their items end to end."""

    __slots__ = ("columns", "lengths", "owners", "reader")

    def __init__(
        self,
        field: Field,
        values: Sequence[Any],
        positions: Sequence[int],
        columns: Columns,
        reader: ColumnReader,
        lengths: list[int],
    ) -> None:
        super().__init__(field, values, positions, converted=False)
        self.columns, self.reader = columns, reader
        self.lengths = lengths
        self.owners: list[int] = np.array(positions, np.int64).repeat(self.lengths).tolist()
        """The sample that each item belongs to."""

    @property
    def starts(self) -> list[int]:
        """The number of each list's first item."""
        return list(accumulate(self.lengths, initial=0))[:-1]

    def grouped(self, per_item: Iterable[Any]) -> list[list[Any]]:
        """An entry for each item becomes a list for each value."""
        entries = iter(per_item)
        return [list(islice(entries, length)) for length in self.lengths]

    def select(self, renumbered: Sequence[int | None]) -> "Items":
        kept, values, positions = self._kept(renumbered)
        stays = [renumbered[owner] is not None for owner in self.owners]
        columns = self.reader.select(self.columns, stays, None)
        lengths = list(compress(self.lengths, kept))
        return Items(self.field, values, positions, columns, self.reader, lengths)

    def share(self, sizes: Sizes, suspects: set[int]) -> None:
        """Hold each item to its own sample's sizes. `suspects` takes the numbers of items."""
        layout, columns = self.reader.layout, self.columns
        known: Sizes = {dim: [sizes[dim][at] for at in self.owners] for dim in layout.shared}
        columns.sizes = bind(layout, columns.by_field.values(), columns.count, suspects, known)


class Flattened(NamedTuple):
    """The values that are lists, and their items end to end."""

    lists: Sequence[Any]
    positions: Sequence[int]
    lengths: list[int]
    rows: Sequence[Any]


class ItemsGatherer:
    def __init__(self, field: Field, reader: ColumnReader) -> None:
        self.field, self.reader = field, reader

    def gather(
        self,
        values: Sequence[Any],
        positions: Sequence[int],
        memory: Allocator | None,
        suspects: set[int],
    ) -> Column:
        lists, positions, lengths, rows = self.flattened(values, positions, suspects)
        bad_items: set[int] = set()
        columns = self.reader.read(rows, None, bad_items)
        items = Items(self.field, lists, positions, columns, self.reader, lengths)
        suspects.update(map(items.owners.__getitem__, bad_items))
        self._measure(items)
        return items

    def flattened(
        self, values: Sequence[Any], positions: Sequence[int], suspects: set[int]
    ) -> Flattened:
        if type(values) is ColumnSlice and self.field.view is None:
            found = values.column.items(values.rows)
            if found is not None:
                return Flattened(values, positions, found.lengths.tolist(), found.items)
        lists = list(map(self._rows, values))
        are_lists = [rows is not None for rows in lists]
        suspects.update(at for at, is_list in zip(positions, are_lists, strict=True) if not is_list)
        usable = [rows for rows in lists if rows is not None]
        kept = list(compress(positions, are_lists))
        return Flattened(usable, kept, list(map(len, usable)), list(chain.from_iterable(usable)))

    def _rows(self, value: object) -> list[Any] | None:
        try:
            return rows_of(self.field, value)
        except Mismatch:  # the diagnosis meets it again, and names the sample
            return None

    def _measure(self, items: Items) -> None:
        """The sizes that each list gives its sample. `share` finds the items that differ."""
        layout, sizes = self.reader.layout, items.columns.sizes
        items.sizes[self.field.axes[0]] = items.lengths
        for dim in layout.shared:
            items.sizes[Axis(dim.name, dim)] = list(map(_first_known, items.grouped(sizes[dim])))
        if (view_sizes := self.field.view_sizes) is not None:
            own = [sizes[dim] for dim in layout.dims.values() if dim not in layout.shared]
            per_view = zip(*own, strict=True)
            items.sizes[Axis("_", view_sizes)] = list(map(tuple, items.grouped(per_view)))


def _first_known(sizes: list[Any]) -> Any:
    return next((size for size in sizes if size is not None), None)


def column_reader(plan: CheckPlan) -> ColumnReader:
    """The reader of a schema's fields, or of those of a list's items, in numpy and torch."""
    gatherers: dict[Field, Gatherer] = {}
    for field, check in plan.fields.items():
        if isinstance(check.convert, ObjectCheck):
            gatherers[field] = ObjectGatherer(field, check.convert)
        elif field.kind in ("tensor", "scalar"):
            gatherers[field] = NumberGatherer(field, check.converter, check.rules)
        elif field.kind == "items":
            gatherers[field] = ItemsGatherer(field, column_reader(plan.items[field]))
    return ColumnReader(plan, gatherers)


def raw_columns(
    reader: ColumnReader, rows: Sequence[object], wanted: Callable[[Field], object]
) -> Iterator[tuple[Field, Sequence[Any]]]:
    """The raw values of each wanted field, also of those inside lists."""
    for field in reader.layout.fields:
        gatherer = reader.gatherers.get(field)
        if isinstance(gatherer, ItemsGatherer):
            items = gatherer.flattened(*reader.raw_values(field, rows), set())
            yield from raw_columns(gatherer.reader, items.rows, wanted)
        elif wanted(field):
            yield field, reader.raw_values(field, rows)[0]
