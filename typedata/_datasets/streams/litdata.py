"""LitData's streams, which split themselves, and are told their epoch, rank and position.

Its own loader keeps their state: `state_dict` is given the count of all workers' samples, and
refuses to run in a worker. So we count each worker's samples, and make the state from that.
"""

import copy
import math
import os
import zlib
from collections.abc import Iterator
from itertools import repeat
from typing import Any

from typedata._schema.errors import TypedataError
from typedata._schema.libraries import is_instance
from typedata._workers.ranks import Share


def is_single(stream: object) -> bool:
    return is_instance(stream, "litdata.streaming.dataset", "StreamingDataset")


def is_stream(stream: object) -> bool:
    """Whether a stream is a `StreamingDataset`, or several that are combined or in parallel."""
    is_several = is_instance(stream, "litdata.utilities.base", "_BaseStreamingDatasetWrapper")
    return is_several or is_single(stream)


def set_rank(stream: Any, rank: Share) -> None:
    """Have a stream split itself among these ranks.

    It knows no process groups, and no rank at all if it was made before the default group.
    """
    for dataset in [stream] if is_single(stream) else stream._datasets:
        found = dataset.distributed_env
        nodes = math.gcd(found.num_nodes, rank.count)
        dataset.distributed_env = type(found)(rank.count, rank.number, nodes)


def index_of(stream: Any) -> str:
    """The local file that lists a single stream's chunks."""
    return os.path.join(stream.input_dir.path, "index.json")


class WorkerState:
    """One worker's place in a single stream, of which a loaded one serves the next pass only."""

    def __init__(self, stream: Any) -> None:
        unread = copy.copy(stream)
        unread.reset_state_dict()
        self._at_start = unread.state_dict(0, 1, 1)
        """The stream's state before any sample. It can be had in the main process only."""
        self._stream: Any = None
        self._order = 0
        self._loaded: dict[str, int] | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_stream": None}  # one that is being read holds threads and files

    def state_dict(self) -> dict[str, int] | None:
        if self._stream is None:
            return None
        return {"samples": int(self._stream.global_index), "order": self._order}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self._loaded = state

    def iterate(self, stream: Any, worker: Share) -> Iterator[Any]:
        """Begin a pass over a copy of the stream, from the loaded place if there is one."""
        if stream._state_dict is not None:  # every pass would begin there
            raise TypedataError(
                "This LitData stream has loaded a state of its own. Call its reset_state_dict(), "
                "and resume with the state_dict of the TypedLoader."
            )
        loaded, self._loaded, self._stream = self._loaded, None, stream
        stream.set_batch_size(1)  # so that it drops no sample to fill its own batches
        if loaded is not None:
            stream.load_state_dict(self._after(loaded["samples"], stream, worker))
        items: Iterator[Any] = iter(stream)
        self._order = _order_of(stream)
        if loaded is not None and loaded["order"] != self._order:
            raise TypedataError(
                "The state does not fit this loader: LitData now gives this worker other samples, "
                "or another order. Make the stream as it was, on as many nodes and on the same "
                "kind of file system, or start the epoch afresh with set_epoch."
            )
        if loaded is not None:  # it leaves out the chunks before its place when it counts
            stream.global_index = loaded["samples"]
        return map(next, repeat(items))  # `iter` would start it over

    def _after(self, samples: int, stream: Any, worker: Share) -> dict[str, Any]:
        """The state in which each worker has given so many samples."""
        return self._at_start | {
            "num_samples_yielded": samples * worker.count,
            "num_workers": worker.count,
            "world_size": stream.distributed_env.world_size,
            "current_epoch": stream.current_epoch,
        }


def _order_of(stream: Any) -> int:
    """A checksum of what fixes the order of a pass that has begun, in this worker."""
    chunks = zip(stream.worker_chunks, stream.worker_intervals, strict=True)
    spans = [(stream.subsampled_files[chunk], *map(int, span)) for chunk, span in chunks]
    shuffler = stream.shuffler
    shuffling = type(shuffler).__name__, shuffler.seed, getattr(shuffler, "item_window", None)
    return zlib.crc32(repr([spans, shuffling]).encode())
