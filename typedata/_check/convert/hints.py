"""Likely causes and their fixes. Each hint holds the term that a user would search for."""

import datetime as dt
import typing
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np

from typedata._schema.spec import dtypes
from typedata._schema.spec.models import FieldSpec

DETACH = "A sample must not hold a graph. Call .detach(), or compute it under torch.no_grad()."
STAY_ON_CPU = "Samples stay on the CPU: call .cpu(), and let the loader's device= move batches."
WIDER_DTYPE = "Correct the value, or declare a dtype that holds it."
HOLDS_ITSELF = "Does a list hold itself?"
FRACTION = "Round it yourself, or declare a float dtype."
FLOAT_ID = "A pandas row makes ints floats beside a float column. Read the column on its own."
UNEVEN = "For lists of lists, declare the inner dim as Ragged(name, per=outer)."
MISSING = (
    "pandas marks a missing value with NaN or NA. Give None for it: None if pd.isna(x) else x."
)
CUT_OFF = "The sample was truncated first. Give ignore_index for what points into the part cut off."
OPTIONAL = "If it can be missing, declare it optional: X | None, or optional: true in a file."
FILL = f"This marks a missing value. Fill it, as with fillna(). {OPTIONAL}"
NOT_SCALED = "The values look like 0..255 and are not scaled for you. Divide by 255."
PCM = "PCM audio is not scaled for you. Divide by 32768."
DECODE = "Decode it first, with .decode(). h5py reads text with dataset.asstr()[...]."

_BY_KIND = {
    "M": 'Choose a unit: value.astype("datetime64[s]").astype("int64") gives seconds.',
    "m": 'Choose a unit: value / np.timedelta64(1, "s") gives seconds.',
    "S": DECODE,
    "V": "Take one column by its name, or all with recfunctions.structured_to_unstructured(value).",
}
"""Hints for the kinds of numpy dtype that are no numbers."""
_BY_TYPE = {
    bytes: DECODE,
    dt.datetime: "Choose a unit: .timestamp() gives seconds.",
    dt.date: "Choose a unit: .toordinal() gives days.",
    dt.timedelta: "Choose a unit: .total_seconds() gives seconds.",
    Enum: "Give its .value, or its .name with classes=[...].",
    dict: "Give its values as one array, or declare a record. For a data frame, use .to_numpy().",
    set: "A set has no order. Give sorted(value).",
}
_BETWEEN: dict[tuple[Any, type], str] = {
    (bytes, str): DECODE,
    (str, bytes): "Encode it first, with .encode().",
    (str, Path): "A path is no URL, and is not empty.",
    (Path | int | Decimal | UUID, str): "Give str(value).",
    (str, dt.datetime): "Give ISO 8601 text to the microsecond, or parse it with strptime.",
    (str, dt.date): "Give ISO 8601 text, such as 2024-01-31, or parse it with strptime.",
    (dt.datetime, dt.date): "It has a time of day or a zone. To drop these, call .date().",
    (dt.date, dt.datetime): "Give it a time of day, with datetime.combine(value, time()).",
    (np.datetime64, dt.date): 'It has a time of day. To drop that: value.astype("datetime64[D]").',
    (np.datetime64, dt.datetime): 'To drop its nanoseconds: value.astype("datetime64[us]").',
    (np.timedelta64, dt.timedelta): 'To drop its nanoseconds: value.astype("timedelta64[us]").',
    (float | str, Decimal): "Give Decimal(str(value)).",
    (tuple | set, list): "Give list(value).",
    (list, tuple): "Give tuple(value).",
}
"""Hints for Python-typed fields, by the type that came and the type that was due."""


def marks_missing(value: object) -> bool:
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(value != value)
    return value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType")


def for_type(value: object, *, in_list: bool = False) -> str:
    """The hint for a value that is no number, where numbers were due."""
    if value is None and in_list:
        return "If it is a gap, declare missing=. For a label, put ignore_index in its place."
    if value is None:
        return OPTIONAL
    if marks_missing(value):
        return FILL
    if isinstance(value, str | Path):
        return (
            "Parse it first. For labels, classes=[...] turns names into ids. For a path, "
            "image_mode or sample_rate decodes the file."
        )
    if isinstance(value, np.generic) and value.dtype.kind in _BY_KIND:
        return _BY_KIND[value.dtype.kind]
    for kind, hint in _BY_TYPE.items():
        if isinstance(value, kind):
            return hint
    return _own_call(value) or "Give a tensor, a numpy array, a PIL image, a list or a number."


def for_object(value: object, annotation: object) -> str | None:
    """The call that converts a value to a Python type, where that would lose or guess something."""
    if marks_missing(value):
        return FILL
    for (kind, target), hint in _BETWEEN.items():
        if isinstance(value, kind) and target in _classes_in(annotation):
            return hint
    return _own_call(value)


def _classes_in(annotation: object) -> list[object]:
    inner = [each for argument in typing.get_args(annotation) for each in _classes_in(argument)]
    return [typing.get_origin(annotation) or annotation, *inner]


def _own_call(value: object) -> str | None:
    """The hint to call a method of scipy's sparse arrays, Arrow's values or pandas' periods."""
    for method in ("toarray", "as_py", "to_pylist", "to_timestamp"):
        if hasattr(type(value), method) and not hasattr(value, "columns"):
            return f"Call .{method}() on it."
    return None


def for_dtype(spec: FieldSpec, array: np.ndarray) -> str:
    if array.dtype.kind not in "biuf":
        return _BY_KIND.get(array.dtype.kind, "Convert it to real numbers first.")
    if dtypes.kind_of(spec.dtypes[0]) != "float":
        return "Convert it yourself, or declare cast=True if it holds only whole values that fit."
    is_unit = spec.max is not None and spec.max <= 1
    if array.dtype == np.uint8:
        hint = "A uint8 image is not scaled for you. Divide by 255"
        return f"{hint}." if is_unit else f"{hint}, or declare cast=True for 0..255."
    if array.dtype == np.int16 and array.ndim <= 2:
        return PCM
    if is_unit and array.size and array.min() >= 0 and 2 <= array.max() <= 255:
        return NOT_SCALED
    return "Convert it yourself, or declare cast=True. Values are not scaled."
