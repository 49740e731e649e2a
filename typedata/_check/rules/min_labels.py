"""The rule for `min_labels`: a sample has something to learn from."""

import numpy as np

from typedata._check.arrays import along, starts_of
from typedata._check.convert.mismatch import Mismatch
from typedata._check.rules.rule import DimSizes, Example, JoinedValues, Piece, Rule
from typedata._schema.spec.layout import Field, sample_axis
from typedata._schema.spec.models import FieldSpec, require
from typedata._schema.text import counted

CUT_OFF = "Truncation cut them off. Raise max_length, or truncate the other end."
TOO_FEW = "Filter such samples out, or lower min_labels."
NO_LABELS = (
    "With no label, its loss is NaN or 0. If this is a chat, does it have an answer, and does the "
    "chat template mark it with {% generation %}?"
)


class MinLabels(Rule):
    """The rule that a whole sample has enough labels. What `ignore_first` overwrites is none."""

    def __init__(self, field: Field) -> None:
        super().__init__(field)
        self.least, self.ignored = field.spec.min_labels or 0, field.spec.ignore_index
        self.first_on: int | None = None
        """The axis whose first element does not count."""
        for place, axis in enumerate(field.axes):
            if field.spec.ignore_first and field.packed and axis.ragged and axis.ragged.pack:
                self.first_on = sample_axis(field.axes, place)

    @classmethod
    def options_for(cls, spec: FieldSpec) -> tuple[str, ...]:
        return ("min_labels",) if spec.kind == "tensor" else ()

    @classmethod
    def check_options(cls, spec: FieldSpec) -> None:
        message = "min_labels counts the values other than ignore_index, so it needs one"
        require(spec.min_labels is None or spec.ignore_index is not None, "min_labels", message)

    @classmethod
    def applies_to(cls, spec: FieldSpec) -> bool:
        return spec.min_labels is not None

    def judged_pieces(self, pieces: list[Piece]) -> list[Piece]:
        if not self.field.depth:
            return pieces
        vectors = [values.ravel() for values, _ in pieces]
        return [(np.concatenate(vectors or [np.empty(0)]), self.spec.dtypes[0])]

    def _count(self, values: np.ndarray) -> int:
        if self.first_on is not None:
            values = values[along(self.first_on, slice(1, None))]
        return int(np.count_nonzero(values != self.ignored))

    def holds(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> bool:
        return self._count(values) >= self.least

    def faults(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> np.ndarray:
        return np.full(values.shape, not self.holds(values, dtype, sizes))

    def breaking(self, joined: JoinedValues, sizes: DimSizes) -> list[int]:
        is_label = joined.numbers() != self.ignored
        if is_label.ndim > 1:
            is_label = is_label.sum(tuple(k for k in range(is_label.ndim) if k != joined.axis))
        lengths = np.ones(len(joined.positions), np.int64)
        if joined.lengths is not None:
            lengths = np.array(joined.lengths, np.int64)
        has_values = lengths > 0
        starts = starts_of(lengths)[has_values]
        if self.first_on is not None:
            is_label[starts] = 0
        counts = np.zeros(len(lengths), np.int64)
        counts[has_values] = np.add.reduceat(is_label, starts, dtype=np.int64)
        return np.array(joined.positions)[counts < self.least].tolist()

    def explain(
        self, values: np.ndarray, dtype: str, sizes: DimSizes, where: str
    ) -> list[Mismatch]:
        count = self._count(values)
        if count >= self.least:
            return []
        wanted = f"at least {counted(self.least, 'value')} other than {self.ignored}"
        if self.first_on is not None:
            wanted += " behind the first"
        message = f"expected {wanted} (min_labels), got {count}"
        return [Mismatch("labels", message, TOO_FEW if count else NO_LABELS)]

    def truncation_hint(self, uncut: list[Piece]) -> str | None:
        return CUT_OFF if self.holds_in_sample(uncut, {}) else None

    def shape_example(self, example: Example) -> None:
        """Leave the example as it is: a drawn value is a label already."""
