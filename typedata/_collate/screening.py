"""The check of many samples at once, column by column.

A step never stops at a fault: it marks the sample as a suspect and goes on. The `Checker` then
looks at the suspects alone, so every error is the one that `validate` gives.
"""

from bisect import insort
from collections.abc import Collection, Iterable, Sequence
from itertools import compress
from typing import Any, NamedTuple

from typedata._batch.memory.pool import Allocator
from typedata._check.checker import Checker
from typedata._check.convert.array_types import ClassWrapper
from typedata._check.convert.meaning import require_same_meaning
from typedata._check.convert.mismatch import Mismatch
from typedata._check.rules.rule import Rule
from typedata._collate.columns.column import Column, Joined, Measured, PerSample, Pieces
from typedata._collate.columns.lists import Items, column_reader
from typedata._collate.columns.reader import ColumnReader, Columns
from typedata._collate.columns.rows import Rows, SampleIds
from typedata._collate.columns.sizes import Sizes
from typedata._collate.columns.table_values import ColumnSlice, selected
from typedata._schema.adjustments import Adjustments
from typedata._schema.errors import Problem, SampleError, SampleId
from typedata._schema.sample import Sample
from typedata._schema.spec.layout import Field


class BadSample(NamedTuple):
    position: int
    """The sample's place among the rows that were given."""
    error: SampleError


class Conflict(NamedTuple):
    """A sample that is good alone, but cannot go into this batch."""

    position: int
    """The sample's place among those in the columns."""
    problem: Problem


class Screen:
    """What screening needs to know about a schema."""

    def __init__(self, checker: Checker) -> None:
        self.checker, self.plan = checker, checker.plan
        checks = self.plan.fields
        self.reader = column_reader(self.plan)
        self.rules = {
            field: checks[field].rules for field in checks if field.kind in ("tensor", "scalar")
        }
        self.on_canvas = [check.wrapper for field, check in checks.items() if field.within]
        self.plan.import_array_types()
        self.has_unknown = any(field.spec.unknown is not None for field in self.plan.all_fields)

    def check(self, rows: Rows) -> "Screening":
        """The whole check, for a caller that makes no batch."""
        screening = Screening(self, rows, None, self.reader)
        screening.check_pending()
        return screening


