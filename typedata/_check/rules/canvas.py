"""What boxes and points share: they lie `within` an image, or are `normalized`."""

from typing import Any

import numpy as np

from typedata._check.convert.mismatch import Mismatch
from typedata._check.rules.rule import (
    DimSizes,
    Example,
    Rule,
    kinds_of,
    require_fixed_start,
    size_of,
)
from typedata._schema.errors import UnresolvedError
from typedata._schema.spec.layout import Field, Layout
from typedata._schema.spec.models import FieldSpec, require
from typedata._schema.spec.shapes import parse_shape

TOLERANCE = 1e-4
"""The share of a side by which rounding may push a coordinate over the edge."""
EXAMPLE_SIDE = 64
IN_PIXELS = "This looks like pixels. Divide by the image's width and height."
SWAPPED = "They fit with height and width swapped: is it x before y?"

Canvas = tuple[Any, Any]
"""The height and the width, as numbers or arrays. They are infinite where there is no image."""
NO_CANVAS = (np.inf, np.inf)


class OnCanvas(Rule):
    """A rule for fields whose last axis holds the coordinates of one box or point."""

    def __init__(self, field: Field) -> None:
        super().__init__(field)
        self.axes = field.within
        self.image_is_optional = any(axis.dim and axis.dim.may_be_absent for axis in self.axes)

    def check_layout(self, layout: Layout) -> None:
        for axis in self.axes:
            require_fixed_start(axis, "within")
            require(
                axis.ragged is None or not axis.ragged.moves_starts,
                "within",
                f"{axis.text} is packed or left-padded, which moves an image from its coordinates",
            )
        if self.spec.repair:
            self._check_rows_can_go(layout)

    def _check_rows_can_go(self, layout: Layout) -> None:
        holder = self.field
        message = "repair drops rows, so it needs a shape like 'n 4', or a list of records"
        if len(holder.axes) == 1:  # one box: the record that has it goes
            if holder.parent.in_list is None:
                raise UnresolvedError(message, "repair")
            holder = holder.parent.in_list
        require(len(self.field.axes) <= 2 and not holder.spec.views, "repair", message)
        rows = holder.axes[0]
        message = f"repair drops boxes, so {rows.text!r} must be a ragged dim"
        if rows.dim is not None and rows.ragged is None:
            raise UnresolvedError(message, "repair")
        require(rows.dim, "repair", message)
        is_shared = any(rows.dim in s.shared and holder in s.fields for s in layout.scopes)
        message = f"one item of a list cannot drop rows of {rows.text}, which the others share"
        require(not is_shared, "repair", message)
        for other in layout.all_fields:
            indexes = any(target.dim is rows.dim for target in other.index_into)
            derives = any(rows.dim in axis.dims and axis.dim is None for axis in other.axes)
            message = f"repair drops rows of {rows.text}, and {other.name} could not follow"
            require(not (indexes or derives), "repair", message)

    def canvas(self, sizes: DimSizes) -> Canvas:
        if self.spec.normalized:
            return 1, 1
        if not self.axes:
            return NO_CANVAS
        height, width = (size_of(axis, sizes) for axis in self.axes)
        if not self.image_is_optional:
            return height, width
        absent = (height == 0) | (width == 0)
        return np.where(absent, np.inf, height)[()], np.where(absent, np.inf, width)[()]

    def canvas_of_picture(self, height: int, width: int) -> tuple[Canvas, list[int]]:
        """The canvas for a picture of this size, and what turns x and y into its pixels."""
        if self.spec.normalized:
            return (1, 1), [width, height]
        if self.axes:
            return (height, width), [1, 1]
        return NO_CANVAS, [1, 1]

    def inside(self, canvas: Canvas) -> str:
        """Where coordinates are due, in words."""
        if self.spec.normalized:
            return "inside 0..1"
        height, width = canvas
        return f"inside the image (height {height:.0f}, width {width:.0f})"

    def example_corners(self, example: Example, step: int = 1) -> np.ndarray:
        """xyxy boxes on a coarse grid, which are exact in every dtype and format."""
        sides = [EXAMPLE_SIDE, EXAMPLE_SIDE]
        if self.axes and not self.spec.normalized:
            sides = [int(size_of(axis, example.sizes)) for axis in reversed(self.axes)]
        grid_size = np.maximum(np.minimum(sides, EXAMPLE_SIDE) // step, 1)
        starts = example.rng.integers(0, grid_size, (*example.shape[:-1], 2))
        ends = example.rng.integers(starts + 1, grid_size + 1)
        corners = np.concatenate([starts, ends], -1) * float(step)
        if self.spec.normalized:
            corners /= EXAMPLE_SIDE
        return corners

    def scale_warnings(self, high: float, noun: str, kind: str) -> list[Mismatch]:
        if self.spec.normalized or high > 1:
            return []
        message = f"declared in pixels, but no coordinate of any {noun} is above {high:.4g}"
        hint = "They look normalized. Declare normalized=True, or multiply by the image's size."
        return [Mismatch(kind, message, hint)]


def check_coordinates(spec: FieldSpec, option: str, count: int) -> None:
    """Raise a `DeclarationError` unless the last axis can hold `count` coordinates."""
    axes, kinds = parse_shape(spec.shape or ""), kinds_of(spec)
    message = f"{option} need a last axis of {count}, as in 'n {count}'"
    require(axes and axes[-1].formula == count, option, message)
    require(kinds <= {"integer", "float"}, option, f"{option} cannot be {spec.type}")
    if spec.within is not None:
        message = "within names the height and the width, as in 'h w'"
        require(len(spec.within.split()) == 2, "within", message)
    if spec.normalized:
        require(kinds == {"float"}, "type", f"these {option} hold fractions: use a float dtype")


def coordinates(values: np.ndarray) -> list[np.ndarray]:
    """Each entry of the last axis, in float64 and on a last axis of size 1."""
    exact = values.astype(np.float64)
    return [exact[..., k : k + 1] for k in range(values.shape[-1])]


def lies_on(x: np.ndarray, y: np.ndarray, canvas: Canvas, margin: float = 0) -> np.ndarray:
    """`margin` is how far before 0 a coordinate may lie."""
    height, width = canvas
    left, top = -TOLERANCE * width, -TOLERANCE * height
    # Strict comparisons, so that NaN and inf fail too.
    return (left - margin < x) & (x < width - left) & (top - margin < y) & (y < height - top)


def spelled(row: np.ndarray) -> str:
    return f"[{', '.join(f'{number:.7g}' for number in row.tolist())}]"
