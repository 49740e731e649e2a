"""Whether a field holds boxes or points, in which format, and on which image."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from typedata._audit.infer.consensus import Draft, is_rare
from typedata._audit.infer.dims import POINTS, image_axes
from typedata._check.rules.boxes import TO_CORNERS
from typedata._check.rules.canvas import NO_CANVAS, Canvas, lies_on
from typedata._check.rules.points import VISIBILITIES
from typedata._check.rules.rotated_boxes import convert_rotated
from typedata._schema.spec.dtypes import kind_of

BOXES = {"box", "boxes", "bbox", "bboxes"}
ROTATED = {"rotated", "oriented"}
ROTATED_BOXES = {"obb", "obbs", "rbox", "rboxes"}
MASKS = {"mask", "masks", "segmentation"}
FAULTY = 0.1
"""The greatest share of samples that a reading of the numbers may leave bad, and still stand."""

MOST_INVERTED = 1 / 3
"""The greatest share of samples with inverted corners for which a strict schema says xyxy.

Above that, they may well be large xywh boxes.
"""

Test = Callable[[np.ndarray, Canvas], Any]


class Image(NamedTuple):
    """The image that coordinates lie in: its dims, and its size in each sample."""

    within: str
    sizes: dict[int, Canvas]


def canvas_for(draft: Draft, drafts: list[Draft]) -> Image | None:
    """The image nearest to `draft` among the records, and one that is no mask before any other."""

    def distance(other: Draft) -> tuple[bool, bool]:
        return other.path[:-1] != draft.path[: len(other.path) - 1], bool(other.words & MASKS)

    for other in sorted(drafts, key=distance):
        if axes := image_axes(other):
            shapes = {at: each.shape for at, each in other.seen.items() if len(each.shape) == 3}
            sizes = {at: (shape[axes.height], shape[axes.width]) for at, shape in shapes.items()}
            return Image(f"{other.axes[axes.height]} {other.axes[axes.width]}", sizes)
    return None


def guess_coordinates(draft: Draft, drafts: list[Draft]) -> dict[str, Any] | None:
    last_axis = "".join(draft.own_axes[-1:])
    rows = {at: each.rows for at, each in draft.seen.items() if each.rows is not None}
    rows = {at: each for at, each in rows.items() if str(each.shape[1]) == last_axis}
    if not rows or kind_of(draft.options["type"]) not in ("integer", "float"):
        return None
    field = _CoordinateColumn(draft, rows, canvas_for(draft, drafts))
    if last_axis == "4" and draft.rank <= 2:
        return field.boxes()
    if last_axis == "5" and draft.rank <= 2:
        return field.rotated_boxes()
    if last_axis == "8" and draft.words & BOXES:
        return {"boxes": "xyxyxyxy", **field.place}
    if last_axis in ("2", "3") and draft.words & POINTS:
        return field.points(int(last_axis))
    return None


class _CoordinateColumn:
    """A field's rows of coordinates, against which each format is tried."""

    def __init__(self, draft: Draft, rows: dict[int, np.ndarray], image: Image | None) -> None:
        self.draft, self.rows = draft, rows
        self.canvases: dict[int, Canvas] = {}
        self.place: dict[str, Any] = {}
        """The options that say where the coordinates lie."""
        in_pixels = sum(map(_is_in_pixels, rows.values()))
        voters = sum(bool(each.any()) for each in rows.values())  # zeros mark what is not labelled
        is_float = kind_of(draft.options["type"]) == "float"
        if is_float and draft.tolerance.is_fault(in_pixels, voters):
            self.canvases, self.place = dict.fromkeys(rows, (1, 1)), {"normalized": True}
        elif image is not None:
            self.canvases, self.place = image.sizes, {"within": image.within}

    def share(self, is_bad: Test) -> float:
        """The share of the samples in which any row is bad."""
        marks = [
            np.any(is_bad(rows, self.canvases.get(position, NO_CANVAS)))
            for position, rows in self.rows.items()
        ]
        return float(np.mean(marks))

    def is_rare(self, is_bad: Test) -> bool:
        return is_rare(round(self.share(is_bad) * len(self.rows)), len(self.rows))

    def is_faulty_in_few(self, is_bad: Test, at_most: float = 0.5) -> bool:
        share = self.share(is_bad)
        return share <= FAULTY or self.draft.tolerance.overrules(share < at_most)

    def boxes(self) -> dict[str, Any] | None:
        looks_like_boxes = self.draft.rank == 2 and self.is_rare(_has_no_area("xyxy"))
        if not self.draft.words & BOXES and not looks_like_boxes:
            return None
        formats = ["xywh", "cxcywh", "xyxy"]  # on a tie, COCO's
        if "normalized" in self.place:
            formats = ["cxcywh", "xywh", "xyxy"]  # or YOLO's
        box_format = min(formats, key=lambda name: self.share(_misfits(name)))
        if self.is_rare(_is_inverted) or (
            not self.place and self.is_faulty_in_few(_is_inverted, MOST_INVERTED)
        ):
            box_format = "xyxy"
        if self.share(_has_no_area(box_format)) > 0.5:  # as where a box of zeros marks a token
            return None
        return {"boxes": box_format, **self.place}

    def rotated_boxes(self) -> dict[str, Any] | None:
        """The options for rotated boxes, if the field seems to hold them.

        A fifth number is mostly a score or a class: only its name or sign shows an angle.
        """
        words, angles = self.draft.words, np.concatenate([*self.rows.values()])[:, 4]
        turns_both_ways = not self.is_rare(lambda rows, _: (rows[:, 4] < -1) & (rows[:, 4] > -100))
        is_named = words & ROTATED_BOXES or (words & BOXES and words & ROTATED)
        if not is_named and not (words & BOXES and turns_both_ways):
            return None
        are_degrees = 2 * np.pi < abs(angles).max() <= 360
        if not are_degrees or self.share(lambda rows, _: rows[:, 2:4] <= 0) > FAULTY:
            return None
        formats = ["cxcywhr"]  # on a tie, the commoner
        if "within" in self.place:
            formats.append("xywhr")
        return {"boxes": min(formats, key=lambda name: self.share(_sticks_out(name))), **self.place}

    def points(self, width: int) -> dict[str, Any] | None:
        if width == 3 and not self.is_faulty_in_few(_has_no_visibility):
            return None  # the third is a depth or a score
        options = {"points": "xyv"[:width]}
        if self.is_faulty_in_few(_is_marked_outside):
            options |= self.place
        return options


