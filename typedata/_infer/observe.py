"""A raw value reduced to its type, shape and range: all that inference keeps of a sample."""

import dataclasses
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from typedata._arrays import NAMES, numbers

MAX_LEVELS = 8
MAX_KEYS = 1000
VOID = 255
"""What segmentation masks hold where a pixel has no class."""

_PYTHON_DTYPES = {"b": "bool", "i": "int64", "u": "int64", "f": "float32", "c": "complex64"}


class Numbers(NamedTuple):
    """A number, an array, a PIL image, or lists of these."""

    dtype: str
    shape: tuple[Any, ...]
    """Where rows differ in length, an axis has a tuple of sizes: one for each row."""
    python: bool = False
    """Python's own numbers, which take any dtype that holds them."""
    low: Any = None
    high: Any = None
    finite: bool = True
    whole: bool = True
    corners: bool = False
    """Whether, read as xyxy boxes, all have an area."""
    image_mode: str | None = None
    high_but_void: int | None = None
    """For a plane of integers whose greatest value is `VOID`, the next greatest."""

    @property
    def depth(self) -> int:
        """The last axis on which rows differ."""
        return max((n for n, size in enumerate(self.shape) if isinstance(size, tuple)), default=0)

    @property
    def is_open(self) -> bool:
        """Whether these are empty lists, which have whatever dtype and further axes are due."""
        return self.shape[-1:] == (0,) and (self.python or len(self.shape) == 1)

    def sizes_on(self, axis: int) -> tuple[int, ...]:
        """A size for each row."""
        size = self.shape[axis] if axis < len(self.shape) else 0
        rows = sum(self.sizes_on(axis - 1)) if axis else 1
        return size if isinstance(size, tuple) else (size,) * rows


class Object(NamedTuple):
    type: str
    """As a schema file spells it."""


class Keys(NamedTuple):
    """A mapping, a dataclass or a tuple."""

    values: dict[Any, Any]
    positional: bool = False


EMPTY_LIST = Numbers("float32", (0,), python=True)


def observe(value: Any, level: int = 0) -> Numbers | Object | Keys | None:
    if value is None:
        return None
    if isinstance(value, str | bytes | PurePath):
        return Object(
            "str" if isinstance(value, str) else "bytes" if isinstance(value, bytes) else "Path"
        )
    if isinstance(value, Tensor):
        if value.dtype not in NAMES or value.is_sparse or value.is_nested:
            return Object("Any")
        plain = value.detach().cpu().as_subclass(Tensor).resolve_conj().resolve_neg()
        return _numbers(numbers(plain), NAMES[value.dtype])
    if isinstance(value, int | float | np.number | np.bool_):
        return _python(np.asarray(value)) or Object("Any")
    if isinstance(value, np.ndarray):
        dtype = NAMES.get(value.dtype.newbyteorder("=")) if value.dtype.kind in "biufc" else None
        return _numbers(value, dtype) if dtype else Object("Any")
    if hasattr(value, "getbands"):
        return _image(value)
    if level >= MAX_LEVELS:
        return Object("Any")
    is_row = isinstance(value, tuple) and (not level or hasattr(value, "_fields"))
    if isinstance(value, list | tuple) and not is_row:
        return _sequence(value, level)
    return _record(value, level)


def _record(value: Any, level: int) -> Keys | Object:
    if isinstance(value, tuple):
        items = dict(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    elif callable(getattr(value, "keys", None)) and hasattr(value, "__getitem__"):
        items = {key: value[key] for key in value.keys()}  # noqa: SIM118
        if level and (len(items) > MAX_KEYS or not all(isinstance(key, str) for key in items)):
            return Object("dict" if isinstance(value, dict) else "Any")
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        items = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    else:
        return Object("Any")
    positional = isinstance(value, tuple) and not hasattr(value, "_fields")
    return Keys({key: observe(item, level + 1) for key, item in items.items()}, positional)


def _image(image: Any) -> Numbers:
    pixels = np.asarray(image)
    pixels = pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)
    return _numbers(pixels, pixels.dtype.name)._replace(image_mode=image.mode)


def _sequence(items: Any, level: int) -> Numbers | Object | Keys:
    name = "list" if isinstance(items, list) else "tuple"
    if not items:
        return EMPTY_LIST
    if all(isinstance(item, str) for item in items):
        return Object("list[str]" if name == "list" else "tuple[str, ...]")
    if all(isinstance(item, int | float | np.number | np.bool_) for item in items):
        return _python(np.array(items)) or Object(name)
    rows = [observe(item, level + 1) for item in items]
    if all(isinstance(row, Numbers) for row in rows) and (joined := _joined(rows)):
        return joined
    return Keys(dict(enumerate(rows)), positional=True) if name == "tuple" else Object(name)


def _joined(rows: list[Any]) -> Numbers | None:
    filled = [row for row in rows if not row.is_open] or [max(rows, key=lambda r: len(r.shape))]
    rank, dtypes = len(filled[0].shape), {row.dtype for row in filled}
    python = all(row.python for row in filled)
    if any(len(row.shape) != rank or row.image_mode for row in filled):
        return None
    if (len(dtypes) > 1 and not python) or any(len(row.shape) > rank for row in rows):
        return None
    shape: list[Any] = [len(rows)]
    for axis in range(rank):
        sizes = {row.shape[axis] for row in rows if axis < len(row.shape)}
        if len(sizes) == 1 and isinstance(filled[0].shape[axis], int):
            shape += sizes
        else:
            shape.append(tuple(size for row in rows for size in row.sizes_on(axis)))
    return Numbers(
        "float32" if len(dtypes) > 1 and "float32" in dtypes else max(dtypes),
        tuple(shape),
        python,
        min((row.low for row in filled if row.low is not None), default=None),
        max((row.high for row in filled if row.high is not None), default=None),
        all(row.finite for row in filled),
        all(row.whole for row in filled),
        all(row.corners for row in filled),
    )


def _python(array: np.ndarray) -> Numbers | None:
    dtype = _PYTHON_DTYPES.get(array.dtype.kind)
    return _numbers(array, dtype)._replace(python=True) if dtype else None


def _numbers(array: np.ndarray, dtype: str) -> Numbers:
    seen = Numbers(dtype, array.shape)
    if array.size == 0:
        return seen
    if array.dtype.kind in "fc":
        whole = array.ndim < 2 and bool((array == array.round()).all())
        seen = seen._replace(finite=bool(np.isfinite(array).all()), whole=whole)
    if array.dtype.kind == "c" or not seen.finite:
        return seen
    corners = array.shape[-1:] == (4,) and bool((array[..., 2:] > array[..., :2]).all())
    seen = seen._replace(low=array.min().item(), high=array.max().item(), corners=corners)
    is_plane = array.ndim >= 2 and all(size == 1 for size in array.shape[:-2])
    if seen.high == VOID and array.dtype.kind in "iu" and is_plane:
        seen = seen._replace(high_but_void=int(array.max(where=array < VOID, initial=0)))
    return seen
