"""The files that code was reading when it raised.

Pillow's "image file is truncated" names no file, and a dataset does not say which one an index
means. So the only place to learn it is the variables of the traceback's frames.
"""

import io
import os
import traceback
from pathlib import PurePath
from types import FrameType

from typedata._schema.libraries import imported

LONGEST_PATH = 1024
NAMED_FILES = 3
_CODE = (".py", ".pyc", ".so")


def files_being_read(error: BaseException, own_folder: str) -> list[str]:
    """The files that the innermost frame with any has open, or has the path of.

    The frames of code in `own_folder` do not count, and neither do a module's variables.
    """
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        is_ours = frame.f_code.co_filename.startswith((own_folder, "<@beartype", "<frozen"))
        if not is_ours and frame.f_code.co_name != "<module>" and (files := _files_of(frame)):
            return files[:NAMED_FILES]
    return []


def _files_of(frame: FrameType) -> list[str]:
    paths = filter(None, map(_path_of, list(frame.f_locals.values())))
    return [
        path
        for path in dict.fromkeys(paths)
        if len(path) <= LONGEST_PATH and not path.endswith(_CODE) and os.path.isfile(path)
    ]


def _path_of(value: object) -> str | None:
    """The path that a value is, or that an open file or a PIL image has. It runs no user's code."""
    if type(value) in (io.BufferedReader, io.FileIO):
        value = value.name  # type: ignore[attr-defined]
    elif issubclass(type(value), imported("PIL.Image", "Image") or ()):
        value = vars(value).get("filename")
    return str(value) if issubclass(type(value), str | PurePath) else None
