"""A value that is refused, and how values are described in messages."""

from typing import Any

import numpy as np
from torch import Tensor

from typedata._errors import Problem, brief


class Mismatch(Exception):
    """A `Problem` that does not know its field yet."""

    def __init__(self, kind: str, message: str, hint: str = "") -> None:
        super().__init__(kind, message, hint)

    def of(self, field: str | None) -> Problem:
        return Problem(field, *self.args)


def describe(value: Any) -> str:
    if value is None:
        return "None"
    if isinstance(value, Tensor | np.ndarray):
        dtype = str(value.dtype).removeprefix("torch.")
        if value.ndim == 0:
            return f"a 0-d {dtype} {'tensor' if isinstance(value, Tensor) else 'array'}"
        return f"{dtype}[{' '.join(map(str, value.shape))}]"
    if hasattr(value, "getbands"):
        return f"a PIL image in mode {value.mode}"
    kind, text = type(value).__name__, brief(value)
    return text if text.startswith(f"{kind}(") else f"{kind} {text}"


def first_position(array: np.ndarray, faults: np.ndarray) -> tuple[str, str]:
    """The first faulty value, and words such as `" at [2, 0]"` for where it is."""
    position = [int(i) for i in np.unravel_index(faults.argmax(), faults.shape)]
    value = str(array[tuple(position)]).replace("nan", "NaN")
    return value, f" at {position}" if position else ""
