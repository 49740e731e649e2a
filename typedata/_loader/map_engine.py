"""Epochs over a map-style dataset."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from typedata._errors import SampleError
from typedata._loader import ranks
from typedata._loader.adapters import warn_of_lost
from typedata._loader.clock import Clock, Progress
from typedata._loader.engine import Engine, Setup
from typedata._loader.fetch import Fetcher, Task
from typedata._loader.options import Options
from typedata._loader.order import mix
from typedata._loader.plan import BucketPlan, Plan, spares
from typedata._loader.policy import Ledger
from typedata._loader.steps import MapPass, prefetched
from typedata._runtime.workers import Failure

SCAN_CHUNK = 256


class MapEngine(Engine):
    def __init__(
        self,
        fetcher: Fetcher,
        options: Options,
        setup: Setup,
        clock: Clock,
        plan: Plan,
        wrapper: Any,
    ) -> None:
        super().__init__(fetcher, options, setup, clock)
        self.plan = plan
        self.wrapper = wrapper
        """In `predict`, Lightning reads the batches' indices off a wrapper around our sampler."""
        self.even = options.even_batches and wrapper is None

    def place(self) -> tuple[int, int]:
        sharder = self.plan.sharder
        return super().place() if sharder is None else (sharder.rank, sharder.num_replicas)

    def order_seed(self) -> int:
        if self.plan.sharder is not None:
            return int(getattr(self.plan.sharder, "seed", 0))
        if self.options.distributed and self.options.seed is not None:
            ranks.require_agreement(
                f"seed/{self._size()}/{self.plan.batch_size}",
                self.options.seed,
                f"This rank's loader has seed={self.options.seed}, and another's has not. With "
                "distributed=True all ranks share one order, so give them one seed.",
            )
        return super().order_seed()

    def _size(self) -> int | None:
        dataset = self.fetcher.dataset
        return len(dataset) if hasattr(dataset, "__len__") else None

    def count(self) -> int:
        self._measure()
        return self.plan.count_for(*self.place(), self.even)

    def fits(self) -> dict[str, Any]:
        plan, world = self.plan, self.place()[1]
        fits = {
            "dataset_length": self._size(),
            "batch_size": plan.batch_size,
            "drop_last": plan.drop_last,
            "shuffle": plan.order.random,
            "world_size": world,
            "even_batches": self.even or world == 1,
            "bucket_by": None,
            "max_tokens": self.options.max_tokens,
        }
        if isinstance(plan, BucketPlan):
            self._measure()
            fits["bucket_by"] = " ".join(plan.buckets.names)
            fits["lengths"] = plan.checksum
        sized = hasattr(getattr(plan, "batch_sampler", plan.sampler), "__len__")
        return fits | {"batches": plan.count() if sized else None}

    def steps(self, progress: Progress, ledger: Ledger) -> Iterator[Any]:
        self.lent_out = self.clock.resumed = False
        self._measure()
        (rank, world), plan, epoch = self.place(), self.plan, progress.epoch
        seed = mix(self.seeds[0], epoch)
        for index, error in self._too_large(seed):
            if not self.fetcher.tolerant:
                raise error
            ledger.record(index, error)
            ledger.stats.skipped += 1
        batches = plan.batches_for(seed, rank, world, self.even)
        if self.wrapper is not None:
            vars(self.wrapper._batch_sampler)["feed"] = batches
            batches = iter(self.wrapper)
        support = cache(lambda: plan.support(seed))
        with self.workers(epoch) as workers:
            yield from MapPass(
                workers,
                self.depth,
                self.seeds[1],
                epoch,
                ledger,
                replace=self.options.on_error == "replace",
                never_empty=self.even and world > 1,
                spares=lambda position: spares(support(), mix(seed, position, rank)),
                fits=plan.fits,
            ).steps(batches, progress.position)

    def _too_large(self, seed: int) -> Iterator[tuple[int, SampleError]]:
        checker = self.fetcher.schema.__compiled__.checker
        for index, problem in self.plan.too_large(seed):
            yield index, checker.refusal(self.fetcher.source.id_of(index), [problem])

    def _measure(self) -> None:
        """Give a bucketing plan its lengths: those passed, or those that one scan finds."""
        plan = self.plan
        if not isinstance(plan, BucketPlan) or plan.measured:
            return
        count, names = len(self.fetcher.dataset), plan.buckets.names
        given = self.options.lengths is not None
        plan.set_lengths(
            self.options.given_lengths(count, names) if given else self._scan(count, names)
        )
        if self.shares_order():
            ranks.require_agreement(
                f"lengths/{count}/{names}",
                plan.checksum,
                "The ranks found different lengths, so each would bucket differently and samples "
                "would be lost. Pass all of them the same lengths=.",
            )

    def _scan(self, count: int, names: list[str]) -> np.ndarray:
        from rich.console import Console
        from rich.progress import Progress as Bar

        lengths = np.zeros((count, len(names)), np.int64)
        chunk = max(1, min(SCAN_CHUNK, count // 100))
        parts = (range(at, min(at + chunk, count)) for at in range(0, count, chunk))
        tasks = enumerate(Task("measure", 0, 0, part) for part in parts)
        # In the workers, if there are any: a read in the parent would open files that they inherit.
        with (
            self.workers(0, scanning=True) as workers,
            Bar(
                console=Console(stderr=True), redirect_stdout=False, disable=self.place()[0] > 0
            ) as bar,
        ):
            line = bar.add_task(f"Measuring {count:,} samples to bucket them", total=count)
            for task, measured in prefetched(workers, tasks, self.depth):
                if isinstance(measured, Failure):
                    raise measured.error
                lengths[task.argument.start : task.argument.stop] = measured
                bar.advance(line, len(measured))
        return lengths

    def _place_for_another_loader(self) -> tuple[int, int]:
        # accelerate deals a batch sampler out itself. Dealt twice, most samples would be lost.
        return (0, 1) if ranks.accelerate_deals() else self.place()

    def count_for_another_loader(self) -> int:
        self._measure()
        return self.plan.count_for(*self._place_for_another_loader(), self.even)

    def batches_for_another_loader(self) -> Iterator[list[Any]]:
        lost = self.options.lost_outside()
        warn_of_lost(lost + ["load_state_dict"] * self.clock.resumed)
        self._measure()
        self.lent_out, self.clock.resumed = True, False
        seed = mix(self.seeds[0], self.clock.begin(self.seeds[1]).epoch)
        for _, error in self._too_large(seed):
            raise error
        yield from self.plan.batches_for(seed, *self._place_for_another_loader(), self.even)
