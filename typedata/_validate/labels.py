"""The screening of `min_labels`."""

import numpy as np

from typedata._arrays import bits_as_numbers
from typedata._columns.cells import starts_of
from typedata._columns.column import Column, Joined
from typedata._rules.labels import MinLabels


def with_few_labels(rule: MinLabels, column: Column) -> list[int]:
    """The positions of such samples."""
    if not isinstance(column, Joined):
        pairs = zip(column.positions, column.values, strict=True)
        return [position for position, value in pairs if not rule.holds(value)]
    is_label = bits_as_numbers(column.array, column.dtype) != rule.ignored
    if is_label.ndim > 1:
        is_label = is_label.sum(tuple(k for k in range(is_label.ndim) if k != column.axis))
    lengths = np.ones(len(column.positions), np.int64)
    if column.lengths is not None:
        lengths = np.array(column.lengths, np.int64)
    has_values = lengths > 0
    starts = starts_of(lengths)[has_values]
    if rule.first_on is not None:
        is_label[starts] = 0
    counts = np.zeros(len(lengths), np.int64)
    counts[has_values] = np.add.reduceat(is_label, starts, dtype=np.int64)
    return np.array(column.positions)[counts < rule.least].tolist()
