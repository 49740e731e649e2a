"""Compressed text, which pyarrow unpacks to a temporary file while it is first read."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from typedata._datasets.tables.formats.arrow import reading
from typedata._datasets.tables.scratch import BLOCK_BYTES, RegionWriter


@contextmanager
def unpacking(
    path: Path, codec: str, copy: RegionWriter, advance: Callable[[int], None]
) -> Iterator[Any]:
    """A file's text. All that is read of it goes to `copy`, and `advance` counts packed bytes."""
    with (
        reading(path, codec),
        pa.OSFile(str(path)) as packed,
        pa.CompressedInputStream(packed, codec) as text,
        io.BufferedReader(_Copying(packed, text, copy, advance), BLOCK_BYTES) as file,
    ):
        yield file


class _Copying(io.RawIOBase):
    def __init__(
        self, packed: Any, text: Any, copy: RegionWriter, advance: Callable[[int], None]
    ) -> None:
        self._packed, self._text, self._copy, self._advance = packed, text, copy, advance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        before = self._packed.tell()
        count: int = self._text.readinto(buffer)
        self._copy.write(buffer[:count])
        self._advance(self._packed.tell() - before)
        return count
