"""The size of each sample of a map-style dataset: from the user, from a table or from a scan."""

import zlib
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from typedata._collate.columns.table_values import ColumnSlice
from typedata._collate.screening import Screen
from typedata._datasets.sources.source import IndexedSource
from typedata._loader.order.buckets import Buckets
from typedata._loader.passes.fetch import Task
from typedata._schema.errors import TypedataError
from typedata._schema.spec.layout import Dim
from typedata._workers.pools import WorkerPool
from typedata._workers.progress_bar import progress_bar

SCAN_CHUNK = 256
TABLE_CHUNK = 1 << 16


class SampleSizes:
    """What bucketing needs to know of a dataset."""

    def __init__(self, buckets: Buckets, lengths: np.ndarray) -> None:
        self.buckets = buckets
        self.padded = buckets.padded(lengths)
        self.too_large = buckets.too_large(self.padded)
        self.budgeted_totals: dict[Hashable, int] = {}
        """The number of batches in an epoch with `max_tokens`, by each plan's `trial_key`."""

    @cached_property
    def checksum(self) -> int:
        return zlib.crc32(np.ascontiguousarray(self.padded).data)


def given_lengths(given: Any, count: int, names: list[str]) -> np.ndarray:
    """The user's `lengths=`, as `[samples, dims]`."""
    if isinstance(given, Mapping):
        if missing := [name for name in names if name not in given]:
            raise TypedataError(f"lengths has the keys {list(given)}, and lacks {missing[0]!r}.")
        given = np.stack([given[name] for name in names], 1)
    lengths = np.asarray(given)
    shape = list(lengths.shape)
    if lengths.ndim == 1:
        lengths = lengths[:, None]
    if lengths.shape != (count, len(names)):
        raise TypedataError(
            f"lengths needs {' and '.join(names)} for each of the dataset's {count} samples, and "
            f"has the shape {shape}. If the dataset has changed in length, set loader.lengths anew."
        )
    if count and (lengths.dtype.kind not in "iu" or lengths.min() < 0):
        raise TypedataError("lengths must be whole numbers from 0.")
    return lengths


def table_lengths(
    source: IndexedSource, screen: Screen, names: list[str], count: int
) -> np.ndarray | None:
    """The lengths that a table's offsets and shapes give, with no value read.

    The result is `None` where those do not tell.
    """
    if not source.is_columnar() or screen.checker.has_post_init:
        return None
    lengths = np.zeros((count, len(names)), np.int64)
    for start in range(0, count, TABLE_CHUNK):
        rows = source.read(range(start, min(start + TABLE_CHUNK, count))).samples
        for number, name in enumerate(names):
            sizes = _sizes_on(screen.checker.layout.dims[name], screen, rows)
            if sizes is None:
                return None
            lengths[start : start + len(rows), number] = sizes
    return lengths


def _sizes_on(dim: Dim, screen: Screen, rows: Sequence[object]) -> np.ndarray | None:
    """Each row's size on `dim`, or `None` if the table does not tell.

    As in a scan, a sample that is too long counts as empty, and fails when it is due.
    """
    sizes = np.zeros(len(rows), np.int64)
    for field in screen.checker.layout.fields:
        dims = [axis.dim for axis in field.axes]
        if field.kind == "computed" or dim not in dims:
            continue
        sliced, positions = screen.reader.raw_values(field, rows)
        if type(sliced) is not ColumnSlice or field.variadic_place is not None:
            return None
        own = sliced.column.sizes(sliced.rows, dims.index(dim))
        if own is None:
            return None
        sizes[slice(None) if len(own) == len(sizes) else list(positions)] = own
        if not field.may_be_absent:
            break
    assert dim.ragged is not None
    if dim.ragged.longest is not None and not dim.ragged.truncate:
        sizes[sizes > dim.ragged.longest] = 0
    return sizes


def scan_lengths(
    workers: WorkerPool[Task, Any], ahead: int, shape: tuple[int, int], epoch: int, *, quiet: bool
) -> np.ndarray:
    """Read every sample as it is in `epoch`. `shape` is `(samples, dims)`."""
    lengths, count = np.zeros(shape, np.int64), shape[0]
    size = max(1, min(SCAN_CHUNK, count // 100))
    chunks = (range(start, min(start + size, count)) for start in range(0, count, size))
    tasks = enumerate(Task("measure", 0, epoch, chunk) for chunk in chunks)
    title = f"Measuring {count:,} samples to bucket them"
    with progress_bar(title, count, shown=not quiet) as advance:
        for task, measured in workers.map(tasks, ahead):
            if not isinstance(measured, np.ndarray):
                raise measured.error
            lengths[task.argument.start : task.argument.stop] = measured
            advance(len(measured))
    return lengths
