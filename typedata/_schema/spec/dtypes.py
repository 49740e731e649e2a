"""Dtypes and dtype families, by name."""

import math

SIGNED = ("int64", "int32", "int16", "int8")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
FLOATS = ("float32", "float64", "float16", "bfloat16")
COMPLEX = ("complex64", "complex128")
EXACT = ("bool", *SIGNED, *UNSIGNED, *FLOATS, *COMPLEX)

# jaxtyping's names, in lower case. The first member of a kind is what Python numbers become.
FAMILIES = {
    "int": SIGNED,
    "uint": UNSIGNED,
    "integer": SIGNED + UNSIGNED,
    "float": FLOATS,
    "complex": COMPLEX,
    "inexact": FLOATS + COMPLEX,
    "real": FLOATS + SIGNED + UNSIGNED,
    "num": FLOATS + SIGNED + UNSIGNED + COMPLEX,
    "shaped": FLOATS + SIGNED + UNSIGNED + COMPLEX + ("bool",),
}
MEMBERS: dict[str, tuple[str, ...]] = {name: (name,) for name in EXACT} | FAMILIES

SCALARS = {"int": "int64", "float": "float32", "bool": "bool"}
"""The dtype in which a field of Python numbers is batched."""

_FLOAT_MAX = {
    "float16": 65504.0,
    "bfloat16": 3.3895313892515355e38,
    "float32": 3.4028234663852886e38,
    "complex64": 3.4028234663852886e38,
    "float64": 1.7976931348623157e308,
    "complex128": 1.7976931348623157e308,
}


def kind_of(dtype: str) -> str:
    """A dtype's kind: `"bool"`, `"integer"`, `"float"` or `"complex"`.

    Arrays convert within their kind.
    """
    if "int" in dtype:
        return "integer"
    if "float" in dtype:
        return "float"
    if "complex" in dtype:
        return "complex"
    return "bool"


def range_of(dtype: str) -> tuple[float, float]:
    """The least and the greatest finite value of `dtype`."""
    if dtype in _FLOAT_MAX:
        return -_FLOAT_MAX[dtype], _FLOAT_MAX[dtype]
    if dtype == "bool":
        return 0, 1
    count = 2 ** int(dtype.lstrip("uint"))
    if dtype in UNSIGNED:
        return 0, count - 1
    return -count // 2, count // 2 - 1


def fits(value: int | float, dtype: str) -> bool:
    """Whether `dtype` holds `value`, give or take a float's rounding."""
    low, high = range_of(dtype)
    in_range = bool(low <= value <= high)
    if dtype in _FLOAT_MAX:
        return in_range or (isinstance(value, float) and not math.isfinite(value))
    return in_range and value == int(value)
