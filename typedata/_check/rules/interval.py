"""What ranges, classes and indices share: values lie between two bounds, or are ignored."""

import math

import numpy as np
import torch

from typedata._check.arrays import TORCH
from typedata._check.convert.mismatch import Mismatch, first_fault
from typedata._check.rules.gaps import are_gaps
from typedata._check.rules.rule import DimSizes, Example, Limits, Rule
from typedata._schema.spec import dtypes
from typedata._schema.spec.layout import Field

FROM_ONE = "Are these counted from 1? They count from 0: subtract 1."


class Interval(Rule):
    """The rule that `low <= value <= high`, unless the value is `ignore_index`."""

    def __init__(self, field: Field, low: float = -math.inf, high: float = math.inf) -> None:
        super().__init__(field)
        self.low, self.high = low, high
        self.ignored = field.spec.ignore_index
        self._bounds: dict[str, tuple[float, float]] = {}

    def bounds(self, dtype: str) -> tuple[float, float]:
        """The bounds as `dtype` holds them: in float32, 0.1 is a little more than 0.1."""
        if dtype not in self._bounds:
            low, high = self.low, self.high
            if dtype in dtypes.FLOATS:
                exact = torch.tensor([low, high], dtype=torch.float64, device="cpu")
                low, high = exact.to(TORCH[dtype]).tolist()
            if dtype not in dtypes.FLOATS or self.spec.finite:
                least, greatest = dtypes.range_of(dtype)
                low, high = max(low, least), min(high, greatest)
            self._bounds[dtype] = low, high
        return self._bounds[dtype]

    def faults(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> np.ndarray:
        low, high = self.bounds(dtype)
        return self.unless_gaps(
            self.unless_ignored((values < low) | (values > high), values), values, dtype
        )

    def unless_gaps(self, faults: np.ndarray, values: np.ndarray, dtype: str) -> np.ndarray:
        if self.spec.missing is None:
            return faults
        return np.asarray(faults & ~are_gaps(values, self.spec, dtype))

    def limits_between(self, dtype: str, *, allows_nan: bool) -> Limits:
        """The bounds as limits. These have room for one exception, and a second makes a suspect."""
        missing = self.spec.missing
        if missing is not None and math.isnan(missing):
            return Limits(*self.bounds(dtype), True, self.ignored)
        ignored = self.ignored if missing is None or missing % 1 else int(missing)
        return Limits(*self.bounds(dtype), allows_nan, ignored)

    def unless_ignored(self, faults: np.ndarray | np.bool_, values: np.ndarray) -> np.ndarray:
        if self.ignored is not None:
            faults = faults & (values != self.ignored)
        return np.asarray(faults)

    def holds(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> bool:
        if values.size == 0:
            return True
        low, high = self._bounds.get(dtype) or self.bounds(dtype)
        # argmax costs a third of max on a small array, and it too finds NaN.
        if values.item(values.argmax()) <= high:
            least = values.item(values.argmin())
            if low <= least:
                return True
            if least == self.ignored:
                return bool(np.count_nonzero(values < low) == np.count_nonzero(values == least))
        return super().holds(values, dtype, sizes)

    def shape_example(self, example: Example) -> None:
        example.low = max(example.low, self.low)
        example.high = min(example.high, self.high)

    def mismatch(self, kind: str, wanted: str, got: str, hint: str) -> Mismatch:
        if self.ignored is not None:
            wanted += f" or {self.ignored}"
        if self.spec.missing is not None:
            wanted += f" or {self.spec.missing} for a gap"
        return Mismatch(kind, f"expected {wanted}, got {got}", hint)


def first_of(values: np.ndarray, faults: np.ndarray) -> str:
    """The first faulty value, where it is, and how many there are."""
    if values.ndim == 0:
        return first_fault(values, faults)
    return f"{first_fault(values, faults)} ({faults.sum()} of {values.size} values)"


def hint_for_id(first: int, count: int) -> str | None:
    """The usual reasons for which an id lies outside `range(count)`."""
    if first == count:
        return FROM_ONE
    if first in (-1, -100, 255):
        return f"If {first} means 'no label', declare ignore_index={first}."
    return None


def remap_hint(count: int) -> str:
    return f"Map the values to 0..{count - 1}, or correct the declaration."