class Screening:
    """Rows on their way to checked columns. Bad samples leave them, and are listed in `bad`."""

    columns: Columns
    pending: dict[Field, Sequence[Rule]]
    """The rules that some columns have yet to pass, since they are best checked during the copy."""
    truncated: set[int]
    """The rows that were cut in their columns."""

    def __init__(
        self,
        screen: Screen,
        rows: Rows,
        memory: Allocator | None,
        reader: ColumnReader,
        suspects: Collection[int] = (),
    ) -> None:
        """Read the rows into columns. `suspects` are known to need the diagnosis already."""
        self.screen, self.rows, self.memory, self.reader = screen, rows, memory, reader
        self.samples = rows.samples
        """For each row, the raw sample or the checked one that took its place."""
        self.positions: Sequence[int] = range(len(self.samples))
        """The rows that are in the columns."""
        self.bad: list[BadSample] = []
        """The samples that are bad by themselves, in order, and then the ones in conflict."""
        self.conflicts = 0
        self.passed: set[int] = set()
        """The rows that are checked samples. The user's own checks do not run on them again."""
        self.judged: set[int] = set()
        """The rows that have passed the full check just now. Others may be edited since theirs."""
        checker = screen.checker
        if rows.trusted:
            self.passed = {p for p in rows.trusted if checker.is_checked(self.samples[p])}
            for kind in {type(self.samples[p]) for p in rows.trusted if p not in self.passed}:
                if Sample in kind.__mro__:
                    require_same_meaning(kind, checker.layout.root.factory)
        if checker.runs_user_code:  # which only knows single samples
            self._validate([p for p in self.positions if p not in self.passed])
            self.positions = sorted(self.passed)
        elif suspects:
            gone = self._validate(sorted(set(suspects)))
            self.positions = [position for position in self.positions if position not in gone]
        self._read()

    def _read(self) -> None:
        screen, reader = self.screen, self.reader
        samples = selected(self.samples, self.positions)
        suspects: set[int] = set()
        columns = self.columns = reader.read(samples, self.memory, suspects)
        self.truncated, self.pending = set(), {}
        if columns.sizes:
            self._check_sizes(suspects)
        if reader.layout.requirements:
            suspects.update(self._unless_judged(reader.check_requirements(columns)))
        if len(self.judged) < columns.count:
            for field, rules in screen.rules.items():
                column = columns.by_field[field]
                if isinstance(column, Measured):
                    self.pending[field] = rules
                elif not rules:
                    continue
                elif type(column) is Pieces and not (field.listed or field.depth):
                    self.pending[field] = rules
                elif breaking := column.breaking(rules, columns.sizes):
                    suspects.update(self._unless_judged(breaking))
        if suspects:
            self._diagnose(suspects)

    def _check_sizes(self, suspects: set[int]) -> None:
        reader, columns = self.reader, self.columns
        uncut = dict(columns.sizes)
        self.truncated = {self.positions[number] for number in reader.truncate(columns)}
        for wrapper in self.screen.on_canvas:
            column = columns.by_field[wrapper.field]
            # A subclass with a canvas is never joined.
            if type(column) is Pieces or wrapper.array_type:
                suspects.update(off_canvas(wrapper, column, uncut))
                if self.truncated:  # the diagnosis moves it to the cut image
                    suspects.update(off_canvas(wrapper, column, columns.sizes))
        reader.check_bounds(columns, suspects)
        reader.check_provided(columns, uncut, suspects)
        for field in self.screen.plan.items:
            items = columns.by_field[field]
            assert isinstance(items, Items)
            suspects.update(self._unless_judged(_with_suspect_items(items, columns.sizes)))

    def _unless_judged(self, numbers: Iterable[int]) -> set[int]:
        return {number for number in numbers if self.positions[number] not in self.judged}

    def check_pending(self) -> None:
        """Check the pending rules now, since the values will not be copied first."""
        while self.pending:
            by_field, sizes = self.columns.by_field, self.columns.sizes
            self.resolve_pending(
                [n for f, rules in self.pending.items() for n in by_field[f].breaking(rules, sizes)]
            )

    def resolve_pending(self, breaking: Iterable[int], declined: Collection[int] = ()) -> bool:
        """Take the outcome of the pending rules. Returns whether the columns stay as they are.

        `declined` are the samples that the kernel has left out of the batch.
        """
        self.pending = {}
        if len(self._unless_judged(declined)) < len(set(declined)):  # it cannot take a good one
            self.reader = self.screen.reader
            self._read()
            return False
        suspects = self._unless_judged([*breaking, *declined])
        if suspects:
            self._diagnose(suspects)
        return not suspects

    def _diagnose(self, suspects: Collection[int]) -> None:
        gone = self._validate([self.positions[number] for number in sorted(suspects)])
        if len(gone) == len(suspects):
            self._drop(gone)
        else:  # some are good after all, as one that needed repair is
            self.positions = [position for position in self.positions if position not in gone]
            self._read()

    def _validate(self, positions: list[int]) -> set[int]:
        """Replace each of these rows by its checked sample. Returns the rows that are bad."""
        checked, gone = {}, set()
        for position in positions:
            raw = self.samples[position]
            try:
                if type(raw) is SampleError:
                    raise raw
                checked[position] = self.screen.checker.validate(raw, self.rows.ids[position])
            except SampleError as error:
                if position in self.passed and _is_only_rescaled(error):
                    checked[position] = raw
                    continue
                insort(self.bad, BadSample(position, error), hi=len(self.bad) - self.conflicts)
                gone.add(position)
        if checked:
            self.samples = [checked.get(p, raw) for p, raw in enumerate(self.samples)]
        self.passed = self.passed.union(positions) - gone
        self.judged.update(checked)
        return gone

    def refuse(self, conflicts: Iterable[Conflict]) -> None:
        """Leave these samples out, unless a bad piece that may be the real cause goes first."""
        count = len(self.positions)
        self.check_pending()
        if len(self.positions) < count:
            return
        gone = set()
        for number, problem in conflicts:
            if (position := self.positions[number]) not in gone:
                gone.add(position)
                raw = self.samples[position]
                error = self.screen.checker.refusal(self.rows.ids[position], [problem], raw)
                self.bad.append(BadSample(position, error))
                self.conflicts += 1
        self._drop(gone)

    def _drop(self, gone: set[int]) -> None:
        stays = [position not in gone for position in self.positions]
        self.positions = list(compress(self.positions, stays))
        self.passed -= gone
        self.judged -= gone
        if type(self.samples) is ColumnSlice:  # taking the others again costs less than sifting
            self._read()
            return
        self.columns = self.reader.select(self.columns, stays, self.memory)
        # A column that has become `Joined` is not copied piece by piece.
        joined = [f for f in self.pending if type(self.columns.by_field[f]) is Joined]
        if joined:
            self.check_pending()

    def id_of(self, number: int) -> SampleId:
        """The name of one of the columns' samples."""
        return self.rows.ids[self.positions[number]]

    def ids(self) -> SampleIds:
        """The names of the columns' samples."""
        if len(self.positions) == len(self.samples):
            return self.rows.ids
        return self.rows.ids.select(self.positions)

    def adjustments(self) -> list[Adjustments]:
        """For each of the columns' samples, which of "truncated" and "repaired" happened to it.

        The list is empty if the schema asks for neither.
        """
        if not self.screen.checker.adjusts:
            return []
        found = [Sample._adjusted] * len(self.positions)
        if _has_samples(self.samples):
            found = list(map(_adjustments_of, selected(self.samples, self.positions)))
        if self.truncated:
            were_cut = map(self.truncated.__contains__, self.positions)
            for number in compress(range(len(found)), were_cut):
                found[number] |= {"truncated"}
        return found


