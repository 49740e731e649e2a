"""The check of `require`, for one sample and for columns.

It is no `Rule`, since it belongs to no one field and reads no array.
"""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from typedata._check.convert.mismatch import Mismatch
from typedata._schema.spec.layout import Dim, Field
from typedata._schema.spec.requirements import COMPARISONS, Requirement
from typedata._schema.spec.shapes import evaluate, evaluate_each

Term = Dim | Field
"""A dim stands for its size, an `int` field for its value, and any other field for its length."""


def number_of(field: Field, value: Any) -> int | None:
    """What a field's converted value counts as. `None` exempts its sample."""
    if field.kind != "scalar":
        return len(value or ())
    return None if value in (field.spec.missing, field.spec.ignore_index) else value


def holds(requirement: Requirement, numbers: Mapping[Term, int | None]) -> bool:
    """Whether one sample meets it. One that lacks a size or a number is not held to it."""
    if None in numbers.values():
        return True
    try:
        left, right = (evaluate(side, numbers.get) for side in requirement.sides)
    except ZeroDivisionError:
        return False
    return bool(COMPARISONS[requirement.sign](left, right))


def mismatch(requirement: Requirement, numbers: Mapping[Term, int | None]) -> Mismatch:
    got = ", ".join(f"{_spelled(term)} = {number}" for term, number in numbers.items())
    hint = "Mend or exclude such samples, or change require."
    return Mismatch("require", f"expected {requirement.text}, got {got}", hint)


def _spelled(term: Term) -> str:
    if isinstance(term, Field) and term.kind != "scalar":
        return f"len({term.key})"
    return term.name


def breaking(requirement: Requirement, columns: Mapping[Term, Sequence[Any]]) -> list[int]:
    """The samples that do not meet it, from each term's number in every sample."""
    compare = COMPARISONS[requirement.sign]
    try:
        if all(
            map(compare, *(evaluate_each(side, columns.__getitem__) for side in requirement.sides))
        ):
            return []
    except (TypeError, ZeroDivisionError):  # some sample lacks a number, or divides by it
        pass
    return [
        position
        for position, *numbers in zip(count(), *columns.values())
        if not holds(requirement, dict(zip(columns, numbers, strict=True)))
    ]
