"""Why a value may have the wrong shape. Each cause is named only on evidence for it."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import torch

from typedata._check.convert.images import is_pil_image
from typedata._schema.spec import dtypes
from typedata._schema.spec.layout import Field

CHANNELS = (1, 3, 4)
LEAST_SIDE = 16
"""The shortest fixed axis that is evidence of an image, or of audio."""
TO_RGB = "Use image.convert('RGB'), or declare image_mode='RGB' and return the PIL image."
TO_GREY = "Use image.convert('L'), or declare image_mode='L' and return the PIL image."
_AUDIO_DTYPES = (*dtypes.FLOATS, "int16")


class _Case(NamedTuple):
    """A value of the wrong shape, with the sizes that were due (`None`: any)."""

    field: Field
    given: object
    shape: tuple[int, ...]
    due: tuple[int | None, ...]

    def allows(self, sizes: Sequence[int | None]) -> bool:
        pairs = zip(self.due, sizes, strict=False)
        return len(sizes) == len(self.due) and all(due in (None, size) for due, size in pairs)


def for_shape(
    field: Field, given: object, shape: Sequence[int], due: Sequence[int | None] | None = None
) -> str:
    """Why `given` might have `shape` where the sizes `due` (`None`: any) were due."""
    if due is None:
        due = [axis.size for axis in field.axes]
    case = _Case(field, given, tuple(shape), tuple(due))
    for cause in _CAUSES:
        if hint := cause(case):
            return hint
    return "Nothing is reshaped for you."


def _uninitialised(case: _Case) -> str | None:
    _, given, shape, due = case
    is_float_tensor = isinstance(given, torch.Tensor) and given.dtype is torch.float32
    if not is_float_tensor or len(shape) != 1 or due not in ((), (1,)) or shape == (1,):
        return None
    fix = "torch.tensor([label])" if due else "the label itself"
    return f"torch.FloatTensor(n) makes n uninitialised values, not the value n. Return {fix}."


def _channel_axis(case: _Case) -> int | None:
    """The channel axis of an image or a video. `n 17 3` has three of something, and is neither."""
    axes, spec = case.field.axes, case.field.spec
    if len(axes) < 3 or len(axes) != len(case.due) or spec.boxes or spec.points:
        return None
    if axes[-3].size in CHANNELS:
        return len(axes) - 3
    sides = axes[-3:-1]
    are_named = [axis.text[0].lower() for axis in sides] == ["h", "w"]
    are_large = all((axis.size or 0) >= LEAST_SIDE for axis in sides)
    if axes[-1].size in CHANNELS and (are_named or are_large or spec.type == "uint8"):
        return len(axes) - 1
    return None


def _channels_elsewhere(case: _Case) -> str | None:
    channels, rank = _channel_axis(case), len(case.shape)
    if channels is None or rank != len(case.due):
        return None
    is_due_last = channels == rank - 1
    order = list(range(rank))
    order.insert(channels, order.pop(rank - 3 if is_due_last else rank - 1))
    if not case.allows([case.shape[axis] for axis in order]):
        return None
    permute = f"permute({', '.join(map(str, order))})"
    if is_due_last:
        return f"This is channels first. Use {permute}."
    return f"This is channels last. Use {permute}, or declare image_mode for PIL images."


def _channels_of_frames(case: _Case) -> str | None:
    """The hint for a video or a volume whose channels are on another axis, as in `3 t h w`."""
    shape, axes = case.shape, case.field.axes
    if not len(shape) == len(case.due) == len(axes) >= 4:
        return None
    fixed = [place for place, axis in enumerate(axes) if axis.size in CHANNELS]
    for due, given in product(fixed, (0, len(shape) - 3, len(shape) - 1)):
        order = list(range(len(shape)))
        order.insert(due, order.pop(given))
        if shape[due] != case.due[due] and case.allows([shape[axis] for axis in order]):
            return f"The channels are on axis {given}. Use permute({', '.join(map(str, order))})."
    return None


def _other_channels(case: _Case) -> str | None:
    channels, shape = _channel_axis(case), case.shape
    if channels is None or len(case.due) != 3 or case.due[channels] != 3:
        return None

    def are_sides(sizes: Sequence[int]) -> bool:
        return case.allows([*sizes[:channels], 3, *sizes[channels:]])

    def has(count: int, axis: int) -> bool:
        return shape[axis : axis + 1] == (count,) and are_sides(shape[:axis] + shape[axis + 1 :])

    if are_sides(shape) or has(1, channels):
        return f"This looks like a grey image. {TO_RGB}"
    if has(4, 0) or has(4, 2):
        return f"Four channels look like RGBA or CMYK. {TO_RGB}"
    return None


def _colour_for_grey(case: _Case) -> str | None:
    channels, shape = _channel_axis(case), case.shape
    if channels is None or len(case.due) != 3 or case.due[channels] != 1:
        return None
    if len(shape) == 4 and shape[0] == 1:  # after the unsqueeze that a grey image needs
        shape = shape[1:]
    if len(shape) != 3:
        return None
    for count, sides in ((shape[0], shape[1:]), (shape[2], shape[:2])):
        is_image = count in (3, 4) and min(sides) >= LEAST_SIDE
        if is_image and case.allows([*sides[:channels], 1, *sides[channels:]]):
            return f"This looks like a colour image. {TO_GREY}"
    return None


def _plane_of_pil(case: _Case) -> str | None:
    if is_pil_image(case.given) and len(case.shape) == 2 and case.allows((1, *case.shape)):
        return "A PIL image with one band has no channel axis. Declare image_mode, or drop the 1."
    return None


def _one_value(case: _Case) -> str | None:
    if case.shape != () or len(case.due) != 1:
        return None
    has_boxes = any(each.spec.boxes for each in case.field.parent.fields)
    one, several = ("box", "boxes") if has_boxes else ("element", "elements")
    [count] = case.due
    if count in (None, 1):
        return f"squeeze() drops this axis when there is one {one}. Use reshape(-1)."
    return f"This is one value for {count} {several}. Give one for each."


def _stereo(case: _Case) -> str | None:
    field, _, shape, due = case
    like_audio = due in ((1, None), (None,), (None, 1)) and field.spec.dtypes[0] in _AUDIO_DTYPES
    if like_audio and len(shape) == 2 and 2 in shape and max(shape) > LEAST_SIDE:
        return "Two channels look like stereo. Mix them down to mono with mean()."
    return None


def _axis_of_one(case: _Case) -> str | None:
    shape = case.shape
    for place in range(len(shape) + 1):
        if case.allows((*shape[:place], 1, *shape[place:])):
            return (
                f"Axis {place} is missing: squeeze() drops axes of size 1. Use unsqueeze({place})."
            )
        if shape[place : place + 1] == (1,) and case.allows(shape[:place] + shape[place + 1 :]):
            return f"Axis {place} of size 1 is one too many. Use squeeze({place})."
    return None


def _flattened(case: _Case) -> str | None:
    """The hint for last axes that were flattened into one, as in COCO's keypoints."""
    shape, due = case.shape, case.due
    if not 0 < len(shape) < len(due):
        return None
    rest = due[len(shape) :]
    if not all(rest):
        return None
    count, left_over = divmod(shape[-1], math.prod(filter(None, rest)))
    if left_over or not case.allows((*shape[:-1], count, *rest)):
        return None
    sizes = [*shape[:-1], count, *rest]
    if case.field.axes[0].size is None:
        sizes[0] = -1
    return f"The last axes look flattened into one. Use reshape({', '.join(map(str, sizes))})."


def _transposed(case: _Case) -> str | None:
    shape = case.shape
    if len(shape) < 2 or not case.allows((*shape[:-2], shape[-1], shape[-2])):
        return None
    if len(shape) == 2:
        return "The two axes look transposed. Use .T."
    return "The last two axes look transposed. Use swapaxes(-2, -1)."


def _other_size(case: _Case) -> str | None:
    field, _, shape, due = case
    if not len(shape) == len(due) == len(field.axes):
        return None
    for axis, size, wanted in zip(field.axes, shape, due, strict=True):
        if wanted not in (None, size) and axis.size is None:
            return (
                f"{axis.text} has one size throughout a sample. Filter, crop or cut these "
                "fields together, or give this axis a name of its own."
            )
    return "If this size varies between samples, give it a name and list that in ragged."


_CAUSES = (
    _uninitialised,
    _channels_elsewhere,
    _channels_of_frames,
    _other_channels,
    _colour_for_grey,
    _plane_of_pil,
    _one_value,
    _stereo,
    _axis_of_one,
    _flattened,
    _transposed,
    _other_size,
)
