"""Shared memory in which a stock loader's workers compare what their copies of a stream yield."""

import multiprocessing
from multiprocessing.context import get_spawning_popen
from typing import Any

from typedata._loader.ranks import Share

SUBJECTS, WORKERS = 3, 64


class WorkerBoard:
    def __init__(self, cells: Any = None) -> None:
        if cells is None:
            cells = multiprocessing.RawArray("q", SUBJECTS * WORKERS * 2)
        self._cells = cells
        self.iterations = 0
        """Those that this worker has begun. Persistent workers count them alike."""

    def __reduce__(self) -> tuple[object, ...]:
        """Any copy but a worker's has a board of its own."""
        return WorkerBoard, (self._cells,) if get_spawning_popen() else ()

    def post(self, subject: int, this_pass: int, worker: Share, value: int) -> list[int]:
        """Returns all workers' values to the one that posts last, and none to the others."""
        if worker.count > WORKERS:
            return []
        start = subject * WORKERS * 2
        end, own = start + 2 * worker.count, start + 2 * worker.number
        self._cells[own : own + 2] = value, this_pass
        posted = self._cells[start:end]
        if set(posted[1::2]) != {this_pass}:
            return []
        self._cells[start + 1 : end : 2] = [0] * worker.count  # a later pass may have the same seed
        return posted[::2]
