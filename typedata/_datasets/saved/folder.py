"""A saved dataset's folder while it is written, and the schema that goes into it."""

import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from typedata._datasets.saved import manifest
from typedata._datasets.saved.manifest import CHECKSUMS, Manifest, SavedFile, Skipped
from typedata._schema.errors import SchemaError, TypedataError
from typedata._schema.files.dump import as_data, dump_schema, is_data
from typedata._schema.schema import Schema, derive
from typedata._schema.spec.models import CODE_TYPE, FieldSpec, spec_of
from typedata._schema.text import listed

Written = tuple[list[SavedFile], list[Skipped]]
"""One rank's files, and the samples that it left out."""


class PartialFolder:
    """A hidden folder beside the real one, which takes its place once it is whole."""

    def __init__(self, folder: Path, overwrite: bool) -> None:
        self._folder, self._overwrite = folder.expanduser().resolve(), overwrite
        self._require_room()
        self._path = self._hidden_path()
        self._path.mkdir(parents=True)

    def _hidden_path(self) -> Path:
        return self._folder.with_name(f".{self._folder.name}.{uuid.uuid4().hex[:8]}.partial")

    def _require_room(self) -> None:
        folder = self._folder
        if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
            return
        if not manifest.is_saved(folder):
            raise TypedataError(
                f"{folder} exists, and save_dataset did not write it. Choose another."
            )
        if not self._overwrite:
            raise TypedataError(
                f"{folder} holds a saved dataset. To replace it, say overwrite=True."
            )
        others = sorted(each.name for each in folder.iterdir() if not manifest.is_ours(each.name))
        if others:
            names = listed(others[:3], len(others))
            raise TypedataError(f"{folder} also holds {names}, which would be lost. Move it first.")

    def paths_of_rank(self, rank: int) -> Iterator[Path]:
        """The paths for one rank's files.

        No rank knows how many files the others write, so `finish` numbers them anew.
        """
        return (self._path / f"part-1{rank:06}{number:06}.arrow" for number in count())

    def finish(self, schema: type[Schema], written: Sequence[Written]) -> None:
        files = [file for own, _ in written for file in own]
        skipped = [each for _, own in written for each in own]
        if not files:
            reason = f"all are bad. The first:\n{skipped[0].error}" if skipped else "it is empty."
            raise TypedataError(f"The dataset has no sample to save: {reason}")
        schema_text = dump_schema(as_stored(schema))
        contents = Manifest(
            typedata_dataset=manifest.FORMAT_VERSION,
            samples=sum(file.samples for file in files),
            holds_code=_holds_code(schema),
            schema_characters=len(schema_text),
            schema_checksum=manifest.checksum_of(schema_text),
            sources=sources_of(schema),
            files=[self._numbered(file, number) for number, file in enumerate(files)],
            skipped=skipped,
        )
        manifest_text = contents.sealed().model_dump_json(indent=2) + "\n"
        (self._path / manifest.SCHEMA_FILE).write_text(schema_text, "utf-8")
        (self._path / manifest.MANIFEST).write_text(manifest_text, "utf-8")
        self._require_room()  # hours may have passed
        self._replace_folder()

    def _numbered(self, file: SavedFile, number: int) -> SavedFile:
        old, new = self._path / file.name, self._path / f"part-{number:05}.arrow"
        old.rename(new)
        old.with_suffix(CHECKSUMS).rename(new.with_suffix(CHECKSUMS))
        return file.model_copy(update={"name": new.name})

    def _replace_folder(self) -> None:
        """Put the written files in the place of the real folder.

        No rename replaces a folder, so it takes several. Between the last two, `typed` finds the
        dataset at its `finished_path`.
        """
        for path in self._path.iterdir():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        finished, removed = manifest.finished_path(self._folder), self._hidden_path()
        removed.mkdir()
        if finished.exists():
            finished.rename(self._folder if not self._folder.exists() else removed / "draft")
        self._path.rename(finished)
        if self._folder.exists():
            self._folder.rename(removed / "folder")
        finished.rename(self._folder)
        shutil.rmtree(removed, ignore_errors=True)

    def discard(self) -> None:
        shutil.rmtree(self._path, ignore_errors=True)


def _holds_code(schema: type[Schema]) -> bool:
    try:
        as_data(schema)
    except SchemaError:
        return True
    return False


def sources_of(schema: type) -> dict[str, Any]:
    sources = {}
    for key, field in spec_of(schema).fields.items():
        inner = {} if field.record is None else sources_of(field.record)
        if field.source_keys or inner:
            sources[key] = {"keys": list(field.source_keys), "fields": inner}
    return sources


def as_stored(schema: type) -> type[Schema]:
    """The schema as its file holds it, without its code.

    Nor has it sources: each field is saved under its own name.
    """
    spec = spec_of(schema)
    fields = {key: _field_as_stored(field) for key, field in spec.fields.items()}
    return derive(Schema, spec.model_copy(update={"fields": fields}))


def _field_as_stored(field: FieldSpec) -> FieldSpec:
    changes: dict[str, object] = {"checks": (), "source": None}
    if field.record is not None:
        changes["record"] = as_stored(field.record)
    if field.type == CODE_TYPE:
        changes |= {"type": "Any", "annotation": None}
    if not is_data(field.default, allow_tuples=field.kind == "tensor"):
        changes["default"] = None
    return field.model_copy(update=changes)
