"""What `typed` makes of a table, a data file or a saved dataset."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from typedata import _tables
from typedata._datasets.wrappers import Transform, Wrapped, WrappedBatches
from typedata._errors import TypedataError
from typedata._files.load import load_schema
from typedata._integrations import hugging_face
from typedata._sources.options import DEFAULTS, DatasetOptions
from typedata._sources.source import Key
from typedata._spec.layout import Record
from typedata._tables import manifest
from typedata._tables.extra import require_pyarrow
from typedata._tables.json_lines import JsonLines
from typedata._tables.paths import identity_of
from typedata._tables.table import Table

S = TypeVar("S", covariant=True)


class Opened(NamedTuple):
    dataset: object
    table: Table | JsonLines | None
    rows: Any
    """What gives one raw sample for an index: the table, or the dataset if that does so itself."""


class WrappedTable(Wrapped[S]):
    """It is read by column, unless a transform needs rows. `dataset` stays what was given."""

    def __init__(
        self,
        dataset: object,
        schema: type | None,
        transform: Transform | None = None,
        options: DatasetOptions = DEFAULTS,
        table: Table | None = None,
    ) -> None:
        super().__init__(dataset, schema, transform, options)
        self._opened = self._open() if table is None else Opened(dataset, table, table)
        self._path: object = dataset

    def _open(self) -> Opened:
        dataset, table = self.dataset, None
        if _tables.gives_rows(dataset):
            return Opened(dataset, _tables.table_of(dataset), dataset)
        if _tables.is_path(dataset):
            table = _tables.open_files(os.fspath(dataset))
        elif is_table(dataset, self.schema):
            table = _tables.table_of(dataset)
        return Opened(dataset, table, dataset if table is None else table)

    def _current(self) -> Opened:
        dataset, table, _ = self._opened
        if dataset is not self.dataset or table is None or not table.is_current():
            self._opened = self._open()
        return self._opened

    @property
    def _typedata_name(self) -> str:
        if self._typedata_options.name is None and _tables.is_path(self._path):
            return Path(self._path).absolute().name  # type: ignore[arg-type]
        return super()._typedata_name

    def __repr__(self) -> str:
        return f"typed({self._typedata_name}, {getattr(self.schema, '__name__', None)})"

    def __len__(self) -> int:
        return len(self._current().rows)

    if not TYPE_CHECKING:

        def __getitem__(self, index: Key) -> object:
            return self._transformed(self._current().rows[index])

    def __getitems__(self, indices: list[Key]) -> Any:
        rows = self._current().rows
        if hasattr(type(rows), "__getitems__"):
            return list(map(self._transformed, rows.__getitems__(indices)))
        return [self._transformed(rows[index]) for index in indices]

    def _transformed(self, row: object) -> object:
        if self.transform is None:
            return row
        return self.transform(row)

    def _raw_reader(self) -> Callable[[Key], object]:
        table = self._columns()
        if table is None or table is not self._opened.rows:
            return self._lasting_reader()
        return lambda index: table.values(np.array([index]))[0]  # it reads only declared columns

    def _columns(self) -> Table | None:
        """The table, if its rows are the raw samples and no code is needed to make them."""
        table = self._current().table
        if self.transform is not None or self._typedata_options.many:
            return None
        if not isinstance(table, Table):
            return None
        if table.rowwise_keys and not table.rowwise_keys.isdisjoint(self._keys_read(table)):
            return None
        return table

    def _keys_read(self, table: Table) -> list[str]:
        if self.schema is None or self.transform is not None or table.positional:
            return list(table.keys)
        fields = _root_of(self._typedata_schema).fields
        return [key for field in fields for key in (field.key, *field.spec.source_keys)]

    def _open_columns(self) -> None:
        _, table, rows = self._current()
        if isinstance(table, Table) and (table is rows or table is self._columns()):
            table.prepare(self._keys_read(table))

    def _identity(self) -> int | None:
        """A checksum that tells this data from other data of the same length, in any process."""
        table = self._current().table
        paths = getattr(table, "_paths", None) or getattr(table, "_stamps", None)
        return None if paths is None else identity_of(paths)

    def _remark(self, index: Key) -> str:
        table = self._opened.table
        if table is None or type(index) is not int:
            return ""
        return table.remark(index)


def _root_of(schema: Any) -> Record:
    return schema.__compiled__.layout.root


def is_table(value: object, schema: Any) -> bool:
    """A dict is one only if it has the keys of every required field."""
    if _tables.gives_rows(value) or _tables.holds_frames(value):
        return True
    required = []
    if schema is not None and _tables.is_dict(value):
        reader = schema.__compiled__.checker.plan.records[_root_of(schema)]
        if reader.known.isdisjoint(value):
            return False
        fields = [field for field in reader.given if field.key in reader.required]
        required = [([field.key], field.spec.source_keys or [field.key]) for field in fields]
    return _tables.holds_columns(value, required)


def open_path(
    path: str | os.PathLike[str],
    schema: type | None = None,
    transform: Transform | None = None,
    options: DatasetOptions = DEFAULTS,
) -> Wrapped[Any]:
    """Its `schema` is `None` if neither the caller nor the folder has one."""
    folder = Path(path).expanduser()
    if manifest.is_saved(folder):
        return _open_saved(folder, schema, transform, options)
    if not hugging_face.is_saved(folder):
        return WrappedTable(path, schema, transform, options)
    wrapped: WrappedTable[Any] = WrappedTable(
        hugging_face.load_saved(folder), schema, transform, options
    )
    wrapped._path = path
    return wrapped


def _open_saved(
    folder: Path, schema: type | None, transform: Transform | None, options: DatasetOptions
) -> Wrapped[Any]:
    require_pyarrow(f"Reading {folder}")
    from typedata._tables.saved import SavedFiles

    contents = manifest.read_manifest(folder)
    manifest.require_whole(folder, contents)
    own = load_schema(folder / manifest.SCHEMA_FILE)
    paths = [folder.absolute() / file.name for file in contents.files]
    table = SavedFiles(paths, [own, schema or own])
    if transform is not None:  # which gets checked samples, with tensors
        samples: WrappedTable[Any] = WrappedTable(folder, own, table=table)
        return WrappedBatches(samples, schema or own, transform, options)
    if schema is not None and has_chained_sources(schema):
        raise TypedataError(
            f"{folder} holds each field under its own name, and in {schema.__name__} one field's "
            "source is the name of another that has a source. Leave the schema out."
        )
    return WrappedTable(folder, schema or own, None, options, table)


def has_chained_sources(schema: Any) -> bool:
    """Then a sample that was saved cannot be told from one whose sources are still to be read."""
    return any(
        other.spec.source is not None and other.key in field.spec.source_keys
        for field in schema.__compiled__.layout.all_fields
        for other in field.parent.fields
        if field.spec.source is not None and other is not field
    )


def require_schema(path: str | os.PathLike[str]) -> None:
    """For a path that was given no schema."""
    folder = Path(path).expanduser()
    if not manifest.is_saved(folder):
        open_path(path)  # what is wrong with the path itself comes first
        raise TypedataError(f"{path} has no schema of its own. Write typed(path, MySchema).")
    if manifest.read_manifest(folder).holds_code:
        raise TypedataError(
            f"The schema of {path} held code, such as __post_init__ or a Python class, which was "
            "not saved. Give it again: typed(folder, MySchema)."
        )
