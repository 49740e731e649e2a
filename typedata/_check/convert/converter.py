"""The conversion of one field's numbers: tensors, arrays, images, lists and scalars."""

import operator
import struct
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from typedata._check.arrays import NAMES, NUMPY, Array, as_tensor, flatten, numbers
from typedata._check.convert import hints
from typedata._check.convert.array_types import ClassWrapper
from typedata._check.convert.audio import AudioDecoder
from typedata._check.convert.casts import cast
from typedata._check.convert.files import Decoder
from typedata._check.convert.image_files import ImageDecoder
from typedata._check.convert.images import frame_of, frames_of, is_pil_image
from typedata._check.convert.mismatch import Mismatch, describe
from typedata._check.convert.near_types import (
    EXACT_NUMBERS,
    is_null,
    items_with_nulls,
    plain_numbers,
    refuse_gaps,
)
from typedata._check.convert.records import Channels
from typedata._check.convert.shape_hints import for_shape
from typedata._schema.spec import dtypes
from typedata._schema.spec.layout import Field
from typedata._schema.spec.shapes import MAX_AXES
from typedata._schema.tensor_classes.subclasses import is_subclassed, with_class_of
from typedata._schema.tensor_classes.torchvision import box_format_of
from typedata._schema.text import brief, suggest

_KINDS = {"b": "bool", "i": "integer", "u": "integer", "f": "float", "c": "complex"}
_PYTHON_VALUES = (list, tuple, range, int, float, complex, str, np.generic, *EXACT_NUMBERS)
_STRUCT_CODES = {int: ("q", np.dtype(np.int64)), float: ("d", np.dtype(np.float64))}

NestedShape = tuple[int | tuple[int, ...] | None, ...]
"""The size on each axis: a tuple of sizes where it has `per`, and `None` where it is unknown."""


