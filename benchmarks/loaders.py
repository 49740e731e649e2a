"""Our loader at its best setting, with every check on, against each unchecked peer at its best."""

import argparse
import itertools
import multiprocessing
import statistics
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.utils.data import BatchSampler, DataLoader, RandomSampler

from benchmarks.harness import duration, epoch, in_turns, interleaved, per_call, speed_up, table
from benchmarks.workloads import WORKLOADS, Collate, Workload

ROUNDS = 9
WORKERS = 2
PEERS = ("DataLoader", "grain", "torchdata.nodes")

Maker = Callable[[], Iterable[Any]]
Setting = tuple[str, str]
"""A loader's name, and how it is set up."""


class Result(NamedTuple):
    name: str
    collate: str
    rounds: dict[Setting, list[float]]
    """The seconds for a batch, in the steady state."""

    def seconds(self, setting: Setting) -> float:
        return statistics.median(self.rounds[setting])

    def best(self, loader: str) -> list[float]:
        return self.rounds[min((key for key in self.rounds if key[0] == loader), key=self.seconds)]

    def speed_up(self, peer: str) -> float:
        return speed_up(self.best("typedata"), self.best(peer))


def contenders(work: Workload, collate: Collate) -> dict[Setting, Maker]:
    import grain
    import torchdata.nodes as nodes

    plain, size = work.unchecked(), work.batch_size

    def stock(workers: int) -> Maker:
        return lambda: DataLoader(plain, size, True, num_workers=workers, collate_fn=collate)

    def ours(**options: Any) -> Maker:
        return lambda: work.checked().dataloader(size, shuffle=True, **options)

    def fetch(indices: list[int]) -> Any:
        return collate([plain[i] for i in indices])

    def sampler() -> BatchSampler:
        return BatchSampler(RandomSampler(plain), size, False)

    def with_grain(threads: int) -> Maker:
        # Over batches of indices, which spares grain its own cost for each sample.
        options = grain.ReadOptions(threads, 2 * threads)
        return lambda: grain.MapDataset.source(list(sampler())).map(fetch).to_iter_dataset(options)

    def with_nodes(threads: int) -> Maker:
        return lambda: nodes.Loader(
            nodes.ParallelMapper(nodes.SamplerWrapper(sampler()), fetch, threads, method="thread")
        )

    return {
        ("typedata", "no workers"): ours(),
        ("typedata", "processes"): ours(num_workers=WORKERS),
        ("typedata", "threads"): ours(num_workers=WORKERS, worker_method="thread"),
        ("DataLoader", "no workers"): stock(0),
        ("DataLoader", "processes"): stock(WORKERS),
        ("grain", "no workers"): with_grain(0),
        ("grain", "threads"): with_grain(WORKERS),
        ("torchdata.nodes", "no workers"): with_nodes(0),
        ("torchdata.nodes", "threads"): with_nodes(WORKERS),
    }


def fastest_collate(work: Workload) -> Collate:
    data, size = work.unchecked(), work.batch_size
    groups = [[data[i] for i in range(at * size, (at + 1) * size)] for at in range(4)]
    for collate in work.collates:
        assert work.schema.collate(groups[0]) == collate(groups[0]), "all must make the same batch"
    times = interleaved({collate: per_call(collate, groups) for collate in work.collates}, ROUNDS)
    return min(work.collates, key=times.__getitem__)


def measure(build: Callable[..., Workload], batch_size: int, data: Path | None) -> Result:
    multiprocessing.set_start_method(None, force=True)  # the platform's own, for all loaders
    torch.manual_seed(0)
    work = build(data, batch_size)
    collate = fastest_collate(work)
    runs = {key: epoch(make) for key, make in contenders(work, collate).items()}
    rounds = {key: [steady for steady, _ in each] for key, each in in_turns(runs, ROUNDS).items()}
    return Result(f"{work.name}, {batch_size}", collate.__name__, rounds)


def report(results: list[Result]) -> None:
    rows = []
    for result in results:
        alone = speed_up(
            result.rounds["typedata", "no workers"], result.rounds["DataLoader", "no workers"]
        )
        ratios = [alone, *map(result.speed_up, PEERS)]
        rows.append([result.name, *(f"{ratio:.2f}x" for ratio in ratios)])
    header = ["Batch", "`DataLoader`, both without workers", *(f"Best {peer}" for peer in PEERS)]
    table("Speed-up over each unchecked peer", header, rows)

    settings = list(results[0].rounds)
    rows = [
        [result.name, f"`{result.collate}`", *(duration(result.seconds(key)) for key in settings)]
        for result in results
    ]
    table("Time for a batch", ["Batch", "Peers' collate", *map(", ".join, settings)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="the folder of public data sets")
    parser.add_argument("--only", nargs="+", choices=[each.__name__ for each in WORKLOADS])
    arguments = parser.parse_args()
    jobs = [
        (build, size)
        for build, sizes in WORKLOADS.items()
        for size in sizes
        if not arguments.only or build.__name__ in arguments.only
    ]
    # A fresh process for each, since malloc adapts to what it has seen.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        builds, sizes = zip(*jobs, strict=True)
        results = list(pool.map(measure, builds, sizes, itertools.repeat(arguments.data)))
    report(results)


if __name__ == "__main__":
    main()
