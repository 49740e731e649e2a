"""Interleaved timing, and tables."""

import statistics
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

PAGE = 4096

torch.set_num_threads(1)


def data_folder() -> Path | None:
    return Path(sys.argv[1]) if len(sys.argv) > 1 else None


def in_turns(runs: Mapping[Any, Callable[[], Any]], rounds: int) -> dict[Any, list[Any]]:
    """Each run's results. A round runs each once, so that noise falls on all alike."""
    results: dict[Any, list[Any]] = {name: [] for name in runs}
    for number in range(rounds):
        names = list(runs)
        for name in names[number % len(names) :] + names[: number % len(names)]:
            results[name].append(runs[name]())
    return results


def interleaved(runs: Mapping[Any, Callable[[], Any]], rounds: int) -> dict[Any, Any]:
    """Each run's median result."""
    return {
        name: [*map(statistics.median, zip(*values, strict=True))]
        if isinstance(values[0], tuple)
        else statistics.median(values)
        for name, values in in_turns(runs, rounds).items()
    }


def speed_up(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """The median of each round's ratio, which holds while the machine changes its pace."""
    return statistics.median(their / our for our, their in zip(ours, theirs, strict=True))


def per_call(function: Callable[[Any], Any], inputs: Sequence[Any]) -> Callable[[], float]:
    """A run that gives the seconds of one call."""

    def run() -> float:
        start = time.perf_counter()
        for item in inputs:
            function(item)
        return (time.perf_counter() - start) / len(inputs)

    return run


def touch(batch: Mapping[str, Any]) -> None:
    """Read every page, as a consumer would: an untouched mapping costs nothing."""
    for value in batch.values():
        flat = value.numpy().reshape(-1)
        flat[:: PAGE // flat.itemsize].copy()


def epoch(
    make: Callable[[], Iterable[Any]], consume: Callable[[Any], Any] = touch
) -> Callable[[], tuple[float, float]]:
    """A run that gives the seconds a batch: in the steady state, and over the whole epoch.

    The steady state is the last three quarters of the batches. The whole epoch includes making the
    loader, and starting and stopping its workers.
    """

    def run() -> tuple[float, float]:
        start, times = time.perf_counter(), []
        for batch in make():
            consume(batch)
            times.append(time.perf_counter())
        whole, warm = time.perf_counter() - start, len(times) // 4
        return (times[-1] - times[warm]) / (len(times) - 1 - warm), whole / len(times)

    return run


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e3), ("µs", 1e6)):
        if seconds * scale >= 0.9995 or unit == "µs":
            return f"{seconds * scale:.3g} {unit}"
    raise AssertionError


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
