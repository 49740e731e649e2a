"""Where two splits differ by enough to matter, and by more than chance explains."""

import math
from collections.abc import Iterator, Set
from typing import NamedTuple

import numpy as np

from typedata._audit.collectors.categories import Categories, Category
from typedata._audit.collectors.distributions import Distributions, Subject
from typedata._audit.compare.blind_spots import in_one_precision
from typedata._audit.report.warning import DataWarning
from typedata._batch.display.pictures import class_name
from typedata._schema.errors import Problem
from typedata._schema.spec.layout import Field
from typedata._schema.text import brief, counted, first_few

LEAST_DISTANCE = 0.1
FALSE_SHIFTS, FALSE_LACKS = 0.001, 0.005
"""The chances that two fair halves are warned of a shift, and of a class that one lacks."""
PLACES_TRIED = 20
"""The most independent tests that picking the widest of many gaps counts as."""
SAMPLES_OF_A_CATEGORY = 5
"""The fewest samples that a field's values have on average, if they are categories."""

_SHIFT = "Were the splits made or prepared in different ways? Scores on one may mislead."


class Gap(NamedTuple):
    """Where two distributions are furthest apart: at a class, or up to a value."""

    subject: Subject
    place: float | str
    shares: tuple[float, float]
    chance: float
    """The chance of a gap as wide, if the samples were dealt to the splits at random."""

    @property
    def distance(self) -> float:
        return abs(self.shares[0] - self.shares[1])


def gaps(a: Distributions, b: Distributions) -> list[Gap]:
    found = []
    for subject in sorted(a.draws.keys() & b.draws.keys()):
        [ours], [theirs] = a.draws[subject], b.draws[subject]
        if not (np.isnan(ours.values).all() or np.isnan(theirs.values).all()):
            found.append(_widest_gap(subject, *in_one_precision(ours.values, theirs.values)))
    return found


def counted_gaps(a: Categories, b: Categories) -> Iterator[Gap]:
    """The gaps in the shares of nulls, and in those of the categories of text fields."""
    for name in sorted(a.nulls + b.nulls):
        if a.places[name] and b.places[name]:
            counts, totals = (a.nulls[name], b.nulls[name]), (a.places[name], b.places[name])
            yield _gap_of_counts(Subject("nulls", name), 0, counts, totals)
    for name in _with_categories(a, b):
        subject, totals = Subject("class shares", name), (a.with_any[name], b.with_any[name])
        ours, theirs = a.counts[name], b.counts[name]
        if texts := sorted(each for each in ours + theirs if isinstance(each, str)):
            found = (_gap_of_counts(subject, t, (ours[t], theirs[t]), totals) for t in texts)
            widest = max(found, key=lambda gap: gap.distance)
            yield widest._replace(chance=widest.chance * min(len(texts), PLACES_TRIED))


def _with_categories(a: Categories, b: Categories) -> list[str]:
    """The fields of which both splits have classes, or a few values that recur."""

    def recur(name: str) -> bool:
        counts = a.counts[name] + b.counts[name]
        return counts.total() >= SAMPLES_OF_A_CATEGORY * len(counts)

    names = sorted(name for name in a.counts if a.counts[name] and b.counts.get(name))
    return [name for name in names if name not in a.most or recur(name)]


def _gap_of_counts(
    subject: Subject, place: float | str, counts: tuple[int, int], totals: tuple[int, int]
) -> Gap:
    """The gap between two shares of samples, by the same test as `_chance`."""
    total, share = sum(totals), sum(counts) / sum(totals)
    variance = share * (1 - share) * totals[0] * totals[1] / (total - 1)
    surplus = abs(counts[0] - share * totals[0])
    chance = math.erfc(surplus / math.sqrt(2 * variance)) if variance else 1.0
    return Gap(subject, place, (counts[0] / totals[0], counts[1] / totals[1]), chance)


def _widest_gap(subject: Subject, a: np.ndarray, b: np.ndarray) -> Gap:
    are_classes = subject.kind == "class shares"
    ordered = [np.sort(each[~np.isnan(each)]) for each in (a, b)]
    places = np.union1d(*ordered)
    shares = np.stack([each.searchsorted(places, side="right") / len(each) for each in ordered])
    if are_classes:
        shares = np.diff(shares, prepend=0)
    widest = np.abs(shares[0] - shares[1]).argmax()
    both = np.concatenate([a, b])
    hits = both == places[widest] if are_classes else both <= places[widest]
    chance = _chance(hits.sum(1), (~np.isnan(both)).sum(1), len(a))
    chance *= min(len(places), PLACES_TRIED)
    return Gap(subject, float(places[widest]), tuple(shares[:, widest].tolist()), chance)


def _chance(hits: np.ndarray, counts: np.ndarray, in_a: int) -> float:
    """The chance of such a gap, by a permutation test in its normal approximation.

    It deals whole samples, since the pixels of one image are no independent draws.
    """
    total = len(hits)
    surplus = hits - counts * (hits.sum() / counts.sum())
    variance = (surplus**2).sum() * in_a * (total - in_a) / (total * (total - 1))
    if not variance:
        return 1.0
    return math.erfc(abs(surplus[:in_a].sum()) / math.sqrt(2 * variance))


def shifts(found: list[Gap], fields: dict[str, Field]) -> Iterator[Problem]:
    for gap in found:
        if gap.distance <= LEAST_DISTANCE or gap.chance * len(found) > FALSE_SHIFTS:
            continue
        kind, name = gap.subject
        shares = f"about {gap.shares[0]:.0%} in A and {gap.shares[1]:.0%} in B"
        if kind == "class shares":
            said = f"class {_named(fields[name], gap.place)} is {shares}"
        elif kind == "nulls":
            said = f"samples with a null or a NaN are {shares}"
        else:
            said = f"{kind} up to {gap.place:.6g} are {shares}"
        yield Problem(name, kind, said, _SHIFT)


def _named(field: Field, category: float | Category) -> str:
    return brief(category if isinstance(category, str) else class_name(field, int(category)))


def one_sided_classes(
    a: Categories, b: Categories, fields: dict[str, Field], apart: Set[str]
) -> Iterator[Problem]:
    """Warnings for classes that only one split has, but in the fields that are meant to be `apart`.

    A class that few samples have may well fall to one side, and is passed over.
    """
    names = [name for name in _with_categories(a, b) if name not in apart]
    classes = sum(len(a.counts[name] + b.counts[name]) for name in names)
    sides = [("A", "B", a, b), ("B", "A", b, a)]
    for name in names:
        for having, lacking, ours, theirs in sides:
            size, total = ours.with_any[name], a.with_any[name] + b.with_any[name]
            alone = {
                category: f"{_named(fields[name], category)} ({counted(count, 'sample')})"
                for category, count in sorted(ours.counts[name].items())
                if category not in theirs.counts[name]
                and _all_on_one_side(min(count, size), size, total) * classes <= FALSE_LACKS
            }
            if alone:
                which = first_few(list(alone.values()))
                message = f"{having} has classes that {lacking} lacks: {which}"
                hint = "Shuffle before you split, or split by class."
                held = sorted({at for each in alone for at in ours.holders[name][each]})
                yield DataWarning(name, "only one split", message, hint, held, held)


def _all_on_one_side(count: int, side: int, total: int) -> float:
    """The chance that `count` given samples all fall among `side` of `total`."""

    def log_ways(among: int) -> float:
        return math.lgamma(among + 1) - math.lgamma(among - count + 1)

    return math.exp(log_ways(side) - log_ways(total))
