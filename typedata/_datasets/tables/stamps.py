"""Noticing that a data file has changed since it was opened."""

import math
import time
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from typedata._schema.errors import UnreadableFileError
from typedata._schema.text import printable

CLOCK_TICK = 0.01
"""The seconds within which two writes may leave a file the same time of change."""
PAUSE_PER_FILE = 20e-6
"""Seconds between two looks at mapped files, for each file. A look takes a tenth of that."""
END_BYTES = 16 * 1024
"""How many bytes at each end of a file tell it from another of its size."""


class Stamp(NamedTuple):
    """A file's size, time and identity, as they were when it was opened."""

    path: Path
    inode: int
    size: int
    changed_ns: int
    identity: int
    """A checksum of its size and of both its ends, which is the same wherever the file lies."""

    @classmethod
    def of(cls, path: Path) -> "Stamp":
        status = path.stat()
        if 0 <= (age := time.time() - status.st_mtime) < CLOCK_TICK:
            time.sleep(CLOCK_TICK - age)
            status = path.stat()
        with path.open("rb") as file:
            head = file.read(END_BYTES)
            file.seek(max(0, status.st_size - END_BYTES))
            identity = zlib.crc32(status.st_size.to_bytes(8) + head + file.read())
        return cls(path, status.st_ino, status.st_size, status.st_mtime_ns, identity)

    def require_unchanged(self, *, mapped: bool = False) -> None:
        """Raise if the file has changed.

        A file that is `mapped` stays whole in memory when it is removed or replaced.
        """
        try:
            status = self.path.stat()
        except OSError:
            is_whole = mapped
        else:
            is_same = (status.st_size, status.st_mtime_ns) == (self.size, self.changed_ns)
            is_whole = is_same or (mapped and status.st_ino != self.inode)
        if not is_whole:
            message = f"{self.path} was changed or removed after typed() opened it."
            raise UnreadableFileError(printable(message))


class MappedFiles:
    """Watches files that are mapped into memory.

    One that is written to gives other values, or kills the process if it is cut.
    """

    def __init__(self, stamps: Iterable[Stamp]) -> None:
        self._stamps = list(stamps)
        self._pause = PAUSE_PER_FILE * len(self._stamps)
        self._last_look = -math.inf

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return MappedFiles, (self._stamps,)  # another process may have another clock

    def require_unchanged(self) -> None:
        if time.perf_counter() - self._last_look >= self._pause:
            for stamp in self._stamps:
                stamp.require_unchanged(mapped=True)
            self._last_look = time.perf_counter()
