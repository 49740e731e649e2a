"""Files that a sample names or holds: which values stand for one, and where a path leads.

`images` and `audio` decode them. Data may be a stranger's, so a path names a regular local file,
and under a root it may not lead outside.
"""

import abc
import importlib.util
import io
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

import numpy as np

from typedata._check.convert.mismatch import Mismatch
from typedata._schema.errors import UnreadableFileError, describe_exception, key_text
from typedata._schema.spec.layout import Field

T = TypeVar("T")

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.:-]+:/")
_CONTENT = (bytes, bytearray, memoryview)
_FILES = (str, *_CONTENT, os.PathLike)

_ROOT: ContextVar[str | None] = ContextVar("root", default=None)


@contextmanager
def sought_from(root: str | None) -> Iterator[None]:
    """A context in which a path that has no root of its own is sought from this absolute one."""
    token = _ROOT.set(root)
    try:
        yield
    finally:
        _ROOT.reset(token)


class RootedPath(str):
    """A path as a sample gave it, with the absolute folder that it is sought from."""

    root: str

    @classmethod
    def under(cls, root: str, path: str) -> "RootedPath":
        rooted = cls(path)
        rooted.root = root
        return rooted


class File(NamedTuple):
    """A file that is ready to be decoded."""

    name: str
    """What errors call it."""
    source: str | io.BytesIO
    """The file's path, or its content."""


def is_file(value: object) -> bool:
    """Whether a value is a path, encoded bytes, or Hugging Face's `{bytes, path}`."""
    return isinstance(value, _FILES) or is_hugging_face_file(value)


def is_hugging_face_file(value: object) -> bool:
    return type(value) is dict and value.keys() == {"bytes", "path"}


def is_url(text: str) -> bool:
    """Whether a text is a URL.

    `Path` turns `s3://bucket` into `s3:/bucket`. One letter is a Windows drive.
    """
    return _URL.match(text) is not None


def path_in(value: Any) -> str | None:
    """The path that a value names, as it was given. Beside its content, a path is only a name."""
    if is_hugging_face_file(value):
        value = value["path"]
    if isinstance(value, str):
        return value
    return os.fsdecode(value) if isinstance(value, os.PathLike) else None


def rooted(value: Any, root: str) -> Any:
    """A field's raw value, in which each path is sought from `root`."""
    if type(value) is str:
        return RootedPath.under(root, value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "OUT":
        value = value.tolist()
    if isinstance(value, list | tuple) and value and not isinstance(value[0], int | float):
        return [rooted(item, root) for item in value]
    if type(value) is RootedPath or not is_file(value) or _content_of(value) is not None:
        return value
    path = path_in(value)
    return value if path is None else RootedPath.under(root, path)


def _content_of(value: Any) -> Any:
    if type(value) is dict:
        value = value["bytes"]
    return value if isinstance(value, _CONTENT) else None


def file_for(value: object) -> File:
    """The file that a value stands for. Raises a `Mismatch` for a path that may not be read."""
    content, path = _content_of(value), path_in(value)
    if content is not None:
        return File(path or f"a file of {len(content):,} bytes", io.BytesIO(content))
    if not path:
        raise Mismatch("missing file", f"expected a path or a file's bytes, got {key_text(value)}")
    root = path.root if type(path) is RootedPath else _ROOT.get()
    located = _located(str(path), root)
    try:
        is_regular = stat.S_ISREG(os.stat(located).st_mode)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        message = f"cannot open {key_text(located)}: {reason}"
        raise Mismatch("missing file", message, _where_sought(path, root)) from None
    if not is_regular:  # reading a pipe would never end
        raise Mismatch("path", f"expected a regular file, and {key_text(located)} is none")
    return File(located, located)


def _located(path: str, root: str | None) -> str:
    if is_url(path):
        message = f"expected a local file, got the URL {key_text(path)}"
        raise Mismatch("path", message, "Nothing is downloaded. Fetch the files first.")
    if root is None:
        return path
    inside = root.rstrip(os.sep) + os.sep
    # By its text, so that links work.
    located = os.path.normpath(path if os.path.isabs(path) else inside + path)
    if not located.startswith(inside):
        message = f"expected a file under {root}, got {key_text(path)}"
        hint = "If you trust the data, give a wider root=, from which relative paths then start."
        raise Mismatch("path", message, hint)
    return located


def _where_sought(path: str, root: str | None) -> str:
    if "\\" in path and os.sep != "\\":
        return "Is this a Windows path? Write it with /."
    if os.path.isabs(path):
        return ""
    return f"A relative path is sought from {root or os.getcwd()}. To change that, give root=."


class Decoder(abc.ABC):
    """Turns the files in one field's values into arrays."""

    extra: str
    """The extra that brings `packages`."""
    packages: tuple[str, ...]
    medium: str
    """What a file should hold, such as "an image"."""

    def __init__(self, field: Field) -> None:
        self.field, self.spec = field, field.spec

    @abc.abstractmethod
    def open(self, file: File) -> Any:
        """The library's object for a file, of which only the header has been read."""

    @abc.abstractmethod
    def decoded(self, value: Any) -> Any:
        """A sample's value, or one piece of it, with numbers for each file. Others stay."""

    @abc.abstractmethod
    def shape_of(self, value: object) -> tuple[int, ...]:
        """The shape that one file would be decoded to, from its header alone."""

    def read(self, value: object, step: Callable[..., T], *arguments: object) -> T:
        """`step` of the opened file that a value stands for. A failure names the file."""
        file = file_for(value)
        try:
            with self.open(file) as opened:
                return step(opened, *arguments)
        except Mismatch as mismatch:
            mismatch.message += f" (in {file.name})"
            raise
        except Exception as error:
            self._require_packages()
            message = f"cannot decode {file.name} as {self.medium}: {_reason(error)}"
            raise Mismatch("undecodable", message, "Replace the file, or exclude it.") from None

    def _require_packages(self) -> None:
        """Raise for a missing library, which is no sample's fault, and must not be skipped."""
        for package in self.packages:
            if importlib.util.find_spec(package) is None:
                raise UnreadableFileError(
                    f"Decoding {self.field.name} needs {package}: "
                    f"pip install 'typedata[{self.extra}]'"
                )


def _reason(error: Exception) -> str:
    """A library's complaint, without the file's name or a buffer's address."""
    if type(error).__name__ == "UnidentifiedImageError":
        return "its format is unknown"
    return getattr(error, "error_string", "").rstrip(".") or describe_exception(error)
