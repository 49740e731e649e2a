"""A raw value reduced to its type, shape and range: all that inference keeps of a sample."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import PurePath
from types import NoneType
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from torch import Tensor

from typedata._audit.infer.files import header_of, may_be_file
from typedata._check.arrays import NAMES, numbers
from typedata._check.convert import containers
from typedata._check.convert.audio import is_rated_array, is_time_first
from typedata._check.convert.casts import FLOAT32_WHOLE, loses_units
from typedata._check.convert.hints import marks_missing
from typedata._check.rules.padded_labels import IGNORED
from typedata._schema.spec.pytypes import TIMES
from typedata._schema.tensor_classes import ARRAY_TYPES
from typedata._schema.tensor_classes.torchvision import box_format_of

MAX_LEVELS = 8
MAX_KEYS = 1000
VOID = 255
"""What segmentation masks hold where a pixel has no class."""
KEPT_ROWS = 32
COORDINATE_COUNTS = (2, 3, 4, 5, 8)
MOST_NAMES, LONGEST_NAME = 100, 32

_PYTHON_DTYPES = {"b": "bool", "i": "int64", "u": "int64", "f": "float32", "c": "complex64"}


_NUMBER_TYPES = (int, float, np.number, np.bool_)


class SeenNumbers(NamedTuple):
    """A number, an array, a PIL image, or lists of these."""

    dtype: str
    shape: tuple[Any, ...]
    """The size on each axis.

    Where rows differ in length, an axis has a tuple of sizes: one for each row.
    """
    python: bool = False
    """Whether these are Python's own numbers, which take any dtype that holds them."""
    low: Any = None
    high: Any = None
    finite: bool = True
    whole: bool = True
    rows: np.ndarray | None = None
    """The first few rows along the last axis, if that could hold a box or a point."""
    needs_float64: bool = False
    negative: bool = False
    """Whether any value is below 0, other than `IGNORED`."""
    item_shapes: tuple[tuple[Any, ...], ...] = ()
    """For a list of arrays or images, the shape of each."""
    array_type: str | None = None
    box_format: str | None = None
    """The format that `BoundingBoxes` carry."""
    image_mode: str | None = None
    sample_rate: int | None = None
    has_inf: bool = False
    has_nulls: bool = False
    """Whether a list has `None` among its numbers, which counts as NaN here."""
    high_but_void: int | None = None
    """For a plane of integers whose greatest value is `VOID`, the next greatest."""
    row_highs: tuple[int, ...] = ()
    """For two rows of integers, which may be the ends of edges, the greatest of each."""

    @property
    def depth(self) -> int:
        """The last axis on which rows differ."""
        return max((n for n, size in enumerate(self.shape) if isinstance(size, tuple)), default=0)

    @property
    def has_uneven_items(self) -> bool:
        """Whether some item of this list is no array, but a list that is empty or ragged."""
        return any(
            len(shape) < len(self.shape) - 1 or any(isinstance(size, tuple) for size in shape)
            for shape in self.item_shapes
        )

    @property
    def is_empty_list(self) -> bool:
        """Whether these are empty lists, which have whatever dtype and further axes are due."""
        return self.shape[-1:] == (0,) and (self.python or len(self.shape) == 1)

    @property
    def is_xyxy(self) -> bool:
        """Whether its rows, read as xyxy boxes, all have an area."""
        if self.rows is None or self.rows.shape[1] != 4:
            return False
        return bool((self.rows[:, 2:] > self.rows[:, :2]).all())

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
    """A Python value that is neither numbers nor a record."""

    type: str
    """The value's type, as a schema file spells it."""
    length: int | None = None
    """The length of a list."""
    names: frozenset[str] | None = None
    """The text in the value, if that is so little that it could name classes."""


class SeenRecord(NamedTuple):
    """A mapping, a dataclass or a tuple. For a list of them, each value has one more axis."""

    values: dict[Any, Any]
    positional: bool = False
    length: int | None = None
    """The length of a list of records."""
    gaps: frozenset[Any] = frozenset()
    """The keys that only some of its items have a value for."""


