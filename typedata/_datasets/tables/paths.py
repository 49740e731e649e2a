"""From a file, a folder or a glob to its data files, and what their names and folders say."""

import glob
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from typedata._check.convert.files import is_url
from typedata._datasets.tables.extra import require_tables_extra
from typedata._datasets.tables.file_kinds import (
    advice_for,
    format_of,
    is_data,
    is_table_file,
    refusal,
    require_content,
    unpacked,
)
from typedata._datasets.tables.formats import FileFormat
from typedata._datasets.tables.walk import glob_base, walk
from typedata._schema.errors import TypedataError
from typedata._schema.text import listed, printable

_CHOOSE = "To leave it out, choose the files with a glob."
_TABLE_FORMATS = {
    "_delta_log": ("a Delta table", "deltalake.DeltaTable(path).to_pyarrow_table()"),
    ".hoodie": ("a Hudi table", "an Arrow table that Hudi's own reader made"),
    "metadata/*.metadata.json": ("an Iceberg table", "pyiceberg's table.scan().to_arrow()"),
}
"""Table formats whose data files still hold deleted rows, by the pattern that marks a folder."""

_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
    **{name: name for name in ("dev", "eval", "holdout")},
}
_NUMBERED = re.compile(r"(?P<split>.*?)[-_]?(?P<number>\d+)[-_]of[-_](?P<count>\d+)")
"""The name of a numbered shard, as in `train-00000-of-00002.parquet`."""
_HASH = re.compile(r"(?<![a-z])[0-9a-f]{6,}(-[0-9a-f]{4,})*(?![a-z])", re.I)
"""A hash or a UUID in a file's name."""
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_WORD_OR_COPY = re.compile(r"[^\W\d_]+|\(\d+\)")
"""A word in any script, or the `(1)` with which a browser saves a file for the second time."""

Partition = dict[str, int | str | None]


class DataFiles(NamedTuple):
    """The data files that a path names, which all have one format."""

    format: FileFormat
    paths: list[Path]
    """The files' absolute paths, in the order of their names."""
    base: Path
    """The folder below which the files were sought."""


def data_files(given: str, split: str | None = None) -> DataFiles:
    """The files of a path. Of a folder, `split` chooses one of those in `files_by_split`."""
    path = Path(given).expanduser()
    if path.is_dir():
        base, paths = path, _in_folder(path, split)
    elif path.exists():
        base, paths = path.parent, [path]
    elif is_url(given):
        raise refusal(given, "is a URL that Path has changed. Pass it as a string.")
    else:
        base, paths = _matching(path)
    kind = _one_kind(path, paths)
    for each in paths:
        require_content(each)
    _refuse_links_to_one_file(paths)
    return DataFiles(kind, [each.absolute() for each in paths], base.absolute())


def _in_folder(folder: Path, split: str | None) -> list[Path]:
    files = _files_below(folder)
    paths = list(filter(is_data, files))
    if split is not None:
        paths = _by_split(folder, paths)[split]
    _refuse_table_formats([*paths, folder / "any"])
    if not paths:
        entries = sorted(each.name for each in folder.iterdir())
        names = listed(entries[:3], len(entries)) or "nothing"
        raise refusal(folder, f"has no data file: it holds {names}. {advice_for(files)}")
    is_json_split = bool(split) and all(path.suffix.lower() == ".json" for path in paths)
    for path in paths:
        inner = path.relative_to(folder).parts[:-1]
        if not all(map(_is_partition, inner)):
            reason = f"has data in folders, such as {path}. Choose one folder, or use a glob."
            raise refusal(folder, reason)
        if path.suffix.lower() == ".json" and not is_json_split:
            raise refusal(path, f"may hold rows. If it does, pass *.json. {_CHOOSE}")
        if path.name.startswith("_"):
            raise refusal(path, f"may be a writer's own file. To read it, rename it. {_CHOOSE}")
    require_one_split(folder, list(filter(is_table_file, paths)))
    return paths


