"""accelerate builds a stock `DataLoader` from ours, and deals its batches out itself."""

import sys
import warnings
from collections.abc import Sequence

from typedata._errors import TypedataError
from typedata._frames import user_frames

POSITION_UNKNOWN = (
    "Another loader, such as the one from accelerator.prepare, is reading these batches, so this "
    "one does not know how far it has come."
)


def deals_batches() -> bool:
    """Whether accelerate runs several processes. A loader that it prepared is then dealt by it."""
    module = sys.modules.get("accelerate.state")
    return module is not None and module.PartialState._shared_state.get("num_processes", 1) > 1


def warn_of_dropped(options: Sequence[str]) -> None:
    if options:
        warnings.warn(
            "A TypedLoader was rebuilt as another loader, as by accelerator.prepare, which drops "
            f"{', '.join(options)}. Samples are still checked, and a bad one raises. To keep these "
            "options, leave the loader out of prepare and give it distributed=True and device=.",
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
