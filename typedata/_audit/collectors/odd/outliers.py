"""Which of many numbers lie apart from all the others.

Sigmas and quartiles cry wolf on real data, and a fault that many samples have moves them. So the
numbers are sorted, and an end is odd if a gap parts it from the rest that is wider than the rest's
whole span. That works for one sample as for two in five.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from typedata._audit.infer.consensus import is_rare

LEAST_VALUES = 8
DRAWN = 2048
"""About how many values are looked at, to rule out a gap without sorting all."""
LARGE_SHARE, FEW_DISTINCT, WIDER = 0.05, 20, 3
"""The gap must be `WIDER` times as wide for a large end, or for a rest with few distinct values.

The first may be a second population, and the second may be codes.
"""
FEW_LEVELS = 4
"""The most distinct values of a rest that may be a short list, as of prices or settings."""
HEAVY_TAIL, SKEWED = 4, 3
"""A tail is heavy if it spans so many interquartile ranges, or so many times the lower half."""
TAIL_VALUES, SURPRISE = 30, 6
"""In a heavy tail, a gap must be `SURPRISE` times what the last `TAIL_VALUES` lead one to expect.

Incomes and prices then pass for odd in about one column of `exp(SURPRISE)`.
"""
RARER_CLASS = 20
"""How many times rarer than all other classes one must be, to be taken for a mistake."""

Number = float | np.floating


class _Scale(NamedTuple):
    """A way to measure how far out a value lies. The rest begins at 0."""

    distances: Callable[[np.ndarray], np.ndarray]
    spans: float = 1
    """How many times the rest's span a gap must exceed."""
    least_gap: Number = 0
    """With a least gap, the rest may have a single value."""


def apart(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Marks the samples whose least or greatest number lies apart. For scalars, both are one."""
    if len(low) < LEAST_VALUES:
        return np.zeros(len(low), bool)
    return np.logical_or.reduce([_far_end(*each) for each in _linear_scales(low, high)])


def may_lie_apart(some: np.ndarray) -> bool:
    """Whether `apart` or `far_smaller` may mark any of the values that these were drawn from.

    They must include the least, the greatest and the least positive one.
    """
    scales = _linear_scales(some, some)
    if some.min() >= 0 and some.any():
        scales.append((some[some > 0], _log_scale(some.max(), ratio=1, spans=1)))
    return any(_may_have_gap(*each) for each in scales)


def _linear_scales(low: np.ndarray, high: np.ndarray) -> list[tuple[np.ndarray, _Scale]]:
    middle_low, middle_high = np.median(drawn(low)), np.median(drawn(high))
    floor, ceiling = min(high.min(), middle_low), max(low.max(), middle_high)
    middle = (middle_low + middle_high) / 2
    farthest = high if low is high else np.where(high - middle > middle - low, high, low)
    return [
        (high, _Scale(lambda values: values - floor)),
        (low, _Scale(lambda values: ceiling - values)),
        # Odd values on both sides widen each other's rest.
        (farthest, _Scale(lambda values: abs(values - middle), spans=2)),
    ]


def _log_scale(greatest: Number, ratio: float, spans: float) -> _Scale:
    return _Scale(lambda values: np.log(greatest) - np.log(values), spans, np.log(ratio))


def far_larger(sizes: np.ndarray, least_gap: Number) -> np.ndarray:
    """Marks the sizes that lie apart, and at least `least_gap` above all the rest."""
    floor = sizes.min()
    return _far_end(sizes, _Scale(lambda values: values - floor, least_gap=least_gap))


def far_smaller(sizes: np.ndarray, ratio: float, spans: float = 1) -> np.ndarray:
    """Marks the positive sizes that lie apart on a log scale, `ratio` times below all the rest."""
    marked = np.zeros(len(sizes), bool)
    if len(sizes) < LEAST_VALUES or (least := sizes.min()) < 0 or (greatest := sizes.max()) == 0:
        return marked
    if least == 0:
        marked[sizes > 0] = far_smaller(sizes[sizes > 0], ratio, spans)
        return marked
    return _far_end(sizes, _log_scale(greatest, ratio, spans))


def far_rarer(counts: np.ndarray) -> np.ndarray:
    """Marks the counts of classes that are rare, and far rarer than two or more other classes."""
    ordered = np.sort(counts)
    steps = np.flatnonzero(ordered[1:-1] >= RARER_CLASS * ordered[:-2])
    if not len(steps) or not is_rare(int(ordered[: steps[0] + 1].sum()), int(counts.sum())):
        return np.zeros(len(counts), bool)
    return counts <= ordered[steps[0]]


def drawn(values: np.ndarray) -> np.ndarray:
    """The values, or a random draw if they are many."""
    if len(values) <= 2 * DRAWN:
        return values
    return values[np.random.default_rng(0).integers(len(values), size=DRAWN)]


def _far_end(values: np.ndarray, scale: _Scale) -> np.ndarray:
    if _may_have_gap(np.append(drawn(values), [values.min(), values.max()]), scale):
        distances = scale.distances(values)
        ordered = np.sort(distances)
        for count in _gaps(ordered, scale, start=len(ordered) // 2) + 1:
            rest, end = ordered[:count], ordered[count:]
            if (scale.least_gap or _is_wide(rest, end, scale.spans)) and _is_surprising(rest, end):
                return distances >= end[0]
    return np.zeros(len(values), bool)


def _may_have_gap(some: np.ndarray, scale: _Scale) -> bool:
    """A gap among all values is one among some too, if those include both ends."""
    return len(_gaps(np.sort(scale.distances(some)), scale, start=len(some) // 4)) > 0


def _gaps(ordered: np.ndarray, scale: _Scale, start: int) -> np.ndarray:
    """The places from `start` on, after which comes a gap that is wider than all before it."""
    least = np.maximum(scale.spans * ordered[start:-1], scale.least_gap)
    return start + np.flatnonzero(np.diff(ordered[start:]) > least)


def _is_wide(rest: np.ndarray, end: np.ndarray, spans: float) -> bool:
    span = rest[-1]
    # Of an amount that is mostly zero, a few small values say nothing about the large ones.
    if np.count_nonzero(rest > 0) < min(len(rest) / 2, max(LEAST_VALUES, len(end))):
        return False
    is_large = len(end) > max(1, LARGE_SHARE * (len(rest) + len(end)))
    distinct = np.count_nonzero(np.diff(rest)) + 1
    has_few = distinct < FEW_DISTINCT
    if is_large and (len(rest) < FEW_DISTINCT or distinct <= FEW_LEVELS or np.median(rest) == 0):
        spans *= WIDER  # such a rest says little about its own span
    return bool(not (is_large or has_few) or end[0] - rest[-1] > WIDER * spans * span)


def _is_surprising(rest: np.ndarray, end: np.ndarray) -> bool:
    """Whether a gap is more than the rest's own tail explains, by Hill's estimate of that."""
    first, median, third = rest[[len(rest) // 4, len(rest) // 2, 3 * len(rest) // 4]]
    if rest[-1] - median <= min(HEAVY_TAIL * (third - first), SKEWED * (median - rest[0])):
        return True
    tail = rest[-min(TAIL_VALUES, len(rest) // 4 + 2) :] - median
    tail = tail[tail > 0]
    expected = np.log(tail[1:] / tail[0]).mean() if len(tail) > 1 else 1
    return bool(len(end) * np.log((end[0] - median) / tail[-1]) > SURPRISE * expected)
