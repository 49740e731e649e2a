"""The format of an exclude file: YAML, with one line for each sample."""

import io
import os
import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import pydantic
from ruamel.yaml import YAML

from typedata._schema.errors import SchemaError, TypedataError
from typedata._schema.files.document import Document, LocatedMapping
from typedata._schema.text import brief, printable, suggest

VERSION_KEY, FORMAT_VERSION = "typedata_exclude", 1
MAX_SAMPLES = 100_000
MAX_BYTES = 32 << 20
HEADER = "# Samples that typedata leaves out. To take one back in, delete its line.\n"

_KEYS = (VERSION_KEY, "id_key", "samples")
_WANTED = {
    **dict.fromkeys(["row", "index", "length"], "a whole number from 0"),
    "id": "text or a whole number",
    "pinned": "true or false",
}
Count = Annotated[int, pydantic.Field(ge=0, lt=2**63)]


class Entry(pydantic.BaseModel):
    """One excluded sample. It holds all that is needed to tell whether it still means that one."""

    model_config = pydantic.ConfigDict(frozen=True, strict=True, extra="forbid")

    part: str = ""
    """The position of the sample's dataset in a `ConcatDataset`, such as `1` or `1.0`."""
    shard: str | None = None
    row: Count | None = None
    index: Count | None = None
    length: Count | None = None
    id: str | int | None = None
    pinned: bool = False
    """Whether the id cannot find the sample, as when another has the same."""
    checksum: str | None = None
    """The size and CRC-32 of the shard, or else the CRC-32 of the row's values."""
    reason: str = ""

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        in_shard = [each is not None for each in (self.shard, self.row)]
        by_index = [each is not None for each in (self.index, self.length)]
        if any(in_shard) and any(by_index):
            raise ValueError("an entry has a shard or an index, and not both")
        if any(in_shard) and not (all(in_shard) and self.checksum):
            raise ValueError("shard, row and checksum go together")
        if any(by_index) and not all(by_index):
            raise ValueError("index and length go together")
        if not any(in_shard + by_index) and self.id is None:
            raise ValueError("an entry needs a shard and row, an index and length, or an id")
        if self.index is not None and self.index >= (self.length or 0):
            raise ValueError(f"a dataset of length {self.length} has no index {self.index}")
        return self


class ExcludeFile(NamedTuple):
    """The content of an exclude file."""

    id_key: tuple[str, ...]
    """The keys that lead from a raw sample to its id. Empty if none is known."""
    entries: list[tuple[str, Entry]]
    """Each entry, after the file and line that it stands on."""


class _Document(Document):
    kind = "an exclude file"
    max_bytes = max_values = MAX_BYTES


def read_file(path: str | os.PathLike[str]) -> ExcludeFile:
    """Read an exclude file, or raise a `TypedataError` that names the line at fault."""
    try:
        data = _Document(Path(path).expanduser()).data
    except SchemaError as error:
        raise TypedataError(str(error)) from None
    if not isinstance(data, LocatedMapping) or VERSION_KEY not in data:
        raise refusal(
            os.fspath(path),
            f"this is no exclude file, which begins with '{VERSION_KEY}: {FORMAT_VERSION}'. "
            "`typedata check --write-exclude` writes one",
        )
    at = {key: f"{path}:{line}" for key, line in data.lines.items()}
    _require_version(data[VERSION_KEY], at[VERSION_KEY])
    for key in data:
        if key not in _KEYS:
            raise refusal(at[key], f"unknown key {brief(key)}. {suggest(key, _KEYS)}")
    if "samples" not in data:
        raise refusal(os.fspath(path), "it has no key 'samples'. Was it cut short?")
    samples, id_key = [] if data["samples"] is None else data["samples"], data.get("id_key", [])
    id_key = [id_key] if isinstance(id_key, str) else id_key
    if not isinstance(id_key, list) or not all(isinstance(key, str) for key in id_key):
        raise refusal(at["id_key"], f"id_key must be a key or a list of keys, not {brief(id_key)}")
    if not isinstance(samples, list):
        raise refusal(at["samples"], "samples must be a list, with '- ' before each entry")
    _require_few_enough(path, len(samples))
    return ExcludeFile(tuple(id_key), [_entry(each, path, at["samples"]) for each in samples])


def _require_version(version: object, where: str) -> None:
    if type(version) is not int or version < 1:
        message = f"{VERSION_KEY} is the format's version, such as 1, and not {brief(version)}"
        raise refusal(where, message)
    if version > FORMAT_VERSION:
        message = f"it has format {version}, and this typedata reads up to {FORMAT_VERSION}"
        raise refusal(where, f"{message}. Upgrade typedata")


def _require_few_enough(path: object, count: int) -> None:
    if count > MAX_SAMPLES:
        raise refusal(
            str(path),
            f"an exclude file holds at most {MAX_SAMPLES:,} samples, not {count:,}. Mend the data "
            "or the schema, or keep the good samples with `typedata save --on-error skip`",
        )


def _entry(given: object, path: object, of_list: str) -> tuple[str, Entry]:
    if not isinstance(given, LocatedMapping) or not given:
        example = "{index: 3, length: 100, reason: blurred}"
        raise refusal(of_list, f"an entry is a mapping such as {example}, not {brief(given)}")
    where = f"{path}:{min(given.lines.values())}"
    try:
        return where, Entry.model_validate(dict(given))
    except pydantic.ValidationError as error:
        raise refusal(where, _in_our_words(error.errors()[0], given)) from None


def _in_our_words(complaint: Any, given: LocatedMapping) -> str:
    if not complaint["loc"]:
        return complaint["msg"].removeprefix("Value error, ")
    key = complaint["loc"][0]
    if key not in Entry.model_fields:
        hint = suggest(key, Entry.model_fields)
        if given.get(key) is None:
            hint = "Inside {...}, quote text that has a comma."
        return f"unknown key {brief(key)}. {hint}"
    return f"{key} must be {_WANTED.get(key, 'text, in quotes')}, not {brief(given[key])}"


def refusal(where: str, message: str) -> TypedataError:
    return TypedataError(printable(f"{where}: {message}"))


def write_file(
    path: str | os.PathLike[str], id_key: Sequence[str], entries: Sequence[Entry]
) -> None:
    """Write an exclude file. It appears whole, or the old one stays."""
    _require_few_enough(path, len(entries))
    data: dict[str, object] = {VERSION_KEY: FORMAT_VERSION}
    if id_key and any(entry.id is not None for entry in entries):
        data["id_key"] = id_key[0] if len(id_key) == 1 else list(id_key)
    data["samples"] = [entry.model_dump(exclude_defaults=True) for entry in entries]
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    # Escaped, since an id or a reason may hold characters that reorder or hide a line in a diff.
    yaml.allow_unicode, yaml.width = False, MAX_BYTES
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(data, text)
    content = (HEADER + text.getvalue()).encode()
    if len(content) > MAX_BYTES:
        raise refusal(os.fspath(path), f"an exclude file is at most {MAX_BYTES >> 20} MiB")
    try:
        _replace(Path(path).expanduser().resolve(), content)
    except OSError as error:
        raise refusal(os.fspath(path), f"cannot write it: {error.strerror}") from error


def _replace(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
