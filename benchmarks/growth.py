"""Time at ten times the size, on the paths that a plain epoch does not take."""

import contextlib
import logging
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from jaxtyping import Float32
from torch import Tensor

from benchmarks.harness import duration, interleaved, table
from typedata import SampleError, Schema, field, typed

ROUNDS = 5
LARGE = 20_000
"""Floats in a tensor that is pooled."""

Job = Callable[[], Any]


class Vector(Schema):
    x: Float32[Tensor, "d"]


class Listed(Schema, ragged="d"):
    x: Float32[Tensor, "d"] = field(collate="list")


def epoch_of(samples: list[Any], schema: Any, batch_size: int, **options: Any) -> Job:
    loader = typed(samples, schema).dataloader(batch_size, max_errors=None, **options)
    return lambda: list(loader)


def kept_batches(count: int, **options: Any) -> Job:
    return epoch_of([(torch.ones(LARGE),)] * count, Vector, 1, **options)


def odd_sizes(size: int) -> Job:
    samples = [(torch.ones(5 if i % 10 == 3 else 4),) for i in range(size)]
    return epoch_of(samples, Vector, size, on_error="skip")


def one_replaced(size: int) -> Job:
    samples = [(torch.ones(4) / (i != 3),) for i in range(2 * size)]
    return epoch_of(samples, Vector, size, on_error="replace")


def listed_tensors(size: int) -> Job:
    return epoch_of([(torch.ones(LARGE),)] * size, Listed, size)


def wrong_keys(count: int) -> Job:
    body = {"__annotations__": {f"field{number}": int for number in range(count)}}
    schema = type(Schema)("Wide", (Schema,), body)
    sample = {f"column{number}": 0 for number in range(count)}

    def refuse() -> None:
        with contextlib.suppress(SampleError):
            schema.validate(sample)

    return refuse


ROWS: dict[str, tuple[Callable[[int], Job], int]] = {
    "Batches kept in a list": (kept_batches, 400),
    "The same, from a worker": (lambda count: kept_batches(count, num_workers=1), 400),
    "Batch size, a tenth skipped for their size": (odd_sizes, 400),
    "Batch size, one sample replaced": (one_replaced, 1000),
    "Batch size, large listed tensors": (listed_tensors, 400),
    "Wrong keys in one error": (wrong_keys, 100),
}


def timed(job: Job) -> Callable[[], float]:
    def run() -> float:
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    return run


def show(fields: int) -> str:
    """The whole command, with its imports, and its peak memory."""
    program = (
        "import atexit, resource, sys; from typedata._cli import main;"
        "atexit.register(lambda: print(resource.getrusage(0).ru_maxrss, file=sys.stderr)); main()"
    )
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "wide.yaml")
        lines = [f"  field{number}: float32[n 4]\n" for number in range(fields)]
        file.write_text("typedata: 1\nragged: [n]\nfields:\n" + "".join(lines))
        start = time.perf_counter()
        command = [sys.executable, "-c", program, "show", file]
        run = subprocess.run(command, check=True, capture_output=True, text=True)
    mebibytes = int(run.stderr) / 2 ** (20 if sys.platform == "darwin" else 10)
    return f"{duration(time.perf_counter() - start)}, {mebibytes:.0f} MiB"


def main() -> None:
    logging.getLogger("typedata").disabled = True
    # First, since a child process starts with its parent's peak memory as its own.
    shown = [show(999), show(9999)]
    rows = []
    for name, (make, size) in ROWS.items():
        times = interleaved({"small": timed(make(size)), "large": timed(make(10 * size))}, ROUNDS)
        ratio = times["large"] / times["small"]
        rows.append([name, f"{size:,}", *map(duration, times.values()), f"{ratio:.1f}x"])
    rows.append(["Fields in `typedata show`", "999", *shown, ""])
    table("Growth", ["Ten times the", "From", "Time", "At ten times", "Ratio"], rows)


if __name__ == "__main__":
    main()
