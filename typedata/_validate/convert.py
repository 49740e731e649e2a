"""The conversion rules: whatever a dataset gives becomes the declared dtype, or is refused."""

import struct
import sys
from typing import Any

import numpy as np
import torch
from torch import Tensor

from typedata._arrays import NAMES, NUMPY, TORCH, as_tensor, bits, flatten, numbers
from typedata._errors import brief, suggest
from typedata._spec import dtypes
from typedata._spec.layout import Field
from typedata._validate import hints
from typedata._validate.mismatch import Mismatch, describe, first_position

_KINDS = {"b": "bool", "i": "integer", "u": "integer", "f": "float", "c": "complex"}


class Converter:
    """Converts one field's values. A result is a tensor or an array, and may share memory."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self.spec = spec = field.spec
        self.dtypes = spec.dtypes
        self.defaults = {dtypes.kind_of(name): name for name in reversed(self.dtypes)}
        names = spec.classes if isinstance(spec.classes, tuple) else ()
        self.ids = {name: number for number, name in enumerate(names)}

    def __call__(self, value: Any) -> Tensor | np.ndarray:
        if type(value) is list:
            return self._from_python(value)
        if isinstance(value, Tensor):
            tensor = self._plain_tensor(value)
            if NAMES[tensor.dtype] in self.dtypes:
                return tensor
            return self._from_array(numbers(tensor), value)
        if isinstance(value, np.ndarray):
            if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
                raise self._refuse("masked", "a masked array", "Say what is missing with filled().")
            if value.dtype.kind in "OUT":
                return self._from_python(value.tolist())
            return self._from_array(np.asarray(value), value)
        if isinstance(value, np.generic) and NAMES.get(value.dtype) in self.dtypes:
            return np.asarray(value)
        if isinstance(value, list | tuple | range | int | float | complex | str | np.generic):
            return self._from_python(value)
        image = sys.modules.get("PIL.Image")
        if image is not None and isinstance(value, image.Image):
            return self._from_array(self._pixels(value), value)
        if hasattr(value, "__array__"):
            return self(np.asarray(value))
        raise self._refuse("type", describe(value), hints.for_type(value))

    def scalar(self, value: Any) -> int | float | bool:
        """The Python value of an `int`, `float` or `bool` field."""
        if isinstance(value, Tensor):
            self._plain_tensor(value)
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        if len(shape):
            raise self._refuse("shape", describe(value), hints.for_shape(self.field, value, shape))
        if isinstance(value, Tensor | np.ndarray):
            value = numbers(value)[()]
        if isinstance(value, np.integer) and self.spec.type == "int" and value < 2**63:
            return int(value)
        converted: int | float | bool = self(value).item()
        # A sample keeps every digit of a float. Only the batch is float32.
        return float(value) if self.spec.type == "float" else converted

    def nested(self, value: Any, depth: int) -> Any:
        """The lists of arrays of a field with `per`."""
        if depth == 0:
            piece = self(value)
            rest = [axis.size for axis in self.field.axes[self.field.depth + 1 :]]
            bare = self.field.depth and piece.shape == (0,) and None not in rest
            return piece.reshape([size or 0 for size in (0, *rest)]) if bare else piece
        if not isinstance(value, list | tuple) and not getattr(value, "shape", None):
            raise self._refuse("type", describe(value), "With per, give a list of tensors.")
        return [self.nested(item, depth - 1) for item in value]

    def nested_shape(self, value: list[Any]) -> tuple[Any, ...]:
        """The size on each axis: a tuple of sizes where it has `per`, `None` where unknown."""
        depth, axes = self.field.depth, self.field.axes
        pieces = list(flatten(value, depth))
        rests = {tuple(p.shape[1:]) if p.ndim else None for p in pieces if p.shape != (0,)}
        if len(rests) > 1 or any(r is None or len(r) != len(axes) - depth - 1 for r in rests):
            shapes = [list(shape) for shape in dict.fromkeys(tuple(p.shape) for p in pieces)]
            wanted = " ".join(axis.text for axis in axes[depth:])
            hint = f"With per, each item of the list has the shape [{wanted}]."
            raise self._refuse("shape", f"items of shape {brief(shapes)[1:-1]}", hint)
        if len({dtype_name(p) for p in pieces if 0 not in p.shape}) > 1:
            raise self._refuse("dtype", "items of several dtypes", "Declare one exact dtype.")
        inner = [tuple(map(len, flatten(value, level))) for level in range(1, depth + 1)]
        rest = next(iter(rests), None) or [axis.size for axis in axes[depth + 1 :]]
        return (len(value), *inner, *rest)

    def _refuse(self, kind: str, got: str, hint: str = "") -> Mismatch:
        return Mismatch(kind, f"expected {self.spec.notation}, got {got}", hint)

    def _plain_tensor(self, value: Tensor) -> Tensor:
        if value.requires_grad:
            raise self._refuse("grad", "a tensor that requires grad", hints.DETACH)
        if not value.is_cpu:
            hint = (
                "Samples stay on the CPU: call .cpu(), and let the loader's device= move batches."
            )
            raise self._refuse("device", f"a tensor on {value.device}", hint)
        if value.layout is not torch.strided or value.is_nested:
            raise self._refuse("layout", "a sparse or nested tensor", "Use to_dense() or unbind().")
        if value.dtype not in NAMES:
            raise self._refuse("dtype", describe(value), "Convert it with .to() or dequantize().")
        if type(value) is not Tensor:
            declared, found = self.spec.boxes, getattr(value, "format", None)
            found = str(getattr(found, "name", found)).lower() if found is not None else declared
            if declared is not None and found != declared:
                message = f"expected {declared} boxes, got a {type(value).__name__} in {found}"
                raise Mismatch("boxes", message, f"Convert them, or declare boxes={found!r}.")
            value = value.as_subclass(Tensor)
        return value.resolve_conj().resolve_neg()

    def _pixels(self, image: Any) -> np.ndarray:
        mode = self.spec.image_mode
        if mode not in (None, image.mode):
            if self.spec.classes and "P" in (image.mode, mode) and image.mode != "L":
                hint = "Converting between a palette and colours would change the class ids."
                raise self._refuse("type", describe(image), f"{hint} Leave out image_mode.")
            if image.mode[0] in "IF" and mode[0] not in "IF":  # Pillow would clip in silence
                self._narrow(np.asarray(image), "uint8", f"Rescale the {image.mode} image first.")
            image = image.convert(mode)
        pixels = np.asarray(image)
        if pixels.dtype == bool:  # Pillow stores True as the byte 255
            pixels = pixels.view(np.uint8) != 0
        if mode is None:
            return pixels
        if pixels.ndim == 3:
            return pixels.transpose(2, 0, 1)
        return pixels[None] if len(self.field.axes) == 3 else pixels

    def _from_array(self, array: np.ndarray, given: Any) -> Tensor | np.ndarray:
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        if NAMES.get(array.dtype) in self.dtypes:
            return array
        kind = _KINDS.get(array.dtype.kind)
        target = self.defaults.get(kind or "", self.dtypes[0])
        if array.size == 0:  # numpy and torch make an empty list a float array
            return self._narrow(np.zeros(array.shape), target)
        may_cross = self.spec.cast or (self.spec.boxes is not None and kind == "integer")
        if kind not in self.defaults and (kind in (None, "complex") or not may_cross):
            raise self._refuse("dtype", describe(given), hints.for_dtype(self.spec, array))
        return self._narrow(array, target)

    def _from_python(self, value: Any) -> Tensor | np.ndarray:
        array = self._pack(value) if type(value) is list and value else None
        if array is None and _holds_arrays(value):
            return self._stack(value)
        if array is None:
            array = self._read(self._class_ids(value) if self.ids else value)
        kind = _KINDS[array.dtype.kind]
        if kind == "complex" and kind not in self.defaults:
            raise self._refuse("dtype", describe(value))
        return self._narrow(array, self.defaults.get(kind, self.dtypes[0]))

    def _pack(self, values: list[Any]) -> np.ndarray | None:
        """A flat list of numbers, read several times faster than numpy reads it."""
        code = {int: "q", float: "d"}.get(type(values[0]))
        if code is None:
            return None
        try:
            packed = struct.Struct(f"{len(values)}{code}").pack(*values)
        except (struct.error, TypeError, OverflowError):
            return None
        # Writable, or numpy and torch would each copy it again.
        return np.frombuffer(bytearray(packed), np.int64 if code == "q" else np.float64)

    def _stack(self, rows: Any) -> Tensor:
        """Arrays in a list keep the rules for arrays: uint8 frames do not pass for floats."""
        pieces = [as_tensor(self(row)) for row in rows]
        if len(kinds := dict.fromkeys(map(describe, pieces))) > 1:
            raise self._refuse("shape", f"rows that differ: {brief(list(kinds))}", hints.UNEVEN)
        return torch.stack(pieces)

    def _read(self, value: Any) -> np.ndarray:
        try:
            array = np.array(value)
        except ValueError:
            got = f"rows of different lengths: {brief(value)}"
            raise self._refuse("shape", got, hints.UNEVEN) from None
        except (TypeError, RuntimeError) as error:
            hint = hints.DETACH if "grad" in str(error) else "Use torch.stack."
            raise self._refuse("type", f"a list that is no array ({error})", hint) from None
        if array.dtype.kind == "f" and "integer" in self.defaults and (array >= 2**63).any():
            # numpy reads [1, 2**63] as floats, since neither int64 nor uint64 is its first choice.
            exact = np.array(value, dtype=object)
            if all(type(item) is int and item >= 0 for item in exact.flat):
                return exact.astype(np.uint64)
        if array.dtype.kind in _KINDS:
            return array
        if array.dtype.kind in "Mm":
            raise self._refuse("type", describe(value), "Convert times to numbers first.")
        items = np.array(value, dtype=object).ravel().tolist()
        for item in items:
            if not isinstance(item, int | float | np.number):
                got = describe(item) if item is value else f"a list that holds {brief(item)}"
                raise self._refuse("type", got, hints.for_type(item, in_list=item is not value))
        largest = max(items, key=abs)  # beyond 64 bits
        if "float" not in self.defaults or abs(largest) > sys.float_info.max:
            raise self._refuse("overflow", f"{brief(largest)}, which does not fit")
        return array.astype(np.float64)

    def _class_ids(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._class_ids(item) for item in value]
        if not isinstance(value, str):
            return value
        if value not in self.ids:
            message = f"expected one of {len(self.ids)} class names, got {brief(str(value))}"
            raise Mismatch("classes", message, suggest(value, self.ids))
        return self.ids[value]

    def _narrow(self, array: np.ndarray, target: str, hint: str = "") -> Tensor | np.ndarray:
        """Change the dtype, unless that would change a value by more than float rounding."""
        if NAMES.get(array.dtype) == target:
            return array
        result: Tensor | np.ndarray
        if dtypes.kind_of(target) in ("float", "complex"):
            if target == "bfloat16":
                result = torch.from_numpy(array.astype(np.float64)).to(TORCH[target])
            else:
                with np.errstate(over="ignore"):
                    result = array.astype(NUMPY[target])
            if (infinite := np.isinf(numbers(result))).any():
                self._refuse_any(array, infinite & np.isfinite(array), f"overflows {target}", hint)
            return result
        if array.dtype.kind == "f":
            whole = np.isfinite(array) & (array == np.trunc(array))
            self._refuse_any(array, ~whole, "is no whole number", hint or hints.FRACTION)
            digits = np.finfo(array.dtype).nmant + 1
            reason = f"is a float of 2^{digits} or more, so digits may be lost already"
            self._refuse_any(array, np.abs(array) >= 2.0**digits, reason, hint or hints.FLOAT_ID)
            array = array.astype(np.int64)
        low, high = dtypes.range_of(target)
        if array.size and not low <= array.min().item() <= array.max().item() <= high:
            reason = f"does not fit {target} ({low} to {high})"
            hint = hint or "Correct the value, or declare a dtype that holds it."
            self._refuse_any(array, (array < low) | (array > high), reason, hint)
        return array.astype(NUMPY[target])

    def _refuse_any(self, array: np.ndarray, faults: Any, reason: str, hint: str) -> None:
        if faults.any():
            value, where = first_position(array, np.asarray(faults))
            raise self._refuse("conversion", f"{value}{where}, which {reason}", hint)


def _holds_arrays(value: Any) -> bool:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return isinstance(value, Tensor | np.ndarray) and value.ndim > 0


def dtype_name(value: Tensor | np.ndarray) -> str:
    return NAMES[value.dtype]


def bound_dtype(value: Any, depth: int) -> str | None:
    """The dtype that a sample chooses within a family. Empty values choose none."""
    return next((dtype_name(p) for p in flatten(value, depth) if bits(p).size), None)
