"""One pass over a dataset: here or in workers, alone or shared among ranks."""

from collections.abc import Iterator
from contextlib import ExitStack, closing

from typedata._audit import parallel
from typedata._audit.scanner import Findings, Scanner
from typedata._audit.totals import Progress, Totals
from typedata._loader import ranks
from typedata._loader.stream_proofs import copies_differ
from typedata._reader import ForwardReader, IndexedReader


def scan(
    scanner: Scanner,
    extent: int,
    workers: int,
    place: ranks.Share,
    progress: Progress | None,
) -> Totals:
    """Read the first `extent` samples. Then read some again, to see if they change."""
    source = scanner.source
    if not isinstance(source, IndexedReader) and source.dataset.splits_workers is None:
        workers = min(workers, 1)  # one worker gets the whole stream, whoever splits it
    among = None
    if isinstance(source, ForwardReader):
        among = _dealt_among(source, workers, place)
        if among is not None:
            source.deal()
    totals = Totals(scanner, progress)
    with ExitStack() as stack:
        pool = [
            stack.enter_context(closing(parallel.ScanWorker(scanner, n, workers)))
            for n in range(workers)
        ]
        try:
            found = _own_findings(scanner, pool, place, extent)
            if place.count > 1:
                found = parallel.of_all_ranks(found)
            totals.absorb(found if among is None else _of_equal_copies(found, source.name, among))
            if not isinstance(source, IndexedReader):
                totals.unchecked.append(f"{scanner.REREAD_FOR}, since a stream is read only once")
            elif not totals.interrupted:
                # Last, since reading again harms a dataset that edits its cache.
                reader = pool[0] if pool else scanner
                totals.absorb([reader.reread(totals.good_positions(extent))])
        except KeyboardInterrupt:
            totals.interrupted = True
    return totals


def _dealt_among(source: ForwardReader, workers: int, place: ranks.Share) -> str | None:
    """Who reads copies of one stream, each for a share of its positions."""
    if workers > 1 and not source.dataset.splits_workers:
        return "workers"
    if place.count > 1 and not source.dataset.splits_ranks:
        return "ranks"
    return None


def _of_equal_copies(findings: Iterator[Findings], name: str, among: str) -> Iterator[Findings]:
    """Of copies that differ, some samples would be checked twice and others not at all."""
    checksums: dict[str, int] = {}
    for found in findings:
        is_whole = found.checksum is not None and not found.broke_off
        if is_whole and checksums.setdefault(found.part, found.checksum or 0) != found.checksum:
            raise copies_differ(name, among)
        yield found


def _own_findings(
    scanner: Scanner, pool: list[parallel.ScanWorker], place: ranks.Share, extent: int
) -> Iterator[Findings]:
    """This rank's findings."""
    source, owners = scanner.source, []
    rank, world = place
    if not isinstance(source, IndexedReader):
        rank, world = source.dataset._share_of_ranks(place)
        if world != place[1]:
            owners = [f"rank {place[0]}"]
    positions = range(extent)[rank::world]
    if not pool:
        return _of_part(parallel.scan_here(scanner, positions), owners)
    if isinstance(source, IndexedReader):
        backlog = parallel.Backlog(positions, scanner)
        return parallel.in_turn([worker.scan(backlog) for worker in pool])
    scans = []
    for worker in pool:
        share, own_part = positions[worker.number :: len(pool)], []
        if source.dataset.splits_workers and len(pool) > 1:  # each counts its own from 0
            share, own_part = positions[: len(share)], [f"worker {worker.number}"]
        scans.append(_of_part(worker.scan(parallel.Backlog(share, scanner)), own_part + owners))
    return parallel.in_turn(scans)


def _of_part(scan: Iterator[Findings], owners: list[str]) -> Iterator[Findings]:
    for found in scan:
        if owners:
            found.part = f" (in the part of {', '.join(owners)})"
        yield found
