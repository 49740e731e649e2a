"""Python-typed fields, which pydantic checks, and the metadata of `Annotated`."""

import operator
import types
import typing
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Annotated, Any, Union

import numpy as np
import pydantic
from beartype.door import is_bearable

from typedata._check.convert import hints
from typedata._check.convert.mismatch import Mismatch, describe
from typedata._check.convert.near_types import as_declared
from typedata._check.convert.records import Incomplete
from typedata._schema.errors import DeclarationError, describe_exception
from typedata._schema.text import brief

_CONTAINERS = (list, tuple, dict)
_PLAIN = {str, int, float}
_CONFIG = pydantic.ConfigDict(arbitrary_types_allowed=True, revalidate_instances="always")


def is_beartype_validator(metadata: object) -> bool:
    return type(metadata).__module__.startswith("beartype.")


class ObjectCheck:
    """Checks values against a Python type, strictly. Only what loses nothing is converted."""

    def __init__(self, annotation: Any, notation: str) -> None:
        self.annotation, self.notation = annotation, notation
        self.unwraps = not (isinstance(annotation, type) and issubclass(annotation, np.generic))
        self.takes_datetime = annotation is datetime
        # In a tuple, since pydantic takes no config for a model or a dataclass on its own.
        many: Any = types.GenericAlias(tuple, (_for_pydantic(annotation), ...))
        try:
            self._validate = pydantic.TypeAdapter(many, config=_CONFIG).validator.validate_python
        except pydantic.PydanticUserError as error:
            raise DeclarationError(f"pydantic cannot check this type: {error.message}") from None

    def __call__(self, value: object) -> object:
        """Return the checked value, or raise a `Mismatch`."""
        if self.annotation is str and type(value) is str:
            return value
        if isinstance(value, Incomplete):  # which would pass for `Any`
            raise Mismatch("type", f"expected {self.notation}, got {value.got}", value.hint)
        if self.takes_datetime and hints.marks_missing(value):  # pandas' NaT passes for one
            raise Mismatch("type", f"expected {self.notation}, got {value}", hints.FILL)
        try:
            try:
                checked = _unwrap(value) if self.unwraps else value
                self._validate((checked,), strict=True)
            except pydantic.ValidationError:
                checked = as_declared(value, self.annotation)
                self._validate((checked,), strict=True)
        except RecursionError:
            message = f"expected {self.notation}, got containers without end"
            raise Mismatch("type", message, hints.HOLDS_ITSELF) from None
        except pydantic.ValidationError as error:
            raise self._mismatch(checked, error) from None
        except Exception as error:
            raise Mismatch("check", f"its validator raised {describe_exception(error)}") from None
        return checked

    def many(self, values: Sequence[object]) -> Sequence[object] | None:
        """Check all the values in one call. Returns them, or `None` if any is bad."""
        if any(issubclass(kind, Incomplete) for kind in set(map(type, values))):
            return None
        if self.takes_datetime and any(map(hints.marks_missing, values)):
            return None
        try:
            if self.unwraps:
                values = _unwrap(values)
            self._validate(tuple(values), strict=True)
        except Exception:
            return None
        return values

    def _mismatch(self, value: object, error: pydantic.ValidationError) -> Mismatch:
        first = error.errors()[0]
        got = describe(first["input"])
        if first["input"] is not value and first["loc"][1:]:
            got += f" at {list(first['loc'][1:])}"
        hint = None
        if value is None:
            hint = hints.OPTIONAL
        elif first["type"].endswith(("_type", "instance_of")):
            hint = hints.for_object(first["input"], self.annotation)
        hint = hint or f"{first['msg']}."
        return Mismatch("type", f"expected {self.notation}, got {got}", hint)


def user_check(metadata: tuple[object, ...], base: Any, notation: str) -> Callable[[object], None]:
    """A function that raises a `Mismatch` unless a value passes each check in `Annotated`."""
    validators: list[Any] = [
        Annotated[object, each] for each in metadata if is_beartype_validator(each)
    ]
    others = [each for each in metadata if not is_beartype_validator(each)]
    constrained = ObjectCheck(Annotated[base, *others], notation) if others else None

    def check(value: object) -> None:
        if constrained is not None:
            constrained(value)
        for hint in validators:
            name = " ".join(repr(typing.get_args(hint)[1]).split())
            try:
                passed = is_bearable(value, hint)
            except Exception as error:
                raise Mismatch("check", f"{name} raised {describe_exception(error)}") from None
            if not passed:
                raise Mismatch(
                    "check", f"expected a value that passes {name}, got {describe(value)}"
                )

    return check


def _for_pydantic(annotation: Any) -> Any:
    """Hand inner `Is[...]` to pydantic, which visits every item where beartype samples one."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        metadata = [_as_validator(m) if is_beartype_validator(m) else m for m in arguments[1:]]
        return Annotated[_for_pydantic(arguments[0]), *metadata]
    inner = tuple(map(_for_pydantic, arguments))
    if inner == arguments:
        return annotation
    if origin is types.UnionType:
        origin = Union
    return origin[inner]


def _as_validator(validator: object) -> Any:
    hint: Any = Annotated[object, validator]

    def check(value: object) -> object:
        if not is_bearable(value, hint):
            raise ValueError(f"{brief(value)} fails {validator!r}")
        return value

    return pydantic.AfterValidator(check)


def _unwrap(value: Any) -> Any:
    """`value` with Python's scalars for numpy's. A container without any is returned as it is."""
    if isinstance(value, np.generic):
        if value.dtype.kind in "Mm" and type(value.item()) is int:
            return value  # a time in nanoseconds would become a bare int
        return value.item()
    if type(value) not in _CONTAINERS:
        return value
    items = value.values() if type(value) is dict else value
    kinds = set(map(type, items))
    if kinds <= _PLAIN or not any(map(_may_hold_numpy, kinds)):
        return value
    unwrapped = list(map(_unwrap, items))
    if all(map(operator.is_, unwrapped, items)):
        return value
    if type(value) is dict:
        return dict(zip(value, unwrapped, strict=True))
    return type(value)(unwrapped)


def _may_hold_numpy(kind: type) -> bool:
    return kind in _CONTAINERS or issubclass(kind, np.generic)
