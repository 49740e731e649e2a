"""What `typed` makes of a table, a data file or a saved dataset."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from torch.utils.data import Subset

from typedata._check.convert.records import split_key
from typedata._datasets import hugging_face, layouts, tables
from typedata._datasets.layouts.splits import SplitPath
from typedata._datasets.layouts.table import MediaTable
from typedata._datasets.meaning import meaning_kept
from typedata._datasets.options import DEFAULTS, DatasetOptions
from typedata._datasets.roots import folder_of
from typedata._datasets.saved import manifest
from typedata._datasets.saved.opening import load_saved_schema, open_saved
from typedata._datasets.sources.source import Key
from typedata._datasets.sources.table import TableSource
from typedata._datasets.tables.table import FileRows, Table
from typedata._datasets.tables.translated import class_names, named_columns, translated
from typedata._datasets.wrappers import Transform, Wrapped, WrappedBatches
from typedata._schema.errors import TypedataError
from typedata._schema.spec.layout import Field, KeyPath, Record
from typedata._workers.fingerprints import PortableFingerprints, combined

S = TypeVar("S", covariant=True)


class OpenedTable(NamedTuple):
    dataset: object
    table: Table | FileRows | None
    rows: Any
    """What gives one raw sample for an index: the table, or the dataset if that does so itself."""
    stored: Table | FileRows | None
    """The table before its ids and boxes were mapped to a schema's."""


