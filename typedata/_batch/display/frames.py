"""The images that a field holds: one, a video's frames, a volume's slices, or a list."""

from typing import Any

import numpy as np

from typedata._check.arrays import numbers
from typedata._check.rules.rule import kinds_of
from typedata._schema.spec.layout import Field

LEAST_SIDE = 8
"""The least height and width at which axes without channels are taken for a volume's."""
_CHANNELS_FIRST, _CHANNELS_LAST = (1, 3, 4), (1, 3)


def is_image(field: Field) -> bool:
    if field.depth or not _may_hold_pixels(field):
        return False
    sizes = [axis.size for axis in field.axes]
    has_channels = len(sizes) == 3 and (sizes[0] in _CHANNELS_FIRST or sizes[2] in _CHANNELS_LAST)
    return bool(field.spec.image_mode or has_channels)


def channels_last(field: Field, images: np.ndarray) -> np.ndarray:
    """One image, or a stack of them, with the channels last."""
    if field.spec.image_mode or field.axes[0].size in _CHANNELS_FIRST:
        return np.moveaxis(images, -3, -1)
    return images


def may_hold_frames(field: Field) -> bool:
    return is_image(field) or (_may_hold_pixels(field) and len(field.axes) in (3, 4))


def frames_of(field: Field, value: Any) -> list[np.ndarray]:
    """The images in a field's value, each `[h, w, channels]`."""
    if not may_hold_frames(field):
        return []
    if isinstance(value, list):
        return [frame for item in value for frame in frames_of(field, item)]
    array = numbers(value)
    if array.ndim < 3 or not array.size:
        return []
    sizes = [axis.size for axis in field.axes]
    if field.spec.image_mode or sizes[-3] in _CHANNELS_FIRST:
        array = np.moveaxis(array, -3, -1)
    elif sizes[-1] not in _CHANNELS_LAST:
        if min(array.shape[-2:]) < LEAST_SIDE:
            return []
        channels = array if array.ndim == 4 else array[None]
        array = np.moveaxis(channels if len(channels) == 3 else channels[:1], 0, -1)
    return [array[place] for place in np.ndindex(array.shape[:-3])]


def _may_hold_pixels(field: Field) -> bool:
    spec = field.spec
    if field.kind != "tensor" or kinds_of(spec) & {"bool", "complex"}:
        return False
    return not (spec.boxes or spec.points or spec.classes or spec.array_type == "Mask")
