"""From a class body to field specs."""

import dataclasses
import inspect
import types
import typing
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Union

import jaxtyping
from pydantic.fields import FieldInfo
from torch import LongTensor, Tensor

from typedata._errors import DeclarationError, describe_exception
from typedata._frames import user_frames
from typedata._mapping import Sample
from typedata._schema.declare import Declared
from typedata._spec import dtypes
from typedata._spec.models import CODE_TYPE, RECORD, FieldSpec
from typedata._spec.pytypes import format_type

_ABSENT = object()


def read_fields(cls: type, inherited: Mapping[str, FieldSpec]) -> dict[str, FieldSpec]:
    """The fields that `cls` declares. Their values are taken out of its namespace."""
    try:
        annotations = inspect.get_annotations(cls)
    except NameError as error:  # Python 3.14 evaluates annotations only now
        raise DeclarationError(f"cannot resolve an annotation ({error})") from None
    body, fields = dict(vars(cls)), {}
    names: dict[str, Any] = {}
    frames = list(user_frames()) if annotations else []
    for frame in reversed(frames):  # postponed annotations may use a function's local names
        if frame.f_globals is frames[0].f_globals:
            names |= frame.f_locals
    names |= {name: value for name, value in body.items() if name not in annotations}
    for name, value in body.items():
        overrides = name in inherited and not (callable(value) or isinstance(value, property))
        if name not in annotations and (overrides or isinstance(value, Declared)):
            annotations[name] = _ABSENT
    for name, annotation in annotations.items():
        value = body.get(name, _ABSENT)
        given = {} if value is _ABSENT else {"default": value}
        given = value.options if isinstance(value, Declared) else given
        try:
            if isinstance(value, dataclasses.Field | FieldInfo):
                raise DeclarationError("use typedata's field(...). Its default= is copied on use")
            if annotation is not _ABSENT:
                annotation = _resolve(annotation, frames[0].f_globals, names)
                if ClassVar in (annotation, typing.get_origin(annotation)):
                    continue
                fields[name] = _field_spec(annotation, given)
            elif name in inherited:
                fields[name] = inherited[name].merged(given)
            else:
                raise DeclarationError("a field needs an annotation")
        except DeclarationError as error:
            raise error.inside("fields", name) from None
        if name in body:
            delattr(cls, name)
    return fields


def _resolve(annotation: Any, module: dict[str, Any], names: dict[str, Any]) -> Any:
    holder = type("Holder", (), {"__annotations__": {"field": annotation}})
    try:
        return typing.get_type_hints(holder, module, names, include_extras=True)["field"]
    except Exception as error:
        raise DeclarationError(
            f"cannot resolve the annotation {annotation!r} ({describe_exception(error)}). Its "
            "names must exist when the class is made, not only under TYPE_CHECKING"
        ) from None


def _field_spec(annotation: Any, given: dict[str, Any]) -> FieldSpec:
    annotation, optional, checks = _peel(annotation)
    if "default" in given and given["default"] is None and not optional:
        raise DeclarationError("a default of None needs an annotation such as X | None")
    options: dict[str, Any] = {"optional": optional, **given}
    if _is_array(annotation):
        name = annotation.dtype.__name__.lower()
        if name not in dtypes.MEMBERS:
            raise DeclarationError(f"jaxtyping's {annotation.dtype.__name__} is not supported")
        if annotation.array_type is not Tensor:
            raise DeclarationError("annotate with torch's Tensor. A sample may still give arrays")
        return FieldSpec.of({**options, "type": name, "shape": annotation.dim_str}, checks=checks)
    if _is_schema(annotation):
        return FieldSpec.of({**options, "type": RECORD}, record=annotation, checks=checks)
    _refuse_slips(annotation)
    if (text := format_type(annotation)) is not None:
        return FieldSpec.of({**options, "type": text}, checks=checks)
    return FieldSpec.of({**options, "type": CODE_TYPE}, annotation=annotation, checks=checks)


def _peel(annotation: Any) -> tuple[Any, bool, tuple[Any, ...]]:
    """The type inside `Annotated` and `| None`, whether it is optional, and the metadata."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if type(annotation).__name__ == "TypeAliasType":
        return _peel(annotation.__value__)
    if isinstance(annotation, typing.NewType):
        return _peel(annotation.__supertype__)
    if origin is typing.Final:
        return _peel(arguments[0])
    if origin is Annotated:
        if any(isinstance(each, Declared) for each in arguments):
            raise DeclarationError("write field(...) after '=', not inside Annotated")
        inner, optional, checks = _peel(arguments[0])
        return inner, optional, (*checks, *arguments[1:])
    if origin in (Union, types.UnionType) and type(None) in arguments:
        others = tuple(each for each in arguments if each is not type(None))
        inner, _, checks = _peel(Union[others])  # noqa: UP007
        return inner, True, checks
    return annotation, False, ()


def _is_array(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, jaxtyping.AbstractArray)


def _is_schema(annotation: Any) -> bool:
    return type(annotation) is not types.GenericAlias and Sample in getattr(
        annotation, "__mro__", ()
    )


def _refuse_slips(annotation: Any, *, inner: bool = False) -> None:
    """These would pass as Python objects, and never be stacked."""
    if annotation is Tensor or isinstance(annotation, (type(jaxtyping.Float32), type(LongTensor))):
        raise DeclarationError("a tensor needs a dtype and a shape, as in Float32[Tensor, '3 h w']")
    if inner and _is_array(annotation):
        raise DeclarationError(
            "a field has one tensor type. For a list of tensors, annotate all its axes, as in "
            "Int64[Tensor, 'words chars'], and declare Ragged('chars', per='words')"
        )
    if inner and _is_schema(annotation):
        raise DeclarationError(
            "a field holds one record. For a list of records, give its fields a ragged axis"
        )
    for argument in typing.get_args(annotation):
        _refuse_slips(argument, inner=True)
