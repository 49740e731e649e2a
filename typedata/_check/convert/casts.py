"""Changing an array's dtype, unless that would change a value by more than float rounding."""

import numpy as np
import torch

from typedata._check.arrays import NAMES, NUMPY, Array, numbers
from typedata._check.convert import hints
from typedata._check.convert.mismatch import Mismatch, first_fault
from typedata._schema.spec import dtypes

FLOAT32_WHOLE = 2**24
"""The number up to which float32 holds every whole number."""


def cast(array: np.ndarray, target: str, notation: str, hint: str = "") -> Array:
    """`array` as `target`, or a `Mismatch` that says `notation` was due."""

    def refuse_any(faults: np.ndarray | np.bool_, reason: str, usual_hint: str = "") -> None:
        if faults.any():
            got = first_fault(array, np.asarray(faults))
            message = f"expected {notation}, got {got}, which {reason}"
            raise Mismatch("conversion", message, hint or usual_hint)

    if NAMES.get(array.dtype) == target:
        return array
    if target == "int64" and array.dtype.kind == "i":
        return array.astype(np.int64)
    if dtypes.kind_of(target) in ("float", "complex"):
        result = _rounded(array, target)
        infinite = np.isinf(numbers(result))
        if infinite.any():
            refuse_any(infinite & np.isfinite(array), f"overflows {target}")
        return result
    if array.dtype.kind == "f":
        whole = np.isfinite(array) & (array == np.trunc(array))
        refuse_any(~whole, "is no whole number", hints.FRACTION)
        digits = np.finfo(array.dtype).nmant + 1
        reason = f"is a float of 2^{digits} or more, so digits may be lost already"
        refuse_any(np.abs(array) >= 2.0**digits, reason, hints.FLOAT_ID)
        array = array.astype(np.int64)
    low, high = dtypes.range_of(target)
    if array.size and not low <= array.min().item() <= array.max().item() <= high:
        reason = f"does not fit {target} ({low} to {high})"
        # numpy 2.0 crashes if it compares a strided array with a number beyond its dtype.
        low, high = max(low, np.iinfo(array.dtype).min), min(high, np.iinfo(array.dtype).max)
        refuse_any((array < low) | (array > high), reason, hints.WIDER_DTYPE)
    return array.astype(NUMPY[target])


def _rounded(array: np.ndarray, target: str) -> Array:
    if target == "bfloat16":
        return torch.from_numpy(array.astype(np.float64)).to(torch.bfloat16)
    with np.errstate(over="ignore"):
        return array.astype(NUMPY[target])


def loses_units(array: np.ndarray) -> bool:
    """Whether float32 would round these beyond their fractions, as it does with a timestamp."""
    large = array[np.abs(array) > FLOAT32_WHOLE]
    with np.errstate(over="ignore"):
        return bool((large.astype(np.float32) != large).any())
