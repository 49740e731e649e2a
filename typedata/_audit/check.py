"""`check`: read a whole dataset, and name every bad sample."""

import os
import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from typing import Any

from typedata._audit import parallel
from typedata._audit.collectors import new_collectors
from typedata._audit.errorlog import ErrorLog, Fault
from typedata._audit.pictures import Picture
from typedata._audit.probes import REREAD_SAMPLES
from typedata._audit.report import Report
from typedata._audit.scanner import PICTURES, Findings, Scanner
from typedata._audit.source import Indexed, Source, source_of
from typedata._audit.substitutes import SUBSTITUTE
from typedata._audit.summary import Summary
from typedata._collate.conflicts import disagreement
from typedata._errors import Problem, TypedataError
from typedata._files.load import find_schema
from typedata._frames import user_frames
from typedata._loader import ranks
from typedata._sources.composed import typed_parts

_BROKE_OFF = Problem(
    None,
    "incomplete",
    "the stream broke off at a bad sample, so those after it were not read",
    "Decode in typed(stream, schema, transform=...), where a bad sample ends nothing.",
)
_EMPTY = Problem(None, "empty", "the dataset has no samples", "Is its path or filter right?")


def check(
    dataset: Any,
    workers: int = 0,
    *,
    schema: type | str | os.PathLike[str] | None = None,
    limit: int | None = None,
    batch_size: int = 32,
    distributed: bool = False,
    progress: Callable[[int, int], Any] | None = None,
) -> Report:
    """Read every sample of a dataset or stream, and report all that is wrong.

    ```python
    report = check(Pascal(), workers=4)
    assert report.ok, report
    ```

    `schema`, a class or a file, is for an untyped dataset, or stands in for a typed one's own.
    `limit` stops after so many samples, and `batch_size` is the one that padding is estimated for.
    With `workers`, a sample that crashes its process is named too. With `distributed`, all ranks
    must call this: they share the scan, and each gets the whole report. `progress` is told the
    counts of samples and of bad ones so far. Ctrl-C returns what was found until then.
    """
    if isinstance(workers, type | str | os.PathLike):
        raise TypedataError(
            f"workers is a number, not {workers!r}. Pass a schema as check(dataset, schema=...)."
        )
    if workers < 0 or batch_size < 1 or (limit is not None and limit < 1):
        raise TypedataError("workers is at least 0, and limit and batch_size are at least 1.")
    source = source_of(dataset)
    if schema is None:
        schema = _own_schema(source.given, source.name)
    scanner = Scanner(source, find_schema(schema, next(user_frames()).f_globals.get("__name__")))
    place = ranks.place() if distributed else ranks.ALONE
    if not isinstance(source, Indexed) and source.dataset.splits_workers is None:
        workers = min(workers, 1)  # one worker gets the whole stream, whoever splits it
    audit = _Audit(scanner, progress)
    with ExitStack() as stack:
        pool = [
            stack.enter_context(closing(parallel.ScanWorker(scanner, n, workers)))
            for n in range(workers)
        ]
        try:
            found = _scan(scanner, pool, place, limit)
            audit.absorb(parallel.of_all_ranks(found) if place[1] > 1 else found)
            if isinstance(source, Indexed) and not audit.interrupted:
                # Last, since reading again harms a dataset that edits its cache.
                reader = pool[0] if pool else scanner
                audit.absorb([reader.reread(audit.good_positions(limit))])
        except KeyboardInterrupt:
            audit.interrupted = True
    return audit.report(batch_size)


def _own_schema(dataset: Any, name: str) -> Any:
    schemas = list(dict.fromkeys(part._typedata_schema for part in typed_parts(dataset)))
    if not schemas:
        raise TypedataError(
            f"{name} has no schema. Name a schema file (--schema, or schema= in Python). "
            "`typedata infer` writes one from the data."
        )
    if len(schemas) > 1:
        names = " and ".join(schema.__name__ for schema in schemas)
        raise TypedataError(f"The parts of {name} have the schemas {names}. Check them one by one.")
    return schemas[0]


