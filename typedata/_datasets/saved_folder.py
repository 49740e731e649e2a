"""A saved dataset's folder while it is written, and the schema that goes into it."""

import os
import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path

from typedata._errors import SchemaError, TypedataError
from typedata._files.dump import as_data, dump_schema, is_data
from typedata._schema.schema import Schema, derive
from typedata._spec.models import CODE_TYPE, FieldSpec, spec_of
from typedata._tables import manifest
from typedata._tables.manifest import Manifest, SavedFile, Skipped
from typedata._text import listed


class Draft:
    """A hidden folder beside the real one, which takes its place by one rename."""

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

    def path_of_part(self, number: int) -> Path:
        return self._path / f"part-{number:05}.arrow"

    def finish(
        self, schema: type[Schema], parts: Sequence[tuple[SavedFile, list[Skipped]]]
    ) -> None:
        files = [file for file, _ in parts]
        skipped = [each for _, own in parts for each in own]
        samples = sum(file.samples for file in files)
        if not samples:
            reason = f"all are bad. The first:\n{skipped[0].error}" if skipped else "it is empty."
            raise TypedataError(f"The dataset has no sample to save: {reason}")
        schema_text = dump_schema(_as_stored(schema))
        contents = Manifest(
            typedata_dataset=manifest.FORMAT_VERSION,
            samples=samples,
            holds_code=_holds_code(schema),
            schema_characters=len(schema_text),
            files=files,
            skipped=skipped,
        )
        _write(self._path / manifest.SCHEMA_FILE, schema_text)
        _write(self._path / manifest.MANIFEST, contents.model_dump_json(indent=2) + "\n")
        self._require_room()  # hours may have passed
        old = self._hidden_path()
        if self._folder.exists():
            self._folder.rename(old)
        self._path.rename(self._folder)
        shutil.rmtree(old, ignore_errors=True)

    def discard(self) -> None:
        shutil.rmtree(self._path, ignore_errors=True)


def _write(path: Path, text: str) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


def _holds_code(schema: type[Schema]) -> bool:
    try:
        as_data(schema)
    except SchemaError:
        return True
    return False


def _as_stored(schema: type) -> type[Schema]:
    """Without its code. Nor has it sources: each field is saved under its own name."""
    spec = spec_of(schema)
    fields = {key: _field_as_stored(field) for key, field in spec.fields.items()}
    return derive(Schema, spec.model_copy(update={"fields": fields}))


def _field_as_stored(field: FieldSpec) -> FieldSpec:
    changes: dict[str, object] = {"checks": (), "source": None}
    if field.record is not None:
        changes["record"] = _as_stored(field.record)
    if field.type == CODE_TYPE:
        changes |= {"type": "Any", "annotation": None}
    if not is_data(field.default, allow_tuples=field.kind == "tensor"):
        changes["default"] = None
    return field.model_copy(update=changes)
