"""Pieces of an Arrow column, joined into one array whose buffers lie in temporary files.

Arrow's own files would keep each piece as a chunk, and a batch is taken far faster from one array.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from typedata._datasets.tables.arrow_columns import items_of
from typedata._datasets.tables.scratch import BLOCK_BYTES, Region, RegionWriter

GREATEST_OFFSET = 2**31 - 1
"""The most items that the lists or texts of one array hold, unless its type is a large one."""


class StoredArray(NamedTuple):
    """The parts of an array, which reach a worker without its data being copied."""

    type: pa.DataType
    length: int
    nulls: int
    buffers: list[Region | None]
    children: list[Any]
    """The arrays inside this one, of which each is stored or lies in memory."""


def array_of(stored: StoredArray | pa.Array) -> pa.Array:
    if not isinstance(stored, StoredArray):
        return stored
    kind, children = stored.type, list(map(array_of, stored.children))
    if isinstance(kind, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(kind, *children)
    if pa.types.is_dictionary(kind):
        return pa.DictionaryArray.from_arrays(*children, ordered=kind.ordered, safe=False)
    buffers = [
        region and pa.py_buffer(region.file_content()).slice(region.start, region.size)
        for region in stored.buffers
    ]
    return pa.Array.from_buffers(kind, stored.length, buffers, stored.nulls, children=children)


def joined(pieces: Iterable[pa.Array], source: object) -> list[StoredArray | pa.Array]:
    """The pieces as one array, or as a few where their type cannot count that far."""
    chunks, joiner = [], None
    for piece in pieces:
        if joiner is not None and not joiner.has_room_for(piece):
            chunks.append(joiner.finish())
            joiner = None
        joiner = joiner or _joiner_for(piece.type, source)
        joiner.add(piece)
    return chunks if joiner is None else [*chunks, joiner.finish()]


class _Joiner:
    """Joins arrays in memory. Its subclasses know the buffers of a type, and write them out."""

    def __init__(self, kind: pa.DataType, source: object) -> None:
        self._pieces = [pa.nulls(0, kind)]

    def has_room_for(self, piece: pa.Array) -> bool:
        return True

    def add(self, piece: pa.Array) -> None:
        self._pieces.append(piece)

    def finish(self) -> StoredArray | pa.Array:
        return pa.concat_arrays(self._pieces)


class _Bits:
    """Writes booleans as Arrow packs them, eight to a byte."""

    def __init__(self, source: object) -> None:
        self._writer, self._left, self.count = RegionWriter(source), np.empty(0, bool), 0

    def add(self, booleans: np.ndarray) -> None:
        bits = np.concatenate([self._left, booleans])
        whole, self._left = np.split(bits, [len(bits) // 8 * 8])
        self._writer.write(np.packbits(whole, bitorder="little"))
        self.count += len(booleans)

    def fill_to(self, count: int) -> None:
        while self.count < count:
            self.add(np.ones(min(count - self.count, BLOCK_BYTES), bool))

    def finish(self) -> Region:
        self._writer.write(np.packbits(self._left, bitorder="little"))
        return self._writer.finish()


class _Nullable(_Joiner):
    """Joins structs and lists of a fixed size, which have only their nulls and their children."""

    def __init__(self, kind: pa.DataType, source: object) -> None:
        self._type, self._length, self._nulls, self._valid = kind, 0, 0, _Bits(source)
        self._children = [_joiner_for(kind.field(n).type, source) for n in range(kind.num_fields)]

    def _with_children(self, piece: pa.Array) -> Iterable[tuple[_Joiner, pa.Array]]:
        if pa.types.is_struct(self._type):
            return [(child, piece.field(n)) for n, child in enumerate(self._children)]
        return [(child, items_of(piece)) for child in self._children]

    def has_room_for(self, piece: pa.Array) -> bool:
        return all(child.has_room_for(part) for child, part in self._with_children(piece))

    def add(self, piece: pa.Array) -> None:
        if not len(piece):  # it need not have its buffers
            return
        if piece.null_count:
            self._valid.fill_to(self._length)
            self._valid.add(np.asarray(piece.is_valid()))
        self._length += len(piece)
        self._nulls += piece.null_count
        self._add_values(piece)
        for child, part in self._with_children(piece):
            child.add(part)

    def _add_values(self, piece: pa.Array) -> None:
        """Write the buffers that follow the one for nulls."""

    def _finish_values(self) -> list[Region]:
        return []

    def finish(self) -> StoredArray:
        valid = None
        if self._nulls:
            self._valid.fill_to(self._length)
            valid = self._valid.finish()
        buffers, children = [valid, *self._finish_values()], [c.finish() for c in self._children]
        return StoredArray(self._type, self._length, self._nulls, buffers, children)


class _Booleans(_Nullable):
    def __init__(self, kind: pa.DataType, source: object) -> None:
        super().__init__(kind, source)
        self._values = _Bits(source)

    def _add_values(self, piece: pa.Array) -> None:
        self._values.add(np.asarray(piece.fill_null(False)))

    def _finish_values(self) -> list[Region]:
        return [self._values.finish()]


class _FixedWidth(_Nullable):
    def __init__(self, kind: pa.DataType, source: object) -> None:
        super().__init__(kind, source)
        self._values = RegionWriter(source)

    def _add_values(self, piece: pa.Array) -> None:
        width = self._type.byte_width
        self._values.write(piece.buffers()[1].slice(piece.offset * width, len(piece) * width))

    def _finish_values(self) -> list[Region]:
        return [self._values.finish()]


class _Lists(_Nullable):
    """Joins lists and maps, whose offsets go on from those of the pieces before."""

    def __init__(self, kind: pa.DataType, source: object) -> None:
        super().__init__(kind, source)
        self._is_large = pa.types.is_large_list(kind) or kind in _LARGE_BYTES
        self._dtype = np.dtype(np.int64 if self._is_large else np.int32)
        self._offsets, self._end = RegionWriter(source), 0
        self._offsets.write(np.zeros(1, self._dtype))

    def _offsets_of(self, piece: pa.Array) -> np.ndarray:
        start = piece.offset * self._dtype.itemsize
        return np.frombuffer(piece.buffers()[1], self._dtype, len(piece) + 1, start)

    def has_room_for(self, piece: pa.Array) -> bool:
        if len(piece) and not self._is_large:
            offsets = self._offsets_of(piece)
            if self._end + offsets.item(-1) - offsets.item(0) > GREATEST_OFFSET:
                return False
        return super().has_room_for(piece)

    def _add_values(self, piece: pa.Array) -> None:
        offsets = self._offsets_of(piece)
        ends = offsets[1:] - offsets[0] + self._end
        self._offsets.write(ends)
        self._end = ends.item(-1)

    def _finish_values(self) -> list[Region]:
        return [self._offsets.finish()]


class _Bytes(_Lists):
    """Joins texts and binary values, which are lists whose items lie in a buffer."""

    def __init__(self, kind: pa.DataType, source: object) -> None:
        super().__init__(kind, source)
        self._values = RegionWriter(source)

    def _add_values(self, piece: pa.Array) -> None:
        super()._add_values(piece)
        first, last = self._offsets_of(piece)[[0, -1]].tolist()
        if last > first:
            self._values.write(piece.buffers()[2].slice(first, last - first))

    def _finish_values(self) -> list[Region]:
        return [*super()._finish_values(), self._values.finish()]


class _Extension(_Joiner):
    def __init__(self, kind: pa.DataType, source: object) -> None:
        self._type, self._storage = kind, _joiner_for(kind.storage_type, source)

    def has_room_for(self, piece: pa.Array) -> bool:
        return self._storage.has_room_for(piece.storage)

    def add(self, piece: pa.Array) -> None:
        self._storage.add(piece.storage)

    def finish(self) -> StoredArray:
        return StoredArray(self._type, 0, 0, [], [self._storage.finish()])


class _Coded(_Joiner):
    """Joins dictionary arrays. Their one dictionary stays in memory, and only grows."""

    def __init__(self, kind: pa.DataType, source: object) -> None:
        self._type, self._codes = kind, _joiner_for(kind.index_type, source)
        self._names = pa.nulls(0, kind.value_type)

    def _names_with(self, piece: pa.Array) -> pa.DictionaryArray:
        """The names so far and then those of a piece, coded by their first appearance."""
        return pa.concat_arrays([self._names, piece.dictionary]).dictionary_encode("encode")

    def has_room_for(self, piece: pa.Array) -> bool:
        most = np.iinfo(str(self._type.index_type)).max
        if len(self._names) + len(piece.dictionary) <= most:
            return True
        return len(self._names_with(piece).dictionary) <= most

    def add(self, piece: pa.Array) -> None:
        names = self._names_with(piece)
        codes = names.indices[len(self._names) :].take(piece.indices)
        self._codes.add(codes.cast(self._type.index_type))
        self._names = names.dictionary

    def finish(self) -> StoredArray:
        return StoredArray(self._type, 0, 0, [], [self._codes.finish(), self._names])


_LARGE_BYTES = (pa.large_string(), pa.large_binary())


def _joiner_for(kind: pa.DataType, source: object) -> _Joiner:
    types, joiner = pa.types, _Joiner
    if isinstance(kind, pa.BaseExtensionType):
        joiner = _Extension
    elif types.is_dictionary(kind):
        joiner = _Coded
    elif types.is_boolean(kind):
        joiner = _Booleans
    elif kind in (pa.string(), pa.binary(), *_LARGE_BYTES):
        joiner = _Bytes
    elif types.is_list(kind) or types.is_large_list(kind) or types.is_map(kind):
        joiner = _Lists
    elif types.is_struct(kind) or types.is_fixed_size_list(kind):
        joiner = _Nullable
    elif types.is_null(kind):  # it has no buffers
        joiner = _Joiner
    elif types.is_primitive(kind) or types.is_decimal(kind) or types.is_fixed_size_binary(kind):
        joiner = _FixedWidth
    return joiner(kind, source)
