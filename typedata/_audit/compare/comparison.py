"""`Comparison`: what `compare` found."""

import dataclasses
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from typedata._audit.compare.shifts import Gap
from typedata._audit.exclude import ExcludeWriter
from typedata._audit.report.outcome import Outcome, json_lines
from typedata._audit.report.page import Finding
from typedata._audit.report.summary import TextTable
from typedata._audit.report.warning import DataWarning
from typedata._schema.text import FIRST_INDICES, brief, counted, first_few, listed, printable

HIDING = {"bad samples", "incomplete", "field in one split", "types differ", "ids differ", "random"}
"""The kinds of warning after which a copy may have gone unseen."""


@dataclass(frozen=True, slots=True)
class Leak:
    """A sample, or a value of a key, that both splits hold.

    Attributes:
        field: The key, or `None` for a whole sample.
        a: The indices in the first split that have it.
        b: The indices in the second split that have it.
        a_ids: The id of each of `a`. Empty if the schema has no field with `id=True`.
        b_ids: The id of each of `b`.
    """

    field: str | None
    a: list[int]
    b: list[int]
    a_ids: list[str | int | None] = dataclasses.field(default_factory=list, compare=False)
    b_ids: list[str | int | None] = dataclasses.field(default_factory=list, compare=False)

    def __str__(self) -> str:
        return f"{_named('A', self.a, self.a_ids)} and {_named('B', self.b, self.b_ids)}"

    def _as_data(self) -> dict[str, object]:
        ids = {"a_ids": self.a_ids, "b_ids": self.b_ids} if self.a_ids else {}
        return {"field": self.field, "a": self.a, "b": self.b, **ids}


def _named(letter: str, indices: list[int], ids: list[str | int | None]) -> str:
    named = f"{letter}[{first_few(indices)}]"
    if ids:
        named += printable(f" ({listed(list(map(brief, ids[:FIRST_INDICES])), len(ids))})")
    return named


@dataclass(frozen=True, repr=False)
class Comparison(Outcome):
    """The outcome of `compare`. `print` gives the findings.

    Attributes:
        a: The name of the first split, which findings call A.
        b: The name of the second split, which findings call B.
        schema: The schema's name.
        samples: How many were read of each.
        leaks: Every leak: first the whole samples, and then each key's values.
        warnings: The ways in which the splits differ, and whatever may hide a leak.
        unchecked: What was not sought, such as copies that were cropped.
        interrupted: Whether Ctrl-C ended a scan early.
    """

    a: str
    b: str
    schema: str
    samples: tuple[int, int]
    leaks: list[Leak]
    warnings: list[DataWarning]
    interrupted: bool
    unchecked: list[str] = field(compare=False)
    _gaps: list[Gap] = field(compare=False)
    _on_schema: list[str] = field(compare=False)
    _writer: ExcludeWriter = field(default_factory=ExcludeWriter, compare=False)

    @property
    def ok(self) -> bool:
        """Whether all of both splits was compared, and nothing leaks."""
        return not (self.leaks or self.interrupted or self._may_hide_leaks())

    def write_exclude(self, path: str | os.PathLike[str]) -> int:
        """Write B's leaked samples to an exclude file, for `typed` to leave out of that split.

        Those that the file lists already stay.

        Args:
            path: The file to write, or to add to.

        Returns:
            How many samples the file lists now.
        """
        reasons: dict[int, str] = {}
        for leak in reversed(self.leaks):  # so that a sample's first leak gives its reason
            what = "the same sample" if leak.field is None else f"the same {leak.field}"
            reasons |= dict.fromkeys(leak.b, printable(f"leak: {what} as {self.a}[{leak.a[0]}]"))
        return self._writer.write_good(path, reasons)

    def _may_hide_leaks(self) -> bool:
        return any(warning.kind in HIDING for warning in self.warnings)

    def _subject(self) -> str:
        sizes = [counted(count, "sample") for count in self.samples]
        return f"A ({self.a}, {sizes[0]}) and B ({self.b}, {sizes[1]})"

    def _result(self) -> str:
        if self.leaks:
            return counted(len(self.leaks), "leak")
        if self._may_hide_leaks():
            return "leaks cannot be ruled out"
        return "no leaks"

    def _errors(self) -> list[Finding]:
        found = []
        for name, group in groupby(self.leaks, lambda leak: leak.field):
            leaks = list(group)
            what = counted(len(leaks), "sample")
            if name is not None:
                what = f"{counted(len(leaks), 'value')} of {printable(name)}"
            lines = list(map(str, leaks[:FIRST_INDICES]))
            if len(leaks) > FIRST_INDICES:
                lines.append("...")
            touched = len({index for leak in leaks for index in leak.b})
            lines.append(f"This touches {touched:,} of B's {counted(self.samples[1], 'sample')}.")
            found.append(Finding("error", f"leak: both splits hold {what}", "\n".join(lines)))
        return found

    def _preface(self) -> list[str]:
        return self._on_schema

    def _tables(self) -> list[TextTable]:
        rows = [
            [printable(g.subject.name), g.subject.kind, f"{g.distance:.2f}"] for g in self._gaps
        ]
        if not rows:
            return []
        return [
            TextTable("Distances, from 0 (alike) to 1", ["field or dim", "of", "distance"], rows)
        ]

    def _json_lines(self) -> Iterator[str]:
        names = ("a", "b", "schema", "ok", "interrupted", "samples", "unchecked")
        head = {name: getattr(self, name) for name in names}
        head["warnings"] = [each.as_data() for each in self.warnings]
        head["distances"] = [{**g.subject._asdict(), "distance": g.distance} for g in self._gaps]
        leaks = map(Leak._as_data, self.leaks)
        return json_lines(head, "leaks", leaks)
