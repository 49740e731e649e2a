"""The files that a path names, by kind, and which of them a layout has left unread."""

import glob
import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from typedata._check.convert import audio, image_files
from typedata._datasets.tables.file_kinds import is_table_file, refusal
from typedata._datasets.tables.walk import glob_base, path_under, walk
from typedata._schema.errors import Problem
from typedata._schema.text import counted, first_few

_NO_DATA = re.compile(
    r"(readme(\.\w+)?|licen[cs]e|copying|notice|citation)(\.(txt|rst|cff))?"
    r"|.*\.(md|cache)|thumbs\.db|desktop\.ini",
    re.I,
)


class Tree:
    """The files below a folder, in a glob, or one file. Their paths are relative, and have `/`."""

    def __init__(self, given: Path, base: Path, root: str | None) -> None:
        self.given, self.base, self.root = given, os.path.abspath(base), root
        self.is_folder = given == base
        """Whether all files of `base` are meant, so that each must be accounted for."""
        self.images: dict[str, list[str]] = {}
        """The sorted names in each folder that has any. `base` itself is the empty string."""
        self.audio: dict[str, list[str]] = {}
        self.others: list[str] = []

    @classmethod
    def of(cls, path: Path, root: str | None) -> "Tree | None":
        """The tree of a path, or `None` if it holds a table, to which any images belong."""
        listings: Iterator[tuple[str, list[str]]]
        if path.is_dir():
            base, listings = path, walk(path)
        elif path.exists():
            base, listings = path.parent, iter([("", [path.name])])
        else:
            base = glob_base(path)
            listings = _matching(path, base)
        tree = cls(path, base, root)
        for folder, names in listings:
            if images := images_among(names):
                tree.images[folder] = images
            if len(images) == len(names):
                continue
            for name in sorted(set(names).difference(images)):
                if name.lower().endswith(audio.SUFFIXES):
                    tree.audio.setdefault(folder, []).append(name)
                elif is_table_file(name):
                    return None
                elif not _NO_DATA.fullmatch(name):
                    tree.others.append(path_under(folder, name))
        return tree

    def path_of(self, relative: str) -> Path:
        return Path(self.base, relative)

    def with_suffix(self, *suffixes: str) -> list[str]:
        return [path for path in self.others if path.lower().endswith(suffixes)]

    def unread(self, read: Collection[str], folders: Collection[str]) -> list[Problem]:
        """A warning of all files but those that were `read`, and the media in `folders`."""
        media = [*self.images.items(), *self.audio.items()]
        paths = sorted(set(self.others).difference(read))
        paths += [
            path_under(at, name) for at, names in media if at not in folders for name in names
        ]
        hint = "Ignore this if they are not data. Otherwise, pass the file or folder you meant."
        return warning_about(paths, "that no sample reads", hint)


def warning_about(
    paths: Sequence[str], which: str, hint: str, noun: str = "file", kind: str = "not read"
) -> list[Problem]:
    """A warning that names the first of some files, if there are any."""
    message = f"{counted(len(paths), noun)} {which}: {first_few(paths)}"
    return [Problem(None, kind, message, hint)] if paths else []


def images_among(names: list[str]) -> list[str]:
    return [name for name in names if name.lower().endswith(image_files.SUFFIXES)]


def _matching(pattern: Path, base: Path) -> Iterator[tuple[str, list[str]]]:
    found: dict[str, list[str]] = {}
    for match in sorted(map(Path, glob.glob(str(pattern), recursive=True))):
        if not match.is_dir():
            folder, _, name = match.relative_to(base).as_posix().rpartition("/")
            found.setdefault(folder, []).append(name)
    return iter(found.items())


def content_of(path: Path, limit: int) -> bytes:
    """A file's bytes. Raises a `ValueError` with the reason if it cannot, or may not, be read."""
    try:
        if not path.is_file():  # reading a pipe would never end
            raise ValueError("it is missing, or no regular file")
        if path.stat().st_size > limit:
            raise ValueError(f"it is larger than {limit >> 20:,} MiB")
        return path.read_bytes()
    except OSError as error:
        raise ValueError(error.strerror) from None


def lines_of(path: Path, limit: int) -> list[tuple[int, str]]:
    """The lines of a UTF-8 file that are not blank, with their numbers. Raises as `content_of`."""
    try:
        lines = content_of(path, limit).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8") from None
    return [(number, line) for number, line in enumerate(map(str.strip, lines), 1) if line]


def listed_in(path: Path) -> list[str]:
    """The entries of a file that lists images or classes, with one on each line."""
    try:
        return [line for _, line in lines_of(path, 1 << 30)]
    except ValueError as error:
        raise refusal(path, f"cannot be read: {error}.") from None


def head_of(path: Path, size: int) -> bytes:
    """The first bytes of a file, or none if it cannot be read."""
    if not path.is_file() or not os.access(path, os.R_OK):
        return b""
    with path.open("rb") as file:
        return file.read(size)
