"""Numbers that stand for "missing", such as -9999, among numbers that are measurements."""

import numpy as np

from typedata._audit.collectors.odd.outliers import FEW_DISTINCT, LEAST_VALUES, WIDER, drawn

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
    low, high = float(values.min()), float(values.max())
    with np.errstate(over="ignore"):
        suspects = [each for each in {low, high} if np.float32(each) in SENTINELS]
    if not suspects and are_scalars and low == 0 and _zero_is_missing(values):
        return [0.0]
    if not suspects or len(values) < LEAST_VALUES:
        return []
    others = values[(values != suspects[0]) & (values != suspects[-1])]
    if not len(others) or _are_prices(others):
        return []
    return sorted(each for each in suspects if _stands_apart(each, others))


def may_have_sentinels(some: np.ndarray) -> bool:
    """Whether the values that these were drawn from may have any. They include both ends."""
    distinct = np.unique(some)
    if len(distinct) < FEW_DISTINCT or distinct[0] < 0 <= distinct[1]:
        return True
    ends, gaps = distinct[[0, -1]], np.diff(distinct)[[0, -1]]
    is_apart = gaps > (distinct[-2] - distinct[1]) / 100
    return bool((is_apart & np.isin(ends.astype(np.float32), [0, *SENTINELS])).any())


def _stands_apart(value: float, others: np.ndarray) -> bool:
    low, high = others.min(), others.max()
    if value < 0 <= low:
        return bool(value < -1 or len(np.unique(drawn(others))) >= FEW_DISTINCT)
    gap = max(low - value, value - high)
    if abs(value) < PLAUSIBLE:
        return bool(high > low and gap > WIDER * (high - low))
    return bool(gap > high - low)


def _are_prices(values: np.ndarray) -> bool:
    return bool(np.mean(np.floor(drawn(values)) % 10 == 9) > 0.5)


def _zero_is_missing(values: np.ndarray) -> bool:
    """Whether the others gather far from 0, as blood pressures do."""
    some = drawn(values)
    if np.median(some) == 0 or len(np.unique(some)) <= FEW_DISTINCT:
        return False
    first, median, third = np.percentile(some[some != 0], [25, 50, 75])
    return bool(median > NARROW * (third - first) and values[values != 0].min() > third - first)
