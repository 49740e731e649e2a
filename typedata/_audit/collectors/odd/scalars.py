"""Single numbers that are sentinels, outliers, exceptions to a constant, or rare classes."""

from collections.abc import Iterator

import numpy as np

from typedata._audit.collectors.odd.judge import Judge, hint_for, spread
from typedata._audit.collectors.odd.outliers import (
    LARGE_SHARE,
    LEAST_VALUES,
    apart,
    drawn,
    far_rarer,
    far_smaller,
)
from typedata._audit.collectors.odd.sentinels import sentinels_in
from typedata._audit.infer.consensus import LABELS, is_rare
from typedata._audit.report.numbers import number, span
from typedata._schema.errors import Problem
from typedata._schema.text import first_few

SMALLER = 10
"""How many times smaller than all others a number must be, to be odd."""

_NAMES = {
    *("id", "uid", "idx", "identifier", "key", "hash", "seed"),
    *("code", "zip", "zipcode", "status", "port"),
}
"""The last words of keys whose numbers are names, and have no order."""
_SETTINGS = {"sr", "samplerate", "fps", "hz", "sampling"}
_CONSTANT = "Did they come from another source? If it is a sample rate, resample them."
RARE_CLASS = "If it is no class, mend them. If it is one, declare the classes in a schema."


class Scalars(Judge):
    """Judges a field that holds one number."""

    def warnings(self) -> Iterator[Problem]:
        values = self.entries.values
        left = ~np.isnan(values)
        counted = values if left.all() else values[left]
        if len(counted) < LEAST_VALUES or counted.min() == counted.max():
            return
        if found := sentinels_in(counted, are_scalars=True):
            marked = np.isin(values, found)
            yield self.sentinel(found, marked)
            left &= ~marked
            counted = values[left]
        if self.field.spec.id or _NAMES.intersection(self.words[-1:]):
            return
        if (odd := self._exceptions(counted)) is not None:
            seen = f"it is {number(counted[~odd][0])} in most samples, but {span(counted[odd])}"
            yield self.warning("nearly constant", seen, _CONSTANT, spread(odd, left))
        elif (odd := apart(counted, counted) | far_smaller(counted, SMALLER, 2)).any():
            seen = f"all other values are {span(counted[~odd])}, but it is {span(counted[odd])}"
            hint = hint_for(abs(counted[odd]), abs(counted[~odd]))
            yield self.warning("outliers", seen, hint, spread(odd, left))
        elif self.field.spec.type.startswith("int") and self._holds_classes():
            yield from self._rare_classes(counted, left)

    def _holds_classes(self) -> bool:
        return self.field.spec.classes is not None or not LABELS.isdisjoint(self.words)

    def _exceptions(self, values: np.ndarray) -> np.ndarray | None:
        """Marks the few values of a field that is otherwise constant."""
        usual = np.median(drawn(values))
        if usual in (0, 1) or self._holds_classes():  # a flag, or a count
            return None
        if np.mean(drawn(values) == usual) < 0.25:
            return None
        odd = values != usual
        count, words = int(odd.sum()), set(self.words)
        is_setting = words & _SETTINGS or {"sample", "rate"} <= words or self.words == ["rate"]
        is_few = is_rare(count, len(values)) or count <= round(LARGE_SHARE * len(values))
        return odd if count and (is_few or (is_setting and 2 * count < len(values))) else None

    def _rare_classes(self, ids: np.ndarray, among: np.ndarray) -> Iterator[Problem]:
        found, counts = np.unique(ids, return_counts=True)
        if (are_rare := far_rarer(counts)).any():
            seen = rare_classes(list(map(number, found[are_rare])), int(counts[~are_rare].min()))
            marked = spread(np.isin(ids, found[are_rare]), among)
            yield self.warning("rare class", seen, RARE_CLASS, marked)


def rare_classes(names: list[str], others: int) -> str:
    return f"every other class has {others:,} samples or more, but it is {first_few(names)}"
