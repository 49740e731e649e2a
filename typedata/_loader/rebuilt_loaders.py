"""A loader's `sampler`, `batch_sampler` and `collate_fn`, as trainers find them.

Lightning builds a new `TypedLoader` from the public attributes that are named as its arguments,
and accelerate builds a stock `DataLoader` from these three. Neither calls the loader's own
`set_epoch`: both look for one on a sampler.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from torch.utils.data import BatchSampler, Sampler

from typedata._schema.errors import TypedataError
from typedata._workers import accelerate


@runtime_checkable
class Planner(Protocol):
    """The runner that plans a `LoaderBatchSampler`'s batches."""

    def count_for_another_loader(self, batch_size: int | None, drop_last: bool) -> int: ...

    def batches_for_another_loader(
        self, batch_size: int | None, drop_last: bool
    ) -> Iterator[list[Any]]: ...


class EpochSampler(Sampler[Any]):
    """Stands for any sampler, so that trainers can set the loader's epoch through it."""

    def __init__(self, sampler: Any, set_epoch: Callable[[int], None]) -> None:
        self.inner, self.set_epoch = sampler, set_epoch

    def __iter__(self) -> Iterator[Any]:
        yield from self.inner

    def __len__(self) -> int:
        return len(self.inner)


class LoaderBatchSampler(BatchSampler):
    """The loader's plan as a batch sampler. `batch_size` is `None` if batches differ in size.

    Lightning makes a new one from these three arguments alone. The loader that it then makes
    attaches its planner, and with that its bucketing, again.
    """

    planner: Planner | None = None

    def __init__(self, sampler: Iterable[Any], batch_size: int | None, drop_last: bool) -> None:
        self.sampler, self.drop_last = sampler, drop_last
        self.batch_size = batch_size  # type: ignore[assignment]

    def attach(self, planner: Planner, set_epoch: Callable[[int], None]) -> None:
        # Not by setattr, which Lightning records and replays on its copy.
        vars(self).update(planner=planner, sampler=EpochSampler(self.sampler, set_epoch))
        vars(self).update(set_epoch=set_epoch)  # a Trainer that resumes looks for it here

    def feed(self, batches: Iterator[list[Any]]) -> None:
        """Have the next `iter` give these: our own loader is about to read through a wrapper."""
        vars(self)["_fed"] = batches

    def __iter__(self) -> Iterator[list[Any]]:
        if "_fed" in vars(self):
            return vars(self).pop("_fed")
        if self.planner is not None:
            return self.planner.batches_for_another_loader(self.batch_size, self.drop_last)
        if self.batch_size is None:
            raise TypedataError("This batch sampler lost its max_tokens. Give it to a TypedLoader.")
        return super().__iter__()

    def __len__(self) -> int:
        if self.planner is None:
            return super().__len__()
        return self.planner.count_for_another_loader(self.batch_size, self.drop_last)


@dataclass
class LoaderCollate:
    """All that a loader does to a list of samples, for a loader that is not ours."""

    own_collate_fn: Callable[[Any], Any] | None
    """The `collate_fn=` that the loader was given."""
    stages: list[Callable[[Any], Any]]
    dropped_options: list[str]
    """The options that the other loader drops.

    They are warned of here, because no batch sampler of ours will run to do so.
    """
    deals_stream: bool = False
    """Whether the loader deals a stream out to its workers, in whole batches."""

    def __call__(self, samples: Any) -> Any:
        accelerate.warn_of_dropped(self.dropped_options)
        if self.deals_stream and accelerate.only_skips() and accelerate.skips_batches():
            raise TypedataError(accelerate.SKIPS_OTHER_BATCHES)
        for stage in self.stages:
            samples = stage(samples)
        return samples
