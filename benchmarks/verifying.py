"""What the checksums of a saved dataset cost: in its first epoch, and when it is opened.

python -m benchmarks.verifying [DATA_FOLDER]
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from jaxtyping import Float32, UInt8
from torch import Tensor

from benchmarks.collators import Molecule, molecules
from benchmarks.harness import data_folder, duration, epoch, in_turns, interleaved, speed_up, table
from benchmarks.tables import VOCABULARY, Tokens, click_log
from typedata import Schema, save_dataset, typed

ROUNDS = 21


class Picture(Schema):
    image: UInt8[Tensor, "3 224 224"]
    label: int


class Speech(Schema, ragged="time"):
    features: Float32[Tensor, "time 80"]


def tokens(count: int, least: int, most: int) -> Any:
    rng = np.random.default_rng(0)
    offsets = np.cumsum([0, *rng.integers(least, most + 1, count)])
    ids = pa.LargeListArray.from_arrays(offsets, rng.integers(0, VOCABULARY, offsets[-1]))
    return typed(pa.table({"input_ids": ids}), Tokens)


def pictures(count: int) -> Any:
    return typed(range(count), Picture, lambda i: (torch.randint(256, (3, 224, 224)).byte(), i))


def speech(count: int) -> Any:
    return typed(range(count), Speech, lambda i: (torch.randn(100 + i * 7 % 200, 80),))


WORKLOADS: dict[str, tuple[int, Callable[[], Any]]] = {
    "32 rows of 8 to 128 tokens": (32, partial(tokens, 100_000, 8, 128)),
    "32 rows of 64 to 2,048 tokens": (32, partial(tokens, 30_000, 64, 2048)),
    "4,096 rows of 39 columns": (4096, lambda: typed(*click_log(1 << 18))),
    "128 molecules": (128, lambda: typed(molecules(data_folder()) * 128, Molecule)),
    "32 clips of 100 to 300 x 80 floats": (32, partial(speech, 8000)),
    "32 images of 3 x 224 x 224 bytes": (32, partial(pictures, 4000)),
}


def first_epoch(folder: Path, batch_size: int, *, verified: bool) -> Any:
    """The loader of a dataset that was just opened, and so has verified none of its blocks."""
    dataset = typed(folder)
    if not verified:
        dataset._opened.table._blocks = None
    return dataset.dataloader(batch_size, shuffle=True, seed=0)


def epochs(name: str) -> list[str]:
    batch_size, make = WORKLOADS[name]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        save_dataset(make(), folder)
        runs = {
            verified: epoch(partial(first_epoch, folder, batch_size, verified=verified))
            for verified in (True, False)
        }
        results = in_turns(runs, ROUNDS)
    ours, bare = ([whole for _, whole in results[verified]] for verified in (True, False))
    return [
        name,
        duration(np.median(ours)),
        duration(np.median(bare)),
        f"{speed_up(ours, bare):.2f}x",
    ]


def timed(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def opening(count: int) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        save_dataset(tokens(count, 64, 2048), folder)
        paths = list(folder.glob("*.arrow"))
        runs = {
            "typed": lambda: typed(folder),
            "first batch": lambda: next(iter(first_epoch(folder, 32, verified=True))),
            "pyarrow": lambda: [pa.ipc.open_file(pa.memory_map(str(p))).read_all() for p in paths],
        }
        times = interleaved({name: partial(timed, run) for name, run in runs.items()}, ROUNDS)
        size = sum(path.stat().st_size for path in paths)
    return [f"{size / 2**20:,.0f} MiB", str(len(paths)), *map(duration, times.values())]


def main() -> None:
    header = ["A batch of", "Verified", "Not verified", "Speed"]
    table("The first shuffled epoch, with opening", header, map(epochs, WORKLOADS))
    header = ["On disk", "Files", "`typed`", "And the first batch", "pyarrow's bare mapping"]
    table("Opening a saved dataset of tokens", header, map(opening, [30_000, 300_000]))


if __name__ == "__main__":
    main()
