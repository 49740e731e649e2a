"""What `iter(loader)` returns."""

import weakref
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Generic, Self, TypeVar

import torch
from torch.profiler import record_function

from typedata._loader.config import Config, as_output
from typedata._loader.passes.base import Loaded, Pass
from typedata._loader.resuming.progress import Progress
from typedata._loader.runner import Runner
from typedata._workers.device import on_device, resolve_device

LOADER_LABEL = "enumerate(DataLoader)#TypedLoader.__next__"
"""The profiler's label for `next`.

Trace viewers find the time spent on data by the part up to `#`.
"""

is_profiling = torch._C._autograd._profiler_enabled
"""Whether a profiler runs. Asking is far cheaper than entering a label that nobody records."""


B = TypeVar("B", covariant=True)


class BatchIterator(Generic[B]):
    """The iterator of one pass.

    It starts at the first `next`, since trainers set the epoch after `iter`.
    """

    def __init__(self, runner: Runner, config: Config, begin: Callable[[], Progress]) -> None:
        self._runner, self._config, self._begin = runner, config, begin
        self._progress: Progress | None = None
        self._pass: Pass | None = None
        self._batches: Iterator[Loaded] = iter(())

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return self._runner.count(self._config)

    def __next__(self) -> B:
        if is_profiling():
            with record_function(LOADER_LABEL):
                return self._next()
        return self._next()

    def _next(self) -> B:
        started = perf_counter()
        progress = self._progress
        if progress is None or self._pass is None or progress is not self._runner.epochs.current:
            progress = self._enter()
        loaded = next(self._batches, None)
        if loaded is None:
            self._finish(progress)
            raise StopIteration
        batch = loaded.batch
        if self._config.output != "batch":
            batch = as_output(batch, self._config.output)
        stats = progress.log.stats
        stats.add(loaded.tally)
        stats.wait_seconds += perf_counter() - started
        progress.previous = progress.position, progress.keys_checksum, progress.stream
        _, _, progress.position, progress.keys_checksum, progress.stream = loaded
        return batch

    def _enter(self) -> Progress:
        """Begin the pass, or take the loader back from another pass."""
        runner, config = self._runner, self._config
        if self._progress is None:
            self._progress = self._begin()
            self._whole_epoch = not self._progress.has_begun
            self._summarize = weakref.finalize(
                self, self._progress.log.summarize, self._progress.epoch
            )
        progress = self._progress
        if progress.finished:
            raise StopIteration
        if progress is not runner.epochs.current:
            runner.enter(progress)
        if self._pass is None:
            opened = runner.open(config, progress)
            self._batches = on_device(opened, resolve_device(config.device), config.pin_memory)
            self._pass = opened
        else:
            self._pass.after_another_pass()
        return progress

    def _finish(self, progress: Progress) -> None:
        self._runner.epochs.finish(progress)
        self._close()
        self._summarize()
        self._runner.end(self._config, progress)
        log = progress.log
        # One rank's share may be all bad while the epoch is not.
        alone = self._runner.share(self._config).count == 1
        if log.errors and not log.stats.batches and self._whole_epoch and alone:
            raise log.no_good_sample()

    def _close(self) -> None:
        if self._pass is not None:
            self._pass.close()
        self._pass, self._batches = None, iter(())

    __del__ = _close
