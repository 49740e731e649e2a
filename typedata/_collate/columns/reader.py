"""All fields of a batch's samples, and the reader that makes them from rows."""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress, repeat
from operator import countOf, is_not
from typing import Any

import numpy as np

from typedata._batch.memory.pool import Allocator
from typedata._check.arrays import positions_within
from typedata._check.plan import CheckPlan
from typedata._check.provided import ProvidedCheck
from typedata._check.rules import requirements
from typedata._collate.columns.column import Column, Pieces
from typedata._collate.columns.gather import Gatherer, NumberGatherer, each_of
from typedata._collate.columns.join import Joiner
from typedata._collate.columns.rows import Indices, as_array
from typedata._collate.columns.sizes import Sizes, bind, fill_absent, out_of_bounds, truncate_sizes
from typedata._collate.columns.table_values import ColumnSlice
from typedata._collate.columns.transpose import Transposer
from typedata._schema.spec.layout import Dim, Field, Layout, Record


class Columns:
    """A column for each field, and each dim's sizes. Positions count its samples from 0."""

    __slots__ = ("by_field", "count", "sizes")

    def __init__(self, by_field: dict[Field, Column], sizes: Sizes, count: int) -> None:
        self.by_field, self.sizes, self.count = by_field, sizes, count


class ColumnReader:
    """Checks the structure of samples: keys, types, shapes and sizes, but no value."""

    def __init__(self, plan: CheckPlan, gatherers: Mapping[Field, Gatherer]) -> None:
        self.plan, self.gatherers = plan, gatherers
        self.layout = layout = plan.layout
        self.transposers = {record: Transposer(reader) for record, reader in plan.records.items()}
        self.decoders = {
            field: check.converter.decoder
            for field, check in plan.fields.items()
            if check.converter.decoder is not None and not field.depth
        }
        """Files are decoded first, so that their arrays take the same ways as any others."""
        self.provided = list(map(ProvidedColumnCheck, plan.provided.values()))
        self.bounded = [
            dim
            for dim in layout.ragged
            if dim.min_length or (dim.ragged and dim.ragged.longest is not None)
        ]
        self.cuttable = [dim for dim in layout.ragged if _is_cuttable(dim, layout)]

    def read(self, rows: Sequence[Any], memory: Allocator | None, suspects: set[int]) -> Columns:
        """Make the columns. A value that is wrong is left out, and its sample made a suspect."""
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
            if field in self.decoders and not _are_numbers(values):
                values, present = each_of(self.decoders[field].decoded, values, present, suspects)
            if field in self.gatherers:
                by_field[field] = self.gatherers[field].gather(values, present, memory, suspects)
            else:
                by_field[field] = Column(field, values, present)
            if field.record is not None:
                self._read_record(field.record, values, present, memory, suspects, by_field)

    def raw_values(self, field: Field, rows: Sequence[Any]) -> tuple[Sequence[Any], Sequence[int]]:
        """The raw values of one field that are present, and their positions."""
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
            too_long = truncate_sizes(dim, columns.sizes)
            if not too_long:
                continue
            truncated.update(too_long)
            for field, column in columns.by_field.items():
                for place, axis in enumerate(field.axes if field.kind != "computed" else ()):
                    if axis.dim is dim:
                        column.cut(place, dim.ragged.max_length)
        return truncated

    def check_bounds(self, columns: Columns, suspects: set[int]) -> None:
        for dim in self.bounded:
            suspects.update(out_of_bounds(dim, columns.sizes[dim]))
        self.filled(columns.sizes)

    def check_provided(self, columns: Columns, sizes: Sizes, suspects: set[int]) -> None:
        """Hold the computed fields that samples provide to their `sizes` before truncation."""
        for check in self.provided:
            suspects.update(check.breaking(columns.by_field[check.field], self.filled(sizes)))

    def unmet(self, sizes: Sizes, values_of: Callable[[Field], Sequence[Any]]) -> list[int]:
        """The samples that do not meet `require`. `values_of` gives a field's in every sample."""
        found = []
        for requirement in self.layout.requirements:
            columns = {
                term: sizes[term] if type(term) is Dim else self._numbers(term, values_of(term))
                for term in requirement.terms
            }
            found += requirements.breaking(requirement, columns)
        return found

    def check_requirements(self, columns: Columns) -> list[int]:
        def values_of(field: Field) -> Sequence[Any]:
            column = columns.by_field[field]
            return column.for_all(list(column.values), columns.count)

        return self.unmet(columns.sizes, values_of)

    def _numbers(self, field: Field, values: Sequence[Any]) -> Sequence[int | None]:
        """What each value counts as. A bad one counts as none, since its own check finds it."""
        if field.kind == "scalar" and countOf(map(type, values), int) == len(values):
            return values
        convert, numbers = self.plan.fields[field].convert, list[int | None]()
        for value in values:
            try:
                numbers.append(
                    requirements.number_of(field, None if value is None else convert(value))
                )
            except Exception:
                numbers.append(None)
        return numbers

    def filled(self, sizes: Sizes) -> Sizes:
        """Give each ragged dim that a sample lacks the size 0."""
        for dim in self.layout.ragged:
            fill_absent(dim, sizes)
        return sizes

    def select(self, columns: Columns, stays: Sequence[bool], memory: Allocator | None) -> Columns:
        """The columns without some samples. Nothing is converted or checked again."""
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


def _are_numbers(values: Sequence[Any]) -> bool:
    return type(values) is ColumnSlice and len(values) > 0 and values.numbers() is not None


def _without_none(
    values: Sequence[Any], positions: Sequence[int]
) -> tuple[Sequence[Any], Sequence[int]]:
    if type(values) is ColumnSlice:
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


class ProvidedColumnCheck:
    def __init__(self, check: ProvidedCheck) -> None:
        self.check, self.field, self.spec = check, check.field, check.spec
        self.joiner = Joiner(self.field, check.converter, ())
        is_per_element = self.spec.mask_of or self.spec.positions_of
        self.is_vector = (
            len(self.field.axes) == 1 and bool(is_per_element) and not self.field.derived
        )

    def breaking(self, column: Column, sizes: Sizes) -> list[int]:
        """The positions of the samples that provide another value."""
        if not column.values or (self.is_vector and self._all_agree(column, sizes)):
            return []
        found = []
        for position, value in zip(column.positions, column.values, strict=True):
            try:
                self.check.check(value, [sizes[dim][position] for dim in self.field.of])
            except Exception:  # the diagnosis meets it again, and names the sample
                found.append(position)
        return found

    def _all_agree(self, column: Column, sizes: Sizes) -> bool:
        """Check a tokenizer's masks or positions for the whole batch at once."""
        values = column.values
        lengths = list(map(sizes[self.field.of[0]].__getitem__, column.positions))
        if self.spec.mask_of and set(map(type, values)) == {list}:
            try:
                return list(map(len, values)) == list(map(list.count, values, repeat(1))) == lengths
            except Exception:  # from comparing some item
                return False
        joined = self.joiner.join(values, column.positions, None)
        if joined is None or joined.array.ndim != 1 or joined.lengths != lengths:
            return False
        due = 1 if self.spec.mask_of else positions_within(np.array(lengths, np.int64))
        return bool((joined.numbers() == due).all())
