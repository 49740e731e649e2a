"""From a file, a folder or a glob to the data files that it means."""

import glob
import os
import zlib
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from typedata._columns.cells import UnreadableFileError
from typedata._errors import TypedataError
from typedata._text import listed, printable

KINDS = {
    **dict.fromkeys([".parquet", ".pq"], "Parquet"),
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], "Arrow"),
    **dict.fromkeys([".jsonl", ".ndjson"], "JSON Lines"),
}
"""By suffix. A `.json` is read as JSON Lines too, but only where it is named."""

_WE_READ = "typedata reads Parquet (.parquet), Arrow (.arrow) and JSON Lines (.jsonl)."
_CSV = {".csv": "", ".tsv": ", sep='\\t'"}
_IMAGES = "Read images in a Dataset, such as torchvision's ImageFolder, and pass that."
_INSTEAD = {
    ".npy": "Pass a dict of arrays, such as {'x': numpy.load(path)}.",
    ".npz": "Pass a dict of its arrays: dict(numpy.load(path)).",
    **dict.fromkeys([".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"], _IMAGES),
}
"""By suffix, for common files that we do not read."""
_FOLDERS_LOOKED_AT = 5
_COMPRESSED = (".gz", ".zst", ".bz2", ".xz", ".zip")

Stamp = tuple[int, int]


def data_files(given: str) -> tuple[str, list[Path]]:
    """Their one kind, and the files in the order of their names."""
    path = Path(given).expanduser()
    if path.is_dir():
        paths = _in_folder(path)
    elif path.exists():
        paths = [path]
    else:
        paths = _matching(path)
    kinds = {_kind_of(each): each for each in paths}
    if len(kinds) > 1:
        found = " and ".join(f"{kind} ({each.name})" for kind, each in kinds.items())
        raise _refusal(path, f"holds both {found}. Choose one kind with a glob.")
    for each in paths:
        _require_content(each)
    return next(iter(kinds)), [each.absolute() for each in paths]


def _refusal(path: Path, reason: str) -> TypedataError:
    return TypedataError(printable(f"{path} {reason}"))


def _is_data(path: Path) -> bool:
    """Writers keep their own notes in hidden files, and in such as `_metadata`."""
    return path.suffix.lower() in KINDS and not path.name.startswith((".", "_")) and path.is_file()


def _in_folder(folder: Path) -> list[Path]:
    entries = sorted(folder.iterdir())
    for inner in entries:
        if inner.is_dir() and "=" in inner.name:
            reason = "is partitioned: some of its columns are in the names of its folders"
            raise _refusal(folder, f"{reason}. Pass pyarrow.parquet.read_table({str(folder)!r}).")
        if inner.is_dir() and inner.name[0] not in "._" and any(map(_is_data, inner.iterdir())):
            raise _refusal(
                folder, f"has data in folders. Choose one, such as {inner}, or use a glob."
            )
    if paths := list(filter(_is_data, entries)):
        return paths
    for each in entries:
        if each.suffix.lower() in _CSV:
            _kind_of(each)
    names = listed([each.name for each in entries[:3]], len(entries)) or "nothing"
    walk = islice(os.walk(folder), _FOLDERS_LOOKED_AT)
    inside = (Path(name) for _, _, files in walk for name in files)
    raise _refusal(folder, f"has no data file: it holds {names}. {_advice_for(inside)}")


def _advice_for(paths: Iterable[Path]) -> str:
    for path in paths:
        if instead := _INSTEAD.get(path.suffix.lower()):
            return f"{_WE_READ} {instead}"
    return _WE_READ


def _matching(pattern: Path) -> list[Path]:
    if glob.escape(str(pattern)) == str(pattern):
        raise _refusal(pattern, "does not exist.")
    paths = sorted(filter(Path.is_file, map(Path, glob.glob(str(pattern), recursive=True))))
    if not paths:
        raise _refusal(pattern, "matches no file.")
    return paths


def _kind_of(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix == ".json":
        return KINDS[".jsonl"]
    if suffix in KINDS:
        return KINDS[suffix]
    for each in path.suffixes:
        if each.lower() in _CSV:
            call = f"pandas.read_csv({str(path)!r}{_CSV[each.lower()]})"
            raise _refusal(path, f"is CSV, which has no types. Pass {call}.")
    if suffix in _COMPRESSED:
        raise _refusal(path, "is compressed, so its rows cannot be read in any order. Unpack it.")
    raise _refusal(path, f"is no kind of file that we know. {_advice_for([path])}")


def _require_content(path: Path) -> None:
    if not path.is_file():
        raise _refusal(path, "is no regular file, so its rows cannot be read in any order.")
    if not os.access(path, os.R_OK):
        raise _refusal(path, "cannot be read: permission denied.")
    if path.stat().st_size == 0:
        raise _refusal(path, "is empty.")
    with path.open("rb") as file:
        if file.read(24) == b"version https://git-lfs.":
            raise _refusal(path, "is only a Git LFS pointer. Run git lfs pull.")


def identity_of(paths: Iterable[Path]) -> int:
    """A checksum of the files' sizes and of both their ends, wherever the files lie."""
    checksum = 0
    for path in paths:
        size = path.stat().st_size
        with path.open("rb") as file:
            head = file.read(65536)
            file.seek(max(0, size - 65536))
            checksum = zlib.crc32(size.to_bytes(8) + head + file.read(), checksum)
    return checksum


def stamp_of(path: Path) -> Stamp:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def require_unchanged(path: Path, stamp: Stamp) -> None:
    if not path.exists() or stamp_of(path) != stamp:
        raise UnreadableFileError(f"{path} was changed or removed after typed() opened it.")
