"""How a loader divides a stream among workers and ranks."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch

from typedata._datasets.identity import DataIdentity
from typedata._datasets.protocols import TypedStream
from typedata._loader.config import Config
from typedata._loader.order.plans import count_batches
from typedata._loader.passes.stream_copies import stands_midway
from typedata._loader.passes.stream_cursor import Opening
from typedata._loader.passes.stream_pass import StreamDivision, StreamPass
from typedata._loader.passes.stream_reader import StreamFetcher
from typedata._loader.resuming import checkpoints
from typedata._loader.resuming.peers import Peers
from typedata._loader.resuming.progress import (
    PartPosition,
    PassStart,
    Progress,
    ReachedBy,
    Settings,
)
from typedata._loader.resuming.stream_proofs import StreamProofs
from typedata._loader.runner import Runner
from typedata._schema.errors import TypedataError
from typedata._schema.schema import Schema
from typedata._workers import accelerate, ranks
from typedata._workers.ranks import Share
from typedata._workers.seeds import generators_of, mix

Starts = tuple[PassStart | None, ...]
"""Where a pass begins, for each part of the stream."""


class StreamRunner(Runner):
    """The runner of a stream, which decides how each pass is divided."""

    def __init__(
        self, dataset: object, schema: type[Schema], stream: TypedStream, name: str
    ) -> None:
        """`stream` is `dataset`, or stands for it if it is a sum of streams."""
        super().__init__(dataset, schema, stream._typed_parts(), [], name)
        self.stream = stream
        if stream._stateful() is not None:  # any other proves its data by its replay
            self._identity = DataIdentity(dataset)

    def share(self, config: Config) -> Share:
        return ranks.place(config.group)

    def check(self, config: Config) -> None:
        super().check(config)
        if config.lengths is not None:
            raise TypedataError("A stream is measured as it is read, so it takes no lengths.")
        self._part_count(config)

    def _part_count(self, config: Config) -> int:
        """How many parts the stream comes in: one, unless it splits itself among the workers."""
        workers = config.num_workers
        if workers < 2 or self.stream._share_of_workers(Share(0, workers)).count == workers:
            return 1
        if config.threaded:
            raise TypedataError(
                "A stream with splits_workers=True asks get_worker_info() for its part, which "
                "threads do not have. Use worker_method='process'."
            )
        return workers

    def count(self, config: Config) -> int:
        # A wrong length would make a trainer stop early, so an unsure one is none.
        if config.max_tokens or self._part_count(config) > 1 or self.share(config).count > 1:
            raise TypeError("the number of batches in this stream is not known in advance")
        return count_batches(len(self.dataset), config.batch_size or 1, config.drop_last)

    def settings(self, config: Config) -> Settings:
        buckets = self._buckets(config)
        return {
            "stream": self.stream._typedata_name,
            "batch_size": _batch_size(config),
            "drop_last": config.drop_last,
            "world_size": self.share(config).count,
            "lanes": self._part_count(config),
            "bucket_by": buckets and buckets.title,
            "max_tokens": config.max_tokens,
        }

    # Passes

    def begin(self, config: Config) -> Progress:
        last = self.epochs.current
        progress = super().begin(config)
        if last is not None and not progress.restored:
            progress.starts = starts_after(last)
        return progress

    def enter(self, progress: Progress) -> None:
        for part in self.parts:
            part._typedata_epoch.prepared = accelerate.PreparedStream()
        super().enter(progress)

    def open(self, config: Config, progress: Progress) -> StreamPass:
        settings, rank = self.settings(config), self.share(config)
        if progress.restored and progress.position:  # something may have changed since the load
            checkpoints.require_same(progress, settings)
        progress.settings = settings.copy
        is_stateful = self.stream._stateful() is not None
        shares_copies = self._keeps_workers(config) or (is_stateful and not config.num_workers)
        opening, parts = self._opening(config, progress), self._part_count(config)
        if shares_copies:
            progress.window_size = opening.window_size, opening.window_size // opening.share.count
        if len(progress.starts) != parts:
            progress.starts = (self._start_without_a_last_pass(progress),) * parts
        openings = [self._of_part(opening, config, progress, part) for part in range(parts)]
        in_step = bool(config.distributed) and config.even_batches and rank.count > 1
        return StreamPass(
            config,
            progress,
            partial(self._get_workers, config, progress),
            StreamDivision(openings, in_step, shares_copies),
            self._proofs(config, progress, opening),
        )

    def _opening(self, config: Config, progress: Progress) -> Opening:
        """How to read the stream, as far as all its parts have that in common."""
        assert progress.seeds is not None
        rank, parts = self.share(config), self._part_count(config)
        share = self.stream._share_of_ranks(rank)
        rows = _batch_size(config) or 1
        if buckets := self._buckets(config):
            rows = buckets.window(_batch_size(config))
        has_copies = share.count > 1 or (parts == 1 and config.num_workers > 1)
        has_siblings = parts > 1 or share.count < rank.count
        seeds = progress.seeds.of_epoch(progress.epoch)
        generator_seeds = seeds.sampler or (seeds.order,) * len(generators_of(None))
        # One that we would deal out draws alike for any number of workers, and in a replay.
        is_ours = self.stream.splits_workers is False and not has_siblings and progress.seeds_stream
        if config.threaded or config.reproducible or not (has_copies or is_ours):
            generator_seeds = ()
        return Opening(
            rank,
            share,
            rows * share.count,
            seed=seeds.order if progress.seeds_stream else None,
            generator_seeds=generator_seeds,
            has_copies=has_copies,
            has_siblings=has_siblings,
            strict=progress.strict,
        )

    def _of_part(self, opening: Opening, config: Config, progress: Progress, part: int) -> Opening:
        splits_ranks = opening.share.count < opening.rank.count
        own_rank = opening.rank.number if splits_ranks else 0
        seeds = tuple(mix(seed, part, own_rank) for seed in opening.generator_seeds)
        # Ranks begin a pass at the same item only if they take turns at every step.
        is_own = progress.rank in (None, opening.rank.number)
        is_of_another_rank = not is_own and (splits_ranks or config.bucketed)
        return opening._replace(
            part=part, generator_seeds=seeds, is_of_another_rank=is_of_another_rank
        )

    def _start_without_a_last_pass(self, progress: Progress) -> PassStart | None:
        # New workers would begin every epoch where a pass without workers once stopped.
        is_stale = progress.window_size is None and stands_midway(self.stream)
        return PassStart() if progress.starts or is_stale else None

    def _proofs(self, config: Config, progress: Progress, opening: Opening) -> StreamProofs:
        peers = Peers.of(progress.name, config.group) if opening.rank.count > 1 else None
        is_dealt = opening.share.count > 1
        # Ranks that go on from states of their own may begin at different items.
        goes_on = progress.restored or any(each and each.after_break for each in progress.starts)
        begin_alike = not goes_on or self.stream._stateful() is None
        copies = peers if is_dealt and begin_alike else None
        siblings = None if is_dealt else peers
        return StreamProofs(self.stream._typedata_name, progress.epoch, opening, copies, siblings)

    # Checkpoints

    def save(self, config: Config, progress: Progress) -> dict[str, Any]:
        last = self.epochs.current
        if last is None and any(part._typedata_epoch.prepared.was_read for part in self.parts):
            raise TypedataError(accelerate.POSITION_UNKNOWN)
        if progress.seeds is None and last is not None:  # its pass has not begun
            starts = starts_after(last)
            if len(starts) == self._part_count(config) and (not last.finished or is_plain(starts)):
                progress = replace(progress, starts=starts)
        return super().save(config, progress)

    def restore(self, config: Config, state: object, *, strict: bool) -> Progress:
        progress = super().restore(config, state, strict=strict)
        for part in self.parts:
            loaded = progress.epoch, progress.position
            part._typedata_epoch.prepared = accelerate.PreparedStream(loaded)
        return progress

    def _require_fit(self, config: Config, restored: Progress) -> None:
        checkpoints.require_same(restored, self.settings(config))
        if restored.position and restored.rank == self.rank(config):
            self._require_same_data(restored)

    # Seeds and workers

    def _sampler_seeds(self, config: Config) -> tuple[int, ...]:
        """The seeds of the stream's generators.

        Without workers, a stream's generators follow from the program's, as a sampler's do.
        """
        if config.num_workers or self.stream.splits_workers is not False:
            return ()
        return tuple(generator.as_seed() for generator in generators_of(None))

    def _fetcher(self, config: Config) -> StreamFetcher:
        fetcher = self._new_fetcher(StreamFetcher, self.stream, config)
        fetcher.batch_size, fetcher.drop_last = _batch_size(config), config.drop_last
        fetcher.replace = config.on_error == "replace"
        fetcher.in_own_process = config.num_workers > 0 and not config.threaded
        return fetcher

    def _worker_settings(self, config: Config) -> tuple[object, ...]:
        return *config.worker_settings(), config.batch_size, config.drop_last

    def _keeps_workers(self, config: Config) -> bool:
        if config.threaded and self.stream._stateful() is not None:
            return True  # an old pass's thread must not read ahead while a new one's begins
        return super()._keeps_workers(config)

    def _thread_count(self, config: Config) -> int:
        return 1  # threads would share one iterator


def _batch_size(config: Config) -> int | None:
    if config.max_tokens:
        return None
    return config.batch_size or 1


def starts_after(last: Progress) -> Starts:
    """Where the consumer stopped in a pass. Empty if that pass's copies of the stream are gone."""
    if last.window_size is None:
        return ()
    places = last.stream.parts if last.stream else (PartPosition(),) * len(last.starts)
    if last.finished:
        places = last.ends
    return tuple(_start_after(last, *pair) for pair in zip(last.starts, places, strict=True))


def _start_after(last: Progress, start: PassStart | None, place: PartPosition) -> PassStart | None:
    assert last.window_size is not None
    if start is None and place.window == 0:  # its worker has read ahead, and was not heard
        start = PassStart()
    if start is None or (place.ended and place.own.state is None):
        return None
    items, rows = last.window_size
    state, taken = start.state if place.own.state is None else place.own.state, 0
    if not place.ended:
        windows = place.own.items // items
        beyond_state = (place.window - windows) * rows  # there is none while it is read ahead
        taken = start.taken >> windows * rows | (place.taken + 1 << beyond_state) - 1
    reached_by = ReachedBy(place.reading, place.own.items, place.ended)
    return PassStart(state, last.epoch, taken, not last.finished, reached_by)


def is_plain(value: object) -> bool:
    """Whether `torch.load(weights_only=True)` can read a value."""
    if type(value) is dict:
        return all(map(is_plain, value.items()))
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    return value is None or type(value) in (bool, int, float, str, bytes, torch.Tensor)
