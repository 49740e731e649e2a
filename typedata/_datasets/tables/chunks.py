"""Arrow's buffers, which come in chunks, read as if each column were one array."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from typedata._check.arrays import NAMES, positions_of_runs, starts_of
from typedata._collate.columns.table_values import Location, Store

FEW_SEGMENTS = 8
"""The most pieces in which a column may lie in memory before it is copied into one."""
LONG_RUN = 48
"""The length of runs from which a slice for each beats an index for each number."""
LARGE_ITEM = 16 * 1024
"""The bytes above which each item is copied by itself, straight to its place in the batch."""
MANY_BOOLEANS = 1 << 20
"""The most booleans of a column that are unpacked to a byte each, which is faster to read."""

_NOTHING = pa.py_buffer(b"")


class Located(NamedTuple):
    chunks: np.ndarray | int
    within: np.ndarray


class Chunking:
    """The lengths of a column's chunks. Columns that are cut alike share one, and its work."""

    def __init__(self, lengths: Sequence[int]) -> None:
        self.lengths = tuple(lengths)
        self.starts = starts_of(np.array(lengths, np.int64))
        self._last: tuple[np.ndarray, Located] | None = None

    def locate(self, positions: np.ndarray) -> Located:
        if len(self.lengths) == 1:
            return Located(0, positions)
        last = self._last
        if last is None or last[0] is not positions:
            chunks = self.starts.searchsorted(positions, "right") - 1
            last = self._last = positions, Located(chunks, positions - self.starts.take(chunks))
        return last[1]

    def like(self, lengths: Sequence[int]) -> "Chunking":
        if tuple(lengths) == self.lengths:
            return self
        return Chunking(lengths)


class ChunkStart(NamedTuple):
    """Where a chunk's numbers begin, in the largest buffer that holds them: mostly a whole file."""

    buffer: pa.Buffer
    byte: int
    in_file: bool = False

    @classmethod
    def of(cls, numbers: pa.Array) -> "ChunkStart":
        if not len(numbers):
            return cls(_NOTHING, 0)
        root = buffer = numbers.buffers()[1]
        byte = numbers.offset * numbers.type.byte_width
        while root.parent is not None:
            root = root.parent
        return cls(root, buffer.address - root.address + byte, root is not buffer)


