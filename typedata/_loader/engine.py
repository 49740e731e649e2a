"""What a `TypedLoader` does, apart from being a `DataLoader`: it runs epochs."""

import abc
import time
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch

from typedata._errors import SampleError
from typedata._loader import ranks
from typedata._loader.adapters import as_output
from typedata._loader.clock import Clock, Progress
from typedata._loader.fetch import Fetcher
from typedata._loader.options import Options
from typedata._loader.order import mix
from typedata._loader.policy import Ledger
from typedata._memory.pool import Pool
from typedata._runtime.device import on_device, resolve_device
from typedata._runtime.processes import Processes
from typedata._runtime.workers import Failure, Inline, Threads, Workers


@dataclass
class Setup:
    """The `DataLoader` settings that an epoch needs. They may be changed between epochs."""

    num_workers: int
    prefetch_factor: int | None
    persistent_workers: bool
    pin_memory: bool
    timeout: float
    worker_init_fn: Any
    multiprocessing_context: Any
    generator: torch.Generator | None


class Engine(abc.ABC):
    """The parts that map-style datasets and streams share."""

    def __init__(self, fetcher: Fetcher, options: Options, setup: Setup, clock: Clock) -> None:
        self.fetcher, self.options, self.setup, self.clock = fetcher, options, setup, clock
        self.ledger = Ledger(options.max_errors)
        self.lent_out = False
        """Whether another loader took the last epoch's batches, so that we know no position."""
        self._persistent: Workers | None = None
        fetcher.memory = Pool()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_persistent": None}

    @abc.abstractmethod
    def count(self) -> int:
        """`len(loader)`."""

    @abc.abstractmethod
    def fits(self) -> dict[str, Any]:
        """What must be the same for a checkpoint to mean the same batches."""

    @abc.abstractmethod
    def steps(self, progress: Progress, ledger: Ledger) -> Iterator[Any]:
        """The `Step`s and `Failure`s of a pass."""

    def place(self) -> tuple[int, int]:
        """Our rank, and the number of ranks that share an epoch."""
        return ranks.place() if self.options.distributed else (0, 1)

    def order_seed(self) -> int:
        if self.options.seed is not None:
            return self.options.seed
        return 0 if self.shares_order() else self._draw()

    def shares_order(self) -> bool:
        """Whether ranks must agree on one order, because we or accelerate deal it out."""
        return self.place()[1] > 1 or ranks.accelerate_deals()

    def _draw(self) -> int:
        drawn = torch.empty((), dtype=torch.int64, device="cpu").random_(
            generator=self.setup.generator
        )
        return int(drawn)

    @cached_property
    def seeds(self) -> list[int]:
        """One for the order, and one for `dataset.rng`."""
        order, generator = self.order_seed(), self.setup.generator or torch.default_generator
        if self.options.seed is not None:
            return [order, self.options.seed]
        # One rank's checkpoint must serve all, and each may have seeded torch differently.
        return [order, order if self.place()[1] > 1 else generator.initial_seed() % 2**63]

    @property
    def depth(self) -> int:
        return max(1, self.setup.num_workers * (self.setup.prefetch_factor or 2))

    def thread_count(self) -> int:
        return self.setup.num_workers

    @contextmanager
    def workers(self, epoch: int, *, scanning: bool = False) -> Iterator[Workers]:
        setup, workers = self.setup, self._persistent
        if workers is not None and not workers.closed:
            yield workers
            return
        fetcher = replace(self.fetcher)
        threaded = self.options.worker_method == "thread"
        # A scan seeds the global generators, which threads would share.
        if setup.num_workers == 0 or (scanning and threaded):
            workers = Inline(fetcher)
        elif threaded:
            workers = Threads(fetcher, self.thread_count(), setup.worker_init_fn, setup.timeout)
        else:
            seed = self._draw() if self.options.seed is None else self.options.seed
            workers = Processes(
                fetcher,
                setup.num_workers,
                setup.worker_init_fn,
                setup.timeout,
                setup.multiprocessing_context,
                mix(seed, epoch, ranks.place()[0]) >> 1,
            )
        if setup.persistent_workers and not scanning:
            self._persistent = workers
            weakref.finalize(self, workers.close)
            yield workers
        else:
            with closing(workers):
                yield workers

    def run(self) -> Iterator[Any]:
        """One pass. It yields batches, and a `Failure` for each batch that could not be made."""
        started, progress = time.perf_counter(), self.clock.begin(self.seeds[1])
        self.ledger = ledger = Ledger(self.options.max_errors)
        whole, stats, output = progress.position == 0, ledger.stats, self.options.output
        with ExitStack() as stack:
            stack.callback(ledger.log, progress.epoch)
            steps = stack.enter_context(closing(self.steps(progress, ledger)))  # type: ignore[type-var]
            steps = on_device(steps, resolve_device(self.options.device), self.setup.pin_memory)
            for step in stack.enter_context(closing(steps)):  # type: ignore[type-var]
                if not isinstance(step, Failure):
                    self.clock.advance(progress, step.position, step.stream)
                    stats.add(step.tally)
                    step = as_output(step.batch, output)
                stats.wait_seconds += time.perf_counter() - started
                yield step
                del step
                started = time.perf_counter()
            # One rank's share may be all bad while the epoch is not.
            if ledger.errors and whole and not stats.batches and self.place()[1] == 1:
                raise ledger.no_good_sample()
        self.clock.end(progress)


class Pass:
    """An iterator over one epoch. It starts at the first `next`: Lightning sets the epoch late."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._batches = engine, engine.run()
        self._fatal: Exception | None = None

    def __iter__(self) -> "Pass":
        return self

    def __len__(self) -> int:
        return self._engine.count()

    def __next__(self) -> Any:
        if self._fatal is not None:  # or a caller that goes on would take the epoch for finished
            raise self._fatal
        try:
            batch = next(self._batches)
        except (RuntimeError, SampleError) as error:
            self._fatal = error
            raise
        if type(batch) is not Failure:
            return batch
        try:
            raise batch.error
        finally:
            del batch
