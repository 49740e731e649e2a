"""One split of a path, and the names by which folders are taken for splits."""

import os
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from typedata._datasets.layouts.table import MediaTable
from typedata._datasets.tables.file_kinds import is_table_file
from typedata._datasets.tables.paths import files_by_split, split_in

_ONE_WORD = re.compile(r"[A-Z]?[a-z]+[-_]?\d*|[A-Z]+[-_]?\d*")


@dataclass
class SplitPath(os.PathLike[str]):
    """A path with one of its splits chosen. It serves wherever a path does."""

    path: str | os.PathLike[str]
    root: str | None
    """The root that the user gave."""
    split: str | None = None
    """The split that is still to be picked from the files of `path`."""
    read: Callable[[], MediaTable] | None = field(default=None, repr=False)
    """What builds its table, if it has a layout."""

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __str__(self) -> str:
        return os.fspath(self.path)

    @property
    def name(self) -> str:
        """What errors call it."""
        return "/".join(filter(None, [Path(self.path).absolute().name, self.split]))

    @cached_property
    def table(self) -> MediaTable | None:
        return None if self.read is None else self.read()


def are_splits(names: Collection[str]) -> bool:
    """Whether folders that lie side by side are splits. `train` beside `tiger` is a class."""
    plain = [name for name in names if _ONE_WORD.fullmatch(name) and split_in(name)]
    if len(plain) >= min(len(names), 2):
        return bool(plain)
    kinds = set(map(split_in, names))
    return len(kinds) > 1 and "" not in kinds


def by_split(folders: Iterable[str]) -> dict[str, tuple[str, list[str]]]:
    """For each split among some relative folders, its own folder and those that it holds.

    Splits lie where the paths first part. Without any, all are under an empty name.
    """
    parts = {folder: folder.split("/") for folder in folders}
    for depth in range(min(map(len, parts.values()))):
        names = {steps[depth] for steps in parts.values()}
        if "" not in names and are_splits(names):
            found: dict[str, tuple[str, list[str]]] = {}
            for folder, steps in parts.items():
                own = "/".join(steps[: depth + 1])
                found.setdefault(steps[depth], (own, []))[1].append(folder)
            return found
        if len(names) > 1:
            break
    return {"": ("", list(parts))}


def table_splits(given: str | os.PathLike[str], root: str | None) -> dict[str, SplitPath]:
    """The splits of a folder of tables: its folders, or else what its files' names say."""
    folder = Path(given).expanduser()
    groups = files_by_split(folder) if folder.is_dir() else {}
    inner = {path.relative_to(folder).parts[0] for paths in groups.values() for path in paths}
    inner.discard("dataset_dict.json")  # Hugging Face's list of the folders
    are_folders = all((folder / name).is_dir() and "=" not in name for name in inner)
    if are_folders and any(map(split_in, inner)):
        return {name: SplitPath(folder / name, root) for name in sorted(inner)}
    tables = [name for name, paths in groups.items() if any(map(is_table_file, paths))]
    if len(tables) < 2:
        return {next(iter(tables), ""): SplitPath(given, root)}
    return {name or paths[0].name: SplitPath(given, root, name) for name, paths in groups.items()}
