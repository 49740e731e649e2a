"""A small picture of a bad sample's image, with what its rules draw on it."""

import struct
import zlib
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from torch import Tensor

from typedata._arrays import numbers
from typedata._errors import SampleError
from typedata._rules.rule import Outline
from typedata._spec.layout import Dim, Field
from typedata._text import printable
from typedata._validate.checker import Checker

LONGEST_SIDE = 320
MOST_OUTLINES = 200


class Picture(NamedTuple):
    title: str
    problem: str
    height: int
    width: int
    pixels: np.ndarray
    """uint8, `[h, w, 3]`, reduced."""
    outlines: list[Outline]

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


def picture_of(checker: Checker, raw: object, error: SampleError) -> Picture | None:
    """`None` if the sample has no image that is sound enough to draw."""
    try:
        diagnosis = checker.diagnose(raw)
    except Exception:  # a lazy value that cannot be read
        return None
    sound = {f: diagnosis.values[f] for f in diagnosis.sound("tensor") if not f.depth}
    rules = [rule for field in sound for rule in checker.plan.fields[field].rules]
    images = [field for field, value in sound.items() if is_image(field) and _is_flat(value)]
    # First an image that has the dims which some rule refers to.
    canvases = [{axis.dim for axis in rule.axes} for rule in rules if len(rule.axes) == 2]
    images.sort(key=lambda field: not any(dims <= {a.dim for a in field.axes} for dims in canvases))
    if not images or sound[images[0]].is_complex():
        return None
    image = _channels_last(numbers(sound[images[0]]))
    height, width = image.shape[:2]
    drawn: dict[tuple[Dim | None, ...], list[Outline]] = defaultdict(list)
    for rule in rules:
        if shapes := rule.outlines(numbers(sound[rule.field]), height, width):
            drawn[tuple(axis.dim for axis in rule.axes)] += shapes
    # Those on another canvas than the first belong to another image.
    outlines = sorted(next(iter(drawn.values()), []), key=lambda outline: outline.bad)
    title = printable(f"{error._sample} {error._verdict}")
    problem = printable(error.problems[0].headline)
    return Picture(title, problem, height, width, _reduced(image), outlines[-MOST_OUTLINES:])


def _is_flat(image: Tensor) -> bool:
    """With `...` in its shape, it may be a stack of images."""
    return image.ndim in (2, 3) and image.numel() > 0


def _channels_last(image: np.ndarray) -> np.ndarray:
    if image.ndim == 2:
        return image[:, :, None]
    if image.shape[0] <= 4:
        return image.transpose(1, 2, 0)
    return image


def _reduced(image: np.ndarray) -> np.ndarray:
    step = -(-max(image.shape[:2]) // LONGEST_SIDE)
    image = image[::step, ::step, [0, 1, 2] if image.shape[2] >= 3 else [0, 0, 0]]
    if image.dtype == np.uint8:
        return image
    values = np.nan_to_num(image.astype(np.float32), posinf=0, neginf=0)
    return ((values - values.min()) * (255 / (np.ptp(values) or 1))).astype(np.uint8)
