"""The folder of a saved dataset: what it must hold, and how that is checked when it is opened."""

import re
from pathlib import Path
from typing import Annotated, Any

import pydantic

from typedata._errors import TypedataError

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
SCHEMA_FILE = "schema.yaml"
PART_NAME = r"part-\d+\.arrow"
SAVED_MARK = b"typedata_dataset"
"""In each Arrow file's metadata, so that a folder which has lost its manifest is known."""

_AGAIN = "Copy the whole folder again, or save it anew."


class SavedFile(pydantic.BaseModel):
    name: Annotated[str, pydantic.Field(pattern=f"^{PART_NAME}$")]
    bytes: int
    samples: int


class Skipped(pydantic.BaseModel):
    index: Any
    error: str


class Version(pydantic.BaseModel):
    typedata_dataset: int


class Manifest(Version):
    samples: int
    holds_code: bool
    """Whether the schema had code, which its file lacks."""
    schema_characters: int
    files: Annotated[list[SavedFile], pydantic.Field(min_length=1)]
    skipped: list[Skipped]

    @property
    def file_names(self) -> set[str]:
        return {MANIFEST, SCHEMA_FILE, *(file.name for file in self.files)}


def is_saved(folder: Path) -> bool:
    """Whether `save_dataset` wrote it, be it whole now or not."""
    manifest = folder / MANIFEST
    if not manifest.is_file():
        return False
    with manifest.open("rb") as file:
        return SAVED_MARK in file.read(64)


def is_ours(name: str) -> bool:
    """Whether a saved dataset has files of such a name."""
    return name in (MANIFEST, SCHEMA_FILE) or bool(re.fullmatch(PART_NAME, name))


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    text = path.read_bytes()
    try:
        version = Version.model_validate_json(text).typedata_dataset
        if version == FORMAT_VERSION:
            return Manifest.model_validate_json(text)
    except pydantic.ValidationError as error:
        reason = error.errors()[0]["msg"]
        raise TypedataError(f"{path} is cut short or damaged ({reason}). {_AGAIN}") from None
    raise TypedataError(
        f"{folder} has format version {version}, and this typedata reads {FORMAT_VERSION}. "
        "Upgrade typedata."
    )


def require_whole(folder: Path, manifest: Manifest) -> None:
    for name in sorted(manifest.file_names):
        if not (folder / name).is_file():
            raise TypedataError(f"{folder / name} is missing. {_AGAIN}")
    for file in manifest.files:
        if (size := (folder / file.name).stat().st_size) != file.bytes:
            reason = f"it has {size:,} bytes, and had {file.bytes:,} when it was saved"
            raise TypedataError(f"{folder / file.name} is cut short or changed: {reason}. {_AGAIN}")
    schema = folder / SCHEMA_FILE
    if len(schema.read_text("utf-8", "replace")) != manifest.schema_characters:
        raise TypedataError(
            f"{schema} is cut short or changed. {_AGAIN} For other options, give typed() a schema."
        )


def lost_manifest(folder: Path) -> TypedataError:
    message = f"{folder / MANIFEST} is missing or damaged, so this saved dataset may not be whole."
    return TypedataError(f"{message} {_AGAIN}")
