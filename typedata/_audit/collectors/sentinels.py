"""Numbers that stand for "missing", such as -9999, among numbers that are measurements."""

import numpy as np

from typedata._audit.outliers import DRAWN, FEW_DISTINCT, LEAST_VALUES, WIDER

_NINES = [10**digits - 1 + tenths for digits in range(1, 10) for tenths in (0, 0.9, 0.99)]
_LIMITS = [2**15 - 1, 2**16 - 1, 2**31 - 1, 2**32 - 1, 2**63 - 1, 1e20, 9.96921e36, 3.4028235e38]
SENTINELS = np.array(
    [*_NINES[3:], *_LIMITS, -1, -(2**15), -(2**31), *(-each for each in _NINES + _LIMITS)],
    np.float32,
)
PLAUSIBLE = 1000
"""The size below which a row of nines may well be a measurement, and needs a wider gap."""
NARROW = 3
"""The interquartile ranges by which a median must lie above 0, for 0 to be no measurement."""


def sentinels_in(values: np.ndarray, *, are_scalars: bool) -> list[float]:
    """The least and the greatest of `values`, where those are sentinels."""
    low, high = values.min(), values.max()
    with np.errstate(over="ignore"):
        suspects = [each for each in {low, high} if np.float32(each) in SENTINELS]
    if not suspects and are_scalars and low == 0 and _zero_is_missing(values):
        return [0.0]
    if not suspects or len(values) < LEAST_VALUES:
        return []
    others = values[~np.isin(values, suspects)]
    if not len(others) or _are_prices(others):
        return []
    return sorted(each for each in suspects if _stands_apart(each, others))


def _stands_apart(value: float, others: np.ndarray) -> bool:
    low, high = others.min(), others.max()
    if value < 0 <= low:
        return bool(value < -1 or len(np.unique(others[:DRAWN])) >= FEW_DISTINCT)
    gap = max(low - value, value - high)
    if abs(value) < PLAUSIBLE:
        return bool(high > low and gap > WIDER * (high - low))
    return bool(gap > high - low)


def _are_prices(values: np.ndarray) -> bool:
    return bool(np.mean(np.floor(values[:DRAWN]) % 10 == 9) > 0.5)


def _zero_is_missing(values: np.ndarray) -> bool:
    """Whether the others gather far from 0, as blood pressures do."""
    if np.median(values[:: len(values) // DRAWN + 1]) == 0:
        return False
    others = values[values != 0]
    drawn = others[:: len(others) // DRAWN + 1]
    first, median, third = np.percentile(drawn, [25, 50, 75])
    is_narrow = median > NARROW * (third - first) and others.min() > third - first
    return bool(is_narrow and len(np.unique(drawn)) >= FEW_DISTINCT)
