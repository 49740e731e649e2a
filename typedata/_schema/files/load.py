"""`load_schema`: from a file to a `Schema` class."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from typedata._schema.errors import DeclarationError, SchemaError
from typedata._schema.files import FORMAT_VERSION
from typedata._schema.files.document import MAX_FIELDS, MAX_LEVELS, Document
from typedata._schema.schema import RuntimeSchema, Schema, derive
from typedata._schema.spec.models import RECORD, FieldSpec, RaggedSpec, SchemaSpec, as_list
from typedata._schema.text import brief, suggest
from typedata._schema.variants import declared_inside, inherit

RECORD_KEYS = ("name", "fields", "ragged", "require", "extra", "ignore")
FILE_KEYS = ("typedata", "extends", "doc", "$schema", *RECORD_KEYS)

_RECORD_OPTIONS: tuple[str, ...] = ("name", "require", "extra", "ignore")
_CONTROL_CHARACTER = re.compile(r"[\0-\x1f\x7f-\x9f\ud800-\udfff]")


def load_schema(path: str | os.PathLike[str]) -> type[RuntimeSchema]:
    """Read a schema file as a subclass of `Schema`. No code in it is run.

    ```python
    Scene = load_schema("schemas/scene.yaml")
    batch = Scene.collate(samples)
    ```

    Args:
        path: A YAML 1.2 or JSON file. A file that it `extends` is sought from its folder.

    Raises:
        SchemaError: If the file cannot be read, or has no meaning. The message gives the line.
    """
    documents = _with_bases(Path(path))
    bases: list[SchemaSpec] = []
    for document in reversed(documents):
        with _located([document]):
            spec = _SpecReader().record(document.data, name_from(document.path.stem), bases)
        bases = [spec]
    with _located(documents):
        if not spec.fields:
            raise DeclarationError("a schema needs fields", "fields")
        if len(spec.fields) > MAX_FIELDS:
            raise DeclarationError(f"a schema has at most {MAX_FIELDS:,} fields", "fields")
        schema: type[RuntimeSchema] = derive(Schema, spec)
        schema.__compiled__.build()
    return schema


def find_schema(schema: object, module: str | None) -> type[Schema]:
    """The schema class that is given, or that of a file, sought from `module`'s folder upward."""
    if isinstance(schema, type) and issubclass(schema, Schema) and schema is not Schema:
        return schema
    if not isinstance(schema, str | os.PathLike):
        raise TypeError(f"a schema is a subclass of Schema or a file's path, not {brief(schema)}")
    if module_file := getattr(sys.modules.get(module or ""), "__file__", None):
        folders = [*Path(module_file).resolve().parents, Path.cwd()]
    else:  # a notebook
        folders = [Path.cwd(), *Path.cwd().parents]
    for folder in folders:
        if (folder / schema).is_file():
            return load_schema(folder / schema)
    message = f"{schema}: no such schema file"
    if not Path(schema).is_absolute():
        message += f" in {folders[0]} or a folder above it"
    raise SchemaError(message)


def _with_bases(path: Path) -> list[Document]:
    """The file, the one that it extends, and so on."""
    documents: list[Document] = []
    while True:
        document = Document(path)
        documents.append(document)
        with _located([document]):
            _check_header(document.data)
            base = document.data.get("extends")
            if base is None:
                return documents
            if not isinstance(base, str) or not os.path.isfile(path.parent / base):
                raise DeclarationError(f"extends {brief(base)}, which is no file", "extends")
            path = path.parent / base
            if any(path.samefile(each.path) for each in documents):
                names = " -> ".join(each.path.name for each in documents)
                raise DeclarationError(f"extends makes a cycle: {names} -> {path.name}", "extends")
            if len(documents) == MAX_LEVELS:
                raise DeclarationError(f"extends goes at most {MAX_LEVELS} levels deep", "extends")


def _check_header(data: object) -> None:
    start = f"A schema file begins with 'typedata: {FORMAT_VERSION}' and lists its 'fields:'"
    if data is None:
        raise DeclarationError(f"the file is empty. {start}")
    if not isinstance(data, dict):
        raise DeclarationError(f"the file holds {brief(data)}, not a mapping. {start}")
    version = data.get("typedata")
    if version is None:
        raise DeclarationError(f"the format version is missing. {start}", "typedata")
    if type(version) is not int or version < 1:
        message = f"the format version must be a whole number from 1, not {brief(version)}"
        raise DeclarationError(f"{message}. {start}", "typedata")
    if version > FORMAT_VERSION:
        raise DeclarationError(
            f"format version {version} is newer than this typedata reads ({FORMAT_VERSION}). "
            "Upgrade typedata",
            "typedata",
        )
    for key in data:
        if key not in FILE_KEYS:
            raise DeclarationError(f"unknown key {key!r}. {suggest(key, FILE_KEYS)}", key)


