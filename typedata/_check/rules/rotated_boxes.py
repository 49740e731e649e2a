"""The rule for `boxes` with an angle, in degrees, that turns them anticlockwise on the screen."""

from typing import Any

import numpy as np
import torch

from typedata._check.arrays import A
from typedata._check.convert.mismatch import Mismatch
from typedata._check.rules.canvas import (
    IN_PIXELS,
    Canvas,
    OnCanvas,
    check_coordinates,
    coordinates,
    lies_on,
    spelled,
)
from typedata._check.rules.rule import DimSizes, Example, Outline, Repair, kinds_of
from typedata._schema.spec.layout import Field
from typedata._schema.spec.models import FieldSpec, require

ROTATED = {"xywhr": 5, "cxcywhr": 5, "xyxyxyxy": 8}
"""The formats, each with the size of its last axis."""
MEND = "Mend the box, or declare repair=True to drop such boxes."


class RotatedBoxes(OnCanvas):
    """The rule that each box has an area, and its centre in the image. A corner may stick out."""

    def __init__(self, field: Field) -> None:
        super().__init__(field)
        self.format: str = field.spec.boxes or ""

    @classmethod
    def options_for(cls, spec: FieldSpec) -> tuple[str, ...]:
        if cls.applies_to(spec) and spec.kind == "tensor":
            return "boxes", "within", "normalized", "repair"
        return ()

    @classmethod
    def check_options(cls, spec: FieldSpec) -> None:
        if spec.boxes not in ROTATED:
            return
        check_coordinates(spec, "boxes", ROTATED[spec.boxes])
        require(spec.finite, "finite", "boxes must be finite")
        require(
            not (spec.normalized and spec.boxes == "xywhr"),
            "normalized",
            "the centre of an xywhr box cannot be found without pixels. Use cxcywhr or xyxyxyxy",
        )

    @classmethod
    def applies_to(cls, spec: FieldSpec) -> bool:
        return spec.boxes in ROTATED

    def faults(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> np.ndarray:
        return _faults(values, self.format, self.canvas(sizes))

    def explain(
        self, values: np.ndarray, dtype: str, sizes: DimSizes, where: str
    ) -> list[Mismatch]:
        boxes, canvas = values.reshape(-1, values.shape[-1]), self.canvas(sizes)
        faulty = np.flatnonzero(_faults(boxes, self.format, canvas))
        if not len(faulty):
            return []
        box = boxes[faulty[0]]
        got = spelled(box)
        if values.ndim > 1:
            got += f" in row {faulty[0]} ({len(faulty)} of {len(boxes)} boxes)"
        x, y, has_area = _centre_and_area(box, self.format)
        if not has_area:
            message = f"expected {self.format} boxes with an area, got {got}{where}"
            return [Mismatch("box area", message, MEND)]
        centre = np.concatenate([x, y])
        wanted = f"{self.format} boxes with their centre {self.inside(canvas)}"
        message = f"expected {wanted}, got {got}{where}, with its centre at {spelled(centre)}"
        if self.spec.normalized and centre.max() >= 2:
            return [Mismatch("box outside", message, IN_PIXELS)]
        return [Mismatch("box outside", message, MEND)]

    def repair(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> Repair | None:
        """Drop the faulty boxes. A clipped one would be no rectangle."""
        faults = self.faults(values, dtype, sizes)
        if not self.spec.repair or not faults.any():
            return None
        return Repair(values, np.flatnonzero(~faults).tolist())

    def shape_example(self, example: Example) -> None:
        step = 1 if kinds_of(self.spec) == {"float"} else 2
        x1, y1, x2, y2 = np.moveaxis(self.example_corners(example, step), -1, 0)
        angle = example.rng.integers(0, 90, x1.shape)
        entries = {
            "xywhr": (x1, y1, x2 - x1, y2 - y1, angle * 0),  # a turn could take its centre out
            "cxcywhr": ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, angle),
            "xyxyxyxy": (x1, y1, x2, y1, x2, y2, x1, y2),
        }
        example.values = np.stack(entries[self.format], -1)

    def warnings(self, low: float, high: float) -> list[Mismatch]:
        return self.scale_warnings(high, "box", "tiny boxes")

    def outlines(self, values: np.ndarray, height: int, width: int) -> list[Outline]:
        boxes = values.reshape(-1, values.shape[-1]).astype(np.float64)
        boxes = boxes[np.isfinite(boxes).all(1)]
        canvas, scale = self.canvas_of_picture(height, width)
        faults = _faults(boxes, self.format, canvas).ravel().tolist()
        corners = convert_rotated(boxes * scales(self.format, *scale), self.format, "xyxyxyxy")
        return list(map(Outline, map(tuple, corners.tolist()), faults))


def scales(box_format: str, width: int, height: int) -> list[int]:
    """What each entry of a normalized box is multiplied by, to give pixels."""
    if box_format == "xyxyxyxy":
        return [width, height] * 4
    return [width, height, width, height, 1]


def convert_rotated(boxes: A, source: str, target: str) -> A:
    """Rotated boxes of floats, converted from one of the three formats to another."""
    if source == target:
        return boxes
    library: Any = np if isinstance(boxes, np.ndarray) else torch
    entries = library.moveaxis(boxes, -1, 0)
    if source == "xyxyxyxy":
        x, y, x2, y2, x3, y3, _, _ = entries
        w, h = library.hypot(x2 - x, y2 - y), library.hypot(x3 - x2, y3 - y2)
        angle = library.rad2deg(library.arctan2(y - y2, x2 - x))
    else:
        x, y, w, h, angle = entries
    cos, sin = library.cos(library.deg2rad(angle)), library.sin(library.deg2rad(angle))
    # From the first corner to the one opposite.
    dx, dy = w * cos + h * sin, h * cos - w * sin
    if source == "cxcywhr":
        x, y = x - dx / 2, y - dy / 2
    if target == "xywhr":
        return library.stack([x, y, w, h, angle], -1)
    if target == "cxcywhr":
        return library.stack([x + dx / 2, y + dy / 2, w, h, angle], -1)
    corners = [x, y, x + w * cos, y - w * sin, x + dx, y + dy, x + h * sin, y + h * cos]
    return library.stack(corners, -1)


def _centre_and_area(boxes: np.ndarray, box_format: str) -> tuple[np.ndarray, ...]:
    """The centre's x and y, and whether there is an area, each on a last axis of size 1."""
    with np.errstate(all="ignore"):
        if box_format == "xyxyxyxy":
            x1, y1, x2, y2, x3, y3, x4, y4 = coordinates(boxes)
            twice_area = (x3 - x1) * (y4 - y2) - (x4 - x2) * (y3 - y1)
            return (x1 + x2 + x3 + x4) / 4, (y1 + y2 + y3 + y4) / 4, abs(twice_area) > 0
        centred = convert_rotated(boxes.astype(np.float64), box_format, "cxcywhr")
        x, y, w, h, _ = coordinates(centred)
        return x, y, (w > 0) & (h > 0)


def _faults(boxes: np.ndarray, box_format: str, canvas: Canvas) -> np.ndarray:
    x, y, has_area = _centre_and_area(boxes, box_format)
    return ~(has_area & lies_on(x, y, canvas))
