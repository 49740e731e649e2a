"""Epochs over a stream."""

from collections.abc import Iterator
from typing import Any

from typedata._errors import TypedataError
from typedata._loader import ranks
from typedata._loader.clock import Progress
from typedata._loader.engine import Engine
from typedata._loader.policy import Ledger
from typedata._loader.streams import StreamFetcher, StreamPass


class StreamEngine(Engine):
    fetcher: StreamFetcher

    def place(self) -> tuple[int, int]:
        return ranks.place()

    def lanes(self) -> int:
        """How many parts the stream comes in: one, unless it splits itself among the workers."""
        count = self.setup.num_workers
        if count < 2 or self.fetcher.dataset._share_of_workers((0, count))[1] == count:
            return 1
        if self.options.worker_method == "thread":
            raise TypedataError(
                "A stream with splits_workers=True asks get_worker_info() for its part, which "
                "threads do not have. Use worker_method='process'."
            )
        return count

    def thread_count(self) -> int:
        return 1  # threads would share one iterator

    @property
    def depth(self) -> int:
        return max(1, self.setup.num_workers) if self.fetcher.buckets else super().depth

    def _even(self) -> bool:
        return self.options.distributed and self.options.even_batches and self.place()[1] > 1

    def count(self) -> int:
        size, world = self.fetcher.batch_size, self.place()[1]
        # A wrong length would make a trainer stop early, so an unsure one is none.
        if size is None or self.lanes() > 1 or world > 1:
            raise TypeError("the number of batches in this stream is not known in advance")
        full, rest = divmod(len(self.fetcher.dataset), size)
        return full + bool(rest and not self.fetcher.drop_last)

    def fits(self) -> dict[str, Any]:
        buckets = self.fetcher.buckets
        return {
            "stream": self.fetcher.dataset._typedata_name,
            "batch_size": self.fetcher.batch_size,
            "drop_last": self.fetcher.drop_last,
            "world_size": self.place()[1],
            "lanes": self.lanes(),
            "bucket_by": buckets and " ".join(buckets.names),
            "max_tokens": self.options.max_tokens,
        }

    def steps(self, progress: Progress, ledger: Ledger) -> Iterator[Any]:
        place, lanes = self.place(), self.lanes()
        share = self.fetcher.dataset._share_of_ranks(place)
        with self.workers(progress.epoch) as workers:
            yield from StreamPass(
                workers, self.depth, self.seeds[1], ledger, lanes, place[0], share, self._even()
            ).steps(progress)
