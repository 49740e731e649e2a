"""The check for options that have no meaning, whatever the rest of the schema says."""

import typing

from typedata._check.convert.image_files import CHANNELS
from typedata._check.rules import RULES
from typedata._check.rules.rule import kinds_of, require_to_fit
from typedata._schema.errors import DeclarationError
from typedata._schema.spec.models import FieldSpec, SchemaSpec, require, spec_of
from typedata._schema.spec.shapes import parse_shape
from typedata._schema.tensor_classes import ARRAY_TYPES
from typedata._schema.text import suggest

_ID_TYPES = ("str", "int", "Path")


def check_options(schema: SchemaSpec) -> None:
    """Raise a `DeclarationError` for the first field, at any depth, whose options are wrong."""
    for name, spec in schema.fields.items():
        try:
            _check_field(spec)
            if spec.record is not None:
                check_options(spec_of(spec.record))
        except DeclarationError as error:
            raise error.inside("fields", name) from None


def _check_field(spec: FieldSpec) -> None:
    if spec.computed:
        require(len(spec.dtypes) == 1, "type", "a computed field needs one exact dtype")
        require(not spec.checks, "type", "a computed field takes no checks")
    allowed = _allowed_options(spec)
    for name in spec.options():
        if name not in allowed:
            raise DeclarationError(f"{name} has no meaning for {_subject(spec)}", name)
    if isinstance(spec.source, tuple) and not spec.views:
        _check_vector(spec, len(spec.source))
    if spec.id:
        message = "an id names one sample, and a default would give many the same"
        require(spec.default is None, "id", message)
        require(spec.classes is None, "id", "an id names one sample, and a class has many")
    if spec.computed or not spec.dtypes:
        return
    if spec.pad is not None:
        require_to_fit(spec, "pad", spec.pad, spec.pad)
    if spec.ignore_first:
        message = "ignore_first needs an ignore_index to write"
        require(spec.ignore_index is not None, "ignore_first", message)
    for rule in RULES:
        rule.check_options(spec)
    if spec.image_mode is not None:
        _check_image_mode(spec, spec.image_mode)
    require(spec.sample_rate or not spec.resample, "resample", "resample needs a sample_rate")
    if spec.array_type is not None:
        ARRAY_TYPES[spec.array_type].check_options(spec)


def _allowed_options(spec: FieldSpec) -> set[str]:
    allowed = {"type", "shape", "doc"}
    if spec.computed:
        return allowed | {spec.computed}
    allowed |= {"optional", "default", "collate", "source"}
    if spec.dtypes:
        allowed |= {"pad", "cast", "none_if_empty"}
        allowed.update(name for rule in RULES for name in rule.options_for(spec))
    if spec.kind == "tensor":
        allowed |= {"ignore_first", "image_mode", "array_type", "views"}
    if spec.kind == "tensor" and kinds_of(spec) == {"float"}:
        allowed |= {"sample_rate", "resample"}
    if spec.kind == "record" or (spec.kind == "object" and _is_list(spec.python_type)):
        allowed.add("along")
    if spec.notation == "str":
        allowed |= {"min_length", "max_length", "pattern"}
    if spec.notation in _ID_TYPES:
        allowed.add("id")
    return allowed


def _is_list(annotation: object) -> bool:
    return (typing.get_origin(annotation) or annotation) is list


def _subject(spec: FieldSpec) -> str:
    if spec.computed:
        return "a computed field"
    if spec.kind == "record":
        return "a record"
    return f"a field of type {spec.notation}"


def _check_vector(spec: FieldSpec, count: int) -> None:
    require(count, "source", "source needs at least one key")
    sizes = [axis.formula for axis in parse_shape(spec.shape or "")]
    holds_them = sizes and (not isinstance(sizes[0], int) or count in (sizes[0], sizes[-1]))
    message = f"a list of keys makes a vector such as float32[{count}], not {spec.notation}"
    require(holds_them, "source", message)


def _check_image_mode(spec: FieldSpec, mode: str) -> None:
    require(mode in CHANNELS, "image_mode", f"unknown image_mode. {suggest(mode, CHANNELS)}")
    require(spec.sample_rate is None, "image_mode", "a field holds images or audio, not both")
    channels = CHANNELS[mode]
    require(
        _takes_channels_first(spec.shape or "", channels),
        "image_mode",
        f"image_mode={mode!r} puts the channels first, in a shape such as '{channels} h w'",
    )


def _takes_channels_first(shape: str, channels: int) -> bool:
    axes = parse_shape(shape)
    if len(axes) >= 3 and axes[-3].formula == channels:
        return True
    if len(axes) >= 3 and axes[-1].formula == channels:
        return False
    if any(axis.variadic for axis in axes):
        return True
    if len(axes) >= 3:
        return not isinstance(axes[-3].formula, int) and axes[0].formula != channels
    return len(axes) == 2 and channels == 1
