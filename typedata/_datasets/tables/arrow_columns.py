"""Each of Arrow's types as a column. Whatever is no number, list, text or struct is an object."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from typedata._check.arrays import positions_of_runs, starts_of
from typedata._check.convert.records import Incomplete
from typedata._collate.columns.table_values import (
    ArrayStore,
    ColumnSlice,
    ListSlice,
    Names,
    Numbers,
    TableColumn,
)
from typedata._datasets.tables.arrays import item_sizes
from typedata._datasets.tables.chunks import BitStore, ChunkedStore, Chunking, ChunkStart, are_many
from typedata._schema.errors import describe_exception

Chunks = Sequence[pa.Array]
"""The chunks of a column, of which there is at least one."""
OpenField = Callable[[str, Chunks, Chunking], TableColumn]

PERIOD = "pandas.period"
MANY_ROWS = 16
"""The rows for each chunk from which one `take` a chunk beats a lookup for each row."""

_NOT_IN_PYTHON = (pa.ArrowException, ValueError, OverflowError, KeyError, TypeError)
_ROUNDED = (pa.time64("ns"), pa.date64())
"""The types of which pyarrow drops what Python's `time` and `date` cannot hold."""


class ArrowColumn(TableColumn):
    """The base of Arrow's columns.

    By itself it holds objects, such as dates, which only a check of each value can judge.
    """

    holds_numbers = False
    """Whether the column holds numbers, or lists of them at any depth."""

    def __init__(self, chunks: Chunks, like: Chunking | None) -> None:
        """`like` is the chunking of the table, or of the column around this one."""
        lengths = list(map(len, chunks))
        self.chunks = chunks
        self.chunking = like.like(lengths) if like else Chunking(lengths)

    @cached_property
    def _valid(self) -> np.ndarray | BitStore | None:
        is_union = pa.types.is_union(self.chunks[0].type)  # whose nulls are those of its members
        if not (is_union or any(chunk.null_count for chunk in self.chunks)):
            return None
        masks = list(map(_validity_of, self.chunks))
        return BitStore(masks) if are_many(masks) else np.concatenate(list(map(np.asarray, masks)))

    def present(self, rows: np.ndarray) -> np.ndarray | None:
        if self._valid is None:
            return None
        return self._valid.take(rows)

    def has_null(self, rows: np.ndarray) -> bool:
        return self._valid is not None and not self._valid.take(rows).all()

    def taken(self, rows: np.ndarray) -> pa.Array:
        """These rows as one array. pyarrow's own `take` would join all chunks first."""
        chunks, within = self.chunking.locate(rows)
        if isinstance(chunks, int) or not len(rows):
            return self.chunks[0].take(within)
        order = chunks.argsort(kind="stable")
        used, firsts = np.unique(chunks[order], return_index=True)
        pairs = zip(used.tolist(), np.split(within[order], firsts[1:]), strict=True)
        pieces = [_decoded(self.chunks[chunk].take(own)) for chunk, own in pairs]
        return pa.concat_arrays(pieces).take(order.argsort(kind="stable"))

    def values(self, rows: np.ndarray) -> list[Any]:
        if len(rows) >= MANY_ROWS * len(self.chunks) and self.chunks[0].type not in _ROUNDED:
            try:
                return self.taken(rows).to_pylist(**self._as_python_options)
            except _NOT_IN_PYTHON:
                pass  # one by one, they tell which it was
        chunks, within = self.chunking.locate(rows)
        numbers = np.broadcast_to(chunks, within.shape).tolist()
        return list(map(self._value, numbers, within.tolist()))

    def _value(self, chunk: int, row: int) -> object:
        scalar = self.chunks[chunk][row]
        try:
            value = scalar.as_py(**self._as_python_options)
            if scalar.type in _ROUNDED and pa.scalar(value, scalar.type) != scalar:
                raise ValueError(f"{value} is not all of it")
        except _NOT_IN_PYTHON as error:
            got = f"a {scalar.type} that Python cannot hold ({describe_exception(error)})"
            return Incomplete(got, "Cast the column to another type, such as integers or binary.")
        return value

    @cached_property
    def _as_python_options(self) -> dict[str, str]:
        """The options of pyarrow's `as_py`. A map is a dict, and so cannot have a key twice."""
        return {"maps_as_pydicts": "strict"} if self.chunks[0].type.num_fields else {}

    def lists(self, starts: np.ndarray, lengths: np.ndarray) -> list[Any]:
        """`values` for the items of lists: one value for each list."""
        items = self.values(positions_of_runs(starts, lengths))
        lists = [items[start:end] for start, end in pairwise([0, *lengths.cumsum().tolist()])]
        if self.holds_numbers or not any(issubclass(k, Incomplete) for k in set(map(type, items))):
            return lists
        return list(map(_unless_incomplete, lists))

    def runs(self, starts: np.ndarray, lengths: np.ndarray) -> Numbers | None:
        """`numbers` for the items of lists, whose lengths become the first level."""
        found = self.numbers(positions_of_runs(starts, lengths))
        if found is None:
            return None
        return found._replace(levels=(lengths, *found.levels))


