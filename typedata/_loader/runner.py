"""What a loader keeps from one pass to the next, and how it begins each."""

import abc
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import torch

from typedata._batch.memory import pool
from typedata._datasets.identity import DataIdentity, Identity, differences
from typedata._datasets.options import joint_options
from typedata._datasets.protocols import Typed
from typedata._datasets.sources.composed import open_tables
from typedata._datasets.transform_seeds import seed_for_worker
from typedata._loader.config import Config
from typedata._loader.order.buckets import Buckets
from typedata._loader.order.epochs import Epochs
from typedata._loader.order.packing import buckets_for
from typedata._loader.passes.base import FetchPool, Pass, Workers
from typedata._loader.passes.error_policy import ErrorLog
from typedata._loader.passes.fetch import Fetcher
from typedata._loader.passes.reproducible import Seeder, keeping_generators
from typedata._loader.resuming import checkpoints
from typedata._loader.resuming.progress import Progress, Settings
from typedata._schema.errors import TypedataError
from typedata._schema.schema import Schema
from typedata._schema.text import first_few
from typedata._workers import accelerate, ranks
from typedata._workers.pools import Inline
from typedata._workers.processes import Processes
from typedata._workers.ranks import Share
from typedata._workers.replies import REPLY_MEMORY
from typedata._workers.seeds import Seeds, draw_seed, mix, seeded
from typedata._workers.threads import Threads

FetcherT = TypeVar("FetcherT", bound=Fetcher)