def _is_only_rescaled(error: SampleError) -> bool:
    """Whether only `min` or `max` fails, as when a wrapper normalises a checked sample in place."""
    return all(problem.kind == "range" for problem in error.problems)


def _has_samples(rows: Sequence[object]) -> bool:
    return type(rows) is not ColumnSlice and any(
        Sample in kind.__mro__ for kind in set(map(type, rows))
    )


def _adjustments_of(row: Any) -> Adjustments:
    if Sample in type(row).__mro__:  # isinstance is slow on an ABC
        return row._adjusted
    return Sample._adjusted


def _with_suspect_items(items: Items, sizes: Sizes) -> set[int]:
    """The samples in whose list some item is a suspect. `sizes` are the samples'."""
    reader, columns, suspects = items.reader, items.columns, set[int]()
    items.share(sizes, suspects)
    reader.check_bounds(columns, suspects)
    reader.check_provided(columns, columns.sizes, suspects)
    suspects.update(reader.check_requirements(columns))
    for field, column in columns.by_field.items():
        check = reader.plan.fields[field]
        if isinstance(column, Items):
            suspects.update(_with_suspect_items(column, columns.sizes))
        elif check.rules:
            suspects.update(column.breaking(check.rules, columns.sizes))
        if field.within:
            suspects.update(off_canvas(check.wrapper, column, columns.sizes))
    return set(map(items.owners.__getitem__, suspects))


def off_canvas(wrapper: ClassWrapper, column: Column, sizes: PerSample) -> list[int]:
    """The samples whose boxes or points carry another size than their image has."""
    found = []
    for position, value in zip(column.positions, column.values, strict=True):
        try:
            wrapper.check_canvas(value, wrapper.sizes_at(sizes, position))
        except Mismatch:
            found.append(position)
    return found
