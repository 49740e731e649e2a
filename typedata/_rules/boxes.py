"""`boxes`, with `within`, `normalized` and `repair`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from typedata._convert.mismatch import Mismatch
from typedata._errors import UnresolvedError
from typedata._placement import placement_of
from typedata._rules.rule import (
    DimSizes,
    Example,
    Outline,
    Repair,
    Rule,
    kinds_of,
    require_fixed_start,
    size_of,
)
from typedata._spec import dtypes
from typedata._spec.layout import Field, Layout
from typedata._spec.models import FieldSpec
from typedata._spec.options import require
from typedata._spec.shapes import parse_shape

TOLERANCE = 1e-4
"""The share of a side by which rounding may push a box over the edge."""
EXAMPLE_SIDE = 64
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

Canvas = tuple[Any, Any]
"""The height and the width, as numbers or arrays. They are infinite where there is no image."""
NO_CANVAS = (np.inf, np.inf)


class Boxes(Rule):
    """Each box has an area, and lies inside its image."""

    def __init__(self, field: Field) -> None:
        super().__init__(field)
        self.format: str = field.spec.boxes or ""
        self.axes = field.within
        self.image_is_optional = any(axis.dim and axis.dim.may_be_absent for axis in self.axes)

    @classmethod
    def options_for(cls, spec: FieldSpec) -> tuple[str, ...]:
        if spec.kind == "tensor":
            return "boxes", "within", "normalized", "repair"
        return ()

    @classmethod
    def check_options(cls, spec: FieldSpec) -> None:
        if spec.boxes is None:
            for name in ("within", "normalized", "repair"):
                message = f"{name} needs a box format, as boxes='xyxy'"
                require(not getattr(spec, name), name, message)
            return
        axes, kinds = parse_shape(spec.shape or ""), kinds_of(spec)
        ends_in_four = axes and axes[-1].formula == 4
        require(ends_in_four, "boxes", "boxes need a last axis of 4, as in 'n 4'")
        require(kinds <= {"integer", "float"}, "boxes", f"boxes cannot be {spec.type}")
        require(spec.finite, "finite", "boxes must be finite")
        if spec.within is not None:
            message = "within names the height and the width, as in 'h w'"
            require(len(spec.within.split()) == 2, "within", message)
        if spec.normalized or (spec.repair and spec.boxes == "cxcywh"):
            require(kinds == {"float"}, "type", "these boxes hold fractions: use a float dtype")
        if spec.repair:
            require(len(axes) == 2, "repair", "repair drops rows, so it needs a shape like 'n 4'")

    @classmethod
    def applies_to(cls, spec: FieldSpec) -> bool:
        return spec.boxes is not None

    def check_layout(self, layout: Layout) -> None:
        for axis in self.axes:
            require_fixed_start(axis, "within")
            require(
                not placement_of([axis.ragged]).moves_starts,
                "within",
                f"{axis.text} is packed or left-padded, which moves an image from its boxes",
            )
        if self.spec.repair:
            self._check_rows_can_go(layout)

    def _check_rows_can_go(self, layout: Layout) -> None:
        rows = self.field.axes[0]
        message = f"repair drops boxes, so {rows.text!r} must be a ragged dim"
        if rows.dim is not None and rows.ragged is None:
            raise UnresolvedError(message, "repair")
        require(rows.dim, "repair", message)
        for other in layout.fields:
            indexes = other.index_into is not None and other.index_into.dim is rows.dim
            derives = any(rows.dim in axis.dims and axis.dim is None for axis in other.axes)
            message = f"repair drops rows of {rows.text}, and {other.name} could not follow"
            require(not (indexes or derives), "repair", message)

    def _canvas(self, sizes: DimSizes) -> Canvas:
        if self.spec.normalized:
            return 1, 1
        if not self.axes:
            return NO_CANVAS
        height, width = (size_of(axis, sizes) for axis in self.axes)
        if not self.image_is_optional:
            return height, width
        absent = (height == 0) | (width == 0)
        return np.where(absent, np.inf, height)[()], np.where(absent, np.inf, width)[()]

    def faults(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> np.ndarray:
        return _faults(values, self.format, self._canvas(sizes))

    def explain(
        self, values: np.ndarray, dtype: str, sizes: DimSizes, where: str
    ) -> list[Mismatch]:
        boxes, canvas = values.reshape(-1, 4), self._canvas(sizes)
        faulty = np.flatnonzero(_faults(boxes, self.format, canvas))
        if not len(faulty):
            return []
        box = boxes[faulty[0]].tolist()
        x1, y1, x2, y2 = TO_CORNERS[self.format](*box)
        got = f"[{', '.join(f'{n:.7g}' for n in box)}] in row {faulty[0]}"
        if x2 <= x1 or y2 <= y1:
            kind, wanted = "box area", "with a positive width and height"
        else:
            height, width = canvas
            kind, wanted = (
                "box outside",
                f"inside the image (height {height:.0f}, width {width:.0f})",
            )
            if self.spec.normalized:
                wanted = "inside 0..1"
            got += f", {max(-x1, -y1, x2 - width, y2 - height):.4g} over"
        got += f" ({len(faulty)} of {len(boxes)} boxes){where}"
        message = f"expected {self.format} boxes {wanted}, got {got}"
        return [Mismatch(kind, message, self._hint(boxes, box, canvas))]

    def _hint(self, boxes: np.ndarray, box: list[float], canvas: Canvas) -> str:
        if self.spec.normalized and max(box) >= 2:
            return "This looks like pixels. Divide by the image's width and height."
        x1, y1, x2, y2 = TO_CORNERS[self.format](*box)
        if x1 == x2 or y1 == y2:
            return MEND
        for other in TO_CORNERS:
            if not _faults(boxes, other, canvas).any():
                return f"These boxes are valid as {other}. Convert, or declare boxes={other!r}."
        if not _faults(boxes, self.format, canvas[::-1]).any():
            return f"They fit with height and width swapped: is it x before y?\n{MEND}"
        return MEND

    def repair(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> Repair | None:
        """Clip the faulty boxes, and keep those that still have an area."""
        if not self.spec.repair:
            return None
        height, width = canvas = self._canvas(sizes)
        faulty = np.flatnonzero(_faults(values, self.format, canvas))
        if not len(faulty):
            return None
        clipped = values.copy()
        if canvas != NO_CANVAS:
            corners = TO_CORNERS[self.format](*values[faulty].astype(np.float64).T)
            inside = np.clip(np.stack(corners, 1), 0, [width, height] * 2)
            clipped[faulty] = np.stack(FROM_CORNERS[self.format](*inside.T), 1)
        return Repair(clipped, np.flatnonzero(~_faults(clipped, self.format, NO_CANVAS)).tolist())

    def shape_example(self, example: Example) -> None:
        """Corners on a coarse grid, which are exact in every dtype and format."""
        step = 1
        if self.format == "cxcywh" and self.spec.dtypes[0] not in dtypes.FLOATS:
            step = 2
        sides = [EXAMPLE_SIDE, EXAMPLE_SIDE]
        if self.axes and not self.spec.normalized:
            sides = [int(size_of(axis, example.sizes)) for axis in reversed(self.axes)]
        cells = np.maximum(np.minimum(sides, EXAMPLE_SIDE) // step, 1)
        starts = example.rng.integers(0, cells, (*example.shape[:-1], 2))
        ends = example.rng.integers(starts + 1, cells + 1)
        corners = np.concatenate([starts, ends], -1) * float(step)
        if self.spec.normalized:
            corners /= EXAMPLE_SIDE
        example.values = np.stack(FROM_CORNERS[self.format](*np.moveaxis(corners, -1, 0)), -1)

    def doubts(self, low: float, high: float) -> list[Mismatch]:
        if self.spec.normalized or high > 1:
            return []
        message = f"declared in pixels, but no coordinate of any box is above {high:.4g}"
        hint = "They look normalized. Declare normalized=True, or multiply by the image's size."
        return [Mismatch("tiny boxes", message, hint)]

    def outlines(self, values: np.ndarray, height: int, width: int) -> list[Outline]:
        boxes = values.reshape(-1, 4).astype(np.float64)
        boxes = boxes[np.isfinite(boxes).all(1)]
        corners = np.stack(TO_CORNERS[self.format](*boxes.T), 1)
        canvas: Canvas = NO_CANVAS
        if self.spec.normalized:
            canvas = 1, 1
            corners *= [width, height] * 2
        elif self.axes:
            canvas = height, width
        faults = _faults(boxes, self.format, canvas).ravel().tolist()
        return list(map(Outline, map(tuple, corners.tolist()), faults))


def _faults(boxes: np.ndarray, box_format: str, canvas: Canvas) -> np.ndarray:
    """One entry for each box, on a last axis of size 1."""
    height, width = canvas
    exact = boxes.astype(np.float64)
    with np.errstate(all="ignore"):
        x1, y1, x2, y2 = TO_CORNERS[box_format](*(exact[..., k : k + 1] for k in range(4)))
        left, top = -TOLERANCE * width, -TOLERANCE * height
        # Strict comparisons, so that NaN and inf fail too.
        across = (left < x1) & (x1 < x2) & (x2 < width - left)
        down = (top < y1) & (y1 < y2) & (y2 < height - top)
    return ~(across & down)