def _files_below(folder: Path) -> list[Path]:
    """The files below a folder that are not hidden, and in no folder of a writer's own."""
    listings = walk(folder, skips=_is_writers_folder)
    return sorted(folder / inner / name for inner, names in listings for name in names)


def _is_partition(name: str) -> bool:
    return "=" in name


def _is_writers_folder(name: str) -> bool:
    """Whether a folder is a writer's own, such as `_temporary`, which holds rows a second time."""
    return name.startswith("_") and not _is_partition(name)


def _matching(pattern: Path) -> tuple[Path, list[Path]]:
    """The folder that a glob starts from, and its files. A folder that matches gives its own."""
    if glob.escape(str(pattern)) == str(pattern):
        raise refusal(pattern, "does not exist.")
    base = glob_base(pattern)
    asks_for_writers = any(map(_is_writers_folder, pattern.relative_to(base).parts[:-1]))
    names_suffix = pattern.suffix and glob.escape(pattern.suffix) == pattern.suffix
    paths: set[Path] = set()
    for match in map(Path, glob.glob(str(pattern), recursive=True)):
        folders = (match if match.is_dir() else match.parent).relative_to(base).parts
        if any(map(_is_writers_folder, folders)) and not asks_for_writers:
            continue
        if match.is_dir():
            paths.update(filter(is_data, _files_below(match)))
        elif names_suffix or is_data(match):
            paths.add(match)
    if not paths:
        raise refusal(pattern, "matches no file of data.")
    _refuse_table_formats(sorted(paths))
    return base, sorted(paths)


def _one_kind(given: Path, paths: Sequence[Path]) -> FileFormat:
    try:
        kinds = {format_of(each): each for each in paths}
    except TypedataError as error:
        if len(paths) == 1:
            raise
        raise TypedataError(f"{error} {_CHOOSE}") from None
    if len(kinds) > 1:
        found = " and ".join(f"{kind.name} ({each.name})" for kind, each in kinds.items())
        raise refusal(given, f"holds both {found}. Choose one kind with a glob.")
    return next(iter(kinds))


def _refuse_table_formats(paths: Sequence[Path]) -> None:
    folders = {path.parent for path in paths}
    around = {outer for folder in folders for outer in (folder.resolve() / "any").parents}
    for folder in sorted(around):
        refuse_table_format(folder, partial(glob.glob, root_dir=folder))


def refuse_table_format(folder: Path | str, holds: Callable[[str], object]) -> None:
    """Raise if a folder is a Delta table or its like. `holds` looks for a pattern in it."""
    for mark, (name, instead) in _TABLE_FORMATS.items():
        if holds(mark):
            reason = f"is {name}, whose files still hold deleted rows. Pass {instead}."
            raise refusal(folder, reason)


def _refuse_links_to_one_file(paths: Sequence[Path]) -> None:
    """Raise if two paths lead to one file. In two partitions, one file stands for other rows."""
    seen: dict[object, Path] = {}
    for path in paths:
        first = seen.setdefault((path.resolve(), *filter(_is_partition, path.parent.parts)), path)
        if first != path:
            message = f"{first} and {path} are one file, whose rows would come twice. {_CHOOSE}"
            raise TypedataError(printable(message))


def require_one_split(folder: Path, paths: Sequence[Path]) -> None:
    """Refuse a folder that holds several splits, or only some shards of one."""
    first_of: dict[str, Path] = {}
    for path in paths:
        first_of.setdefault(_split_of(path.relative_to(folder)), path.relative_to(folder))
    if len(first_of) > 1:
        found = [f"{split or 'another'} ({path})" for split, path in first_of.items()]
        reason = f"holds several splits: {listed(found[:4], len(found))}"
        raise refusal(folder, f"{reason}. Choose the files with a glob, such as train*.")
    _require_all_shards(folder, paths)


def files_by_split(folder: Path) -> dict[str, list[Path]]:
    """A folder's data files, by the split that their names give, or under "" if they give none."""
    return _by_split(folder, filter(is_data, _files_below(folder)))


