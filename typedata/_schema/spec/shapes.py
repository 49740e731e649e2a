"""The shape grammar: jaxtyping's notation, parsed without `eval`."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from typing import Any

from typedata._schema.errors import DeclarationError

MAX_AXIS_CHARS = 120
MAX_AXES = 32

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
}
NAME = r"[^\W\d]\w*(?:\.\w+)*"
_PRECEDENCE = (("+", "-"), ("*", "//", "%"))
_TOKEN = re.compile(rf"[0-9]+|{NAME}|//|.")

Formula = Any
"""The size of an axis: a number, a dim, or `(operator, left, right)`."""


@dataclass(frozen=True)
class AxisSpec:
    """One word of a shape. `formula` is `None` for `_` and `...`."""

    text: str
    formula: Formula = None
    variadic: bool = False
    label: str | None = None


@lru_cache(maxsize=4096)
def parse_shape(shape: str) -> tuple[AxisSpec, ...]:
    """Parse a shape such as `"3 h w"`, `"... mel=80 time//4"` or `""`."""
    if "," in shape:
        raise DeclarationError(f"shape {shape!r}: separate axes with spaces, not commas")
    axes = tuple(map(_parse_axis, shape.split()))
    if len(axes) > MAX_AXES:
        raise DeclarationError(f"a shape has at most {MAX_AXES} axes, and this has {len(axes)}")
    if sum(axis.variadic for axis in axes) > 1:
        raise DeclarationError(f"shape {shape!r} has more than one '...' or '*name'")
    return axes


def _parse_axis(text: str) -> AxisSpec:
    if len(text) > MAX_AXIS_CHARS:
        raise DeclarationError(f"an axis has at most {MAX_AXIS_CHARS} characters")
    if "#" in text:
        raise DeclarationError(f"axis {text!r}: nothing is broadcast, so leave out the '#'")
    if text == "..." or re.fullmatch(r"\*?_\w*", text):
        return AxisSpec(text, variadic=text[0] != "_")
    if re.fullmatch(rf"\*{NAME}", text):
        return AxisSpec(text, text, variadic=True)
    label, _, body = text.rpartition("=")
    if label and not label.isidentifier():
        raise _unreadable(text)
    return AxisSpec(text, parse_formula(body, text), label=label or None)


def parse_formula(body: str, text: str = "") -> Formula:
    """Parse arithmetic such as `time//4 + 1`. `text` is what an error quotes."""
    if len(body) > MAX_AXIS_CHARS:
        raise _unreadable(text)
    tokens = [token for token in reversed(_TOKEN.findall(body)) if not token.isspace()]
    formula = _parse_terms(tokens, text)
    if tokens:
        raise _unreadable(text)
    return formula


def _parse_terms(tokens: list[str], text: str, level: int = 0) -> Formula:
    """Read operators that bind at least as tightly as `level`, off the end of `tokens`."""
    if level == len(_PRECEDENCE):
        return _parse_atom(tokens, text)
    left = _parse_terms(tokens, text, level + 1)
    while tokens and tokens[-1] in _PRECEDENCE[level]:
        sign = tokens.pop()
        right = _parse_terms(tokens, text, level + 1)
        if sign in ("//", "%") and right == 0:
            raise DeclarationError(f"axis {text!r} divides by zero")
        if isinstance(left, int) and isinstance(right, int):
            left = OPERATORS[sign](left, right)
        else:
            left = sign, left, right
    return left


def _parse_atom(tokens: list[str], text: str) -> Formula:
    if not tokens:
        raise _unreadable(text)
    token = tokens.pop()
    if token == "(":
        inner = _parse_terms(tokens, text)
        if tokens and tokens.pop() == ")":
            return inner
    elif token.isascii() and token.isdigit():
        return int(token)
    elif re.fullmatch(NAME, token):
        return token
    raise _unreadable(text)


def _unreadable(text: str) -> DeclarationError:
    return DeclarationError(
        f"cannot read the axis {text!r}. An axis is a number, a name, '_', '...', '*name', or "
        "arithmetic with + - * // % and no spaces. For a size that varies, use a name and list it "
        "in ragged"
    )


def leaves(formula: Formula) -> Iterator[Any]:
    """The dims in a formula."""
    if isinstance(formula, tuple):
        yield from leaves(formula[1])
        yield from leaves(formula[2])
    elif not isinstance(formula, int):
        yield formula


def substitute(formula: Formula, replace: Callable[[Any], Any]) -> Formula:
    """The formula with `replace(dim)` in place of each dim."""
    if isinstance(formula, int):
        return formula
    if isinstance(formula, tuple):
        sign, left, right = formula
        return sign, substitute(left, replace), substitute(right, replace)
    return replace(formula)


def evaluate(formula: Formula, size_of: Callable[[Any], Any]) -> Any:
    """A formula's value. Sizes may be numbers, arrays or tensors."""
    if isinstance(formula, int):
        return formula
    if isinstance(formula, tuple):
        sign, left, right = formula
        return OPERATORS[sign](evaluate(left, size_of), evaluate(right, size_of))
    return size_of(formula)


def evaluate_each(formula: Formula, column_of: Callable[[Any], Iterable[Any]]) -> Iterable[Any]:
    """A formula's value in each sample, from a column for each dim. A number has no end."""
    if isinstance(formula, tuple):
        sign, left, right = formula
        return map(OPERATORS[sign], evaluate_each(left, column_of), evaluate_each(right, column_of))
    return repeat(formula) if isinstance(formula, int) else column_of(formula)


def grows_with(formula: Formula, varies: Callable[[Any], bool]) -> bool:
    """Whether the value can only grow when the dims that vary do."""
    if not isinstance(formula, tuple):
        return True
    sign, left, right = formula
    shrinkers = {"-": [right], "//": [right], "%": [left, right]}.get(sign, [])
    if any(varies(dim) for part in shrinkers for dim in leaves(part)):
        return False
    return grows_with(left, varies) and grows_with(right, varies)


def split_variadic(shape: tuple[Any, ...], place: int | None, axes: int) -> tuple[Any, ...]:
    """A size for each of `axes` declared axes: those behind the `...` at `place` as one tuple."""
    if place is None or len(shape) < axes - 1:
        return shape
    end = place + len(shape) - axes + 1
    return (*shape[:place], shape[place:end], *shape[end:])
