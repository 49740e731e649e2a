"""What all passes share: workers, and going on after errors."""

import abc
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

from typedata._collate.collator import Tally
from typedata._loader.config import Config
from typedata._loader.fetch import Task
from typedata._loader.progress import Progress, StreamPosition
from typedata._runtime.workers import Failure, Interruption, WorkerPool, WorkerTimeoutError

Pool = WorkerPool[Task, Any]


class Step(NamedTuple):
    """A batch, and where a checkpoint taken just after it resumes."""

    batch: Any
    tally: Tally
    position: int
    stream: StreamPosition | None = None


class Workers:
    """A pool that runs for as long as a loader or a pass holds this object."""

    def __init__(self, pool: Pool, settings: tuple[object, ...] = ()) -> None:
        self.pool, self.settings = pool, settings
        weakref.finalize(self, pool.close)


class Pass(abc.ABC):
    """The steps of one pass. After any exception, `next` goes on where it was."""

    def __init__(self, config: Config, progress: Progress, hire: Callable[[], Workers]) -> None:
        self.config, self.progress = config, progress
        self._hire = hire
        self._workers: Workers | None = None
        self._steps: Iterator[Step | Failure | Interruption] | None = None
        self._timeouts, self._patience = 0, 2

    @abc.abstractmethod
    def _remaining(self, pool: Pool) -> Iterator[Step | Failure | Interruption]:
        """All that has not been yielded yet. It is called anew if the last one raised."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Step:
        if self._steps is None:
            if self._workers is None or self._workers.pool.closed:
                self._workers = self._hire()
            self._steps = self._remaining(self._workers.pool)
        try:
            step = next(self._steps)
        except StopIteration:
            raise
        except BaseException:
            self._steps = None
            raise
        if isinstance(step, Step):
            self._timeouts = 0
            return step
        if isinstance(step.error, WorkerTimeoutError):
            self._after_timeout()
        try:
            raise step.error
        finally:
            del step  # or the error's traceback would refer to the error

    def _after_timeout(self) -> None:
        """Replace workers that seem stuck. The next get longer, in case the batch is only slow."""
        self._timeouts += 1
        if self._timeouts == self._patience and self._workers is not None:
            self._timeouts, self._patience = 0, 2 * self._patience
            self._steps = None
            self._workers.pool.close(wait=False)

    def ready(self) -> bool:
        """Whether the next step can be had without waiting."""
        return self._workers is not None and self._workers.pool.has_result()

    def after_another_pass(self) -> None:  # noqa: B027
        """Another pass of this loader has run since our last step."""

    def close(self) -> None:
        self._steps = iter(())
        self._workers = None
