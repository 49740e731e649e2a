"""Our loader with every check on, against unchecked ones with a hand-written collate."""

import argparse
import itertools
import multiprocessing
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import BatchSampler, DataLoader, RandomSampler

from benchmarks.harness import duration, epoch, interleaved, per_call, table
from benchmarks.workloads import WORKLOADS, Workload

ROUNDS = 7
WORKERS = 2
PEERS = ("grain", "torchdata.nodes")

Maker = Callable[[], Iterable[Any]]


def contenders(work: Workload) -> dict[str, Maker]:
    import grain
    import torchdata.nodes as nodes

    plain, size = work.unchecked(), work.batch_size

    def stock(workers: int) -> Maker:
        return lambda: DataLoader(plain, size, True, num_workers=workers, collate_fn=work.collate)

    def ours(**options: Any) -> Maker:
        return lambda: work.checked().dataloader(size, shuffle=True, **options)

    def fetch(indices: list[int]) -> Any:
        return work.collate([plain[i] for i in indices])

    def with_grain() -> Iterable[Any]:
        # Over batches of indices, which spares grain its own cost for each sample.
        batches = grain.MapDataset.source(list(BatchSampler(RandomSampler(plain), size, False)))
        return batches.map(fetch).to_iter_dataset(grain.ReadOptions(WORKERS, 2 * WORKERS))

    def with_nodes() -> Iterable[Any]:
        batches = nodes.SamplerWrapper(BatchSampler(RandomSampler(plain), size, False))
        return nodes.Loader(nodes.ParallelMapper(batches, fetch, WORKERS, method="thread"))

    return {
        "stock": stock(0),
        "ours": ours(),
        "stock, workers": stock(WORKERS),
        "processes": ours(num_workers=WORKERS),
        "threads": ours(num_workers=WORKERS, worker_method="thread"),
        "grain": with_grain,
        "torchdata.nodes": with_nodes,
    }


def references(work: Workload) -> dict[str, Callable[[], float]]:
    """A bare copy of a batch's bytes, and tensordict's collate where it can pad these samples."""
    import tensordict

    first = work.collate([work.unchecked()[i] for i in range(work.batch_size)])
    target = np.ones(sum(tensor.nbytes for tensor in first.values()), np.uint8)
    sources = [np.ones_like(target) for _ in range(8)]
    runs = {"memcpy": per_call(lambda source: np.copyto(target, source), sources * 4)}
    if work.name in ("Token tensors", "Audio", "Images"):
        dicts = [tensordict.TensorDict(sample) for sample in work.samples[:512]]
        groups = [dicts[at : at + work.batch_size] for at in range(0, 512, work.batch_size)]
        collate = torch.stack if work.name == "Images" else tensordict.pad_sequence
        runs["tensordict"] = per_call(collate, groups)
    return runs


def measure(build: Callable[[Path | None], Workload], data: Path | None) -> tuple[str, Any]:
    multiprocessing.set_start_method(None, force=True)  # the platform's own, for both loaders
    torch.manual_seed(0)
    work = build(data)
    samples = [work.unchecked()[i] for i in range(work.batch_size)]
    assert work.schema.collate(samples) == work.collate(samples), "the two must make the same batch"
    runs = {name: epoch(make) for name, make in contenders(work).items()}
    return work.name, interleaved(runs | references(work), ROUNDS)


def report(results: dict[str, Any]) -> None:
    for column, title in enumerate(("in the steady state", "over whole epochs")):
        rows = []
        for name, result in results.items():
            time = {key: value[column] for key, value in result.items() if isinstance(value, list)}
            best = min(time["processes"], time["threads"])
            ratios = [time["stock"] / time["ours"]]
            ratios += [time["stock, workers"] / time[way] for way in ("processes", "threads")]
            ratios += [min(time[peer] for peer in PEERS) / best]
            rows.append([name, *(f"{ratio:.2f}x" for ratio in ratios)])
        header = ["Batch", "No workers", "2 processes", "2 threads", "Against the fastest peer"]
        table(f"Batches a second, ours over theirs, {title}", header, rows)

    names = list(dict.fromkeys(itertools.chain(*results.values())))
    rows = [
        [name, *(duration(np.ravel(result[n])[0]) if n in result else "" for n in names)]
        for name, result in results.items()
    ]
    table("Time a batch, in the steady state", ["Batch", *names], rows)


def draw(results: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    series = {
        "typedata, processes (checked)": ("processes", "#1f5fa8"),
        "typedata, threads (checked)": ("threads", "#6fa8dc"),
        "grain (unchecked)": ("grain", "#8a8a8a"),
        "torchdata.nodes (unchecked)": ("torchdata.nodes", "#c4c4c4"),
    }
    figure = Figure((8, 3.8), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(results))
    for number, (label, (key, colour)) in enumerate(series.items()):
        ratios = [result["stock, workers"][0] / result[key][0] for result in results.values()]
        bars = axes.bar(places + (number - 1.5) * 0.21, ratios, 0.2, label=label, color=colour)
        axes.bar_label(bars, fmt="%.1f", fontsize=7)
    axes.axhline(1, color="black", linewidth=0.8, label="DataLoader (unchecked)")
    axes.set_xticks(places, list(results))
    axes.set_ylabel("Batches a second, DataLoader = 1")
    axes.set_title("Two workers, steady state")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(fontsize=8, frameon=False, loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="the folder of public data sets")
    parser.add_argument("--only", nargs="+", choices=[each.__name__ for each in WORKLOADS])
    parser.add_argument("--chart", type=Path, help="write a chart to this file")
    arguments = parser.parse_args()
    builds = [each for each in WORKLOADS if each.__name__ in (arguments.only or [each.__name__])]
    # A fresh process for each workload, since malloc adapts to what it has seen.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        results = dict(pool.map(measure, builds, itertools.repeat(arguments.data)))
    report(results)
    if arguments.chart:
        draw(results, arguments.chart)


if __name__ == "__main__":
    main()
