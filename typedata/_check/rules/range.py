"""The rule for `min`, `max` and `finite`."""

import math

import numpy as np

from typedata._check.convert.hints import NOT_SCALED, PCM
from typedata._check.convert.mismatch import Mismatch
from typedata._check.rules.interval import Interval, first_of
from typedata._check.rules.rule import DimSizes, Limits, Rule, kinds_of, require_to_fit
from typedata._schema.spec import dtypes
from typedata._schema.spec.layout import Field
from typedata._schema.spec.models import FieldSpec, require

NON_FINITE = (
    "NaN often comes from 0/0, as in normalising silence or a flat image, and inf from log(0).\n"
    "If NaN marks a gap, declare missing=float('nan'). If both are meant, declare finite=False."
)


class Range(Interval):
    """The rule that values lie between `min` and `max`, and are finite."""

    def __init__(self, field: Field) -> None:
        super().__init__(field)
        if self.spec.min is not None:
            self.low = self.spec.min
        if self.spec.max is not None:
            self.high = self.spec.max
        self.bounded = self.low > -math.inf or self.high < math.inf

    @classmethod
    def options_for(cls, spec: FieldSpec) -> tuple[str, ...]:
        kinds = kinds_of(spec)
        if kinds & {"integer", "float"} and "complex" not in kinds:
            return "finite", "min", "max", "ignore_index"
        return ("finite",)

    @classmethod
    def check_options(cls, spec: FieldSpec) -> None:
        if spec.ignore_index is not None:
            require_to_fit(spec, "ignore_index", spec.ignore_index, spec.ignore_index)
        for name in ("min", "max"):
            bound = getattr(spec, name) or 0
            require(bound == bound, name, f"{name} cannot be NaN")
            require(dtypes.fits(bound, "float64"), name, f"{name} is beyond every dtype")
        least, greatest = zip(*map(dtypes.range_of, spec.dtypes), strict=True)
        require((spec.min or 0) <= max(greatest), "min", f"no {spec.type} is at least {spec.min}")
        require((spec.max or 0) >= min(least), "max", f"no {spec.type} is at most {spec.max}")
        if spec.min is not None and spec.max is not None:
            require(spec.min <= spec.max, "min", f"min {spec.min} is above max {spec.max}")

    @classmethod
    def applies_to(cls, spec: FieldSpec) -> bool:
        may_be_nan = bool(kinds_of(spec) & {"float", "complex"})
        return spec.min is not None or spec.max is not None or (spec.finite and may_be_nan)

    def faults(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> np.ndarray:
        if values.dtype.kind in "bc":
            return np.asarray(~np.isfinite(values) & self.spec.finite)
        faults = super().faults(values, dtype, sizes)
        if self.spec.finite and values.dtype.kind == "f":
            faults |= self.unless_gaps(np.asarray(np.isnan(values)), values, dtype)
        return faults

    def holds(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> bool:
        if not self.bounded and values.dtype.char in "fd" and values.flags.c_contiguous:
            # One pass: the sum of squares is finite only if every value is.
            if math.isfinite(np.vdot(values, values)):
                return True
        elif values.dtype.kind == "c":
            return Rule.holds(self, values, dtype, sizes)
        return super().holds(values, dtype, sizes)

    def limits(self, dtype: str) -> Limits:
        if dtype == "bool":
            return Limits()
        return self.limits_between(dtype, allows_nan=not self.spec.finite)

    def explain(
        self, values: np.ndarray, dtype: str, sizes: DimSizes, where: str
    ) -> list[Mismatch]:
        found = []
        faults = self.faults(values, dtype, sizes)
        non_finite = self.unless_gaps(np.asarray(~np.isfinite(values)), values, dtype)
        if self.spec.finite and non_finite.any():
            message = f"expected finite values, got {first_of(values, non_finite)}{where}"
            found.append(Mismatch("finite", message, NON_FINITE))
            faults = np.asarray(faults & ~non_finite)
        if faults.any():
            limits = {"at least": self.spec.min, "at most": self.spec.max}
            wanted = " and ".join(f"{words} {n}" for words, n in limits.items() if n is not None)
            got = first_of(values, faults) + where
            found.append(self.mismatch("range", f"values of {wanted}", got, self._hint(values)))
        return found

    def _hint(self, values: np.ndarray) -> str:
        if self.high <= 1 and values.min() >= 0 and 2 <= values.max() <= 255:
            return NOT_SCALED
        is_audio = (self.low, self.high) == (-1, 1) and values.ndim in (1, 2)
        is_whole = values.dtype.kind == "f" and (values == np.trunc(values)).all()
        if is_audio and is_whole and 2**7 < np.abs(values).max() <= 2**15:
            return PCM
        return "Clamp or rescale them, or widen the bounds."
