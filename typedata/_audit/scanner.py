"""The work of one task: read a range of samples, screen them, and collect the good ones."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from typedata._audit.choice import Inferred
from typedata._audit.collector import Chunk, Collector, ReadWatcher, Rereader
from typedata._audit.collectors.repeated_ids import chunk_ids
from typedata._audit.held_objects import HeldObjects
from typedata._audit.parallel import Reading, TaskResult
from typedata._audit.reader import Ended, Mark, Reader, auditing
from typedata._audit.report.bad_samples import Fault, faults_of
from typedata._batch.display.pictures import Picture, has_pictures, picture_of
from typedata._check.checker import Checker
from typedata._check.convert.many import Item
from typedata._collate.columns.rows import Rows, SampleIds
from typedata._collate.columns.table_values import selected
from typedata._collate.unknown import count_unknown
from typedata._datasets.sources.many import flattened
from typedata._schema.errors import IdValue, Problem, SampleError, SampleId
from typedata._schema.sample import Sample

REREAD_SAMPLES = 1024
"""The most samples that are read a second time."""
PICTURES = 12
CHUNK_SECONDS = 0.03
OVERHEADS = 4
"""A table's chunk may take so many times as long as its fastest: a wide one is slow at any size."""
LARGEST_CHUNK = 128
"""The most samples that are screened together.

A chunk has as many as take `CHUNK_SECONDS`, so large ones are held one at a time.
"""
LARGEST_TABLE_CHUNK = 1 << 15
"""The most rows of a table that are screened together. Such a column stays in the CPU's cache."""


@dataclass
class ScanResult(TaskResult):
    """What one task found."""

    collectors: list[Collector] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    pictures: list[tuple[int, Picture]] = field(default_factory=list)
    sizes: dict[tuple[str, object], list[int]] = field(default_factory=dict)
    """The positions of the samples, by the size that they give each dim that is not ragged."""
    ids: dict[int, IdValue] = field(default_factory=dict)
    """The ids of the samples in `sizes`, for the errors of those whose size proves odd."""
    checksum: int | None = None
    """The checksum of all the items of a stream that is dealt out, once it has ended."""


@dataclass
class _Unscreened:
    """Samples that have been read, and wait to be checked together."""

    positions: list[int] = field(default_factory=list)
    ids: list[SampleId] = field(default_factory=list)
    samples: list[object] = field(default_factory=list)
    started: float = field(default_factory=time.perf_counter)

    def add(self, position: int, sample_id: SampleId, raw: object) -> None:
        self.positions.append(position)
        self.ids.append(sample_id)
        self.samples.append(raw)