class WrappedTable(Wrapped[S]):
    """A typed table, which is read by column unless a transform needs rows.

    `dataset` stays what was given.
    """

    _source_type = TableSource
    _scanned_by: Any = None

    def __init__(
        self,
        dataset: object,
        schema: type | None,
        transform: Transform | None = None,
        options: DatasetOptions = DEFAULTS,
        table: Table | None = None,
    ) -> None:
        if transform is None:
            dataset = hugging_face.with_audio_as_files(dataset, schema)
        super().__init__(dataset, schema, transform, options)
        self._path: object = dataset
        self._has_files: bool | None = None
        self._opened = self._open(table)
        if self._opened.table is None and schema is not None:
            vars(self)["transform"] = meaning_kept(dataset, schema, transform)

    def _open(self, table: Table | FileRows | None = None) -> OpenedTable:
        dataset = rows = self.dataset
        if table is not None:
            rows = table
        elif tables.gives_rows(dataset):
            table = tables.table_of(dataset)
        elif tables.is_path(dataset):
            split = dataset.split if isinstance(dataset, SplitPath) else None
            table = rows = tables.open_files(os.fspath(dataset), split)
        elif is_table(dataset, self.schema):
            table = tables.table_of(dataset)
            rows = dataset if table is None else table
        if self.schema is None:
            return OpenedTable(dataset, table, rows, table)
        return self._translated_for(OpenedTable(dataset, table, rows, table), self._typedata_schema)

    def _translated_for(self, opened: OpenedTable, schema: type) -> OpenedTable:
        """The table with ids and boxes as the schema means them.

        Nothing is mapped behind a transform.
        """
        table, name = opened.table, self._typedata_name
        if not isinstance(table, Table):
            return opened
        if self.transform is None and (meant := translated(table, schema, name)) is not table:
            return opened._replace(table=meant, rows=meant)
        if self.transform is not None and tables.is_path(self.dataset):
            for path in sorted(named_columns(table)):  # it cannot tell one shard from another
                class_names(table, path, name)
        return opened

    def _scan_by(self, schema: type) -> None:
        """Read by `schema` a table that `check` was given without a schema of its own."""
        self._opened, self._scanned_by = self._translated_for(self._opened, schema), schema

    def _read_by(self) -> Any:
        return super()._read_by() or self._scanned_by

    @cached_property
    def _typedata_root(self) -> str | None:
        if self._typedata_options.root is None and tables.is_path(self._path):
            return folder_of(self._path)  # type: ignore[arg-type]
        return self._typedata_options.root

    def _current(self) -> OpenedTable:
        dataset, table, _, _ = self._opened
        if dataset is not self.dataset or table is None or not table.is_current():
            if self._typedata_exclusion is not None and table is not None:
                raise self._typedata_exclusion.changed(self._typedata_name)
            self._opened, self._has_files = self._open(), None
        return self._opened

    def _class_names(self, path: KeyPath) -> tuple[str, ...] | None:
        """The class names that the table has for a column's ids."""
        table = self._current().table
        if not isinstance(table, Table):
            return None
        return class_names(table, path, self._typedata_name)

    @property
    def _typedata_name(self) -> str:
        if self._typedata_options.name is None and tables.is_path(self._path):
            return Path(self._path).absolute().name  # type: ignore[arg-type]
        return super()._typedata_name

    def __repr__(self) -> str:
        return f"typed({self._typedata_name}, {getattr(self.schema, '__name__', None)})"

    def _whole_length(self) -> int:
        return len(self._current().rows)

    if not TYPE_CHECKING:

        def __getitem__(self, index: Key) -> object:
            return self._transformed(self._rows_at([index])[index])

    def __getitems__(self, indices: list[Key]) -> Any:
        rows, transformed = self._rows_at(indices), self._typedata_buffers.around(self._transformed)
        if reads_batches(rows):
            return list(map(transformed, rows.__getitems__(indices)))
        return [transformed(rows[index]) for index in indices]

    def _rows_at(self, indices: list[Key]) -> Any:
        """What gives the raw samples at these indices.

        Raises for a single index that a list would refuse. A library may round it instead.
        """
        _, table, rows, _ = self._current()
        if isinstance(table, Table) and table is not rows:
            for index in indices:
                if not isinstance(index, list | tuple) and not getattr(index, "ndim", 0):
                    table.row_number(index)
        return rows

    def _transformed(self, row: object) -> object:
        if self.transform is None:
            return row
        return self.transform(row)

    def _raw_reader(self) -> Callable[[Key], object]:
        table = self._columns()
        if table is None or table is not self._opened.rows:
            return self._lasting_reader()
        # Such a row reads only the declared columns.
        return lambda index: table.values(np.array([table.row_number(index)]))[0]

    def _columns(self) -> Table | None:
        """The table, if its rows are the raw samples and no code is needed to make them."""
        table = self._current().table
        if self.transform is not None or self._typedata_options.many:
            return None
        if not isinstance(table, Table):
            return None
        if table.rowwise_keys and not table.rowwise_keys.isdisjoint(self._keys_read(table)):
            return None
        if self._may_hold_files(table):  # these are read a few at a time, and in workers
            return None
        return table

    def _may_hold_files(self, table: Table) -> bool:
        """Whether a field that decodes files has a column of anything but numbers."""
        schema = self._read_by()
        if schema is None or not (fields := _root_of(schema).file_fields):
            return False
        if self._has_files is None:
            keys = [key for field in fields for key in field.spec.source_keys or [field.key]]
            self._has_files = not all(_holds_numbers(table, key) for key in keys)
        return self._has_files

    def _keys_read(self, table: Table) -> list[str]:
        if self.schema is None or self.transform is not None or table.positional:
            return list(table.keys)
        fields = _root_of(self._typedata_schema).fields
        return [key for field in fields for key in (field.key, *field.spec.source_heads)]

    def _open_columns(self) -> None:
        _, table, rows, _ = self._current()
        if isinstance(table, Table) and (table is rows or table is self._columns()):
            table.prepare(self._keys_read(table))

    def _identity(self) -> int | None:
        """A checksum that tells this data from other data of the same length, in any process."""
        table = self._current().table
        if table is None:
            return None
        return reduce(combined, map(PortableFingerprints().of, table.excerpts()), 0)

    def _remark(self, index: Key) -> str:
        table = self._opened.table
        if table is None or type(index) is not int:
            return ""
        return table.remark(index)


class WrappedLayout(WrappedTable[S]):
    """A typed folder of images or audio, or a COCO, YOLO or VOC dataset."""

    @property
    def classes(self) -> list[str] | None:
        """The name of each class id, as the samples have them, or `None` if there are no names."""
        for schema in (self.schema, self._media.schema):
            for field in _root_of(schema).fields:
                if isinstance(field.spec.classes, tuple):
                    return list(field.spec.classes)
        return None

    @property
    def _media(self) -> MediaTable:
        assert isinstance(self._opened.stored, MediaTable)
        return self._opened.stored


