"""One Arrow file of a saved dataset."""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from typedata._convert.items import samples_in
from typedata._tables.encoding import Records, encode
from typedata._tables.manifest import FORMAT_VERSION, SAVED_MARK, SavedFile

CHUNK_BYTES = 8 * 1024 * 1024
CHUNK_PIECES = 1024
"""Small batches are gathered, up to one of these, and written as one chunk."""


@lru_cache(maxsize=1)
def _encoder_of(schema: Any) -> Records:
    return Records(schema.__compiled__.layout.root)


def encoded(schema: type, items: Sequence[Any]) -> pa.RecordBatch:
    """The `collate_fn` of saving. An item is a checked sample, a tuple, or a list of either."""
    return encode(_encoder_of(schema), samples_in(items))


class PartWriter:
    def __init__(self, path: Path, schema: type) -> None:
        self._path = path
        self._schema = encoded(schema, []).schema.with_metadata({SAVED_MARK: str(FORMAT_VERSION)})
        self._waiting: list[pa.RecordBatch] = []
        self._waiting_bytes = self._samples = 0

    def __enter__(self) -> Self:
        self._file = self._path.open("wb")
        self._writer = pa.ipc.new_file(self._file, self._schema)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._file, self._writer:
            if failure is None:
                self._flush()
        with self._path.open("rb+") as file:
            os.fsync(file.fileno())

    def write(self, batch: pa.RecordBatch) -> None:
        self._waiting.append(batch)
        self._waiting_bytes += batch.nbytes
        self._samples += batch.num_rows
        if self._waiting_bytes >= CHUNK_BYTES or len(self._waiting) >= CHUNK_PIECES:
            self._flush()

    def _flush(self) -> None:
        if self._waiting:
            self._writer.write_batch(pa.concat_batches(self._waiting))
        self._waiting, self._waiting_bytes = [], 0

    def saved_file(self) -> SavedFile:
        size = self._path.stat().st_size
        return SavedFile(name=self._path.name, bytes=size, samples=self._samples)
