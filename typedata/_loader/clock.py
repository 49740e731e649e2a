"""Which epoch is next and how far it has come: all that a checkpoint needs."""

import copy
import operator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, SupportsIndex

from torch.utils.data import DistributedSampler

from typedata._errors import TypedataError
from typedata._loader.order import InOrder, Shuffled
from typedata._text import brief

FORMAT_VERSION = 1
_STATE_TYPES = {"fits": dict, "seeds": list, "epoch": int, "position": int}
_WORDS = {
    "dataset_length": "the dataset's length",
    "batch_size": "the batch size (batch_size)",
    "world_size": "the world size",
    "lengths": "the checksum of the dataset's lengths",
    "batches": "the number of batches",
    "stream": "the stream's name",
    "lanes": "the number of workers that the stream splits itself among",
}


@dataclass
class Progress:
    epoch: int = 0
    position: int = 0
    """The batches consumed, not those prefetched."""
    stream: dict[str, Any] | None = None


class _Ours(int):
    """An epoch that we gave a sampler. Any other there was set by the user, even an equal one."""


class _Noting:
    """`set_epoch` for a sampler that keeps its epoch where we could not see the user set it."""

    def __init__(self, sampler: Any) -> None:
        self.sampler, self.set_epoch = sampler, type(sampler).set_epoch

    def __call__(self, epoch: Any) -> None:
        self.set_epoch(self.sampler, epoch)
        self.sampler.epoch = epoch


class Clock:
    """Each pass is the next epoch, unless one was set on the loader, its sampler or the dataset."""

    def __init__(self, samplers: list[Any], datasets: list[Any]) -> None:
        self.samplers = [each for each in samplers if hasattr(each, "set_epoch")]
        for sampler in self.samplers:
            hidden = not hasattr(sampler, "epoch") and hasattr(type(sampler), "set_epoch")
            if hidden and hasattr(sampler, "__dict__"):
                vars(sampler).update(epoch=0, set_epoch=_Noting(sampler))
        self.datasets = datasets
        self.current: Progress | None = None
        self.upcoming: Progress | None = Progress()
        self._behind: tuple[int, Any] | None = None
        self.resumed = False
        self._sampler_epochs: list[Any] = [0] * len(self.samplers)
        self._requests: list[Any] = [None] * len(datasets)

    def set_epoch(self, epoch: SupportsIndex) -> None:
        self._poll()
        self._set(epoch)

    def _set(self, epoch: SupportsIndex) -> None:
        epoch = int(operator.index(epoch))
        if epoch < 0:
            raise ValueError(f"an epoch is not negative, and this is {epoch}")
        # Only a position from a checkpoint is kept. After a peek, the epoch starts over.
        if self.upcoming is None or self.upcoming.epoch != epoch:
            self.upcoming = Progress(epoch)

    def _poll(self) -> None:
        for number, dataset in enumerate(self.datasets):
            request = dataset._typedata_epoch.request
            if request and request is not self._requests[number]:
                self._requests[number] = request
                self._set(request[0])
        for number, sampler in enumerate(self.samplers):
            epoch: Any = getattr(sampler, "epoch", None)
            seen = self._sampler_epochs[number]
            users = isinstance(epoch, Integral) and not isinstance(epoch, _Ours)
            if users and (isinstance(seen, _Ours) or epoch != seen):
                self._sampler_epochs[number] = epoch
                self._set(epoch)

    def begin(self, rng_seed: int) -> Progress:
        """Start a pass, and tell samplers and datasets its epoch."""
        self._poll()
        following = Progress(self.current.epoch + 1 if self.current else 0)
        self.current, self.upcoming = self.upcoming or following, None
        epoch, self._behind = self.current.epoch, None
        for number, sampler in enumerate(self.samplers):
            known = isinstance(sampler, InOrder | Shuffled | DistributedSampler)
            sampler.set_epoch(_Ours(epoch) if known else epoch)
            self._sampler_epochs[number] = getattr(sampler, "epoch", None)
        for dataset in self.datasets:
            dataset._enter_epoch(rng_seed, epoch)
        return self.current

    def advance(self, progress: Progress, position: int, stream: dict[str, Any] | None) -> None:
        """A pass is about to yield a batch."""
        self._behind = progress.position, progress.stream
        progress.position, progress.stream = position, stream

    def end(self, progress: Progress) -> None:
        """A pass ran to its end."""
        if progress is self.current:
            self._poll()
            self.current = None
            if self.upcoming is None or self.upcoming.epoch == progress.epoch:
                self.upcoming = Progress(progress.epoch + 1)

    def state(self, fits: dict[str, Any], seeds: list[int], behind: bool) -> dict[str, Any]:
        """`behind` leaves out the last batch yielded, for a consumer that has not used it yet."""
        self._poll()
        progress = self.upcoming or self.current or Progress()
        if self.current is not None and self.current.epoch == progress.epoch:
            # Setting the current epoch again keeps the position.
            progress = self.current
            if behind and self._behind:
                progress = Progress(progress.epoch, *self._behind)
        return {
            "typedata": FORMAT_VERSION,
            "fits": fits,
            "seeds": seeds,
            **copy.deepcopy(vars(progress)),
        }

    def load(self, state: Any, fits: dict[str, Any]) -> list[int]:
        """Resume from `state`, if it `fits` this loader. Returns its seeds."""
        version = state.get("typedata") if isinstance(state, dict) else None
        if type(version) is not int:
            raise TypedataError(f"This is not the state of a TypedLoader: {brief(state)}")
        if version > FORMAT_VERSION:
            raise TypedataError(
                f"The loader state has format version {version}, and this typedata reads up to "
                f"{FORMAT_VERSION}. Upgrade typedata."
            )
        for key, kind in _STATE_TYPES.items():
            if not isinstance(state.get(key), kind):
                raise TypedataError(
                    f"The loader state is damaged: its {key!r} is missing or wrong."
                )
        differences = [
            f"{_WORDS.get(name, name)} was {state['fits'].get(name)!r} and is now {now!r}"
            for name, now in fits.items()
            if state["fits"].get(name) != now
        ]
        if differences:
            raise TypedataError(
                f"The state does not fit this loader: {'; '.join(differences)}. Build the loader "
                f"as it was, or start that epoch afresh with set_epoch({state['epoch']})."
            )
        self._poll()
        self.current, self.resumed = None, True
        self.upcoming = Progress(
            state["epoch"], state["position"], copy.deepcopy(state.get("stream"))
        )
        return list(state["seeds"])
