"""What a file holds, going by its name: rows that we read, rows that we do not, or no rows."""

import os
from collections.abc import Iterable
from pathlib import Path

from typedata._datasets.tables.formats import CODECS, FORMATS, JSON_LINES, FileFormat, format_with
from typedata._schema.errors import TypedataError
from typedata._schema.text import printable

_CSV = {".csv": "", ".tsv": ", sep='\\t'"}
_COMPRESSED = {*CODECS, ".xz", ".br", ".snappy", ".zip"}
_OTHER_DATA = {
    *(".json", ".jsonlines", ".jl", ".xml", ".psv", ".xls", ".xlsx", ".ods"),
    *(".parq", ".orc", ".avro", ".lance", ".mds", ".tfrecord", ".tfrecords", ".msgpack", ".bin"),
    *(".npy", ".npz", ".h5", ".hdf5", ".nc", ".mat", ".pkl", ".pickle", ".pt", ".safetensors"),
    *(".db", ".sqlite", ".duckdb", ".mdb", ".tar", ".tgz", ".7z", ".rar"),
}
_DATA_SUFFIXES = {*_CSV, *_COMPRESSED, *_OTHER_DATA}
_NEUTRAL_SUFFIXES = ("", ".txt")
"""The suffixes that say nothing of a file's format.

Such a file is data if it begins as one of our formats does, as Hive's files do.
"""
_METADATA_FILES = {
    f"{name}.json"
    for name in (
        *("dataset_info", "dataset_infos", "state", "manifest", "metadata", "meta"),
        *("info", "config", "schema", "stats", "croissant"),
    )
}
"""JSON files that describe a dataset, and hold none of its rows."""

_IMAGES = "Read images in a Dataset, such as torchvision's ImageFolder, and pass that."
_HDF5 = "Pass a dict of its columns: {key: data[:] for key, data in h5py.File(path).items()}."
_TAR = "Pass a stream of its samples: webdataset.WebDataset(path, shardshuffle=False).decode()."
_ADVICE_BY_SUFFIX = {
    ".npy": "Pass a dict of arrays, such as {'x': numpy.load(path)}.",
    ".npz": "Pass a dict of its arrays: dict(numpy.load(path)).",
    **dict.fromkeys([".h5", ".hdf5"], _HDF5),
    **dict.fromkeys([".tar", ".tgz"], _TAR),
    **dict.fromkeys([".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"], _IMAGES),
}
"""What to do with common files that we do not read, by suffix."""


DOWNLOAD_FOLDERS: dict[str, str] = {}
"""The folders that URLs were downloaded to, each with the scheme that it stands for."""


def refusal(
    path: Path | str, reason: str, kind: type[TypedataError] = TypedataError
) -> TypedataError:
    """An error about a file. One that was downloaded is named by its URL."""
    message = f"{path} {reason}"
    for folder, scheme in DOWNLOAD_FOLDERS.items():
        message = message.replace(folder, scheme)
    return kind(printable(message))


def is_data(path: Path) -> bool:
    """Whether a file may hold rows. One such as `a.jsonl.1` does, and a README does not."""
    suffix = path.suffix.lower()
    if format_with(suffix):
        return True
    if path.name.startswith("_") or path.name.lower() in _METADATA_FILES:
        return False
    if suffix in (".md5", ".sha1", ".sha256", ".crc", ".lock", ".dvc", ".idx"):  # of a data file
        return False
    if suffix in _DATA_SUFFIXES or any(map(format_with, path.suffixes)):
        return True
    beginnings = tuple(each for known in FORMATS for each in known.beginnings)
    return suffix in _NEUTRAL_SUFFIXES and path.is_file() and _head(path).startswith(beginnings)


def unpacked(path: Path) -> Path:
    """A path without the suffix of a compression: `a.jsonl` for `a.jsonl.gz`."""
    return path.with_suffix("") if path.suffix.lower() in CODECS else path


def inner_suffix(path: Path) -> str:
    return unpacked(path).suffix.lower()


def is_json(path: Path) -> bool:
    return inner_suffix(path) in (".json", *JSON_LINES.suffixes)


def is_table_file(path: Path | str) -> bool:
    """Whether a file's name says that it holds a table that we read."""
    suffix = os.path.splitext(path)[1].lower()
    return bool(format_with(suffix)) or (suffix in CODECS and is_json(Path(path)))


def format_of(path: Path) -> FileFormat:
    """A file's format. Raises for a file that we do not read, and says how to read it."""
    suffix = path.suffix.lower()
    if is_json(path):
        return JSON_LINES
    if known := format_with(suffix):
        return known
    for each in path.suffixes:
        if each.lower() in _CSV:
            call = f"pandas.read_csv({str(path)!r}{_CSV[each.lower()]})"
            raise refusal(path, f"is CSV, which has no types. Pass {call}.")
    if suffix in _COMPRESSED and inner_suffix(path) != ".tar":
        raise refusal(path, "is compressed, so its rows cannot be read in any order. Unpack it.")
    raise refusal(path, f"is no kind of file that we know. {advice_for([path])}")


def advice_for(paths: Iterable[Path]) -> str:
    *others, last = (f"{each.name} ({each.suffixes[0]})" for each in FORMATS)
    we_read = f"typedata reads {', '.join(others)} and {last}."
    for path in paths:
        if instead := _ADVICE_BY_SUFFIX.get(inner_suffix(path)):
            return f"{we_read} {instead}"
    return we_read


def require_content(path: Path) -> None:
    """Refuse a file that cannot be opened, or that holds none of its data."""
    if not path.exists():
        raise refusal(path, "is a link that leads nowhere.")
    if not path.is_file():
        raise refusal(path, "is no regular file, so its rows cannot be read in any order.")
    if not os.access(path, os.R_OK):
        raise refusal(path, "cannot be read: permission denied.")
    head = _head(path)
    if not head and not format_of(path).may_be_empty:
        raise refusal(path, "is empty.")
    if head == b"version https://git-lfs.":
        raise refusal(path, "is only a Git LFS pointer. Run git lfs pull.")


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(24)
