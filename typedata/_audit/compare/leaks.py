"""The samples, and the values of keys, that both splits hold."""

from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import replace

import numpy as np

from typedata._audit.collectors.identities import shared
from typedata._audit.collectors.similar.repeats import Digests, Repeats, end_to_end
from typedata._audit.compare.comparison import Leak
from typedata._audit.compare.splits import Split
from typedata._audit.report.warning import DataWarning
from typedata._schema.errors import Problem
from typedata._schema.text import FIRST_INDICES, counted, listed


def leaks_between(a: Split, b: Split, rounded: Set[str]) -> tuple[list[Leak], list[str]]:
    """Every leak, and the fields that are named like ids. One split has `rounded` these fields."""
    ours, theirs = a.identities, b.identities

    def leak(key: str | None, rows: tuple[np.ndarray, ...]) -> Leak:
        return Leak(key, ours.positions(rows[0]), theirs.positions(rows[1]))

    leaks = [leak(None, rows) for rows in _same_samples(a, b, rounded)]
    guessed_ids, hidden = _behind_guessed_ids(a, b)
    if hidden or a.criteria.media:  # one pair may have been found in several ways
        leaks = _merged([*leaks, *hidden])
    leaks.sort(key=lambda each: (each.a, each.b))
    for key in a.criteria.keys:
        found = shared(ours.keys[key], theirs.keys[key])
        leaks += sorted((leak(key, rows) for rows in found), key=lambda each: (each.a, each.b))
    if a.totals.layout.id_field is not None:
        in_a = ours.ids_at({at for each in leaks for at in each.a})
        in_b = theirs.ids_at({at for each in leaks for at in each.b})
        leaks = [
            replace(each, a_ids=list(map(in_a.get, each.a)), b_ids=list(map(in_b.get, each.b)))
            for each in leaks
        ]
    return leaks, guessed_ids


def _same_samples(a: Split, b: Split, rounded: Set[str]) -> Iterator[tuple[np.ndarray, ...]]:
    ours, theirs = a.identities, b.identities
    yield from shared(ours.samples, theirs.samples, roughly=bool(rounded & a.criteria.same))
    for name in a.criteria.media:
        yield from shared(ours.media[name], theirs.media[name])


def _behind_guessed_ids(a: Split, b: Split) -> tuple[list[str], list[Leak]]:
    """With no schema: the ids that are named so, and the copies that any seeming id hides."""
    ours, theirs = a.duplicates.repeats(), b.duplicates.repeats()
    if ours is None or theirs is None:
        return [], []
    ours.exact(), theirs.exact()
    span = a.totals.samples + b.totals.samples  # the splits may have been drawn from one table
    ids = [name for name in a.duplicates.ids(ours, span) if name in b.duplicates.ids(theirs, span)]
    if not ids:
        return [], []
    start = np.uint32(a.totals.samples)
    later: Digests = theirs.part._replace(positions=theirs.part.positions + start)
    both = Repeats(end_to_end(ours.part, later), ours.roles, ours.arrays)
    pairs = both.part.positions[both.hidden(ids).pairs].tolist()
    found = _merged([Leak(None, pair, pair) for pair in pairs])
    leaks = [
        Leak(
            None,
            [at for at in each.a if at < start],
            [at - int(start) for at in each.a if at >= start],
        )
        for each in found
    ]
    named = [name for name in ids if name in ours.roles.named_ids]
    return named, [each for each in leaks if each.a and each.b]


def _merged(leaks: list[Leak]) -> list[Leak]:
    """The leaks, with those that have a sample in common made one."""
    roots: dict[int, int] = {}

    def root_of(sample: int) -> int:
        while (above := roots.setdefault(sample, sample)) != sample:
            roots[sample], sample = roots[above], above
        return sample

    for leak in leaks:
        first, *others = [*leak.a, *(~at for at in leak.b)]  # B's are told apart by their sign
        for sample in others:
            roots[root_of(sample)] = root_of(first)
    groups = defaultdict(list)
    for sample in sorted(roots):
        groups[root_of(sample)].append(sample)
    return [
        Leak(None, [at for at in each if at >= 0], [~at for at in reversed(each) if at < 0])
        for each in groups.values()
    ]


def unlike_labels(a: Split, b: Split, rounded: Set[str]) -> Iterator[Problem]:
    if not (classes := a.criteria.classes):
        return
    ours, theirs = a.identities, b.identities
    unlike = [
        Leak(None, ours.positions(in_a), theirs.positions(in_b))
        for in_a, in_b in _same_samples(a, b, rounded)
        if len(ours.classes(in_a) | theirs.classes(in_b)) > 1
    ]
    if unlike and not classes & (a.lacking() ^ b.lacking()):
        unlike = sorted(_merged(unlike), key=lambda leak: leak.a)
        which = listed([f"({leak})" for leak in unlike[:FIRST_INDICES]], len(unlike))
        name = min(classes) if len(classes) == 1 else None
        message = f"the classes differ between the copies of {counted(len(unlike), 'sample')}"
        held = sorted({at for leak in unlike for at in leak.b})
        hint = "One of each is mislabelled."
        yield DataWarning(name, "labels differ", f"{message}: {which}", hint, held, held)
