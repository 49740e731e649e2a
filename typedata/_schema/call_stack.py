"""The user's own code on the call stack."""

import sys
from collections.abc import Iterator
from types import FrameType

_NOT_USERS = ("typedata", "beartype", "abc", "types", "typing")


def user_frames() -> Iterator[FrameType]:
    """The frames of the code that called us, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        ours = frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_USERS
        if not ours and not frame.f_code.co_filename.startswith("<@beartype"):
            yield frame
        frame = frame.f_back


def caller() -> str:
    """The file and line that called us."""
    frame = next(user_frames())
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
