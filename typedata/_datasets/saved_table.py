"""Opening a saved dataset's folder, in any version of its format."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from typedata._convert.meaning import Meaning
from typedata._datasets.saved_folder import as_stored, sources_of
from typedata._errors import TypedataError
from typedata._files.dump import dump_schema
from typedata._files.load import load_schema
from typedata._spec.models import spec_of
from typedata._tables import manifest
from typedata._tables.extra import require_tables_extra
from typedata._tables.table import Table
from typedata._text import printable


def load_saved_schema(folder: Path) -> type:
    """Raises unless the folder has all its files, in the sizes that they were saved with."""
    manifest.require_whole(folder, manifest.read_manifest(folder))
    return load_schema(folder / manifest.SCHEMA_FILE)


def open_saved(folder: Path, own: type, schema: type) -> Table:
    """`own` is the folder's schema, and `schema` the one that it will be read by."""
    require_tables_extra(f"Reading {folder}")
    require_tables_extra(f"Reading {folder}", "xxhash")
    from typedata._tables.saved import SavedFiles

    contents = manifest.read_manifest(folder)
    sources = contents.sources
    if sources is None:
        sources = _sources_in_format_1(folder, own, schema)
    meaning = _with_sources(Meaning.of_schema(own), sources)
    return SavedFiles(folder.absolute(), contents, [own, schema], meaning)


def _with_sources(record: Meaning, sources: Mapping[str, Any]) -> Meaning:
    fields = dict(record.fields)
    for key in fields.keys() & sources.keys():
        inner = _with_sources(fields[key], sources[key]["fields"])
        fields[key] = replace(inner, source=tuple(sources[key]["keys"]))
    return replace(record, fields=tuple(fields.items()))


def _sources_in_format_1(folder: Path, own: type, schema: type) -> dict[str, Any]:
    """It did not keep them. They are those of `schema`, if it is the one that was saved."""
    in_doubt = next(_saved_beside_their_sources(own, schema), None)
    if in_doubt is None:
        return {}
    if dump_schema(as_stored(schema)) == dump_schema(own):
        return sources_of(schema)
    message = (
        f"{folder} holds {in_doubt!r} and also its source, and its format does not say which of "
        "them to read. Leave the source out of the schema, or choose in a transform."
    )
    raise TypedataError(printable(message))


def _saved_beside_their_sources(own: type, schema: type) -> Iterator[str]:
    saved = spec_of(own).fields
    for key, spec in spec_of(schema).fields.items():
        if key not in saved:
            continue
        if spec.source_keys not in ((), (key,)) and saved.keys() >= set(spec.source_keys):
            yield key
        elif spec.record is not None and saved[key].record is not None:
            yield from _saved_beside_their_sources(saved[key].record, spec.record)