class Converter:
    """Converts one field's values. A result may share memory with what was given."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self.spec = field.spec
        self.notation = field.spec.notation
        self.dtypes = field.spec.dtypes
        self.dtype_by_kind = {dtypes.kind_of(name): name for name in reversed(self.dtypes)}
        self.holds_coordinates = bool(self.spec.boxes or self.spec.points)
        self.wrapper = ClassWrapper(field)
        self.empty_shape = _empty_shape(field)
        self.decoder = _decoder_of(field)
        self.class_ids: dict[str, int] = {}
        if isinstance(self.spec.classes, tuple):
            self.class_ids = {name: number for number, name in enumerate(self.spec.classes)}

    def array(self, value: Any) -> Array:
        """`value` as one tensor or array of a declared dtype."""
        if type(value) is list:
            return self.from_python(value)
        if isinstance(value, Tensor):
            tensor = self._plain_tensor(value)
            if NAMES[tensor.dtype] in self.dtypes:
                return tensor
            return self._from_array(numbers(tensor), value)
        if self.spec.missing is not None and (items := items_with_nulls(value)) is not None:
            return self.from_python(items)
        if isinstance(value, np.ndarray):
            if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
                raise self._refuse("masked", "a masked array", "Say what is missing with filled().")
            if value.dtype.kind in "OUT":
                return self.from_python(value.tolist())
            return self._from_array(np.asarray(value), value)
        if isinstance(value, np.generic) and NAMES.get(value.dtype) in self.dtypes:
            return np.asarray(value)
        if type(value) is Channels:
            self._require_one_length(value)
            return as_tensor(self.from_python(value)).movedim(0, -1).contiguous()
        if isinstance(value, _PYTHON_VALUES):
            return self.from_python(value)
        if is_pil_image(value):
            return self._from_array(frame_of(value, self.field), value)
        if hasattr(value, "__array__"):
            refuse_gaps(value, self.spec)
            return self.array(np.asarray(value))
        raise self._refuse("type", describe(value), hints.for_type(value))

    def scalar(self, value: Any) -> int | float | bool:
        """The Python value of an `int`, `float` or `bool` field."""
        if self.spec.missing is not None and is_null(value):
            value = self.spec.missing
        if isinstance(value, Tensor):
            self._plain_tensor(value)
        shape = getattr(value, "shape", ())
        if isinstance(value, list | tuple):
            shape = (len(value),)
        if len(shape):
            raise self._refuse("shape", describe(value), for_shape(self.field, value, shape))
        if isinstance(value, Tensor):
            value = numbers(value)[()]
        elif hasattr(value, "__array__") and not isinstance(value, np.generic):
            value = np.asanyarray(value)[()]
        if (
            isinstance(value, np.integer)
            and value.dtype.kind != "m"
            and self.spec.type == "int"
            and value < 2**63
        ):
            return int(value)
        converted: int | float | bool = self.array(value).item()
        if self.spec.type == "float":  # a sample keeps every digit; only the batch is float32
            return float(value)
        return converted

    def arrays(self, value: Any, depth: int) -> Any:
        """`value` as an array, or with `per` as lists of them, `depth` deep. Subclasses stay."""
        if depth == 0:
            array = self.array(value if self.decoder is None else self.decoder.decoded(value))
            if self.empty_shape is not None and array.shape == (0,):
                array = array.reshape(self.empty_shape)
            if type(value) is not Tensor and isinstance(value, Tensor) and is_subclassed(value):
                self.wrapper.check_class(value)
                return with_class_of(value, as_tensor(array))
            return array
        if not isinstance(value, list | tuple) and not getattr(value, "shape", None):
            raise self._refuse("type", describe(value), "With per, give a list of tensors.")
        if type(value) is Channels:
            self._require_one_length(value)
            value = map(Channels, zip(*value, strict=True))
        return [self.arrays(item, depth - 1) for item in value]

    def for_sample(self, value: Any) -> Any:
        """What a checked sample holds: a Python number, a tensor, or lists of tensors."""
        if self.field.kind == "scalar":
            return self.scalar(value)
        return _as_tensors(self.arrays(value, self.field.depth))

    def nested_shape(self, value: list[Any]) -> NestedShape:
        """The shape of the converted lists of a field with `per`."""
        depth, axes = self.field.depth, self.field.axes
        pieces = list(flatten(value, depth))
        shapes = [tuple(piece.shape) for piece in pieces]
        # An empty list of rows gives no size to the axes behind.
        telling = set(shapes) - {(0,)} if self.field.holds_rows else set(shapes)
        if any(len(shape) != len(axes) - depth for shape in telling):
            raise self._refuse_items(shapes)
        own: list[Any] = []
        for place, axis in enumerate(axes[depth:]):
            if axis.ragged is not None:
                own.append(tuple(shape[place] for shape in shapes))
            elif len(sizes := {shape[place] for shape in telling}) > 1:
                raise self._refuse_items(shapes)
            else:
                own.append(next(iter(sizes), axis.size))
        if len({NAMES[piece.dtype] for piece in pieces if 0 not in piece.shape}) > 1:
            raise self._refuse("dtype", "items of several dtypes", "Declare one exact dtype.")
        inner = [tuple(map(len, flatten(value, level))) for level in range(1, depth)]
        return (len(value), *inner, *own)

    def _refuse_items(self, shapes: list[tuple[int, ...]]) -> Mismatch:
        found = [list(shape) for shape in dict.fromkeys(shapes)]
        wanted = " ".join(axis.text for axis in self.field.axes[self.field.depth :])
        hint = f"With per, each item of the list has the shape [{wanted}]."
        return self._refuse("shape", f"items of shape {brief(found)[1:-1]}", hint)

    def copy_target(self, dtype: torch.dtype | np.dtype) -> str | None:
        """The dtype that arrays of `dtype` become, if a plain copy can convert them.

        Such a copy changes no value, or it rounds floats and must watch for overflow.
        """
        if (name := NAMES.get(dtype)) in self.dtypes:
            return name
        if not isinstance(dtype, np.dtype):  # torch would not tell of an overflow
            return None
        target = self.dtype_by_kind.get(_KINDS.get(dtype.kind, ""))
        if target is None or target == "bfloat16" or not dtype.isnative:
            return None
        if dtype.kind == "f" or np.can_cast(dtype, NUMPY[target]):
            return target
        return None

    def _refuse(self, kind: str, got: str, hint: str = "") -> Mismatch:
        return Mismatch(kind, f"expected {self.notation}, got {got}", hint)

    def _require_one_length(self, channels: Channels) -> None:
        lengths = list(map(operator.length_hint, channels))
        if len(set(lengths)) > 1:
            got = f"the lengths {lengths} in {list(self.spec.source_keys)}"
            raise self._refuse("shape", got, "These keys are stacked, so cut or fill them alike.")

    def _plain_tensor(self, value: Tensor) -> Tensor:
        if value.requires_grad:
            raise self._refuse("grad", "a tensor that requires grad", hints.DETACH)
        if not value.is_cpu:
            raise self._refuse("device", f"a tensor on {value.device}", hints.STAY_ON_CPU)
        if value.layout is not torch.strided or value.is_nested:
            raise self._refuse("layout", "a sparse or nested tensor", "Use to_dense() or unbind().")
        if value.dtype not in NAMES:
            raise self._refuse("dtype", describe(value), "Convert it with .to() or dequantize().")
        if type(value) is not Tensor:
            declared, found = self.spec.boxes, box_format_of(value)
            if declared is not None and found not in (None, declared):
                message = f"expected {declared} boxes, got a {type(value).__name__} in {found}"
                raise Mismatch("boxes", message, f"Convert them, or declare boxes={found!r}.")
            value = value.as_subclass(Tensor)
        if value.is_conj() or value.is_neg():
            return value.resolve_conj().resolve_neg()
        return value

    def _from_array(self, array: np.ndarray, given: object) -> Array:
        """An array in a declared dtype. It converts within its kind only, unless with `cast`."""
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        if NAMES.get(array.dtype) in self.dtypes:
            return array
        kind = _KINDS.get(array.dtype.kind, "")
        target = self.dtype_by_kind.get(kind, self.dtypes[0])
        if array.size == 0:  # numpy and torch make an empty list a float array
            return cast(np.zeros(array.shape), target, self.notation)
        may_cross = self.spec.cast or (self.holds_coordinates and kind == "integer")
        if kind not in self.dtype_by_kind and (kind in ("", "complex") or not may_cross):
            raise self._refuse("dtype", describe(given), hints.for_dtype(self.spec, array))
        return cast(array, target, self.notation)

    def from_python(self, value: Any) -> Array:
        """Python's numbers, or lists of them, as an array. They take any dtype that holds them."""
        array = _packed(value)
        if array is None:
            first = self._first_item(value)
            if isinstance(first, Tensor | np.ndarray) and first.ndim > 0:
                return self._stack(value)
            if is_pil_image(first):
                array = self._read(frames_of(value, self.field))
            else:
                filled = (
                    value if self.spec.missing is None else _with_gaps(value, self.spec.missing)
                )
                array = self._read(self._with_class_ids(filled))
        elif NAMES[array.dtype] == self.spec.type:
            return array
        return self.from_numbers(array, value)

    def from_numbers(self, array: np.ndarray, given: object) -> Array:
        """Convert an array that stands for Python numbers or numpy scalars."""
        kind = _KINDS[array.dtype.kind]
        if kind == "complex" and kind not in self.dtype_by_kind:
            raise self._refuse("dtype", describe(given))
        return cast(array, self.dtype_by_kind.get(kind, self.dtypes[0]), self.notation)

    def _first_item(self, value: object) -> object:
        for _ in range(MAX_AXES + 1):
            if not isinstance(value, list | tuple) or not value:
                return value
            value = value[0]
        got = f"lists that are more than {MAX_AXES} deep"
        raise self._refuse("shape", got, hints.HOLDS_ITSELF)

    def _stack(self, rows: Sequence[object]) -> Tensor:
        """Stack arrays, by the rules for arrays: uint8 frames do not pass for floats."""
        pieces = [as_tensor(self.array(row)) for row in rows]
        if len({(piece.dtype, piece.shape) for piece in pieces}) > 1:
            kinds = list(dict.fromkeys(map(describe, pieces)))
            raise self._refuse("shape", f"rows that differ: {brief(kinds)}", hints.UNEVEN)
        return torch.stack(pieces)

    def _read(self, value: object) -> np.ndarray:
        try:
            array = np.array(value)
        except ValueError:
            with suppress(ValueError, TypeError, RuntimeError):
                if (array := np.array(_with_items_of_tensors(value))).dtype.kind in _KINDS:
                    return array
            got = f"rows of different lengths: {brief(value)}"
            raise self._refuse("shape", got, hints.UNEVEN) from None
        except (TypeError, RuntimeError) as error:
            hint = hints.DETACH if "grad" in str(error) else "Use torch.stack."
            raise self._refuse("type", f"a list that is no array ({error})", hint) from None
        if array.dtype.kind == "f" and "integer" in self.dtype_by_kind and (array >= 2**63).any():
            # numpy reads [1, 2**63] as floats, since neither int64 nor uint64 is its first choice.
            exact = np.array(value, dtype=object)
            if all(type(item) is int and item >= 0 for item in exact.flat):
                return exact.astype(np.uint64)
        if array.dtype.kind in _KINDS:
            return array
        if array.dtype.kind in "Mm":
            raise self._refuse("type", describe(value), hints.for_dtype(self.spec, array))
        if (plain := plain_numbers(array, self.notation)) is not None:
            return self._read(plain)
        return self._read_objects(array, value)

    def _read_objects(self, array: np.ndarray, value: object) -> np.ndarray:
        """Read or refuse what numpy took for objects: no numbers, or integers beyond 64 bits."""
        items = np.array(value, dtype=object).ravel().tolist()
        for item in items:
            if isinstance(item, int | float | np.number):
                continue
            if item is value:
                raise self._refuse("type", describe(item), hints.for_type(item))
            got = f"a list that holds {brief(item)}"
            raise self._refuse("type", got, hints.for_type(item, in_list=True))
        largest = max(items, key=abs)
        if "float" not in self.dtype_by_kind or abs(largest) > sys.float_info.max:
            raise self._refuse("overflow", f"{brief(largest)}, which does not fit")
        return array.astype(np.float64)

    def _with_class_ids(self, value: object, depth: int = 0) -> object:
        if not self.class_ids:
            return value
        if isinstance(value, list | tuple):
            if set(map(type, value)) == {str} and self.class_ids.keys() >= set(value):
                return list(map(self.class_ids.__getitem__, value))
            if depth > MAX_AXES:
                raise self._refuse("shape", "lists without end", hints.HOLDS_ITSELF)
            return [self._with_class_ids(item, depth + 1) for item in value]
        if not isinstance(value, str):
            return value
        if value not in self.class_ids:
            if self.spec.unknown is not None:
                return self.class_ids[self.spec.unknown]
            message = f"expected one of {len(self.class_ids)} class names, got {brief(str(value))}"
            raise Mismatch("classes", message, suggest(value, self.class_ids))
        return self.class_ids[value]


