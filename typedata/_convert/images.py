"""PIL images as arrays. Pillow is never imported here: a sample with an image has loaded it."""

import sys
from typing import Any

import numpy as np

from typedata._convert.casts import cast
from typedata._convert.mismatch import Mismatch, describe
from typedata._spec.layout import Field


def is_pil_image(value: object) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(value, module.Image)


def pixels_of(image: Any, field: Field) -> np.ndarray:
    """With `image_mode`, they are in that mode and have their channels first."""
    mode = field.spec.image_mode
    if mode is not None and mode != image.mode:
        _refuse_loss(image, mode, field)
        image = image.convert(mode)
    pixels = np.asarray(image)
    if pixels.dtype == bool:  # Pillow stores True as the byte 255
        pixels = pixels.view(np.uint8) != 0
    if mode is None:
        return pixels
    if pixels.ndim == 3:
        return pixels.transpose(2, 0, 1)
    if len(field.axes) == 3:
        return pixels[None]
    return pixels


def _refuse_loss(image: Any, mode: str, field: Field) -> None:
    notation = field.spec.notation
    if field.spec.classes and "P" in (image.mode, mode) and image.mode != "L":
        raise Mismatch(
            "type",
            f"expected {notation}, got {describe(image)}",
            "Converting between a palette and colours would change the class ids. "
            "Leave out image_mode.",
        )
    if image.mode[0] in "IF" and mode[0] not in "IF":  # Pillow would clip in silence
        cast(np.asarray(image), "uint8", notation, f"Rescale the {image.mode} image first.")
