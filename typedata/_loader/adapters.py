"""A loader's `batch_sampler` and `collate_fn`, as other libraries find them.

Lightning builds a new `TypedLoader` from these, and accelerate a stock `DataLoader`.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from torch.utils.data import BatchSampler, Sampler

from typedata._batch.batch import Batch, as_class
from typedata._errors import TypedataError
from typedata._frames import user_frames


class EpochSampler(Sampler[Any]):
    """Stands for any sampler, so that trainers can set the loader's epoch through it."""

    def __init__(self, sampler: Any, set_epoch: Callable[[int], None]) -> None:
        self.inner, self.set_epoch = sampler, set_epoch

    def __iter__(self) -> Iterator[Any]:
        yield from self.inner

    def __len__(self) -> int:
        return len(self.inner)


class PlanSampler(BatchSampler):
    """The loader's plan as a batch sampler. `batch_size` is `None` if batches differ in size.

    Lightning makes a new one from these three arguments alone. The loader that it then makes
    attaches its engine, and with that its bucketing, again.
    """

    engine: Any = None
    feed: Iterator[list[Any]] | None = None
    """The batches of the pass that our own loader is about to read through this sampler."""

    def __init__(self, sampler: Any, batch_size: int | None, drop_last: bool) -> None:
        self.sampler, self.drop_last = sampler, drop_last
        self.batch_size = batch_size  # type: ignore[assignment]

    def attach(self, engine: Any) -> None:
        # Not by setattr, which Lightning records and replays on its copy.
        vars(self).update(engine=engine, sampler=EpochSampler(self.sampler, engine.clock.set_epoch))

    def __iter__(self) -> Iterator[list[Any]]:
        if (feed := vars(self).pop("feed", None)) is not None:
            return feed
        if self.engine is not None:
            return self.engine.batches_for_another_loader()
        if self.batch_size is None:
            raise TypedataError("This batch sampler lost its max_tokens. Give it to a TypedLoader.")
        return super().__iter__()

    def __len__(self) -> int:
        return (
            super().__len__()
            if self.engine is None
            else int(self.engine.count_for_another_loader())
        )


@dataclass
class Collation:
    """All that a loader does to a list of samples, for a loader that is not ours."""

    schema: Any
    collate_fn: Callable[[Any], Any] | None
    batch_transform: Callable[[Any], Any] | None
    output: Any
    single: bool
    lost: list[str]
    """Options to warn of here, because no batch sampler of ours will run to do so."""

    def __call__(self, samples: Any) -> Any:
        warn_of_lost(self.lost)
        if self.collate_fn is not None:
            batch = self.collate_fn(samples)
        else:
            batch = samples if self.single else self.schema.collate(samples)
        return as_output(
            self.batch_transform(batch) if self.batch_transform else batch, self.output
        )


def is_read_ahead(loader: Any) -> bool:
    """Whether Lightning is asking for the state of a loader that it reads one batch ahead.

    It does that to any loader without a length, and a resume would lose the batch that it holds.
    """
    if not next(user_frames()).f_globals.get("__name__", "").endswith(".combined_loader"):
        return False
    try:
        len(loader)
    except TypeError:
        return True
    return False


def warn_of_lost(options: list[str]) -> None:
    if options:
        warnings.warn(
            "A TypedLoader was rebuilt as another loader, as by accelerator.prepare, which drops "
            f"{', '.join(options)}. Samples are still checked, and a bad one raises. To keep these "
            "options, leave the loader out of prepare and give it distributed=True and device=.",
            stacklevel=2,
        )


def as_output(batch: Any, output: Any) -> Any:
    if output == "batch" or Batch not in type(batch).__mro__:
        return batch
    if isinstance(output, str):
        return batch.as_dict() if output == "dict" else batch.as_tuple()
    return as_class(batch, output) if batch._views else output(batch)
