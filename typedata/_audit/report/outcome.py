"""What the results of `check` and `compare` have in common: a verdict, findings and a page."""

import abc
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, pairwise
from pathlib import Path

from typedata._audit.report import page
from typedata._audit.report.page import Finding
from typedata._audit.report.summary import TextTable
from typedata._audit.report.warning import DataWarning
from typedata._batch.display import html
from typedata._schema.text import counted, printable


class Outcome(abc.ABC):
    """The base of `Report` and `Comparison`, which prints them and writes their page."""

    warnings: list[DataWarning]
    unchecked: list[str]
    interrupted: bool

    @property
    @abc.abstractmethod
    def ok(self) -> bool: ...

    @abc.abstractmethod
    def _subject(self) -> str:
        """What was looked at."""

    @abc.abstractmethod
    def _result(self) -> str:
        """The errors in a few words."""

    @abc.abstractmethod
    def _errors(self) -> list[Finding]: ...

    @abc.abstractmethod
    def _preface(self) -> list[str]: ...

    @abc.abstractmethod
    def _tables(self) -> list[TextTable]: ...

    @abc.abstractmethod
    def _json_lines(self) -> Iterator[str]: ...

    def _notes(self) -> list[str]:
        return [printable(f"Not checked: {what}") for what in self.unchecked]

    def _figures(self) -> list[str]:
        """The sections of the page between the findings and the tables."""
        return []

    def _parts(self) -> list[tuple[str, "Outcome"]]:
        """The outcomes that this one sums up, each with a title."""
        return []

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._verdict()}>"

    def __str__(self) -> str:
        preface = "\n".join(map(printable, self._preface()))
        findings = ["\n  ".join([each.title, *each.lines()]) for each in self._findings()]
        ending = "\n".join([*self._notes(), self._verdict()])
        return "\n\n".join(filter(None, [*findings, preface, ending]))

    def _verdict(self) -> str:
        result = self._result()
        if self.warnings:
            result += f", {counted(len(self.warnings), 'warning')}"
        if self.interrupted:
            result += " (interrupted before the end)"
        return printable(f"{self._subject()}: {result}")

    def _findings(self) -> list[Finding]:
        warnings = [
            Finding("warning", f"warning: {each.kind}", str(each), each.excerpts)
            for each in self.warnings
        ]
        return self._errors() + warnings

    def _body(self) -> str:
        notes = page.notes(self._preface() + self._notes())
        sections = [page.findings(self._findings()), notes, *self._figures()]
        sections += map(page.table, self._tables())
        level = "error" if not self.ok else "warning" if self.warnings else "ok"
        sections += [part._body() for _, part in self._parts()]
        return page.body(self._verdict(), level, sections)

    def _html(self) -> str:
        return html.page(self._subject(), self._body())

    def _repr_html_(self) -> str:
        return html.framed(self._html())

    def write_html(self, path: str | os.PathLike[str]) -> None:
        """Write it as one page that has no script and fetches nothing. A notebook shows the same.

        Args:
            path: The file to write.
        """
        Path(path).write_text(self._html(), encoding="utf-8")


def json_lines(head: Mapping[str, object], name: str, entries: Iterable[object]) -> Iterator[str]:
    """One JSON object, with a line for each entry, so that it is never in memory at once."""
    yield "{"
    yield from (
        f"  {json.dumps(key)}: {json.dumps(value, default=repr)}," for key, value in head.items()
    )
    yield f"  {json.dumps(name)}: ["
    lines = (f"    {json.dumps(entry, default=repr)}" for entry in entries)
    for line, following in pairwise(chain(lines, [None])):
        yield f"{line}{',' if following else ''}"
    yield "  ]\n}"