def _file_fields(schema: Any) -> set[str]:
    return {each.name for each in schema.__compiled__.layout.all_fields if each.spec.decodes_files}


def _holds_numbers(table: Table, key: str) -> bool:
    first = np.arange(min(len(table), 1))
    return key in table.keys and table.column_slice(key, first).numbers() is not None


def reads_batches(rows: object) -> bool:
    """Whether a dataset has a `__getitems__` of its own, which gives what its rows do."""
    while type(rows) is Subset:
        rows = rows.dataset
    return callable(getattr(rows, "__getitems__", None)) and not hugging_face.batches_differ(rows)


def _root_of(schema: Any) -> Record:
    return schema.__compiled__.layout.root


def is_table(value: object, schema: Any) -> bool:
    """Whether a value is a table. A dict is one only if it has the keys of every required field."""
    if tables.gives_rows(value) or tables.holds_frames(value):
        return True
    required = []
    if schema is not None and tables.is_dict(value):
        reader = schema.__compiled__.checker.plan.records[_root_of(schema)]
        if reader.known.isdisjoint(value):
            return False
        fields = [field for field in reader.given if field.key in reader.required]
        required = [([field.key], _heads_among(value, field)) for field in fields]
    return tables.holds_columns(value, required)


def _heads_among(columns: Any, field: Field) -> list[str]:
    """The columns that a field reads, of which a dotted source needs only its start."""
    keys = field.spec.source_keys or [field.key]
    return [split_key(key, columns)[0] or key for key in keys]


def open_path(
    path: str | os.PathLike[str],
    schema: type | None = None,
    transform: Transform | None = None,
    options: DatasetOptions = DEFAULTS,
) -> Wrapped[Any]:
    """A typed dataset for a data file, a folder, a glob, a layout or a saved dataset.

    Its `schema` is `None` if neither the caller nor the folder has one.
    """
    found = layouts.chosen(path, root=options.root)
    options = replace(options, root=found.root)
    if found.split or found.table is not None:
        options = replace(options, name=options.name or found.name)
    if found.table is not None:
        schema = schema or found.table.schema
        if transform is not None:
            return _of_checked_samples(open_path(found), schema, transform, options)
        return WrappedLayout(Path(found), schema, None, options, found.table)
    path = found.path if found.split is None else found
    folder = manifest.location_of(Path(path).expanduser())
    wrapped: WrappedTable[Any]
    if manifest.is_saved(folder):
        own = load_saved_schema(folder)
        if transform is not None:
            return _of_checked_samples(open_path(path), schema or own, transform, options)
        table = open_saved(folder, own, schema or own)
        wrapped = WrappedTable(Path(path), schema or own, None, options, table)
        if _file_fields(schema or own) <= _file_fields(own):
            wrapped._has_files = False  # they were saved as numbers
        return wrapped
    if not hugging_face.is_saved(folder):
        return WrappedTable(path, schema, transform, options)
    wrapped = WrappedTable(hugging_face.load_saved(folder), schema, transform, options)
    wrapped._path = path
    return wrapped


def _of_checked_samples(
    samples: Wrapped[Any], schema: type, transform: Transform, options: DatasetOptions
) -> Wrapped[Any]:
    """A dataset whose transform gets the checked samples of a path that has its own schema."""
    return WrappedBatches(samples, schema, meaning_kept(samples, schema, transform), options)


def require_schema(path: SplitPath) -> None:
    """Raise unless a path that was given no schema has a complete one of its own."""
    if path.table is not None:
        return
    folder = manifest.location_of(Path(path).expanduser())
    if not manifest.is_saved(folder):
        open_path(path)  # what is wrong with the path itself comes first
        raise TypedataError(f"{path} has no schema of its own. Write typed(path, MySchema).")
    if manifest.read_manifest(folder).holds_code:
        raise TypedataError(
            f"The schema of {path} held code, such as __post_init__ or a Python class, which was "
            "not saved. Give it again: typed(folder, MySchema)."
        )
