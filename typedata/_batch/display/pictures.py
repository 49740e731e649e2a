"""A small picture of a sample: its image with what is marked on it, its frames, or its lines."""

import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from torch import Tensor

from typedata._batch.display.frames import frames_of, is_image, may_hold_frames
from typedata._batch.display.lines import MOST_LINES, lines_of, may_be_series
from typedata._check.arrays import numbers
from typedata._check.diagnosis.diagnosis import Diagnosis
from typedata._check.diagnosis.state import DiagnosisState
from typedata._check.plan import CheckPlan
from typedata._check.rules.rule import Outline
from typedata._schema.spec.layout import Axis, Dim, Field
from typedata._schema.text import brief

LONGEST_SIDE = 320
LONGEST_FRAME_SIDE = 160
MOST_FRAMES = 4
MOST_OUTLINES = 200
MASK_OPACITY = 0.45
MOST_IDS = 32
"""The most distinct values for which an undeclared plane of integers is drawn as a mask."""
_COLOURS = np.array(
    [
        *([230, 60, 60], [60, 130, 240], [250, 200, 40], [170, 80, 220]),
        *([40, 200, 200], [250, 130, 30], [240, 110, 190], [130, 210, 60]),
    ]
)


class LabelledOutline(NamedTuple):
    """A box or point to draw, with the name of its class."""

    outline: Outline
    label: str


class Canvas(NamedTuple):
    """An image as a page shows it. `height` and `width` are the original's."""

    height: int
    width: int
    pixels: np.ndarray
    """The reduced image: uint8, `[h, w, 3]`."""
    outlines: list[LabelledOutline]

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


class Picture(NamedTuple):
    """What a page shows of one sample."""

    title: str
    caption: str
    images: list[Canvas]
    """One image, or a few frames."""
    lines: list[np.ndarray]


def has_pictures(plan: CheckPlan) -> bool:
    return any(may_hold_frames(field) or may_be_series(field) for field in plan.all_fields)


class _Value(NamedTuple):
    """A usable tensor of the sample, or of an item of one of its lists."""

    holder: DiagnosisState
    field: Field
    array: np.ndarray


def picture_of(plan: CheckPlan, raw: object, first: str | None = None) -> Picture | None:
    """The picture of a sample, or `None` if nothing in it is usable enough to draw.

    The lines of the field that is named `first` come before any others.
    """
    try:
        diagnosis = Diagnosis(plan, raw)
    except Exception:  # a lazy value that cannot be read
        return None
    held = [(each, field) for each in diagnosis.with_items() for field in each.usable("tensor")]
    values = [
        _Value(each, field, numbers(each.values[field])) for each, field in held if not field.depth
    ]
    frames: dict[Field, list[np.ndarray]] = defaultdict(list)
    for each, field in held:
        frames[field] += frames_of(field, each.values[field])
    images, said = _canvases({field: found for field, found in frames.items() if found}, values)
    series = sorted(values, key=lambda each: each.field.name != first)
    every_line = (line for each in series for line in lines_of(each.field, each.array))
    lines = list(islice(every_line, MOST_LINES))
    if not images and not lines:
        return None
    return Picture("", ", ".join(filter(None, [said, _caption(diagnosis)])), images, lines)


