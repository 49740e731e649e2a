"""The Arrow files of a saved dataset, each with its file of checksums."""

import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from typedata._check.convert.many import samples_in
from typedata._datasets.saved.checksums import spans_of
from typedata._datasets.saved.encoding import Records, encode
from typedata._datasets.saved.manifest import CHECKSUMS, FORMAT_VERSION, SAVED_MARK, SavedFile
from typedata._schema.errors import SampleError

FILE_BYTES = 512 * 1024 * 1024
"""The size of a file. It ends with the chunk that takes it to this size."""
CHUNK_BYTES = 8 * 1024 * 1024
CHUNK_PIECES = 1024
"""With `CHUNK_BYTES`, the limit on the small batches that are written as one chunk."""


class Encoded(NamedTuple):
    batch: pa.RecordBatch
    errors: list[SampleError]
    """The errors of the items that Arrow cannot hold, which `batch` lacks."""


@lru_cache(maxsize=1)
def _encoder_of(schema: Any) -> Records:
    return Records(schema.__compiled__.layout.root)


def encoded(schema: type, items: Sequence[Any]) -> Encoded:
    """The `collate_fn` of saving. An item is a checked sample, a tuple, or a list of either."""
    try:
        return Encoded(encode(_encoder_of(schema), samples_in(items)), [])
    except SampleError as error:
        if len(items) == 1:
            return Encoded(encoded(schema, []).batch, [error])
    batches, errors = zip(*(encoded(schema, [item]) for item in items), strict=True)
    return Encoded(pa.concat_batches(batches), list(chain.from_iterable(errors)))


def write_parts(batches: Iterable[pa.RecordBatch], paths: Iterator[Path]) -> list[SavedFile]:
    """Write the batches to as many of `paths` as it takes."""
    chunks, files = _chunks(batches), []
    for first in chunks:
        path, samples = next(paths), 0
        schema = first.schema.with_metadata({SAVED_MARK: str(FORMAT_VERSION)})
        with path.open("wb") as file, pa.ipc.new_file(file, schema) as writer:
            for chunk in chain([first], chunks):
                writer.write_batch(chunk)
                samples += chunk.num_rows
                if file.tell() >= FILE_BYTES - CHUNK_BYTES:
                    break
        files.append(_with_checksums(path, samples))
    return files


def _chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    waiting: list[pa.RecordBatch] = []
    size = 0
    for batch in filter(len, batches):
        waiting.append(batch)
        size += batch.nbytes
        if size >= CHUNK_BYTES or len(waiting) >= CHUNK_PIECES:
            yield pa.concat_batches(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.concat_batches(waiting)


def _with_checksums(path: Path, samples: int) -> SavedFile:
    with pa.memory_map(os.fspath(path)) as file:
        spans = spans_of(file.read_buffer()).tobytes()
    path.with_suffix(CHECKSUMS).write_bytes(spans)
    size = path.stat().st_size
    return SavedFile(name=path.name, bytes=size, samples=samples, checksum=zlib.crc32(spans))
