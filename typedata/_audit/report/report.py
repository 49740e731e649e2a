"""`Report`: what `check` found."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from typedata._audit.exclude import ExcludeWriter
from typedata._audit.report import page
from typedata._audit.report.bad_samples import BadSamples, Group
from typedata._audit.report.excerpts import Excerpt
from typedata._audit.report.outcome import Outcome, json_lines
from typedata._audit.report.page import Finding
from typedata._audit.report.summary import Summary, TextTable
from typedata._audit.report.warning import DataWarning
from typedata._batch.display.pictures import Picture
from typedata._schema.errors import SampleError
from typedata._schema.text import counted, listed, printable


@dataclass(frozen=True, repr=False)
class Report(Outcome):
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
        warnings: What fits the schema but looks wrong, each with the `indices` of its samples.
        unchecked: What the scan passed over, such as duplicates far into a large dataset.
        interrupted: Whether Ctrl-C ended the scan early.
        excluded: How many samples an exclude file left out. `samples` does not count them.
    """

    __module__ = "typedata"

    dataset: str
    schema: str
    samples: int
    errors: Sequence[SampleError]
    warnings: list[DataWarning]
    interrupted: bool
    unchecked: list[str] = field(compare=False)
    _groups: list[Group] = field(compare=False)
    _summary: Summary = field(compare=False)
    _pictures: dict[int, Picture] = field(compare=False)
    """Some of the bad images, by their positions in the scan."""
    excluded: int = 0
    _writer: ExcludeWriter = field(default_factory=ExcludeWriter, compare=False)

    @property
    def ok(self) -> bool:
        """Whether the scan ran to its end and found samples, and no bad one among them."""
        return not (self.errors or self.interrupted or self._is_incomplete())

    def write_exclude(self, path: str | os.PathLike[str]) -> int:
        """Write the bad samples to an exclude file, for `typed` and `check` to leave out.

        Those that the file lists already stay, and so do those that this check left out.

        Args:
            path: The file to write, or to add to.

        Returns:
            How many samples the file lists now.
        """
        self._writer.require_possible()
        assert isinstance(self.errors, BadSamples)
        return self._writer.write_errors(path, self.errors.with_positions())

    def _is_incomplete(self) -> bool:
        return any(warning.kind in ("incomplete", "empty") for warning in self.warnings)

    def _subject(self) -> str:
        return f"{self.dataset} against {self.schema}"

    def _result(self) -> str:
        bad, total = len(self.errors), counted(self.samples, "sample")
        left_out = f", {self.excluded:,} excluded" if self.excluded else ""
        if bad:
            return f"{bad:,} of {total} {'is' if bad == 1 else 'are'} bad{left_out}"
        if self._is_incomplete():
            return f"errors cannot be ruled out after {total}{left_out}"
        return f"no errors in {total}{left_out}"

    def _errors(self) -> list[Finding]:
        findings = []
        for count, first, example, positions, other_ids in self._groups:
            title = f"error in {counted(count, 'sample')}: {listed(first, count)}"
            drawn = zip(first, map(self._pictures.get, positions), strict=True)
            excerpts = [Excerpt(index, "", picture) for index, picture in drawn if picture]
            text = str(example)
            if other_ids:
                text += "\n" + printable(f"Likewise {listed(other_ids, count - 1)}")
            findings.append(Finding("error", title, text, excerpts))
        return findings

    def _preface(self) -> list[str]:
        return self._summary.preface

    def _notes(self) -> list[str]:
        return [*super()._notes(), *self._summary.notes()]

    def _tables(self) -> list[TextTable]:
        if len(self.errors) == self.samples:  # the figures are of the good ones
            return []
        return self._summary.tables()

    def _figures(self) -> list[str]:
        shown = {position for group in self._groups for position in group.positions}
        others = [picture for position, picture in self._pictures.items() if position not in shown]
        return [
            page.pictures("More bad samples", others),
            page.pictures("Good samples", self._summary.pictures),
            page.charts(self._summary),
        ]

    def _json_lines(self) -> Iterator[str]:
        head = {
            "dataset": self.dataset,
            "schema": self.schema,
            "ok": self.ok,
            "interrupted": self.interrupted,
            "samples": self.samples,
            "excluded": self.excluded,
            "warnings": [each.as_data() for each in self.warnings],
            "unchecked": self.unchecked,
            **self._summary.as_data(),
        }
        return json_lines(head, "errors", map(_as_data, self.errors))


def _as_data(error: SampleError) -> dict[str, object]:
    kind = error.problems[0].kind
    named = {} if error.id is None else {"id": error.id}
    return {
        "index": error.index,
        **named,
        "field": error.field,
        "kind": kind,
        "message": str(error),
    }
