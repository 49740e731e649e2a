"""What Lightning does to a loader, beyond rebuilding it as `rebuilt_loaders` describes."""

from collections.abc import Iterator, Sized
from typing import Any

from typedata._frames import user_frames
from typedata._integrations.rebuilt_loaders import LoaderBatchSampler


class IndexRecorder:
    """In `predict`, Lightning wraps our batch sampler, and reads the indices off that wrapper."""

    def __init__(self, wrapper: Any) -> None:
        self.wrapper = wrapper

    def record(self, batches: Iterator[list[Any]]) -> Iterator[list[Any]]:
        self.wrapper._batch_sampler.feed(batches)
        return iter(self.wrapper)


def rebuilt_batch_sampler(given: object) -> tuple[LoaderBatchSampler | None, IndexRecorder | None]:
    """Our own batch sampler, if `given` is a copy that Lightning made of it, and its wrapper."""
    inner = getattr(given, "_batch_sampler", given)
    if type(inner) is not LoaderBatchSampler or inner.planner is not None:
        return None, None
    if inner is given:
        return inner, None
    return inner, IndexRecorder(given)


def reads_one_ahead(loader: Sized) -> bool:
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
