"""Likely causes and their fixes. Each hint holds the term that a user would search for."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from typedata._spec import dtypes
from typedata._spec.layout import Field
from typedata._spec.models import FieldSpec

DETACH = "A sample must not hold a graph. Call .detach(), or compute it under torch.no_grad()."
STAY_ON_CPU = "Samples stay on the CPU: call .cpu(), and let the loader's device= move batches."
WIDER_DTYPE = "Correct the value, or declare a dtype that holds it."
HOLDS_ITSELF = "Does a list hold itself?"
FRACTION = "Round it yourself, or declare a float dtype."
FLOAT_ID = "A pandas row makes ints floats beside a float column. Read the column on its own."
UNEVEN = "For lists of lists, declare the inner dim as Ragged(name, per=outer)."
MISSING = "pandas marks a missing value with NaN or NA. Give None for it, or leave the key out."
CUT_OFF = "The sample was truncated first. Give ignore_index for what points into the part cut off."


def marks_missing(value: object) -> bool:
    is_nan = isinstance(value, float | np.floating) and value != value
    return bool(is_nan) or type(value).__name__ in ("NAType", "NaTType")


def for_type(value: object, *, in_list: bool = False) -> str:
    if value is None and in_list:
        return "Put a number in its place, and declare that as ignore_index."
    if value is None:
        return "If it can be missing, declare it optional: X | None, or optional: true in a file."
    if isinstance(value, str | Path):
        return "Parse or load it first. For labels, classes=[...] turns names into ids."
    if isinstance(value, bytes):
        return "Decode it first."
    return "Give a tensor, a numpy array, a PIL image, a list or a number."


def for_dtype(spec: FieldSpec, array: np.ndarray) -> str:
    if array.dtype.kind not in "biuf":
        return "Convert it to real numbers first."
    if dtypes.kind_of(spec.dtypes[0]) != "float":
        return "Convert it yourself, or declare cast=True if it holds only whole values that fit."
    if array.dtype == np.uint8:
        return (
            "A uint8 image is not scaled for you. Divide by 255, or declare cast=True for 0..255."
        )
    if array.dtype == np.int16:
        return "PCM audio is not scaled for you. Divide by 32768, or declare cast=True."
    return "Convert it yourself, or declare cast=True. Values are not scaled."


def for_shape(
    field: Field, given: object, shape: Sequence[int], due: Sequence[int | None] | None = None
) -> str:
    """Why `given` might have `shape` where the sizes `due` (`None`: any) were due."""
    shape = tuple(shape)
    if due is None:
        due = [axis.size for axis in field.axes]
    due = tuple(due)

    def matches(sizes: Sequence[int]) -> bool:
        return len(sizes) == len(due) and all(
            d in (None, s) for d, s in zip(due, sizes, strict=True)
        )

    is_float_tensor = isinstance(given, torch.Tensor) and given.dtype is torch.float32
    if is_float_tensor and len(shape) == 1 and due in ((), (1,)) and shape != (1,):
        fix = "torch.tensor([label])" if due else "the label itself"
        return f"torch.FloatTensor(n) makes n uninitialised values, not the value n. Return {fix}."
    if hint := _for_image(shape, due):
        return hint
    if shape == () and len(due) == 1:
        one = "one box" if any(each.spec.boxes for each in field.parent.fields) else "one element"
        return f"squeeze() drops this axis when there is {one}. Use reshape(-1)."
    like_stereo = len(shape) == 2 and 2 in shape and max(shape) > 16
    if like_stereo and due in ((1, None), (None,), (None, 1)):
        return "Two channels look like stereo. Mix them down to mono with mean()."
    for place in range(len(shape) + 1):
        if matches((*shape[:place], 1, *shape[place:])):
            return (
                f"Axis {place} is missing: squeeze() drops axes of size 1. Use unsqueeze({place})."
            )
        if shape[place : place + 1] == (1,) and matches(shape[:place] + shape[place + 1 :]):
            return f"Axis {place} of size 1 is one too many. Use squeeze({place})."
    if len(shape) == 2 and matches(shape[::-1]):
        return "The two axes look transposed. Use .T."
    if len(shape) == len(due) == len(field.axes):
        for axis, size, wanted in zip(field.axes, shape, due, strict=True):
            if wanted not in (None, size) and axis.size is None:
                return (
                    f"{axis.text} has one size throughout a sample. Filter, crop or cut these "
                    "fields together, or give this axis a name of its own."
                )
        return "If this size varies between samples, give it a name and list that in ragged."
    return "Nothing is reshaped for you."


def _for_image(shape: tuple[int, ...], due: tuple[int | None, ...]) -> str:
    if len(due) != 3 or len(shape) not in (2, 3):
        return ""
    to_rgb = "Use image.convert('RGB'), or declare image_mode='RGB' and return the PIL image."
    if due[0] in (1, 3) and len(shape) == 3 and shape[0] != due[0] == shape[2]:
        return "This is channels last. Use permute(2, 0, 1), or declare image_mode for PIL images."
    if due[2] == 3 and len(shape) == 3 and shape[0] == 3 != shape[2]:
        return "This is channels first. Use permute(1, 2, 0)."
    if 3 not in (due[0], due[2]):
        return ""
    channels = shape[0 if due[0] == 3 else -1]
    if len(shape) == 2 or channels == 1:
        return f"This looks like a grey image. {to_rgb}"
    if channels != 3 and 4 in (shape[0], shape[2]):
        return f"Four channels look like RGBA or CMYK. {to_rgb}"
    return ""
