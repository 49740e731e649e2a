"""`device="cuda"` against `DataLoader(pin_memory=True)` with `.to(non_blocking=True)`."""

import sys
from typing import Any

import torch
from torch.utils.data import DataLoader

from benchmarks.harness import duration, epoch, interleaved, table
from benchmarks.loaders import fastest_collate
from benchmarks.workloads import WORKLOADS, Workload, audio, detection, images, token_tensors

WEIGHT_SIDE = 4096


def compare(work: Workload, workers: int, weight: torch.Tensor | None) -> list[str]:
    def step(batch: Any) -> None:
        """Read every field on the GPU, perhaps work a while, and wait, as a logged loss does."""
        total = sum(tensor.to("cuda", non_blocking=True).sum() for tensor in batch.values())
        if weight is not None:
            total = total + (weight @ weight).sum()
        total.item()

    collate = fastest_collate(work)
    options = {"batch_size": work.batch_size, "shuffle": True, "num_workers": workers}

    def stock() -> Any:
        return DataLoader(work.unchecked(), collate_fn=collate, pin_memory=True, **options)

    def ours() -> Any:
        return work.checked().dataloader(device="cuda", **options)

    times = interleaved({"stock": epoch(stock, step), "ours": epoch(ours, step)}, 3)
    theirs, mine = times["stock"][0], times["ours"][0]
    busy = "none" if weight is None else "a matmul"
    return [
        work.name,
        str(workers),
        busy,
        duration(theirs),
        duration(mine),
        f"{theirs / mine:.2f}x",
    ]


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a CUDA device.")
    weight = torch.randn(WEIGHT_SIDE, WEIGHT_SIDE, device="cuda")
    rows = (
        compare(work, workers, load)
        for work in (
            build(None, WORKLOADS[build][0]) for build in (token_tensors, audio, images, detection)
        )
        for workers in (0, 2)
        for load in (None, weight)
    )
    header = ["Batch", "Workers", "GPU work", "Stock", "Ours, checked", "Ratio"]
    table(f"Time a step on {torch.cuda.get_device_name()}", header, rows)


if __name__ == "__main__":
    main()
