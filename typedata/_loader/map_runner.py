"""How a loader plans the epochs of a map-style dataset."""

from collections.abc import Iterator, Sequence, Sized
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import DistributedSampler

from typedata._datasets.identity import DataIdentity
from typedata._datasets.protocols import Typed
from typedata._datasets.sources import source_of
from typedata._datasets.sources.source import Key, Source
from typedata._loader.combined import StackFetcher, is_stacked
from typedata._loader.config import Config
from typedata._loader.lightning import IndexRecorder
from typedata._loader.order.buckets import Buckets
from typedata._loader.order.lengths import SampleSizes, given_lengths, scan_lengths, table_lengths
from typedata._loader.order.packing import RowBuckets
from typedata._loader.order.plans import BucketPlan, GivenPlan, Plan, RowPlan, StridedPlan
from typedata._loader.order.samplers import Keys, Order, refuse_missing_weights
from typedata._loader.passes.fetch import Fetcher
from typedata._loader.passes.map_pass import MapPass, Schedule
from typedata._loader.resuming import checkpoints, resizing
from typedata._loader.resuming.keys_checksum import KeysChecksum
from typedata._loader.resuming.peers import (
    Peers,
    require_same_data,
    require_same_epoch,
    require_same_plan,
)
from typedata._loader.resuming.progress import Progress, Settings
from typedata._loader.runner import Runner
from typedata._schema.errors import SampleError, TypedataError
from typedata._schema.schema import Schema
from typedata._workers import accelerate, ranks
from typedata._workers.ranks import ALONE, Share
from typedata._workers.seeds import Seeds, generators_of

_FOLLOW_FROM_LENGTH = ("dataset_length", "lengths", "batches")
"""Settings that change when a dataset grows, which it may between epochs."""


