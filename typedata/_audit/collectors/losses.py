"""What a valid value loses on its way into a batch."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch

from typedata._audit.collectors.raw_images import images_in
from typedata._check.convert.image_files import (
    DEEP_FORMATS,
    has_deep_colours,
    keeps_stored_pixels,
    orientation_of,
)
from typedata._check.convert.images import (
    drops_transparency,
    in_plain_mode,
    is_pil_image,
    transparency_of,
)
from typedata._schema.spec.layout import Field
from typedata._schema.tensor_classes.subclasses import is_subclassed

_ORIENTATION = 0x0112


class Loss(NamedTuple):
    """One thing that conversion can lose, in the words of its warning."""

    kind: str
    message: str
    hint: str


TRANSPARENCY = Loss(
    "transparency",
    "image_mode drops the transparency, and shows whatever colour lies under it",
    "Put the image on a background with Image.alpha_composite, or declare image_mode='RGBA'.",
)
QUANTIZED = Loss(
    "quantized",
    "image_mode dithers the image to fewer colours",
    "Declare 'L' or 'RGB', or threshold or quantize it yourself.",
)
FRAMES = Loss(
    "frames",
    "the file has several frames, and only one is read",
    "Return [np.array(frame) for frame in ImageSequence.Iterator(image)] for all of them.",
)
ROTATED = Loss(
    "orientation",
    "EXIF says that the image is turned or mirrored, and its pixels are read as they are stored",
    "If its labels were made on the upright image, call ImageOps.exif_transpose(image).",
)
STORED = Loss(
    "orientation",
    "EXIF says that the image is turned or mirrored, but it has annotations, and so is not turned",
    "If they were made on the upright image, save it upright: ImageOps.exif_transpose(image).",
)
DEPTH = Loss(
    "bit depth",
    "the file has 16 bits a channel, of which Pillow reads 8",
    "Read it with a library that keeps them, such as torchvision.io.decode_image or tifffile.",
)
FILLED = Loss(
    "cut files",
    "LOAD_TRUNCATED_IMAGES is on, so a cut file would be filled up and pass",
    "Turn it off, and give the loader on_error='skip'.",
)
AFFINE = Loss(
    "affine",
    "stacking makes a MetaTensor a plain tensor, which loses its affine and its history",
    "To invert or save a prediction, declare Float32[MetaTensor, ...]. If not, call as_tensor().",
)


def may_lose(field: Field, value: object) -> bool:
    is_numbers = isinstance(value, torch.Tensor | np.ndarray)
    return (
        is_pil_image(value)
        or is_subclassed(value)
        or bool(field.spec.image_mode and not is_numbers)
    )


def losses_of(field: Field, value: Any) -> Iterator[Loss]:
    for image, is_ours in images_in(field, value):
        losses = list(_of_file(image))  # first, since a conversion decodes the image
        if is_ours:  # which reads every frame, and turns what has no annotations
            losses = [each for each in losses if each not in (FRAMES, ROTATED)]
            losses += [STORED] * (orientation_of(image) != 1 and keeps_stored_pixels(field))
        yield from _of_conversion(image, field.spec.image_mode or image.mode)
        yield from losses
    if is_subclassed(value) and not (field.listed or field.spec.array_type) and _is_placed(value):
        yield AFFINE


def _is_placed(tensor: object) -> bool:
    affine = getattr(tensor, "affine", None)
    if not isinstance(affine, torch.Tensor):
        return False
    is_identity = torch.equal(affine, torch.eye(len(affine), dtype=affine.dtype))
    return not is_identity or bool(getattr(tensor, "applied_operations", None))


def _of_conversion(image: Any, mode: str) -> Iterator[Loss]:
    if mode == image.mode:
        return
    image = in_plain_mode(image)
    alpha = transparency_of(image) if drops_transparency(image, mode) else None
    if alpha is not None and alpha.getextrema()[0] < 255:
        yield TRANSPARENCY
    if mode in ("1", "P"):
        restored = image.convert(mode).convert("RGB")
        if restored.tobytes() != image.convert("RGB").tobytes():
            yield QUANTIZED


def _of_file(image: Any) -> Iterator[Loss]:
    """What is lost of an image's file.

    An image that a program has made or changed has no format.
    """
    if image.format is None:
        return
    if sys.modules["PIL.ImageFile"].LOAD_TRUNCATED_IMAGES:
        yield FILLED
    with suppress(Exception):  # its file may be closed, or its metadata damaged
        if image.getexif().get(_ORIENTATION, 1) in range(2, 9):
            yield ROTATED
    with suppress(Exception):
        # A camera's MPO is a JPEG with a preview.
        if image.format != "MPO" and image.tell() == 0 and getattr(image, "is_animated", False):
            yield FRAMES
    if image.format in DEEP_FORMATS and len(image.getbands()) > 1 and image.filename:
        # Only an image that is not decoded yet says how it is stored.
        with suppress(OSError), sys.modules["PIL.Image"].open(image.filename) as unread:
            if has_deep_colours(unread):
                yield DEPTH
