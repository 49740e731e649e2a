"""A warning about data that fits its schema, and the samples that it is about."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from typedata._audit.report.excerpts import Excerpt
from typedata._schema.errors import Problem


@dataclass(frozen=True)
class DataWarning(Problem):
    """One entry of a report's `warnings`.

    Attributes:
        indices: Every sample that it is about, in order. Empty if it is about the whole dataset.
    """

    indices: list[Any] = field(default_factory=list, hash=False)
    positions: Sequence[int] = field(default=(), repr=False, compare=False)
    """Where the same samples lie in the scan."""
    excerpts: Sequence[Excerpt] = field(default=(), repr=False, compare=False)
    """The first few of them, as a report shows them."""

    @classmethod
    def of(cls, problem: Problem) -> "DataWarning":
        if isinstance(problem, cls):
            return problem
        return cls(problem.field, problem.kind, problem.message, problem.hint)

    def as_data(self) -> dict[str, object]:
        names = ("field", "kind", "message", "hint", "indices")
        return {name: getattr(self, name) for name in names}
