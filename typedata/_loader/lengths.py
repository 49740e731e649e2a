"""The size of each sample of a map-style dataset: as the user gave it, or as one scan finds it."""

import zlib
from functools import cached_property
from typing import Any

import numpy as np

from typedata._errors import TypedataError
from typedata._loader.buckets import Buckets
from typedata._loader.fetch import Task
from typedata._runtime.workers import WorkerPool

SCAN_CHUNK = 256


class SampleSizes:
    """What bucketing needs to know of a dataset."""

    def __init__(self, buckets: Buckets, lengths: np.ndarray) -> None:
        self.buckets = buckets
        self.padded = buckets.padded(lengths)
        self.too_large = buckets.too_large(self.padded)
        self.budgeted_totals: dict[int, int] = {}
        """With `max_tokens`: the batches of an epoch, by how many keys the sampler gives."""

    @cached_property
    def checksum(self) -> int:
        return zlib.crc32(np.ascontiguousarray(self.padded).data)


def given_lengths(given: Any, count: int, names: list[str]) -> np.ndarray:
    """The user's `lengths=`, as `[samples, dims]`."""
    if isinstance(given, dict):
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


def scan_lengths(
    workers: WorkerPool[Task, Any], ahead: int, shape: tuple[int, int], epoch: int, *, quiet: bool
) -> np.ndarray:
    """Read every sample as it is in `epoch`. `shape` is `(samples, dims)`."""
    from rich.console import Console
    from rich.progress import Progress

    lengths, count = np.zeros(shape, np.int64), shape[0]
    size = max(1, min(SCAN_CHUNK, count // 100))
    chunks = (range(start, min(start + size, count)) for start in range(0, count, size))
    tasks = enumerate(Task("measure", 0, epoch, chunk) for chunk in chunks)
    with Progress(console=Console(stderr=True), redirect_stdout=False, disable=quiet) as bar:
        line = bar.add_task(f"Measuring {count:,} samples to bucket them", total=count)
        for task, measured in workers.map(tasks, ahead):
            if not isinstance(measured, np.ndarray):
                raise measured.error
            lengths[task.argument.start : task.argument.stop] = measured
            bar.advance(line, len(measured))
    return lengths
