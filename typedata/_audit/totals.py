"""From the findings of many tasks to one `Report`."""

import random
from collections.abc import Callable, Iterable

from typedata._audit.collector import Scan
from typedata._audit.errorlog import ErrorLog, Fault
from typedata._audit.pictures import Picture
from typedata._audit.report import Report
from typedata._audit.rereading import REREAD_SAMPLES
from typedata._audit.scanner import PICTURES, Findings, Scanner
from typedata._audit.substitutes import SUBSTITUTE
from typedata._audit.summary import Summary
from typedata._collate.conflicts import disagreement
from typedata._errors import Problem

_BROKE_OFF = Problem(
    None,
    "incomplete",
    "the stream broke off at a bad sample, so those after it were not read",
    "Decode in typed(stream, schema, transform=...), where a bad sample ends nothing.",
)
_SHORT_PASS = Problem(
    None,
    "incomplete",
    "the stream gave fewer samples than it did when its schema was inferred",
    "If it goes on where it left off, its first samples were not checked. Name a schema.",
)
_EMPTY = Problem(None, "empty", "the dataset has no samples", "Is its path or filter right?")


Progress = Callable[[int, int], object]
"""Told the counts of samples and of bad ones so far."""


def _subject(warning: Problem) -> tuple[str | None, str]:
    """Warnings with one subject are one finding. The first substitute stands for all."""
    if warning.kind == SUBSTITUTE:
        return None, warning.kind
    return warning.field, warning.message


class Totals:
    """The findings of all tasks so far."""

    def __init__(self, scanner: Scanner, progress: Progress | None) -> None:
        self.source, self.progress = scanner.source, progress
        self.plan, self.layout = scanner.checker.plan, scanner.checker.layout
        self.inferred = scanner.inferred
        self.collectors = scanner.new_collectors()
        self.errors = ErrorLog()
        self.warnings = {_subject(each): each for each in scanner.held.warnings}
        self.unchecked: list[str] = []
        self.pictures: list[tuple[int, Picture]] = []
        self.samples = self.bad = 0
        self.interrupted = False

    def absorb(self, findings: Iterable[Findings]) -> None:
        for found in findings:
            self.samples += found.samples
            self.bad += len({fault.position for fault in found.faults})
            self.errors.add(found.part, found.faults)
            self.errors.add_sizes(found.part, found.sizes)
            for ours, theirs in zip(self.collectors, found.collectors, strict=False):
                ours.merge(theirs)
            self.pictures = sorted(self.pictures + found.pictures, key=lambda p: p[0])[:PICTURES]
            self.unchecked += found.unchecked
            if found.broke_off:
                found.warnings.append(_BROKE_OFF)
            for warning in found.warnings:
                self.warnings.setdefault(_subject(warning), warning)
            if self.progress is not None:
                self.progress(self.samples, self.bad)
            if found.interrupted:
                self.interrupted = True
                return

    def good_positions(self, extent: int) -> list[int]:
        """Some, from all over the dataset."""
        drawn = random.Random(0).sample(range(extent), min(extent, REREAD_SAMPLES))
        return [position for position in drawn if not self.errors.has(position)]

    def warn_of_short_pass(self) -> None:
        self.warnings[_subject(_SHORT_PASS)] = _SHORT_PASS

    def _blame_odd_sizes(self) -> None:
        """Samples that are sound alone, but would not stack with most of the others."""
        verdict = f"does not match {self.layout.name}"
        for dim in self.layout.dims.values():
            for part, positions, size, usual in self.errors.odd_sizes(dim.name):
                problem = disagreement(self.layout, dim, size, usual)
                faults = (
                    Fault(p, self.source.origin(p), verdict, problem)
                    for p in dict.fromkeys(positions)
                )
                self.errors.add(part, faults)

    def report(self, summary: Summary) -> Report:
        self._blame_odd_sizes()
        warnings = list(self.warnings.values())
        scan = Scan(
            self.plan, self.source.given, self.samples, lambda at: self.source.origin(at)[1]
        )
        for collector in self.collectors:
            warnings += collector.finish(scan, summary)
        if self.inferred is not None:
            warnings = list(map(self.inferred.marked_warning, warnings))
            summary.unchecked += self.inferred.unchecked()
            summary.inferred, summary.preface = self.inferred.text, self.inferred.notes()
        if not self.samples and not self.interrupted:
            warnings.append(_EMPTY)
        return Report(
            self.source.name,
            self.layout.name,
            self.samples,
            self.errors,
            warnings,
            self.interrupted,
            self.unchecked + summary.unchecked,
            self.errors.groups(),
            summary,
            [picture for _, picture in self.pictures],
        )