def _by_split(folder: Path, files: Iterable[Path]) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for path in files:
        found.setdefault(_split_of(path.relative_to(folder)), []).append(path)
    splits: dict[str, list[Path]] = {}
    for split, paths in found.items():
        variants = _variants_among(paths)
        # A folder of just `train_en` and `train_fr` is one dataset, but `train` is whole by itself.
        are_apart = len(found) > 1 or any(name.lower() in _SPLITS for name in variants)
        splits |= variants if len(variants) > 1 and are_apart else {split: paths}
    return splits


def _variants_among(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """The files of one split, in groups whose names differ only in numbers and hashes.

    `test_hard.jsonl` is no shard of `test.jsonl`, and may well repeat its rows.
    """
    groups: dict[str, list[Path]] = {}
    for path in paths:
        stem = unpacked(path).stem
        if not split_in(stem):  # the split is a partition's, or there is none
            return {}
        words = _WORD_OR_COPY.findall(_HASH.sub("", stem))
        groups.setdefault("_".join(words), []).append(path)
    return {name if len(own) > 1 else unpacked(own[0]).stem: own for name, own in groups.items()}


def _split_of(path: Path) -> str:
    """The split that a path names, or an empty string if it names none."""
    for folder in path.parts[:-1]:
        if folder.startswith("split="):
            return folder.removeprefix("split=")
    if numbered := _NUMBERED.match(path.name):
        return numbered["split"]
    return split_in(path.stem)


def split_in(name: str) -> str:
    """The split that a word in a name stands for, such as "validation" for `val2017`."""
    words = map(str.lower, _WORD.findall(name))
    return " ".join(_SPLITS[word] for word in words if word in _SPLITS)


def other_words(name: str) -> tuple[str, ...]:
    """The words of a name that stand for no split. `seg_train` and `seg_test` have the same."""
    return tuple(word for word in map(str.lower, _WORD.findall(name)) if word not in _SPLITS)


def spellings_of(name: str) -> list[str]:
    """The words that stand for the same split as a name: `val`, `valid` and `validation`."""
    return [word for word, split in _SPLITS.items() if split == split_in(name)]


def name_for(split: str, names: Iterable[str]) -> str | None:
    """The one name that stands for a split. `val2017` goes before `val_hard`."""
    alike = [name for name in names if split_in(name) == split_in(split) != ""]
    plainest = [name for name in alike if not other_words(name)] or alike
    return plainest[0] if len(plainest) == 1 else None


def _require_all_shards(folder: Path, paths: Sequence[Path]) -> None:
    by_folder: dict[Path, list[re.Match[str]]] = {}
    for path in paths:
        if numbered := _NUMBERED.match(path.name):
            by_folder.setdefault(path.parent, []).append(numbered)
    for shards in by_folder.values():
        for shard in shards:
            if int(shard["count"]) != len(shards):
                raise refusal(
                    folder,
                    f"holds {len(shards)} numbered shards, and {shard.string} is one of "
                    f"{int(shard['count'])}: some are missing, or left from another run. "
                    "To read just these, choose them with a glob.",
                )


def partitions_of(files: DataFiles) -> list[Partition]:
    """Each file's Hive partition, as `pyarrow.dataset` reads them. No file is opened."""
    folders = [path.relative_to(files.base).parent.as_posix() for path in files.paths]
    if not any("=" in folder for folder in folders):
        return [{} for _ in folders]
    require_tables_extra(f"Reading the partitions of {files.base}")
    import pyarrow as pa
    from pyarrow import dataset, fs

    names = [f"/{folder}/{number}" for number, folder in enumerate(folders)]
    options = dataset.FileSystemFactoryOptions("/", dataset.HivePartitioning.discover())
    try:
        finder = dataset.FileSystemDatasetFactory(
            fs.LocalFileSystem(), names, dataset.IpcFileFormat(), options
        )
        schema = finder.inspect(fragments=0)
        fragments = finder.finish(schema).get_fragments()
    except pa.ArrowException as error:
        raise refusal(files.base, f"has partitions that pyarrow cannot read: {error}") from None
    found = {each.path: dataset.get_partition_keys(each.partition_expression) for each in fragments}
    return [{key: found[name][key] for key in schema.names if key in found[name]} for name in names]
