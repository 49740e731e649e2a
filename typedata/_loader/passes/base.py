"""What all passes share: workers, and going on after errors."""

import abc
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

from typedata._collate.collator import Tally
from typedata._loader.config import Config
from typedata._loader.passes.fetch import Task
from typedata._loader.resuming.progress import Progress, StreamPosition
from typedata._workers.pools import Failure, Interruption, WorkerPool, WorkerTimeoutError

FetchPool = WorkerPool[Task, Any]


class Loaded(NamedTuple):
    """A batch, and where a checkpoint taken just after it resumes."""

    batch: Any
    tally: Tally
    position: int
    keys_checksum: int | None = None
    stream: StreamPosition | None = None


class Workers:
    """A pool that runs for as long as a loader or a pass holds this object."""

    def __init__(self, pool: FetchPool, settings: tuple[object, ...] = ()) -> None:
        self.pool, self.settings = pool, settings
        weakref.finalize(self, pool.close)


class Pass(abc.ABC):
    """The batches of one pass. After any exception, `next` goes on where it was."""

    def __init__(
        self, config: Config, progress: Progress, get_workers: Callable[[], Workers]
    ) -> None:
        self.config, self.progress = config, progress
        self._get_workers = get_workers
        self._workers: Workers | None = None
        self._batches: Iterator[Loaded | Failure | Interruption] | None = None
        self._timeouts, self._patience = 0, 2

    @abc.abstractmethod
    def _remaining(self, pool: FetchPool) -> Iterator[Loaded | Failure | Interruption]:
        """The batches that have not been yielded yet. It is called anew if its iterator raised."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Loaded:
        if self._batches is None:
            if self._workers is None or self._workers.pool.closed:
                self._workers = self._get_workers()
            self._batches = self._remaining(self._workers.pool)
        try:
            item = next(self._batches)
        except StopIteration:
            raise
        except BaseException:
            self._batches = None
            raise
        if isinstance(item, Loaded):
            self._timeouts = 0
            return item
        if isinstance(item.error, WorkerTimeoutError):
            self._after_timeout()
        try:
            raise item.error
        finally:
            del item  # or the error's traceback would refer to the error

    def _after_timeout(self) -> None:
        """Replace workers that seem stuck. The next get longer, in case the batch is only slow."""
        self._timeouts += 1
        if self._timeouts == self._patience and self._workers is not None:
            self._timeouts, self._patience = 0, 2 * self._patience
            self._batches = None
            self._workers.pool.close(wait=False)

    def ready(self) -> bool:
        """Whether the next batch can be had without waiting."""
        return self._workers is not None and self._workers.pool.has_result()

    def after_another_pass(self) -> None:  # noqa: B027
        """React to another pass of this loader having run since our last batch."""

    def close(self) -> None:
        self._batches = iter(())
        self._workers = None
