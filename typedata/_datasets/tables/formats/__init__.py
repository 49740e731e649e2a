"""The file formats that are read: `parquet`, `arrow` and `json_lines`.

`json_lines` has `json_array` find the values of an array, and `compressed` unpack a file.

To add one, write a module with `open_files`, and list it in `FORMATS`.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from typedata._datasets.tables.extra import require_tables_extra


@dataclass(frozen=True)
class FileFormat:
    name: str
    suffixes: tuple[str, ...]
    beginnings: tuple[bytes, ...]
    """What the format's files begin with.

    This shows that a file without a suffix, as Hive writes them, is data.
    """
    module: str
    """The module that reads the format, which is imported only when such a file is read."""
    needs_pyarrow: bool = True
    may_be_empty: bool = False
    """Whether a file of no bytes is a shard without rows, and not a broken one."""

    def opener(self, given: str) -> Callable[..., Any]:
        """The function from `DataFiles` to a `Table`, or to any sequence of rows."""
        if self.needs_pyarrow:
            require_tables_extra(f"Reading {given}")
        return importlib.import_module(self.module).open_files


JSON_LINES = FileFormat(
    "JSON Lines",
    (".jsonl", ".ndjson"),
    (b'{"',),
    f"{__name__}.json_lines",
    needs_pyarrow=False,
    may_be_empty=True,
)
"""The JSON Lines format. A `.json` file is taken for it too, but only where it is named."""
CODECS = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".bz2": "bz2",
    ".zst": "zstd",
    ".zstd": "zstd",
    ".lz4": "lz4",
}
"""pyarrow's name for each compression that JSON may have, by its suffix."""

FORMATS = [
    FileFormat("Parquet", (".parquet", ".pq"), (b"PAR1",), f"{__name__}.parquet"),
    FileFormat(
        "Arrow",
        (".arrow", ".arrows", ".feather", ".ipc"),
        (b"ARROW1", b"\xff\xff\xff\xff"),
        f"{__name__}.arrow",
    ),
    JSON_LINES,
]


def format_with(suffix: str) -> FileFormat | None:
    return next((each for each in FORMATS if suffix.lower() in each.suffixes), None)
