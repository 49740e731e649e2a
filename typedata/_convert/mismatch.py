"""A value that is refused, and how values are described in messages."""

import numpy as np
from torch import Tensor

from typedata._errors import Problem
from typedata._text import brief


class Mismatch(Exception):
    """A `Problem` that does not know its field yet."""

    def __init__(self, kind: str, message: str, hint: str = "") -> None:
        super().__init__(kind, message, hint)
        self.kind, self.message, self.hint = kind, message, hint

    def of(self, field: str | None) -> Problem:
        return Problem(field, self.kind, self.message, self.hint)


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
