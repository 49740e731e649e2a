"""One statistic or warning of the audit. It is added to in workers, merged, and then finished."""

import abc
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from typedata._amendments import Amendments
from typedata._audit.summary import Summary
from typedata._columns.columns import Columns
from typedata._errors import Problem
from typedata._text import FIRST_INDICES, counted, listed
from typedata._validate.plan import CheckPlan


class Chunk(NamedTuple):
    """Some good samples."""

    plan: CheckPlan
    columns: Columns
    positions: Sequence[int]
    """In the scan."""
    indices: Sequence[Any]
    """In their own datasets."""
    amendments: Sequence[Amendments]
    """What the schema changed in each. Empty if it changes none."""
    unknown: Mapping[str, int]
    """For each field with an `unknown` class, the names that became that."""
    raw: Sequence[object]
    """The samples as the dataset gave them."""


class Collector(abc.ABC):
    """Plain data, keyed by name, that travels between processes and does not grow with the scan."""

    @abc.abstractmethod
    def add(self, chunk: Chunk) -> None: ...

    @abc.abstractmethod
    def merge(self, other: Self) -> None:
        """The result must not depend on the order in which parts of the scan arrive."""

    @abc.abstractmethod
    def finish(self, plan: CheckPlan, summary: Summary) -> Iterable[Problem]:
        """Write its figures into `summary`, and return its warnings."""


@dataclass
class Cases:
    """How many samples something happened to, and the first of their indices."""

    count: int = 0
    first: list[int] = field(default_factory=list)

    def add(self, index: int) -> None:
        self.merge(Cases(1, [index]))

    def merge(self, other: "Cases") -> None:
        self.count += other.count
        self.first = sorted([*self.first, *other.first])[:FIRST_INDICES]

    def __str__(self) -> str:
        return f"{counted(self.count, 'sample')} ({listed(self.first, self.count)})"


class CaseCollector(Collector):
    """One that counts samples under names, such as those of fields."""

    def __init__(self) -> None:
        self.cases: defaultdict[str, Cases] = defaultdict(Cases)

    def merge(self, other: Self) -> None:
        for name, cases in other.cases.items():
            self.cases[name].merge(cases)
