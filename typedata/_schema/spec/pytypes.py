"""The Python types that a schema file can spell, such as `list[str]`. Parsed, never run."""

import ast
import types
import typing
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any, Literal, Union

from typedata._schema.errors import DeclarationError
from typedata._schema.spec.dtypes import MEMBERS
from typedata._schema.text import brief, suggest

MAX_TYPE_CHARS = 10_000

TIMES = (datetime, date, timedelta)
"""The types of times. A `datetime` is a `date` too, so it comes first."""
TYPE_NAMES: dict[str, Any] = {
    **{cls.__name__: cls for cls in (str, bytes, int, float, bool, Path, *TIMES)},
    **{cls.__name__: cls for cls in (list, tuple, dict, set, frozenset)},
    "Any": Any,
    "Literal": Literal,
}
_BY_LOWER_CASE = {name.lower(): value for name, value in TYPE_NAMES.items()}
_LITERAL_TYPES = (str, bytes, int, bool, type(None))
_ARGUMENT_COUNTS = {list: 1, set: 1, frozenset: 1, dict: 2}


def parse_type(text: str) -> Any:
    try:
        if len(text) > MAX_TYPE_CHARS:
            raise DeclarationError(f"a type has at most {MAX_TYPE_CHARS} characters")
        return _build(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise DeclarationError(
            f"cannot read the type {brief(text)}. Write a tensor as float32[3 h w], "
            "and a Python type as str, list[str] or Literal['a', 'b']"
        ) from None


def _build(node: ast.expr) -> Any:
    match node:
        case ast.Name(id=name):
            if name.lower() not in _BY_LOWER_CASE:
                raise DeclarationError(
                    f"unknown type {name!r}. {suggest(name, [*MEMBERS, *TYPE_NAMES])}"
                )
            return _BY_LOWER_CASE[name.lower()]
        case ast.Constant(value=None):
            return type(None)
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            return Union[_build(left), _build(right)]  # noqa: UP007
        case ast.Subscript(value=outer, slice=inner):
            origin = _build(outer)
            parts = [inner]
            if isinstance(inner, ast.Tuple):
                parts = inner.elts
            if origin is Literal:
                return origin[tuple(map(ast.literal_eval, parts))]
            if origin is tuple and len(parts) == 2 and ast.unparse(parts[1]) == "...":
                return origin[_build(parts[0]), ...]
            if _ARGUMENT_COUNTS.get(origin, len(parts)) == len(parts):
                return origin[tuple(map(_build, parts))]
    raise ValueError


def format_type(annotation: object) -> str | None:
    """The text that `parse_type` reads back, or `None` for a type that only code can name."""
    if annotation is ...:
        return "..."
    if annotation is type(None):
        return "None"
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin is Literal:
        if not all(type(value) in _LITERAL_TYPES for value in arguments):
            return None
        return f"Literal[{', '.join(map(repr, arguments))}]"
    parts = [part for part in map(format_type, arguments) if part is not None]
    if len(parts) < len(arguments):
        return None
    if is_union(annotation):
        return " | ".join(parts)
    name = next((name for name, cls in TYPE_NAMES.items() if cls is (origin or annotation)), None)
    if name is None or not parts:
        return name
    return f"{name}[{', '.join(parts)}]"


def is_union(annotation: object) -> bool:
    return typing.get_origin(annotation) in (Union, types.UnionType)
