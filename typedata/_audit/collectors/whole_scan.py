"""Warnings that need no sample: they follow from the dataset object, or from how the scan ended."""

from collections.abc import Iterator

import numpy as np

from typedata._audit.collector import ProblemCollector, Scan
from typedata._audit.report.summary import Summary
from typedata._datasets.sources.composed import nested_datasets
from typedata._datasets.wrapped_table import WrappedLayout
from typedata._schema.errors import Problem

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


class IncompleteScan(ProblemCollector):
    """Warns of a scan that has not seen all samples, or has seen none."""

    def __init__(self, samples_before: int = 0) -> None:
        """Note `samples_before`, the count that inference has read of the same dataset."""
        super().__init__()
        self.samples_before = samples_before

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        if scan.broke_off:
            yield _BROKE_OFF
        if scan.samples < self.samples_before and not scan.interrupted:
            yield _SHORT_PASS
        elif not scan.samples and not scan.interrupted:
            yield _EMPTY


class LayoutDoubts(ProblemCollector):
    """Warns of what a layout found on disk and put in no sample, or may have paired wrongly."""

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        for dataset in nested_datasets(scan.source.dataset):
            if isinstance(dataset, WrappedLayout):
                yield from dataset._media.warnings


class OpenFiles(ProblemCollector):
    """Warns of the first file that the dataset has opened before any worker starts."""

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        for path, kind in list(scan.held.open_files.items())[:1]:
            harm = (
                "Forked workers share its position and state, and spawned ones cannot be sent it."
            )
            if issubclass(kind, np.memmap):
                harm = "A spawned worker is sent a copy of all its data."
            message = f"{path} is an open {kind.__name__}, held before the workers start"
            hint = f"{harm}\nKeep the path, and open it in each worker, on the first read."
            yield Problem(None, "open file", message, hint)
