"""Wording that all messages share. Text from users' data stays text."""

import difflib
import reprlib
from collections.abc import Iterable, Sequence

LISTED_CHOICES = 12
FIRST_INDICES = 5
"""The number of samples that are named where a message is about many."""

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 60


def brief(value: object) -> str:
    return _brief.repr(value)


def printable(text: str) -> str:
    """Escape control characters, so that text from data cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def nearest(name: object, known: Iterable[object]) -> str | None:
    by_lower = {str(each).lower(): str(each) for each in known}
    for match in difflib.get_close_matches(str(name).lower(), by_lower, n=1):
        return by_lower[match]
    return None


def suggest(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest name, or else lists the choices."""
    known = list(known)
    if not known:
        return "There are none."
    if (match := nearest(name, known)) is not None:
        return f"Did you mean {match!r}?"
    return f"Known: {listed(known[:LISTED_CHOICES], len(known))}."


def counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def first_few(things: Sequence[object]) -> str:
    return listed(things[:FIRST_INDICES], len(things))


def listed(first: Sequence[object], count: int) -> str:
    """The first few of `count` things as text, with "..." if there are more."""
    words = list(map(str, first))
    if count > len(first):
        words.append("...")
    return ", ".join(words)