class SeenFile(NamedTuple):
    """A value that may be a file, or a list of such. Its key's other values decide."""

    opened: SeenNumbers | None
    """What it would be decoded to, or `None` if it cannot be opened."""
    plain: Any
    """What it is if it is not decoded."""
    is_path: bool


Seen = SeenNumbers | SeenObject | SeenRecord | SeenFile

EMPTY_LIST = SeenNumbers("float32", (0,), python=True)
UNKNOWN = SeenObject("Any")


def observe(value: Any, level: int = 0) -> Seen | None:
    """What inference keeps of a raw value. `level` counts the containers around `value`."""
    if value is None:
        return None
    if type(value) in (int, float) and abs(value) < FLOAT32_WHOLE:
        return _small_number(value)
    if level and may_be_file(value):
        header, is_path = header_of(value), not isinstance(value, bytes | dict)
        opened = SeenNumbers(**header._asdict()) if header else None
        return SeenFile(opened, _unopened(value, level), is_path)
    if level and is_rated_array(value):
        seen, rate = observe(value["array"], level + 1), value["sampling_rate"]
        if isinstance(seen, SeenNumbers) and _is_signal(seen) and type(rate) is int:
            return seen._replace(dtype="float32", sample_rate=rate, item_shapes=())
    return _unopened(value, level)


def _is_signal(seen: SeenNumbers) -> bool:
    """Whether these are floats of the shape `time` or `channels time`."""
    if "float" not in seen.dtype or seen.depth or len(seen.shape) not in (1, 2):
        return False
    return seen.shape[1:] not in ((1,), (2,)) and not is_time_first(seen.shape)


def _unopened(value: Any, level: int) -> Seen | None:
    if isinstance(value, str):
        return SeenObject("str", names=_as_names([value]))
    for python_type, name in ((bytes, "bytes"), (PurePath, "Path")):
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
    if isinstance(value, TIMES):
        return _time(value)
    if level >= MAX_LEVELS:
        return UNKNOWN
    is_row = level == 0 or hasattr(value, "_fields")
    if isinstance(value, list | tuple) and not is_row:
        return _sequence(value, level)
    return _record(value, level)


def _small_number(value: float) -> SeenNumbers:
    """What `_python_numbers` gives for it, without numpy. Most of a table's values are such."""
    dtype = "int64" if type(value) is int else "float32"
    negative, whole = value < 0 and value != IGNORED, value % 1 == 0
    return SeenNumbers(dtype, (), True, value, value, whole=whole, negative=negative)


def _time(value: object) -> Seen | None:
    if marks_missing(value):
        return None
    return SeenObject(next(kind.__name__ for kind in TIMES if isinstance(value, kind)))


def _tensor(tensor: Tensor) -> Seen:
    if tensor.dtype not in NAMES or tensor.is_sparse or tensor.is_nested:
        return UNKNOWN
    plain = tensor.detach().cpu().as_subclass(Tensor).resolve_conj().resolve_neg()
    seen = _numbers(numbers(plain), NAMES[tensor.dtype])
    for name, array_type in ARRAY_TYPES.items():
        if array_type.is_named_by(type(tensor)):
            return seen._replace(array_type=name, box_format=box_format_of(tensor))
    return seen


def _array(array: np.ndarray) -> Seen:
    if array.dtype.kind in "biufc" and (dtype := NAMES.get(array.dtype.newbyteorder("="))):
        return _numbers(array, dtype)
    return UNKNOWN


def _as_names(texts: Iterable[str]) -> frozenset[str] | None:
    names = frozenset(map(str, texts))
    if len(names) > MOST_NAMES or any(len(name) > LONGEST_NAME for name in names):
        return None
    return names


def _image(pixels: np.ndarray, mode: str) -> SeenNumbers:
    channels_first = np.atleast_3d(pixels).transpose(2, 0, 1)
    return _numbers(channels_first, pixels.dtype.name)._replace(image_mode=mode)


