"""Loaders that keep what a trainer takes for granted."""

from collections.abc import Iterator
from typing import Any, Self, SupportsIndex

from torch.utils.data import IterableDataset

from typedata._errors import TypedataError
from typedata._integrations import accelerate
from typedata._loader import ranks
from typedata._loader.loader import TypedLoader


class TrainingLoader(TypedLoader[Any]):
    """A trainer finds its place from its count of steps, so every batch of the plan must come."""

    _every_step = True
    _saved: dict[str, Any] | None = None
    _to_skip = 0
    _epochs_ahead = 0
    """A trainer counts no epochs of a stream when it resumes."""

    def resume_from(self, state: dict[str, Any]) -> None:
        self._saved = state

    def skip(self, batches: int) -> None:
        """Leave out so many in the epoch that is set next, without reading them."""
        self._to_skip = batches

    def set_epoch(self, epoch: SupportsIndex) -> None:
        saved, to_skip = self._saved, self._to_skip
        self._saved, self._to_skip = None, 0
        if saved is not None and to_skip:
            self._load(saved)
            if not self._has_length():
                self._epochs_ahead, to_skip = saved["epoch"] - int(epoch), saved["position"]
        super().set_epoch(int(epoch) + self._epochs_ahead)
        if to_skip and (state := self.state_dict())["position"] != to_skip:
            self.load_state_dict(state | {"position": to_skip, "stream": None})

    def _load(self, state: dict[str, Any]) -> None:
        try:
            self.load_state_dict(state)
        except TypedataError as error:
            error.add_note("In a trainer, ignore_data_skip=True starts the epoch afresh.")
            raise

    def _has_length(self) -> bool:
        try:
            len(self)
        except TypeError:
            return False
        return True


class EvaluationLoader(TypedLoader[Any]):
    """In order, and dealt as accelerate deals, so that metrics are gathered as usual."""

    _last_step = range(0)
    """The indices in the last step of all ranks, if that is filled up with repeats."""

    @classmethod
    def of(cls, dataset: Any, options: dict[str, Any]) -> Self:
        if isinstance(dataset, IterableDataset):
            return cls(dataset, **options)
        options = dict(options)
        size, drop_last = options.pop("batch_size"), options.pop("drop_last")
        rank, world = ranks.place() if options.pop("distributed") else ranks.ALONE
        batches = accelerate.batches_of_rank(len(dataset), size, drop_last, rank, world)
        loader = cls(dataset, batch_sampler=batches, **options)
        loader._every_step = world > 1
        if not drop_last:
            loader._last_step = range(len(dataset) - len(dataset) % (size * world), len(dataset))
        return loader

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return accelerate.as_prepared(super().__iter__(), self._remainder)

    def _remainder(self) -> int:
        """How many of the samples that were gathered in the last step are no repeats."""
        skipped = sum(error.index in self._last_step for error in self.errors)
        return len(self._last_step) - sum(ranks.on_each(ranks.place(), lambda: skipped))
