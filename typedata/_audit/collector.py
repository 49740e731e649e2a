"""The one way in which a scan finds a statistic or a warning.

Each task of a scan gets new collectors, which it shows its samples. They travel back from the
worker, are merged, and are then finished. Most need only `add`. A fault that shows in no single
sample needs a `ReadWatcher` or a `Rereader`.
"""

import abc
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any, Generic, NamedTuple, Self

import numpy as np

from typedata._audit.choice import Inferred
from typedata._audit.held_objects import HeldObjects
from typedata._audit.ledger import Key, Ledger
from typedata._audit.reader import Reader
from typedata._audit.report.summary import Summary
from typedata._audit.report.warning import DataWarning
from typedata._check.plan import CheckPlan
from typedata._collate.columns.reader import ColumnReader, Columns
from typedata._collate.screening import Screen
from typedata._schema.adjustments import Adjustments
from typedata._schema.errors import Problem
from typedata._schema.text import FIRST_INDICES, counted, listed

Positions = Sequence[int] | np.ndarray


class Chunk(NamedTuple):
    """Some good samples."""

    reader: ColumnReader
    columns: Columns
    positions: Sequence[int]
    """The samples' positions in the scan."""
    indices: Sequence[Any]
    """The samples' indices in their own datasets."""
    adjustments: Sequence[Adjustments]
    """What the schema changed in each sample. Empty if it changes none."""
    unknown: Mapping[str, int]
    """For each field with an `unknown` class, the names that became that."""
    raw: Sequence[object]
    """The samples as the dataset gave them."""
    inferred: Inferred | None
    """What inference made of the dataset, if nobody has declared its schema."""
    fingerprints: dict[object, np.ndarray]
    """The fingerprints that some collector has found already."""

    @property
    def plan(self) -> CheckPlan:
        return self.reader.plan


class Scan(NamedTuple):
    """What a collector may need to know of the scan, once that has ended."""

    plan: CheckPlan
    source: Reader
    held: HeldObjects
    samples: int
    broke_off: bool
    interrupted: bool
    revisit: Callable[[Callable[[Reader], Any]], Any]
    """Applies a function to the reader, in a worker if the scan had any. `None` if that dies."""

    def index_at(self, position: int) -> Any:
        """The index in its own dataset of the sample at a position in the scan."""
        return self.source.origin(position).index

    def warning(
        self, field: str | None, kind: str, seen: str, hint: str, positions: Positions
    ) -> DataWarning:
        """A warning about the samples at `positions`. Its message ends with the first few."""
        message = f"{seen}, in {self.which(positions)}"
        return self.about(Problem(field, kind, message, hint), positions)

    def which(self, positions: Positions) -> str:
        """The count of some samples and their first indices, as in "2 samples (4, 17)"."""
        distinct = np.unique(np.asarray(positions, np.int64))
        first = list(map(self.index_at, distinct[:FIRST_INDICES].tolist()))
        return f"{counted(len(distinct), 'sample')} ({listed(first, len(distinct))})"

    def about(self, problem: Problem, positions: Positions) -> DataWarning:
        """A warning about the samples at `positions`, whose message names them already."""
        distinct = np.unique(np.asarray(positions, np.int64)).tolist()
        indices = list(map(self.index_at, distinct))
        return replace(DataWarning.of(problem), indices=indices, positions=distinct)


class Collector(abc.ABC):
    """Gathers a statistic or a warning from the samples of a scan.

    It is plain data, keyed by name, that travels between processes. In `check`, it stays small.
    """

    def add(self, chunk: Chunk) -> None:
        """Look at some good samples, as columns."""
        return

    def excuses(self, position: int, problems: Sequence[Problem], inferred: Inferred) -> bool:
        """Whether to make a warning of a sample that only an inferred schema calls bad."""
        return False

    def add_bad(self, reader: ColumnReader, position: int, raw: object) -> None:
        """Look at a bad sample as the dataset gave it, or at the error that reading it raised."""
        return

    @abc.abstractmethod
    def merge(self, other: Self) -> None:
        """Take in what `other` found. The order in which parts arrive must not matter."""

    def finish(self, scan: Scan, summary: Summary) -> Iterable[Problem]:
        """Write its figures into `summary`, and return its warnings."""
        return []

    def blame(self, scan: Scan, summary: Summary) -> Iterable[tuple[Problem, Positions]]:
        """The errors that only the whole dataset shows, each with its samples."""
        return []


class CaseCollector(Collector):
    """A collector that notes samples under keys, such as the names of fields."""

    def __init__(self) -> None:
        super().__init__()
        self.cases: defaultdict[Any, array[int]] = defaultdict(partial(array, "q"))
        """The positions of the samples under each key, at 8 bytes for each."""

    def merge(self, other: Self) -> None:
        for name, cases in other.cases.items():
            self.cases[name] += cases


class LedgerCollector(Collector, Generic[Key]):
    """A collector that notes a few numbers of every sample, and judges them once all are known."""

    def __init__(self) -> None:
        super().__init__()
        self.ledger: Ledger[Key] = Ledger()

    def merge(self, other: Self) -> None:
        self.ledger.merge(other.ledger)


class ProblemCollector(Collector):
    """A collector that words its warnings as it finds them, and keeps each subject's earliest."""

    def __init__(self) -> None:
        super().__init__()
        self.problems: dict[object, tuple[int, Problem]] = {}

    def note(self, position: int, problem: Problem, subject: object = None) -> None:
        subject = subject or (problem.field, problem.message)
        if subject not in self.problems or position < self.problems[subject][0]:
            self.problems[subject] = position, problem

    def merge(self, other: Self) -> None:
        for subject, (position, problem) in other.problems.items():
            self.note(position, problem, subject)

    def finish(self, scan: Scan, summary: Summary) -> Iterable[Problem]:
        return [problem for _, problem in sorted(self.problems.values(), key=lambda each: each[0])]


class ReadWatcher(ProblemCollector):
    """A collector that sees each raw sample just after it is read. Of a table it sees a few."""

    needs_single_samples = False
    """True while each sample must be screened before the next is read."""

    @abc.abstractmethod
    def watching(self, source: Reader, screen: Screen) -> AbstractContextManager[object]:
        """A context for one task's reads. It must leave nothing that cannot be pickled."""

    @abc.abstractmethod
    def note_read(self, position: int, raw: object) -> None: ...


class Rereader(ProblemCollector):
    """A collector that reads some good samples again, once the scan has ended."""

    looks_for: str
    """The faults that only a second read shows."""

    def __init__(self) -> None:
        super().__init__()
        self.left_some = False
        """Whether some good sample was not read again."""

    @abc.abstractmethod
    def reread(
        self, source: Reader, screen: Screen, held: HeldObjects, positions: Sequence[int]
    ) -> int:
        """Read samples again, and return how many of the `positions` were reached."""

    def merge(self, other: Self) -> None:
        super().merge(other)
        self.left_some |= other.left_some

    def finish(self, scan: Scan, summary: Summary) -> Iterable[Problem]:
        if not scan.source.can_go_back:
            summary.unchecked.append(f"{self.looks_for}, since a stream is read only once")
        elif self.left_some:
            summary.unchecked.append(f"{self.looks_for}, except in the samples that we read twice")
        return super().finish(scan, summary)
