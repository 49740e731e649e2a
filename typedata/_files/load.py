"""`load_schema`: from a file to a `Schema` class."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from typedata._errors import DeclarationError, SchemaError
from typedata._files import FORMAT_VERSION
from typedata._files.document import MAX_FIELDS, MAX_LEVELS, Document
from typedata._schema.schema import Schema, derive
from typedata._schema.variants import inherit
from typedata._spec.models import RECORD, FieldSpec, RaggedSpec, SchemaSpec
from typedata._text import brief, suggest

RECORD_KEYS = ("name", "fields", "ragged", "extra", "ignore")
FILE_KEYS = ("typedata", "extends", "doc", "$schema", *RECORD_KEYS)


def load_schema(path: str | os.PathLike[str]) -> type[Schema]:
    """Read a YAML 1.2 or JSON schema file. A bad one raises a `SchemaError` with its line."""
    documents = _chain(Path(path))
    bases: list[SchemaSpec] = []
    for document in reversed(documents):
        with _located([document]):
            bases = [_Reader().record(document.data, name_from(document.path.stem), bases)]
    with _located(documents):
        if not bases[0].fields:
            raise DeclarationError("a schema needs fields", "fields")
        if len(bases[0].fields) > MAX_FIELDS:
            raise DeclarationError(f"a schema has at most {MAX_FIELDS:,} fields", "fields")
        schema: type[Schema] = derive(Schema, bases[0])
        schema.__compiled__.build()
    return schema


def find_schema(schema: Any, module: str | None) -> type[Schema]:
    """A class as it is, or a file, sought from the folder of `module` upward."""
    if isinstance(schema, type) and issubclass(schema, Schema) and schema is not Schema:
        return schema
    if not isinstance(schema, str | os.PathLike):
        raise TypeError(f"a schema is a subclass of Schema or a file's path, not {brief(schema)}")
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    folders = [*Path(file).resolve().parents] if file else []
    folders += [Path.cwd()] if file else [Path.cwd(), *Path.cwd().parents]
    for folder in folders:
        if (folder / schema).is_file():
            return load_schema(folder / schema)
    where = "" if Path(schema).is_absolute() else f" in {folders[0]} or a folder above it"
    raise SchemaError(f"{schema}: no such schema file{where}")


def _chain(path: Path) -> list[Document]:
    """The file, the one that it extends, and so on."""
    documents: list[Document] = []
    while True:
        documents.append(document := Document(path))
        with _located([document]):
            _check_header(document.data)
            if (base := document.data.get("extends")) is None:
                return documents
            if not isinstance(base, str) or not os.path.isfile(path := path.parent / base):
                raise DeclarationError(f"extends {brief(base)}, which is no file", "extends")
            if any(path.samefile(each.path) for each in documents):
                names = " -> ".join(each.path.name for each in documents)
                raise DeclarationError(f"extends makes a cycle: {names} -> {path.name}", "extends")
            if len(documents) == MAX_LEVELS:
                raise DeclarationError(f"extends goes at most {MAX_LEVELS} levels deep", "extends")


def _check_header(data: Any) -> None:
    start = f"A schema file begins with 'typedata: {FORMAT_VERSION}' and lists its 'fields:'"
    if not isinstance(data, dict):
        found = "is empty" if data is None else f"holds {brief(data)}, not a mapping"
        raise DeclarationError(f"the file {found}. {start}")
    version = data.get("typedata")
    if type(version) is not int or version < 1:
        found = (
            "is missing"
            if version is None
            else f"must be a whole number from 1, not {brief(version)}"
        )
        raise DeclarationError(f"the format version {found}. {start}", "typedata")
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
        document = max(documents, key=lambda each: min(each.line_of(error.path)[0], 2))
        raise error.at(f"{document.path}:{document.line_of(error.path)[1]}") from None


@contextmanager
def _inside(*path: str) -> Iterator[None]:
    try:
        yield
    except DeclarationError as error:
        raise error.inside(*path) from None


def name_from(text: str) -> str:
    words = "".join(c if c.isalnum() else " " for c in text).title().split()
    return "".join(words) or "Record"


class _Reader:
    def __init__(self) -> None:
        self.count = 0

    def record(self, data: dict[str, Any], name: str, bases: list[SchemaSpec]) -> SchemaSpec:
        entries = {} if data.get("fields") is None else data["fields"]
        if not isinstance(entries, dict):
            raise DeclarationError("fields maps names to types, as in 'label: int'", "fields")
        fields = {}
        for key, entry in entries.items():
            with _inside("fields", key):
                fields[key] = None if entry is None else self._field(key, entry)
        options: dict[str, Any] = {
            key: data[key] for key in ("name", "extra", "ignore") if key in data
        }
        if not re.fullmatch(r"[^\0-\x1f\x7f-\x9f\ud800-\udfff]+", str(options.get("name", name))):
            raise DeclarationError("name must be text without control characters", "name")
        return inherit(name, bases, fields, self._ragged(data.get("ragged")), options, derive)

    def _ragged(self, entries: Any) -> dict[str, RaggedSpec]:
        specs: dict[str, RaggedSpec] = {}
        for entry in entries if isinstance(entries, list) else [] if entries is None else [entries]:
            for names, options in entry.items() if isinstance(entry, dict) else [(entry, None)]:
                with _inside("ragged", str(names)):
                    if not isinstance(names, str) or not isinstance(options, dict | None):
                        raise DeclarationError("ragged lists dims, or maps each to its options")
                    spec = RaggedSpec.of(options or {})
                    if specs.keys() & names.split():
                        raise DeclarationError("ragged lists this dim twice")
                specs |= dict.fromkeys(names.split(), spec)
        return specs

    def _field(self, key: str, entry: Any) -> FieldSpec:
        self.count += 1
        if self.count > MAX_FIELDS:
            raise DeclarationError(f"a schema has at most {MAX_FIELDS:,} fields")
        if not isinstance(entry, str | dict):
            raise DeclarationError(f"expected a type such as float32[3 h w], got {brief(entry)}")
        options = {"type": entry} if isinstance(entry, str) else _plain(entry)
        if "fields" not in options:
            spec = FieldSpec.of(options)
            if options.get("default", ...) is None and not spec.optional:
                raise DeclarationError("a default of null needs optional: true", "default")
            return spec
        if options.get("type", RECORD) != RECORD:
            raise DeclarationError("a record has fields, and no type", "type")
        record = derive(Schema, self.record(options, name_from(key), []))
        rest = {name: value for name, value in options.items() if name not in RECORD_KEYS}
        return FieldSpec.of({**rest, "type": RECORD}, record=record)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value
