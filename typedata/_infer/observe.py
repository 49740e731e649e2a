"""A raw value reduced to its type, shape and range: all that inference keeps of a sample."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from typedata._arrays import NAMES, numbers
from typedata._convert import containers

MAX_LEVELS = 8
MAX_KEYS = 1000
VOID = 255
"""What segmentation masks hold where a pixel has no class."""

_PYTHON_DTYPES = {"b": "bool", "i": "int64", "u": "int64", "f": "float32", "c": "complex64"}


_NUMBER_TYPES = (int, float, np.number, np.bool_)


class SeenNumbers(NamedTuple):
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
    is_xyxy: bool = False
    """Whether, read as xyxy boxes, all have an area."""
    image_mode: str | None = None
    high_but_void: int | None = None
    """For a plane of integers whose greatest value is `VOID`, the next greatest."""

    @property
    def depth(self) -> int:
        """The last axis on which rows differ."""
        return max((n for n, size in enumerate(self.shape) if isinstance(size, tuple)), default=0)

    @property
    def is_empty_list(self) -> bool:
        """Whether these are empty lists, which have whatever dtype and further axes are due."""
        return self.shape[-1:] == (0,) and (self.python or len(self.shape) == 1)

    def sizes_on(self, axis: int) -> tuple[int, ...]:
        """A size for each row."""
        size = self.shape[axis] if axis < len(self.shape) else 0
        if isinstance(size, tuple):
            return size
        if axis == 0:
            return (size,)
        row_count = sum(self.sizes_on(axis - 1))
        return (size,) * row_count


class SeenObject(NamedTuple):
    """Any other Python value."""

    type: str
    """As a schema file spells it."""


class SeenRecord(NamedTuple):
    """A mapping, a dataclass or a tuple."""

    values: dict[Any, Any]
    positional: bool = False


Seen = SeenNumbers | SeenObject | SeenRecord

EMPTY_LIST = SeenNumbers("float32", (0,), python=True)
UNKNOWN = SeenObject("Any")


def observe(value: Any, level: int = 0) -> Seen | None:
    """`level` counts the containers around `value`."""
    if value is None:
        return None
    for python_type, name in ((str, "str"), (bytes, "bytes"), (PurePath, "Path")):
        if isinstance(value, python_type):
            return SeenObject(name)
    if isinstance(value, Tensor):
        return _tensor(value)
    if isinstance(value, _NUMBER_TYPES):
        return _python_numbers(np.asarray(value)) or UNKNOWN
    if isinstance(value, np.ndarray):
        return _array(value)
    if hasattr(value, "getbands"):  # a PIL image
        return _image(np.asarray(value), value.mode)
    if level >= MAX_LEVELS:
        return UNKNOWN
    is_row = isinstance(value, tuple) and (level == 0 or hasattr(value, "_fields"))
    if isinstance(value, list | tuple) and not is_row:
        return _sequence(value, level)
    return _record(value, level)


def _tensor(tensor: Tensor) -> Seen:
    if tensor.dtype not in NAMES or tensor.is_sparse or tensor.is_nested:
        return UNKNOWN
    plain = tensor.detach().cpu().as_subclass(Tensor).resolve_conj().resolve_neg()
    return _numbers(numbers(plain), NAMES[tensor.dtype])


def _array(array: np.ndarray) -> Seen:
    if array.dtype.kind in "biufc" and (dtype := NAMES.get(array.dtype.newbyteorder("="))):
        return _numbers(array, dtype)
    return UNKNOWN


def _image(pixels: np.ndarray, mode: str) -> SeenNumbers:
    channels_first = np.atleast_3d(pixels).transpose(2, 0, 1)
    return _numbers(channels_first, pixels.dtype.name)._replace(image_mode=mode)


def _record(value: Any, level: int) -> Seen:
    if isinstance(value, tuple):
        items = dict(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    elif containers.is_ordered(value):
        items = dict(
            zip(containers.names_in_order(value), containers.values_in_order(value), strict=True)
        )
    elif (entries := containers.entries_of(value)) is not None:
        items = entries
        keys_are_data = len(items) > MAX_KEYS or not all(isinstance(key, str) for key in items)
        if level and keys_are_data:
            return SeenObject("dict") if isinstance(value, dict) else UNKNOWN
    else:
        return UNKNOWN
    positional = isinstance(value, tuple) and not hasattr(value, "_fields")
    return SeenRecord({key: observe(item, level + 1) for key, item in items.items()}, positional)


def _sequence(items: list[Any] | tuple[Any, ...], level: int) -> Seen:
    if not items:
        return EMPTY_LIST
    is_list = isinstance(items, list)
    if is_list:
        of_anything, of_text = SeenObject("list"), SeenObject("list[str]")
    else:
        of_anything, of_text = SeenObject("tuple"), SeenObject("tuple[str, ...]")
    if all(isinstance(item, str) for item in items):
        return of_text
    if all(isinstance(item, _NUMBER_TYPES) for item in items):
        return _python_numbers(np.array(items)) or of_anything
    seen = [observe(item, level + 1) for item in items]
    rows = [row for row in seen if isinstance(row, SeenNumbers)]
    if len(rows) == len(seen) and (stacked := _stacked(rows)):
        return stacked
    if is_list:
        return of_anything
    return SeenRecord(dict(enumerate(seen)), positional=True)


def _stacked(rows: Sequence[SeenNumbers]) -> SeenNumbers | None:
    """The rows as one value with one more axis, if they have one rank and one dtype."""
    filled = [row for row in rows if not row.is_empty_list]
    if not filled:
        filled = [max(rows, key=lambda row: len(row.shape))]
    rank = len(filled[0].shape)
    if any(len(row.shape) != rank or row.image_mode for row in filled):
        return None
    if any(len(row.shape) > rank for row in rows):
        return None
    dtypes = {row.dtype for row in filled}
    python = all(row.python for row in filled)
    if len(dtypes) > 1 and not python:
        return None
    dtype = max(dtypes)  # of Python's numbers, int64 wins over bool
    if "float32" in dtypes:
        dtype = "float32"

    shape: list[Any] = [len(rows)]
    for axis in range(rank):
        sizes = {row.shape[axis] for row in rows if axis < len(row.shape)}
        if len(sizes) == 1 and isinstance(filled[0].shape[axis], int):
            shape.append(sizes.pop())
        else:
            shape.append(tuple(size for row in rows for size in row.sizes_on(axis)))
    return SeenNumbers(
        dtype,
        tuple(shape),
        python=python,
        low=min((row.low for row in filled if row.low is not None), default=None),
        high=max((row.high for row in filled if row.high is not None), default=None),
        finite=all(row.finite for row in filled),
        whole=all(row.whole for row in filled),
        is_xyxy=all(row.is_xyxy for row in filled),
    )


def _python_numbers(array: np.ndarray) -> SeenNumbers | None:
    dtype = _PYTHON_DTYPES.get(array.dtype.kind)
    if dtype is None:
        return None
    return _numbers(array, dtype)._replace(python=True)


def _numbers(array: np.ndarray, dtype: str) -> SeenNumbers:
    seen = SeenNumbers(dtype, array.shape)
    if array.size == 0:
        return seen
    if array.dtype.kind in "fc":
        whole = array.ndim < 2 and bool((array == array.round()).all())
        seen = seen._replace(finite=bool(np.isfinite(array).all()), whole=whole)
    if array.dtype.kind == "c" or not seen.finite:
        return seen
    is_xyxy = array.shape[-1:] == (4,) and bool((array[..., 2:] > array[..., :2]).all())
    seen = seen._replace(low=array.min().item(), high=array.max().item(), is_xyxy=is_xyxy)
    is_plane = array.ndim >= 2 and all(size == 1 for size in array.shape[:-2])
    if seen.high == VOID and array.dtype.kind in "iu" and is_plane:
        seen = seen._replace(high_but_void=int(array.max(where=array < VOID, initial=0)))
    return seen
