"""torch's private names for what a `DataLoader` worker knows about itself."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch.utils.data._utils import worker as torch_worker

WORKER_NAME = "pt_data_worker"
"""What `top` and `py-spy` show for a worker of any torch loader."""


def become_worker(number: int, count: int, seed: int, dataset: object) -> None:
    """Make this process answer `get_worker_info()`, and bear a worker's name."""
    torch.multiprocessing._set_thread_name(WORKER_NAME)
    torch_worker._worker_info = torch_worker.WorkerInfo(
        id=number,
        num_workers=count,
        seed=seed,
        dataset=dataset,  # type: ignore[arg-type]
    )


def parent_watch() -> Callable[[], bool]:
    """A function that says whether the process that started this one still runs."""
    return torch_worker.ManagerWatchdog().is_alive


class WatchedWorkerInfo:
    """Stands in for the worker's info, and notes whether anyone asks how many workers there are."""

    def __init__(self, info: object) -> None:
        self._info = info
        self.count_was_read = False

    def __getattr__(self, name: str) -> object:
        if name == "num_workers":
            self.count_was_read = True
        return getattr(self._info, name)


@contextmanager
def watching_worker_info() -> Iterator[WatchedWorkerInfo]:
    """Note whether the code inside reads `num_workers`. For use in a worker process only."""
    info = torch_worker._worker_info
    watched = WatchedWorkerInfo(info)
    torch_worker._worker_info = watched  # type: ignore[assignment]
    try:
        yield watched
    finally:
        torch_worker._worker_info = info
