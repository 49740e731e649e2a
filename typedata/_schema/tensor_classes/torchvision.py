"""torchvision's tensor subclasses. Its transforms choose what to do by a tensor's class."""

from torch import Tensor

from typedata._schema.errors import UnresolvedError
from typedata._schema.spec import dtypes
from typedata._schema.spec.layout import Field, Layout
from typedata._schema.spec.models import FieldSpec, require
from typedata._schema.spec.shapes import parse_shape
from typedata._schema.tensor_classes.array_type import ArrayType, Canvas
from typedata._schema.tensor_classes.subclasses import with_class_of

MODULE = "torchvision.tv_tensors"
NOT_MARKED = -1
"""The x and y that datasets give a missing point. Two flips of `KeyPoints` put a corner there."""


def box_format_of(boxes: object) -> str | None:
    """The format that `BoundingBoxes` carry, in lower case, or `None` for any other tensor."""
    found = getattr(boxes, "format", None)
    if found is None:
        return None
    return str(getattr(found, "name", found)).lower()


def canvas_of(value: object) -> tuple[int, ...] | None:
    """The size of the image that `BoundingBoxes` or `KeyPoints` say they lie in."""
    found = getattr(value, "canvas_size", None)
    if found is None:
        return None
    return tuple(map(int, found))


def on_canvas(tensor: Tensor, canvas: Canvas) -> Tensor:
    moved = with_class_of(tensor, tensor)
    vars(moved)["canvas_size"] = canvas
    return moved


class _Pixels(ArrayType):
    """torchvision's `Image`, `Video` or `Mask`, whose shape ends in `last_axes`."""

    def __init__(self, name: str, last_axes: str) -> None:
        super().__init__(MODULE, name)
        self.last_axes = last_axes

    def check_options(self, spec: FieldSpec) -> None:
        axes = parse_shape(spec.shape or "")
        is_enough = len(axes) >= len(self.last_axes.split()) or any(a.variadic for a in axes)
        require(is_enough, "shape", f"the shape of {self.name} ends in {self.last_axes!r}")
        message = f"transforms take {self.name} for pixels. Declare BoundingBoxes or KeyPoints"
        require(not (spec.boxes or spec.points), "array_type", message)


class _Coordinates(ArrayType):
    """A torchvision class that holds pixel coordinates, and the size of their image."""

    needs_canvas = True

    def check_options(self, spec: FieldSpec) -> None:
        message = f"{self.name} need the size of their image. Declare it, as within='h w'"
        require(spec.within, "array_type", message)
        require(not spec.normalized, "normalized", f"{self.name} are in pixels")


class _BoundingBoxes(_Coordinates):
    """torchvision's `BoundingBoxes`, which have two axes and so are batched as a list."""

    def check_options(self, spec: FieldSpec) -> None:
        require(spec.boxes, "array_type", "BoundingBoxes need their format, as boxes='xyxy'")
        super().check_options(spec)
        axes = parse_shape(spec.shape or "")
        message = "BoundingBoxes have two axes, as in 'n 4'"
        require(len(axes) == 2 and not axes[0].variadic, "shape", message)
        are_floats = all(dtypes.kind_of(dtype) == "float" for dtype in spec.dtypes)
        require(are_floats or axes[1].formula == 4, "type", "rotated BoundingBoxes are floats")

    def check_layout(self, field: Field, layout: Layout) -> None:
        if field.listed:
            return
        message = "BoundingBoxes have two axes, so a batch keeps them apart: say collate='list'"
        shapes = [{axis.dim for axis in each.axes} for each in layout.fields]
        rows, canvas = field.axes[0].dim, {axis.dim for axis in field.within}
        has_image = any(canvas <= dims and rows not in dims for dims in shapes)
        require(not has_image, "array_type", message)
        raise UnresolvedError(message, "array_type")  # a target, which a schema may yet list

    def wrap(self, tensor: Tensor, spec: FieldSpec, canvas: Canvas | None) -> Tensor:
        return self.cls(tensor, format=spec.boxes, canvas_size=canvas)


class _KeyPoints(_Coordinates):
    """torchvision's `KeyPoints`, which hold x and y only."""

    def check_options(self, spec: FieldSpec) -> None:
        message = "KeyPoints need points='xy'. Give a visibility a field of its own"
        require(spec.points == "xy", "array_type", message)
        super().check_options(spec)
        message = "KeyPoints have two axes or more, as in 'n 17 2'"
        require(len(parse_shape(spec.shape or "")) >= 2, "shape", message)

    def check_layout(self, field: Field, layout: Layout) -> None:
        batched = {axis.dim for each in layout.fields if not each.listed for axis in each.axes}
        has_one_canvas = all(axis.dim in batched for axis in field.within if axis.dim)
        message = "listed images share no canvas, so their KeyPoints need collate='list' too"
        require(field.listed or has_one_canvas, "array_type", message)

    def wrap(self, tensor: Tensor, spec: FieldSpec, canvas: Canvas | None) -> Tensor:
        return self.cls(tensor, canvas_size=canvas)


ARRAY_TYPES = (
    _Pixels("Image", "c h w"),
    _Pixels("Video", "t c h w"),
    _Pixels("Mask", "h w"),
    _BoundingBoxes(MODULE, "BoundingBoxes"),
    _KeyPoints(MODULE, "KeyPoints"),
)
