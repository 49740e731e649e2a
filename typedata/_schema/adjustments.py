"""What `truncate` and `repair` did to a sample."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from typedata._schema.text import printable


class Dropped(NamedTuple):
    """Boxes that `repair` took out of one field."""

    field: str
    valid_as: str
    """Another format in which the boxes would have been valid, or "" if there is none."""
    boxes: int


Adjustments = frozenset[str | Dropped]
"""What was done to one sample: `"truncated"`, `"repaired"`, and the boxes that were dropped."""


def dropped_in(adjustments: Iterable[Adjustments]) -> tuple[Dropped, ...]:
    return summed(each for own in adjustments for each in own if isinstance(each, Dropped))


def summed(dropped: Iterable[Dropped]) -> tuple[Dropped, ...]:
    """The counts of dropped boxes, added up to one entry for each field and format."""
    counts: Counter[tuple[str, str]] = Counter()
    for field, valid_as, boxes in dropped:
        counts[field, valid_as] += boxes
    return tuple(Dropped(*key, boxes) for key, boxes in sorted(counts.items()))


def likely_format(dropped: Iterable[Dropped]) -> Dropped | None:
    """The entry with the format that most of these boxes are valid in, if there is one."""
    entries = summed(dropped)
    total = sum(each.boxes for each in entries)
    return next((each for each in entries if each.valid_as and 2 * each.boxes > total), None)


def dropped_text(dropped: Iterable[Dropped]) -> str:
    """The dropped boxes in words, as in "344 boxes dropped (340 in bbox are valid as xywh)"."""
    entries = summed(dropped)
    total = sum(each.boxes for each in entries)
    if total == 1:
        return "1 box dropped"
    text = f"{total:,} boxes dropped"
    if likely := likely_format(entries):
        text += f" ({likely.boxes:,} in {printable(likely.field)} are valid as {likely.valid_as})"
    return text