class Scanner(Reading[ScanResult]):
    """Names the bad samples, and shows the good ones to collectors."""

    result_type = ScanResult

    def __init__(
        self,
        source: Reader,
        schema: type[Sample],
        new_collectors: Callable[[], list[Collector]],
        inferred: Inferred | None = None,
        held: HeldObjects | None = None,
    ) -> None:
        self.source, self.schema, self.new_collectors = source, schema, new_collectors
        self.inferred = inferred
        self.held = held or HeldObjects(None)
        self.pictures_left = PICTURES if has_pictures(self.checker.plan) else 0
        self.by_column = source.is_columnar() and not self.checker.runs_user_code
        self.chunk_size, self.least_seconds = 1, float("inf")

    @property
    def checker(self) -> Checker:
        return self.schema.__compiled__.checker

    def read(self, positions: Sequence[int], mark: Mark | None) -> ScanResult:
        result = ScanResult(collectors=self.new_collectors())
        watchers = [each for each in result.collectors if isinstance(each, ReadWatcher)]
        with ExitStack() as stack:
            for watcher in watchers:
                stack.enter_context(watcher.watching(self.source, self.schema.__compiled__.screen))
            if self.by_column:
                self._scan_columns(result, positions, watchers)
            else:
                self._scan_rows(result, positions, watchers, mark)
        return result

    def crash_at(self, position: int, how: str) -> ScanResult:
        hint = "Native code crashed on this sample, or it took too much memory. Read it alone."
        problem = Problem(None, "crash", f"the worker that read it died: {how}", hint)
        fault = Fault(position, self.source.origin(position), "could not be read", problem)
        return ScanResult(samples=1, faults=[fault])

    def _scan_columns(
        self, result: ScanResult, positions: Sequence[int], watchers: list[ReadWatcher]
    ) -> None:
        try:
            while positions:
                started = time.perf_counter()
                chunk, positions = positions[: self.chunk_size], positions[self.chunk_size :]
                rows = self.source.read_columns(chunk)
                first = rows.samples[0]
                for watcher in watchers:
                    watcher.note_read(chunk[0], first)
                self._judge(result, rows, chunk)
                result.samples += len(chunk)
                self._adapt(len(chunk), started, LARGEST_TABLE_CHUNK)
        except KeyboardInterrupt:
            result.interrupted = True

    def _scan_rows(
        self,
        result: ScanResult,
        positions: Sequence[int],
        watchers: list[ReadWatcher],
        mark: Mark | None,
    ) -> None:
        chunk = _Unscreened()
        try:
            for position in positions:
                # Held until the next read is done. Were it freed first, malloc would hand an
                # image's pages back each time, and fault them in again.
                raw = self.source.read(position, mark)
                chunk.add(position, self.source.origin(position), raw)
                is_full = len(chunk.samples) >= self.chunk_size
                for watcher in watchers:
                    watcher.note_read(position, raw)
                    is_full |= watcher.needs_single_samples
                if is_full:
                    full, chunk = chunk, _Unscreened()
                    self._screen(result, full)
                    chunk.started = time.perf_counter()
                    del full
        except Ended as end:
            result.ended, result.broke_off = True, bool(end.args)
            result.checksum = end.checksum
            for error in end.args:
                chunk.add(error.index, self.source.origin(error.index), error)
        except KeyboardInterrupt:
            result.interrupted = True
        self._screen(result, chunk)

    def _screen(self, result: ScanResult, chunk: _Unscreened) -> None:
        if not chunk.samples:
            return
        rows, owners = Rows(chunk.samples, SampleIds.of(chunk.ids)), chunk.positions
        if Item in map(type, chunk.samples):
            rows, items = flattened(rows)
            owners = [chunk.positions[item] for item in items]
        self._judge(result, rows, owners)
        result.samples += len(chunk.samples)
        self._adapt(len(chunk.samples), chunk.started, LARGEST_CHUNK)

    def _judge(self, result: ScanResult, rows: Rows, owners: Sequence[int]) -> None:
        """Screen rows, record the bad and collect the good. `owners` are their scan positions."""
        screening = self.schema.__compiled__.screen.check(rows)
        named = set()
        for number, error in sorted(screening.bad):
            for collector in result.collectors:
                collector.add_bad(screening.reader, owners[number], rows.samples[number])
            if owners[number] not in named:  # an item's first bad sample stands for it
                named.add(owners[number])
                if self.inferred is not None and type(rows.samples[number]) is not SampleError:
                    about = owners[number], error.problems, self.inferred
                    if any(each.excuses(*about) for each in result.collectors):
                        continue
                    raw = rows.samples[number]
                    error.problems = self.inferred.marked_problems(raw, error.problems)
                self._record(result, owners[number], rows.ids[number], error)
                self._draw(result, owners[number], rows.samples[number], error)
        positions = selected(owners, screening.positions)
        if positions:
            indices = selected(rows.ids.indices, screening.positions)
            reader, adjustments = screening.reader, screening.adjustments()
            unknown = count_unknown(screening)
            raws = selected(rows.samples, screening.positions)
            columns, inferred = screening.columns, self.inferred
            good = Chunk(
                reader, columns, positions, indices, adjustments, unknown, raws, inferred, {}
            )
            self._collect(result, good)

    def _record(
        self, result: ScanResult, position: int, sample_id: SampleId, error: SampleError
    ) -> None:
        result.faults += faults_of(position, sample_id, error)
        error.__traceback__ = None  # its frames hold the chunk, and so this error

    def _draw(self, result: ScanResult, position: int, raw: object, error: SampleError) -> None:
        if not self.pictures_left or type(raw) is SampleError:
            return
        if picture := picture_of(self.checker.plan, raw):
            self.pictures_left -= 1
            title = f"{error._sample} {error._verdict}"
            caption = "; ".join(filter(None, [picture.caption, error.problems[0].headline]))
            result.pictures.append((position, picture._replace(title=title, caption=caption)))

    def _collect(self, result: ScanResult, chunk: Chunk) -> None:
        for collector in result.collectors:
            collector.add(chunk)
        if any(dim.must_agree for dim in chunk.columns.sizes):
            result.ids |= chunk_ids(chunk)
        for dim, sizes in chunk.columns.sizes.items():
            if not dim.must_agree:
                continue
            if sizes[0] is not None and sizes.count(sizes[0]) == len(sizes):
                result.sizes.setdefault((dim.name, sizes[0]), []).extend(chunk.positions)
                continue
            for position, size in zip(chunk.positions, sizes, strict=True):
                if size is not None:
                    result.sizes.setdefault((dim.name, size), []).append(position)

    def _adapt(self, samples: int, started: float, largest: int) -> None:
        seconds = time.perf_counter() - started
        self.least_seconds = min(self.least_seconds, seconds)
        due = max(CHUNK_SECONDS, OVERHEADS * self.least_seconds * self.by_column)
        in_time = samples * due / seconds
        self.chunk_size = max(1, min(int(in_time), 2 * self.chunk_size, largest))

    def reread(self, positions: list[int]) -> ScanResult:
        if self.by_column:  # no code runs that could give something else
            return ScanResult()
        result = ScanResult(collectors=self.new_collectors())
        screen = self.schema.__compiled__.screen
        for each in result.collectors:
            if isinstance(each, Rereader):
                with auditing():
                    count = each.reread(self.source, screen, self.held, positions)
                each.left_some = count < len(positions) or self.source.size > REREAD_SAMPLES
        return result
