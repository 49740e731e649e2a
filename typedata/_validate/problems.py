"""One sample's problems, as its error lists them."""

import re
from collections import defaultdict
from dataclasses import replace

from typedata._errors import Problem
from typedata._spec.layout import Layout
from typedata._text import counted

_ITEM_NUMBER = re.compile(r"\[(\d+)\]")


def in_order(problems: list[Problem], layout: Layout) -> list[Problem]:
    """In the order of the fields. A problem that many items of a list have is told once."""
    places = {field.name: place for place, field in enumerate(layout.batched.fields)}
    groups: dict[object, list[Problem]] = defaultdict(list)
    for number, problem in enumerate(problems):
        name = problem.field or ""
        is_of_item = name not in places and len(layout.scopes) > 1 and _ITEM_NUMBER.search(name)
        groups[(without_numbers(name), problem.kind) if is_of_item else number].append(problem)

    def place_of(problem: Problem) -> int:
        name = problem.field or ""
        return places.get(name, places.get(without_numbers(name), len(places)))

    return sorted(map(_first_of, groups.values()), key=place_of)


def without_numbers(name: str) -> str:
    """`objects[2].bbox` is a problem of the field `objects.bbox`."""
    return _ITEM_NUMBER.sub("", name)


def _first_of(alike: list[Problem]) -> Problem:
    first = min(alike, key=lambda each: list(map(int, _ITEM_NUMBER.findall(each.field or ""))))
    if len(alike) == 1:
        return first
    return replace(
        first, message=f"{first.message} (and in {counted(len(alike) - 1, 'more item')})"
    )
