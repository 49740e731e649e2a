"""`classes`: ids that count from 0."""

import numpy as np

from typedata._convert.mismatch import Mismatch
from typedata._errors import DeclarationError
from typedata._rules.interval import Interval, first_of, hint_for_id, remap_hint
from typedata._rules.rule import DimSizes, kinds_of, require_to_fit
from typedata._spec.layout import Field
from typedata._spec.models import FieldSpec
from typedata._spec.options import require
from typedata._text import suggest

BLURRED_MASK = "Was this mask saved as JPEG, or resized other than by 'nearest'?"


class Classes(Interval):
    """Each value is the id of a class."""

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

    def explain(
        self, values: np.ndarray, dtype: str, sizes: DimSizes, where: str
    ) -> list[Mismatch]:
        faults = self.faults(values, dtype, sizes)
        if not faults.any():
            return []
        hint = hint_for_id(values[faults][0].item(), self.count)
        if hint is None and values.ndim >= 2:
            hint = BLURRED_MASK
        wanted = f"a class from 0 to {self.count - 1}"
        got = first_of(values, faults) + where
        return [self.mismatch("classes", wanted, got, hint or remap_hint(self.count))]
