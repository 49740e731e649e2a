"""What a dataset object holds that does not survive being copied into workers."""

import contextlib
import io
import mmap
import random
import sqlite3
from typing import Any

import numpy as np
import torch

from typedata._datasets.reachable import reachable, state_of
from typedata._datasets.transform_seeds import can_be_seeded

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator)
_GLOBAL_GENERATORS = (np.random.mtrand._rand, torch.default_generator)
"""The global generators, which each worker seeds anew."""
_HANDLES = (np.memmap, mmap.mmap, sqlite3.Connection)


class HeldObjects:
    """The random generators and open files that a dataset holds.

    They are found before any sample is read: what it opens on first use is each worker's own.
    """

    def __init__(self, dataset: object) -> None:
        self.generators: dict[str, Any] = {}
        self.open_files: dict[str, type] = {}
        """The class of each open file or connection, by where it is held."""
        for path, value in reachable(dataset, "dataset", stop=can_be_seeded):  # which workers do
            if isinstance(value, _GENERATORS):
                if not any(value is each for each in _GLOBAL_GENERATORS) and not isinstance(
                    value, random.SystemRandom
                ):
                    self.generators[path] = value
            elif _is_open(value):
                self.open_files[path] = type(value)

    def generator_states(self) -> dict[str, bytes]:
        return {path: state_of(generator) for path, generator in self.generators.items()}


def _is_open(value: object) -> bool:
    if isinstance(value, io.IOBase):
        with contextlib.suppress(OSError, ValueError):  # in memory, or closed
            return value.readable() and value.fileno() > 2
        return False
    library, name = type(value).__module__.partition(".")[0], type(value).__name__
    if library == "h5py":
        return name in ("File", "Group", "Dataset") and bool(value)
    if isinstance(value, np.memmap):
        return value.filename is not None  # a copy of one keeps the class
    return isinstance(value, _HANDLES) and not getattr(value, "closed", False)