def _is_in_pixels(rows: np.ndarray) -> bool:
    if rows.shape[1] == 5:  # the last is an angle
        rows = rows[:, :4]
    return bool(rows[:, :2].max() > 1 or rows.max() > 2)


def _sticks_out(box_format: str) -> Test:
    def test(boxes: np.ndarray, canvas: Canvas) -> np.ndarray:
        corners = convert_rotated(boxes, box_format, "xyxyxyxy")
        return ~lies_on(corners[:, ::2], corners[:, 1::2], canvas)

    return test


def _is_inverted(boxes: np.ndarray, _: Canvas) -> np.ndarray:
    """True where a box's corners are in the wrong order.

    A box without area is a common slip, and so says nothing against corners.
    """
    return boxes[:, 2:] < boxes[:, :2]


def _has_no_area(box_format: str) -> Test:
    def test(boxes: np.ndarray, _: Canvas) -> np.ndarray:
        x1, y1, x2, y2 = TO_CORNERS[box_format](*boxes.T)
        return (x2 <= x1) | (y2 <= y1)

    return test


def _misfits(box_format: str) -> Test:
    def test(boxes: np.ndarray, canvas: Canvas) -> np.ndarray:
        x1, y1, x2, y2 = TO_CORNERS[box_format](*boxes.T)
        inside = lies_on(x1, y1, canvas) & lies_on(x2, y2, canvas)
        return (x2 < x1) | (y2 < y1) | ~inside

    return test


def _has_no_visibility(points: np.ndarray, _: Canvas) -> np.ndarray:
    return ~np.isin(points[:, 2], VISIBILITIES)


def _is_marked_outside(points: np.ndarray, canvas: Canvas) -> np.ndarray:
    return points[:, 2:].all(1) & ~lies_on(points[:, 0], points[:, 1], canvas)
