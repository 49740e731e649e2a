"""The rule for `boxes` whose sides run along the axes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from typedata._check.convert.mismatch import Mismatch
from typedata._check.rules.canvas import (
    IN_PIXELS,
    NO_CANVAS,
    SWAPPED,
    TOLERANCE,
    Canvas,
    OnCanvas,
    check_coordinates,
    coordinates,
    spelled,
)
from typedata._check.rules.rule import DimSizes, Example, Outline, Repair, kinds_of
from typedata._schema.spec import dtypes
from typedata._schema.spec.layout import Field
from typedata._schema.spec.models import FieldSpec, require

MEND = "Mend the box, or declare repair=True to clip boxes and drop those without area."

# These take numbers, arrays or tensors.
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


class Boxes(OnCanvas):
    """The rule that each box has an area, and lies inside its image."""

    def __init__(self, field: Field) -> None:
        super().__init__(field)
        self.format: str = field.spec.boxes or ""

    @classmethod
    def options_for(cls, spec: FieldSpec) -> tuple[str, ...]:
        if spec.kind == "tensor":
            return "boxes", "within", "normalized", "repair"
        return ()

    @classmethod
    def check_options(cls, spec: FieldSpec) -> None:
        if spec.boxes is None:
            require(not spec.repair, "repair", "repair needs a box format, as boxes='xyxy'")
            for name in ("within", "normalized"):
                message = f"{name} needs a box format, as boxes='xyxy', or points='xy'"
                require(spec.points or not getattr(spec, name), name, message)
        if not cls.applies_to(spec):
            return
        check_coordinates(spec, "boxes", 4)
        require(spec.finite, "finite", "boxes must be finite")
        if spec.repair and spec.boxes == "cxcywh":
            message = "these boxes hold fractions: use a float dtype"
            require(kinds_of(spec) == {"float"}, "type", message)

    @classmethod
    def applies_to(cls, spec: FieldSpec) -> bool:
        return spec.boxes in TO_CORNERS

    def faults(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> np.ndarray:
        return _faults(values, self.format, self.canvas(sizes))

    def explain(
        self, values: np.ndarray, dtype: str, sizes: DimSizes, where: str
    ) -> list[Mismatch]:
        boxes, canvas = values.reshape(-1, 4), self.canvas(sizes)
        faulty = np.flatnonzero(_faults(boxes, self.format, canvas))
        if not len(faulty):
            return []
        box = boxes[faulty[0]].tolist()
        x1, y1, x2, y2 = TO_CORNERS[self.format](*box)
        got = spelled(boxes[faulty[0]])
        if values.ndim > 1:
            got += f" in row {faulty[0]}"
        if x2 <= x1 or y2 <= y1:
            kind, wanted = "box area", "with a positive width and height"
        else:
            height, width = canvas
            kind, wanted = "box outside", self.inside(canvas)
            got += f", {max(-x1, -y1, x2 - width, y2 - height):.4g} over"
        if values.ndim > 1:
            got += f" ({len(faulty)} of {len(boxes)} boxes)"
        message = f"expected {self.format} boxes {wanted}, got {got}{where}"
        return [Mismatch(kind, message, self._hint(boxes, box, canvas))]

    def _hint(self, boxes: np.ndarray, box: list[float], canvas: Canvas) -> str:
        if self.spec.normalized and max(box) >= 2:
            return IN_PIXELS
        x1, y1, x2, y2 = TO_CORNERS[self.format](*box)
        if x1 == x2 or y1 == y2:
            return MEND
        if other := _valid_format(boxes, canvas):
            return f"These boxes are valid as {other}. Convert, or declare boxes={other!r}."
        if not _faults(boxes, self.format, canvas[::-1]).any():
            return f"{SWAPPED}\n{MEND}"
        return MEND

    def repair(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> Repair | None:
        """Clip the faulty boxes, and keep those that still have an area."""
        if not self.spec.repair:
            return None
        height, width = canvas = self.canvas(sizes)
        faulty = np.flatnonzero(_faults(values, self.format, canvas))
        if not len(faulty):
            return None
        clipped = values.copy()
        if canvas != NO_CANVAS:
            corners = TO_CORNERS[self.format](*values[faulty].astype(np.float64).T)
            inside = np.clip(np.stack(corners, 1), 0, [width, height] * 2)
            clipped[faulty] = np.stack(FROM_CORNERS[self.format](*inside.T), 1)
        kept = np.flatnonzero(~_faults(clipped, self.format, NO_CANVAS)).tolist()
        x1, y1, x2, y2 = TO_CORNERS[self.format](*values[faulty[0]].tolist())
        if x1 == x2 or y1 == y2:  # a slip of the mouse, and no sign of another format
            return Repair(clipped, kept)
        return Repair(clipped, kept, _valid_format(values, canvas))

    def shape_example(self, example: Example) -> None:
        step = 1
        if self.format == "cxcywh" and self.spec.dtypes[0] not in dtypes.FLOATS:
            step = 2
        corners = self.example_corners(example, step)
        example.values = np.stack(FROM_CORNERS[self.format](*np.moveaxis(corners, -1, 0)), -1)

    def warnings(self, low: float, high: float) -> list[Mismatch]:
        return self.scale_warnings(high, "box", "tiny boxes")

    def outlines(self, values: np.ndarray, height: int, width: int) -> list[Outline]:
        boxes = values.reshape(-1, 4).astype(np.float64)
        boxes = boxes[np.isfinite(boxes).all(1)]
        canvas, scale = self.canvas_of_picture(height, width)
        corners = np.stack(TO_CORNERS[self.format](*boxes.T), 1) * (scale * 2)
        faults = _faults(boxes, self.format, canvas).ravel().tolist()
        return list(map(Outline, map(tuple, corners.tolist()), faults))


def _valid_format(boxes: np.ndarray, canvas: Canvas) -> str:
    """The first format in which all the boxes are valid, or "" if there is none."""
    return next((name for name in TO_CORNERS if not _faults(boxes, name, canvas).any()), "")


def _faults(boxes: np.ndarray, box_format: str, canvas: Canvas) -> np.ndarray:
    """True for each bad box, on a last axis of size 1."""
    height, width = canvas
    with np.errstate(all="ignore"):
        x1, y1, x2, y2 = TO_CORNERS[box_format](*coordinates(boxes))
        left, top = -TOLERANCE * width, -TOLERANCE * height
        # Strict comparisons, so that NaN and inf fail too.
        across = (left < x1) & (x1 < x2) & (x2 < width - left)
        down = (top < y1) & (y1 < y2) & (y2 < height - top)
    return ~(across & down)