def _canvases(
    frames: dict[Field, list[np.ndarray]], values: list[_Value]
) -> tuple[list[Canvas], str]:
    """What is drawn of the field that shows the sample best, and what to say if that is a part."""
    if not frames:
        return [], ""
    marked = [_dims(each.field.within) for each in values if each.field.within]
    field = min(
        frames, key=lambda f: (not any(m <= _dims(f.axes) for m in marked), not is_image(f))
    )
    found = frames[field]
    image = next((each for each in values if each.field is field and each.array.size), None)
    if image is not None and image.array.ndim == 3 and is_image(field):
        canvas = _marked(found[0], [each for each in values if each is not image])
        if len(found) == 1 or canvas.outlines:
            return [canvas], ""
    count = min(len(found), MOST_FRAMES)
    # The middle of each stretch, since the ends of a volume are mostly empty.
    chosen = [found[(2 * number + 1) * len(found) // (2 * count)] for number in range(count)]
    canvases = [
        Canvas(each.shape[0], each.shape[1], _reduced(each, LONGEST_FRAME_SIDE), [])
        for each in chosen
    ]
    return canvases, f"{field.name}: {count} of {len(found):,}" if count < len(found) else ""


def _marked(pixels: np.ndarray, others: list[_Value]) -> Canvas:
    """An image with the masks, boxes and points among the sample's other values."""
    height, width = pixels.shape[:2]
    reduced = _reduced(pixels, LONGEST_SIDE)
    for colours in _masks(others, height, width):
        painted = colours >= 0
        paint = _COLOURS[colours[painted] % len(_COLOURS)]
        reduced[painted] = (1 - MASK_OPACITY) * reduced[painted] + MASK_OPACITY * paint
    return Canvas(height, width, reduced, _outlines(others, height, width))


def _dims(axes: Sequence[Axis]) -> set[Dim | None]:
    return {axis.dim for axis in axes}


def _outlines(values: list[_Value], height: int, width: int) -> list[LabelledOutline]:
    drawn: dict[tuple[Dim | None, ...], list[LabelledOutline]] = defaultdict(list)
    for value in values:
        for rule in value.holder.plan.fields[value.field].rules:
            shapes = rule.outlines(value.array, height, width)
            labels = _labels(value)
            if len(labels) != len(shapes):
                labels = [""] * len(shapes)
            if shapes:
                drawn[tuple(axis.dim for axis in rule.axes)] += map(LabelledOutline, shapes, labels)
    # Those on another canvas than the first belong to another image.
    outlines = sorted(next(iter(drawn.values()), []), key=lambda each: each.outline.bad)
    return outlines[-MOST_OUTLINES:]


def _labels(boxes: _Value) -> list[str]:
    """The classes of a field's boxes, if a field beside it has one for each."""
    rows = [axis.text for axis in boxes.field.axes[:-1]]
    for field in boxes.holder.usable("tensor", "scalar") if boxes.field.spec.boxes else ():
        is_beside = field.parent is boxes.field.parent and not field.depth
        if is_beside and field.spec.classes and [axis.text for axis in field.axes] == rows:
            ids = np.ravel(boxes.holder.values[field]).tolist()
            return [class_name(field, each) for each in ids]
    return []


def class_name(field: Field, number: int) -> str:
    names = field.spec.classes
    if isinstance(names, tuple) and 0 <= number < len(names):
        return names[number]
    return str(number)


def _masks(values: list[_Value], height: int, width: int) -> Iterator[np.ndarray]:
    """For each mask on the image, the number of each reduced pixel's colour, or -1 for none."""
    step = _step(height, width, LONGEST_SIDE)
    for number, (_, field, array) in enumerate(values):
        if array.ndim not in (2, 3) or array.shape[-2:] != (height, width) or not array.size:
            continue
        is_photo = is_image(field) and array.ndim == 3 and len(array) > 1
        if is_photo or array.dtype.kind not in "biu":
            continue
        planes = array[..., ::step, ::step].astype(np.int64)
        is_declared = field.spec.classes or field.spec.array_type == "Mask"
        if not is_declared and len(np.unique(planes)) > MOST_IDS:  # a grey image, or depths
            continue
        planes[planes == field.spec.ignore_index] = 0
        if array.ndim == 3 and len(array) > 1:  # one for each object
            yield np.where(planes.any(0), (planes != 0).argmax(0), -1)
        else:
            ids = planes.reshape(planes.shape[-2:])
            yield np.where(ids > 0, ids + number, -1)


def _caption(sample: DiagnosisState) -> str:
    """A sample's classes, numbers and text, which say what the image should show."""
    said = []
    for field in sample.usable("scalar", "object", "tensor"):
        value = sample.values[field]
        if field.spec.classes and not field.axes:
            said.append(f"{field.name}: {class_name(field, int(value))}")
        elif not isinstance(value, Tensor | list | dict):
            said.append(f"{field.name}: {brief(value)}")
    return ", ".join(said[:4])


def _step(height: int, width: int, longest: int) -> int:
    return -(-max(height, width) // longest)


def _reduced(image: np.ndarray, longest: int) -> np.ndarray:
    step = _step(image.shape[0], image.shape[1], longest)
    image = image[::step, ::step, [0, 1, 2] if image.shape[2] >= 3 else [0, 0, 0]]
    if image.dtype == np.uint8:
        return image
    values = np.nan_to_num(image.astype(np.float32), posinf=0, neginf=0)
    return ((values - values.min()) * (255 / (np.ptp(values) or 1))).astype(np.uint8)
