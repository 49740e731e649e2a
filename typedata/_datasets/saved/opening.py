"""Opening a saved dataset's folder, in any version of its format."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from typedata._check.convert.meaning import Meaning
from typedata._datasets.migrations import sources_in_format_1
from typedata._datasets.saved import manifest
from typedata._datasets.tables.extra import require_tables_extra
from typedata._datasets.tables.table import Table
from typedata._schema.files.load import load_schema


def load_saved_schema(folder: Path) -> type:
    """A saved dataset's schema.

    Raises unless the folder has all its files, in the sizes that they were saved with.
    """
    manifest.require_whole(folder, manifest.read_manifest(folder))
    return load_schema(folder / manifest.SCHEMA_FILE)


def open_saved(folder: Path, own: type, schema: type) -> Table:
    """A saved dataset as a table.

    `own` is the folder's schema, and `schema` the one that it will be read by.
    """
    require_tables_extra(f"Reading {folder}")
    require_tables_extra(f"Reading {folder}", "xxhash")
    from typedata._datasets.saved.columns import SavedFiles

    contents = manifest.read_manifest(folder)
    sources = contents.sources
    if sources is None:
        sources = sources_in_format_1(folder, own, schema)
    meaning = _with_sources(Meaning.of_schema(own), sources)
    return SavedFiles(folder.absolute(), contents, [own, schema], meaning)


def _with_sources(record: Meaning, sources: Mapping[str, Any]) -> Meaning:
    fields = dict(record.fields)
    for key in fields.keys() & sources.keys():
        inner = _with_sources(fields[key], sources[key]["fields"])
        fields[key] = replace(inner, source=tuple(sources[key]["keys"]))
    return replace(record, fields=tuple(fields.items()))
