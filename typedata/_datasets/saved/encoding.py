"""From checked samples to the Arrow arrays of a saved dataset. docs/formats.md has the format."""

import abc
import datetime
import math
import typing
from collections.abc import Sequence
from itertools import chain
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from torch import Tensor

from typedata._check.arrays import NAMES, NUMPY, bits, flatten
from typedata._datasets.saved.manifest import FORM, JSON, TENSOR, TENSOR_BYTES, JsonText
from typedata._schema.errors import (
    UNKNOWN_SAMPLE,
    Problem,
    SampleError,
    TypedataError,
    exception_text,
)
from typedata._schema.sample import id_of, same
from typedata._schema.spec import dtypes
from typedata._schema.spec.layout import Axis, Field, Record
from typedata._schema.spec.pytypes import is_union
from typedata._schema.tensor_classes.subclasses import is_subclassed, plain
from typedata._schema.text import brief, printable

_NATIVE = {
    str: pa.large_string(),
    bytes: pa.large_binary(),
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    datetime.date: pa.date32(),
}
_NOT_NUMBERS = {"bool", "bfloat16", *dtypes.COMPLEX}
"""The dtypes that Arrow lacks, or packs as bits."""
_HINT = "Leave the field out, or convert it to a tensor, text, bytes or plain containers of these."


class Encoder(abc.ABC):
    """Makes one array of values that are all present."""

    form: bytes | None = None
    """How a reader is to take the array, if not as Python's values."""

    @abc.abstractmethod
    def __call__(self, values: Sequence[Any]) -> pa.Array: ...

    def column(self, name: str, values: Sequence[Any]) -> tuple[pa.Field, pa.Array]:
        """The Arrow field and array for these values, with a null for each `None`."""
        absent = np.array([value is None for value in values], bool)
        array = self([value for value in values if value is not None])
        if absent.any():
            array = array.take(pa.array((~absent).cumsum() - 1, mask=absent))
        return pa.field(name, array.type, metadata=self.form and {FORM: self.form}), array


class Native(Encoder):
    def __init__(self, kind: pa.DataType) -> None:
        self._kind = kind

    def __call__(self, values: Sequence[Any]) -> pa.Array:
        return pa.array(values, self._kind)


class Json(Encoder):
    form = JSON

    def __init__(self, annotation: object) -> None:
        self._text = JsonText(annotation)

    def __call__(self, values: Sequence[Any]) -> pa.Array:
        texts = list(map(self._text.dump, values))
        for value, text in zip(values, texts, strict=True):
            if not same(back := self._text.load(text), value):
                raise ValueError(f"{brief(value)} would come back as {brief(back)}")
        return pa.array(texts, pa.large_string())


class NestedLists(Encoder):
    """Encodes as nested lists the tensors of one dtype, of whose axes at most one varies."""

    form = TENSOR

    def __init__(self, dtype: str, axes: Sequence[Axis]) -> None:
        self._dtype, self._sizes = NUMPY[dtype], [axis.size for axis in axes]

    def __call__(self, values: Sequence[Tensor]) -> pa.Array:
        flat = [bits(plain(value)).ravel() for value in values]
        array = pa.array(np.concatenate([np.empty(0, self._dtype), *flat]))
        for place, size in reversed(list(enumerate(self._sizes))):
            if size is None:
                lengths = np.array([value.shape[place] for value in values], np.int64)
                rows_before = math.prod(filter(None, self._sizes[:place]))
                array = _lists(lengths.repeat(rows_before), array)
            else:
                array = pa.FixedSizeListArray.from_arrays(array, size)
        return array


class Bytes(Encoder):
    """Encodes any tensor as its dtype, its shape and its bytes."""

    form = TENSOR_BYTES

    def __call__(self, values: Sequence[Tensor]) -> pa.Array:
        data = [bits(plain(value)).ravel().view(np.uint8) for value in values]
        parts = {
            "dtype": pa.array([NAMES[value.dtype] for value in values], pa.large_string()),
            "shape": pa.array([list(value.shape) for value in values], pa.large_list(pa.int64())),
            "data": _lists(list(map(len, data)), np.concatenate([np.empty(0, np.uint8), *data])),
        }
        return pa.StructArray.from_arrays(list(parts.values()), list(parts))


class ListEncoder(Encoder):
    def __init__(self, items: Encoder) -> None:
        self._items, self.form = items, items.form

    def __call__(self, values: Sequence[Sequence[Any]]) -> pa.Array:
        return _lists(list(map(len, values)), self._items(list(chain.from_iterable(values))))


