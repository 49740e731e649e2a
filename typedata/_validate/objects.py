"""Python-typed fields, which pydantic checks, and the metadata of `Annotated`."""

import types
import typing
from collections.abc import Callable
from typing import Annotated, Any, Union

import numpy as np
import pydantic
from beartype.door import is_bearable

from typedata._errors import DeclarationError, brief, describe_exception
from typedata._validate import hints
from typedata._validate.mismatch import Mismatch, describe

_CONFIG = pydantic.ConfigDict(arbitrary_types_allowed=True, revalidate_instances="always")


def is_beartype_validator(metadata: Any) -> bool:
    return type(metadata).__module__.startswith("beartype.")


def object_check(annotation: Any, notation: str) -> Callable[[Any], Any]:
    """A function that returns its value, with numpy scalars unwrapped, or raises a `Mismatch`."""
    # In a tuple, since pydantic takes no config for a model or a dataclass on its own.
    wrapped: Any = types.GenericAlias(tuple, (_for_pydantic(annotation),))
    try:
        validate = pydantic.TypeAdapter(wrapped, config=_CONFIG).validator.validate_python
    except pydantic.PydanticUserError as error:
        raise DeclarationError(f"pydantic cannot check this type: {error.message}") from None

    def check(value: Any) -> Any:
        if annotation is str and type(value) is str:
            return value
        if not (isinstance(annotation, type) and issubclass(annotation, np.generic)):
            value = _unwrap(value)
        try:
            validate((value,), strict=True)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            steps = [step for step in first["loc"][1:] if first["input"] is not value]
            got = describe(first["input"]) + (f" at {steps}" if steps else "")
            hint = hints.for_type(None) if value is None else f"{first['msg']}."
            raise Mismatch("type", f"expected {notation}, got {got}", hint) from None
        except Exception as error:
            raise Mismatch("check", f"its validator raised {describe_exception(error)}") from None
        return value

    return check


def user_check(metadata: tuple[Any, ...], base: Any, notation: str) -> Callable[[Any], None]:
    """A function that raises a `Mismatch` unless a value passes each check in `Annotated`."""
    validators: list[Any] = [
        Annotated[object, each] for each in metadata if is_beartype_validator(each)
    ]
    others = [each for each in metadata if not is_beartype_validator(each)]
    constrained = object_check(Annotated[base, *others], notation) if others else None

    def check(value: Any) -> None:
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
    return (Union if origin is types.UnionType else origin)[inner]


def _as_validator(validator: Any) -> Any:
    hint: Any = Annotated[object, validator]

    def check(value: Any) -> Any:
        if not is_bearable(value, hint):
            raise ValueError(f"{brief(value)} fails {validator!r}")
        return value

    return pydantic.AfterValidator(check)


def _unwrap(value: Any) -> Any:
    """Numpy scalars become Python's. A container without any is returned as it is."""
    if isinstance(value, np.generic):
        # A time in nanoseconds would become a bare int.
        return value if value.dtype.kind in "Mm" and type(value.item()) is int else value.item()
    if type(value) in (list, tuple, dict) and not set(map(type, _items(value))) <= {
        str,
        int,
        float,
    }:
        items = [_unwrap(item) for item in _items(value)]
        if any(new is not old for new, old in zip(items, _items(value), strict=True)):
            return (
                dict(zip(value, items, strict=True)) if type(value) is dict else type(value)(items)
            )
    return value


def _items(container: Any) -> Any:
    return container.values() if type(container) is dict else container
