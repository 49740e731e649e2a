"""Packing in rows of 4,096: the fill, the shapes, and the time to plan an epoch, against TRL."""

import os
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from jaxtyping import Int64
from torch import Tensor

from benchmarks.harness import duration, interleaved, table
from typedata import Ragged, Schema, computed, field, typed

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import datasets
from trl import pack_dataset

ROW, ROWS = 4096, 8
FILLED, PLANNED = 20_000, 1_000_000
ROUNDS = 3
LOGNORMALS = {"short": (5.0, 1.0), "chats": (6.0, 1.0), "alike": (7.0, 0.3), "long": (7.0, 0.8)}
"""The mean and the deviation of the lengths' logarithm."""


class Document(Schema, ragged=Ragged("seq", pack="row", pad_to=ROW, lengths=False)):
    input_ids: Int64[Tensor, "seq"] = field(classes=256)
    position_ids: Int64[Tensor, "seq"] = computed(positions_of="seq")


def lengths_of(count: int, kind: str = "chats") -> np.ndarray:
    drawn = np.random.default_rng(0).lognormal(*LOGNORMALS[kind], count)
    return drawn.astype(np.int64).clip(1, ROW)


def documents(lengths: np.ndarray) -> datasets.Dataset:
    """Tokens of one byte, since TRL's time includes moving them."""
    offsets = np.append(0, lengths.cumsum()).astype(np.int32)
    column = pa.ListArray.from_arrays(offsets, np.ones(offsets[-1], np.uint8))
    return datasets.Dataset(pa.table({"input_ids": column}), fingerprint="made")


def packed_by_trl(dataset: datasets.Dataset) -> datasets.Dataset:
    return pack_dataset(dataset, ROW, "bfd", {"new_fingerprint": "packed"})


def loader_of(dataset: Any, **options: Any) -> Any:
    return typed(dataset, Document).dataloader(max_tokens=ROWS * ROW, shuffle=True, **options)


def row_mates(batches: list[Any]) -> set[tuple[int, ...]]:
    """The samples of each row that holds several."""
    rows = set()
    for batch in batches:
        indices = iter(batch.sample_indices)
        starts = (batch.position_ids == 0) & (batch.input_ids != 0)
        for count in starts.sum(1).tolist():
            rows.add(tuple(sorted(next(indices) for _ in range(count))))
    return {row for row in rows if len(row) > 1}


def graphs_compiled(batches: list[Any]) -> int:
    graphs = []

    def backend(graph: Any, inputs: object) -> Any:
        graphs.append(graph)
        return graph

    torch.compiler.reset()
    model = torch.compile(
        lambda batch: batch.input_ids + batch.position_ids, backend=backend, dynamic=False
    )
    for batch in batches:
        model(batch)
    return len(graphs)


def fill(kind: str) -> list[str]:
    lengths = lengths_of(FILLED, kind)
    dataset = documents(lengths)
    loader = loader_of(dataset, seed=0)
    first = row_mates(list(loader))
    batches = list(loader)
    shapes = Counter(tuple(batch.input_ids.shape) for batch in batches[:-1])
    return [
        f"{kind} (median {np.median(lengths):.0f})",
        f"{lengths.sum() / (len(packed_by_trl(dataset)) * ROW):.2%}",
        f"{1 - loader.stats.padding_share:.2%}",
        ", ".join(f"{list(shape)}" for shape in shapes),
        str(graphs_compiled(batches[:-1])),
        f"{len(first & row_mates(batches)) / len(first):.1%}",
    ]


def timed(job: Callable[[], object]) -> Callable[[], float]:
    def run() -> float:
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    return run


def plan(lengths: np.ndarray) -> Callable[[], object]:
    """A new loader, its length, and the indices of every batch of an epoch. No sample is read."""

    def job() -> None:
        loader = loader_of(range(len(lengths)), lengths=lengths)
        assert len(loader) == sum(1 for _ in loader.batch_sampler)

    return job


def planning() -> list[list[str]]:
    lengths = lengths_of(PLANNED)
    dataset = documents(lengths)
    runs = {
        "trl": timed(lambda: packed_by_trl(dataset)),
        "table": timed(lambda: list(loader_of(dataset).batch_sampler)),
        "given": timed(plan(lengths)),
        "tenfold": timed(plan(lengths_of(10 * PLANNED))),
    }
    trl, from_table, given, tenfold = interleaved(runs, ROUNDS).values()
    return [
        ["TRL's `pack_dataset`, which also moves the tokens", f"{PLANNED:,}", duration(trl), ""],
        [
            "Ours, from the table",
            f"{PLANNED:,}",
            duration(from_table),
            f"{from_table / trl:.2f} of TRL's",
        ],
        ["Ours, from `lengths=`", f"{PLANNED:,}", duration(given), f"{given / trl:.2f} of TRL's"],
        [
            "Ours, from `lengths=`",
            f"{10 * PLANNED:,}",
            duration(tenfold),
            f"{tenfold / given:.1f} times the above",
        ],
    ]


def main() -> None:
    datasets.disable_progress_bars()
    table(
        f"{FILLED:,} lognormal lengths in batches of {ROWS} rows of {ROW:,}",
        ["Lengths", "TRL's fill", "Our fill", "Shapes but the last", "Graphs", "Rows that recur"],
        map(fill, LOGNORMALS),
    )
    table("Planning an epoch", ["Plan", "Samples", "Time", "Ratio"], planning())


if __name__ == "__main__":
    main()
