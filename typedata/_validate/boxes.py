"""Box geometry. For a few dozen boxes, plain Python is some twenty times faster than torch."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from typedata._arrays import numbers
from typedata._spec.models import FieldSpec
from typedata._validate.mismatch import Mismatch

TOLERANCE = 1e-4
"""The share of a side by which rounding may push a box over the edge."""

# These take numbers or tensors.
TO_CORNERS: dict[str, Callable[..., tuple[Any, ...]]] = {
    "xyxy": lambda x1, y1, x2, y2: (x1, y1, x2, y2),
    "xywh": lambda x, y, w, h: (x, y, x + w, y + h),
    "cxcywh": lambda x, y, w, h: (x - w / 2, y - h / 2, x + w / 2, y + h / 2),
}
FROM_CORNERS: dict[str, Callable[..., tuple[Any, ...]]] = {
    "xyxy": TO_CORNERS["xyxy"],
    "xywh": lambda x1, y1, x2, y2: (x1, y1, x2 - x1, y2 - y1),
    "cxcywh": lambda x1, y1, x2, y2: ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1),
}


class BoxRule:
    """Each box has an area and lies inside its image. `size` is `(height, width)` or empty."""

    def __init__(self, spec: FieldSpec) -> None:
        self.spec = spec
        self.format = spec.boxes or "xyxy"

    def holds(self, value: Tensor | np.ndarray, size: Sequence[int]) -> bool:
        return not _faulty(_rows(value), self.format, self._frame(size))

    def _frame(self, size: Sequence[int]) -> Sequence[int]:
        return (1, 1) if self.spec.normalized else size

    def explain(self, value: Tensor | np.ndarray, size: Sequence[int]) -> list[Mismatch]:
        rows, frame = _rows(value), self._frame(size)
        faulty = _faulty(rows, self.format, frame)
        if not faulty:
            return []
        box = rows[faulty[0]]
        x1, y1, x2, y2 = TO_CORNERS[self.format](*box)
        got = f"[{', '.join(f'{n:.7g}' for n in box)}] in row {faulty[0]}"
        more = f" ({len(faulty)} of {len(rows)} boxes)"
        hint = "Mend the box, or declare repair=True to clip boxes and drop those without area."
        if x2 <= x1 or y2 <= y1:
            kind, message = "box area", f"boxes with a positive width and height, got {got}{more}"
        else:
            height, width = frame
            over = max(-x1, -y1, x2 - width, y2 - height)
            place = (
                "0..1" if self.spec.normalized else f"the image (height {height}, width {width})"
            )
            kind, message = "box outside", f"boxes inside {place}, got {got}, {over:.4g} over{more}"
        if self.spec.normalized and max(box) >= 2:
            hint = "This looks like pixels. Divide by the image's width and height."
        elif x1 != x2 and y1 != y2:
            for other in TO_CORNERS:
                if not _faulty(rows, other, frame):
                    hint = f"These boxes are valid as {other}. Convert, or declare boxes={other!r}."
                    break
            else:
                if frame and not _faulty(rows, self.format, frame[::-1]):
                    hint = f"They fit with height and width swapped: is it x before y?\n{hint}"
        return [Mismatch(kind, f"expected {self.format} {message}", hint)]

    def repair(
        self, value: Tensor | np.ndarray, size: Sequence[int]
    ) -> tuple[np.ndarray, list[int]]:
        """The boxes with the faulty ones clipped, and the rows that still have an area."""
        rows, frame = _rows(value), self._frame(size)
        for row in _faulty(rows, self.format, frame) if frame else ():
            corners = np.clip(TO_CORNERS[self.format](*rows[row]), 0, [*frame[::-1]] * 2)
            rows[row] = list(FROM_CORNERS[self.format](*corners))
        clipped = np.array(rows, numbers(value).dtype).reshape(-1, 4)
        lost = set(_faulty(clipped.tolist(), self.format, ()))
        return clipped, [row for row in range(len(rows)) if row not in lost]


def _rows(value: Tensor | np.ndarray) -> list[list[Any]]:
    rows: list[list[Any]] = (value if value.ndim == 2 else value.reshape(-1, 4)).tolist()
    return rows


def _faulty(rows: list[list[Any]], box_format: str, frame: Sequence[int]) -> list[int]:
    # Strict comparisons, so that NaN and inf fail too.
    left = top = -math.inf
    right = bottom = math.inf
    if frame:
        height, width = frame
        left, top = -TOLERANCE * width, -TOLERANCE * height
        right, bottom = width - left, height - top
    corners = rows if box_format == "xyxy" else [TO_CORNERS[box_format](*row) for row in rows]
    return [
        row
        for row, (x1, y1, x2, y2) in enumerate(corners)
        if not (left < x1 < x2 < right and top < y1 < y2 < bottom)
    ]