def _record(value: Any, level: int) -> Seen:
    is_sequence = isinstance(value, tuple | list)
    if is_sequence:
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
    positional = is_sequence and not hasattr(value, "_fields")
    return SeenRecord({key: observe(item, level + 1) for key, item in items.items()}, positional)


def _sequence(items: list[Any] | tuple[Any, ...], level: int) -> Seen:
    if not items:
        return EMPTY_LIST
    is_list = isinstance(items, list)
    of_anything, of_text = SeenObject("tuple"), SeenObject("tuple[str, ...]")
    if is_list:
        of_anything, of_text = SeenObject("list", len(items)), SeenObject("list[str]", len(items))
    if all(map(may_be_file, items)) and level < MAX_LEVELS - 1:
        files: list[Any] = [observe(item, level + 1) for item in items]
        are_texts = all(isinstance(item, str) for item in items)
        plain = of_text._replace(names=_as_names(items)) if are_texts else of_anything
        return SeenFile(_opened_together(files), plain, files[0].is_path)
    if all(isinstance(item, str) for item in items):
        return of_text._replace(names=_as_names(items))
    if all(isinstance(item, _NUMBER_TYPES) for item in items):
        array = np.array(items)
        if array.dtype.kind == "f" and set(map(type, items)) == {int} and min(items) >= 0:
            array = np.array(items, np.uint64)  # numpy makes floats of large and small ones
        return _python_numbers(array) or of_anything
    if is_list and set(map(type, items)) <= {int, float, NoneType}:
        with suppress(OverflowError):
            if with_gaps := _python_numbers(np.array(items, np.float64)):
                return with_gaps._replace(has_nulls=True)
    seen = [observe(item, level + 1) for item in items]
    rows = [row for row in seen if isinstance(row, SeenNumbers)]
    if len(rows) == len(seen) and (stacked := _stacked(rows)):
        return stacked
    if not is_list:
        return SeenRecord(dict(enumerate(seen)), positional=True)
    records = [each for each in seen if _is_keyed(each)]
    if len(records) == len(seen):
        return _spread(records)._replace(length=len(items))
    return of_anything


def _opened_together(files: Sequence[SeenFile]) -> SeenNumbers | None:
    rows = [each.opened for each in files if each.opened is not None]
    return _stacked(rows) if len(rows) == len(files) else None


def _is_keyed(seen: Seen | None) -> TypeGuard[SeenRecord]:
    return isinstance(seen, SeenRecord) and not seen.positional and seen.length is None


def _spread(items: Sequence[SeenRecord]) -> SeenRecord:
    """The items of a list as one record, as a batch has them."""
    values, gaps = {}, set()
    for key in dict.fromkeys(key for item in items for key in item.values):
        given = [item.values[key] for item in items if item.values.get(key) is not None]
        values[key] = _of_all_items(given)
        if len(given) < len(items):
            gaps.add(key)
    return SeenRecord(values, gaps=frozenset(gaps))


def _of_all_items(values: list[Seen]) -> Seen | None:
    if not values:
        return None
    if files := [value for value in values if isinstance(value, SeenFile)]:
        plain = [value.plain if isinstance(value, SeenFile) else value for value in values]
        opened = _opened_together(files) if len(files) == len(values) else None
        return SeenFile(opened, _of_all_items(list(filter(None, plain))), files[0].is_path)
    rows = [value for value in values if isinstance(value, SeenNumbers)]
    if len(rows) == len(values):
        return _stacked(rows) or UNKNOWN
    records = [value for value in values if _is_keyed(value)]
    if len(records) == len(values):
        return _spread(records)
    objects = [value for value in values if isinstance(value, SeenObject)]
    empty = [row for row in rows if row.is_empty_list]
    types = {value.type for value in objects}
    if len(objects) + len(empty) < len(values) or len(types) > 1:
        return UNKNOWN
    if empty and objects[0].length is None:
        return UNKNOWN
    if any(value.names is None for value in objects):
        return SeenObject(types.pop())
    return SeenObject(types.pop(), names=_as_names(n for each in objects for n in each.names or ()))


