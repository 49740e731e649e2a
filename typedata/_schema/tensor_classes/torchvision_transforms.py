"""Finding the fields that a torchvision transform did not move with their image.

The `v2` transforms move one image, and beside it only tensors of their own classes. So a flip
leaves a plain mask, or plain boxes, where they were. A transform tells nobody what it did, and a
colour change gives a sample a new image just as a flip does. The only evidence is the frame of the
transform's `forward`, which this module alone reads.
"""

import functools
import operator
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FrameType
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np
import torch
from torch import Tensor

from typedata._schema.call_stack import user_frames
from typedata._schema.errors import Problem
from typedata._schema.libraries import imported, is_instance
from typedata._schema.spec.models import FieldSpec, SchemaSpec, spec_of
from typedata._schema.tensor_classes.subclasses import plain
from typedata._schema.torch_registries import leaves_of

V2 = "torchvision.transforms.v2"
VERDICT = "is out of line after a transform"

_MOVING_MODULES = {f"{V2}._geometry", f"{V2}._auto_augment"}
_MIXING = {"CutMix", "MixUp"}
_RESCALING = {"Resize", "RandomResize", "RandomShortestSize", "ScaleJitter"}
_WARNED: WeakSet[type] = WeakSet()


class FieldTensors(NamedTuple):
    """A tensor field's values in one sample or batch. A list of records or of views has several."""

    name: str
    spec: FieldSpec
    values: Sequence[Any]


class Move(NamedTuple):
    """One call of a transform that moved an image's pixels."""

    name: str
    only_rescales: bool
    size: tuple[int, ...]
    """The image's height and width before the transform."""
    left: list[Any]
    """The plain values that the transform passed through."""
    taken: list[Any]
    """What the transform made of a plain tensor, which it took for the image."""
    same: Callable[[Any, Any], bool] = operator.is_

    def remembered(self) -> "Move":
        """A copy that compares by numbers, as the dataset's own code may yet convert the values."""
        left = [array.copy() for array in map(_numbers, self.left) if array is not None]
        return self._replace(left=left, same=_has_same_numbers)

    def among(self, values: Sequence[Any], candidates: Sequence[Any]) -> list[Any]:
        return [each for each in candidates if any(self.same(each, value) for value in values)]


def is_in_use() -> bool:
    return V2 in sys.modules


def _torchvision_classes(transform: object) -> dict[str, str]:
    """The modules of torchvision's classes among a transform's bases, by the classes' names."""
    bases = type(transform).__mro__
    return {base.__name__: base.__module__ for base in bases if base.__module__.startswith(V2)}


def _transform_in(frame: FrameType) -> object | None:
    if frame.f_code.co_varnames[:1] != ("self",):
        return None
    found = frame.f_locals.get("self")
    return found if is_instance(found, f"{V2}._transform", "Transform") else None


def _move_in(frame: FrameType, transform: object, outputs: object) -> Move | None:
    """The move that the `forward` in `frame` has made.

    `None` for a change of colour, a random transform that did not apply, or an equal size.
    """
    classes = _torchvision_classes(transform)
    if _MOVING_MODULES.isdisjoint(classes.values()) and _MIXING.isdisjoint(classes):
        return None
    inputs = leaves_of(frame.f_locals.get("inputs"))
    images = [*filter(_is_image, inputs), *filter(_is_plain_tensor, inputs)]
    results = frame.f_locals.get("flat_outputs") or leaves_of(outputs)
    if not images or _views_of(images[0], results) >= _views_of(images[0], inputs):
        return None
    image, left, taken = images[0], list[Any](), list[Any]()
    for value in leaves_of(outputs, _is_list_of_numbers):
        if _is_plain_tensor(value) and value.numel():
            (left if any(value is each for each in inputs) else taken).append(value)
        elif isinstance(value, np.ndarray | list):
            left.append(value)
    size = tuple(image.shape[-2:]) if isinstance(image, Tensor) else image.size[::-1]
    return Move(type(transform).__name__, not _RESCALING.isdisjoint(classes), size, left, taken)


def _is_image(value: object) -> bool:
    return (
        is_instance(value, "torchvision.tv_tensors._image", "Image")
        or is_instance(value, "torchvision.tv_tensors._video", "Video")
        or is_instance(value, "PIL.Image", "Image")
    )


def _is_plain_tensor(value: object) -> bool:
    tv_tensor = imported("torchvision.tv_tensors._tv_tensor", "TVTensor") or ()
    return isinstance(value, Tensor) and not isinstance(value, tv_tensor)


