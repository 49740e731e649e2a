"""Which epoch a pass is: the next one, unless the loader, its sampler or its dataset was told."""

import operator
from collections.abc import Sequence
from numbers import Integral
from typing import Any, SupportsIndex

from torch.utils.data import DistributedSampler

from typedata._datasets.protocols import Typed
from typedata._loader.order.samplers import InOrder, Shuffled
from typedata._loader.resuming.progress import Progress


class _Announced(int):
    """An epoch that we gave a sampler. Any other there was set by the user, even an equal one."""


class _NotingSetEpoch:
    """`set_epoch` for a sampler that keeps its epoch where we could not see the user set it."""

    def __init__(self, sampler: Any) -> None:
        self.sampler = sampler

    def __call__(self, epoch: object) -> None:
        type(self.sampler).set_epoch(self.sampler, epoch)
        self.sampler.epoch = epoch


class _SamplerEpoch:
    """Tells a sampler the epoch, and sees when the user has."""

    def __init__(self, sampler: Any) -> None:
        self.sampler = sampler
        self.seen: object = 0
        hidden = not hasattr(sampler, "epoch") and hasattr(type(sampler), "set_epoch")
        if hidden and hasattr(sampler, "__dict__"):
            vars(sampler).update(epoch=0, set_epoch=_NotingSetEpoch(sampler))

    def announce(self, epoch: int) -> None:
        if isinstance(self.sampler, InOrder | Shuffled | DistributedSampler):
            epoch = _Announced(epoch)
        self.sampler.set_epoch(epoch)
        self.seen = getattr(self.sampler, "epoch", None)

    def new_request(self) -> int | None:
        epoch = getattr(self.sampler, "epoch", None)
        if not isinstance(epoch, Integral) or isinstance(epoch, _Announced):
            return None
        if epoch == self.seen and not isinstance(self.seen, _Announced):
            return None
        self.seen = epoch
        return int(epoch)


class _DatasetEpochRequest:
    """Sees when the user has set the epoch on a typed dataset."""

    def __init__(self, dataset: Typed) -> None:
        self.dataset = dataset
        self.seen: list[int] | None = None

    def new_request(self) -> int | None:
        request = self.dataset._typedata_epoch.request
        if not request or request is self.seen:
            return None
        self.seen = request
        return request[0]


class Epochs:
    """Decides each pass's epoch, and tells the samplers and the datasets."""

    def __init__(self, samplers: Sequence[object], datasets: Sequence[Typed]) -> None:
        self._samplers = [_SamplerEpoch(each) for each in samplers if hasattr(each, "set_epoch")]
        self._datasets = [_DatasetEpochRequest(each) for each in datasets]
        self._requested: Progress | None = None
        """The next pass, if `set_epoch` or a checkpoint chose it."""
        self.current: Progress | None = None
        """The pass that yielded last."""

    def set_epoch(self, epoch: SupportsIndex) -> None:
        self._poll()
        self._request(int(operator.index(epoch)))

    def restore(self, progress: Progress) -> None:
        self._poll()
        self._requested = progress

    def start_over(self, epoch: int) -> None:
        """Choose the next pass's epoch, and drop even a position from a checkpoint."""
        self.restore(Progress(epoch))

    def _request(self, epoch: int) -> None:
        if epoch < 0:
            raise ValueError(f"an epoch is not negative, and this is {epoch}")
        # Only a position from a checkpoint is kept. After a peek, the epoch starts over.
        if self._requested is None or self._requested.epoch != epoch:
            self._requested = Progress(epoch)

    def _poll(self) -> None:
        watched: list[_DatasetEpochRequest | _SamplerEpoch] = [*self._datasets, *self._samplers]
        for each in watched:
            if (epoch := each.new_request()) is not None:
                self._request(epoch)

    def upcoming(self) -> Progress:
        """What a pass would be if it began now."""
        self._poll()
        if self._requested is not None:
            return self._requested
        if self.current is None:
            return Progress()
        return Progress(self.current.epoch + 1)

    def to_save(self) -> Progress:
        """Where a checkpoint that is taken now resumes."""
        upcoming, current = self.upcoming(), self.current
        if current is None or current.finished or upcoming.restored:
            return upcoming
        if self._requested is None or upcoming.epoch == current.epoch:
            return current  # setting the current epoch again keeps the position
        return upcoming

    def begin(self) -> Progress:
        upcoming = self.upcoming()
        upcoming.was_chosen = upcoming is self._requested
        self.current, self._requested = upcoming, None
        return self.current

    def finish(self, progress: Progress) -> None:
        progress.finished = True
        upcoming = self.upcoming()
        if upcoming.epoch == progress.epoch and not upcoming.restored:
            self._requested = None

    def announce(self, epoch: int, rng_seed: int) -> None:
        """Tell samplers and datasets the epoch, without taking it for the user's wish."""
        self._poll()
        for sampler in self._samplers:
            sampler.announce(epoch)
        for each in self._datasets:
            each.dataset._enter_epoch(rng_seed, epoch)
