"""Which of many numbers lie apart from all the others.

Sigmas and quartiles cry wolf on real data, and a fault that many samples have moves them. So the
numbers are sorted, and an end is odd if a gap parts it from the rest that is wider than the rest's
whole span. That works for one sample as for two in five.
"""

import numpy as np

LEAST_VALUES = 8
DRAWN = 2048
"""About how many values are looked at, to rule out a gap without sorting all."""
LARGE_SHARE, FEW_DISTINCT, WIDER = 0.05, 20, 3
"""The gap must be `WIDER` times as wide for a large end, or for a rest with few distinct values.

The first may be a second population, and the second may be codes.
"""
HEAVY_TAIL = 4
"""The interquartile ranges above the median from which the rest has a heavy tail."""
TAIL_VALUES, SURPRISE = 30, 6
"""In a heavy tail, a gap must be `SURPRISE` times what the last `TAIL_VALUES` lead one to expect.

Incomes and prices then pass for odd in about one column of `exp(SURPRISE)`.
"""


def apart(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Marks the samples whose least or greatest number lies apart. For scalars, both are one."""
    if len(low) < LEAST_VALUES:
        return np.zeros(len(low), bool)
    middle_low, middle_high = np.median(_drawn(low)), np.median(_drawn(high))
    middle = (middle_low + middle_high) / 2
    above = far_end(high, min(high.min(), middle_low))
    below = far_end(-low, -max(low.max(), middle_high))
    # Odd values on both sides widen each other's rest.
    around = far_end(np.maximum(high - middle, middle - low), 0, spans=2)
    return above | below | around


def far_smaller(sizes: np.ndarray, ratio: float) -> np.ndarray:
    """Marks the positive sizes that lie apart on a log scale, `ratio` times below all the rest."""
    marked = np.zeros(len(sizes), bool)
    if not len(sizes) or sizes.min() < 0 or np.ptp(sizes) == 0:
        return marked
    is_positive = sizes > 0
    if is_positive.sum() >= LEAST_VALUES:
        logs = -np.log(sizes[is_positive])
        marked[is_positive] = far_end(logs, logs.min(), least_gap=np.log(ratio))
    return marked


def far_end(values: np.ndarray, base: float, spans: float = 1, least_gap: float = 0) -> np.ndarray:
    """Marks the greatest values, if they lie apart from a rest that reaches down to `base`.

    With a `least_gap`, the rest may have a single value.
    """
    drawn = np.sort(np.append(_drawn(values), values.max()))
    if len(_gaps(drawn, base, spans, least_gap, len(drawn) // 4)):
        ordered = np.sort(values)
        for count in _gaps(ordered, base, spans, least_gap, len(ordered) // 2) + 1:
            rest, end = ordered[:count], ordered[count:]
            if (least_gap or _is_wide(rest, end, base, spans)) and _is_surprising(rest, end):
                return values >= end[0]
    return np.zeros(len(values), bool)


def _drawn(values: np.ndarray) -> np.ndarray:
    if len(values) <= 2 * DRAWN:
        return values
    return values[np.random.default_rng(0).integers(len(values), size=DRAWN)]


def _gaps(ordered: np.ndarray, base: float, spans: float, least: float, start: int) -> np.ndarray:
    """The places from `start` on, after which comes a gap that is wider than all before it."""
    gaps = np.diff(ordered[start:])
    return start + np.flatnonzero(gaps > np.maximum(spans * (ordered[start:-1] - base), least))


def _is_wide(rest: np.ndarray, end: np.ndarray, base: float, spans: float) -> bool:
    span = rest[-1] - base
    if span <= 0:  # a flag, or an amount that is mostly zero
        return False
    is_large = len(end) > max(1, LARGE_SHARE * (len(rest) + len(end)))
    has_few = np.count_nonzero(np.diff(rest)) + 1 < FEW_DISTINCT
    if is_large and (len(rest) < FEW_DISTINCT or rest[len(rest) // 2] == base):
        spans *= WIDER  # so few values, or so many zeros, say little about the rest's span
    return not (is_large or has_few) or end[0] - rest[-1] > WIDER * spans * span


def _is_surprising(rest: np.ndarray, end: np.ndarray) -> bool:
    """Whether a gap is more than the rest's own tail explains, by Hill's estimate of that."""
    first, median, third = rest[[len(rest) // 4, len(rest) // 2, 3 * len(rest) // 4]]
    if rest[-1] - median <= HEAVY_TAIL * (third - first):
        return True
    tail = rest[-min(TAIL_VALUES, len(rest) // 4 + 2) :] - median
    tail = tail[tail > 0]
    expected = np.log(tail[1:] / tail[0]).mean() if len(tail) > 1 else 1
    return bool(len(end) * np.log((end[0] - median) / tail[-1]) > SURPRISE * expected)