class ChunkedStore(Store):
    """The numbers of a column's chunks, read where they lie.

    All chunks of one mapped file are one segment, so a batch takes one call for each file.
    """

    def __init__(
        self,
        chunk_starts: Sequence[ChunkStart],
        chunking: Chunking,
        dtype: np.dtype,
        item_shape: tuple[int, ...] = (),
        *,
        as_python: bool = True,
    ) -> None:
        self.dtype, self.item_shape, self.as_python = NAMES[dtype], item_shape, as_python
        self._width = math.prod(item_shape)
        self.item_bytes = self._width * dtype.itemsize
        self._chunking = chunking
        self._segments: list[np.ndarray] = []
        numbered: dict[tuple[int, int, int], int] = {}
        owners, firsts = [], []
        filled = max(chunk_starts, key=lambda chunk: chunk.buffer.size)
        for chunk in chunk_starts:
            buffer, byte, _ = chunk if chunk.buffer.size else filled  # no segment for nothing
            first, skew = divmod(byte, dtype.itemsize)
            owners.append(numbered.setdefault((buffer.address, buffer.size, skew), len(numbered)))
            firsts.append(first)
            if len(numbered) > len(self._segments):
                count = (buffer.size - skew) // dtype.itemsize
                self._segments.append(np.frombuffer(buffer, dtype, count, skew))
                self._segments[-1].flags.writeable = False  # so that a sample copies a view of it
        self._owners, self._firsts = np.array(owners), np.array(firsts, np.int64)
        if len(self._segments) > FEW_SEGMENTS and not any(each.in_file for each in chunk_starts):
            self._make_one_segment()
        ends = self._firsts + np.array(chunking.lengths) * self._width
        self._is_one_run = len(self._segments) == 1 and np.array_equal(ends[:-1], self._firsts[1:])
        """Whether the chunks lie end to end, so that positions need no search for their chunks."""
        if self._is_one_run:
            self._segments = [self._segments[0][self._firsts[0] :]]

    def _make_one_segment(self) -> None:
        sizes = np.array(self._chunking.lengths) * self._width
        self._segments = [
            np.concatenate(_slices(self._segments, self._owners, self._firsts, sizes))
        ]
        self._segments[0].flags.writeable = False
        self._owners, self._firsts = np.zeros_like(self._owners), starts_of(sizes)

    def _find(self, positions: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
        """Each item's segment, if there are several, and the place of its first number there."""
        if self._is_one_run:
            return None, positions if self._width == 1 else positions * self._width
        chunks, within = self._chunking.locate(positions)
        if self._width != 1:
            within = within * self._width
        places = within + self._firsts[chunks]
        if len(self._segments) == 1:
            return None, places
        return self._owners[chunks], places

    def locate(self, positions: np.ndarray) -> Location:
        return Location(tuple(self._segments), *self._find(positions))

    def take(self, positions: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        owners, places = self._find(positions)
        if self.item_bytes > LARGE_ITEM:
            if out is None:
                out = np.empty((len(places), *self.item_shape), self._segments[0].dtype)
            items = _slices(self._segments, owners, places, np.full(len(places), self._width))
            for position, item in enumerate(items):
                out[position] = item.reshape(self.item_shape)
            return out
        taken = self._windows(owners, places, self._width).reshape(len(places), *self.item_shape)
        if out is None:
            return taken
        out[...] = taken
        return out

    def take_runs(self, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        owners, places = self._find(starts)
        sizes = lengths * self._width
        total = int(sizes.sum())
        if total > LONG_RUN * len(sizes):
            taken = np.concatenate(_slices(self._segments, owners, places, sizes))
        else:
            if owners is not None:
                owners = owners.repeat(sizes)
            taken = self._windows(owners, positions_of_runs(places, sizes), 1)
        return taken.reshape(total // self._width, *self.item_shape)

    def views(self, starts: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
        """Each run where it lies, with no copy."""
        runs = _slices(self._segments, *self._find(starts), lengths * self._width)
        if self.item_shape:
            return [run.reshape(-1, *self.item_shape) for run in runs]
        return runs

    def _windows(self, owners: np.ndarray | None, places: np.ndarray, width: int) -> np.ndarray:
        """`width` numbers from each place."""
        if owners is None:
            return _windows_of(self._segments[0], places, width)
        taken = np.empty((len(places), width), self._segments[0].dtype)
        order = owners.argsort(kind="stable")
        present, firsts = np.unique(owners[order], return_index=True)
        for owner, rows in zip(present.tolist(), np.split(order, firsts[1:]), strict=False):
            taken[rows] = _windows_of(self._segments[owner], places[rows], width)
        return taken


class BitStore(Store):
    """Booleans as Arrow packs them, eight to a byte. Only those that are taken are unpacked."""

    dtype = "bool"

    def __init__(
        self,
        chunks: Sequence[pa.BooleanArray],
        item_shape: tuple[int, ...] = (),
        *,
        as_python: bool = True,
    ) -> None:
        self.item_shape, self.as_python = item_shape, as_python
        self.item_bytes = self._width = math.prod(item_shape)
        bits = chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
        self._bytes, self._first = np.frombuffer(bits.buffers()[1], np.uint8), bits.offset

    def take(self, positions: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        if self.item_shape:
            taken = self.take_runs(positions, np.ones_like(positions))
        else:
            taken = self._bits_at(np.add(positions, self._first, dtype=np.int64))
        if out is None:
            return taken
        out[...] = taken
        return out

    def take_runs(self, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        places, sizes = self._bit_runs(starts, lengths)
        if sizes.sum() > 8 * LONG_RUN * len(sizes):
            return np.concatenate(self.views(starts, lengths))
        return self._bits_at(positions_of_runs(places, sizes)).reshape(-1, *self.item_shape)

    def views(self, starts: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
        """An array for each run, as `ChunkedStore` gives. Here they are copies."""
        places, sizes = self._bit_runs(starts, lengths)
        return list(map(self._unpacked, places.tolist(), sizes.tolist()))

    def _bit_runs(self, starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first bit of each run of items, and its number of bits."""
        width = np.int64(self._width)  # rows may be numbered in 32 bits
        return starts * width + self._first, lengths * width

    def _bits_at(self, places: np.ndarray) -> np.ndarray:
        shifted = self._bytes.take(places >> 3) >> (places.astype(np.uint8) & 7)
        return (shifted & 1).view(bool)

    def _unpacked(self, place: int, size: int) -> np.ndarray:
        byte, bit = divmod(place, 8)
        bits = np.unpackbits(self._bytes[byte:], count=bit + size, bitorder="little")
        return bits[bit:].view(bool).reshape(-1, *self.item_shape)


def are_many(booleans: Sequence[pa.BooleanArray]) -> bool:
    """Whether these chunks are to stay packed, so that a process holds no byte for each."""
    return sum(map(len, booleans)) > MANY_BOOLEANS


def _windows_of(segment: np.ndarray, places: np.ndarray, width: int) -> np.ndarray:
    if width == 1 and segment.flags.aligned:  # or `take` would first copy the whole segment
        return segment.take(places)[:, None]
    shape = max(0, len(segment) - width + 1), width
    return np.ndarray(shape, segment.dtype, segment, strides=segment.strides * 2)[places]


def _slices(
    segments: list[np.ndarray], owners: np.ndarray | None, places: np.ndarray, sizes: np.ndarray
) -> list[np.ndarray]:
    if owners is None:
        owners = np.zeros_like(places)
    runs = zip(owners.tolist(), places.tolist(), (places + sizes).tolist(), strict=True)
    return [segments[owner][start:end] for owner, start, end in runs]
