"""One split of a path, and the names by which folders are taken for splits."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from pathlib import Path

from typedata._datasets.layouts.table import MediaTable
from typedata._datasets.tables.file_kinds import is_json, is_table_file
from typedata._datasets.tables.paths import files_by_split, other_words, split_in

_DATASET_DICT = "dataset_dict.json"
"""The file in which Hugging Face lists the folders of its splits."""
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
    pairs = combinations(filter(split_in, names), 2)
    unlike = [(a, b) for a, b in pairs if split_in(a) != split_in(b)]
    are_all_splits = bool(unlike) and all(map(split_in, names))
    return are_all_splits or any(other_words(a) == other_words(b) for a, b in unlike)


def _hold_the_classes(inner: Mapping[str, set[str]]) -> bool:
    """Whether folders are splits by the folders inside each, as `train/cat` beside `unlabelled`.

    `train/steam` beside `tiger/bengal` are classes with folders of their own.
    """
    nested = {name: own for name, own in inner.items() if len(own) > 1}
    classes = {each for name, own in nested.items() if split_in(name) for each in own}
    return bool(classes) and not any(map(classes.isdisjoint, nested.values()))


def by_split(folders: Iterable[str]) -> dict[str, tuple[str, list[str]]]:
    """For each split among some relative folders, its own folder and those that it holds.

    Splits lie where the paths first part. Without any, all are under an empty name.
    """
    parts = {folder: folder.split("/") for folder in folders}
    for depth in range(min(map(len, parts.values()))):
        inner: dict[str, set[str]] = defaultdict(set)
        for steps in parts.values():
            inner[steps[depth]].update(steps[depth + 1 : depth + 2])
        names = inner.keys()
        if "" not in names and (are_splits(names) or (len(names) > 1 and _hold_the_classes(inner))):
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
    are_listed = _DATASET_DICT in inner
    inner.discard(_DATASET_DICT)
    are_folders = all((folder / name).is_dir() and "=" not in name for name in inner)
    if are_folders and inner and (are_listed or any(map(split_in, inner))):
        return {name: SplitPath(folder / name, root) for name in sorted(inner)}
    if are_folders and len(inner) == 1 and any(groups):  # as `data/` in a Hugging Face repository
        return table_splits(folder / inner.pop(), root)
    tables = [
        name
        for name, paths in groups.items()
        if any(map(is_table_file, paths)) or (name and all(map(is_json, paths)))
    ]
    if len(tables) < 2:
        return {next(iter(tables), ""): SplitPath(given, root)}
    return {name or paths[0].name: SplitPath(given, root, name) for name, paths in groups.items()}
