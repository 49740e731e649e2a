"""Arrow's own files, which are mapped into memory and never read as a whole."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from typedata._columns.cells import UnreadableFileError
from typedata._errors import TypedataError, exception_text
from typedata._tables.arrow import ArrowTable, FileRows, unique_keys
from typedata._tables.paths import require_unchanged, stamp_of

FILE_MAGIC = b"ARROW1"
STREAM_END = b"\xff\xff\xff\xff\0\0\0\0"


class ArrowFiles(ArrowTable):
    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self._stamps = list(map(stamp_of, paths))
        tables = list(map(_mapped, paths))
        self.metadata = tables[0].schema.metadata or {}
        self._files = FileRows(paths, [table.num_rows for table in tables])
        super().__init__(_joined(paths, tables))

    def __getstate__(self) -> dict[str, object]:
        return {**super().__getstate__(), "_table": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        """Another process maps the files too, and so shares their pages."""
        vars(self).update(state)
        for path, stamp in zip(self._paths, self._stamps, strict=True):
            require_unchanged(path, stamp)
        self._table = _joined(self._paths, list(map(_mapped, self._paths)))

    def remark(self, row: int) -> str:
        return self._files.remark(row)


def _mapped(path: Path) -> pa.Table:
    with reading(path, "Arrow"), pa.memory_map(os.fspath(path)) as file:
        whole = file.read_buffer()
        if whole[: len(FILE_MAGIC)].to_pybytes() == FILE_MAGIC:
            table = pa.ipc.open_file(whole).read_all()
        else:
            table = pa.ipc.open_stream(whole).read_all()
            if whole[-len(STREAM_END) :].to_pybytes() != STREAM_END:
                raise pa.ArrowInvalid("the stream has no end mark")
        table.validate()
    return table.drop_columns(_pandas_index(table.schema))


def without_pandas_index(schema: pa.Schema) -> pa.Schema:
    index = _pandas_index(schema)
    return pa.schema(each for each in schema if each.name not in index)


def _pandas_index(schema: pa.Schema) -> list[str]:
    """A filtered frame is saved with its unnamed index, which is no column."""
    return [name for name in schema.names if name.startswith("__index_level_")]


def _joined(paths: Sequence[Path], tables: Sequence[pa.Table]) -> pa.Table:
    schema = common_schema(paths, [table.schema for table in tables])
    alike = []
    for path, table in zip(paths, tables, strict=True):
        with reading(path, "Arrow"):
            alike.append(
                table if table.schema == schema else table.select(schema.names).cast(schema)
            )
    return pa.concat_tables(alike)


def common_schema(paths: Sequence[Path], schemas: Sequence[pa.Schema]) -> pa.Schema:
    """Files need the same columns. Their types may differ, as int32 and int64 do."""
    common = schemas[0]
    for path, schema in zip(paths, schemas, strict=True):
        differing = set(unique_keys(schema.names, str(path))).symmetric_difference(common.names)
        if differing:
            message = f"{path} and {paths[0].name} differ in their columns: {sorted(differing)}."
            raise TypedataError(f"{message} Give each to typed(), and join them by ConcatDataset.")
        try:
            common = pa.unify_schemas([common, schema], promote_options="permissive")
        except pa.ArrowException as error:
            message = f"{path} and {paths[0].name} differ in a column's type"
            raise TypedataError(f"{message}: {exception_text(error)}") from None
    return common


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        message = (
            f"{path} cannot be read as {kind}: it is cut short, damaged or another kind of file"
        )
        raise UnreadableFileError(f"{message} ({exception_text(error)})") from None
