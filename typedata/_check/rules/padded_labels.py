"""The rule against labels that hold -100, in a field whose padding would be the real class 0."""

import numpy as np

from typedata._check.convert.mismatch import Mismatch
from typedata._check.rules.interval import first_of
from typedata._check.rules.rule import DimSizes, Example, Limits, Rule
from typedata._schema.spec.layout import Field
from typedata._schema.spec.models import FieldSpec

IGNORED = -100
"""The label that torch's losses pass over."""
LABEL_DTYPES = ("int64", "int32")
"""The dtypes in which -100 is taken for a label.

Narrower integers are mostly signals, such as audio, in which -100 is a value like any other.
"""


def leaves_padding_open(spec: FieldSpec) -> bool:
    """Whether the field is padded with 0 only because it declares nothing else."""
    return spec.pad is None and spec.ignore_index is None and spec.missing != IGNORED


def padding_hint(marker: int) -> str:
    return (
        f"If {marker} means 'no label', declare ignore_index={marker}, and padding holds that too. "
        "If it is an ordinary value, declare pad=0."
    )


class PaddedLabels(Rule):
    """The rule that a sample whose only negative value is -100 needs a declared padding."""

    @classmethod
    def options_for(cls, spec: FieldSpec) -> tuple[str, ...]:
        return ()

    @classmethod
    def check_options(cls, spec: FieldSpec) -> None:
        return

    @classmethod
    def applies_to(cls, spec: FieldSpec) -> bool:
        if not leaves_padding_open(spec) or set(spec.dtypes).isdisjoint(LABEL_DTYPES):
            return False
        has_other_meaning = spec.classes or spec.index_into or spec.boxes or spec.points
        # A lower `min` says that the values are signed, and a higher one refuses -100 itself.
        return not has_other_meaning and spec.min in (None, IGNORED)

    @classmethod
    def applies_in_layout(cls, field: Field) -> bool:
        return field.padded

    def faults(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> np.ndarray:
        if dtype not in LABEL_DTYPES:
            return np.zeros(values.shape, bool)
        return np.asarray(values == IGNORED)

    def holds(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> bool:
        if dtype not in LABEL_DTYPES or not values.size or values.item(values.argmin()) > IGNORED:
            return True
        return super().holds(values, dtype, sizes)

    def excuses(self, values: np.ndarray) -> np.ndarray:
        return np.asarray((values < 0) & (values != IGNORED))

    def limits(self, dtype: str) -> Limits:
        return Limits(forbidden=IGNORED if dtype in LABEL_DTYPES else None)

    def explain(
        self, values: np.ndarray, dtype: str, sizes: DimSizes, where: str
    ) -> list[Mismatch]:
        faults = self.faults(values, dtype, sizes)
        if not faults.any():
            return []
        got = first_of(values, faults) + where
        message = f"it holds {got} and would be padded with 0, so a loss would count its padding"
        return [Mismatch("padded labels", message, padding_hint(IGNORED))]

    def shape_example(self, example: Example) -> None:
        if self.spec.min is not None and example.high > IGNORED:
            example.low = max(example.low, IGNORED + 1)
