"""The mapping with attribute access that samples and batches both are."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch

from typedata._schema.adjustments import Adjustments
from typedata._schema.errors import SampleId, sample_error
from typedata._schema.tensor_classes.subclasses import plain, with_class_of
from typedata._schema.tensor_classes.torchvision_transforms import VERDICT, after_transform
from typedata._schema.text import brief, suggest
from typedata._schema.torch_registries import register_record

_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}

Origin = tuple[str, Any, str]
"""A `SampleId`, or its fields. Python recycles plain tuples, which spares garbage collections."""


class FieldMapping(MutableMapping[str, Any]):
    """A mapping whose keys are attributes too, except where a method has the name."""

    _values: dict[str, Any]

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __setitem__(self, key: str, value: object) -> None:
        self._values[key] = value

    def __delitem__(self, key: str) -> None:
        del self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __contains__(self, key: object) -> bool:
        return key in self._values

    if not TYPE_CHECKING:  # so that a misspelt field of a sample is a type error

        def __getattr__(self, name: str) -> Any:
            if name == "_values":  # a half-built object, as while unpickling
                raise AttributeError(name)
            if name in self._values:
                return self._values[name]
            hint = "" if name.startswith("_") else f" {suggest(name, self._values)}"
            raise AttributeError(f"{type(self).__name__} has no field {name!r}.{hint}")

        def __setattr__(self, name: str, value: object) -> None:
            self[name] = value

    def __delattr__(self, name: str) -> None:
        if name not in self:
            raise AttributeError(name)
        del self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(key for key in self._values if isinstance(key, str))]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mapping) and same(self, other)

    def __repr__(self) -> str:
        fields = ", ".join(f"{key}={summarise(value)}" for key, value in self._values.items())
        return f"{type(self).__name__}({fields})"

    def __copy__(self) -> Self:
        clone: Self = restore(type(self), {**vars(self), "_values": dict(self._values)})
        return clone

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (type(self), {**vars(self), "_values": _picklable(self._values)})


class Traced:
    """A sample that may know where it came from."""

    _origin: Origin | None = None


class Sample(FieldMapping, Traced):
    """The base class of `Schema`, with all that other modules need of a sample and its class."""

    __compiled__: ClassVar[Any]
    """The class's layout, checker and collator, each built on first use."""

    _checked: bool = False
    _adjusted: Adjustments = frozenset()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        register_record(cls, attrgetter("_values"), Sample._rebuilt)

    def _rebuilt(self, values: dict[str, Any]) -> Self:
        """A copy with the values that a transform made. It keeps its name, and is checked again."""
        if problems := after_transform(type(self), values, self):
            raise sample_error(id_of(self), VERDICT, problems)
        return restore(type(self), {**vars(self), "_values": values, "_checked": False})

    def __setitem__(self, key: str, value: object) -> None:
        self._values[key] = value
        vars(self)["_checked"] = False

    def __delitem__(self, key: str) -> None:
        del self._values[key]
        vars(self)["_checked"] = False


class _AsSigned:
    """Pickles a tensor of uint16, uint32 or uint64, which torch's own pickling cannot load."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor

    def __reduce__(self) -> tuple[Any, ...]:
        dtype = self.tensor.dtype
        return _view_as, (_view_as(self.tensor, _SIGNED[dtype]), dtype)


def _view_as(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return with_class_of(tensor, plain(tensor).view(dtype))


def _picklable(value: object) -> object:
    if type(value) is dict:
        return {key: _picklable(item) for key, item in value.items()}
    if type(value) is list and not (value and isinstance(value[0], str | int | float)):
        return [_picklable(item) for item in value]
    if isinstance(value, torch.Tensor) and value.dtype in _SIGNED:
        return _AsSigned(value)
    return value


set_state: Callable[[FieldMapping, dict[str, Any]], None] = vars(FieldMapping)["__dict__"].__set__
"""Gives a new mapping its attributes, past its own `__setattr__`."""


def id_of(sample: object) -> SampleId | None:
    """The name that a checked sample carries."""
    if type(sample) is dict or Traced not in type(sample).__mro__:  # isinstance is slow on an ABC
        return None
    origin = sample._origin  # type: ignore[attr-defined]
    if type(origin) is tuple:
        return SampleId(*origin)
    return origin


def restore(cls: type[FieldMapping], state: dict[str, Any]) -> Any:
    mapping = object.__new__(cls)
    vars(mapping).update(state)
    return mapping


def new_sample(factory: type[Sample], values: dict[str, Any], *, checked: bool) -> Any:
    sample = object.__new__(factory)
    vars(sample).update(_values=values, _checked=checked)
    return sample


def same(left: Any, right: Any) -> bool:
    """Deep equality, in which NaN equals NaN and tensors need one dtype and shape."""
    if isinstance(left, torch.Tensor) or isinstance(right, torch.Tensor):
        return (
            isinstance(left, torch.Tensor)
            and isinstance(right, torch.Tensor)
            and (left.dtype, left.shape, left.device) == (right.dtype, right.shape, right.device)
            and bool(((left == right) | ((left != left) & (right != right))).all())
        )
    if isinstance(left, Mapping) and isinstance(right, Mapping):
        return set(left) == set(right) and all(same(left[key], right[key]) for key in left)
    if isinstance(left, list | tuple) and type(left) is type(right):
        return len(left) == len(right) and all(map(same, left, right))
    if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
        return bool(np.array_equal(left, right))
    return bool(left == right or (left != left and right != right))


def summarise(value: object) -> str:
    if isinstance(value, torch.Tensor):
        device = "" if value.is_cpu else f" on {value.device}"
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}{device}"
    if isinstance(value, list) and value and isinstance(value[0], torch.Tensor | dict):
        return f"list of {len(value)}"
    if isinstance(value, FieldMapping):
        return repr(value)
    return brief(value)
