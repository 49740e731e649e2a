"""`Report`: what `check` found."""

import json
import os
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from typedata._audit import page
from typedata._audit.errorlog import Group
from typedata._audit.pictures import Picture
from typedata._audit.summary import Summary
from typedata._errors import Problem, SampleError
from typedata._text import counted, listed, printable


@dataclass(frozen=True, repr=False)
class Report:
    """The outcome of `check`. `print` gives the findings, with like errors grouped.

    ```python
    report = check(dataset, workers=4)
    bad = {error.index for error in report.errors}
    ```

    Attributes:
        dataset: The dataset's name.
        schema: The schema's name.
        samples: How many were read.
        errors: A `SampleError` for each bad sample, in order, read from a temporary file on demand.
        warnings: Doubts about the dataset as a whole. They do not change `ok`.
        interrupted: Whether Ctrl-C ended the scan early.
    """

    __module__ = "typedata"

    dataset: str
    schema: str
    samples: int
    errors: Sequence[SampleError]
    warnings: list[Problem]
    interrupted: bool
    _groups: list[Group] = field(compare=False)
    _summary: Summary = field(compare=False)
    _pictures: list[Picture] = field(compare=False)

    @property
    def ok(self) -> bool:
        """Whether the scan ran to its end and found no bad sample."""
        return not self.errors and not self.interrupted

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"<Report: {self._verdict()}>"

    def __str__(self) -> str:
        findings = [
            f"{title}\n{textwrap.indent(text, '  ')}" for _, title, text in self._findings()
        ]
        return "\n\n".join([*findings, self._verdict()])

    def _verdict(self) -> str:
        bad, total = len(self.errors), counted(self.samples, "sample")
        outcome = f"no errors in {total}"
        if bad:
            outcome = f"{bad:,} of {total} {'is' if bad == 1 else 'are'} bad"
        if self.warnings:
            outcome += f", {counted(len(self.warnings), 'warning')}"
        if self.interrupted:
            outcome += " (interrupted before the end)"
        return printable(f"{self.dataset} against {self.schema}: {outcome}")

    def _findings(self) -> list[tuple[str, str, str]]:
        """The level, title and text of each group of errors and each warning."""
        errors = [
            ("error", f"error in {counted(count, 'sample')}: {listed(first, count)}", str(example))
            for count, first, example in self._groups
        ]
        return errors + [("warning", f"warning: {each.kind}", str(each)) for each in self.warnings]

    def write_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page: findings, bad images, histograms and tables.

        Args:
            path: The file to write.
        """
        html = page.render(
            printable(self.dataset),
            self._verdict(),
            self.ok,
            self._findings(),
            self._pictures,
            self._summary,
        )
        Path(path).write_text(html, encoding="utf-8")

    def _json_lines(self) -> Iterator[str]:
        """One JSON object, with a line for each error, so that it is never in memory at once."""
        head = {
            "dataset": self.dataset,
            "schema": self.schema,
            "ok": self.ok,
            "interrupted": self.interrupted,
            "samples": self.samples,
            "warnings": [{**vars(each)} for each in self.warnings],
            **self._summary.as_data(),
        }
        yield "{"
        yield from (f"  {json.dumps(key)}: {json.dumps(value)}," for key, value in head.items())
        yield '  "errors": ['
        last = len(self.errors) - 1
        for number, error in enumerate(self.errors):
            entry = {
                "index": error.index,
                "field": error.field,
                "kind": error.problems[0].kind,
                "message": str(error),
            }
            yield f"    {json.dumps(entry)}{',' if number < last else ''}"
        yield "  ]\n}"
