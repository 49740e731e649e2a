"""`check`: read a whole dataset, and name every bad sample."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from typedata._audit import collectors
from typedata._audit.choice import declared_schema, inferred_schema, reader_of_items
from typedata._audit.collectors.own_collate import has_own_collate
from typedata._audit.exclude import ExcludeWriter
from typedata._audit.held_objects import HeldObjects
from typedata._audit.reader import Reader, reader_of
from typedata._audit.report.report import Report
from typedata._audit.report.summary import Summary
from typedata._audit.scan import scan
from typedata._audit.scanner import Scanner
from typedata._audit.totals import Totals
from typedata._schema.errors import TypedataError
from typedata._workers import ranks

READ_AS_ITEMS = "Each item was read as a list of samples. To load them, pass many=True to typed."


def check(
    dataset: object,
    workers: int = 0,
    *,
    schema: type | str | os.PathLike[str] | None = None,
    exclude: str | os.PathLike[str] | None = None,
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
            dataset, which is read by the sampler's keys if those are no integers.
        workers: Read in so many processes. A sample that crashes one is then named too.
        schema: A class or a schema file, for an untyped dataset or in place of a typed one's own.
            Where there is neither, one is inferred, as by `infer_schema(dataset, adopt=True)`.
        exclude: An exclude file, as `Report.write_exclude` writes. Its samples are left out.
        limit: Stop after so many samples.
        batch_size: The batch size that padding is estimated for.
        distributed: Share the scan among the ranks of `torch.distributed`. All must call this, and
            each gets the whole report.
        progress: Called now and then with the counts of samples and of bad ones so far. They
            start again from 0 once a schema has been inferred.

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
    place = ranks.place() if distributed else ranks.ALONE
    held = HeldObjects(source.given)
    chosen, inferred = declared_schema(schema, [source]), None
    if exclude is not None:
        source.exclude(exclude, chosen)
    extent = min(source.size, limit or source.size)
    if chosen is None:
        inferred = inferred_schema([source], workers, place, progress, extent)
        chosen = inferred.schema
    samples_before = 0 if inferred is None else inferred.samples
    new_collectors = partial(
        collectors.for_check,
        source.known_count(limit),
        samples_before,
        has_own_collate(source.loader),
    )

    def scanned(reader: Reader) -> Totals:
        scanner = Scanner(reader, chosen, new_collectors, inferred, held)
        return scan(scanner, extent, workers, place, progress)

    totals, summary = scanned(source), Summary(batch_size)
    is_mostly_bad = 2 * totals.bad > totals.samples and not totals.interrupted
    may_be_items = inferred is None and is_mostly_bad
    if may_be_items and (items := reader_of_items(source, extent, workers, place)):
        again = scanned(items)
        if again.bad < totals.bad:  # a list may also be one sample, whose fields are records
            totals, summary.preface = again, [READ_AS_ITEMS]
    writer = ExcludeWriter(source, chosen)
    return replace(totals.report(summary), excluded=source.excluded_count(), _writer=writer)
