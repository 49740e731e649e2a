"""Passes and checkpoints under Lightning's `fit`, so that a resumed run is the unbroken one."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from typedata._loader.config import Config
from typedata._loader.iterator import BatchIterator
from typedata._loader.lightning import FitLoop
from typedata._loader.resuming.progress import Progress
from typedata._loader.runner import Runner
from typedata._loader.stream_runner import StreamRunner
from typedata._schema.errors import TypedataError

KEY = "lightning"
"""The key in a state for the trainer's epoch, and for whether the loader has run out in it."""


class UnderLightning:
    """Begins and saves a loader's passes when Lightning's training loop is the caller."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._progress: Progress | None = None
        """The pass that the trainer is reading."""
        self._epoch, self._has_run_out, self._may_read_ahead = 0, False, False
        self._epochs_skipped = 0
        """How far Lightning's epoch is ahead of ours.

        With `max_steps`, Lightning may count an epoch twice when it resumes.
        """
        self._loaded: dict[str, Any] | None = None
        self._strict = True
        self._resumed: tuple[dict[str, Any], int] | None = None
        """The state that the run goes on from, and the batches that the trainer had used then."""
        self._due: dict[str, Any] | None = None
        """The state that the next pass begins from."""

    def note_loaded(self, state: dict[str, Any], strict: bool) -> None:
        self._loaded, self._strict = state, strict

    def iterate(self, fit: FitLoop, config: Config) -> Iterator[Any]:
        self._may_read_ahead = fit.may_read_ahead
        config = replace(config, stops_at_len=fit.stops_at_len)
        if isinstance(self._runner, StreamRunner):  # every step is a collective of all its ranks
            config = replace(config, distributed=config.distributed or True)
        if fit.restarts_loader:
            self._has_run_out = True
            self._runner.epochs.start_over(self._progress.epoch + 1 if self._progress else 0)
        else:
            self._start_epoch(fit, config)
        if self._has_run_out and not fit.cycles:
            return iter(())
        return BatchIterator(self._runner, config, partial(self._begin, fit, config))

    def _start_epoch(self, fit: FitLoop, config: Config) -> None:
        if self._progress is not None and fit.holds_a_batch(self._may_read_ahead):
            self._progress.step_back()
        self._progress, self._has_run_out = None, False
        if fit.is_resuming or not fit.batches_used:
            self._resumed, self._due, self._epochs_skipped = None, None, 0
        if fit.is_resuming:
            state = self._loaded if fit.loads_states else self._state_at_epochs_end(fit, config)
            self._resumed = (state, fit.batches_used) if state and KEY in state else None
        if (state := self._untouched_checkpoint(fit)) is not None:
            self._due = state
            self._epoch, self._has_run_out = state[KEY]["epoch"], state[KEY]["has_run_out"]
            return
        if self._resumed is not None:
            self._resumed, self._epochs_skipped = None, fit.epoch - (self._epoch + 1)
        self._epoch, epochs = fit.epoch - self._epochs_skipped, self._runner.epochs
        if self._epochs_skipped and epochs.upcoming().epoch == fit.epoch:
            epochs.set_epoch(self._epoch)

    def _state_at_epochs_end(self, fit: FitLoop, config: Config) -> dict[str, Any] | None:
        """Load the state that Lightning leaves unloaded at an epoch's end, if it fits.

        It has the seeds, and the place of a stream that keeps its position.
        """
        restored, state = None, fit.unloaded_state()
        with suppress(TypedataError):  # between epochs, the loader may have been changed
            restored = self._runner.restore(config, state, strict=False)
        if restored is not None and (restored.epoch, restored.position) == (fit.epoch, 0):
            return state
        self._runner.epochs.start_over(fit.epoch)
        return None

    def _untouched_checkpoint(self, fit: FitLoop) -> dict[str, Any] | None:
        """The state that the run has resumed from, until the trainer has used a batch."""
        if self._resumed is not None and self._resumed[1] == fit.batches_used:
            return self._resumed[0]
        return None

    def _begin(self, fit: FitLoop, config: Config) -> Progress:
        if self._due is not None:  # Lightning has set an epoch since, and maybe not that one
            self._runner.restore(config, self._due, strict=self._strict)
            self._due = None
            if self._has_run_out:
                fit.note_run_out()
        self._progress = self._runner.begin(config)
        return self._progress

    def save(self, fit: FitLoop, config: Config) -> dict[str, Any]:
        if (state := self._untouched_checkpoint(fit)) is not None:
            return state
        runner, epoch, has_run_out = self._runner, self._epoch, self._has_run_out
        progress = self._progress
        if progress is not None and fit.holds_a_batch(self._may_read_ahead):
            runner.identify_data(progress)  # once, and not for each copy
            progress = replace(progress)
            progress.step_back()
        if fit.epoch_is_over:
            epoch, has_run_out = epoch + 1, False
            progress = Progress(epoch)
        elif progress is not None and progress.finished:
            progress, has_run_out = Progress(epoch + 1), True
        if progress is None and self._due is not None:
            state = self._due
        else:
            state = runner.save(config, progress or runner.epochs.upcoming())
        return {**state, KEY: {"epoch": epoch, "has_run_out": has_run_out}}