def _decoder_of(field: Field) -> Decoder | None:
    if field.kind != "tensor" or not field.spec.decodes_files:
        return None
    return ImageDecoder(field) if field.spec.image_mode else AudioDecoder(field)


def _empty_shape(field: Field) -> tuple[int, ...] | None:
    """The shape that an empty list stands for, such as `(0, 4)`, if the field alone says."""
    axes = field.axes[field.depth :]
    if len(axes) < 2 or axes[0].size is not None or axes[0].variadic:
        return None
    rest = [axis.size for axis in axes[1:] if axis.size is not None]
    if len(rest) < len(axes) - 1:
        return None
    return 0, *rest


def _with_items_of_tensors(value: object, depth: int = 0) -> object:
    """Lists in which each tensor of one element that follows a number is that element.

    `_packed` reads it so, and the collate gives that the numbers of many lists at once.
    """
    if not isinstance(value, list | tuple) or not value:
        return value
    if depth > MAX_AXES:  # raised, since a list that holds itself twice doubles at each depth
        raise ValueError("the lists are too deep")
    if not isinstance(value[0], int | float | np.number):
        return [_with_items_of_tensors(each, depth + 1) for each in value]
    return [e.item() if isinstance(e, Tensor) and e.numel() == 1 else e for e in value]


