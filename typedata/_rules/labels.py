"""`min_labels`: a sample has something to learn from. Unlike a `Rule`, it judges whole samples."""

import numpy as np

from typedata._arrays import flatten, numbers
from typedata._convert.mismatch import Mismatch
from typedata._placement.placement import along
from typedata._spec.layout import Field, sample_axis
from typedata._text import counted

CUT_OFF = "Truncation cut them off. Raise max_length, or truncate the other end."
TOO_FEW = "Filter such samples out, or lower min_labels."
NO_LABELS = (
    "With no label, its loss is NaN or 0. If this is a chat, does it have an answer, and does the "
    "chat template mark it with {% generation %}?"
)


class MinLabels:
    """The element that `ignore_first` will overwrite is no label."""

    def __init__(self, field: Field) -> None:
        self.least, self.ignored = field.spec.min_labels or 0, field.spec.ignore_index
        self.depth = field.depth
        self.first_on: int | None = None
        """The axis whose first element does not count."""
        for place, axis in enumerate(field.axes):
            if field.spec.ignore_first and field.packed and axis.ragged and axis.ragged.pack:
                self.first_on = sample_axis(field.axes, place)

    def count(self, value: object) -> int:
        """In one sample's converted value."""
        total = 0
        for array in map(numbers, flatten(value, self.depth)):
            if self.first_on is not None:
                array = array[along(self.first_on, slice(1, None))]
            total += int(np.count_nonzero(array != self.ignored))
        return total

    def holds(self, value: object) -> bool:
        return self.count(value) >= self.least

    def explain(self, value: object, uncut: object) -> Mismatch:
        """For a value with too few. `uncut` is what it was before truncation."""
        wanted = f"at least {counted(self.least, 'value')} other than {self.ignored}"
        if self.first_on is not None:
            wanted += " behind the first"
        count, hint = self.count(value), TOO_FEW
        if self.holds(uncut):
            hint = CUT_OFF
        elif count == 0:
            hint = NO_LABELS
        return Mismatch("labels", f"expected {wanted} (min_labels), got {count}", hint)