class NumberColumn(ArrowColumn):
    """Numbers, or lists of them that have one size at every depth and hold no null."""

    holds_numbers = True

    def __init__(self, chunks: Chunks, like: Chunking | None, *, as_python: bool) -> None:
        super().__init__(chunks, like)
        self._as_python = as_python

    @cached_property
    def _store(self) -> ChunkedStore | BitStore:
        shape = flattened(self.chunks[0])[0]
        numbers = [flattened(chunk)[1] for chunk in self.chunks]
        dtype = numbers[0].slice(0, 0).to_numpy(zero_copy_only=False).dtype
        if dtype == np.bool_:  # Arrow packs them as bits
            if are_many(numbers):
                return BitStore(numbers, shape, as_python=self._as_python)
            numbers = [bits.cast(pa.uint8()) for bits in numbers]
        chunk_starts = list(map(ChunkStart.of, numbers))
        return ChunkedStore(chunk_starts, self.chunking, dtype, shape, as_python=self._as_python)

    def values(self, rows: np.ndarray) -> list[Any]:
        if self._as_python:
            values = self._store.take(rows).tolist()
        else:
            values = [run[0, ...] for run in self._store.views(rows, np.ones_like(rows))]
        return with_nulls(values, self.present(rows))

    def lists(self, starts: np.ndarray, lengths: np.ndarray) -> list[Any]:
        if self._as_python or self.runs(starts, lengths) is None:
            return super().lists(starts, lengths)
        return self._store.views(starts, lengths)

    def numbers(self, rows: np.ndarray) -> Numbers | None:
        if self.has_null(rows):
            return None
        return Numbers(self._store, rows)

    def runs(self, starts: np.ndarray, lengths: np.ndarray) -> Numbers | None:
        if self._valid is not None and self.has_null(positions_of_runs(starts, lengths)):
            return None
        return Numbers(self._store, starts, (lengths,))

    def sizes(self, rows: np.ndarray, axis: int) -> np.ndarray | None:
        return item_sizes(self._store.item_shape, len(rows), axis)


class PermutedColumn(ArrowColumn):
    """Tensors whose axes are stored in another order than they have."""

    def __init__(self, chunks: Chunks, like: Chunking | None) -> None:
        super().__init__(chunks, like)
        self._stored = NumberColumn(chunks, like, as_python=False)

    def values(self, rows: np.ndarray) -> list[Any]:
        order = self.chunks[0].type.permutation
        stored = self._stored.values(rows)
        return [None if tensor is None else tensor.transpose(order) for tensor in stored]


class PeriodColumn(ArrowColumn):
    """A column of pandas periods, which are refused.

    pandas stores a period as a count since 1970, which would pass for a plain number.
    """

    def values(self, rows: np.ndarray) -> list[Any]:
        period = Incomplete("a pandas period", "Read the file with pandas, and pass the frame.")
        return with_nulls([period] * len(rows), self.present(rows))


def _validity_of(array: pa.Array) -> pa.BooleanArray:
    """`array.is_valid()`, without its copy where the array has a bitmap of nulls."""
    if not array.null_count or (bitmap := array.buffers()[0]) is None:
        return array.is_valid()
    return pa.Array.from_buffers(pa.bool_(), len(array), [None, bitmap], offset=array.offset)


def _unless_incomplete(items: list[Any]) -> object:
    """The list, or an `Incomplete` if it holds a value that cannot be made."""
    for item in items:
        if isinstance(item, Incomplete):
            return Incomplete(item.got, item.hint)
    return items


def flattened(array: pa.Array) -> tuple[tuple[int, ...], pa.Array]:
    """The sizes of nested fixed-size lists, and their items."""
    shape: tuple[int, ...] = ()
    if isinstance(array, pa.FixedShapeTensorArray):
        return tuple(array.type.shape), flattened(array.storage)[1]
    while pa.types.is_fixed_size_list(array.type):
        shape += (array.type.list_size,)
        array = items_of(array)
    return shape, array


