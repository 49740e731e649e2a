"""Single numbers that are sentinels, outliers, exceptions to a constant, or rare classes."""

from collections.abc import Iterable, Iterator

import numpy as np

from typedata._audit.collectors.odd.judge import UNITS, Bounds, Judge, hint_for
from typedata._audit.collectors.odd.outliers import (
    DRAWN,
    LARGE_SHARE,
    LEAST_VALUES,
    apart,
    drawn,
    far_rarer,
    far_smaller,
    may_lie_apart,
)
from typedata._audit.collectors.odd.sentinels import may_have_sentinels, sentinels_in
from typedata._audit.infer.consensus import LABELS, is_rare
from typedata._audit.report.numbers import number, span
from typedata._schema.errors import Problem
from typedata._schema.text import first_few

MOST_NEGATIVE = 1 / 3
"""The share of negative amounts from which they have rather been standardised."""
SMALLER = 10
"""How many times smaller than all others a number must be, to be odd."""

_NAMES = {
    *("id", "uid", "idx", "identifier", "key", "hash", "seed"),
    *("code", "zip", "zipcode", "status", "port"),
}
"""The last words of keys whose numbers are names, and have no order."""
_SETTINGS = {"sr", "samplerate", "fps", "hz", "sampling"}
_AMOUNTS = {"price", "fare", "salary", "age", "mass", "area", "length", "duration", "distance"}
_DERIVED = {"log", "change", "diff", "delta", "error", "norm", "normalized", "scaled", "std", "z"}
_NEGATIVE = "Is the sign wrong, or does it mark something, such as a refund or a missing value?"
_CONSTANT = "Did they come from another source? If it is a sample rate, resample them."
RARE_CLASS = "If it is no class, mend them. If it is one, declare the classes in a schema."


def may_be_odd(some: np.ndarray) -> bool:
    """Whether to judge all the values of a field, from a draw of them that includes the ends."""
    is_mostly_one = np.mean(some == np.median(some)) > 0.25
    return bool(is_mostly_one) or may_have_sentinels(some) or may_lie_apart(some)


def draw_of(blocks: Iterable[np.ndarray], count: int) -> np.ndarray:
    """A draw of `count` values that come in blocks, with the ends that `may_be_odd` needs."""
    rng, draws, ends = np.random.default_rng(0), [], []
    for block in blocks:
        draws.append(block[rng.integers(len(block), size=rng.binomial(len(block), DRAWN / count))])
        ends += [low := np.fmin.reduce(block), np.fmax.reduce(block)]
        if low == 0 and ends[-1] > 0:
            ends.append(block.min(where=block > 0, initial=ends[-1]))
    distinct = np.unique(np.array(ends, np.float64))
    distinct = distinct[~np.isnan(distinct)]
    some = np.concatenate([*draws, distinct[:2], distinct[-1:]])
    return some[~np.isnan(some)]


class Scalars(Judge):
    """Judges a field that holds one number."""

    def warnings(self, numbers: Bounds) -> Iterator[Problem]:
        values, _, positions, *_ = self.left(numbers)
        if len(values) < LEAST_VALUES or values.min() == values.max():
            return
        if found := sentinels_in(values, are_scalars=True):
            yield self.sentinel(found, positions()[np.isin(values, found)])
            values, _, positions, *_ = self.left(numbers)
        if len(values) < LEAST_VALUES or self.field.spec.id or _NAMES.intersection(self.words[-1:]):
            return
        if (odd := self._exceptions(values)) is not None:
            seen = f"it is {number(values[~odd][0])} in most samples, but {span(values[odd])}"
            yield self.warning("nearly constant", seen, _CONSTANT, positions()[odd])
        elif self.is_amount() and 0 < (odd := values < 0).mean() < MOST_NEGATIVE:
            seen = f"such an amount is seldom below 0, but it is {span(values[odd])}"
            yield self.warning("outliers", seen, _NEGATIVE, positions()[odd])
        elif (odd := apart(values, values) | far_smaller(values, SMALLER, spans=2)).any():
            seen = f"all other values are {span(values[~odd])}, but it is {span(values[odd])}"
            theirs, usual = abs(values[odd]), abs(values[~odd])
            digits = abs(np.log10(np.median(theirs) / np.median(usual)))
            hint = hint_for(theirs, usual, UNITS if np.round(digits) == 3 else {})
            yield self.warning("outliers", seen, hint, positions()[odd])
        elif self.field.spec.type.startswith("int") and self.holds_classes():
            ids, counts = np.unique(values, return_counts=True)
            if (are_rare := far_rarer(counts)).any():
                seen = rare_classes(list(map(number, ids[are_rare])), int(counts[~are_rare].min()))
                having = positions()[np.isin(values, ids[are_rare])]
                yield self.warning("rare class", seen, RARE_CLASS, having)

    def is_amount(self) -> bool:
        return not _AMOUNTS.isdisjoint(self.words) and _DERIVED.isdisjoint(self.words)

    def holds_classes(self) -> bool:
        return self.field.spec.classes is not None or not LABELS.isdisjoint(self.words)

    def _exceptions(self, values: np.ndarray) -> np.ndarray | None:
        """Marks the few values of a field that is otherwise constant."""
        usual = np.median(drawn(values))
        if usual in (0, 1) or self.holds_classes():  # a flag, or a count
            return None
        if np.mean(drawn(values) == usual) < 0.25:
            return None
        odd = values != usual
        count, words = int(odd.sum()), set(self.words)
        is_setting = words & _SETTINGS or {"sample", "rate"} <= words or self.words == ["rate"]
        is_few = is_rare(count, len(values)) or count <= round(LARGE_SHARE * len(values))
        return odd if count and (is_few or (is_setting and 2 * count < len(values))) else None


def rare_classes(names: list[str], others: int) -> str:
    return f"every other class has {others:,} samples or more, but it is {first_few(names)}"
