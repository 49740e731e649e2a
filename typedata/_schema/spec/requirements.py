"""`require`: comparisons of a sample's sizes and whole numbers. They are parsed, and never run."""

import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from typedata._schema.errors import DeclarationError
from typedata._schema.spec.shapes import NAME, Formula, leaves, parse_formula

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
LENGTH = "len."
"""What `len(name)` is parsed as: a dotted name that begins so."""

_SIGN = re.compile(f"({'|'.join(COMPARISONS)})")
_LENGTH_OF = re.compile(rf"\blen\(\s*({NAME})\s*\)")


class Requirement(NamedTuple):
    """One comparison. Once it is resolved, its formulas have dims and fields in place of names."""

    text: str
    left: Formula
    sign: str
    right: Formula

    @property
    def sides(self) -> tuple[Formula, Formula]:
        return self.left, self.right

    @property
    def terms(self) -> list[Any]:
        """What it names, each once."""
        return list(dict.fromkeys([*leaves(self.left), *leaves(self.right)]))


@lru_cache(maxsize=1024)
def parse_requirement(text: str) -> Requirement:
    try:
        left, sign, right = _SIGN.split(_LENGTH_OF.sub(rf"{LENGTH}\1", text))
        parsed = Requirement(text, parse_formula(left), sign, parse_formula(right))
    except (ValueError, DeclarationError):
        raise DeclarationError(
            f"cannot read require={text!r}. It is one comparison, such as 'tokens <= time//320', "
            "of dims, int fields, len(field) and numbers, with + - * // %. Give several as a list",
            "require",
        ) from None
    if not parsed.terms:
        raise DeclarationError(f"require={text!r} names no dim and no field", "require")
    return parsed