def _with_gaps(value: object, missing: float, depth: int = 0) -> object:
    """`value` with `missing` for each null, which is how JSON and tables mark a gap."""
    if depth > MAX_AXES:
        raise ValueError("the lists are too deep")
    if isinstance(value, list | tuple):
        return [_with_gaps(item, missing, depth + 1) for item in value]
    return missing if is_null(value) else value


def _packed(values: object) -> np.ndarray | None:
    """A flat list of numbers as an array, read faster than numpy reads it. Else `None`."""
    if type(values) is not list or not values or type(values[0]) not in _STRUCT_CODES:
        return None
    code, dtype = _STRUCT_CODES[type(values[0])]
    try:
        packed = struct.Struct(f"{len(values)}{code}").pack(*values)
    except (struct.error, TypeError, OverflowError):
        return None
    # Writable, or numpy and torch would each copy it again.
    return np.frombuffer(bytearray(packed), dtype)


def _as_tensors(value: Array | list[Any]) -> Any:
    if isinstance(value, list):
        return list(map(_as_tensors, value))
    return as_tensor(value)


def chosen_dtype(value: Array | list[Any], depth: int) -> str | None:
    """The dtype that a converted value chooses within a family. An empty one chooses none."""
    for piece in flatten(value, depth):
        if 0 not in piece.shape:
            return NAMES[piece.dtype]
    return None
