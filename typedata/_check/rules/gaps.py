"""The rule for `missing`: one value marks a gap, and the other rules pass over it."""

import math

import numpy as np

from typedata._check.arrays import rounded_to
from typedata._check.convert.mismatch import Mismatch
from typedata._check.rules.rule import DimSizes, Example, Limits, Rule, kinds_of, require_to_fit
from typedata._schema.spec import dtypes
from typedata._schema.spec.models import FieldSpec, require

_NOT_BESIDE_GAPS = (
    *("boxes", "points", "index_into", "min_labels", "ignore_first"),
    *("views", "none_if_empty", "array_type", "id", "resample"),
)


def are_gaps(values: np.ndarray, spec: FieldSpec, dtype: str) -> np.ndarray:
    """True where a number is the field's `missing`, as `dtype` holds that."""
    if spec.missing is None:
        return np.zeros(values.shape, bool)
    if math.isnan(spec.missing):
        return np.asarray(np.isnan(values))
    if dtype == "float64":
        rounded = np.array(_from_float32(spec.missing))
    else:
        rounded = rounded_to(spec.missing, dtype)
    return np.asarray((values == rounded) | (values == spec.missing))  # a sample's float is exact


def _from_float32(marker: float) -> float:
    """The marker as float32 data gives it to a float64 field, unless that is a usual number too.

    -99.9 arrives as -99.90000153, which nothing else does. But 999999999 arrives as a billion.
    """
    if not dtypes.fits(marker, "float32"):
        return marker
    rounded = float(np.float32(marker))
    return marker if rounded.is_integer() and abs(rounded) < 2**53 else rounded


def _require_exact(marker: float, dtype: str) -> None:
    """Refuse a marker that the field's own rounding would make one with a usual number."""
    rounded = float(rounded_to(marker, dtype))
    message = (
        f"{dtype} rounds {marker} to {rounded}, so a real {rounded} would be taken for a gap. "
        f"Declare float32, or missing={rounded} if the data is {dtype} already"
    )
    require(rounded == marker or math.isnan(marker), "missing", message)


class Gaps(Rule):
    """Holds the option `missing`. A gap breaks nothing, so `Interval` has only to pass over it."""

    @classmethod
    def options_for(cls, spec: FieldSpec) -> tuple[str, ...]:
        return ("missing",) if kinds_of(spec) <= {"integer", "float"} else ()

    @classmethod
    def check_options(cls, spec: FieldSpec) -> None:
        if spec.missing is None:
            return
        require(not math.isinf(spec.missing), "missing", "inf is always an error, and no gap")
        for dtype in spec.dtypes:
            one = spec.model_copy(update={"type": dtype, "shape": ""})
            require_to_fit(one, "missing", spec.missing, spec.missing)
            require_to_fit(one, "pad", spec.fill, spec.fill)
        if spec.dtypes in (("float16",), ("bfloat16",)):
            _require_exact(spec.missing, spec.dtypes[0])
        require(spec.finite, "finite", "missing says which value may be NaN. Leave out finite")
        for option in _NOT_BESIDE_GAPS:
            require(not getattr(spec, option), "missing", f"missing has no meaning with {option}")

    @classmethod
    def applies_to(cls, spec: FieldSpec) -> bool:
        return spec.missing is not None

    def faults(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> np.ndarray:
        return np.zeros(values.shape, bool)

    def holds(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> bool:
        return True

    def limits(self, dtype: str) -> Limits:
        return Limits()

    def explain(
        self, values: np.ndarray, dtype: str, sizes: DimSizes, where: str
    ) -> list[Mismatch]:
        return []

    def shape_example(self, example: Example) -> None:
        example.gap = self.spec.missing
