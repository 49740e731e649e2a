"""accelerate builds a stock `DataLoader` from ours, and deals its batches out itself."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import BatchSampler

from typedata._errors import TypedataError
from typedata._frames import user_frames
from typedata._integrations.libraries import imported

POSITION_UNKNOWN = (
    "Another loader, such as the one from accelerator.prepare, is reading these batches, so this "
    "one does not know how far it has come."
)


def deals_batches() -> bool:
    """Whether accelerate runs several processes. A loader that it prepared is then dealt by it."""
    state = imported("accelerate.state", "PartialState")
    return state is not None and state._shared_state.get("num_processes", 1) > 1


def only_skips() -> bool:
    """Whether `skip_first_batches` is reading the batches of a loader that was not prepared."""
    names = [frame.f_code.co_qualname.partition(".")[0] for frame in user_frames()]
    is_prepared = {"DataLoaderShard", "DataLoaderDispatcher"}.intersection(names)
    return "SkipBatchSampler" in names and not is_prepared


def warn_of_skipping_unseeded() -> None:
    warnings.warn(
        "A shuffling TypedLoader without seed= is resumed by skipping batches, as the Trainer does "
        "it. The order is drawn anew, so this epoch repeats some samples and misses others. Give "
        "the loader a seed, or use typed_trainer.",
        stacklevel=2,
    )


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
    """For a stream that is about to keep only this rank's samples, under a loader not ours."""
    if deals_batches():
        raise TypedataError(
            "accelerate deals out a prepared loader's stream, and so would splits_ranks=False: "
            f"most of {stream_name} would be lost. Say splits_ranks=True, or use a "
            "TypedLoader with distributed=True and leave it out of prepare."
        )


def warn_if_slicing(fields: Sequence[str]) -> None:
    """Its dispatcher cuts every tensor of a stream's batch to the batch size, packed or not."""
    if fields and any("DataLoaderDispatcher" in each.f_code.co_qualname for each in user_frames()):
        warnings.warn(
            "accelerate slices the batches of a stream along axis 0, which cuts off part of "
            f"{', '.join(fields)}. Set dispatch_batches=False in its dataloader_config, or in the "
            "Trainer's accelerator_config.",
            stacklevel=2,
        )


def batches_of_rank(
    count: int, batch_size: int, drop_last: bool, rank: int, world: int
) -> Iterable[list[int]]:
    """In order, as a prepared loader deals them: the first samples fill the last step."""
    batches = BatchSampler(range(count), batch_size, drop_last)
    if world == 1:
        return batches
    return sys.modules["accelerate.data_loader"].BatchSamplerShard(batches, world, rank)


class _Reading:
    """What `gather_for_metrics` asks of the loader that is being read."""

    end_of_dataloader = False
    remainder = -1


def as_prepared(batches: Iterator[Any], remainder: Callable[[], int]) -> Iterator[Any]:
    """Have accelerate know the last step, and how many of its samples are no repeats."""
    state, reading = sys.modules["accelerate.state"].GradientState(), _Reading()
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
