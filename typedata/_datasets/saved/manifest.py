"""A saved dataset's manifest, the checks when its folder is opened, and how fields are stored."""

import json
import re
import types
import zlib
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from typedata._schema.errors import TypedataError

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
SCHEMA_FILE = "schema.yaml"
PART_NAME = r"part-\d+\.arrow"
CHECKSUMS = ".checksums"
"""The suffix of the file that holds a part's checksums."""
SAVED_MARK = b"typedata_dataset"
"""A key in each Arrow file's metadata, so that a folder which has lost its manifest is known."""

COPY_AGAIN_HINT = "Copy the whole folder again, or save it anew."

FORM = b"typedata"
"""The key in an Arrow field's metadata whose value is `TENSOR`, `TENSOR_BYTES` or `JSON`."""
TENSOR, TENSOR_BYTES, JSON = b"tensor", b"tensor-bytes", b"json"
_CONFIG = pydantic.ConfigDict(
    ser_json_inf_nan="constants", ser_json_bytes="base64", val_json_bytes="base64"
)


class SavedFile(pydantic.BaseModel):
    name: Annotated[str, pydantic.Field(pattern=f"^{PART_NAME}$")]
    bytes: int
    samples: int
    checksum: int | None = None
    """The CRC-32 of its file of checksums."""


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
    schema_checksum: int | None = None
    sources: dict[str, Any] | None = None
    """The keys that each field was read from. A record's are under `fields`."""
    files: Annotated[list[SavedFile], pydantic.Field(min_length=1)]
    skipped: list[Skipped]
    checksum: int | None = None
    """The checksum of all else in the manifest."""

    @property
    def has_checksums(self) -> bool:
        return self.typedata_dataset > 1

    @property
    def file_names(self) -> set[str]:
        names = {MANIFEST, SCHEMA_FILE, *(file.name for file in self.files)}
        if self.has_checksums:
            names |= {Path(file.name).with_suffix(CHECKSUMS).name for file in self.files}
        return names

    def sealed(self) -> Self:
        """The manifest with its own checksum."""
        content = json.dumps(self.model_dump(exclude={"checksum"}), sort_keys=True)
        return self.model_copy(update={"checksum": checksum_of(content)})


def checksum_of(text: str) -> int:
    return zlib.crc32(text.encode())


def location_of(folder: Path) -> Path:
    """Where a dataset lies. A save that was killed at its very end left it under another name."""
    if not folder.exists() and (finished := finished_path(folder)).is_dir():
        return finished
    return folder


def finished_path(folder: Path) -> Path:
    """The name that a whole dataset has just before it takes the place of `folder`."""
    folder = folder.resolve()
    return folder.with_name(f".{folder.name}.finished")


def is_saved(folder: Path) -> bool:
    """Whether `save_dataset` wrote this folder, be it whole now or not."""
    manifest = folder / MANIFEST
    if not manifest.is_file():
        return False
    with manifest.open("rb") as file:
        return SAVED_MARK in file.read(64)


def is_ours(name: str) -> bool:
    """Whether a saved dataset has files of such a name."""
    is_part = re.fullmatch(PART_NAME, name.replace(CHECKSUMS, ".arrow"))
    return name in (MANIFEST, SCHEMA_FILE) or bool(is_part)


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    text = path.read_bytes()
    try:
        version = Version.model_validate_json(text).typedata_dataset
        if version > FORMAT_VERSION:
            raise TypedataError(
                f"{folder} has format version {version}, and this typedata reads up to "
                f"{FORMAT_VERSION}. Upgrade typedata."
            )
        manifest = Manifest.model_validate_json(text)
    except pydantic.ValidationError as error:
        raise _damaged(path, error.errors()[0]["msg"]) from None
    if (version, manifest.checksum) != (1, None) and manifest != manifest.sealed():
        raise _damaged(path, "it does not match its checksum")
    if len({file.name for file in manifest.files}) < len(manifest.files):
        raise _damaged(path, "it names one file twice")
    return manifest


def _damaged(path: Path, reason: str) -> TypedataError:
    return TypedataError(f"{path} is cut short or damaged ({reason}). {COPY_AGAIN_HINT}")


def require_whole(folder: Path, manifest: Manifest) -> None:
    for name in sorted(manifest.file_names):
        if not (folder / name).is_file():
            raise TypedataError(f"{folder / name} is missing. {COPY_AGAIN_HINT}")
    for file in manifest.files:
        if (size := (folder / file.name).stat().st_size) != file.bytes:
            reason = f"it has {size:,} bytes, and had {file.bytes:,} when it was saved"
            raise TypedataError(
                f"{folder / file.name} is cut short or changed: {reason}. {COPY_AGAIN_HINT}"
            )
    text = (folder / SCHEMA_FILE).read_text("utf-8", "replace")
    is_same = manifest.schema_checksum in (None, checksum_of(text))
    if len(text) != manifest.schema_characters or not is_same:
        raise TypedataError(
            f"{folder / SCHEMA_FILE} is cut short or changed. {COPY_AGAIN_HINT} For other "
            "options, give typed() a schema."
        )


def part_without_its_folder(path: Path) -> TypedataError:
    """The error for a file of a saved dataset that is opened without its manifest.

    Read as a plain Arrow file, it would not be verified, and its classes would have no names.
    """
    if is_saved(path.parent):
        return TypedataError(f"{path} is a part of a saved dataset. Pass its folder.")
    message = f"{path.parent / MANIFEST} is missing or damaged"
    return TypedataError(f"{message}, so this saved dataset may not be whole. {COPY_AGAIN_HINT}")


class JsonText:
    """The values of one Python type as JSON. Raises a `TypeError` if the type has no such form."""

    def __init__(self, annotation: object) -> None:
        # In a tuple, since pydantic takes no config for a model or a dataclass on its own.
        one: Any = types.GenericAlias(tuple, (annotation,))
        try:
            self._adapter = pydantic.TypeAdapter(one, config=_CONFIG)
        except pydantic.PydanticUserError as error:
            raise TypeError(error.message) from None

    def dump(self, value: object) -> str:
        return self._adapter.dump_json((value,), warnings=False)[1:-1].decode()

    def load(self, text: str) -> object:
        return self._adapter.validate_json(f"[{text}]")[0]
