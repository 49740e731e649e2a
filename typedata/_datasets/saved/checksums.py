"""The checksums of a saved Arrow file, and their verification as rows are read.

A *span* is a run of the file's bytes, with its checksum. A *block* is the spans that one column
has in a run of rows. A block is verified when one of its rows is first read, once for all workers.
The *frame* is the spans that say where all else lies, and is verified when the file is opened.
"""

import multiprocessing
from collections.abc import Iterator, Sequence
from multiprocessing.context import get_spawning_popen
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from typedata._check.arrays import positions_of_runs, starts_of

BLOCK_BYTES = 256 * 1024
SPAN_BYTES = 32 * 1024
"""With `BLOCK_BYTES`, the size at which rows are cut into blocks.

A run of rows has about `BLOCK_BYTES`, or this much for each of its spans if that is more.
"""
FRAME = -1
"""What a span of the frame has in place of a column's number."""
SPAN = np.dtype(
    [("column", "<i8"), ("row", "<i8"), ("start", "<i8"), ("stop", "<i8"), ("checksum", "<u8")]
)
"""The stored form of a span. `row` is the first of its block.

Spans are stored in the order of column and row.
"""


class _Buffer(NamedTuple):
    """A buffer of a record batch. Row `i` has the bits from `bits[i]` to `bits[i + 1]`."""

    buffer: pa.Buffer
    bits: np.ndarray
    is_offsets: bool = False


def spans_of(content: pa.Buffer) -> np.ndarray:
    """The spans of a whole file, which leave none of its bytes out."""
    found: list[tuple[int, int, int, int]] = []
    first_row = covered = 0
    for batch in pa.ipc.open_file(content).read_all().to_batches():
        bounds = np.arange(batch.num_rows + 1)
        buffers = [(n, each) for n, own in enumerate(batch) for each in _buffers(own, bounds)]
        cuts = _cuts([each for _, each in buffers], batch.num_rows)
        for column, each in buffers:
            start = each.buffer.address - content.address
            stop = start + -(-each.buffer.size // 8) * 8  # with its padding
            starts = start + each.bits[cuts[:-1]] // 8
            stops = start + -(-each.bits[cuts[1:]] // 8) + 8 * each.is_offsets
            starts[0], stops[-1] = start, stop
            rows = first_row + cuts[:-1]
            found += ((column, *span) for span in zip(rows, starts, stops, strict=True))
            found.append((FRAME, 0, covered, start + 8 * each.is_offsets))
            # Opening a column reads its first and last offsets, so these are in the frame too.
            covered = start + each.bits[-1] // 8 if each.is_offsets else stop
        first_row += batch.num_rows
    found.append((FRAME, 0, covered, content.size))
    view = memoryview(content)
    spans = [(*span, xxh3_64_intdigest(view[span[2] : span[3]])) for span in sorted(found)]
    return np.array([span for span in spans if span[2] < span[3]], SPAN)


def _buffers(array: pa.Array, bounds: np.ndarray) -> Iterator[_Buffer]:
    """An array's buffers, in the order of the file.

    Row `i` has the items from `bounds[i]` to `bounds[i + 1]`.
    """
    if not len(array):
        return
    kind = array.type
    validity, *own = array.buffers()[: kind.num_buffers]
    if validity is not None and validity.size:
        yield _Buffer(validity, bounds)
    if pa.types.is_struct(kind):
        for number in range(kind.num_fields):
            yield from _buffers(array.field(number), bounds)
    elif pa.types.is_fixed_size_list(kind):
        yield from _buffers(array.values, bounds * kind.list_size)
    elif pa.types.is_primitive(kind):
        yield _Buffer(own[0], bounds * kind.bit_width)
    else:  # large lists, text and bytes
        yield _Buffer(own[0], bounds * 64, is_offsets=True)
        inner = np.frombuffer(own[0], np.int64).take(bounds)
        if pa.types.is_large_list(kind):
            yield from _buffers(array.values, inner)
        elif own[1].size:
            yield _Buffer(own[1], inner * 8)


def _cuts(buffers: Sequence[_Buffer], rows: int) -> np.ndarray:
    """The first row of each block of a record batch, and then its number of rows."""
    before = sum((each.bits[:-1] for each in buffers), np.zeros(rows, np.int64)) // 8
    _, firsts = np.unique(before // max(BLOCK_BYTES, SPAN_BYTES * len(buffers)), return_index=True)
    return np.append(firsts, rows)


@runtime_checkable
class ChecksummedFile(Protocol):
    """A file with checksums."""

    spans: np.ndarray
    rows: int

    def verify(self, start: int, stop: int, checksum: int) -> None:
        """Raise unless this span is as it was saved."""


class SharedFlags:
    """Flags that workers share with their parent. Any other copy starts with none set."""

    def __init__(self, count: int, shared: Any = None) -> None:
        self._shared = shared or multiprocessing.RawArray("b", max(count, 1))
        self.array = np.frombuffer(self._shared, bool, count)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return SharedFlags, (len(self.array), self._shared if get_spawning_popen() else None)


class Blocks:
    """The blocks of all the files of a dataset, and which of them have been verified."""

    def __init__(self, parts: Sequence[ChecksummedFile], columns: int) -> None:
        self._parts = parts
        files = np.arange(len(parts)).repeat([len(part.spans) for part in parts])
        spans = np.concatenate([part.spans for part in parts])
        spans["row"] += starts_of(np.array([part.rows for part in parts]))[files]
        order = spans["column"].argsort(kind="stable")
        spans, files = spans[order], files[order]
        facts = files, spans["start"], spans["stop"], spans["checksum"]
        self._spans = np.stack([each.view(np.uint64) for each in facts], axis=1)
        """The file, the start, the stop and the checksum of each span."""
        in_blocks = spans["column"] != FRAME
        self._first_rows = np.union1d(0, spans["row"][in_blocks])
        self._count = len(self._first_rows)
        numbers = spans["column"] * self._count + self._block_of(spans["row"])
        self._bounds = numbers.searchsorted(np.arange(columns * self._count + 1))
        """The spans of each block, which are numbered column by column."""
        self._verified = SharedFlags(columns * self._count)
        self._first_unverified = [0] * columns
        self._last: tuple[np.ndarray, np.ndarray] | None = None

    def _block_of(self, rows: np.ndarray) -> np.ndarray:
        return self._first_rows.searchsorted(rows, "right") - 1

    def verify(self, column: int, rows: np.ndarray) -> None:
        """Raise unless the column's values in these rows are those that were saved."""
        first = self._first_unverified[column]
        if first == self._count:
            return
        verified = self._verified.array[column * self._count :][: self._count]
        last = self._last
        if last is None or last[0] is not rows:
            last = self._last = rows, self._block_of(rows)
        is_verified = verified.take(last[1])
        if not is_verified.all():
            new = np.unique(last[1].compress(~is_verified))
            self._verify_blocks(new + column * self._count)
            verified[new] = True
        if verified[first]:
            first += int(verified[first:].argmin())
            self._first_unverified[column] = self._count if verified[first] else first

    def _verify_blocks(self, numbers: np.ndarray) -> None:
        firsts = self._bounds.take(numbers)
        spans = positions_of_runs(firsts, self._bounds.take(numbers + 1) - firsts)
        for file, start, stop, checksum in self._spans.take(spans, axis=0).tolist():
            self._parts[file].verify(start, stop, checksum)
