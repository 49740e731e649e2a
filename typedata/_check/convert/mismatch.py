"""A value that is refused, and how values are described in messages."""

from contextlib import suppress
from operator import attrgetter
from os import PathLike

import numpy as np
from torch import Tensor

from typedata._schema.errors import Problem, UnreadableFileError, describe_exception, quote_frames
from typedata._schema.text import brief


class Mismatch(Exception):
    """A `Problem` that does not know its field yet."""

    def __init__(self, kind: str, message: str, hint: str = "", key: str | None = None) -> None:
        """Make a mismatch. `key` is the field at fault, where a record is refused for one value."""
        super().__init__(kind, message, hint)
        self.kind, self.message, self.hint, self.key = kind, message, hint, key

    def of(self, field: str | None) -> Problem:
        name = ".".join(filter(None, [field, self.key])) or None
        return Problem(name, self.kind, self.message, self.hint)


def unreadable(value: object, error: BaseException, key: str | None = None) -> Mismatch:
    """The mismatch for a lazy value that raised `error`, such as an image decoded only now."""
    if isinstance(error, UnreadableFileError):
        raise error
    message, hint = describe_exception(error), quote_frames(error)
    if file := file_of(value):
        message += f" (in {file})"
    mismatch = Mismatch(type(error).__name__, message, hint, key)
    mismatch.__cause__ = error
    return mismatch


def file_of(value: object) -> str | None:
    """The file behind a lazy value, as Pillow, h5py, numpy's archives and nibabel name theirs."""
    for path in ("filename", "file.filename", "zip.filename", "file_like"):
        with suppress(Exception):  # it may be closed
            if (file := attrgetter(path)(value)) and isinstance(file, str | PathLike):
                return str(file)
    return None


def describe(value: object) -> str:
    if value is None:
        return "None"
    if isinstance(value, Tensor | np.ndarray):
        dtype = str(value.dtype).removeprefix("torch.")
        if value.ndim == 0:
            return f"a 0-d {dtype} {'tensor' if isinstance(value, Tensor) else 'array'}"
        return f"{dtype}[{' '.join(map(str, value.shape))}]"
    if hasattr(value, "getbands") and hasattr(value, "mode"):
        return f"a PIL image in mode {value.mode}"
    kind, text = type(value).__name__, brief(value)
    if text.startswith(f"{kind}("):
        return text
    return f"{kind} {text}"


def first_fault(array: np.ndarray, faults: np.ndarray) -> str:
    """The first faulty value and where it is, such as `"NaN at [2, 0]"`."""
    position = [int(i) for i in np.unravel_index(faults.argmax(), faults.shape)]
    value = str(array[tuple(position)]).replace("nan", "NaN")
    if not position:
        return value
    return f"{value} at {position}"
