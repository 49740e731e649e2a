"""Reading the annotations and values of a class body into field specs."""

import builtins
import dataclasses
import inspect
import types
import typing
from collections import ChainMap
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Union

import jaxtyping
from pydantic.fields import FieldInfo
from torch import LongTensor, Tensor

from typedata._schema.call_stack import user_frames
from typedata._schema.declare import Declared
from typedata._schema.errors import DeclarationError, describe_exception
from typedata._schema.sample import Sample
from typedata._schema.spec import dtypes
from typedata._schema.spec.models import CODE_TYPE, RECORD, FieldSpec
from typedata._schema.spec.pytypes import format_type, is_union
from typedata._schema.tensor_classes import ARRAY_TYPES
from typedata._schema.variants import declared_inside

_ABSENT = object()


def read_fields(cls: type, inherited: Mapping[str, FieldSpec]) -> dict[str, FieldSpec]:
    """The fields that `cls` declares. Their values are taken out of its namespace."""
    body = dict(vars(cls))
    scope = _Scope()
    annotations = _annotations_of(cls, scope)
    scope.add({name: value for name, value in body.items() if name not in annotations})
    unannotated = [
        name
        for name, value in body.items()
        if name not in annotations and _sets_a_field(value, is_inherited=name in inherited)
    ]
    fields = {}
    for name in [*annotations, *unannotated]:
        value = body.get(name, _ABSENT)
        with declared_inside("fields", name):
            options = _options_from(value)
            if name in annotations:
                annotation = scope.resolve(_unshadowed(annotations[name], name, value))
                if annotation is ClassVar or typing.get_origin(annotation) is ClassVar:
                    continue
                fields[name] = _field_spec(annotation, options)
            elif name in inherited:
                fields[name] = inherited[name].merged(options)
            else:
                raise DeclarationError("a field needs an annotation")
        if name in body:
            delattr(cls, name)
    return fields


def _sets_a_field(value: object, is_inherited: bool) -> bool:
    """Whether a value without an annotation is meant for a field, and is no method or constant."""
    if isinstance(value, Declared):
        return True
    return is_inherited and not callable(value) and not isinstance(value, property)


def _options_from(value: object) -> dict[str, Any]:
    """The options that stand after a field's `=`."""
    if value is _ABSENT:
        return {}
    if isinstance(value, Declared):
        return value.options
    if isinstance(value, dataclasses.Field | FieldInfo):
        raise DeclarationError("use typedata's field(...). Its default= is copied on use")
    return {"default": value}


def _annotations_of(cls: type, scope: "_Scope") -> dict[str, Any]:
    """The annotations of `cls`, evaluated while no field's value hides a type.

    Python 3.14 evaluates them only now, when `date = field(...)` would hide the type `date`.
    """
    hiding = {
        name: value
        for name, value in vars(cls).items()
        if _is_type_like(scope.get(name)) and not _is_type_like(value)
    }
    for name in hiding:
        delattr(cls, name)
    try:
        return inspect.get_annotations(cls)
    except Exception as error:
        message = f"cannot resolve an annotation ({describe_exception(error)})"
        raise DeclarationError(message) from None
    finally:
        for name, value in hiding.items():
            setattr(cls, name, value)


def _is_type_like(value: object) -> bool:
    return isinstance(value, type | types.ModuleType) or typing.get_origin(value) is not None


def _unshadowed(annotation: object, name: str, value: object) -> object:
    """The annotation, or the field's name where the field's value has taken its place.

    In `date: date = field(...)`, older Pythons assign first, so the annotation is the value.
    """
    is_shadowed = annotation is value and not _is_type_like(value) and not isinstance(value, str)
    return name if is_shadowed else annotation


class _Scope:
    """The names that an annotation may use: its module's, functions' and class's."""

    def __init__(self) -> None:
        frames = list(user_frames())
        self._globals = frames[0].f_globals
        self._locals: dict[str, Any] = {}
        for frame in reversed(frames):
            if frame.f_globals is self._globals:
                self._locals |= frame.f_locals

    def add(self, class_names: dict[str, Any]) -> None:
        self._locals |= class_names

    def get(self, name: str) -> object:
        return ChainMap(self._locals, self._globals, vars(builtins)).get(name)

    def resolve(self, annotation: object) -> object:
        holder = type("Holder", (), {"__annotations__": {"field": annotation}})
        try:
            hints = typing.get_type_hints(holder, self._globals, self._locals, include_extras=True)
        except Exception as error:
            raise DeclarationError(
                f"cannot resolve the annotation {annotation!r} ({describe_exception(error)}). Its "
                "names must exist when the class is made, not only under TYPE_CHECKING"
            ) from None
        return hints["field"]


