"""A small picture of a bad sample's image, with its boxes."""

import struct
import zlib
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from typedata._arrays import numbers
from typedata._spec.layout import Field
from typedata._validate.boxes import TO_CORNERS
from typedata._validate.checker import Checker

LONGEST_SIDE = 320
MOST_BOXES = 200


class Box(NamedTuple):
    corners: tuple[float, ...]
    """In the full image's pixels."""
    bad: bool


class Picture(NamedTuple):
    caption: str
    height: int
    width: int
    pixels: np.ndarray
    """uint8, `[h, w, 3]`, reduced."""
    boxes: list[Box]

    def png(self) -> bytes:
        height, width, _ = self.pixels.shape
        rows = np.pad(self.pixels.reshape(height, -1), ((0, 0), (1, 0)))  # filter type 0
        chunks = [
            b"IHDR" + struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0),
            b"IDAT" + zlib.compress(rows.tobytes()),
            b"IEND",
        ]
        return b"\x89PNG\r\n\x1a\n" + b"".join(
            struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
            for chunk in chunks
        )


def is_image(field: Field) -> bool:
    sizes = [axis.size for axis in field.axes]
    has_channels = len(sizes) == 3 and (sizes[0] in (1, 3, 4) or sizes[2] in (1, 3))
    return (
        field.kind == "tensor" and not field.depth and bool(field.spec.image_mode or has_channels)
    )


def picture_of(checker: Checker, raw: Any, caption: str) -> Picture | None:
    """`None` if the sample has no image that is sound enough to draw."""
    try:
        inspection = checker.inspect(raw)
    except Exception:  # a lazy value that cannot be read
        return None
    sound = {
        field: inspection.row[field.slot]
        for field in checker.layout.fields
        if field not in inspection.failed and isinstance(inspection.row[field.slot], Tensor)
    }
    boxed = next((field for field in sound if field.spec.boxes), None)
    frame = {axis.dim for axis in boxed.within} if boxed else set()
    images = [field for field, value in sound.items() if is_image(field) and value.numel()]
    images.sort(key=lambda field: not frame <= {axis.dim for axis in field.axes})
    if not images or sound[images[0]].is_complex():
        return None
    image = _channels_last(numbers(sound[images[0]]))
    height, width = image.shape[:2]
    boxes = []
    if boxed is not None and (rule := checker.checks[boxed.slot].boxes) is not None:
        scale = (width, height) * 2 if boxed.spec.normalized else (1,) * 4
        for row in numbers(sound[boxed]).reshape(-1, 1, 4):
            if np.isfinite(row).all():
                corners = np.multiply(TO_CORNERS[rule.format](*row[0].tolist()), scale)
                holds = rule.holds(row, (height, width) if boxed.within else ())
                boxes.append(Box(tuple(corners.tolist()), not holds))
    boxes.sort(key=lambda box: box.bad)
    return Picture(caption, height, width, _reduced(image), boxes[-MOST_BOXES:])


def _channels_last(image: np.ndarray) -> np.ndarray:
    if image.ndim == 2:
        return image[:, :, None]
    return image.transpose(1, 2, 0) if image.shape[0] <= 4 else image


def _reduced(image: np.ndarray) -> np.ndarray:
    step = -(-max(image.shape[:2]) // LONGEST_SIDE)
    image = image[::step, ::step, [0, 1, 2] if image.shape[2] >= 3 else [0, 0, 0]]
    if image.dtype == np.uint8:
        return image
    values = np.nan_to_num(image.astype(np.float32), posinf=0, neginf=0)
    return ((values - values.min()) * (255 / (np.ptp(values) or 1))).astype(np.uint8)
