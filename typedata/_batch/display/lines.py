"""A recording or a series as a few lines."""

import numpy as np

from typedata._check.rules.rule import kinds_of
from typedata._schema.spec.layout import Field

LEAST_STEPS = 32
POINTS = 160
MOST_LINES = 4


def may_be_series(field: Field) -> bool:
    spec, sizes = field.spec, [axis.size or LEAST_STEPS for axis in field.axes]
    if field.kind != "tensor" or field.depth or spec.boxes or spec.points:
        return False
    return "float" in kinds_of(spec) and len(sizes) in (1, 2) and max(sizes) >= LEAST_STEPS


def lines_of(field: Field, array: np.ndarray) -> list[np.ndarray]:
    """A line for each channel along the longest axis, or one band for many channels.

    Each holds the least and the greatest value of each stretch, or NaN where that is a gap.
    """
    if not may_be_series(field) or not array.size or max(array.shape, default=0) < LEAST_STEPS:
        return []
    steps = np.moveaxis(array, np.argmax(array.shape), 0).reshape(max(array.shape), -1)
    is_observed = np.isfinite(steps) & (steps != field.spec.missing)
    steps = np.where(is_observed, steps.astype(np.float64), np.nan)
    starts = np.unique(np.linspace(0, len(steps), POINTS, endpoint=False).astype(int))
    low, high = np.fmin.reduceat(steps, starts), np.fmax.reduceat(steps, starts)
    if steps.shape[1] > MOST_LINES:
        return [np.stack([np.fmin.reduce(low, 1), np.fmax.reduce(high, 1)])]
    return list(np.stack([low.T, high.T], 1))
