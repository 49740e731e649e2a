"""Large tables: the time of `check`, and the memory of `check`, workers and `save_dataset`."""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from jaxtyping import Int64
from torch import Tensor

from benchmarks.harness import duration, interleaved, per_call, table
from typedata import Schema, TypedDataset, check, field, save_dataset, typed

ROW_GROUP = 1 << 17


class Trip(Schema):
    distance: float = field(min=0)
    fare: float = field(min=0)
    tip: float | None
    passengers: int = field(min=0, max=9)
    zone: int = field(classes=265)
    payment: int = field(classes=["card", "cash", "other"])


def write_trips(path: Path, rows: int) -> Path:
    rng = np.random.default_rng(0)
    columns = {
        "distance": rng.gamma(2, 2, rows).round(2),
        "fare": rng.gamma(3, 5, rows).round(2),
        "tip": pa.array(rng.gamma(1, 2, rows).round(2), mask=rng.random(rows) < 0.3),
        "passengers": rng.integers(0, 10, rows),
        "zone": rng.integers(0, 265, rows),
        "payment": pa.array(["card", "cash", "other"]).take(rng.integers(0, 3, rows)),
    }
    pq.write_table(pa.table(columns), path, row_group_size=ROW_GROUP)
    return path


def mebibytes(file: str, *keys: str) -> float:
    """The sum of some lines of one of Linux's files on a process."""
    lines = (line.split() for line in Path(file).read_text().splitlines())
    return sum(int(words[1]) for words in lines if words[0].rstrip(":") in keys) / 1024


def peak() -> str:
    return f"{mebibytes('/proc/self/status', 'VmHWM'):.0f} MiB"


def checked(path: Path, rows: int) -> list[str]:
    def bare_read(path: Path) -> None:
        for _ in pq.ParquetFile(path).iter_batches(use_threads=False):
            pass

    def check_file(path: Path) -> None:
        assert check(typed(path, Trip)).ok

    runs = {run: per_call(run, [path]) for run in (bare_read, check_file)}
    bare, ours = interleaved(runs, 3).values()
    return [f"{rows:,}", duration(bare), duration(ours), f"{ours / bare:.1f}x", peak()]


class Text(Schema, ragged="seq"):
    tokens: Int64[Tensor, "seq"] = field(classes=50_000)
    label: int = field(classes=2)


class Texts(TypedDataset[Text]):
    def __init__(self, size: int) -> None:
        self.size = size

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, i: int) -> dict[str, Any]:
        return {"tokens": list(range(1000, 1032 + i % 64)), "label": i % 2}


def saved(folder: Path, size: int) -> list[str]:
    started = time.perf_counter()
    save_dataset(Texts(size), folder)
    seconds, highest = time.perf_counter() - started, peak()
    on_disk = sum(file.stat().st_size for file in folder.iterdir()) / 2**20
    return [f"{size:,}", f"{on_disk:.0f} MiB", duration(seconds), highest]


def written_by_worker(batch: object) -> float:
    """Pages of a file are shared with all who read it. A page that was written to is not."""
    return mebibytes(f"/proc/{os.getpid()}/smaps_rollup", "Private_Dirty")


def over_an_epoch(folder: Path, as_dicts: bool) -> list[str]:
    dataset = typed(folder)
    if as_dicts:
        read = Texts.__getitem__.__wrapped__
        dataset = typed([read(None, i) for i in range(len(dataset))], Text)
    loader = dataset.dataloader(
        256,
        shuffle=True,
        num_workers=2,
        batch_transform=written_by_worker,
        multiprocessing_context="fork",
    )
    sizes = list(loader)
    name = "A list of dicts" if as_dicts else "Saved"
    return [name, *(f"{sizes[at]:.0f} MiB" for at in (4, len(sizes) // 2, -1))]


def in_a_fresh_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        table(
            "`check` on a Parquet file of 6 columns",
            ["Rows", "Bare read", "`check`", "Ratio", "Peak memory"],
            (
                in_a_fresh_process(checked, write_trips(scratch / "trips.parquet", rows), rows)
                for rows in (1_000_000, 10_000_000)
            ),
        )
        table(
            "`save_dataset`",
            ["Samples", "On disk", "Time", "Peak memory"],
            (in_a_fresh_process(saved, scratch / str(size), size) for size in (30_000, 300_000)),
        )
        table(
            "A worker's private memory over an epoch of 300,000 samples",
            ["Dataset", "At the start", "Half-way", "At the end"],
            (in_a_fresh_process(over_an_epoch, scratch / "300000", each) for each in (False, True)),
        )


if __name__ == "__main__":
    main()
