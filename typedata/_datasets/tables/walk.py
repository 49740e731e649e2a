"""Listing the files below a folder, for tables and for layouts."""

import glob
import os
from collections.abc import Callable, Iterator
from itertools import takewhile
from pathlib import Path

from typedata._datasets.tables.file_kinds import refusal


def walk(base: Path, skips: Callable[[str], bool] | None = None) -> Iterator[tuple[str, list[str]]]:
    """Each folder below `base` with its sorted files, but for hidden ones. It follows links.

    Folders are relative, and have `/`. One whose name `skips` accepts is not entered.
    """
    pending: list[tuple[str, tuple[str, ...]]] = [("", ())]
    while pending:
        folder, outer = pending.pop()
        real = os.path.realpath(base / folder)
        if real in outer:  # a link back up
            continue
        names: list[str] = []
        inner: list[str] = []
        try:
            with os.scandir(real) as entries:
                for entry in entries:
                    if entry.name[0] != ".":
                        (inner if entry.is_dir() else names).append(entry.name)
        except OSError as error:
            raise refusal(base / folder, f"cannot be listed: {error.strerror}.") from None
        yield folder, sorted(names)
        for name in sorted(inner, reverse=True):
            if skips is None or not skips(name):
                pending.append((path_under(folder, name), (*outer, real)))


def path_under(folder: str, name: str) -> str:
    """Join a relative folder and a name. The empty folder is the base itself."""
    return f"{folder}/{name}" if folder else name


def glob_base(pattern: Path) -> Path:
    """The folder that a glob starts from: its parts before the first wildcard."""
    return Path(*takewhile(lambda part: glob.escape(part) == part, pattern.parts))
