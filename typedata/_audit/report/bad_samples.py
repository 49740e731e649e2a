"""Every bad sample of a scan, kept in a temporary SQLite file so that memory stays flat."""

import itertools
import pickle
import re
import sqlite3
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, overload

from typedata._check.diagnosis.state import without_numbers
from typedata._schema.errors import IdValue, Problem, SampleError, SampleId, sample_error
from typedata._schema.text import FIRST_INDICES

LISTED_GROUPS = 50

_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE problems (part TEXT, position INTEGER, likeness TEXT, fault BLOB);
CREATE INDEX in_order ON problems (part, position);
CREATE INDEX alike ON problems (likeness, part, position);
CREATE TABLE sizes (dim TEXT, size BLOB, count INTEGER, part TEXT, positions BLOB);
"""


class Fault(NamedTuple):
    """One problem of one sample. Unlike an exception, it holds on to no frames or data."""

    position: int
    sample: SampleId
    verdict: str
    problem: Problem
    named: IdValue | None = None


def faults_of(position: int, sample: SampleId, error: SampleError) -> list[Fault]:
    if error._sample.remark.startswith("["):  # one of an item's samples
        sample = error._sample
    return [
        Fault(position, sample, error._verdict, problem, error._id) for problem in error.problems
    ]


class Group(NamedTuple):
    """The samples that have one kind of problem in one field."""

    samples: int
    first: list[Any]
    """The indices of the first few."""
    example: SampleError
    positions: list[int]
    """Where those few lie in the scan."""
    other_ids: list[IdValue]
    """The ids of those few but the example, as far as they have any."""


class BadSamples(Sequence[SampleError]):
    """A `SampleError` for each bad sample, in the dataset's order. Each is made when it is read."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)  # "" is a file that deletes itself
        weakref.finalize(self, self._db.close)
        self._db.executescript(_TABLES)
        self._length: int | None = None
        self._hints: dict[str, tuple[str, str]] = {}

    def add(self, part: str, faults: Iterable[Fault]) -> None:
        """Store faults. `part` names a worker's or rank's part of a stream that splits itself."""
        self._length = None
        rows = []
        for position, (name, index, remark), verdict, problem, named in faults:
            fault = pickle.dumps(((name, index, remark + part), verdict, named, problem))
            rows.append((part, position, _likeness(problem), fault))
        self._db.executemany("INSERT INTO problems VALUES (?, ?, ?, ?)", rows)

    def replace_hint(self, field: str, old: str, new: str) -> None:
        """Change the hint of a field's problems, once the whole dataset has shown a better one."""
        self._hints[field] = old, new

    def _error(self, rows: Iterable[Any]) -> SampleError:
        faults = [pickle.loads(row[0]) for row in rows]
        origin, verdict, named, _ = faults[0]
        problems = [problem for *_, problem in faults]
        for at, problem in enumerate(problems):
            if change := self._hints.get(without_numbers(problem.field or "")):
                problems[at] = replace(problem, hint=problem.hint.replace(*change))
        return sample_error(SampleId(*origin), verdict, problems, named)

    def has(self, position: int) -> bool:
        query = "SELECT 1 FROM problems WHERE part = '' AND position = ?"
        return self._db.execute(query, (position,)).fetchone() is not None

    def add_sizes(
        self, part: str, sizes: dict[tuple[str, Any], list[int]], ids: dict[int, IdValue]
    ) -> None:
        """Store which samples give a dim which size. The odd ones are known only at the end."""
        rows = (
            (dim, pickle.dumps(size), len(positions), part, _with_ids(positions, ids))
            for (dim, size), positions in sizes.items()
        )
        self._db.executemany("INSERT INTO sizes VALUES (?, ?, ?, ?, ?)", rows)

    def odd_sizes(self, dim: str) -> Iterator[tuple[str, dict[int, IdValue | None], Any, Any]]:
        """The part, the ids by position, their size and the usual size, where these two differ."""
        usual = self._db.execute(
            "SELECT size FROM sizes WHERE dim = ? GROUP BY size "
            "ORDER BY sum(count) DESC, min(rowid) LIMIT 1",
            (dim,),
        ).fetchone()
        if usual is None:
            return
        query = "SELECT part, positions, size FROM sizes WHERE dim = ? AND size != ?"
        for part, *pickled in self._db.execute(query, (dim, *usual)):
            (positions, name, ids), size, expected = map(pickle.loads, (*pickled, *usual))
            named = (None if each is None else IdValue(name, each) for each in ids)
            yield part, dict(itertools.zip_longest(positions, named)), size, expected

    def groups(self) -> list[Group]:
        """The largest groups of like problems."""
        largest = self._db.execute(
            "SELECT likeness, count(*) "
            "FROM (SELECT DISTINCT likeness, part, position FROM problems) "
            "GROUP BY likeness ORDER BY count(*) DESC, min(position) LIMIT ?",
            (LISTED_GROUPS,),
        )
        first = (
            "SELECT fault, position FROM problems WHERE likeness = ? "
            "GROUP BY part, position ORDER BY part, position LIMIT ?"
        )
        groups = []
        for likeness, count in largest.fetchall():
            rows = self._db.execute(first, (likeness, FIRST_INDICES)).fetchall()
            errors, positions = [self._error([row]) for row in rows], [row[1] for row in rows]
            indices, ids = [each.index for each in errors], [each._id for each in errors[1:]]
            groups.append(Group(count, indices, errors[0], positions, list(filter(None, ids))))
        return groups

    def __len__(self) -> int:
        if self._length is None:
            query = "SELECT count(*) FROM (SELECT DISTINCT part, position FROM problems)"
            self._length = self._db.execute(query).fetchone()[0]
        return self._length or 0

    def __iter__(self) -> Iterator[SampleError]:
        return self._from("", 0)

    def with_positions(self) -> Iterator[tuple[int, SampleError]]:
        """Each error, after its position in the scan."""
        query = "SELECT DISTINCT part, position FROM problems ORDER BY 1, 2"
        return zip((position for _, position in self._db.execute(query)), self, strict=True)

    def _from(self, part: str, position: int) -> Iterator[SampleError]:
        rows = self._db.execute(
            "SELECT fault, part, position FROM problems WHERE (part, position) >= (?, ?) "
            "ORDER BY part, position, rowid",
            (part, position),
        )
        for _, of_one_sample in itertools.groupby(rows, key=lambda row: row[1:]):
            yield self._error(of_one_sample)

    @overload
    def __getitem__(self, index: int) -> SampleError: ...
    @overload
    def __getitem__(self, index: slice) -> list[SampleError]: ...
    def __getitem__(self, index: int | slice) -> SampleError | list[SampleError]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[number] for number in chosen]
        query = "SELECT DISTINCT part, position FROM problems ORDER BY 1, 2 LIMIT 1 OFFSET ?"
        return next(self._from(*self._db.execute(query, (chosen,)).fetchone()))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sequence):
            return NotImplemented
        pairs = zip(self, other, strict=True)
        return len(self) == len(other) and all(str(ours) == str(theirs) for ours, theirs in pairs)

    def __repr__(self) -> str:
        return f"<{len(self):,} bad samples>"

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def _with_ids(positions: list[int], ids: dict[int, IdValue]) -> bytes:
    """Some positions, the name of the id field, and their ids if there are any, in one blob."""
    if not ids:
        return pickle.dumps((positions, "", []))
    values = [named and named.value for named in map(ids.get, positions)]
    return pickle.dumps((positions, next(iter(ids.values())).field, values))


def _likeness(problem: Problem) -> str:
    """A key that is equal for problems with one field, kind and fix.

    A grey image is not like a transposed one.
    """
    field = without_numbers(problem.field or "")
    return ascii((field, problem.kind, re.sub(r"\d+", "", problem.hint)))
