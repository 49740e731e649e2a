"""Tensors of other libraries' classes: those that a field declares, and those that samples give."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from typedata._check.arrays import flatten, numbers
from typedata._check.convert.mismatch import Mismatch
from typedata._schema.spec.layout import Dim, Field
from typedata._schema.tensor_classes import ARRAY_TYPES, torchvision
from typedata._schema.tensor_classes.array_type import Canvas
from typedata._schema.tensor_classes.subclasses import is_subclassed

OTHER_CANVAS = (
    "canvas_size is (height, width). If that is so, a transform changed the image and left this "
    "field behind, or the annotations were made for another size."
)


class ClassWrapper:
    """Gives one field's converted values their class, and holds them to their image's size."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self.array_type = ARRAY_TYPES.get(field.spec.array_type or "")
        self.dims = [axis.dim for axis in field.within if axis.dim is not None]
        """The keys that `sizes` must have."""

    def check_class(self, value: Tensor) -> None:
        """Raise a `Mismatch` for a tensor of another subclass than the declared one.

        Only a plain tensor is wrapped: a `Mask` that became an `Image` would be blurred.
        """
        if self.array_type is None or isinstance(value, self.array_type.cls):
            return
        name = self.array_type.name
        message = f"expected {name} or a plain tensor, got {type(value).__name__}"
        hint = f"Make it with {name}(...), or declare the class that it has."
        raise Mismatch("type", message, hint)

    def canvas(self, sizes: Mapping[Dim, Any]) -> Canvas | None:
        """The image's height and width. `None` without `within`, or where the image is absent."""
        sides = [sizes.get(axis.dim) if axis.dim else axis.size for axis in self.field.within]
        if not sides or not sides[0] or not sides[1]:
            return None
        return sides[0], sides[1]

    def check_canvas(self, value: Any, sizes: Mapping[Dim, Any]) -> None:
        canvas = self.canvas(sizes)
        for piece in flatten(value, self.field.depth):
            own = torchvision.canvas_of(piece)
            if canvas and own and own != canvas:
                message = f"expected the image's canvas_size, {canvas}, got {own}"
                raise Mismatch("canvas", message, OTHER_CANVAS)
            if not (canvas or own) and self.array_type and self.array_type.needs_canvas:
                name = self.array_type.name
                message = f"expected {name}, got plain numbers and no image to give their canvas"
                raise Mismatch("canvas", message, f"Give {name} with a canvas_size, or None.")
            if canvas and not own and self.field.spec.array_type == "KeyPoints":
                _refuse_unmarked(piece)

    def wrap(self, value: Any, sizes: Mapping[Dim, Any]) -> Any:
        """Give a value that has passed `check_canvas` its class, and its image's present size.

        The image may have been truncated since.
        """
        if isinstance(value, list):
            return [self.wrap(piece, sizes) for piece in value]
        canvas = self.canvas(sizes)
        if is_subclassed(value):
            if canvas and torchvision.canvas_of(value) not in (None, canvas):
                return torchvision.on_canvas(value, canvas)
        elif self.array_type is not None:
            return self.array_type.wrap(value, self.field.spec, canvas)
        return value

    def wrap_all(
        self, values: Sequence[Any], positions: Sequence[int], sizes: Mapping[Dim, Any]
    ) -> list[Any]:
        pairs = zip(values, positions, strict=True)
        return [self.wrap(value, self.sizes_at(sizes, position)) for value, position in pairs]

    def sizes_at(self, sizes: Mapping[Dim, Any], position: int) -> dict[Dim, Any]:
        """One sample's sizes, from those of many."""
        return {dim: sizes[dim][position] for dim in self.dims}


def _refuse_unmarked(points: Any) -> None:
    """Refuse the point [-1, -1] in plain input, which no flip of `KeyPoints` can have made."""
    array = numbers(points) if isinstance(points, Tensor) else np.asarray(points)
    if array.size and (array == torchvision.NOT_MARKED).all(-1).any():
        message = "expected points inside the image, got [-1, -1]"
        hint = "If that marks a missing point, give [0, 0], and keep its visibility in a field."
        raise Mismatch("point outside", message, hint)
