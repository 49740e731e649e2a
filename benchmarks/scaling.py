"""Time and memory at ten times the batch size, and at ten times the fields."""

import tracemalloc
from typing import Any

import torch
from jaxtyping import Float32
from torch import Tensor

from benchmarks.harness import epoch, interleaved, table
from typedata import Schema, typed

BATCHES = 40


def loader(batch_size: int, fields: int, length: int) -> Any:
    names = [f"field{number}" for number in range(fields)]
    body = {"__annotations__": dict.fromkeys(names, Float32[Tensor, "n"])}
    schema = type(Schema)("Wide", (Schema,), body, ragged="n")
    sizes = torch.linspace(length / 2, length, 16).long().tolist()
    samples = [{name: torch.rand(size) for name in names} for size in sizes]
    return typed(samples * (batch_size * BATCHES // 16), schema).dataloader(batch_size)


def peak_bytes(batches: Any) -> int:
    tracemalloc.start()
    for _ in batches:
        pass
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> None:
    shapes = {"base": (16, 2), "batch size": (160, 2), "fields": (16, 20)}
    rows = []
    for length in (128, 100_000):
        loaders = {name: loader(*shape, length) for name, shape in shapes.items()}
        memory = {name: peak_bytes(each) for name, each in loaders.items()}
        times = interleaved({name: epoch(lambda e=each: e) for name, each in loaders.items()}, 7)
        for name in ("batch size", "fields"):
            ratios = times[name][0] / times["base"][0], memory[name] / memory["base"]
            rows.append([f"up to {length:,}", name, *(f"{ratio:.1f}x" for ratio in ratios)])
    header = ["Floats a field", "Ten times the", "Time", "Peak memory allocated"]
    table("From 16 samples of 2 ragged fields, no workers", header, rows)


if __name__ == "__main__":
    main()