class MapRunner(Runner):
    """The runner of a map-style dataset, which plans each epoch from a sampler's keys."""

    def __init__(
        self,
        dataset: Any,
        schema: type[Schema],
        parts: Sequence[Typed],
        sampler: object,
        *,
        batched: bool,
        generator: torch.Generator | None,
        recorder: IndexRecorder | None,
        name: str,
    ) -> None:
        """`sampler` is a batch sampler if `batched`. `generator` is the loader's first."""
        self._sampler, self._batched, self._recorder = sampler, batched, recorder
        self._key_sampler = sampler
        samplers = [sampler]
        if batched:
            self._key_sampler = getattr(sampler, "sampler", None)
            samplers.insert(0, self._key_sampler)
        super().__init__(dataset, schema, parts, samplers, name)
        self._identity = DataIdentity(dataset)
        self._last_plan: Plan | None = None
        self._read_by_another_loader = False
        """Whether another loader took the last epoch's batches, so that we know no position."""
        self._loaded: Progress | None = None
        """A checkpoint from which no pass has begun."""
        self._finished_passes = 0
        """How many passes have finished whose epoch was simply the next."""
        self._first_generator = generator
        self._length_in_epoch_0 = None
        if not any(part._typedata_epoch.announced for part in parts):
            self._length_in_epoch_0 = _length_of(dataset)
        self._sizes: SampleSizes | None = None
        self._sizes_came_from: tuple[object, ...] = ()
        self._scans_tables = False
        self._drawn_early: dict[Seeds, Keys] = {}
        """An epoch that had to be drawn for `len(loader)`, kept for its pass."""

    def __getstate__(self) -> dict[str, object]:
        return {**super().__getstate__(), "_drawn_early": {}}

    @property
    def _sharder(self) -> DistributedSampler[Any] | None:
        if isinstance(self._key_sampler, DistributedSampler):
            return self._key_sampler
        return None

    def share(self, config: Config) -> Share:
        if self._sharder is not None:
            return Share(self._sharder.rank, self._sharder.num_replicas)
        if config.distributed:
            return ranks.place(config.group)
        return ALONE

    def rank(self, config: Config) -> int:
        if self._sharder is not None:
            return self._sharder.rank
        return super().rank(config)

    def shares_rank(self, config: Config) -> bool:
        if self._sharder is not None:
            return self._sharder.num_replicas < ranks.place().count
        return super().shares_rank(config)

    def check(self, config: Config) -> None:
        super().check(config)
        refuse_missing_weights(self._key_sampler, self.dataset)
        if config.group is not None and self.share(config) != ranks.place(config.group):
            raise TypedataError(
                "The DistributedSampler has other ranks than the group in distributed=. Leave the "
                "sampler out. For Lightning, say Trainer(use_distributed_sampler=False)."
            )
        if config.bucketed and self._batched:
            raise TypedataError(
                "A batch_sampler makes the batches, so bucket_by has nothing to do."
            )
        if config.bucketed and is_stacked(self.dataset):
            raise TypedataError("A StackDataset has several schemas, so it cannot be bucketed.")
        if config.bucketed and not isinstance(self._sampler, Sized):
            raise TypedataError(
                "bucket_by and max_tokens sort a whole epoch: the sampler needs a len."
            )

    def count(self, config: Config) -> int:
        return self._plan(config, self.epochs.to_save()).count()

    def begin(self, config: Config) -> Progress:
        last, plan, self._last_plan = self.epochs.current, self._last_plan, None
        stopped_at = None if last is None or last.finished else last.position
        if isinstance(plan, BucketPlan) and plan.surplus and stopped_at == plan.count():
            raise plan.surplus_error("The last pass stopped there, and lost the rest")
        return super().begin(config)

    def enter(self, progress: Progress) -> None:
        self._read_by_another_loader, self._loaded = False, None
        super().enter(progress)

    def open(self, config: Config, progress: Progress) -> MapPass:
        self._last_plan = plan = self._plan(config, progress, begun=True)
        if isinstance(plan, BucketPlan):
            plan.refuses_surplus = config.stops_at_len
        settings = partial(_settings, plan, self.share(config), _length_of(self.dataset))
        if progress.restored and progress.has_begun:  # something may have changed since the load
            checkpoints.require_same(progress, settings())
        layout = self.schema.__compiled__.layout
        plan.earlier = resizing.earlier_plans(progress.stages, plan, config, layout)
        progress.settings = settings
        peers = self._peers(config, progress.name)
        if peers is not None:
            self._compare_with(peers, plan, progress, settings())
        if plan.share.count == 1 or plan.follows_from_seed:
            peers = None
        seeds = _seeds_of(progress)
        keys = self._keys(plan, seeds)
        too_large = self._too_large(plan, keys)
        schedule = Schedule(plan, keys, seeds, progress, self._recorder, peers)
        get_workers = partial(self._get_workers, config, progress)
        return MapPass(config, progress, get_workers, schedule, self.share(config), too_large)

    # Other ranks

    def _peers(self, config: Config, name: str) -> Peers | None:
        """The ranks that share this dataset, where we know which processes those are."""
        count = self.share(config).count
        if count == 1 or count != ranks.place(config.group).count:
            return None
        return Peers.of(name, config.group)

    def _compare_with(
        self, peers: Peers, plan: Plan, progress: Progress, settings: Settings
    ) -> None:
        assert progress.seeds is not None
        if plan.share.count == 1 or isinstance(plan, StridedPlan):  # each may batch in its own way
            settings = {"dataset_length": settings["dataset_length"]}
        if plan.order.random:
            settings["seed"] = progress.seeds.order
        require_same_plan(peers, settings)
        if self._passes.total() == 1:
            require_same_data(peers, self._data_identity())

    def end(self, config: Config, progress: Progress) -> None:
        peers = self._peers(config, self.name)
        is_random = Order(self._sampler, batched=self._batched).random
        if peers is not None and is_random and config.even_batches and not progress.was_chosen:
            self._finished_passes += 1
            require_same_epoch(peers, self._finished_passes, progress.epoch)

    # Plans

    def _plan(self, config: Config, progress: Progress, *, begun: bool = False) -> Plan:
        plan = self._uncounted_plan(config, progress)
        if isinstance(plan, BucketPlan) and plan.batch_size is None:
            totals, case = plan.sizes.budgeted_totals, plan.trial_key
            if case not in totals:
                keys = self._keys_for_trial(config, plan, progress, begun)
                totals[case] = plan.count_by_trial(keys)
            plan.budgeted_total = totals[case]
        return plan

    def _uncounted_plan(self, config: Config, progress: Progress) -> Plan:
        share = self.share(config)
        even = config.even_batches and self._recorder is None  # each prediction is due once
        buckets = self._buckets(config)
        if buckets is not None:
            sizes = self._measure(config, buckets)
            kind = RowPlan if isinstance(buckets, RowBuckets) else BucketPlan
            return kind(
                Order(self._sampler), config.batch_size, config.drop_last, share, even, sizes
            )
        order = Order(self._sampler, batched=self._batched)
        if self._batched:
            if self._sharder is not None:  # its batches are this rank's already
                share = ALONE
            return GivenPlan(order, None, False, share, even)
        unshuffled = self._sharder is not None and not getattr(self._sharder, "shuffle", True)
        if unshuffled and not progress.deals_whole_batches:
            return StridedPlan(order, config.batch_size or 1, config.drop_last, share, even)
        return Plan(order, config.batch_size or 1, config.drop_last, share, even)

    def _keys(self, plan: Plan, seeds: Seeds) -> Keys:
        drawn, self._drawn_early = self._drawn_early, {}
        return drawn.get(seeds) or plan.order.keys(seeds)

    def _keys_for_trial(self, config: Config, plan: Plan, progress: Progress, begun: bool) -> Keys:
        if plan.order.stateless:
            return plan.order.keys(Seeds(0))
        # A user's sampler is iterated once for each pass, so the pass will use this very draw.
        seeds = progress.seeds or self.seeds(config)
        if not begun:
            self.epochs.announce(progress.epoch, seeds.rng)
        seeds = seeds.of_epoch(progress.epoch)
        keys = plan.order.keys(seeds)
        keys.array()
        self._drawn_early = {seeds: keys}
        return keys

    def _too_large(self, plan: Plan, keys: Keys) -> Iterator[tuple[int, SampleError]]:
        if not isinstance(plan, BucketPlan):
            return iter(())
        name_sample = partial(self._over_budget, source_of(self.dataset), plan.sizes)
        return map(name_sample, plan.too_large(keys))

    def _over_budget(
        self, source: Source, sizes: SampleSizes, index: int
    ) -> tuple[int, SampleError]:
        problem = sizes.buckets.too_large_problem(sizes.padded[index])
        return index, self.schema.__compiled__.checker.refusal(source.id_of(index), [problem])

    # Lengths

    def _measure(self, config: Config, buckets: Buckets) -> SampleSizes:
        count, names = len(self.dataset), buckets.names
        source = count, names, buckets.max_tokens, _ByIdentity(config.lengths)
        if self._sizes is not None and source == self._sizes_came_from:
            return self._sizes
        if config.lengths is None:
            sizes = SampleSizes(buckets, self._found_lengths(config, count, names))
        else:
            sizes = SampleSizes(buckets, given_lengths(config.lengths, count, names))
        self._sizes, self._sizes_came_from = sizes, source
        return sizes

    def _found_lengths(self, config: Config, count: int, names: list[str]) -> np.ndarray:
        if not self._scans_tables:
            source, screen = source_of(self.dataset, self.schema), self.schema.__compiled__.screen
            if (lengths := table_lengths(source, screen, names, count)) is not None:
                return lengths
        return self._scan(config, count, len(names))

    def _scan(self, config: Config, count: int, dims: int) -> np.ndarray:
        # Always as of epoch 0, so that a resumed run finds the same, unless it had other samples.
        epoch = 0
        if count != self._length_in_epoch_0:
            epoch = self.parts[0]._typedata_epoch.announced
        if config.threaded:  # a scan seeds the global generators, which threads would share
            config = replace(config, num_workers=0)
        # In the workers, if there are any: a read in the parent would open files that they inherit.
        with closing(self._start_pool(config, seed=0)) as pool:
            quiet = self.share(config).number > 0
            return scan_lengths(pool, config.prefetch, (count, dims), epoch, quiet=quiet)

    # Checkpoints

    def settings(self, config: Config) -> Settings:
        plan = self._plan(config, self.epochs.upcoming())
        return _settings(plan, self.share(config), _length_of(self.dataset))

    def save(self, config: Config, progress: Progress) -> dict[str, Any]:
        if self._read_by_another_loader:
            raise TypedataError(accelerate.POSITION_UNKNOWN)
        return super().save(config, progress)

    def restore(self, config: Config, state: object, *, strict: bool) -> Progress:
        self._loaded = super().restore(config, state, strict=strict)
        return self._loaded

    def _require_fit(self, config: Config, restored: Progress) -> None:
        plan = self._require_same_settings(config, restored)
        is_under_way = restored.has_begun
        if plan.order.sized and restored.position >= plan.count() and not restored.stages:
            is_under_way = False
        is_own = restored.rank in (None, self.rank(config)) or self._is_alone(config)
        if is_under_way and restored.strict and not is_own and not config.even_batches:
            cause = f"it is rank {restored.rank}'s, and even_batches=False keeps no ranks in step"
            fix = "Save and load each rank's own state"
            raise checkpoints.state_mismatch(
                restored.epoch, cause, fix, checkpoints.NOT_STRICT_HINT
            )
        # A rank with a dataset or a sampler of its own takes only the count from another's state.
        if is_under_way and (is_own or self.share(config).count > 1):
            self._require_same_data(restored)
        if not (is_under_way and restored.strict and (is_own or plan.share.count > 1)):
            restored.keys_checksum = None

    def _is_alone(self, config: Config) -> bool:
        return self.share(config).count == ranks.place().count == 1

    def _require_same_settings(self, config: Config, restored: Progress) -> Plan:
        assert restored.seeds is not None and restored.settings is not None
        self.epochs.announce(restored.epoch, restored.seeds.rng)  # it may set the dataset's length
        plan, saved = self._uncounted_plan(config, restored), restored.settings()
        if self._was_planned_by_scan(plan, saved):
            self._scans_tables, self._sizes = True, None
            plan = self._uncounted_plan(config, restored)
        length = _length_of(self.dataset)
        ignored: tuple[str, ...] = ()
        if restored.epoch and not restored.has_begun:
            ignored = _FOLLOW_FROM_LENGTH
        if resizing.is_resized(saved, _settings(plan, self.share(config), length)):
            plan = self._plan(config, restored)
            now = _settings(plan, self.share(config), length)
            checkpoints.require_same(restored, now, ignored + resizing.MAY_DIFFER)
            resizing.close_stage(restored, now, plan, config)
            return plan
        # A trial need not give the saved run's count if the sampler has a state, or an epoch.
        order, batches = plan.order, saved.get("batches")
        same_trial = order.plain or (order.stateless and not order.sharded)
        if isinstance(plan, BucketPlan) and plan.batch_size is None:
            if same_trial or not isinstance(batches, int):
                plan = self._plan(config, restored)
            else:
                plan.budgeted_total = batches
        checkpoints.require_same(restored, _settings(plan, self.share(config), length), ignored)
        if isinstance(plan, BucketPlan) and saved.get("lengths") == plan.sizes.checksum:
            plan.sizes.budgeted_totals[plan.trial_key] = plan.budgeted_total
        return plan

    def _was_planned_by_scan(self, plan: Plan, saved: Settings) -> bool:
        """Whether the checkpoint's lengths may come from a scan, where ours come from a table.

        A scan counts each bad sample as empty, so its lengths may differ from a table's.
        """
        if not isinstance(plan, BucketPlan) or saved.get("lengths") in (None, plan.sizes.checksum):
            return False
        return source_of(self.dataset, self.schema).is_columnar()

    # Seeds and workers

    def _agreed_order_seed(self, config: Config) -> int | None:
        if self._sharder is not None:
            return int(getattr(self._sharder, "seed", 0))
        return super()._agreed_order_seed(config)

    def _order_generator(self, config: Config) -> torch.Generator | None:
        own = getattr(self._key_sampler, "generator", None)
        if isinstance(own, torch.Generator) and own is not self._first_generator:
            return own
        return config.generator

    def _sampler_seeds(self, config: Config) -> tuple[int, ...]:
        if Order(self._sampler, batched=self._batched).plain:
            return ()
        return tuple(generator.as_seed() for generator in generators_of(self._sampler))

    def _fetcher(self, config: Config) -> Fetcher:
        if is_stacked(self.dataset):
            return self._new_fetcher(StackFetcher, self.dataset, config)
        return self._new_fetcher(Fetcher, self.dataset, config)

    def _worker_settings(self, config: Config) -> tuple[object, ...]:
        lengths = [_length_of(each) for each in (self.dataset, *self.parts)]
        return *config.worker_settings(), lengths

    # For a loader that another library built around our batch sampler

    def _plan_for_another_loader(self, config: Config, progress: Progress) -> Plan:
        plan = self._plan(config, progress, begun=progress is self.epochs.current)
        if accelerate.deals_batches() and not accelerate.only_skips():
            plan.share = ALONE  # dealt twice, most samples would be lost
        return plan

    def count_for_another_loader(self, batch_size: int | None, drop_last: bool) -> int:
        config = replace(self.config, batch_size=batch_size, drop_last=drop_last)
        return self._plan_for_another_loader(config, self.epochs.to_save()).count()

    def batches_for_another_loader(
        self, batch_size: int | None, drop_last: bool
    ) -> Iterator[list[Key]]:
        config = replace(self.config, batch_size=batch_size, drop_last=drop_last)
        accelerate.warn_of_dropped(config.options_of_ours())
        self._refuse_another_loaders_resume(config)
        progress = self.begin(config)
        self._read_by_another_loader = True
        plan, seeds = self._plan_for_another_loader(config, progress), _seeds_of(progress)
        if accelerate.deals_batches() and ranks.place().count > 1:
            settings: Settings = {"dataset_length": _length_of(self.dataset)}
            require_same_plan(Peers.of(progress.name, None), settings)
        keys = self._keys(plan, seeds)
        for _, error in self._too_large(plan, keys):
            raise error
        yield from map(list, plan.batches(keys, seeds.order, KeysChecksum()))

    def _refuse_another_loaders_resume(self, config: Config) -> None:
        loaded = self._loaded
        if loaded is not None and (loaded.has_begun or loaded is not self.epochs.upcoming()):
            raise TypedataError(accelerate.STATE_IS_LOST)
        if not Order(self._sampler, batched=self._batched).random:
            return
        if accelerate.fast_forwards():
            raise TypedataError(accelerate.STATEFUL_IS_BLIND)
        is_known = self._seeds or config.generator or self._agreed_order_seed(config) is not None
        if not is_known and accelerate.skips_batches():
            raise TypedataError(accelerate.SKIPS_UNSEEDED)


class _ByIdentity:
    """A wrapper that is equal only for the very same object, however that compares itself."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other.value is self.value


def _length_of(dataset: object) -> int | None:
    if isinstance(dataset, Sized):
        return len(dataset)
    return None


def _seeds_of(progress: Progress) -> Seeds:
    assert progress.seeds is not None
    return progress.seeds.of_epoch(progress.epoch)


def _settings(plan: Plan, share: Share, dataset_length: int | None) -> Settings:
    settings: Settings = {
        "dataset_length": dataset_length,
        "batch_size": plan.batch_size,
        "drop_last": plan.drop_last,
        "shuffle": plan.order.random,
        "world_size": share.count,
        "even_batches": plan.even or share.count == 1,
        "bucket_by": None,
        "max_tokens": None,
        "batches": None,
    }
    if isinstance(plan, BucketPlan):
        settings["bucket_by"] = plan.sizes.buckets.title
        settings["max_tokens"] = plan.sizes.buckets.max_tokens
        settings["lengths"] = plan.sizes.checksum
    if plan.order.sized:
        settings["batches"] = plan.total()
    return settings
