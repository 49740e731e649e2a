"""Merging the results of many tasks into one `Report`."""

import random
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import islice

from typedata._audit import parallel
from typedata._audit.collector import Scan
from typedata._audit.ranking import ranked
from typedata._audit.report.bad_samples import BadSamples, Fault
from typedata._audit.report.excerpts import excerpts_of
from typedata._audit.report.report import Report
from typedata._audit.report.summary import Summary
from typedata._audit.report.warning import DataWarning
from typedata._audit.scanner import PICTURES, REREAD_SAMPLES, Scanner, ScanResult
from typedata._batch.display.pictures import Picture
from typedata._check.rules.classes import FROM_ONE_OR_GAPS, HAS_ZERO
from typedata._collate.conflicts import disagreement

Progress = Callable[[int, int], object]
"""A callback that is told the counts of samples and of bad ones so far."""
SHOWN_SAMPLES, SHOWN_WARNINGS = 4, 12
"""How many samples of a warning a report shows, and for how many warnings."""


class Totals:
    """The merged results of all tasks so far."""

    def __init__(self, scanner: Scanner, progress: Progress | None, workers: int = 0) -> None:
        self.revisit = partial(parallel.revisit, scanner, workers)
        self.source, self.progress = scanner.source, progress
        self.plan, self.layout = scanner.checker.plan, scanner.checker.layout
        self.inferred, self.held = scanner.inferred, scanner.held
        self.collectors = scanner.new_collectors()
        self.errors = BadSamples()
        self.pictures: list[tuple[int, Picture]] = []
        self.samples = self.bad = 0
        self.interrupted = self.broke_off = False

    def merge(self, results: Iterable[ScanResult]) -> None:
        for result in results:
            self.samples += result.samples
            self.bad += len({fault.position for fault in result.faults})
            self.errors.add(result.part, result.faults)
            self.errors.add_sizes(result.part, result.sizes, result.ids)
            for ours, theirs in zip(self.collectors, result.collectors, strict=False):
                ours.merge(theirs)
            self.pictures = sorted(self.pictures + result.pictures, key=lambda p: p[0])[:PICTURES]
            self.broke_off |= result.broke_off
            if self.progress is not None:
                self.progress(self.samples, self.bad)
            if result.interrupted:
                self.interrupted = True
                return

    def good_positions(self, extent: int) -> list[int]:
        """The positions of some good samples, from all over the dataset."""
        drawn = random.Random(0).sample(range(extent), min(extent, REREAD_SAMPLES))
        return [position for position in drawn if not self.errors.has(position)]

    def _blame_odd_sizes(self) -> None:
        """Add an error for each sample that is valid alone, but would not stack with most."""
        verdict = f"does not match {self.layout.name}"
        for dim in self.layout.dims.values():
            for part, positions, size, usual in self.errors.odd_sizes(dim.name):
                problem = disagreement(self.layout, dim, size, usual)
                faults = (
                    Fault(p, self.source.origin(p), verdict, problem, named)
                    for p, named in positions.items()
                )
                self.errors.add(part, faults)

    def _scan(self) -> Scan:
        ending = self.broke_off, self.interrupted
        return Scan(self.plan, self.source, self.held, self.samples, *ending, self.revisit)

    def _blame_by_collectors(self, summary: Summary) -> None:
        for collector in self.collectors:
            for problem, positions in collector.blame(self._scan(), summary):
                origins = zip(positions, map(self.source.origin, positions), strict=True)
                self.errors.add(
                    "", (Fault(*each, "cannot be batched", problem) for each in origins)
                )

    def with_excerpts(self, warnings: list[DataWarning]) -> list[DataWarning]:
        """The warnings, each with its first samples, which are read again for that."""
        shown = [each.positions[:SHOWN_SAMPLES] for each in warnings[:SHOWN_WARNINGS]]
        wanted = [
            (at, each.field) for each, own in zip(warnings, shown, strict=False) for at in own
        ]
        if not wanted or not self.source.can_go_back or self.interrupted:
            return warnings
        schema = self.layout.root.factory
        excerpts = iter(self.revisit(partial(excerpts_of, schema=schema, wanted=wanted)) or ())
        illustrated = [
            replace(warning, excerpts=list(filter(None, islice(excerpts, len(own)))))
            for warning, own in zip(warnings, shown, strict=False)
        ]
        return illustrated + warnings[SHOWN_WARNINGS:]

    def warnings(self, summary: Summary) -> list[DataWarning]:
        """Finish the collectors, which also write their figures into `summary`."""
        scan = self._scan()
        found = (each for collector in self.collectors for each in collector.finish(scan, summary))
        return list(map(DataWarning.of, found))

    def report(self, summary: Summary) -> Report:
        self._blame_odd_sizes()
        self._blame_by_collectors(summary)
        warnings = ranked(self.warnings(summary), self.layout, self.errors.has)
        for name, figures in summary.fields.items():
            if "classes" in figures and figures.get("min") == 0:
                self.errors.replace_hint(name, FROM_ONE_OR_GAPS, HAS_ZERO)
        if self.inferred is not None:
            warnings = list(map(self.inferred.marked_warning, warnings))
            summary.unchecked += self.inferred.unchecked()
            summary.inferred, summary.preface = self.inferred.text, self.inferred.notes()
        return Report(
            self.source.name,
            self.layout.name,
            self.samples,
            self.errors,
            self.with_excerpts(warnings),
            self.interrupted,
            summary.unchecked,
            self.errors.groups(),
            summary,
            dict(self.pictures),
        )