def _views_of(image: object, values: Sequence[object]) -> int:
    """How many of `values` are just that image, in the same memory."""
    if not isinstance(image, Tensor):
        return sum(value is image for value in values)
    image, tensors = plain(image), [plain(each) for each in values if isinstance(each, Tensor)]
    alike = [each for each in tensors if each.shape == image.shape and not each.is_sparse]
    return sum(each.untyped_storage() is image.untyped_storage() for each in alike)


def _is_list_of_numbers(value: object) -> bool:
    while type(value) is list and value:
        if type(value := value[0]) in (int, float):
            return True
    return False


def _has_same_numbers(left: object, right: object) -> bool:
    """Whether two values hold the same numbers, whatever their dtypes and their axes of size 1."""
    a, b = _numbers(left), _numbers(right)
    if a is None or b is None or a.squeeze().shape != b.squeeze().shape:
        return False
    return np.allclose(a.squeeze(), b.squeeze(), rtol=1e-6, atol=0, equal_nan=True)


def _numbers(value: Any) -> np.ndarray | None:
    try:
        if isinstance(value, Tensor):
            value = plain(value).detach().cpu()
            value = value.float() if value.dtype is torch.bfloat16 else value
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError):  # such as a sparse tensor, or uneven lists
        return None
    return array if array.size and array.dtype.kind in "biuf" else None


def moves_during(work: Callable[[], Any]) -> tuple[Any, list[Move]]:
    """The result of `work`, and the moves that it made on this thread. This slows it down."""
    moves: list[Move] = []

    def note(frame: FrameType, event: str, outputs: object) -> None:
        if event == "return" and frame.f_code.co_name == "forward" and outputs is not None:
            transform = _transform_in(frame)
            if transform is not None and (move := _move_in(frame, transform, outputs)):
                moves.append(move.remembered())

    if sys.getprofile() is not None:  # the user's profiler keeps its place
        return work(), moves
    sys.setprofile(note)
    try:
        return work(), moves
    finally:
        sys.setprofile(None)


def left_behind(moves: Sequence[Move], fields: Sequence[FieldTensors]) -> list[Problem]:
    """A problem for each field that lies on an image, and holds what a move left as it was."""
    problems = []
    for given in fields:
        for number, move in enumerate(moves):
            sizes = [earlier.size for earlier in moves[: number + 1]]
            if _is_out_of_line(given, move, sizes, fields):
                message = f"{move.name} moved the image, and this field did not move with it"
                problems.append(Problem(given.name, "unmoved", message, _hint(given.spec)))
                break
    return problems


def _is_out_of_line(
    given: FieldTensors, move: Move, sizes: list[tuple[int, ...]], fields: Sequence[FieldTensors]
) -> bool:
    """Whether `move` left the field `given` out of line with its image.

    `sizes` are those that the image has had until this move.
    """
    spec = given.spec
    if spec.boxes or spec.points:
        stays_right = spec.normalized and move.only_rescales
        return bool(move.among(given.values, move.taken + ([] if stays_right else move.left)))
    if not may_lie_on_image(spec) or not (left := move.among(given.values, move.left)):
        return False
    if move.among(given.values, move.taken):  # of a list of images, only the first was moved
        return True
    flat = [value for each in fields if not may_lie_on_image(each.spec) for value in each.values]
    if len(move.size) < 2 or move.among(flat, move.taken):  # labels were taken for the image
        return True
    # At another resolution a mask still covers its image, unless their shapes tie them together.
    if move.only_rescales and not _shares_its_plane(given, fields):
        return False
    planes = [plane for each in left for plane in (each.shape[-2:], each.shape[-3:-1])]
    return spec.array_type == "Mask" or any(tuple(plane) in sizes for plane in planes)


def may_lie_on_image(spec: FieldSpec) -> bool:
    """Whether the field has the two axes that a mask or a second image needs."""
    shape = spec.shape or ""
    return len(shape.split()) >= 2 or "..." in shape or "*" in shape


def _shares_its_plane(given: FieldTensors, fields: Sequence[FieldTensors]) -> bool:
    def plane(spec: FieldSpec) -> list[str]:
        return (spec.shape or "").split()[-2:]

    own = plane(given.spec)
    return "_" not in own and any(plane(each.spec) == own for each in fields if each is not given)


