"""What the judges of scalars and of arrays share."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from typedata._audit.collector import Scan
from typedata._audit.infer.consensus import words_of
from typedata._audit.report.numbers import number
from typedata._schema.errors import Problem
from typedata._schema.spec.layout import Field

FULL_SCALES = {
    255: "one of the two is 0..255, and the other 0..1",
    32768: "one of the two is 16-bit PCM, and the other -1..1",
}
UNITS = {1000: "they may be in another unit, such as grams for kilograms"}
LOOK = "Look at them: a typing error, another unit or a broken sensor? Mend or exclude them."
_MISSING = (
    "A model would take it for a measurement. If it marks a gap, declare it as missing=. For a "
    "label, declare it as ignore_index."
)


class Bounds(NamedTuple):
    """The least and the greatest number of each value, or of one channel of each."""

    low: np.ndarray
    high: np.ndarray
    """For single numbers, this is `low` itself."""
    positions: Callable[[], np.ndarray]
    """Gives the position of each value's sample. Only a warning needs them."""
    is_long: np.ndarray | None = None
    """Marks the values that have enough elements to be called flat."""
    where: str = ""

    def only(self, kept: np.ndarray) -> "Bounds":
        if kept.all():
            return self
        low, is_long = self.low[kept], None if self.is_long is None else self.is_long[kept]
        high = low if self.high is self.low else self.high[kept]
        return Bounds(low, high, lambda: self.positions()[kept], is_long, self.where)


class Judge:
    """Judges one field. A sample that one warning has named is left out of the next."""

    def __init__(self, scan: Scan, field: Field) -> None:
        self.scan, self.field, self.words = scan, field, words_of(field.key)
        self._named = np.empty(0, np.int64)

    def left(self, bounds: Bounds) -> Bounds:
        """The values that have a number, and whose samples no warning has named."""
        kept = ~np.isnan(bounds.low)
        if len(self._named):
            kept &= ~np.isin(bounds.positions(), self._named)
        return bounds.only(kept)

    def warning(self, kind: str, seen: str, hint: str, positions: np.ndarray) -> Problem:
        self._named = np.union1d(self._named, positions)
        return self.scan.warning(self.field.name, kind, seen, hint, positions)

    def sentinel(self, found: list[float], positions: np.ndarray) -> Problem:
        seen = f"{' and '.join(map(number, found))} looks like a mark for a missing value"
        return self.warning("sentinel", seen, _MISSING, positions)


def hint_for(odd: np.ndarray, rest: np.ndarray, factors: Mapping[int, str]) -> str:
    """The hint for odd sizes, which names one of the `factors` if that would mend them."""
    ratio = np.median(odd) / np.median(rest)
    if not (factors and 0 < ratio < math.inf):
        return LOOK
    factor = min(factors, key=lambda each: abs(abs(math.log(ratio)) - math.log(each)))
    restored = odd / factor if ratio > 1 else odd * factor
    low, high = np.percentile(rest, [1, 100]) * [0.5, 1.5]
    if np.mean((low <= restored) & (restored <= high)) < 0.9 or not low > 0:
        return LOOK
    action = "Divided" if ratio > 1 else "Multiplied"
    return f"{action} by {factor}, they would be like the others: {factors[factor]}."
