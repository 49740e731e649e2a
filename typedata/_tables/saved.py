"""The columns of a saved dataset. Each Arrow field's metadata says how to take it."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from typedata._arrays import NUMPY, Array, from_bits
from typedata._columns.cells import TableColumn
from typedata._convert.sources import Incomplete
from typedata._spec.layout import KeyPath
from typedata._spec.models import spec_of
from typedata._tables.arrow_columns import (
    ArrowColumn,
    Chunks,
    ListColumn,
    StructColumn,
    column_of,
    with_nulls,
)
from typedata._tables.arrow_files import ArrowFiles
from typedata._tables.chunks import Chunking
from typedata._tables.forms import FORM, JSON, TENSOR, TENSOR_BYTES, JsonText
from typedata._text import brief


class SavedFiles(ArrowFiles):
    def __init__(self, paths: Sequence[Path], schemas: Sequence[type]) -> None:
        """The first of `schemas` that has a field says which Python type its JSON stands for."""
        super().__init__(paths)
        self._schemas = schemas

    def remark(self, row: int) -> str:
        return ""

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


def _tensor_of(dtype: str | None, shape: Any, data: Any) -> Array | None:
    if dtype is None:
        return None
    array = data.view(NUMPY[dtype]).reshape(shape)
    if dtype == "bfloat16":
        return from_bits(array.copy(), dtype)
    return array
