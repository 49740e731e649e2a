"""What the steps of a diagnosis know about one sample, and the order of its problems."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from typedata._check.convert import hints
from typedata._check.convert.images import is_pil_image
from typedata._check.convert.mismatch import Mismatch, file_of
from typedata._check.plan import CheckPlan, FieldCheck
from typedata._check.rules.rule import DimSizes
from typedata._schema.adjustments import Dropped
from typedata._schema.errors import Problem
from typedata._schema.spec.layout import Dim, Field, KeyPath, Layout
from typedata._schema.text import counted

_ITEM_NUMBER = re.compile(r"\[(\d+)\]")


class DiagnosisState:
    """The values, sizes and problems found so far in a sample, or in one item of a list in it."""

    def __init__(
        self, plan: CheckPlan, outer: "DiagnosisState | None" = None, name: str = ""
    ) -> None:
        """Start a state. An item's has the `outer` state, and a `name` such as `objects[2]`."""
        self.plan, self.layout, self.outer, self.name = plan, plan.layout, outer, name
        self.given: dict[Field, Any] = {}
        """The raw values that are present."""
        self.values: dict[Field, Any] = {}
        """The values, converted and adjusted so far. A list holds its items' states."""
        self.sizes: dict[Dim, Any] = {}
        self.sized_by: dict[Dim, Field] = {}
        self.failed: set[Field] = set()
        """The fields that later steps pass over."""
        self.reported: set[Field] = set()
        """The fields that have any problem."""
        self.shapes: dict[Field, tuple[Any, ...]] = {}
        self.is_dropped = False
        """Whether `repair` takes this item out of its list."""
        self.cause: BaseException | None = None
        """The first exception that a lazy value raised."""
        # A sample and its items have these in common.
        self.all_failed: set[Field] = outer.all_failed if outer else set()
        self.problems: list[Problem] = outer.problems if outer else []
        self.adjusted: set[str] = outer.adjusted if outer else set()
        self.dropped: list[Dropped] = outer.dropped if outer else []

    def with_items(self) -> list["DiagnosisState"]:
        """This state, and then those of the items that are still in its lists, at any depth."""
        items = [item for field in self.usable("items") for item in self.values[field]]
        return [self, *(each for item in items for each in item.with_items())]

    def name_of(self, path: KeyPath) -> str:
        """The name of a field in messages, such as `objects[2].bbox`."""
        steps = path[len(self.layout.root.path) :]
        return ".".join((self.name, *steps) if self.outer else steps)

    @contextmanager
    def checking(self, field: Field) -> Iterator[None]:
        try:
            yield
        except Mismatch as mismatch:
            self.fail(field, mismatch)

    def fail(self, field: Field, mismatch: Mismatch) -> None:
        self.report(field, mismatch)
        self.failed.add(field)
        self.all_failed.add(field)
        self.note_cause(mismatch)

    def note_cause(self, mismatch: Mismatch) -> None:
        self.cause = self.cause or mismatch.__cause__
        if self.outer is not None:
            self.outer.note_cause(mismatch)

    def report(self, field: Field, mismatch: Mismatch) -> None:
        problem, value = mismatch.of(self.name_of(field.path)), self.given.get(field)
        if is_pil_image(value) and (file := file_of(value)) and file not in problem.message:
            problem = replace(problem, message=f"{problem.message} (in {file})")
        self.problems.append(problem)
        self.reported.add(field)

    def usable(self, *kinds: str) -> list[Field]:
        """The fields of these kinds that are present, converted, and of the right shape."""
        return [field for field in self.given if field.kind in kinds and field not in self.failed]

    def marks_missing(self, field: Field) -> bool:
        return field.spec.optional and hints.marks_missing(self.given[field])

    def sizes_for(self, check: FieldCheck) -> DimSizes:
        """The sizes that a field's rules need. A dim that only absent fields have counts as 0."""
        return {dim: self.sizes.get(dim) or 0 for dim in check.dims}


def in_order(problems: list[Problem], layout: Layout) -> list[Problem]:
    """The problems in the order of the fields. One that many items of a list have is told once."""
    places = {field.name: place for place, field in enumerate(layout.batched.fields)}
    groups: dict[object, list[Problem]] = defaultdict(list)
    for number, problem in enumerate(problems):
        name = problem.field or ""
        is_of_item = name not in places and len(layout.scopes) > 1 and _ITEM_NUMBER.search(name)
        groups[(without_numbers(name), problem.kind) if is_of_item else number].append(problem)

    def place_of(problem: Problem) -> int:
        name = problem.field or ""
        return places.get(name, places.get(without_numbers(name), len(places)))

    return sorted(map(_first_of, groups.values()), key=place_of)


def without_numbers(name: str) -> str:
    """A name without its items' numbers: `objects[2].bbox` gives the field `objects.bbox`."""
    return _ITEM_NUMBER.sub("", name)


def _first_of(alike: list[Problem]) -> Problem:
    first = min(alike, key=lambda each: list(map(int, _ITEM_NUMBER.findall(each.field or ""))))
    if len(alike) == 1:
        return first
    return replace(
        first, message=f"{first.message} (and in {counted(len(alike) - 1, 'more item')})"
    )
