"""Temporary files for decoded data, which are mapped into memory and shared with workers.

They have no name, so the system frees them when the last process that holds them ends in any way.
A `RegionWriter` takes bytes in pieces, and gives a `Region`. Small regions share a file, since a
process may hold only so many open.
"""

import mmap
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from multiprocessing import reduction
from multiprocessing.context import get_spawning_popen
from typing import Any

import numpy as np

from typedata._batch.memory import libc
from typedata._batch.memory.shared import in_worker_process
from typedata._schema.errors import UnreadableFileError
from typedata._schema.text import printable
from typedata._workers import ranks
from typedata._workers.progress_bar import progress_bar

BLOCK_BYTES = 1024 * 1024
HUGE_PAGE_BYTES = 2 * 1024 * 1024
"""Linux may map a file in pages of this size, if each was written in one call.

Shuffled rows then come as fast as from memory. With small pages, each takes over twice as long.
"""
SHARED_BYTES = 256 * 1024 * 1024
"""The size from which a region has a file of its own, and a shared file takes no more regions."""
ALIGNMENT = 64
BAR_BYTES = 32 * 1024 * 1024
"""The size of data files from which preparing them shows a progress bar."""


class _File:
    """An open temporary file. A worker that is not forked is sent its descriptor."""

    def __init__(self, file: Any) -> None:
        self._file, self._mapped = file, memoryview(b"")
        weakref.finalize(self, _close, file)

    def __reduce__(self) -> tuple[object, ...]:
        return _received_file, (reduction.DupFd(self._file.fileno()),)

    def append(self, content: Any, size: int) -> int:
        """Copy an open file of `size` bytes to the end of this one, and return where it begins."""
        end = self._file.seek(0, os.SEEK_END)
        alignment = HUGE_PAGE_BYTES if size >= HUGE_PAGE_BYTES else ALIGNMENT
        start: int = self._file.seek(end + -end % alignment)
        shutil.copyfileobj(content, self._file, HUGE_PAGE_BYTES)
        self._file.flush()
        return start

    def mapped(self, size: int) -> memoryview:
        """At least the first `size` bytes."""
        mapped = self._mapped
        if len(mapped) < size:
            descriptor = self._file.fileno()
            size = os.fstat(descriptor).st_size
            if libc.can_share():
                mapped = libc.map_shared(descriptor, size).toreadonly()
            else:
                mapped = memoryview(mmap.mmap(descriptor, size, access=mmap.ACCESS_READ))
            self._mapped = mapped
        return mapped


def _close(file: Any) -> None:
    with suppress(OSError):  # it may still try to write what did not fit
        file.close()


def _received_file(handle: Any) -> _File:
    return _File(os.fdopen(handle.detach(), "r+b"))


_filling: "weakref.WeakValueDictionary[int, _File]" = weakref.WeakValueDictionary()
"""The file that takes small regions, by the id of the process that writes to it.

A writer takes it out meanwhile, so no other thread writes to it, and none after a failure.
"""


class Region:
    """Bytes in a temporary file. Workers share them, and any other pickle holds a copy."""

    def __init__(self, file: _File, start: int, size: int) -> None:
        self._file, self.start, self.size = file, start, size

    def __reduce__(self) -> tuple[object, ...]:
        if get_spawning_popen() and hasattr(reduction, "DupFd"):
            return Region, (self._file, self.start, self.size)
        return _region_with, (bytes(self.content()),)

    def file_content(self) -> memoryview:
        """The mapped file, in which the region begins at `start`."""
        return self._file.mapped(self.start + self.size)

    def content(self) -> memoryview:
        return self.file_content()[self.start : self.start + self.size]


def _region_with(content: bytes) -> Region:
    writer = RegionWriter("A pickled table")
    writer.write(content)
    return writer.finish()


class RegionWriter:
    """Writes one region. `source` names the data in an error."""

    def __init__(self, source: object) -> None:
        self._source, self._last_page = source, bytearray()
        self._file = tempfile.SpooledTemporaryFile(BLOCK_BYTES)  # noqa: SIM115
        self._closing = weakref.finalize(self, _close, self._file)

    def write(self, content: Any) -> None:
        rest = np.frombuffer(content, np.uint8).data
        while len(rest) >= (room := HUGE_PAGE_BYTES - len(self._last_page)):
            self._last_page += rest[:room]
            self._write_last_page()
            rest = rest[room:]
        self._last_page += rest

    def _write_last_page(self) -> None:
        with needing_room(self._source):
            self._file.write(self._last_page)
        self._last_page = bytearray()

    def finish(self) -> Region:
        self._write_last_page()
        with needing_room(self._source):
            size = self._file.tell()
            self._file.seek(0)
            if size >= SHARED_BYTES:
                self._closing.detach()
                return Region(_File(self._file), 0, size)
            shared = _filling.pop(os.getpid(), None) or _File(tempfile.TemporaryFile())  # noqa: SIM115
            start = shared.append(self._file, size)
        self._closing()
        if start + size < SHARED_BYTES:
            _filling[os.getpid()] = shared
        return Region(shared, start if size else 0, size)


@contextmanager
def needing_room(source: object) -> Iterator[None]:
    """Say what to do if the temporary folder does not take what is written."""
    try:
        yield
    except OSError as error:
        raise no_room(source, error) from None


def no_room(source: object, error: OSError) -> UnreadableFileError:
    message = (
        f"{source} cannot be written to the temporary folder {tempfile.gettempdir()}: "
        f"{error.strerror}. Set TMPDIR to a folder with room for all of it."
    )
    return UnreadableFileError(printable(message))


def preparing(title: str, size: int, total: int) -> AbstractContextManager[Callable[[int], None]]:
    """A progress bar for work on data files of `size` bytes, which one process of a job shows."""
    is_first = ranks.place().number == 0 and not in_worker_process()
    return progress_bar(title, total, shown=is_first and size >= BAR_BYTES)