def _hint(spec: FieldSpec) -> str:
    if spec.computed:
        return "The collate makes this field, so transform each sample before it."
    if spec.boxes:
        cls, more = "BoundingBoxes", " They need two axes, and collate='list'."
    elif spec.points:
        cls, more = "KeyPoints", " They hold x and y only." * (spec.points == "xyv")
    else:
        cls, more = "Mask", " For pictures, each needs the class Image."
    return (
        "v2 takes at most one plain tensor for the image, the first, and moves no other. Give this "
        f"field the class {cls} before the transform: wrap it in the dataset, or for a checked "
        f"sample declare it in place of Tensor.{more}"
    )


def after_transform(
    schema: type, values: Mapping[str, Any], before: Mapping[str, Any] | None = None
) -> list[Problem]:
    """What is wrong with a sample or a batch that is being rebuilt as a pytree.

    Where no transform of torchvision's own does that, and there are the values from `before`, a
    warning says what may be wrong.
    """
    if not _may_stay_behind(schema):
        return []
    spec = spec_of(schema)
    frame = _rebuilding_frame() if is_in_use() else None
    transform = frame and _transform_in(frame)
    if frame is not None and (move := _move_in(frame, transform, dict(values))):
        if before is not None and _is_nested(before, frame.f_locals.get("inputs")):
            return []  # the sample around it knows its name
        return left_behind([move], list(_fields_in(spec, [values])))
    is_known = type(transform).__module__.startswith(V2) and type(transform).__name__ != "Lambda"
    if before is not None and not is_known:
        _warn_of_unmoved(spec, before, values)
    return []


@functools.lru_cache(256)
def _may_stay_behind(schema: type) -> bool:
    """Whether a schema has a plain tensor that lies on an image, and is not its one image."""
    spec = spec_of(schema)
    fields = [given.spec for given in _fields_in(spec, []) if may_lie_on_image(given.spec)]
    has_coordinates = any(_is_plain_coordinates(given.spec) for given in _fields_in(spec, []))
    first = next(iter(spec.fields.values()))
    is_one_image = fields == [first] and not (first.views or first.collate)
    return has_coordinates or not (is_one_image or all(field.array_type for field in fields))


def _is_plain_coordinates(spec: FieldSpec) -> bool:
    return bool(spec.boxes or spec.points) and not spec.array_type


def _rebuilding_frame() -> FrameType | None:
    """The frame of the `forward` of the transform that is rebuilding a record, if one is."""
    for frame in user_frames():
        if frame.f_globals.get("__name__", "").startswith("torch.utils."):
            continue
        if _transform_in(frame) is None:
            break
        if frame.f_code.co_name == "forward":
            return frame
    return None


def _is_nested(sample: object, inputs: object) -> bool:
    outermost = leaves_of(inputs, lambda value: hasattr(type(value), "_origin"))
    return not any(sample is getattr(each, "_sample", each) for each in outermost)


def _fields_in(
    spec: SchemaSpec, records: Sequence[Any], prefix: str = ""
) -> Iterator[FieldTensors]:
    for key, field in spec.fields.items():
        values = _flattened([record.get(key) for record in records if isinstance(record, Mapping)])
        if field.record is not None:
            yield from _fields_in(spec_of(field.record), values, f"{prefix}{key}.")
        elif field.kind == "tensor":
            yield FieldTensors(f"{prefix}{key}", field, values)


def _flattened(value: object) -> list[Any]:
    if isinstance(value, list | tuple):
        return [each for item in value for each in _flattened(item)]
    return [] if value is None else [value]


def _warn_of_unmoved(spec: SchemaSpec, before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
    """Warn, once for each schema, of a sample with a new image and old plain boxes or points."""
    if type(before) in _WARNED:
        return
    kept, has_new_image = [], False
    for old, new in zip(_fields_in(spec, [before]), _fields_in(spec, [after]), strict=True):
        is_kept = list(map(id, old.values)) == list(map(id, new.values))
        if not (old.spec.boxes or old.spec.points):
            has_new_image |= may_lie_on_image(old.spec) and not is_kept
        elif is_kept and set(map(type, old.values)) == {Tensor}:
            kept.append(old)
    if kept and has_new_image:
        _WARNED.add(type(before))
        key = kept[0].name.rpartition(".")[2]
        cls = "BoundingBoxes" if kept[0].spec.boxes else "KeyPoints"
        warnings.warn(
            f"A transform gave a {spec.name} a new image, and left {key} as it was. If "
            "it moved the pixels, as a flip, a crop or a resize does, they are now wrong. For "
            f"torchvision's functions to move them, declare Float32[{cls}, ...].",
            stacklevel=2,
        )
