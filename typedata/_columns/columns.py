"""All fields of a batch's samples, and the reader that makes them from rows."""

from collections.abc import Mapping, Sequence
from itertools import compress, repeat
from operator import is_not
from typing import Any

from typedata._columns.cells import Cells
from typedata._columns.column import Column, Pieces
from typedata._columns.gather import Gatherer, NumberGatherer
from typedata._columns.provided import ProvidedColumnCheck
from typedata._columns.rows import Indices, as_array
from typedata._columns.sizes import Sizes, bind, fill_absent, out_of_bounds
from typedata._columns.transpose import Transposer
from typedata._memory.pool import Allocator
from typedata._spec.layout import Dim, Field, Layout, Record
from typedata._validate.plan import CheckPlan


class Columns:
    """Positions count the samples that are in it, from 0."""

    __slots__ = ("by_field", "count", "sizes")

    def __init__(self, by_field: dict[Field, Column], sizes: Sizes, count: int) -> None:
        self.by_field, self.sizes, self.count = by_field, sizes, count


class ColumnReader:
    """Checks the structure of samples: keys, types, shapes and sizes, but no value."""

    def __init__(self, plan: CheckPlan, gatherers: Mapping[Field, Gatherer]) -> None:
        self.plan, self.gatherers = plan, gatherers
        self.layout = layout = plan.layout
        self.transposers = {record: Transposer(reader) for record, reader in plan.records.items()}
        self.provided = list(map(ProvidedColumnCheck, plan.brought.values()))
        self.bounded = [
            dim
            for dim in layout.ragged
            if dim.min_length or (dim.ragged and dim.ragged.longest is not None)
        ]
        self.cuttable = [dim for dim in layout.ragged if _is_cuttable(dim, layout)]

    def read(self, rows: Sequence[Any], memory: Allocator | None, suspects: set[int]) -> Columns:
        """Whatever is wrong in a sample is left out, and its position added to `suspects`."""
        by_field: dict[Field, Column] = {}
        self._read_record(self.layout.root, rows, range(len(rows)), memory, suspects, by_field)
        sizes: Sizes = {}
        if self.layout.dims:
            sizes = bind(self.layout, by_field.values(), len(rows), suspects)
        return Columns(by_field, sizes, len(rows))

    def _read_record(
        self,
        record: Record,
        rows: Sequence[Any],
        positions: Sequence[int],
        memory: Allocator | None,
        suspects: set[int],
        by_field: dict[Field, Column],
    ) -> None:
        by_key, positions = self.transposers[record].transpose(rows, positions, suspects)
        for field in record.fields:
            values, present = by_key.get(field.key, []), positions
            if field.may_be_none:
                values, present = _without_none(values, positions)
            if field in self.gatherers:
                by_field[field] = self.gatherers[field].gather(values, present, memory, suspects)
            else:
                by_field[field] = Column(field, values, present)
            if field.record is not None:
                self._read_record(field.record, values, present, memory, suspects, by_field)

    def raw_values(self, field: Field, rows: Sequence[Any]) -> tuple[Sequence[Any], Sequence[int]]:
        """Those of one field that are present, and their positions."""
        positions: Sequence[int] = range(len(rows))
        records = field.parent.lineage
        for key, record in zip(field.path[-len(records) :], records, strict=True):
            by_key, positions = self.transposers[record].transpose(rows, positions, set())
            rows, positions = _without_none(by_key.get(key, []), positions)
        return rows, positions

    def truncate(self, columns: Columns) -> set[int]:
        """Cut the samples that are too long, and return their positions."""
        truncated: set[int] = set()
        for dim in self.cuttable:
            assert dim.ragged is not None and dim.ragged.max_length is not None
            length, sizes = dim.ragged.max_length, columns.sizes[dim]
            too_long = [position for position, size in enumerate(sizes) if size and size > length]
            if not too_long:
                continue
            truncated.update(too_long)
            columns.sizes[dim] = cut = list(sizes)
            for position in too_long:
                cut[position] = length
            for field, column in columns.by_field.items():
                for place, axis in enumerate(field.axes if field.kind != "computed" else ()):
                    if axis.dim is dim:
                        column.cut(place, length)
        return truncated

    def check_bounds(self, columns: Columns, suspects: set[int]) -> None:
        for dim in self.bounded:
            suspects.update(out_of_bounds(dim, columns.sizes[dim]))
        self.filled(columns.sizes)

    def check_provided(self, columns: Columns, sizes: Sizes, suspects: set[int]) -> None:
        """Hold the computed fields that samples provide to their `sizes` before truncation."""
        for check in self.provided:
            suspects.update(check.breaking(columns.by_field[check.field], self.filled(sizes)))

    def filled(self, sizes: Sizes) -> Sizes:
        """Give each ragged dim that a sample lacks the size 0."""
        for dim in self.layout.ragged:
            fill_absent(dim, sizes)
        return sizes

    def select(self, columns: Columns, stays: Sequence[bool], memory: Allocator | None) -> Columns:
        """Without some samples. Nothing is converted or checked again."""
        numbers = iter(range(len(stays)))
        renumbered = [next(numbers) if stay else None for stay in stays]
        by_field = {}
        for field, column in columns.by_field.items():
            by_field[field] = column = column.select(renumbered)
            gatherer = self.gatherers.get(field)
            if isinstance(column, Pieces) and isinstance(gatherer, NumberGatherer):
                # Perhaps only the samples that go kept these from being joined.
                by_field[field] = gatherer.joined(column.values, column.positions, memory) or column
        sizes: Sizes = {dim: list(compress(each, stays)) for dim, each in columns.sizes.items()}
        return Columns(by_field, sizes, sum(stays))


def _without_none(
    values: Sequence[Any], positions: Sequence[int]
) -> tuple[Sequence[Any], Sequence[int]]:
    if type(values) is Cells:
        mask = values.column.present(values.rows)
        if mask is None or mask.all():
            return values, positions
        return values.select(mask), Indices(as_array(positions).compress(mask))
    present = list(map(is_not, values, repeat(None)))
    if values and all(present):
        return values, positions
    return list(compress(values, present)), list(compress(positions, present))


def _is_cuttable(dim: Dim, layout: Layout) -> bool:
    """Whether slicing its own axes is all that truncation takes. If not, the diagnosis does it."""
    if dim.ragged is None or not dim.ragged.truncate or dim.outer is not None:
        return False
    for field in layout.all_fields:
        if field.spec.repair:  # which must see the sample whole
            return False
        if field.items is not None and dim in (field.axes[0].dim, *field.items.shared):
            return False
        if any(dim in axis.dims and (field.depth or axis.dim is None) for axis in field.axes):
            return False
    return True
