"""The rule for `points`: keypoints, and the corners of polygons."""

import numpy as np

from typedata._check.convert.mismatch import Mismatch
from typedata._check.rules.canvas import (
    IN_PIXELS,
    SWAPPED,
    Canvas,
    OnCanvas,
    check_coordinates,
    coordinates,
    lies_on,
    spelled,
)
from typedata._check.rules.rule import DimSizes, Example, Outline
from typedata._schema.spec.models import FieldSpec, require
from typedata._schema.tensor_classes.torchvision import NOT_MARKED

VISIBILITIES = (0, 1, 2)
"""The values of `v`, as in COCO: not marked, marked but hidden, and visible."""
FLIP_MARGIN = 1
"""How far before 0 a point may lie, in pixels.

torchvision flips x to `width - 1 - x`, so a point in the last pixel lands up to 1 before 0.
"""
NO_SCORE = "v is 0 (not marked), 1 (hidden) or 2 (visible). A score needs a field of its own."


class Points(OnCanvas):
    """The rule that each point lies inside its image, unless its `v` is 0."""

    @classmethod
    def options_for(cls, spec: FieldSpec) -> tuple[str, ...]:
        if spec.kind == "tensor":
            return "points", "within", "normalized"
        return ()

    @classmethod
    def check_options(cls, spec: FieldSpec) -> None:
        if spec.points is None:
            return
        require(spec.boxes is None, "points", "a field holds boxes or points, not both")
        check_coordinates(spec, "points", len(spec.points))
        message = "points must be finite. With points='xyv', those whose v is 0 need not be"
        require(spec.finite or spec.points == "xyv", "finite", message)

    @classmethod
    def applies_to(cls, spec: FieldSpec) -> bool:
        return spec.points is not None

    def faults(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> np.ndarray:
        return self._faults(values, self.canvas(sizes))

    def explain(
        self, values: np.ndarray, dtype: str, sizes: DimSizes, where: str
    ) -> list[Mismatch]:
        canvas = self.canvas(sizes)
        faults = self._faults(values, canvas)[..., 0]
        if not faults.any():
            return []
        place = np.argwhere(faults)[0].tolist()
        point = values[*place]
        got = spelled(point)
        if place:
            got += f" at {place} ({faults.sum()} of {faults.size} points)"
        got += where
        if len(point) == 3 and point[2] not in VISIBILITIES:
            return [Mismatch("visibility", f"expected a v of 0, 1 or 2, got {got}", NO_SCORE)]
        if not np.isfinite(point).all():
            return [Mismatch("finite", f"expected finite points, got {got}", self._remedy())]
        message = f"expected points {self.inside(canvas)}, got {got}"
        return [Mismatch("point outside", message, self._hint(values, point, canvas))]

    def _hint(self, points: np.ndarray, point: np.ndarray, canvas: Canvas) -> str:
        if self.spec.normalized and point[:2].max() >= 2:
            return IN_PIXELS
        if not self._faults(points, canvas[::-1]).any():
            return f"{SWAPPED}\n{self._remedy()}"
        return self._remedy()

    def _remedy(self) -> str:
        if self.spec.points == "xyv":
            return "Set v to 0 for a point that is not marked, or that a crop left outside."
        return "Clamp the points, or declare points='xyv' and set v to 0 for such a point."

    def shape_example(self, example: Example) -> None:
        example.values = self.example_corners(example)[..., :2]
        if self.spec.points == "xyv":
            visibility = example.rng.choice(VISIBILITIES, (*example.shape[:-1], 1))
            example.values = np.concatenate([example.values, visibility], -1)

    def warnings(self, low: float, high: float) -> list[Mismatch]:
        if self.spec.points == "xyv":  # `high` may be a v
            return []
        return self.scale_warnings(high, "point", "tiny points")

    def outlines(self, values: np.ndarray, height: int, width: int) -> list[Outline]:
        points = values.reshape(-1, values.shape[-1]).astype(np.float64)
        points = points[np.isfinite(points).all(1) & points[:, 2:].all(1)]
        canvas, scale = self.canvas_of_picture(height, width)
        faults = self._faults(points, canvas).ravel().tolist()
        corners = np.tile(points[:, :2] * scale, 2)
        return list(map(Outline, map(tuple, corners.tolist()), faults))

    def _faults(self, points: np.ndarray, canvas: Canvas) -> np.ndarray:
        """True for each bad point, on a last axis of size 1."""
        x, y, *rest = coordinates(points)
        inside = lies_on(x, y, canvas, FLIP_MARGIN if self.axes and not self.spec.normalized else 0)
        if self.axes and self.spec.array_type != "KeyPoints":  # whose wrapper sees to this
            inside &= (x != NOT_MARKED) | (y != NOT_MARKED) | np.isinf(canvas[0])
        if not rest:
            return ~inside
        [v] = rest
        return ~((v == 0) | (inside & ((v == 1) | (v == 2))))
