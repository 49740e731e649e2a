"""The check of a `str` field with `min_length`, `max_length` or `pattern`, and text that passes."""

import re
import string
from typing import Annotated, Any

import numpy as np
import pydantic

from typedata._check.convert.mismatch import Mismatch
from typedata._check.convert.objects import ObjectCheck
from typedata._schema.errors import DeclarationError
from typedata._schema.spec.models import FieldSpec, require
from typedata._schema.text import brief, counted

MORE_REPEATS = 6
"""The most repeats that an example draws, beyond those that a pattern asks for."""
_ALPHABET = string.ascii_letters + string.digits + string.punctuation + " "


class TextCheck(ObjectCheck):
    """Checks text in pydantic's engine, whose patterns take linear time on any input."""

    def __init__(self, spec: FieldSpec) -> None:
        self.spec = spec
        least, most = spec.min_length or 0, spec.max_length
        require(most is None or least <= most, "min_length", f"{least} is above max_length {most}")
        whole = None
        if spec.pattern is not None:
            _require_valid(spec.pattern)  # by itself, or "a)|(b" would pass
            _require_valid(whole := rf"\A(?:{spec.pattern})\z")
        limits = pydantic.StringConstraints(min_length=least, max_length=most, pattern=whole)
        super().__init__(Annotated[str, limits], "str")

    def _mismatch(self, value: object, error: pydantic.ValidationError) -> Mismatch:
        kind, spec = error.errors()[0]["type"], self.spec
        if kind == "string_pattern_mismatch":
            message = f"expected text that matches {spec.pattern!r}, got {brief(value)}"
            return Mismatch("pattern", message, "The pattern must match the whole text.")
        if not isinstance(value, str) or kind not in ("string_too_short", "string_too_long"):
            return super()._mismatch(value, error)
        option, bound = "max_length", f"at most {counted(spec.max_length or 0, 'character')}"
        if kind == "string_too_short":
            option, bound = "min_length", f"at least {counted(spec.min_length or 0, 'character')}"
        message = f"expected {bound} ({option}), got {len(value)}: {brief(value)}"
        return Mismatch("length", message, f"Mend or exclude such samples, or change {option}.")


def _require_valid(pattern: str) -> None:
    try:
        pydantic.TypeAdapter(Annotated[str, pydantic.StringConstraints(pattern=pattern)])
    except Exception as error:
        reason = str(error).splitlines()[-1].strip().removeprefix("error: ")
        raise DeclarationError(f"cannot use the pattern {pattern!r}: {reason}", "pattern") from None


def example_text(spec: FieldSpec, rng: np.random.Generator) -> str:
    """Random text that may pass. Python parses the pattern, and knows most of pydantic's syntax."""
    least = spec.min_length or 0
    most = least + MORE_REPEATS if spec.max_length is None else spec.max_length
    if spec.pattern is None:
        return "".join(rng.choice(list("abcdefgh"), min(max(least, 5), most)))
    try:
        return _drawn(re._parser.parse(spec.pattern), rng, least)  # type: ignore[attr-defined]
    except (re.error, ValueError):
        return str(spec.default or "a" * max(least, 1))


def _drawn(parts: Any, rng: np.random.Generator, least: int) -> str:
    text = ""
    for operation, argument in parts:
        match operation.name:
            case "LITERAL":
                text += chr(argument)
            case "SUBPATTERN":
                text += _drawn(argument[-1], rng, least)
            case "BRANCH":
                text += _drawn(argument[1][rng.integers(len(argument[1]))], rng, least)
            case "MAX_REPEAT" | "MIN_REPEAT":
                fewest, most, inner = argument
                times = rng.integers(fewest, min(most, fewest + least + MORE_REPEATS) + 1)
                text += "".join(_drawn(inner, rng, 0) for _ in range(times))
            case "IN" | "ANY" | "NOT_LITERAL":
                text += str(rng.choice(_characters_of(operation, argument)))
    return text


def _characters_of(operation: Any, argument: Any) -> list[str]:
    """The characters that one class takes, among ASCII's and those that it names itself."""
    parser, compiler = re._parser, re._compiler  # type: ignore[attr-defined]
    one = compiler.compile(parser.SubPattern(parser.State(), [(operation, argument)]))
    items = argument if operation.name == "IN" else ()
    named = [chr(np.ravel(at)[0]) for kind, at in items if kind.name in ("LITERAL", "RANGE")]
    return list(filter(one.fullmatch, [*_ALPHABET, *named]))
