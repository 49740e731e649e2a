"""The rule for `classes`: ids that count from 0."""

import numpy as np

from typedata._check.convert.mismatch import Mismatch
from typedata._check.rules.interval import FROM_ONE, Interval, first_of, hint_for_id, remap_hint
from typedata._check.rules.rule import DimSizes, Limits, kinds_of, require_to_fit
from typedata._schema.errors import DeclarationError
from typedata._schema.spec.layout import Field
from typedata._schema.spec.models import FieldSpec, require
from typedata._schema.text import suggest

BLURRED_MASK = "Was this mask saved as JPEG, or resized other than by 'nearest'?"
BINARY_MASK = "This looks like a binary mask of 0 and 255. Divide by 255: mask // 255."
ADDED_TOKEN = (
    "A token was probably added to the vocabulary, as for padding. Declare "
    "classes=len(tokenizer), and resize the model's embeddings to match."
)
RENUMBER = "If the ids have gaps, renumber them all: np.unique(ids, return_inverse=True)."
FROM_ONE_OR_GAPS = f"{FROM_ONE}\nIf other samples have a 0, the ids may have gaps: renumber them."
HAS_ZERO = f"Other samples have a 0, so there may be one class more. {RENUMBER}"
"""What takes the place of `FROM_ONE_OR_GAPS` where the whole dataset is known to have a 0."""
SMALLEST_VOCABULARY, MOST_LABELS = 256, 4096
"""The counts of classes between which ids may be either tokens or labels."""


class Classes(Interval):
    """The rule that each value is the id of a class."""

    def __init__(self, field: Field) -> None:
        self.count = field.spec.class_count or 0
        super().__init__(field, 0, self.count - 1)

    @classmethod
    def options_for(cls, spec: FieldSpec) -> tuple[str, ...]:
        if kinds_of(spec) == {"integer"}:
            return "classes", "unknown"
        return ()

    @classmethod
    def check_options(cls, spec: FieldSpec) -> None:
        if spec.unknown is not None:
            names = spec.classes
            if not isinstance(names, tuple):
                raise DeclarationError("unknown needs classes to be a list of names", "unknown")
            message = f"unknown must be one of the classes. {suggest(spec.unknown, names)}"
            require(spec.unknown in names, "unknown", message)
        count = spec.class_count
        if count is None:
            return
        require(count, "classes", "classes needs at least one name")
        require_to_fit(spec, "classes", count, count - 1)
        if isinstance(spec.classes, tuple):
            require(len(set(spec.classes)) == count, "classes", "classes repeats a name")

    @classmethod
    def applies_to(cls, spec: FieldSpec) -> bool:
        return spec.classes is not None

    def limits(self, dtype: str) -> Limits:
        return self.limits_between(dtype, allows_nan=True)

    def explain(
        self, values: np.ndarray, dtype: str, sizes: DimSizes, where: str
    ) -> list[Mismatch]:
        faults = self.faults(values, dtype, sizes)
        if not faults.any():
            return []
        hint = self._hint(values, values[faults][0].item())
        wanted = f"a class from 0 to {self.count - 1}"
        got = first_of(values, faults) + where
        return [self.mismatch("classes", wanted, got, hint)]

    def _hint(self, values: np.ndarray, first: int) -> str:
        count, is_mask = self.count, values.ndim >= 2
        if is_mask and count == 2 and np.isin(values, (0, 255)).all():
            return BINARY_MASK
        may_be_tokens = values.ndim == 1 and isinstance(self.spec.classes, int)
        if may_be_tokens and count >= SMALLEST_VOCABULARY and count <= first < 2 * count:
            if first == count < MOST_LABELS and values.all():
                return f"{ADDED_TOKEN} If they are labels that are counted from 1, subtract 1."
            return ADDED_TOKEN
        if first == count and not values.all():
            hint = f"It has a 0 too, so there may be {count + 1} classes. Is the background one?"
            return f"{hint}\n{RENUMBER}"
        if first == count:
            ids = values if self.ignored is None else values[values != self.ignored]
            if ids.max() == count:  # else subtracting 1 would not do
                return FROM_ONE_OR_GAPS
        elif usual := hint_for_id(first, count):
            return usual
        if is_mask:
            return f"{remap_hint(count)} {BLURRED_MASK}"
        return f"{remap_hint(count)} {RENUMBER}"

    def warnings(self, low: float, high: float) -> list[Mismatch]:
        if self.count == 2 and self.ignored == 255 and high == 0 and len(self.field.axes) >= 2:
            message = "no mask has class 1, and 255 is ignored"
            return [Mismatch("no foreground", message, f"{BINARY_MASK} Leave out ignore_index.")]
        return []
