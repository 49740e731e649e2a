"""What the writers of all kinds of field share."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any

from typedata._batch.memory.pool import Allocator
from typedata._check.arrays import element
from typedata._check.rules.rule import Rule
from typedata._collate.columns.column import Column, Written
from typedata._collate.screening import Conflict
from typedata._collate.shapes import BatchShapes
from typedata._schema.errors import Problem
from typedata._schema.spec import dtypes
from typedata._schema.spec.layout import Field


class Job:
    """The writing of one batch."""

    __slots__ = ("breaking", "declined", "indices", "memory", "pending", "shapes", "sources")

    def __init__(
        self,
        shapes: BatchShapes,
        memory: Allocator,
        indices: Sequence[Any] | None,
        sources: Sequence[str | None],
        pending: Mapping[Field, Sequence[Rule]],
    ) -> None:
        self.shapes, self.memory = shapes, memory
        self.indices = indices
        """The samples' indices in their datasets, if all are known."""
        self.sources = sources
        """The name of each sample's dataset."""
        self.pending = pending
        """Rules to check on each piece just after its copy, while it is in the cache."""
        self.breaking: list[int] = []
        """The samples that broke a rule during their copy."""
        self.declined: list[int] = []
        """The samples that the kernel has not written."""

    def note(self, outcome: Written) -> int:
        """Keep the samples that the kernel found fault with. Returns how much it wrote."""
        written, out_of_bounds, declined = outcome
        self.breaking += out_of_bounds
        self.declined += declined
        return written

    def with_shapes(self, shapes: BatchShapes) -> "Job":
        """The writing of a list's items, which have passed their rules."""
        return Job(shapes, self.memory, self.indices, self.sources, {})


class Writer(abc.ABC):
    """Makes one field's value in a batch from its checked column."""

    may_conflict = False
    """Whether `conflicts` can find any, so that most fields are never asked."""

    def __init__(self, field: Field) -> None:
        self.field, self.spec = field, field.spec
        fill = self.spec.written_fill
        self.pads = {n: element(fill, n) for n in self.spec.dtypes if dtypes.fits(fill, n)}

    def conflicts(self, column: Column, shapes: BatchShapes) -> list[Conflict]:
        """The samples that cannot be written into this batch."""
        return []

    @abc.abstractmethod
    def write(self, column: Column, job: Job) -> object: ...

    def _pad_conflicts(self, column: Column, chosen: Sequence[str]) -> list[Conflict]:
        """The samples that choose a dtype of the family which cannot hold the pad value."""
        message = f"expected a dtype that holds the pad value {self.spec.fill}, got"
        hint = "Declare one dtype."
        return [
            Conflict(position, Problem(self.field.name, "dtype", f"{message} {dtype}", hint))
            for position, dtype in zip(column.positions, chosen, strict=False)
            if dtype not in self.pads
        ]
