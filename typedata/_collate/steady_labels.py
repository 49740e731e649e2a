"""The replay of one whole number for each sample, as a label is. See `steady`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import countOf
from typing import Any

import numpy as np
import torch
from torch import Tensor

from typedata._arrays import NAMES, NUMPY
from typedata._collate.steady_stacks import Unsteady
from typedata._collate.writer import Job, Replay
from typedata._columns.cells import Cells
from typedata._columns.column import Joined
from typedata._rules.rule import Rule

REMEMBERED = 4096
"""So many values that have passed are remembered. Looking one up is cheaper than asking numpy."""

Read = Callable[[Sequence[Any]], Sequence[int]]
"""From raw values to Python's numbers. It raises if they are not of its form."""


def learn_read(column: Joined, class_ids: Mapping[str, int]) -> Read | None:
    """`None` unless the column holds labels."""
    if type(column.values) is Cells or column.array.ndim != 1:
        return None
    first = column.values[0]
    if type(first) is int and column.dtype == "int64":
        return _of_ints
    if type(first) is str and column.dtype == "int64":
        return partial(_of_names, class_ids)
    is_declared = type(first) is Tensor and NAMES.get(first.dtype) == column.dtype
    if is_declared and not first.is_floating_point() and not first.is_complex():
        return partial(_of_tensors, first.dtype, type(first.item()))
    return None


def labels(read: Read, rules: Sequence[Rule], dtype: str) -> Replay:
    numpy_dtype = NUMPY[dtype]
    passed: set[int] = set()

    def replay(values: Sequence[Any], job: Job) -> Tensor:
        numbers = read(values)
        array = np.fromiter(numbers, numpy_dtype, len(numbers))
        if rules and not passed.issuperset(numbers):
            for rule in rules:
                if not rule.holds(array, dtype, {}):
                    raise Unsteady
            if len(passed) < REMEMBERED:
                passed.update(numbers)
        return torch.from_numpy(array)

    return replay


def _of_ints(values: Sequence[Any]) -> Sequence[int]:
    if countOf(map(type, values), int) != len(values):
        raise Unsteady
    return values


def _of_names(class_ids: Mapping[str, int], values: Sequence[Any]) -> Sequence[int]:
    if countOf(map(type, values), str) != len(values):
        raise Unsteady
    return list(map(class_ids.__getitem__, values))


def _of_tensors(dtype: torch.dtype, kind: type, values: Sequence[Any]) -> Sequence[int]:
    """Reading each as a number takes half the time of `torch.stack`."""
    if countOf(map(type, values), Tensor) != len(values):
        raise Unsteady
    numbers: list[Any] = list(map(Tensor.tolist, values))
    for value in values:
        if value.dtype is not dtype or not value.is_cpu:
            raise Unsteady
    if countOf(map(type, numbers), kind) != len(values):  # one with an axis gave a list
        raise Unsteady
    return numbers