def items_of(lists: pa.Array) -> pa.Array:
    """The items of lists. Unlike `flatten`, it keeps those behind a null, and copies nothing."""
    if pa.types.is_fixed_size_list(lists.type):
        size = lists.type.list_size
        return lists.values.slice(lists.offset * size, len(lists) * size)
    if not len(lists):
        return lists.values.slice(0, 0)
    return lists.values[lists.offsets[0].as_py() : lists.offsets[-1].as_py()]


def with_nulls(values: list[Any], present: np.ndarray | None) -> list[Any]:
    if present is not None:
        for position in np.flatnonzero(~present).tolist():
            values[position] = None
    return values


class ListColumn(ArrowColumn):
    def __init__(
        self, chunks: Chunks, like: Chunking | None, open_items: Callable[[Chunks], ArrowColumn]
    ) -> None:
        super().__init__(chunks, like)
        self._items = open_items(list(map(items_of, chunks)))
        self.holds_numbers = self._items.holds_numbers

    @cached_property
    def _offsets(self) -> tuple[ChunkedStore, np.ndarray]:
        """Each list's offset and the next, and what leads from a chunk's offsets to `_items`."""
        chunk_starts, firsts, counts = [], [], []
        for chunk in self.chunks:
            offsets = chunk.offsets
            if not len(chunk):  # it need not have its one offset
                offsets = pa.array([0], offsets.type)
            width = offsets.type.byte_width
            chunk_starts.append(ChunkStart.of(offsets))
            firsts.append(offsets[0].as_py())
            counts.append(offsets[-1].as_py() - firsts[-1])
        shifts = starts_of(np.array(counts)) - firsts
        bounds = Chunking([length + 1 for length in self.chunking.lengths])
        return ChunkedStore(chunk_starts, bounds, np.dtype(f"i{width}")), shifts

    def _bounds(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The start of each list among `_items`, and its length. A null has the length 0."""
        kind = self.chunks[0].type
        if pa.types.is_fixed_size_list(kind) or not len(rows):
            size = getattr(kind, "list_size", 0)
            starts, lengths = rows * size, np.full(len(rows), size)
        else:
            offsets, shifts = self._offsets
            chunks = self.chunking.locate(rows).chunks
            starts = offsets.take(rows + chunks).astype(np.int64)
            lengths = offsets.take(rows + chunks + 1) - starts
            starts += shifts[chunks]
        if (present := self.present(rows)) is not None:
            lengths *= present
        return starts, lengths

    def values(self, rows: np.ndarray) -> list[Any]:
        return with_nulls(self._items.lists(*self._bounds(rows)), self.present(rows))

    def numbers(self, rows: np.ndarray) -> Numbers | None:
        if self.has_null(rows) or not self.holds_numbers:
            return None
        return self._items.runs(*self._bounds(rows))

    def items(self, rows: np.ndarray) -> ListSlice | None:
        if self.has_null(rows):
            return None
        starts, lengths = self._bounds(rows)
        return ListSlice(lengths, ColumnSlice(self._items, positions_of_runs(starts, lengths)))

    def names(self, rows: np.ndarray) -> Names | None:
        if (lists := self.items(rows)) is None:
            return None
        lengths, items = lists
        if (found := self._items.names(items.rows)) is None:
            return None
        store, inner_starts, levels = found.codes
        if not levels:
            inner_starts = starts_of(lengths)
        return Names(found.names, Numbers(store, inner_starts, (lengths, *levels)))

    def sizes(self, rows: np.ndarray, axis: int) -> np.ndarray | None:
        starts, lengths = self._bounds(rows)
        if axis == 0:
            return lengths
        inner = self._items.sizes(positions_of_runs(starts, lengths), axis - 1)
        if inner is None:
            return None
        greatest = np.zeros(len(rows), np.int64)
        np.maximum.at(greatest, np.arange(len(rows)).repeat(lengths), inner)
        return greatest


class TextColumn(ArrowColumn):
    """Strings, be they in a dictionary or not."""

    def names(self, rows: np.ndarray) -> Names | None:
        if self.has_null(rows):
            return None
        coded = self.taken(rows).dictionary_encode()
        if len(coded.dictionary) > len(rows):
            coded = _decoded(coded).dictionary_encode()
        codes = np.asarray(coded.indices).astype(np.intp)
        used = np.flatnonzero(np.bincount(codes))  # a name that no sample has is no fault
        names = coded.dictionary.take(used).to_pylist()
        renumbered = np.zeros(len(coded.dictionary), np.int64)
        renumbered[used] = np.arange(len(used))
        store = ArrayStore(renumbered.take(codes), as_python=True)
        return Names(names, Numbers(store, np.arange(len(rows))))

    def is_text(self, rows: np.ndarray) -> bool:
        taken = self.taken(rows)
        try:
            taken.validate(full=True)
        except pa.ArrowInvalid:  # some bytes are no UTF-8
            return False
        return not taken.null_count


class _IncompleteRecord(dict[str, Any], Incomplete):
    """A record with a member that cannot be made.

    A record field may pass over that member. A field of dicts may not.
    """

    def __init__(self, values: dict[str, Any], member: Incomplete) -> None:
        dict.__init__(self, values)
        Incomplete.__init__(self, member.got, member.hint)


class StructColumn(ArrowColumn):
    def __init__(self, chunks: Chunks, like: Chunking | None, open_field: OpenField) -> None:
        super().__init__(chunks, like)
        self.keys: list[str] = [each.name for each in chunks[0].type]
        self._fields = {
            key: open_field(key, [chunk.field(key) for chunk in chunks], self.chunking)
            for key in self.keys
        }

    def column_slice(self, key: str, rows: np.ndarray) -> ColumnSlice:
        return ColumnSlice(self._fields[key], rows)

    def values(self, rows: np.ndarray) -> list[Any]:
        records: list[dict[str, Any]] = [{} for _ in rows]
        for key, column in self._fields.items():
            for position, value in enumerate(column.values(rows)):
                if isinstance(value, Incomplete):
                    records[position] = _IncompleteRecord(records[position], value)
                records[position][key] = value
        return with_nulls(records, self.present(rows))


def column_of_field(field: pa.Field, chunks: Chunks, like: Chunking | None) -> ArrowColumn:
    """The column for an Arrow field.

    An extension type that this process has not registered shows only in the field's metadata.
    """
    if (field.metadata or {}).get(b"ARROW:extension:name") == PERIOD.encode():
        return PeriodColumn(chunks, like)
    return column_of(chunks, like)


def column_of(chunks: Chunks, like: Chunking | None, *, as_python: bool = True) -> ArrowColumn:
    chunks = list(map(_plain, chunks))
    kind = chunks[0].type
    if getattr(kind, "extension_name", None) == PERIOD:
        return PeriodColumn(chunks, like)
    if _is_permuted(kind):
        return PermutedColumn(chunks, like)
    if all(map(_is_dense, chunks)):
        is_tensor = isinstance(kind, pa.FixedShapeTensorType)
        return NumberColumn(chunks, like, as_python=as_python and not is_tensor)
    if _is_list(kind):
        return ListColumn(chunks, like, partial(column_of, like=None, as_python=as_python))
    if _is_text(kind) or pa.types.is_dictionary(kind):
        return TextColumn(chunks, like)
    if pa.types.is_struct(kind) and len({each.name for each in kind}) == kind.num_fields:
        return StructColumn(chunks, like, lambda _, own, around: column_of(own, around))
    return ArrowColumn(chunks, like)


def _plain(array: pa.Array) -> pa.Array:
    """The array without the encodings that only save space, and that `take` may not know."""
    kind = array.type
    if pa.types.is_string_view(kind):
        return array.cast(pa.large_string())
    if pa.types.is_binary_view(kind):
        return array.cast(pa.large_binary())
    if pa.types.is_dictionary(kind):
        names = _plain(array.dictionary)
        if not _is_text(names.type):
            return names.take(array.indices)
        if names.null_count:
            return names.take(array.indices).dictionary_encode()
        return pa.DictionaryArray.from_arrays(array.indices, names, safe=False)
    if pa.types.is_run_end_encoded(kind):
        return _plain(array.values).take(_runs_of(array))
    if isinstance(array, pa.FixedShapeTensorArray):
        return array
    if isinstance(array, pa.ExtensionArray) and _is_list(kind.storage_type):
        return array.storage
    return array


def _runs_of(array: pa.RunEndEncodedArray) -> np.ndarray:
    """Which of the array's values each row has."""
    rows = np.arange(array.offset, array.offset + len(array))
    return np.asarray(array.run_ends).searchsorted(rows, "right")


def _is_permuted(kind: pa.DataType) -> bool:
    """Whether a type is a tensor whose axes are stored in another order."""
    order = list(getattr(kind, "permutation", None) or ())
    return order != sorted(order)


def _decoded(array: pa.Array) -> pa.Array:
    if isinstance(array, pa.DictionaryArray):
        return array.dictionary_decode()
    return array


def _is_dense(array: pa.Array) -> bool:
    shape, numbers = flattened(array)
    if not _is_number(numbers.type) or 0 in shape:
        return False
    array = getattr(array, "storage", array)
    while pa.types.is_fixed_size_list(array.type):
        array = array.flatten()  # without the items of null lists
        if array.null_count:
            return False
    return True


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _is_list(kind: pa.DataType) -> bool:
    lists = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list
    return any(is_kind(kind) for is_kind in lists)
