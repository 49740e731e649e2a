"""Planning an epoch of millions of samples, and what bucketing gains in training."""

import time
import tracemalloc
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from benchmarks.harness import data_folder, duration, interleaved, table
from benchmarks.workloads import Checked, Tagged
from typedata import typed

BATCHING = {
    "shuffled": {"batch_size": 32},
    "`bucket_by`": {"batch_size": 32, "bucket_by": "seq"},
    "`max_tokens=4096`": {"max_tokens": 4096},
}


def plan(lengths: np.ndarray, options: dict[str, Any]) -> float:
    """The seconds from nothing to `len(loader)` and the first batch."""
    dataset = Checked([{"ids": [1], "tags": [1]}], len(lengths), None)
    dataset.schema = Tagged
    given = {} if options == BATCHING["shuffled"] else {"lengths": lengths}
    start = time.perf_counter()
    loader = dataset.dataloader(shuffle=True, seed=0, **options, **given)
    len(loader), next(iter(loader))
    return time.perf_counter() - start


def planning() -> None:
    large = np.random.default_rng(0).gamma(2, 60, 10_000_000).clip(1, 2048).astype(np.int32)
    rows = []
    for name, options in BATCHING.items():
        runs = {n: lambda n=n, o=options: plan(large[:n], o) for n in (1_000_000, 10_000_000)}
        small, big = interleaved(runs, 3).values()
        tracemalloc.start()
        plan(large, options)
        peak = tracemalloc.get_traced_memory()[1] / len(large)
        tracemalloc.stop()
        rows.append([name, duration(small), duration(big), f"{big / small:.1f}x", f"{peak:.0f}"])
    header = ["Batches", "1 million", "10 million", "Ratio", "Peak bytes a sample"]
    table("Planning an epoch", header, rows)


def sentence_lengths(data: Path | None) -> list[int]:
    if data is None:
        return (np.random.default_rng(0).gamma(1.6, 7.5, 2000).astype(int) + 1).tolist()
    [file] = (data / "text_ud_ewt").glob("*.conllu")
    sentences = file.read_text(encoding="utf-8").strip().split("\n\n")
    return [sum(row.split("\t")[0].isdigit() for row in each.split("\n")) for each in sentences]


def training(data: Path | None) -> None:
    lengths = sentence_lengths(data)
    samples = [(torch.randint(2000, (n,)), torch.randint(17, (n,))) for n in lengths]
    embed, head = torch.nn.Embedding(2000, 64), torch.nn.Linear(64, 17)
    layer = torch.nn.TransformerEncoderLayer(64, 4, 256, batch_first=True)
    optimizer = torch.optim.SGD(torch.nn.ModuleList([embed, layer, head]).parameters(), 0.01)

    def train(**options: Any) -> tuple[float, float]:
        loader = typed(samples, Tagged).dataloader(shuffle=True, **options)
        start = time.perf_counter()
        for batch in loader:
            logits = head(layer(embed(batch.ids), src_key_padding_mask=~batch.mask_of("seq")))
            optimizer.zero_grad()
            cross_entropy(logits.flatten(0, 1), batch.tags.flatten()).backward()
            optimizer.step()
        return sum(lengths) / (time.perf_counter() - start), loader.stats.padding_share

    results = interleaved(
        {
            "32, shuffled": lambda: train(batch_size=32),
            "32, `bucket_by`": lambda: train(batch_size=32, bucket_by="seq", lengths=lengths),
            "`max_tokens=512`": lambda: train(max_tokens=512, lengths=lengths),
        },
        5,
    )
    base = results["32, shuffled"][0]
    rows = [
        [name, f"{padding:.1%}", f"{rate:,.0f}", f"{rate / base:.1f}x"]
        for name, (rate, padding) in results.items()
    ]
    source = "the lengths of the treebank's sentences" if data else "made lengths"
    header = ["Batches", "Padding", "Real tokens a second", "Ratio"]
    table(f"Training one transformer layer, on {source}", header, rows)


if __name__ == "__main__":
    planning()
    training(data_folder())
