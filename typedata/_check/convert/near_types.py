"""Values that are nearly of the declared type, and become it if that loses nothing."""

import datetime as dt
import re
import types
import typing
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Union

import numpy as np
from torch import Tensor

from typedata._check.convert import hints
from typedata._check.convert.mismatch import Mismatch, describe
from typedata._schema.libraries import is_instance
from typedata._schema.spec import dtypes
from typedata._schema.spec.layout import Field
from typedata._schema.spec.models import FieldSpec

EXACT_NUMBERS = (Decimal, Fraction)
_UNITS: dict[object, str] = {dt.date: "M8[D]", dt.datetime: "M8[us]", dt.timedelta: "m8[us]"}
_BEYOND_MICROSECONDS = re.compile(r"[.,]\d{6}0*[1-9]")


def stands_for_none(field: Field, value: object) -> bool:
    """Whether a refused value marks a missing one. Among numbers, NaN may be a fault instead."""
    if not field.spec.optional or not hints.marks_missing(value):
        return False
    return field.kind == "object" or not isinstance(value, float | np.floating)


def items_with_nulls(column: Any) -> list[Any] | None:
    """The items of a masked array or a column, if some are nulls. numpy would make those NaN."""
    if isinstance(column, np.ndarray):
        return column.tolist() if np.ma.is_masked(column) else None
    if hasattr(column, "to_pylist"):  # Arrow
        return column.to_pylist() if getattr(column, "null_count", 0) else None
    if is_instance(column, "polars", "Series"):
        return column.to_list() if column.null_count() else None
    is_nullable = hasattr(getattr(column, "dtype", None), "na_value")  # pandas
    return list(column) if is_nullable and column.isna().any() else None


def is_null(value: object) -> bool:
    """Whether a value is `None`, or a library's own null. NaN is a number."""
    return value is None or (
        not isinstance(value, float | np.floating) and hints.marks_missing(value)
    )


def refuse_gaps(column: Any, spec: FieldSpec) -> None:
    """Raise a `Mismatch` for a pandas column of nullable integers that holds NA.

    numpy makes nullable integers floats if one is missing, which would hide the cause.
    """
    dtype = getattr(column, "dtype", None)
    is_nullable = hasattr(dtype, "na_value") and getattr(dtype, "kind", "") in "iub"
    if is_nullable and column.isna().any() and spec.dtypes[0] not in dtypes.FLOATS:
        got = f"a {type(column).__name__} of {dtype} that holds NA"
        raise Mismatch("type", f"expected {spec.notation}, got {got}", hints.FILL)


def plain_numbers(objects: np.ndarray, notation: str) -> Any:
    """Lists with an int or a float for each `Decimal` and `Fraction`. `None` if there is none."""
    if not any(isinstance(item, EXACT_NUMBERS) for item in objects.flat):
        return None
    plain = objects.copy()
    for position, item in enumerate(objects.flat):
        if isinstance(item, EXACT_NUMBERS):
            plain.flat[position] = number = _as_number(item)
            if number is None:
                message = f"expected {notation}, got {describe(item)}, which no float holds"
                raise Mismatch("conversion", message, "To round it, call float(value).")
    return plain.tolist()


def _as_number(exact: Decimal | Fraction) -> int | float | None:
    """The int or float that equals `exact`, or `None`.

    `Decimal("0.1")` counts as 0.1, since it can be had back from that.
    """
    if isinstance(exact, Decimal) and not exact.is_finite():
        return float(exact)
    if -(2**64) < exact < 2**64 and exact == int(exact):
        return int(exact)
    number = float(exact)
    if exact in (number, Decimal(repr(number))):
        return number
    return None


def as_declared(value: Any, annotation: Any) -> Any:
    """`value` as the Python type `annotation`. What cannot be converted is returned as it is."""
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin is Annotated:
        return as_declared(value, arguments[0])
    if origin in (Union, types.UnionType):
        options = (as_declared(value, each) for each in arguments)
        return next((each for each in options if each is not value), value)
    if origin in (list, tuple):
        return _as_sequence(value, origin, arguments)
    if origin is dict and type(value) is dict and arguments:
        return {key: as_declared(item, arguments[1]) for key, item in value.items()}
    if origin is type(None) and hints.marks_missing(value):
        return None
    return _as_scalar(value, origin)


def _as_sequence(value: Any, kind: Any, arguments: tuple[Any, ...]) -> Any:
    items: list[Any] | None = value if type(value) is kind else _items_of(value)
    if items is None:
        return value
    if kind is list or Ellipsis in arguments or not arguments:
        arguments = (*arguments, Any)[:1] * len(items)
    if len(arguments) != len(items):
        return value
    return kind(map(as_declared, items, arguments))


def _items_of(value: Any) -> list[Any] | None:
    """The items of an array, a tensor, a `Series` and their like. `None` for anything else."""
    if not hasattr(value, "__array__") or not getattr(value, "shape", ()) or np.ma.is_masked(value):
        return None
    if isinstance(value, Tensor):
        return value.tolist()
    if hasattr(value, "isna") and value.ndim == 1:  # numpy would make nullable ints floats
        return list(value)
    return list(np.asarray(value))


def _as_scalar(value: Any, kind: object) -> Any:
    if kind is not Any and getattr(value, "shape", None) == () and not np.ma.is_masked(value):
        value = np.asarray(value)[()]
    if hints.marks_missing(value):
        return value
    if isinstance(value, np.datetime64 | np.timedelta64):
        return _as_time(value, kind)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str) and kind in (dt.date, dt.datetime, Path):
        value = _from_text(value, kind)
    if kind is dt.date and isinstance(value, dt.datetime) and _is_a_day(value):
        return value.date()
    if kind in EXACT_NUMBERS and type(value) is int:
        return kind(value)
    if kind is int and isinstance(value, EXACT_NUMBERS) and type(_as_number(value)) is int:
        return int(value)
    return value


def _from_text(text: str, kind: object) -> object:
    """A path, or a time in ISO 8601, as JSON spells them. Text that would lose something stays."""
    if kind is Path:
        return Path(text) if text and "://" not in text else text
    with suppress(ValueError):
        if not _BEYOND_MICROSECONDS.search(text):
            return dt.datetime.fromisoformat(text)
    return text


def _is_a_day(moment: dt.datetime) -> bool:
    return moment == dt.datetime.combine(moment.date(), dt.time())


def _as_time(value: np.datetime64 | np.timedelta64, kind: object) -> object:
    """A numpy time as Python's, if that loses nothing.

    numpy counts in nanoseconds, months or any other unit, and Python in microseconds.
    """
    unit = _UNITS.get(kind)
    if unit is None or not np.can_cast(value.dtype, unit, "same_kind"):
        return value
    converted = value.astype(unit)
    if converted != value or not isinstance(converted.item(), kind):  # type: ignore[arg-type]
        return value
    return converted.item()