class Records(Encoder):
    def __init__(self, record: Record) -> None:
        self._fields = {f: _encoder_of(f) for f in record.fields if f.kind != "computed"}

    def __call__(self, values: Sequence[Any]) -> pa.Array:
        columns = [self._column(field, values) for field in self._fields]
        fields, arrays = zip(*columns, strict=True)
        return pa.StructArray.from_arrays(arrays, fields=fields)

    def _column(self, field: Field, records: Sequence[Any]) -> tuple[pa.Field, pa.Array]:
        values = [record[field.key] for record in records]
        try:
            _require_plain(field, values)
            return self._fields[field].column(field.key, values)
        except (pa.ArrowException, ValueError, OverflowError) as error:
            message = f"cannot be saved: {exception_text(error)}"
            raise CannotSave(Problem(field.name, "saving", message, _HINT)) from None


class CannotSave(Exception):
    """A value that Arrow cannot hold. The argument is the `Problem`."""


def encode(records: Records, samples: Sequence[Any]) -> pa.RecordBatch:
    """The samples as a record batch.

    Raises a `SampleError` that names the sample and the field that Arrow cannot hold.
    """
    try:
        return pa.RecordBatch.from_struct_array(records(samples))
    except CannotSave as error:
        for sample in samples if len(samples) > 1 else ():
            encode(records, [sample])
        [problem], name = error.args, id_of(samples[0]) or UNKNOWN_SAMPLE
        text = printable(f"{name}: {problem.field} {problem.message}")
        raise SampleError(f"{text}\n  {_HINT}", index=name.index, problems=[problem]) from None


def _encoder_of(field: Field) -> Encoder:
    if field.record is not None:
        return Records(field.record)
    if field.view is not None:
        return ListEncoder(Bytes())
    if field.items is not None:
        return ListEncoder(Records(field.items.root))
    if field.kind != "tensor":
        return _of_python_type(field)
    axes, declared = field.axes[field.depth :], field.spec.dtypes
    sizes = [axis.size for axis in axes]
    encoder: Encoder = Bytes()
    is_regular = sizes.count(None) <= 1 and 0 not in sizes and field.variadic_place is None
    if is_regular and len(declared) == 1 and declared[0] not in _NOT_NUMBERS:
        encoder = NestedLists(declared[0], axes)
    for _ in range(field.depth):
        encoder = ListEncoder(encoder)
    return encoder


def _of_python_type(field: Field) -> Encoder:
    annotation = field.spec.python_type
    if (kind := _native_type(annotation)) is not None:
        return Native(kind)
    try:
        return Json(annotation)
    except TypeError:
        message = f"{field.name} cannot be saved: Arrow cannot hold a {field.spec.notation}."
        raise TypedataError(f"{printable(message)} {_HINT}") from None


def _native_type(annotation: Any) -> pa.DataType | None:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is list and arguments:
        items = _native_type(arguments[0])
        return None if items is None else pa.large_list(items)
    if origin is Literal:
        arguments = tuple(map(type, arguments))
    if origin is Literal or is_union(annotation):
        kinds = set(map(_native_type, set(arguments) - {type(None)}))
        return kinds.pop() if len(kinds) == 1 else None
    return _NATIVE.get(annotation)


def _require_plain(field: Field, values: Sequence[Any]) -> None:
    """Raise if saving would lose a tensor's class or metadata.

    A subclass of `Tensor` is saved as its numbers, so a batch must need no more than those.
    """
    holds_tensors = field.kind == "tensor" or field.view is not None
    if not holds_tensors or (field.spec.array_type is None and not field.listed):
        return
    has_canvas = field.spec.array_type is not None and field.spec.within is not None
    depth = field.depth + 1 + field.spec.views
    for value in flatten([each for each in values if each is not None], depth):
        is_declared = type(value).__name__ == field.spec.array_type
        if not is_subclassed(value):
            continue
        # The schema gives boxes their format and canvas again, and the default way of clamping.
        is_usual = has_canvas and vars(value).get("clamping_mode", "soft") == "soft"
        if not (is_declared and (is_usual or not vars(value))):
            raise ValueError(f"its class, {type(value).__name__}, and its metadata would be lost")


def _lists(lengths: Sequence[int] | np.ndarray, items: pa.Array | np.ndarray) -> pa.Array:
    offsets = np.append(0, np.cumsum(lengths, dtype=np.int64))
    return pa.LargeListArray.from_arrays(offsets, items)
