"""The samples that an inferred schema lets pass, though most samples are otherwise."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

from typedata._audit.choice import Inferred
from typedata._audit.collector import CaseCollector, Chunk, ProblemCollector, Scan
from typedata._audit.collectors.column_values import holds_numbers
from typedata._audit.collectors.raw_images import images_in
from typedata._audit.report.summary import Summary
from typedata._check.diagnosis.state import without_numbers
from typedata._collate.columns.rows import Rows, SampleIds
from typedata._collate.columns.table_values import ColumnSlice
from typedata._schema.errors import Problem
from typedata._schema.spec.layout import Field

KIND = "minority"
_TOO_MANY = "The inferred schema lets these pass. Write a schema to make them errors."
_UNSEEN = "The classes were guessed from a part of the dataset. Declare them in a schema."
_CONVERTED = "typedata converts them, but a stock DataLoader or a transform may fail on them."


class Minorities(CaseCollector, ProblemCollector):
    """Checks the good samples once more, by the schema that the majority alone would have."""

    def add(self, chunk: Chunk) -> None:
        if chunk.inferred is None:
            return
        if (strict := chunk.inferred.strict) is not None:
            rows = Rows(chunk.raw, SampleIds.in_dataset("", chunk.positions))
            for number, error in strict.__compiled__.screen.check(rows).bad:
                for problem in error.problems:
                    self._note(chunk.positions[number], problem, _TOO_MANY)
        if type(chunk.raw) is not ColumnSlice:  # a table's column has one dtype
            for field in chunk.plan.fields:
                if holds_numbers(field) and field.axes:
                    self._add_converted(field, chunk)

    def _add_converted(self, field: Field, chunk: Chunk) -> None:
        """Note the images of another mode, and the arrays of another dtype."""
        usual = field.spec.image_mode or field.spec.type
        values, numbers = chunk.reader.raw_values(field, chunk.raw)
        for number, value in zip(numbers, values, strict=True):
            for form in sorted(_forms(field, value) - {usual}):
                problem = Problem(
                    field.name, "form", f"most samples give {usual}, but it is {form}"
                )
                self._note(chunk.positions[number], problem, _CONVERTED)

    def excuses(self, position: int, problems: Sequence[Problem], inferred: Inferred) -> bool:
        """Take a class that inference has not met for a warning: it may just be a rare one."""
        if inferred.is_whole or not all(each.kind == "classes" for each in problems):
            return False
        for problem in problems:
            self._note(position, problem, _UNSEEN)
        return True

    def _note(self, position: int, problem: Problem, remark: str) -> None:
        key = without_numbers(problem.field or ""), problem.kind
        self.cases[key].append(position)
        hint = "\n".join(filter(None, [problem.hint, remark]))
        self.note(position, replace(problem, hint=hint), key)

    def merge(self, other: Self) -> None:
        CaseCollector.merge(self, other)
        ProblemCollector.merge(self, other)

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        for (name, kind), positions in sorted(self.cases.items()):
            _, first = self.problems[name, kind]
            yield scan.warning(name or None, KIND, first.message, first.hint, positions)


def _forms(field: Field, value: object) -> set[str]:
    """The modes of images, or an array's dtype. Lists of Python's numbers have neither."""
    dtype = getattr(value, "dtype", None)
    if dtype is None:
        return {image.mode for image, _ in images_in(field, value)}
    return set() if 0 in getattr(value, "shape", ()) else {_name_of(dtype)}


@functools.cache
def _name_of(dtype: object) -> str:
    return getattr(dtype, "name", None) or str(dtype).removeprefix("torch.")