def _stacked(rows: Sequence[SeenNumbers]) -> SeenNumbers | None:
    """The rows as one value with one more axis, if they have one rank and one dtype."""
    rows = _in_one_mode(rows)
    filled = [row for row in rows if not row.is_empty_list]
    if not filled:
        filled = [max(rows, key=lambda row: len(row.shape))]
    rank = len(filled[0].shape)
    first = filled[0]
    if any(len(row.shape) != rank or row.image_mode != first.image_mode for row in filled):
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
        rows=_first_rows(filled),
        row_highs=_row_highs(rows),
        needs_float64=any(row.needs_float64 for row in filled),
        negative=any(row.negative for row in filled),
        array_type=first.array_type,
        image_mode=first.image_mode,
        sample_rate=first.sample_rate,
        has_inf=any(row.has_inf for row in filled),
        has_nulls=any(row.has_nulls for row in filled),
        item_shapes=() if python else tuple(row.shape for row in rows),
    )


def _in_one_mode(rows: Sequence[SeenNumbers]) -> Sequence[SeenNumbers]:
    """Images as they are once all have the mode with the most channels, as `image_mode` does."""
    if not all(row.image_mode and len(row.shape) == 3 for row in rows):
        return rows
    richest = max(rows, key=lambda row: (row.image_mode == "RGB", row.shape[0]))
    mode, dtype, channels = richest.image_mode, richest.dtype, richest.shape[0]
    return [
        row._replace(image_mode=mode, dtype=dtype, shape=(channels, *row.shape[1:])) for row in rows
    ]


def _row_highs(rows: Sequence[SeenNumbers]) -> tuple[int, ...]:
    if len(rows) != 2 or any(len(row.shape) != 1 or type(row.high) is not int for row in rows):
        return ()
    return tuple(row.high for row in rows)


def _first_rows(values: Sequence[SeenNumbers]) -> np.ndarray | None:
    blocks = [value.rows for value in values[:KEPT_ROWS] if value.rows is not None]
    if len({block.shape[1] for block in blocks}) != 1:
        return None
    return np.concatenate(blocks)[:KEPT_ROWS].copy()


def _python_numbers(array: np.ndarray) -> SeenNumbers | None:
    dtype = _PYTHON_DTYPES.get(array.dtype.kind)
    if dtype is None:
        return None
    needs_float64 = dtype == "float32" and loses_units(array)
    return _numbers(array, dtype)._replace(python=True, needs_float64=needs_float64)


def _numbers(array: np.ndarray, dtype: str) -> SeenNumbers:
    seen = SeenNumbers(dtype, array.shape)
    if array.size == 0:
        return seen
    if array.dtype.kind in "fc":
        whole = array.ndim < 2 and bool((array == array.round()).all())
        finite = bool(np.isfinite(array).all())
        has_inf = not finite and bool(np.isinf(array).any())
        seen = seen._replace(finite=finite, has_inf=has_inf, whole=whole)
    if array.dtype.kind == "c" or not seen.finite:
        return seen
    low = array.min().item()
    negative = low < 0 and (low != IGNORED or bool((array[array != IGNORED] < 0).any()))
    seen = seen._replace(low=low, high=array.max().item(), negative=negative)
    if array.ndim and (width := array.shape[-1]) in COORDINATE_COUNTS:
        rows = array.flat[: KEPT_ROWS * width].reshape(-1, width)
        seen = seen._replace(rows=rows.astype(np.float64))
    if array.shape[:-1] == (2,) and array.dtype.kind in "iu":
        seen = seen._replace(row_highs=tuple(array.max(1).tolist()))
    is_plane = array.ndim >= 2 and all(size == 1 for size in array.shape[:-2])
    if seen.high == VOID and array.dtype.kind in "iu" and is_plane:
        seen = seen._replace(high_but_void=int(array.max(where=array < VOID, initial=0)))
    return seen
