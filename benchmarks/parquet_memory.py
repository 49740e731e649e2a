"""A loader on Parquet: its private memory at two sizes, and its speed against a table in memory.

`--size` is that of the larger files in MiB, once decoded.
"""

import argparse
import tempfile
import time
from collections import deque
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from jaxtyping import Int64
from torch import Tensor

from benchmarks.harness import duration, in_turns, speed_up, table
from benchmarks.table_memory import Trip, in_a_fresh_process, mebibytes, write_trips
from typedata import Schema, field, typed

BATCH, STEPS, ROUNDS = 256, 200, 9
ROW_GROUP = 1 << 14


class Document(Schema, ragged="seq"):
    tokens: Int64[Tensor, "seq"] = field(classes=50_000)
    title: str
    label: int = field(classes=2)


def write_documents(path: Path, rows: int) -> Path:
    rng = np.random.default_rng(0)
    offsets = np.append(0, rng.integers(64, 192, ROW_GROUP).cumsum())
    columns = {
        "tokens": pa.ListArray.from_arrays(offsets, rng.integers(0, 50_000, offsets[-1])),
        "title": [rng.bytes(16).hex() for _ in range(ROW_GROUP)],
        "label": rng.integers(0, 2, ROW_GROUP),
    }
    group = pa.table(columns)
    with pq.ParquetWriter(path, group.schema) as file:
        for start in range(0, rows, ROW_GROUP):
            file.write_table(group[: rows - start])
    return path


KINDS = {
    "Token lists and text": (write_documents, Document, 1072),
    "Six small columns": (write_trips, Trip, 44),
}
"""How each kind of file is written, its schema, and the bytes of a decoded row."""


def private(batch: object = None) -> float:
    """The memory that no file backs. The system may drop the pages of a mapped file at any time."""
    return mebibytes("/proc/self/status", "RssAnon")


def memory(path: Path, kind: str) -> list[str]:
    """What the training process and a spawned worker hold after some shuffled batches."""
    dataset, started = typed(path, KINDS[kind][1]), time.perf_counter()
    next(iter(dataset.dataloader(BATCH)))
    seconds = time.perf_counter() - started
    options = {"num_workers": 1, "multiprocessing_context": "spawn", "batch_transform": private}
    for in_worker in islice(dataset.dataloader(BATCH, shuffle=True, **options), STEPS):
        sizes = private(), in_worker
    return [duration(seconds), *(f"{size:.0f} MiB" for size in sizes)]


def one_batch(dataset: Any) -> float:
    batches = iter(dataset.dataloader(BATCH, shuffle=True))
    next(batches)
    steps, started = min(STEPS, len(dataset) // BATCH - 1), time.perf_counter()
    deque(islice(batches, steps), maxlen=0)
    return (time.perf_counter() - started) / steps


def speed(path: Path, kind: str) -> list[str]:
    whole = pq.read_table(path, read_dictionary=["payment"]).combine_chunks()
    runs = {name: typed(each, KINDS[kind][1]) for name, each in (("file", path), ("table", whole))}
    ours, theirs = in_turns({n: partial(one_batch, d) for n, d in runs.items()}, ROUNDS).values()
    return [
        *(duration(np.median(each)) for each in (ours, theirs)),
        f"{speed_up(ours, theirs):.2f}x",
    ]


def measured(path: Path, kind: str, size: int) -> list[str]:
    write, _, row_bytes = KINDS[kind]
    rows = (size << 20) // row_bytes
    in_a_fresh_process(write, path, rows)
    figures = in_a_fresh_process(memory, path, kind) + in_a_fresh_process(speed, path, kind)
    return [kind, f"{rows:,}", f"{size} MiB", *figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1000)
    size = parser.parse_known_args()[0].size
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "rows.parquet")
        table(
            f"A loader on Parquet, in shuffled batches of {BATCH}",
            [
                *("Data", "Rows", "Decoded", "First batch", "Private memory", "In a worker"),
                *("A batch", "From a table in memory", "Speed-up"),
            ],
            (measured(path, kind, each) for kind in KINDS for each in (size // 10, size)),
        )


if __name__ == "__main__":
    main()
