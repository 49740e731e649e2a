"""Which names in a column of categories are typos of commoner ones, such as "Pos " for "pos"."""

import operator
import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import takewhile

from typedata._audit.infer.consensus import RARE

OUTNUMBERED = 0.5
"""The most samples that a typing error has, for each one with the right name."""
LEAST_WORD = 5
"""The fewest letters of a word in which one wrong letter is a typo. "Iran" is no "Iraq"."""

_SEPARATORS = re.compile(r"(?<=[^\W\d])[\s_-]+(?=\w)")


def misspellings_in(counts: Mapping[str, int]) -> dict[str, str]:
    """For each name that is a typo, the name that was meant."""
    typos: dict[str, str] = {}
    by_plain: dict[str, str] = {}
    by_start: defaultdict[str, list[str]] = defaultdict(list)
    for name in sorted(counts, key=lambda name: (-counts[name], name != name.strip(), name)):
        plain = _plain(name)
        meant = by_plain.get(plain)
        for other in by_start[plain[:1]] if meant is None else ():
            ratio = counts[name] / counts[by_plain[other]]
            # Abbreviations are often a letter apart, as PRON and PROPN are.
            is_outnumbered = ratio <= (RARE if name.isupper() else OUTNUMBERED)
            if is_outnumbered and _is_typo(plain, other, ratio <= RARE):
                meant = by_plain[other]
                break
        if meant is not None:
            typos[name] = meant
        elif plain:
            by_plain[plain] = name
            by_start[plain[:1]].append(plain)
    return typos


def _plain(name: str) -> str:
    """A name without what nobody means to tell names apart by. "A" and "a" may be two letters."""
    name = _SEPARATORS.sub(" ", name.strip())
    return name.casefold() if len(name) > 1 else name


def _is_typo(name: str, meant: str, is_rare: bool) -> bool:
    """Whether a letter is missing, extra, or swapped with the next. In a rare name, also wrong."""
    if abs(len(name) - len(meant)) > 1:
        return False
    at = sum(takewhile(bool, map(operator.eq, name, meant)))
    word = re.findall(r"[^\W\d_]*$", meant[:at])[0] + re.findall(r"^[^\W\d_]*", meant[at:])[0]
    ours, theirs = name[at:], meant[at:]
    if len(ours) > 1 and ours == theirs[1::-1] + theirs[2:]:
        return ours[:2].isalpha() and len(word) >= LEAST_WORD - 1
    if len(word) < LEAST_WORD:
        return False
    if len(ours) == len(theirs):
        return is_rare and ours[1:] == theirs[1:] and (ours[0] + theirs[0]).isalpha()
    shorter, longer = sorted([ours, theirs], key=len)
    return longer[1:] == shorter and longer[0].isalpha()
