"""PIL images as arrays. Pillow is never imported here: a sample with an image has loaded it."""

import sys
from typing import Any

import numpy as np

from typedata._check.convert.casts import cast
from typedata._check.convert.mismatch import Mismatch, describe, first_fault, unreadable
from typedata._schema.libraries import is_instance
from typedata._schema.spec.layout import Field

_WIDER = {"1": "L RGB RGBA", "L": "LA RGB RGBA I F", "RGB": "RGBA"}
"""For each mode, the modes that hold all that an image of that mode does."""
_DTYPES = {
    "F": "float32",
    "I": "int32",
    **dict.fromkeys(["I;16", "I;16B", "I;16L", "I;16N"], "uint16"),
}
"""The dtypes of the modes that have more than 8 bits."""
_PLAIN_MODES = {"La": "LA", "RGBa": "RGBA", "LAB": "RGB"}
"""For each mode that Pillow does not convert to all others, one that it converts to correctly."""


def is_pil_image(value: object) -> bool:
    return is_instance(value, "PIL.Image", "Image")


def frames_of(frames: object, field: Field) -> object:
    """Lists of images, with each image's pixels in its place."""
    if is_pil_image(frames):
        return frame_of(frames, field)
    if isinstance(frames, list | tuple):
        return [frames_of(frame, field) for frame in frames]
    return frames


def frame_of(image: Any, field: Field) -> np.ndarray:
    """An image's pixels. With `image_mode`, they are in that mode and have their channels first."""
    load(image)
    mode = field.spec.image_mode
    pixels = np.asarray(image) if mode in (None, image.mode) else _converted(image, mode, field)
    if pixels.dtype == bool:  # Pillow stores True as the byte 255
        pixels = pixels.view(np.uint8) != 0
    if mode is not None and pixels.ndim == 3:
        return pixels.transpose(2, 0, 1)
    return pixels


def load(image: Any) -> None:
    """Decode an image, or fail as the first time. Asked again, Pillow may give half an image."""
    error = vars(image).get("_typedata_error")
    if error is None:
        try:
            image.load()
            return
        except Exception as first:
            error = image._typedata_error = first
    raise unreadable(image, error) from error


def in_plain_mode(image: Any) -> Any:
    """The image in a mode that Pillow converts to any other."""
    if image.mode in _PLAIN_MODES:
        return image.convert(_PLAIN_MODES[image.mode])
    return image


def transparency_of(image: Any) -> Any:
    """An image's alpha channel, or `None` if it has no transparency."""
    if "A" in image.getbands():
        return image.getchannel("A")
    if "transparency" in image.info and image.mode in ("P", "L", "RGB"):
        return image.convert("RGBA").getchannel("A")
    return None


def drops_transparency(image: Any, mode: str) -> bool:
    return not mode.endswith("A") and (image.mode.endswith("A") or "transparency" in image.info)


def _converted(image: Any, mode: Any, field: Field) -> np.ndarray:
    """An image's pixels in another mode.

    Pillow clips and rounds pixels of more than 8 bits in silence, so numpy converts those.
    """
    notation, image = field.spec.notation, in_plain_mode(image)
    if field.spec.classes:
        _refuse_other_ids(image, mode, notation)
    if image.mode in _DTYPES:
        pixels = _exactly(image, _DTYPES.get(mode, "uint8"), notation)
        if mode in _DTYPES:
            return pixels
        image = sys.modules["PIL.Image"].fromarray(pixels)
    converted = image.convert("L" if mode == "I;16" else mode)
    may_lose = mode not in _WIDER.get(image.mode, "").split() or "transparency" in image.info
    if may_lose and not field.spec.classes and mode not in _DTYPES and _is_blank(converted):
        _refuse_blanking(image, mode, notation)
    return np.asarray(converted, _DTYPES.get(mode))


def _exactly(image: Any, dtype: str, notation: str) -> np.ndarray:
    hint = f"Rescale the {image.mode} image first."
    given = np.asarray(image)
    pixels = np.asarray(cast(given, dtype, notation, hint))
    if image.mode == "I" and dtype == "float32" and (rounded := pixels != given).any():
        message = f"expected {notation}, got {first_fault(given, rounded)}, which mode F rounds"
        raise Mismatch("conversion", message, hint)
    return pixels


def _refuse_other_ids(mask: Any, mode: str, notation: str) -> None:
    hint = ""
    if "P" in (mask.mode[0], mode) and mask.mode != "L":
        hint = "Converting between a palette and colours would change the class ids. "
        hint += "Leave out image_mode."
    elif mode == "1" and not set(np.unique(mask)) <= {0, 255}:
        hint = "Mode 1 dithers, and keeps no class ids. Leave out image_mode."
    elif mode in ("L", "LA", "1", *_DTYPES) and _has_colours(mask):
        hint = (
            f"Mode {mode} mixes its channels, which changes the class ids. Return the channel that "
            "holds them, as with getchannel('R'), or map each colour to its class."
        )
    if hint:
        raise Mismatch("type", f"expected {notation}, got {describe(mask)}", hint)


def _has_colours(image: Any) -> bool:
    if len(image.getbands()) < 3:
        return False
    colours = np.asarray(image)[..., :3]
    return bool((colours != colours[..., :1]).any())


def _is_blank(image: Any) -> bool:
    colours = image.getcolors(1)  # it stops at the second
    return colours is not None


def _refuse_blanking(image: Any, mode: str, notation: str) -> None:
    """Raise a `Mismatch` if the conversion to `mode` is what made an image one flat colour."""
    alpha = transparency_of(image) if drops_transparency(image, mode) else None
    if alpha is not None and not _is_blank(alpha):
        hint = (
            "All that it shows is in its transparency. Put it on a background first: "
            "Image.alpha_composite(Image.new('RGBA', image.size, 'white'), image.convert('RGBA'))."
        )
    elif image.mode[0] != "P" and not _is_blank(image):
        hint = f"Its colours are all alike in mode {mode}. Declare a mode that tells them apart."
    else:
        return
    message = f"expected {notation}, got {describe(image)}, which is blank in mode {mode}"
    raise Mismatch("conversion", message, hint)
