"""What `typed` makes of a Hugging Face stream, which a loader reads without changing it."""

from collections.abc import Iterator
from typing import Any, SupportsIndex, TypeVar

from typedata._datasets.base import _ANNOUNCING
from typedata._datasets.epoch import STREAM_READING
from typedata._datasets.identity import of_shards
from typedata._datasets.protocols import Stateful
from typedata._datasets.streams import hugging_face_streams
from typedata._datasets.wrappers import WrappedStream
from typedata._schema.errors import TypedataError

S = TypeVar("S", covariant=True)


class _SingleUseState:
    """The stream's state, of which a loaded one serves the next iteration only."""

    def __init__(self) -> None:
        self.stream: Any = None
        """The stream, once a loader iterates it. Until then it has no state to rewind to."""
        self.loaded: dict[str, Any] | None = None

    def state_dict(self) -> object:
        return None if self.stream is None else self.stream.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.loaded = state


class HuggingFaceStream(WrappedStream[S]):
    _epoch_set_here: int | None = 0
    """The stream's own epoch, unless the user has set that on the stream itself."""
    _own_state: _SingleUseState | None = None

    def set_epoch(self, epoch: SupportsIndex) -> None:
        """Set the epoch for `rng`, for the wrapped stream, and for the next pass of each loader.

        Args:
            epoch: A whole number from 0.
        """
        if not _ANNOUNCING.get():
            self.dataset.set_epoch(epoch)
            self._epoch_set_here = self.dataset.epoch
        elif self.dataset.epoch != self._epoch_set_here:
            self._epoch_set_here = None

    def _for_this_pass(self) -> Iterator[Any]:
        epoch, state = self.dataset.epoch, None
        if epoch == self._epoch_set_here and hugging_face_streams.is_random(self.dataset):
            _, epoch = self._typedata_epoch.get()
        if (own := self._own_state) is not None and STREAM_READING.get():
            state, own.loaded, own.stream = own.loaded, None, self.dataset
        return hugging_face_streams.iterate(self.dataset, epoch, state)

    def _set_splitting(self, workers: bool | None, ranks: bool | None) -> None:
        if workers is False:
            raise TypedataError(
                "A Hugging Face stream splits itself among workers: leave splits_workers out."
            )
        super()._set_splitting(workers, ranks)

    def _known_splitting(self) -> dict[str, bool]:
        return hugging_face_streams.splitting(self.dataset)

    def _stateful(self) -> Stateful | None:
        if not hugging_face_streams.has_exact_state(self.dataset):
            return None
        if self._own_state is None:
            self._own_state = _SingleUseState()
        return self._own_state

    def _identity(self) -> int:
        return of_shards(hugging_face_streams.shards_of(self.dataset))
