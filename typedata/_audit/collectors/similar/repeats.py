"""Samples that are equal: in all fields, but for an id or a time, or but for their labels."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from typedata._audit.collectors.similar.chance import equal_pairs, expected_pairs, without_commonest
from typedata._audit.collectors.similar.pairs import distinct, neighbours
from typedata._audit.collectors.similar.roles import Roles

EXPLAINED, SUSPECT = 0.2, 0.01
"""The shares of equal pairs that chance may account for.

From `EXPLAINED`, wholly equal samples are a coincidence. Those that differ in an id or a label
already are from `SUSPECT`.
"""
DISTINCT_IDS = 0.9
"""The least share of distinct values in an id. Two events may have one time."""
DISTINCT_CONTENT, MANY_TEXTS = 0.4, 100
"""A field with a lesser share of distinct values holds categories, however long their names."""
BY_DESIGN, FEWEST_BY_DESIGN = 0.5, 20
"""Inputs repeat by design, as a photo does for each caption, in more samples than both of these."""

ByField = dict[str, np.ndarray]


class Digests(NamedTuple):
    """What is kept of some samples. Each array has an entry for each."""

    positions: np.ndarray
    total: np.ndarray
    """The sum of all fields' fingerprints."""
    labels: np.ndarray
    """The sum of the labels' fingerprints."""
    ids: ByField
    rich: ByField
    """For some fields, whether the value is too particular to recur by chance."""
    studied: ByField
    """Each field's fingerprints, for as many of the first samples as chance is judged by."""


def merged_digests(parts: Sequence[Digests]) -> Digests:
    """All parts' samples, in the order of their positions."""
    positions = np.concatenate([part.positions for part in parts])
    is_ordered = (positions[1:] >= positions[:-1]).all()
    order = slice(None) if is_ordered else positions.argsort(kind="stable")

    def by_name(dicts: list[ByField], order: slice | np.ndarray) -> ByField:
        return {name: np.concatenate([each[name] for each in dicts])[order] for name in dicts[0]}

    counts = [len(next(iter(part.studied.values()), ())) for part in parts]
    studied = np.concatenate([p.positions[:n] for p, n in zip(parts, counts, strict=True)])
    return Digests(
        positions[order],
        np.concatenate([part.total for part in parts])[order],
        np.concatenate([part.labels for part in parts])[order],
        by_name([part.ids for part in parts], order),
        by_name([part.rich for part in parts], order),
        by_name([part.studied for part in parts], studied.argsort(kind="stable")),
    )


def end_to_end(first: Digests, second: Digests) -> Digests:
    """Two splits' samples, by the fields that both have. Those that are studied still lead."""
    both = [
        part._replace(
            ids={name: each for name, each in part.ids.items() if name in other.ids},
            rich={name: each for name, each in part.rich.items() if name in other.rich},
            studied={name: each for name, each in part.studied.items() if name in other.studied},
        )
        for part, other in [(first, second), (second, first)]
    ]
    if any(len(each) < len(first.positions) for each in first.studied.values()):
        both[1] = both[1]._replace(
            studied={name: each[:0] for name, each in both[1].studied.items()}
        )
    return merged_digests(both)


class Found(NamedTuple):
    """Pairs of equal samples, as rows of a `Digests` with the earlier first."""

    pairs: np.ndarray
    by_chance: int
    """The number of further pairs, which chance explains."""


@dataclass
class Repeats:
    """Finds each kind of repeat among the samples that the kinds before it have left."""

    part: Digests
    roles: Roles
    arrays: Set[str]
    """The names of the fields that hold arrays."""

    def __post_init__(self) -> None:
        self.rows = np.arange(len(self.part.positions))

    def exact(self) -> Found:
        return self._found(self.part.total, set(self.roles.every), is_exact=True)

    def distinct_ids(self, like_ids: Set[str]) -> list[str]:
        """The fields that name a sample. `like_ids` are those whose values look the part."""
        return [
            name
            for name in self.roles.ids
            if name in self.roles.named_ids or name in like_ids
            if name == self.roles.declared_id or self._is_distinct(self.part.ids[name][self.rows])
        ]

    def _is_distinct(self, values: np.ndarray) -> bool:
        return len(distinct(values)) >= DISTINCT_IDS * len(values)

    def without(self, ids: Sequence[str]) -> np.ndarray:
        """Each sample's fingerprint, less these fields."""
        return self.part.total - np.sum([self.part.ids[each] for each in ids], 0, np.uint64)

    def hidden(self, ids: Sequence[str]) -> Found:
        """The samples that differ only in `ids`."""
        return self._found(self.without(ids), set(self.roles.every) - set(ids), is_exact=False)

    def unlike_labels(self, ids: Sequence[str]) -> np.ndarray:
        """The pairs of samples that differ only in their labels, and perhaps in `ids`."""
        own = [self.part.ids[name] for name in ids if name in self.roles.labels]
        labels = self.part.labels - np.sum(own, 0, np.uint64)
        inputs = set(self.roles.every) - {*ids, *self.roles.labels}
        self.rows = self.rows[labels[self.rows] != 0]  # one without labels contradicts none
        count = len(self.rows)
        pairs = self._found(self.without(ids) - labels, inputs, is_exact=False).pairs
        is_by_design = len(distinct(pairs.ravel())) > max(BY_DESIGN * count, FEWEST_BY_DESIGN)
        differ = labels[pairs[:, 0]] != labels[pairs[:, 1]]
        return pairs[:0] if is_by_design else pairs[differ]

    def _found(self, keys: np.ndarray, names: Set[str], *, is_exact: bool) -> Found:
        """The pairs with equal `keys`. The later of each takes no part in further searches."""
        rows, positions = self.rows, self.part.positions
        pairs = neighbours(keys[rows], rows, None)
        # The crops of one item may well be alike.
        pairs = pairs[positions[pairs[:, 0]] != positions[pairs[:, 1]]]
        if not len(pairs) or not names:
            return Found(pairs[:0], 0)
        fair = rows[without_commonest(keys[rows])]
        studied = {name: each for name, each in self.part.studied.items() if name in names}
        studied = {name: each[fair[fair < len(each)]] for name, each in studied.items()}
        is_distinctive = np.zeros(len(pairs), bool)
        for name in studied.keys() & self.part.rich.keys():
            if self._is_content(name, studied[name], is_exact):
                is_distinctive |= self.part.rich[name][pairs[:, 0]]
        if not is_distinctive.all():
            labels = set(self.roles.labels)
            expected = expected_pairs(studied, len(fair), labels, cautious=not is_exact)
            share = expected / max(equal_pairs(keys[fair]), 1)
            is_distinctive |= share < (EXPLAINED if is_exact else SUSPECT)
        is_left = np.ones(len(positions), bool)
        is_left[pairs[is_distinctive, 1]] = False
        self.rows = rows[is_left[rows]]
        return Found(pairs[is_distinctive], int((~is_distinctive).sum()))

    def _is_content(self, name: str, prints: np.ndarray, is_exact: bool) -> bool:
        """Whether a field's values are the samples' own, and no categories that they share."""
        count = len(distinct(prints))
        if is_exact and (name in self.arrays or count >= MANY_TEXTS):
            return True
        return count >= DISTINCT_CONTENT * len(prints)
