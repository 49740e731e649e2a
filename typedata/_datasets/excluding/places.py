"""The entry that names a row of a dataset, and the row that an entry names."""

import zlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from typedata._datasets.excluding.file import Entry
from typedata._datasets.excluding.leaves import Leaf, id_under
from typedata._datasets.tables.table import ShardFile, Table
from typedata._schema.errors import UnreadableFileError
from typedata._schema.libraries import is_instance
from typedata._schema.text import brief, counted
from typedata._workers.fingerprints import WholeFingerprints

Id = str | int
ID_CHUNK = 1 << 16
READ_BYTES = 1 << 20


class Stale(Exception):
    """An entry may no longer mean the sample that it was written for. The argument says why."""


class Places:
    """Translates between the rows of one leaf and entries."""

    def __init__(self, leaf: Leaf, id_key: Sequence[str]) -> None:
        self.leaf, self.table, self.id_key = leaf, leaf.table, id_key
        self.shards = [] if self.table is None else list(self.table.shard_files())
        self._starts = list(accumulate((shard.rows for shard in self.shards), initial=0))
        self._by_name = {shard.name: number for number, shard in enumerate(self.shards)}
        self._checksums: dict[tuple[int, int], str] = {}
        self.has_ids = self.table is not None and bool(id_key)
        """Whether ids can be read from the table, which runs no code of the user's."""
        if isinstance(self.table, Table):
            self.has_ids = self.has_ids and id_key[0] in self.table.keys

    def entries_for(self, samples: Mapping[int, tuple[Id | None, str]]) -> dict[int, Entry]:
        """The entries for rows, of which each has a reason and perhaps a known id."""
        rows = sorted(samples)
        stored = dict(zip(rows, self._ids_at(rows), strict=True))
        holders = self._rows_with(set(stored.values()))
        entries = {}
        for row in rows:
            given, reason = samples[row]
            own = stored[row] if given is None else given
            pinned = own is not None and self.table is not None and holders.get(own) != [row]
            place = self._place_of(row, has_id=own is not None)
            entries[row] = Entry(part=self.leaf.part, id=own, pinned=pinned, reason=reason, **place)
        return entries

    def _place_of(self, row: int, *, has_id: bool) -> dict[str, Any]:
        if self.shards:
            number = bisect_right(self._starts, row) - 1
            shard = self.shards[number]
            checksum = self._shard_checksum(number, shard.stamp.size)
            return {"shard": shard.name, "row": row - self._starts[number], "checksum": checksum}
        place: dict[str, Any] = {"index": row, "length": self.leaf.length}
        if self.table is not None or (self.leaf.is_list and not has_id):
            place["checksum"] = self._row_checksum(row)
        return place

    def rows_of(self, entries: Sequence[Entry]) -> list[int | Stale]:
        """Each entry's row, or why it has none. The ids of what is no table are not looked at."""
        found: list[int | Stale] = [Stale()] * len(entries)
        # In the order of the rows, since a scan decodes Parquet forwards.
        for at in sorted(range(len(entries)), key=lambda at: entries[at].index or 0):
            try:
                found[at] = self._row_at_place(entries[at])
            except Stale as stale:
                found[at] = stale
        if not self.has_ids:
            return found
        named = [at for at, each in enumerate(entries) if each.id is not None and not each.pinned]
        rows = sorted({row for at in named if isinstance(row := found[at], int)})
        stored = dict(zip(rows, self._ids_at(rows), strict=True))
        holders = self._rows_with({entries[at].id for at in named if isinstance(found[at], Stale)})
        for at in named:
            row, own = found[at], entries[at].id
            if isinstance(row, Stale):
                found[at] = _only_row(holders.get(own, []), own, row)
            elif stored[row] != own:
                found[at] = other_id(own, [stored[row]])
        return found

    def _row_at_place(self, entry: Entry) -> int:
        if entry.row is not None:
            number = self._shard_of(entry)
            if entry.row >= self.shards[number].rows:
                raise Stale(f"{entry.shard} has no row {entry.row}")
            return self._starts[number] + entry.row
        if entry.index is None:
            raise Stale("" if self.has_ids else "only a table with that id column is searched")
        if self.shards:
            raise Stale(f"it has an index, and {self.leaf.name} is read from files, by their rows")
        if entry.length != self.leaf.length:
            then, now = counted(entry.length or 0, "sample"), f"{self.leaf.length:,}"
            raise Stale(f"it was written for {then}, and {self.leaf.name} has {now}")
        if entry.checksum is not None and entry.checksum != self._row_checksum(entry.index):
            raise Stale(f"{self.leaf.name}[{entry.index}] has other values than it had")
        return entry.index

    def _shard_of(self, entry: Entry) -> int:
        """The shard that still begins with the bytes that the entry's shard had."""
        name, checksum = entry.shard or "", entry.checksum or ""
        digits = checksum.partition("-")[0]
        size = int(digits) if digits.isdecimal() and len(digits) < 20 else 0
        if (own := self._by_name.get(name)) is not None:
            if isinstance(self.table, Table):  # only a file of lines keeps its rows as it grows
                size = self.shards[own].stamp.size
            if self._shard_checksum(own, size) != checksum:
                raise Stale(f"{name} was rewritten")
            return own
        renamed = [
            number
            for number, shard in enumerate(self.shards)
            if shard.stamp.size == size
            and _partition_of(shard.name) == _partition_of(name)
            and self._shard_checksum(number, size) == checksum
        ]
        if len(renamed) != 1:
            raise Stale(f"{self.leaf.name} has no shard {name}")
        return renamed[0]

    def _shard_checksum(self, number: int, size: int) -> str:
        if (number, size) not in self._checksums:
            self._checksums[number, size] = _of_first_bytes(self.shards[number], size)
        return self._checksums[number, size]

    def _row_checksum(self, row: int) -> str | None:
        """The CRC-32 of a row's values, where those can be seen without running a user's code."""
        table = self.table
        if isinstance(table, Table):
            values: Any = [_stored(table, key, row) for key in sorted(table.keys, key=str)]
        elif self.leaf.is_list:
            values = self.leaf.dataset[row]
        else:
            return None
        return f"{_RowFingerprints().of(values):08x}"

    def _ids_at(self, rows: Sequence[int]) -> list[Id | None]:
        """The ids that the table holds in these rows."""
        table = self.table
        if table is None or not self.has_ids or not rows:
            return [None] * len(rows)
        try:
            if not isinstance(table, Table):
                return [id_under(table[row], self.id_key) for row in rows]
            column = table.column_slice(self.id_key[0], np.array(rows, np.int64))
            return [id_under(value, self.id_key[1:]) for value in column]
        except UnreadableFileError:
            raise
        except Exception:  # some row is broken, or its shard lacks the column
            if len(rows) == 1:
                return [None]
            return self._ids_at(rows[: len(rows) // 2]) + self._ids_at(rows[len(rows) // 2 :])

    def _rows_with(self, ids: Collection[Id | None]) -> dict[Id | None, list[int]]:
        """The rows that have each of these ids. It reads the whole column, unless there is none."""
        wanted, rows = set(ids) - {None}, defaultdict(list)
        for start in range(0, self.leaf.length if wanted and self.has_ids else 0, ID_CHUNK):
            chunk = range(start, min(start + ID_CHUNK, self.leaf.length))
            for row, own in zip(chunk, self._ids_at(chunk), strict=True):
                if own in wanted:
                    rows[own].append(row)
        return rows


def _only_row(rows: list[int], own: Id | None, moved: Stale) -> int | Stale:
    if len(rows) == 1:
        return rows[0]
    holders = f"{len(rows):,} rows have" if rows else "no row has"
    return Stale(", and ".join(filter(None, [str(moved), f"{holders} the id {brief(own)}"])))


def other_id(own: Id | None, found: Iterable[Id | None]) -> Stale:
    ids = sorted(brief(each) for each in found if each is not None)
    has = f"the id {ids[0]}" if ids else "no id"
    return Stale(f"it is for the id {brief(own)}, and the sample at its place has {has}")


def _partition_of(name: str) -> list[str]:
    return [folder for folder in PurePosixPath(name).parent.parts if "=" in folder]


def _of_first_bytes(shard: ShardFile, size: int) -> str:
    """The checksum of a file's first `size` bytes, which lines that are appended do not change."""
    shard.stamp.require_unchanged()
    checksum, left = 0, size
    with shard.stamp.path.open("rb") as file:
        while left and (block := file.read(min(left, READ_BYTES))):
            checksum, left = zlib.crc32(block, checksum), left - len(block)
    return f"{size - left}-{checksum:08x}"


def _stored(table: Table, key: str, row: int) -> object:
    """A row's value in one column, or `None` if it is broken or only a user's code gives it."""
    if key in table.rowwise_keys:
        return None
    try:
        sliced = table.column_slice(key, np.array([row]))
        return None if sliced.column.is_lazy else sliced[0]
    except UnreadableFileError:
        raise
    except Exception:
        return None


class _RowFingerprints(WholeFingerprints):
    """Checksums that stay the same when a row's keys are reordered, or its image is decoded."""

    def _values(self, mapping: Mapping[Any, object]) -> Iterable[object]:
        return map(mapping.__getitem__, sorted(mapping, key=str))

    def _object(self, value: Any, depth: int) -> object:
        if is_instance(value, "PIL.Image", "Image") and (name := vars(value).get("filename")):
            return str(name)
        with suppress(AttributeError):
            return value.isoformat()
        return super()._object(value, depth)