@contextmanager
def _located(documents: list[Document]) -> Iterator[None]:
    """Give errors the line in the first file that declares their subject."""
    try:
        yield
    except DeclarationError as error:
        # Two keys, such as ("fields", "image"), name the subject.
        subject = error.path[:2]
        document = max(documents, key=lambda each: each.line_of(subject)[0])
        _, line = document.line_of(error.path)
        raise error.at(f"{document.path}:{line}") from None


def name_from(text: str) -> str:
    """A class name made from any text: `blood_counts` gives `BloodCounts`."""
    words = re.findall(r"[^\W_]+", text)
    return "".join(word.title() for word in words) or "Record"


class _SpecReader:
    """Turns one file's plain data into specs, and counts its fields at all depths."""

    def __init__(self) -> None:
        self._field_count = 0

    def record(self, data: dict[str, Any], name: str, bases: list[SchemaSpec]) -> SchemaSpec:
        entries = data.get("fields")
        if not isinstance(entries, dict | None):
            raise DeclarationError("fields maps names to types, as in 'label: int'", "fields")
        fields = {}
        for key, entry in (entries or {}).items():
            with declared_inside("fields", key):
                fields[key] = self._field(key, entry)
        options = {key: data[key] for key in _RECORD_OPTIONS if key in data}
        own_name = str(options.get("name", name))
        if not own_name or _CONTROL_CHARACTER.search(own_name):
            raise DeclarationError("name must be text without control characters", "name")
        return inherit(name, bases, fields, _ragged(data.get("ragged")), options, derive)

    def _field(self, key: str, entry: object) -> FieldSpec | None:
        """The spec of one entry under `fields`, or `None` if the entry drops an inherited field."""
        if entry is None:
            return None
        self._field_count += 1
        if self._field_count > MAX_FIELDS:
            raise DeclarationError(f"a schema has at most {MAX_FIELDS:,} fields")
        if isinstance(entry, str):
            return FieldSpec.of({"type": entry})
        if not isinstance(entry, dict):
            raise DeclarationError(f"expected a type such as float32[3 h w], got {brief(entry)}")
        options = _without_lines(entry)
        if "fields" in options:
            return self._record_field(key, options)
        spec = FieldSpec.of(options)
        if "default" in options and options["default"] is None and not spec.optional:
            raise DeclarationError("a default of null needs optional: true", "default")
        return spec

    def _record_field(self, key: str, options: dict[str, Any]) -> FieldSpec:
        if options.get("type", RECORD) != RECORD:
            raise DeclarationError("a record has fields, and no type", "type")
        record = derive(Schema, self.record(options, name_from(key), []))
        field_options = {name: options[name] for name in options if name not in RECORD_KEYS}
        return FieldSpec.of({**field_options, "type": RECORD}, record=record)


def _ragged(entries: object) -> dict[str, RaggedSpec]:
    """Read names, a mapping from names to options, or a list of these."""
    specs: dict[str, RaggedSpec] = {}
    if entries is None:
        return specs
    for names, options in _names_and_options(as_list(entries)):
        with declared_inside("ragged", str(names)):
            if not isinstance(names, str) or not isinstance(options, dict | None):
                raise DeclarationError("ragged lists dims, or maps each to its options")
            spec = RaggedSpec.of(options or {})
            if any(name in specs for name in names.split()):
                raise DeclarationError("ragged lists this dim twice")
        specs |= dict.fromkeys(names.split(), spec)
    return specs


def _names_and_options(entries: list[object]) -> Iterator[tuple[object, object]]:
    for entry in entries:
        if isinstance(entry, dict):
            yield from entry.items()
        else:
            yield entry, None


def _without_lines(value: object) -> Any:
    """`value` with plain dicts in place of the document's, since a default reaches samples."""
    if isinstance(value, dict):
        return {key: _without_lines(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_lines(item) for item in value]
    return value
