"""Working with accelerate, which builds a stock `DataLoader` from ours and deals its batches."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import BatchSampler

from typedata._schema.call_stack import user_frames
from typedata._schema.errors import TypedataError
from typedata._schema.libraries import imported

POSITION_UNKNOWN = (
    "Another loader, such as the one from accelerator.prepare, is reading these batches, so this "
    "one does not know how far it has come. To resume, leave the loader out of prepare, and give "
    "it distributed=True and device=accelerator.device."
)
STATE_IS_LOST = (
    "A state was loaded into a TypedLoader, but another loader that was built from it is reading, "
    "as after accelerator.prepare. That one would start the epoch again. Leave the loader out of "
    "prepare, and give it distributed=True and device=accelerator.device."
)
SKIPS_UNSEEDED = (
    "A shuffling TypedLoader without seed= is resumed by skipping batches. Its order is drawn "
    "anew, so this epoch would repeat some samples and miss others. Give the loader a seed from "
    "the start of the run. With a Hugging Face trainer, use typed_trainer."
)
STATEFUL_IS_BLIND = (
    "use_stateful_dataloader resumes a shuffling TypedLoader by a count of batches, without their "
    "epoch and order, so samples would be repeated and lost. Leave the loader out of prepare, give "
    "it distributed=True and device=accelerator.device, and save its own state_dict."
)
SKIPS_OTHER_BATCHES = (
    "A TypedLoader over a stream is resumed by skipping batches of a stock loader, whose workers "
    "share the stream out in another way, so samples would be repeated and lost. Use the loader's "
    "state_dict. With a Hugging Face trainer, use typed_trainer."
)
_SKIPPING = ("SkipBatchSampler", "SkipDataLoader")
_PREPARED = ("DataLoaderShard", "DataLoaderDispatcher")


def is_imported() -> bool:
    return imported("accelerate.data_loader", "DataLoaderShard") is not None


def deals_batches() -> bool:
    """Whether accelerate runs several processes. A loader that it prepared is then dealt by it."""
    state = imported("accelerate.state", "PartialState")
    return state is not None and state._shared_state.get("num_processes", 1) > 1


def _callers(*classes: str) -> list[Any]:
    """The objects of these classes whose methods are running.

    They are found on the call stack, since nothing else says who reads.
    """
    frames = (each for each in user_frames() if each.f_code.co_qualname.split(".")[0] in classes)
    return [frame.f_locals.get("self") for frame in frames]


def only_skips() -> bool:
    """Whether `skip_first_batches` is reading the batches of a loader that was not prepared."""
    return bool(_callers(*_SKIPPING)) and not _callers(*_PREPARED)


def skips_batches() -> bool:
    """Whether `skip_first_batches` is reading, and leaves some out."""
    return any(each.skip_batches for each in _callers(*_SKIPPING))


def fast_forwards() -> bool:
    """Whether torchdata's `StatefulDataLoader` is resuming, which accelerate uses if asked to."""
    iterators = _callers("_StatefulBaseDataLoaderIter", "_StatefulMultiProcessingDataLoaderIter")
    return any(getattr(each, "_sampler_iter_yielded", 0) for each in iterators)


@dataclass
class PreparedStream:
    """What a `TypedLoader` and a loader that accelerate has built from it know of each other."""

    loaded: tuple[int, int] | None = None
    """The epoch and the position of a state that the `TypedLoader` has not begun to read from."""
    was_read: bool = False

    def notice_reader(self, epoch: int, unbatched_fields: Sequence[str]) -> None:
        """Note that a prepared loader is reading, and raise if it would lose a state or data.

        Call this whenever a stream is told its epoch or iterated, but not by a `TypedLoader`.
        """
        readers = _callers(*_PREPARED)
        if not readers:
            return
        if self.loaded not in (None, (epoch, 0)):
            raise TypedataError(STATE_IS_LOST)
        if unbatched_fields and _callers("DataLoaderDispatcher"):
            raise TypedataError(
                "accelerate slices the batches of a stream along axis 0, which cuts off part of "
                f"{', '.join(unbatched_fields)}. Set dispatch_batches=False in its "
                "dataloader_config, or in the Trainer's accelerator_config."
            )
        self.loaded, self.was_read = None, True


def warn_of_dropped(options: Sequence[str]) -> None:
    if options:
        warnings.warn(
            "A TypedLoader was rebuilt as another loader, as by accelerator.prepare, which drops "
            f"{', '.join(options)}. Samples are still checked, and a bad one raises. To keep these "
            "options, leave the loader out of prepare and give it distributed=True and device=. "
            "With a Hugging Face trainer, which rebuilds it to resume, use typed_trainer.",
            stacklevel=2,
        )


def refuse_dealing_twice(stream_name: str) -> None:
    """Raise if accelerate would split a stream over the ranks a second time.

    This is for a stream that is about to keep only this rank's samples, under a loader not ours.
    """
    if deals_batches():
        raise TypedataError(
            "accelerate deals out a prepared loader's stream, and so would splits_ranks=False: "
            f"most of {stream_name} would be lost. Say splits_ranks=True, or use a "
            "TypedLoader with distributed=True and leave it out of prepare."
        )


def batches_of_rank(
    count: int, batch_size: int, drop_last: bool, rank: int, world: int
) -> Iterable[list[int]]:
    """This rank's batches of indices, in order, as a prepared loader deals them.

    The first samples fill the last step.
    """
    batches = BatchSampler(range(count), batch_size, drop_last)
    if world == 1:
        return batches
    return sys.modules["accelerate.data_loader"].BatchSamplerShard(batches, world, rank)


class _LoaderInUse:
    """What `gather_for_metrics` asks of the loader that is being read."""

    end_of_dataloader = False
    remainder = -1


def as_prepared(batches: Iterator[Any], remainder: Callable[[], int]) -> Iterator[Any]:
    """Have accelerate know the last step, and how many of its samples are no repeats."""
    state, reading = sys.modules["accelerate.state"].GradientState(), _LoaderInUse()
    state._add_dataloader(reading)
    try:
        batch = next(batches, None)
        while batch is not None:
            following = next(batches, None)
            if following is None:
                reading.end_of_dataloader, reading.remainder = True, remainder()
            yield batch
            batch = following
    finally:
        state._remove_dataloader(reading)


def gather_unevenly(accelerator: Any) -> None:
    """Have `gather` take tensors of unequal lengths, as a budget or a skipped sample gives them."""
    apply = sys.modules["accelerate.utils"].recursively_apply
    gather = partial(_gather, accelerator.gather)
    accelerator.gather = partial(apply, gather, error_on_other_type=True)


def _gather(gather: Callable[[Tensor], Tensor], tensor: Tensor) -> Tensor:
    if tensor.ndim == 0:
        return gather(tensor)
    lengths = gather(torch.tensor([len(tensor)], device=tensor.device)).tolist()
    if min(lengths) == max(lengths):
        return gather(tensor)
    padding = tensor.new_zeros(max(lengths) - len(tensor), *tensor.shape[1:])
    parts = gather(torch.cat([tensor, padding])).chunk(len(lengths))
    return torch.cat([part[:length] for part, length in zip(parts, lengths, strict=True)])