def _field_spec(declared: object, given: dict[str, Any]) -> FieldSpec:
    annotation, optional, checks = _unwrap(declared)
    if "default" in given and given["default"] is None and not optional:
        raise DeclarationError("a default of None needs an annotation such as X | None")
    options: dict[str, Any] = {"optional": optional, **given}
    item = _item_of(annotation)
    if _is_array(item):
        annotation, options["views"] = item, True
    elif _is_schema(item) and options.get("along") is not None:
        annotation = item
    elif _is_schema(annotation) and options.get("along") is not None:
        raise DeclarationError(f"along needs a list, such as list[{annotation.__name__}]")
    if _is_array(annotation):
        name = annotation.dtype.__name__.lower()
        if name not in dtypes.MEMBERS:
            raise DeclarationError(f"jaxtyping's {annotation.dtype.__name__} is not supported")
        if annotation.array_type is not Tensor:
            options["array_type"] = _array_type_named_by(annotation.array_type)
        return FieldSpec.of({**options, "type": name, "shape": annotation.dim_str}, checks=checks)
    if _is_schema(annotation):
        return FieldSpec.of({**options, "type": RECORD}, record=annotation, checks=checks)
    _refuse_slips(annotation)
    if (text := format_type(annotation)) is not None:
        return FieldSpec.of({**options, "type": text}, checks=checks)
    return FieldSpec.of({**options, "type": CODE_TYPE}, annotation=annotation, checks=checks)


def _unwrap(annotation: Any) -> tuple[Any, bool, tuple[Any, ...]]:
    """The type inside `Annotated` and `| None`, whether it is optional, and the metadata."""
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if type(annotation).__name__ == "TypeAliasType":
        return _unwrap(annotation.__value__)
    if isinstance(annotation, typing.NewType):
        return _unwrap(annotation.__supertype__)
    if origin is typing.Final:
        return _unwrap(arguments[0])
    if origin is Annotated:
        if any(isinstance(each, Declared) for each in arguments):
            raise DeclarationError("write field(...) after '=', not inside Annotated")
        inner, optional, checks = _unwrap(arguments[0])
        return inner, optional, (*checks, *arguments[1:])
    if is_union(annotation) and type(None) in arguments:
        others = tuple(each for each in arguments if each is not type(None))
        inner, _, checks = _unwrap(Union[others])  # noqa: UP007
        return inner, True, checks
    return annotation, False, ()


def _item_of(annotation: object) -> Any:
    """The `X` of `list[X]`."""
    if typing.get_origin(annotation) is not list:
        return None
    return next(iter(typing.get_args(annotation)), None)


def _is_array(annotation: object) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, jaxtyping.AbstractArray)


def _array_type_named_by(cls: object) -> str:
    for name, array_type in ARRAY_TYPES.items():
        if array_type.is_named_by(cls):
            return name
    raise DeclarationError(
        f"annotate with torch's Tensor, or with one of {', '.join(ARRAY_TYPES)}. A sample may "
        "still give arrays, and a subclass of Tensor keeps its class"
    )


def _is_schema(annotation: object) -> bool:
    if type(annotation) is types.GenericAlias:
        return False
    return Sample in getattr(annotation, "__mro__", ())


def _refuse_slips(annotation: object, *, inner: bool = False) -> None:
    """Raise a `DeclarationError` for a tensor or record that is annotated in a mistaken way.

    Such a field would pass as a Python object, and never be stacked.
    """
    lacks_shape = isinstance(annotation, (type(jaxtyping.Float32), type(LongTensor)))
    if annotation is Tensor or lacks_shape:
        raise DeclarationError("a tensor needs a dtype and a shape, as in Float32[Tensor, '3 h w']")
    if inner and _is_array(annotation):
        raise DeclarationError(
            "a field has one tensor type, or is a list of views: list[Float32[Tensor, '3 _ _']]. "
            "For other lists of tensors, annotate all axes, as in Int64[Tensor, 'words chars'], "
            "and declare Ragged('chars', per='words')"
        )
    if inner and _is_schema(annotation):
        raise DeclarationError(
            "a field holds one record, or a plain list of records with a dim, as in "
            "objects: list[Thing] = field(along='n')"
        )
    for argument in typing.get_args(annotation):
        _refuse_slips(argument, inner=True)
