"""Arrow's own files, which are mapped into memory and never read as a whole."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from typedata._collate.columns.table_values import ColumnSlice, TableColumn
from typedata._datasets.saved.manifest import SAVED_MARK, part_without_its_folder
from typedata._datasets.tables.arrow import ArrowTable, unique_keys
from typedata._datasets.tables.file_kinds import refusal
from typedata._datasets.tables.paths import DataFiles
from typedata._datasets.tables.shards import Shards
from typedata._datasets.tables.stamps import MappedFiles, Stamp
from typedata._schema.errors import UnreadableFileError, exception_text

FILE_MAGIC = b"ARROW1"
STREAM_END = b"\xff\xff\xff\xff\0\0\0\0"
_AS_BYTES = {pa.string(): pa.binary(), pa.large_string(): pa.large_binary()}


def open_files(files: DataFiles) -> Shards:
    return Shards(files, ArrowFile, ArrowFiles)


class ArrowFile:
    """One mapped Arrow file. Another process maps it anew, and so shares its pages."""

    is_plain = True
    """Whether the file stands alone, and is no part of a saved dataset."""

    def __init__(self, path: Path) -> None:
        self.path, self.stamp = path, Stamp.of(path)
        self._map()
        self.schema, self.rows = self.table.schema, self.table.num_rows

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "table": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self.stamp.require_unchanged()
        self._map()

    def _map(self) -> None:
        with reading(self.path, "Arrow"):
            with pa.memory_map(os.fspath(self.path)) as file:
                content = file.read_buffer()
            table = self._parsed(content)
            table.validate()
            if self.is_plain and SAVED_MARK in (table.schema.metadata or {}):
                raise part_without_its_folder(self.path)
            self.table = table.select(column_names(table.schema, self.path))

    def _parsed(self, content: pa.Buffer) -> pa.Table:
        if content[: len(FILE_MAGIC)].to_pybytes() == FILE_MAGIC:
            return pa.ipc.open_file(content).read_all()
        if content[-len(STREAM_END) :].to_pybytes() != STREAM_END:
            raise pa.ArrowInvalid("the stream has no end mark")
        return pa.ipc.open_stream(content).read_all()

    def require_valid(self, key: str) -> None:
        """Raise if a column is damaged.

        Arrow follows a column's offsets unchecked, so a damaged one could crash the process.
        """
        with reading(self.path, "Arrow"):
            for chunk in self.table[key].chunks:
                if chunk.type in _AS_BYTES:  # text that is no UTF-8 is one bad sample
                    chunk = chunk.view(_AS_BYTES[chunk.type])
                chunk.validate(full=True)


class ArrowFiles(ArrowTable):
    """Files that have the same columns, of the same types."""

    def __init__(self, files: Sequence[ArrowFile]) -> None:
        self._files = files
        self._mapped = MappedFiles(file.stamp for file in files)
        super().__init__(self._joined())

    def __getstate__(self) -> dict[str, object]:
        return {**super().__getstate__(), "_table": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._table = self._joined()

    def _joined(self) -> pa.Table:
        schema = self._files[0].schema
        columns = [
            pa.chunked_array(
                [chunk for file in self._files for chunk in file.table[field.name].chunks],
                field.type,
            )
            for field in schema
        ]
        return pa.Table.from_arrays(columns, schema=schema)

    def column_slice(self, key: str, rows: np.ndarray) -> ColumnSlice:
        self._mapped.require_unchanged()
        return super().column_slice(key, rows)

    def _open_column(self, key: str) -> TableColumn:
        for file in self._files:
            file.require_valid(key)
        return super()._open_column(key)

    def excerpts(self) -> Iterator[object]:
        return (file.stamp.identity for file in self._files)


def column_names(schema: pa.Schema, path: Path) -> list[str]:
    """A filtered frame is saved with its unnamed index, which is no column."""
    names = unique_keys(schema.names, str(path))
    return [name for name in names if not name.startswith("__index_level_")]


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Name the file in whatever pyarrow raises for it."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        cause = "it is cut short, damaged or another kind of file"
        if isinstance(error, NotImplementedError):
            cause = "pyarrow does not support something in it"
        elif isinstance(error, MemoryError):
            cause = "it does not fit in memory"
        elif isinstance(error, OSError) and error.errno:
            cause = "the system refused"
        reason = f"cannot be read as {kind}: {cause} ({exception_text(error)})"
        raise refusal(path, reason, UnreadableFileError) from None
