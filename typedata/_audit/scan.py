"""One pass over a dataset: here or in workers, alone or shared among ranks."""

from collections.abc import Iterator
from functools import partial

from typedata._audit import parallel
from typedata._audit.scanner import Scanner, ScanResult
from typedata._audit.totals import Progress, Totals
from typedata._datasets.streams.checksums import copies_differ
from typedata._workers import ranks


def scan(
    scanner: Scanner,
    extent: int,
    workers: int,
    place: ranks.Share,
    progress: Progress | None,
) -> Totals:
    """Read the first `extent` samples. Then read some again, to see if they change."""
    source = scanner.source
    workers = source.usable_workers(workers)
    totals = Totals(scanner, progress, workers)
    lanes = source.deal(extent, workers, place)
    with parallel.workers_for(scanner, workers) as pool:
        try:
            results = parallel.results_of(scanner, lanes, pool)
            if place.count > 1:
                results = parallel.of_all_ranks(results)
            if source.copies_among is not None:
                results = _of_equal_copies(results, source.name, source.copies_among)
            totals.merge(results)
            # Last, since reading again harms a dataset that edits its cache.
            if source.can_go_back and not totals.interrupted:
                reread = partial(Scanner.reread, positions=totals.good_positions(extent))
                totals.merge([pool[0].call(reread) if pool else reread(scanner)])
        except KeyboardInterrupt:
            totals.interrupted = True
    return totals


def _of_equal_copies(results: Iterator[ScanResult], name: str, among: str) -> Iterator[ScanResult]:
    """Pass results on, and raise if the copies of a stream differ.

    Of such copies, some samples would be checked twice and others not at all.
    """
    checksums: dict[str, int] = {}
    for result in results:
        is_whole = result.checksum is not None and not result.broke_off
        if is_whole and checksums.setdefault(result.part, result.checksum or 0) != result.checksum:
            raise copies_differ(name, among)
        yield result
