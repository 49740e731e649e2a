"""What the judges of scalars and of arrays share."""

import math

import numpy as np

from typedata._audit.collector import Scan
from typedata._audit.infer.consensus import words_of
from typedata._audit.ledger import Entries
from typedata._audit.report.numbers import number
from typedata._schema.errors import Problem
from typedata._schema.spec.layout import Field

_FACTORS = {
    255: "one of the two is 0..255, and the other 0..1",
    32768: "one of the two is 16-bit PCM, and the other -1..1",
    1000: "they may be in another unit, such as grams for kilograms",
}
LOOK = "Look at them: a typing error, another unit or a broken sensor? Mend or exclude them."
_MISSING = (
    "A model would take it for a measurement. Give None and declare the field optional, give NaN "
    "with finite=False, or declare it as ignore_index."
)


class Judge:
    """Judges one field. A value that one warning has named is left out of the next."""

    def __init__(self, scan: Scan, field: Field, entries: Entries) -> None:
        self.scan, self.field, self.entries = scan, field, entries
        self.words = words_of(field.key)

    def warning(self, kind: str, seen: str, hint: str, marked: np.ndarray) -> Problem:
        return self.scan.warning(self.field.name, kind, seen, hint, self.entries.positions(marked))

    def sentinel(self, found: list[float], marked: np.ndarray, where: str = "") -> Problem:
        seen = f"{' and '.join(map(number, found))}{where} looks like a mark for a missing value"
        return self.warning("sentinel", seen, _MISSING, marked)


def spread(marked: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Marks for all values, from marks for those that `among` has chosen."""
    spread = np.zeros(len(among), bool)
    spread[among] = marked
    return spread


def hint_for(odd: np.ndarray, rest: np.ndarray) -> str:
    """The hint for odd sizes, which names their factor if that is a well-known one."""
    ratio = np.median(odd) / np.median(rest)
    if not 0 < ratio < math.inf:
        return LOOK
    factor = min(_FACTORS, key=lambda each: abs(abs(math.log(ratio)) - math.log(each)))
    restored = odd / factor if ratio > 1 else odd * factor
    if np.mean((rest.min() / 2 <= restored) & (restored <= rest.max() * 1.01)) < 0.9:
        return LOOK
    action = "Divided" if ratio > 1 else "Multiplied"
    return f"{action} by {factor}, they would be like the others: {_FACTORS[factor]}."