class Runner(abc.ABC):
    """The state that a loader keeps between passes: its epochs, seeds and persistent workers.

    It does not refer to its loader, so dropping a loader ends its workers at once.
    """

    config: Config
    """The settings as they were last read, for another loader that has only our batch sampler."""

    _identity: DataIdentity | None = None

    def __init__(
        self,
        dataset: Any,
        schema: type[Schema],
        parts: Sequence[Typed],
        samplers: Sequence[object],
        name: str,
    ) -> None:
        """`name` is what other ranks call this loader too."""
        self.dataset, self.schema, self.parts = dataset, schema, parts
        self.options = joint_options(parts)
        self.epochs = Epochs(samplers, parts)
        self.name = name
        self._passes: Counter[int] = Counter()
        """How many passes have begun, by epoch."""
        self._memory = pool.Pool()
        self._persistent: Workers | None = None
        self._seeds: Seeds | None = None
        self._seeds_came_from: tuple[object, ...] = ()

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_persistent": None}

    @abc.abstractmethod
    def count(self, config: Config) -> int:
        """The number of batches, which is `len(loader)`."""

    @abc.abstractmethod
    def share(self, config: Config) -> Share:
        """Our rank, and the number of ranks that share an epoch."""

    def rank(self, config: Config) -> int:
        """The number that sets our workers' draws apart from those of other ranks."""
        return ranks.place(config.group).number

    def shares_rank(self, config: Config) -> bool:
        """Whether other processes have the same rank, as under tensor parallelism."""
        return ranks.place(config.group).count < ranks.place().count

    @abc.abstractmethod
    def settings(self, config: Config) -> Settings:
        """The settings of a pass that would begin now."""

    @abc.abstractmethod
    def open(self, config: Config, progress: Progress) -> Pass:
        """The batches of a pass that has begun."""

    def check(self, config: Config) -> None:
        """Refuse settings that cannot work, without reading anything."""
        config.check(self.schema)
        if config.bucketed and self.options is not None and self.options.many:
            raise TypedataError(
                "bucket_by and max_tokens need one size for each index, and with many=True an "
                "index gives several samples. Use batch_size, or give each sample its own index."
            )
        self._buckets(config)

    def _buckets(self, config: Config) -> Buckets | None:
        if not config.bucketed:
            return None
        return buckets_for(self.schema.__compiled__.layout, config.bucket_by, config.max_tokens)

    # Epochs and checkpoints

    def begin(self, config: Config) -> Progress:
        """Make the next epoch the current one."""
        drawn = None
        if config.seed is None:  # one draw for each pass, whatever the workers
            drawn = draw_seed(config.generator)
        seeds = self.epochs.upcoming().seeds or self.seeds(config, drawn)
        progress = self.epochs.begin()
        progress.seeds, progress.log = seeds, ErrorLog(config.max_errors)
        progress.worker_seed = self._worker_seed(config, drawn, seeds, progress.epoch)
        self._passes[progress.epoch] += 1
        progress.name = f"{self.name}/{progress.epoch}/{self._passes[progress.epoch]}"
        self.enter(progress)
        return progress

    def enter(self, progress: Progress) -> None:
        assert progress.seeds is not None
        self.epochs.current = progress
        self.epochs.announce(progress.epoch, progress.seeds.rng)

    def end(self, config: Config, progress: Progress) -> None:  # noqa: B027
        """React to a pass having given its last batch."""

    def identify_data(self, progress: Progress) -> None:
        if progress.has_begun and progress.data is None:
            own_state = progress.stream and progress.stream.parts[0].own.state
            progress.data = self._data_identity(own_state)

    def save(self, config: Config, progress: Progress) -> dict[str, Any]:
        self.identify_data(progress)
        complete = replace(
            progress,
            settings=progress.settings or partial(self.settings, config),
            seeds=progress.seeds or self.seeds(config),
            rank=self.rank(config),
        )
        return checkpoints.dump(complete)

    def restore(self, config: Config, state: object, *, strict: bool) -> Progress:
        progress = checkpoints.load(state)
        progress.strict = strict
        self._require_fit(config, progress)
        progress.data = None
        self._seeds, self._seeds_came_from = progress.seeds, self._seed_sources(config)
        self.epochs.restore(progress)
        return progress

    @abc.abstractmethod
    def _require_fit(self, config: Config, restored: Progress) -> None:
        """Refuse a checkpoint by all that shows before its pass begins."""

    def _data_identity(self, stream_state: object = None) -> Identity:
        return self._identity.now(stream_state) if self._identity else {}

    def _require_same_data(self, restored: Progress) -> None:
        if not (restored.strict and restored.data):
            return
        if names := differences(restored.data, self._data_identity()):
            which = first_few(names)
            cause = f"it was saved with other data (the difference is in {which})"
            fix = "Give it the same samples in the same order"
            raise checkpoints.state_mismatch(
                restored.epoch, cause, fix, checkpoints.NOT_STRICT_HINT
            )

    # Seeds

    def seeds(self, config: Config, drawn: int | None = None) -> Seeds:
        """The loader's seeds, made anew only if the user sets another seed or generator."""
        sources = self._seed_sources(config)
        if self._seeds is None or sources != self._seeds_came_from:
            self._seeds, self._seeds_came_from = self._new_seeds(config, drawn), sources
        return self._seeds

    def _seed_sources(self, config: Config) -> tuple[object, ...]:
        return config.seed, config.generator, self._order_generator(config)

    def _new_seeds(self, config: Config, drawn: int | None) -> Seeds:
        order = self._agreed_order_seed(config)
        sampler_seeds: tuple[int, ...] = ()
        generator = self._order_generator(config)
        if order is None:
            if drawn is None or generator is not config.generator:
                drawn = draw_seed(generator)
            order, sampler_seeds = drawn, self._sampler_seeds(config)
        if config.seed is not None:
            rng = config.seed
        elif self.share(config).count > 1 or self.shares_rank(config):
            rng = order  # one rank's checkpoint must serve all, however each has seeded torch
        else:
            generator = config.generator or generator or torch.default_generator
            rng = generator.initial_seed() % 2**63
        return Seeds(order, rng, sampler_seeds)

    def _agreed_order_seed(self, config: Config) -> int | None:
        """The seed of the order, or `None` if it is to be drawn."""
        if config.seed is None and self._ranks_share_order(config):
            return 0
        return config.seed

    def _ranks_share_order(self, config: Config) -> bool:
        is_dealt = self.share(config).count > 1 or accelerate.deals_batches()
        return is_dealt or self.shares_rank(config)

    def _order_generator(self, config: Config) -> torch.Generator | None:
        return config.generator

    def _sampler_seeds(self, config: Config) -> tuple[int, ...]:
        return ()

    def _worker_seed(self, config: Config, drawn: int | None, seeds: Seeds, epoch: int) -> int:
        rank = self.rank(config)
        if config.seed is not None:
            return mix(config.seed, epoch, rank) >> 1
        if self.shares_rank(config):  # they must augment alike, however each has seeded torch
            return mix(seeds.order, epoch, rank) >> 1
        assert drawn is not None
        if rank == 0:
            return drawn
        return mix(drawn, rank)  # ranks often seed torch alike, and should not augment alike

    # Workers

    @abc.abstractmethod
    def _fetcher(self, config: Config) -> Fetcher: ...

    def _new_fetcher(self, kind: type[FetcherT], dataset: object, config: Config) -> FetcherT:
        return kind(
            dataset,
            self.schema,
            config.collate_fn,
            config.batch_transform,
            config.on_error != "raise",
            self._buckets(config),
            config.unbatched,
            self._memory,
            self.options,
            self._seeder(config),
            config.threaded,
        )

    def _seeder(self, config: Config) -> Seeder | None:
        if not config.reproducible:
            return None
        return Seeder(self.dataset, [config.collate_fn, config.batch_transform], self.rank(config))

    def _get_workers(self, config: Config, progress: Progress) -> Workers:
        """Workers for a pass: the persistent ones, if they are still what it would start."""
        settings = self._worker_settings(config)
        kept = self._persistent
        if kept and kept.settings == settings and not (kept.pool.closed or kept.pool.stalled):
            return kept
        self._persistent = kept = None
        workers = Workers(self._start_pool(config, progress.worker_seed), settings)
        progress.worker_seed = mix(progress.worker_seed)  # their successors must not repeat them
        if self._keeps_workers(config):
            self._persistent = workers
        return workers

    def _worker_settings(self, config: Config) -> tuple[object, ...]:
        return config.worker_settings()

    def _keeps_workers(self, config: Config) -> bool:
        return config.persistent_workers and config.num_workers > 0

    def _thread_count(self, config: Config) -> int:
        return config.num_workers

    def _start_pool(self, config: Config, seed: int) -> FetchPool:
        fetcher = self._fetcher(config)
        open_tables(self.dataset)
        if config.num_workers == 0 and config.reproducible:
            return Inline(partial(keeping_generators, fetcher.run))
        if config.num_workers == 0 and config.group is not None and self.shares_rank(config):
            return Inline(partial(seeded(seed).run, fetcher.run))
        if config.num_workers == 0:
            return Inline(fetcher.run)
        if config.threaded:
            count = self._thread_count(config)
            return Threads(
                fetcher.run, count, init_fn=config.worker_init_fn, timeout=config.timeout
            )
        return Processes(
            fetcher.run,
            config.num_workers,
            dataset=self.dataset,
            seed=seed,
            init_fn=_ProcessStart(fetcher, config.worker_init_fn),
            timeout=config.timeout,
            context=config.multiprocessing_context,
        )


@dataclass
class _ProcessStart:
    fetcher: Fetcher
    worker_init_fn: Callable[[int], object] | None

    def __call__(self, number: int) -> None:
        self.fetcher.memory = REPLY_MEMORY
        if self.worker_init_fn is not None:
            self.fetcher.set_up_worker(partial(self.worker_init_fn, number))
        fetcher = self.fetcher
        seed_for_worker([fetcher.dataset, fetcher.collate_fn, fetcher.batch_transform])
