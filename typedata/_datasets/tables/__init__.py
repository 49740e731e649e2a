"""Tables and data files, as columns. Only the modules for Arrow need pyarrow (see `extra`).

- `table` has the base class. The functions here recognize a table, and open it.
- `in_memory` reads dicts, tensors and arrays, with the columns of `arrays`.
- `arrow` reads Arrow tables and data frames, with `arrow_columns`, whose numbers lie in `chunks`.
  `dataset_table` reads a Hugging Face dataset that way.
- `pandas`, `polars` and `tensordict` recognize the objects of those libraries.
- `paths` and `file_kinds` find data files, `formats` reads them, `shards` joins them, and `stamps`
  notices when they change.
- `downloads` fetches the files of a URL. `scratch` has the temporary files that Parquet and
  compressed text are decoded to, and `joining` writes an Arrow column to those.
- `composed` reads a `Subset` or a `ConcatDataset` of tables, and `concat` joins their columns.
- `translated` maps class ids and boxes to what a schema means by them.
"""

import os
from collections import UserDict
from collections.abc import Collection, Mapping
from typing import Any, TypeGuard

import numpy as np
from torch.utils.data import Dataset, TensorDataset

from typedata._datasets import hugging_face
from typedata._datasets.composites import parts_of
from typedata._datasets.tables import pandas, tensordict
from typedata._datasets.tables.composed import table_of_parts
from typedata._datasets.tables.extra import require_tables_extra
from typedata._datasets.tables.in_memory import DictTable, StructuredTable, TensorTable, is_column
from typedata._datasets.tables.paths import data_files
from typedata._datasets.tables.table import FileRows, Table
from typedata._schema.errors import TypedataError


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def gives_rows(value: Any) -> bool:
    """Whether a value is a table whose own indexing gives a sample."""
    if parts := parts_of(value):
        return all(map(gives_rows, parts))
    if isinstance(value, TensorDataset):
        own = [getattr(type(value), name, None) for name in ("__getitem__", "__len__")]
        is_plain = own == [TensorDataset.__getitem__, TensorDataset.__len__]
        return is_plain and not hasattr(value, "__getitems__")
    if type(value) in (np.ndarray, np.memmap, np.recarray):
        return value.ndim == 1 and bool(value.dtype.names)
    if hugging_face.is_dataset(value):
        return not hugging_face.gives_frames(value)
    return tensordict.is_table(value)


def is_frame(value: object) -> bool:
    """Whether a value exports an Arrow stream of records. One column exports a stream too."""
    kind = type(value)
    is_one_column = hasattr(kind, "dtype") or hasattr(kind, "type")
    exports = hasattr(kind, "__arrow_c_stream__") and not is_one_column
    if pandas.is_frame(value) or hugging_face.gives_frames(value):
        return True
    # A user's dataset may export the table that its own __getitem__ makes samples from.
    return exports and not gives_rows(value) and not isinstance(value, Dataset)


def holds_frames(value: object) -> bool:
    """Whether a value is a frame, or a `Subset` or `ConcatDataset` of frames.

    Those two cannot index a frame.
    """
    return is_frame(value) or any(map(holds_frames, parts_of(value)))


def is_dict(value: object) -> TypeGuard[Mapping[Any, Any]]:
    """Whether a value is a dict, as a tokenizer's output is.

    Other mappings may read a file for each key.
    """
    return isinstance(value, dict | UserDict)


def holds_columns(value: object, required: Collection[Collection[Collection[str]]]) -> bool:
    """Whether a value is a dict of columns.

    For each required field, one set of keys must be there.
    """
    if not is_dict(value) or not value:
        return False
    if type(value).__len__ not in (dict.__len__, UserDict.__len__):  # it counts samples of its own
        return False
    if not required:
        return all(type(key) is str for key in value) and all(map(is_column, value.values()))
    return all(any(all(key in value for key in keys) for keys in ways) for ways in required)


def table_of(value: Any) -> Table | None:
    """The columns of a table in memory. `None` if only its own code can make its rows."""
    if parts_of(value):
        return _table_of_composed(value)
    if isinstance(value, TensorDataset):
        return TensorTable(value)
    if isinstance(value, np.ndarray):
        return StructuredTable(value)
    if hugging_face.is_dataset(value):
        if not hugging_face.has_plain_format(value):
            return None
        from typedata._datasets.tables.dataset_table import DatasetTable

        return DatasetTable(value)
    if not is_frame(value):
        return DictTable(value)
    require_tables_extra(f"A {type(value).__name__}")
    from typedata._datasets.tables.arrow import exported

    return exported(value)


def _table_of_composed(dataset: object) -> Table | None:
    parts, table = parts_of(dataset), None
    if all(gives_rows(part) or holds_frames(part) for part in parts):
        table = table_of_parts(dataset, list(map(table_of, parts)))
    if table is None and holds_frames(dataset):
        raise TypedataError(
            "A data frame can be joined only to tables with the same columns. Give each part to "
            "typed first: ConcatDataset([typed(a, MySchema), typed(b, MySchema)])."
        )
    return table


def returned_table(value: object) -> Table | None:
    """The table that a dataset's `__getitems__` has returned, if it is one."""
    if gives_rows(value) or is_frame(value) or holds_columns(value, ()):
        return table_of(value)
    return None


def open_files(given: str, split: str | None = None) -> Table | FileRows:
    """The rows of a file, or of all files in a folder or a glob."""
    files = data_files(given, split)
    rows = files.format.opener(given)(files)
    if not len(rows):
        subject = f"The split {split} of {given}" if split else given
        raise TypedataError(f"{subject} is empty: it has no rows.")
    return rows
