"""Rules on single values: finite, bounds, classes and indices."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from typedata._arrays import NAMES, TORCH, numbers
from typedata._spec import dtypes
from typedata._spec.models import FieldSpec
from typedata._validate import hints
from typedata._validate.mismatch import Mismatch, first_position


class ValueRule:
    """Holds for each element alone, so one call can check the joined values of many samples."""

    def __init__(self, spec: FieldSpec) -> None:
        self.spec = spec
        count = spec.class_count
        lows = [spec.min, 0 if count or spec.index_into else None]
        highs = [spec.max, count - 1 if count else None]
        self.low = max((n for n in lows if n is not None), default=-math.inf)
        self.high = min((n for n in highs if n is not None), default=math.inf)
        self.bounded = self.low > -math.inf or self.high < math.inf
        inexact = any(name in dtypes.FLOATS + dtypes.COMPLEX for name in spec.dtypes)
        self.active = self.bounded or (spec.finite and inexact)
        self._bounds = {name: self._bounds_in(name) for name in spec.dtypes}

    def _bounds_in(self, dtype: str) -> tuple[Any, Any]:
        """The bounds as `dtype` holds them: in float32, 0.1 is a little more than 0.1."""
        least, greatest = dtypes.range_of(dtype)
        if dtype not in dtypes.FLOATS:
            return max(self.low, least), min(self.high, greatest)
        bounds = torch.tensor([self.low, self.high], dtype=torch.float64, device="cpu")
        low, high = bounds.to(TORCH[dtype]).tolist()
        return (max(low, least), min(high, greatest)) if self.spec.finite else (low, high)

    def holds(self, value: Tensor | np.ndarray, limit: Any = None) -> bool:
        """Whether all values pass. Indices must also be below `limit`, a number or an array."""
        array = numbers(value)
        if array.size == 0:
            return True
        if not self.bounded and array.dtype == np.float32 and array.flags.c_contiguous:
            # One pass: the sum of squares is finite only if every value is.
            if math.isfinite(np.vdot(array, array)):
                return True
        elif array.dtype.kind != "c":
            low, high = self._bounds[NAMES[value.dtype]]
            # argmax costs a third of max on a small array, and it too finds NaN.
            if array.item(array.argmax()) <= high and (
                limit is None or not np.count_nonzero(array >= limit)
            ):
                least, ignored = array.item(array.argmin()), self.spec.ignore_index
                if low <= least:
                    return True
                if least == ignored:
                    return bool(np.count_nonzero(array < low) == np.count_nonzero(array == ignored))
        return not np.count_nonzero(self._faults(array, NAMES[value.dtype], limit))

    def _faults(self, array: np.ndarray, dtype: str, limit: Any) -> Any:
        if array.dtype.kind in "bc":
            return ~np.isfinite(array) & self.spec.finite
        low, high = self._bounds[dtype]
        faults = (array < low) | (array > high)
        if limit is not None:
            faults |= array >= limit
        if self.spec.ignore_index is not None:
            faults &= array != self.spec.ignore_index
        if self.spec.finite and array.dtype.kind == "f":
            faults |= np.isnan(array)
        return faults

    def explain(self, value: Tensor | np.ndarray, limit: int | None = None) -> list[Mismatch]:
        array, found = numbers(value), []
        faults = np.asarray(self._faults(array, NAMES[value.dtype], limit))
        if self.spec.finite and (non_finite := np.asarray(~np.isfinite(array))).any():
            message = f"expected finite values, got {_first_of(array, non_finite)}"
            found.append(Mismatch("finite", message, hints.NON_FINITE))
            faults = np.asarray(faults & ~non_finite)
        if faults.any():
            kind, wanted, hint = self._word(array, array[faults][0].item(), limit)
            if self.spec.ignore_index is not None:
                wanted += f" or {self.spec.ignore_index}"
            found.append(Mismatch(kind, f"expected {wanted}, got {_first_of(array, faults)}", hint))
        return found

    def _word(self, array: np.ndarray, first: Any, limit: int | None) -> tuple[str, str, str]:
        spec, count = self.spec, self.spec.class_count
        if limit is not None and not 0 <= first < limit:
            kind, wanted, count = "index", f"an index into {spec.index_into} (size {limit})", limit
        elif count and not 0 <= first < count:
            kind, wanted = "classes", f"a class from 0 to {count - 1}"
        else:
            limits = {"at least": spec.min, "at most": spec.max}
            wanted = " and ".join(f"{words} {n}" for words, n in limits.items() if n is not None)
            like_pixels = self.high <= 1 and array.min() >= 0 and 2 <= array.max() <= 255
            hint = (
                hints.NOT_SCALED if like_pixels else "Clamp or rescale them, or widen the bounds."
            )
            return "range", f"values of {wanted}", hint
        if first == count:
            return kind, wanted, "Are these counted from 1? They count from 0: subtract 1."
        if first in (-1, -100, 255):
            return kind, wanted, f"If {first} means 'no label', declare ignore_index={first}."
        if kind == "classes" and array.ndim >= 2:
            return kind, wanted, "Was this mask saved as JPEG, or resized other than by 'nearest'?"
        return kind, wanted, f"Map the values to 0..{count - 1}, or correct the declaration."


def _first_of(array: np.ndarray, faults: np.ndarray) -> str:
    value, where = first_position(array, faults)
    return f"{value}{where}" + (f" ({faults.sum()} of {array.size} values)" if array.ndim else "")
