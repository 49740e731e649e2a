"""The columns of a saved dataset. Each Arrow field's metadata says how to take it."""

import zlib
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from typedata._check.arrays import NUMPY, Array, from_bits
from typedata._check.convert.meaning import Meaning
from typedata._check.convert.records import Incomplete
from typedata._collate.columns.table_values import ColumnSlice, TableColumn
from typedata._datasets.saved.checksums import FRAME, SPAN, Blocks
from typedata._datasets.saved.manifest import (
    CHECKSUMS,
    COPY_AGAIN_HINT,
    FORM,
    JSON,
    TENSOR,
    TENSOR_BYTES,
    JsonText,
    Manifest,
)
from typedata._datasets.tables.arrow_columns import (
    ArrowColumn,
    Chunks,
    ListColumn,
    StructColumn,
    column_of,
    with_nulls,
)
from typedata._datasets.tables.chunks import Chunking
from typedata._datasets.tables.formats.arrow import ArrowFile, ArrowFiles
from typedata._schema.errors import UnreadableFileError
from typedata._schema.spec.layout import KeyPath
from typedata._schema.spec.models import spec_of
from typedata._schema.text import brief, printable


class SavedPart(ArrowFile):
    """A file of format 1, which has no checksums."""

    is_plain = False


class VerifiedPart(SavedPart):
    """A file with checksums. Its frame is verified before it is parsed."""

    def __init__(self, path: Path, checksum: int | None) -> None:
        content = path.with_suffix(CHECKSUMS).read_bytes()
        if zlib.crc32(content) != checksum:
            raise _damaged(path.with_suffix(CHECKSUMS), "it is cut short or changed")
        self.spans = np.frombuffer(content, SPAN)
        super().__init__(path)

    def __getstate__(self) -> dict[str, object]:
        return {**super().__getstate__(), "_bytes": None}

    def _parsed(self, content: pa.Buffer) -> pa.Table:
        self._bytes = memoryview(content)
        for _, _, *span in self.spans[self.spans["column"] == FRAME].tolist():
            self.verify(*span)
        return super()._parsed(content)

    def verify(self, start: int, stop: int, checksum: int) -> None:
        if xxh3_64_intdigest(self._bytes[start:stop]) != checksum:
            reason = f"its bytes from {start:,} to {stop:,} are not those that were saved"
            raise _damaged(self.path, reason)

    def require_valid(self, key: str) -> None:
        """Do nothing, since the checksums show that whatever is read is valid."""


def _damaged(path: Path, reason: str) -> UnreadableFileError:
    return UnreadableFileError(printable(f"{path} is damaged: {reason}. {COPY_AGAIN_HINT}"))


class SavedFiles(ArrowFiles):
    """The files of a saved dataset, as one table whose rows are verified as they are read."""

    def __init__(
        self, folder: Path, manifest: Manifest, schemas: Sequence[type], meaning: Meaning
    ) -> None:
        """The first of `schemas` that has a field says which Python type its JSON stands for."""
        self._schemas, self._meaning = schemas, meaning
        self._blocks: Blocks | None = None
        if manifest.has_checksums:
            parts = [VerifiedPart(folder / file.name, file.checksum) for file in manifest.files]
            self._blocks = Blocks(parts, len(parts[0].schema))
            super().__init__(parts)
        else:
            super().__init__(_alike([SavedPart(folder / file.name) for file in manifest.files]))
        if len(self) != manifest.samples:
            raise _damaged(folder, f"it has {len(self):,} samples of {manifest.samples:,}")
        self._numbers = {key: number for number, key in enumerate(self.keys)}

    @property
    def meaning(self) -> Meaning:
        return self._meaning

    def column_slice(self, key: str, rows: np.ndarray) -> ColumnSlice:
        sliced = super().column_slice(key, rows)
        if self._blocks is not None:
            self._blocks.verify(self._numbers[key], rows)
        return sliced

    def _column_of(self, key: str, chunks: Chunks, like: Chunking) -> TableColumn:
        return self._of_field(self._table.schema, (), key, chunks, like)

    def _of_field(
        self,
        fields: pa.Schema | pa.StructType,
        path: KeyPath,
        key: str,
        chunks: Chunks,
        like: Chunking,
    ) -> ArrowColumn:
        metadata: Mapping[bytes, bytes] = fields.field(key).metadata or {}
        return self._of_form(metadata.get(FORM), (*path, key), chunks, like)

    def _of_form(
        self, form: bytes | None, path: KeyPath, chunks: Chunks, like: Chunking | None
    ) -> ArrowColumn:
        kind = chunks[0].type
        if form == TENSOR:
            return column_of(chunks, like, as_python=False)
        if form == JSON:
            return _JsonColumn(chunks, like, JsonText(self._annotation(path)))
        if pa.types.is_large_list(kind):
            return ListColumn(chunks, like, partial(self._of_form, form, path, like=None))
        if form == TENSOR_BYTES:
            return _BytesColumn(chunks, like)
        if pa.types.is_struct(kind):
            return StructColumn(chunks, like, partial(self._of_field, kind, path))
        return column_of(chunks, like)

    def _annotation(self, path: KeyPath) -> object:
        found = (_annotation_in(schema, path) for schema in self._schemas)
        return next((each for each in found if each is not Any), Any)


def _alike(parts: list[SavedPart]) -> list[SavedPart]:
    for part in parts:
        if part.schema != parts[0].schema:
            raise _damaged(part.path, f"its columns are not those of {parts[0].path.name}")
    return parts


def _annotation_in(schema: type, path: KeyPath) -> object:
    spec = spec_of(schema).fields.get(path[0])
    if spec is not None and spec.record is not None and path[1:]:
        return _annotation_in(spec.record, path[1:])
    if spec is None or spec.kind != "object" or path[1:]:
        return Any
    return spec.python_type


class _JsonColumn(ArrowColumn):
    def __init__(self, chunks: Chunks, like: Chunking | None, text: JsonText) -> None:
        super().__init__(chunks, like)
        self._text = text

    def values(self, rows: np.ndarray) -> list[Any]:
        return [text and self._loaded(text) for text in super().values(rows)]

    def _loaded(self, text: str) -> object:
        try:
            return self._text.load(text)
        except ValueError:
            return Incomplete(f"the JSON {brief(text)}", "It was saved with another type.")


class _BytesColumn(ArrowColumn):
    def __init__(self, chunks: Chunks, like: Chunking | None) -> None:
        super().__init__(chunks, like)
        self._dtypes, self._shapes, self._data = (
            column_of(
                [chunk.field(key) for chunk in chunks], self.chunking, as_python=key != "data"
            )
            for key in ("dtype", "shape", "data")
        )

    def values(self, rows: np.ndarray) -> list[Any]:
        parts = (column.values(rows) for column in (self._dtypes, self._shapes, self._data))
        return with_nulls(list(map(_tensor_of, *parts)), self.present(rows))

    def sizes(self, rows: np.ndarray, axis: int) -> np.ndarray:
        shapes = self._shapes.values(rows)
        return np.array([shape[axis] if axis < len(shape or ()) else 0 for shape in shapes])


def _tensor_of(dtype: str | None, shape: Any, data: Any) -> Array | Incomplete | None:
    if dtype is None:
        return None
    try:
        array = data.view(NUMPY[dtype]).reshape(shape)
    except (KeyError, ValueError, TypeError, AttributeError):  # format 1 has no checksums
        return Incomplete(f"a damaged tensor ({brief(dtype)}, {brief(shape)})", COPY_AGAIN_HINT)
    if dtype == "bfloat16":
        return from_bits(array.copy(), dtype)
    return array
