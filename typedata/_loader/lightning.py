"""What Lightning does to a loader, beyond rebuilding it as `rebuilt_loaders` describes."""

from collections.abc import Iterator
from itertools import dropwhile
from types import FrameType
from typing import Any, Self

from typedata._loader.rebuilt_loaders import LoaderBatchSampler
from typedata._schema.call_stack import user_frames


class IndexRecorder:
    """Passes a loader's batches of indices through Lightning's wrapper.

    In `predict`, Lightning wraps our batch sampler, and reads the indices off that wrapper.
    """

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


class FitLoop:
    """Lightning's training loop, at the moment at which it calls one of its loaders.

    Lightning reads some loaders a batch ahead, does so before it sets their epoch, restarts those
    that run out, and leaves their states unloaded at an epoch's end. It tells a loader none of
    this, so we find its loop on the call stack.
    """

    def __init__(self, loop: Any, number: int, caller: str) -> None:
        """`number` is the loader's place among those that the loop combines."""
        self._loop, self._number = loop, number
        self._combined, self._batches = loop._combined_loader, loop.epoch_loop.batch_progress
        self.restarts_loader = caller == "__next__"
        """Whether the loader has run out before the others, and is iterated anew."""

    @classmethod
    def calling(cls, loader: object) -> Self | None:
        """The loop that is asking for this loader's batches or for its state, or else `None`."""
        frames = user_frames()
        caller = next(dropwhile(_is_an_override, frames), None)
        if caller is None or not _module_of(caller).endswith(".utilities.combined_loader"):
            return None
        for frame in frames:
            module = _module_of(frame)
            if module.endswith((".loops.evaluation_loop", ".loops.prediction_loop")):
                return None
            if module.endswith(".loops.fit_loop"):
                loop = frame.f_locals["self"]
                places = [id(each) for each in loop._combined_loader.flattened]
                if id(loader) in places:
                    return cls(loop, places.index(id(loader)), caller.f_code.co_name)
        return None

    @property
    def epoch(self) -> int:
        return self._loop.epoch_progress.current.processed

    @property
    def batches_used(self) -> int:
        return self._batches.total.ready

    @property
    def epoch_is_over(self) -> bool:
        return self._loop.epoch_loop._num_ready_batches_reached()

    @property
    def may_read_ahead(self) -> bool:
        """Whether the loop would read ahead, for loaders without a length.

        This is known only while it trains.
        """
        return hasattr(self._loop._data_fetcher, "prefetch_batches")

    def holds_a_batch(self, may_read_ahead: bool) -> bool:
        fetcher = self._loop._data_fetcher
        if fetcher is not None:
            return bool(getattr(fetcher, "batches", ()))
        has_length = self._loop.max_batches != float("inf")
        return may_read_ahead and not has_length and not self._batches.is_last_batch

    @property
    def stops_at_len(self) -> bool:
        limit = self._loop.trainer.limit_train_batches
        return isinstance(limit, float) and limit == 1

    @property
    def is_resuming(self) -> bool:
        return getattr(self._loop, "is_resuming", self._loop.restarting)

    @property
    def loads_states(self) -> bool:
        """Whether the loop loads its loaders' states. It does not at the end of an epoch."""
        return self._loop.restarting

    def unloaded_state(self) -> Any:
        loaders = self._combined.flattened
        stateful = [place for place, each in enumerate(loaders) if hasattr(each, "state_dict")]
        states = self._loop._combined_loader_states_to_load
        return states[stateful.index(self._number)] if len(states) == len(stateful) else None

    @property
    def cycles(self) -> bool:
        return self._combined._mode == "max_size_cycle"

    def note_run_out(self) -> None:
        """Tell the loop that this loader has run out.

        Loaders that cycle end an epoch when each has run out once, which no checkpoint holds.
        """
        self._combined._iterator._consumed[self._number] = True


def _module_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "")


def _is_an_override(frame: FrameType) -> bool:
    """Whether a frame may be that of a subclass of the loader, which passes Lightning's call on."""
    is_lightnings = _module_of(frame).endswith(".utilities.combined_loader")
    return frame.f_code.co_name in ("__iter__", "state_dict") and not is_lightnings