def _scan(
    scanner: Scanner, pool: list[parallel.ScanWorker], place: ranks.Share, limit: int | None
) -> Iterator[Findings]:
    """This rank's findings."""
    source = scanner.source
    rank, world = place if isinstance(source, Indexed) else source.dataset._share_of_ranks(place)
    owners = [f"rank {place[0]}"] if world != place[1] else []
    positions = range(_extent(source, limit))[rank::world]
    if not pool:
        return _of_part(parallel.scan_here(scanner, positions), owners)
    if isinstance(source, Indexed):
        backlog = parallel.Backlog(positions)
        return parallel.in_turn([worker.scan(backlog) for worker in pool])
    scans = []
    for worker in pool:
        if source.dataset.splits_workers and len(pool) > 1:
            share = positions[: len(positions[worker.number :: len(pool)])]
            scans.append(
                _of_part(worker.scan(parallel.Backlog(share)), [f"worker {worker.number}", *owners])
            )
        else:
            share = positions[worker.number :: len(pool)]
            scans.append(_of_part(worker.scan(parallel.Backlog(share)), owners))
    return parallel.in_turn(scans)


def _extent(source: Source, limit: int | None) -> int:
    return min(source.size, limit or source.size)


def _of_part(scan: Iterator[Findings], owners: list[str]) -> Iterator[Findings]:
    for found in scan:
        found.part = f" (in the part of {', '.join(owners)})" if owners else ""
        yield found


def _subject(warning: Problem) -> tuple[str | None, str]:
    """Warnings with one subject are one finding. The first substitute stands for all."""
    if warning.kind == SUBSTITUTE:
        return None, warning.kind
    return warning.field, warning.message


class _Audit:
    """The findings of all tasks so far."""

    def __init__(self, scanner: Scanner, progress: Callable[[int, int], Any] | None) -> None:
        self.source, self.layout, self.progress = scanner.source, scanner.checker.layout, progress
        self.plan = scanner.checker.plan
        self.collectors, self.errors = new_collectors(), ErrorLog()
        self.warnings = {_subject(each): each for each in scanner.holdings.warnings}
        self.pictures: list[tuple[int, Picture]] = []
        self.samples = self.bad = 0
        self.interrupted = False

    def absorb(self, findings: Iterable[Findings]) -> None:
        for found in findings:
            self.samples += found.samples
            self.bad += len({fault.position for fault in found.faults})
            self.errors.add(found.part, found.faults)
            self.errors.add_sizes(found.part, found.sizes)
            for ours, theirs in zip(self.collectors, found.collectors, strict=True):
                ours.merge(theirs)
            self.pictures = sorted(self.pictures + found.pictures, key=lambda p: p[0])[:PICTURES]
            if found.broke_off:
                found.warnings.append(_BROKE_OFF)
            for warning in found.warnings:
                self.warnings.setdefault(_subject(warning), warning)
            if self.progress is not None:
                self.progress(self.samples, self.bad)
            if found.interrupted:
                self.interrupted = True
                return

    def good_positions(self, limit: int | None) -> list[int]:
        """Some, from all over the dataset."""
        extent = _extent(self.source, limit)
        drawn = random.Random(0).sample(range(extent), min(extent, REREAD_SAMPLES))
        return [position for position in drawn if not self.errors.has(position)]

    def _blame_odd_sizes(self) -> None:
        """Samples that are sound alone, but would not stack with most of the others."""
        verdict = f"does not match {self.layout.name}"
        for dim in self.layout.dims.values():
            for part, positions, size, usual in self.errors.odd_sizes(dim.name):
                problem = disagreement(self.layout, dim, size, usual)
                faults = (Fault(p, self.source.origin(p), verdict, problem) for p in positions)
                self.errors.add(part, faults)

    def report(self, batch_size: int) -> Report:
        self._blame_odd_sizes()
        warnings, summary = list(self.warnings.values()), Summary(batch_size)
        for collector in self.collectors:
            warnings += collector.finish(self.plan, summary)
        if not self.samples and not self.interrupted:
            warnings.append(_EMPTY)
        return Report(
            self.source.name,
            self.layout.name,
            self.samples,
            self.errors,
            warnings,
            self.interrupted,
            self.errors.groups(),
            summary,
            [picture for _, picture in self.pictures],
        )
