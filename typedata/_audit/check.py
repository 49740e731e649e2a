"""`check`: read a whole dataset, and name every bad sample."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

from typedata._audit import parallel
from typedata._audit.report import Report
from typedata._audit.scanner import Findings, Scanner
from typedata._audit.totals import Totals
from typedata._errors import TypedataError
from typedata._files.load import find_schema
from typedata._frames import user_frames
from typedata._loader import ranks
from typedata._reader import IndexedReader, Reader, reader_of
from typedata._sources.agreement import require_agreement
from typedata._sources.composed import leaves_of, typed_parts


def check(
    dataset: object,
    workers: int = 0,
    *,
    schema: type | str | os.PathLike[str] | None = None,
    limit: int | None = None,
    batch_size: int = 32,
    distributed: bool = False,
    progress: Callable[[int, int], object] | None = None,
) -> Report:
    """Read every sample of a dataset or stream, and report all that is wrong.

    ```python
    report = check(Pascal(), workers=4)
    assert report.ok, report
    ```

    Args:
        dataset: A dataset, list, table, data file or stream, typed or not. A loader stands for its
            dataset.
        workers: Read in so many processes. A sample that crashes one is then named too.
        schema: A class or a schema file, for an untyped dataset or in place of a typed one's own.
        limit: Stop after so many samples.
        batch_size: The batch size that padding is estimated for.
        distributed: Share the scan among the ranks of `torch.distributed`. All must call this, and
            each gets the whole report.
        progress: Called now and then with the counts of samples and of bad ones so far.

    Returns:
        A `Report`. After Ctrl-C, it holds what was found until then.
    """
    if isinstance(workers, type | str | os.PathLike):
        raise TypedataError(
            f"workers is a number, not {workers!r}. Pass a schema as check(dataset, schema=...)."
        )
    if workers < 0 or batch_size < 1 or (limit is not None and limit < 1):
        raise TypedataError("workers is at least 0, and limit and batch_size are at least 1.")
    source = reader_of(dataset)
    if schema is None:
        schema = _own_schema(source)
    scanner = Scanner(source, find_schema(schema, next(user_frames()).f_globals.get("__name__")))
    place = ranks.place() if distributed else ranks.ALONE
    if not isinstance(source, IndexedReader) and source.dataset.splits_workers is None:
        workers = min(workers, 1)  # one worker gets the whole stream, whoever splits it
    totals = Totals(scanner, progress)
    extent = min(source.size, limit or source.size)
    with ExitStack() as stack:
        pool = [
            stack.enter_context(closing(parallel.ScanWorker(scanner, n, workers)))
            for n in range(workers)
        ]
        try:
            found = _scan(scanner, pool, place, extent)
            if place[1] > 1:
                found = parallel.of_all_ranks(found)
            totals.absorb(found)
            if isinstance(source, IndexedReader) and not totals.interrupted:
                # Last, since reading again harms a dataset that edits its cache.
                reader = pool[0] if pool else scanner
                totals.absorb([reader.reread(totals.good_positions(extent))])
        except KeyboardInterrupt:
            totals.interrupted = True
    return totals.report(batch_size)


def _own_schema(source: Reader) -> type:
    dataset, name = source.given, source.name
    schemas = list(dict.fromkeys(part._typedata_schema for part in typed_parts(dataset)))
    if not schemas:
        raise TypedataError(
            f"{name} has no schema. Name a schema file (--schema, or schema= in Python). "
            "`typedata infer` writes one from the data."
        )
    have_other_fields = len({frozenset(schema.__spec__.fields) for schema in schemas}) > 1
    if have_other_fields or any(_has_several_schemas(leaf) for _, leaf in leaves_of(dataset)):
        names = " and ".join(schema.__name__ for schema in schemas)
        raise TypedataError(f"The parts of {name} have the schemas {names}. Check them one by one.")
    require_agreement(dataset)
    if isinstance(source, IndexedReader):
        source.check_parts_unlike(schemas[0])
    return schemas[0]


def _has_several_schemas(dataset: object) -> bool:
    return len({part._typedata_schema for part in typed_parts(dataset)}) > 1


def _scan(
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
