"""One statistic or warning of the audit. It is added to in workers, merged, and then finished."""

import abc
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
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


class Scan(NamedTuple):
    """What a collector may need to know of the scan, once that has ended."""

    plan: CheckPlan
    dataset: object
    samples: int
    index_at: Callable[[int], Any]
    """From a position in the scan to the sample's index in its own dataset."""


class Collector(abc.ABC):
    """Plain data, keyed by name, that travels between processes. In `check`, it stays small."""

    @abc.abstractmethod
    def add(self, chunk: Chunk) -> None: ...

    @abc.abstractmethod
    def merge(self, other: Self) -> None:
        """The result must not depend on the order in which parts of the scan arrive."""

    def finish(self, scan: Scan, summary: Summary) -> Iterable[Problem]:
        """Write its figures into `summary`, and return its warnings."""
        return []


@dataclass
class Cases:
    """How many samples something happened to, and the first of their indices."""

    count: int = 0
    first: list[Any] = field(default_factory=list)

    def add(self, index: object) -> None:
        self.add_all([index])

    def add_all(self, indices: list[Any]) -> None:
        self.merge(Cases(len(indices), indices))

    def merge(self, other: "Cases") -> None:
        self.count += other.count
        self.first = sorted([*self.first, *other.first], key=_in_order)[:FIRST_INDICES]

    def __str__(self) -> str:
        return f"{counted(self.count, 'sample')} ({listed(self.first, self.count)})"


def _in_order(index: object) -> tuple[int, str]:
    """A sampler's keys need not be comparable."""
    if isinstance(index, int):
        return index, ""
    return -1, repr(index)


class CaseCollector(Collector):
    """One that counts samples under names, such as those of fields."""

    def __init__(self) -> None:
        self.cases: defaultdict[str, Cases] = defaultdict(Cases)

    def merge(self, other: Self) -> None:
        for name, cases in other.cases.items():
            self.cases[name].merge(cases)
