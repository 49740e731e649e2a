"""How a loader divides a stream among workers and ranks."""

from functools import partial

from typedata._errors import TypedataError
from typedata._loader import checkpoints, ranks
from typedata._loader.config import Config
from typedata._loader.plans import count_batches
from typedata._loader.progress import PartPosition, Progress, Settings
from typedata._loader.protocols import TypedStream
from typedata._loader.ranks import Share
from typedata._loader.runner import Runner
from typedata._loader.stream_pass import Division, StreamPass
from typedata._loader.stream_reader import StreamFetcher
from typedata._schema.schema import Schema


class StreamRunner(Runner):
    def __init__(self, dataset: object, schema: type[Schema], stream: TypedStream) -> None:
        """`stream` is `dataset`, or stands for it if it is a sum of streams."""
        super().__init__(dataset, schema, stream._typed_parts(), [])
        self.stream = stream
        self._left_off: tuple[PartPosition, ...] = ()
        """Where the consumer stopped, if the last pass was left unfinished."""

    def share(self, config: Config) -> Share:
        return ranks.place()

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
        if config.max_tokens or self._part_count(config) > 1 or ranks.place().count > 1:
            raise TypeError("the number of batches in this stream is not known in advance")
        return count_batches(len(self.dataset), config.batch_size or 1, config.drop_last)

    def settings(self, config: Config) -> Settings:
        buckets = self._buckets(config)
        return {
            "stream": self.stream._typedata_name,
            "batch_size": _batch_size(config),
            "drop_last": config.drop_last,
            "world_size": ranks.place().count,
            "lanes": self._part_count(config),
            "bucket_by": buckets and buckets.title,
            "max_tokens": config.max_tokens,
        }

    def begin(self, config: Config) -> Progress:
        last = self.epochs.current
        if last is not None and last.finished:
            self._left_off = ()
        elif last is not None and last.stream is not None:
            self._left_off = last.stream.left_off
        return super().begin(config)

    def open(self, config: Config, progress: Progress) -> StreamPass:
        settings, place, parts = self.settings(config), ranks.place(), self._part_count(config)
        if progress.restored and progress.position:  # something may have changed since the load
            checkpoints.require_same(progress, settings)
        progress.settings = settings.copy
        left_off, start = self._left_off, (PartPosition(),) * parts
        if progress.restored or len(left_off) not in (0, parts):
            left_off = start
        self._left_off = left_off or start
        stateful = self.stream._stateful() is not None
        division = Division(
            self.stream._typedata_name,
            parts,
            place.number,
            self.stream._share_of_ranks(place),
            in_step=config.distributed and config.even_batches and place.count > 1,
            shares_copies=self._keeps_workers(config) or (stateful and not config.num_workers),
        )
        return StreamPass(
            config, progress, partial(self._get_workers, config, progress), division, left_off
        )

    def _fetcher(self, config: Config) -> StreamFetcher:
        fetcher = self._new_fetcher(StreamFetcher, self.stream, config)
        fetcher.batch_size, fetcher.drop_last = _batch_size(config), config.drop_last
        fetcher.replace = config.on_error == "replace"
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
