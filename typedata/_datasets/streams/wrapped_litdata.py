"""What `typed` makes of a LitData stream."""

import copy
import operator
from typing import Any, SupportsIndex, TypeVar

from torch.utils.data import get_worker_info

from typedata._datasets.epoch import STREAM_READING
from typedata._datasets.identity import of_shards
from typedata._datasets.protocols import Stateful
from typedata._datasets.streams import litdata
from typedata._datasets.streams.stream import worker_place
from typedata._datasets.wrappers import WrappedStream

S = TypeVar("S", covariant=True)


class LitDataStream(WrappedStream[S]):
    _own_state: litdata.WorkerState | None = None

    def __init__(self, dataset: Any, *arguments: Any) -> None:
        super().__init__(dataset, *arguments)
        if litdata.is_single(dataset) and get_worker_info() is None:
            self._own_state = litdata.WorkerState(dataset)

    def set_epoch(self, epoch: SupportsIndex) -> None:
        """Set the epoch for `rng`, for the wrapped stream, and for the next pass of each loader.

        Args:
            epoch: A whole number from 0. LitData counts from 1, so it is told the next.
        """
        self.dataset.set_epoch(operator.index(epoch) + 1)

    def _for_this_pass(self) -> Any:
        stream, reading = self.dataset, STREAM_READING.get()
        if reading is None:
            return stream
        if self._own_state is not None:  # it is its own iterator, and passes must not share that
            stream = copy.copy(stream)
        stream.set_epoch(self._typedata_epoch.get()[1] + 1)
        if self._typedata_epoch.place_in_world().count > 1:
            litdata.set_rank(stream, reading.rank)
        if self._own_state is None:
            return stream
        return self._own_state.iterate(stream, worker_place())

    def _known_splitting(self) -> dict[str, bool]:
        return {"splits_workers": True, "splits_ranks": True}

    def _stateful(self) -> Stateful | None:
        return self._own_state

    def _identity(self) -> int | None:
        if self._own_state is None:
            return None
        return of_shards([litdata.index_of(self.dataset)])
