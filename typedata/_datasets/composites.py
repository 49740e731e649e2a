"""torch's `Subset` and `ConcatDataset`: which of their parts an index leads to.

Typed parts are read through `sources.composed`, and untyped tables through `tables.composed`.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import ConcatDataset, Subset

from typedata._collate.columns.rows import Indices


def parts_of(dataset: object) -> Sequence[Any]:
    if type(dataset) is Subset:
        return [dataset.dataset]
    if type(dataset) is ConcatDataset:
        return dataset.datasets
    return []


def picked(indices: Any, keys: Sequence[Any]) -> Sequence[Any]:
    """The keys in a `Subset`'s dataset. `indices` is whatever a user gave to the `Subset`."""
    if type(keys) is Indices and type(indices) is list:
        keys = keys.array.tolist()
    elif type(keys) is Indices and keys.bound <= len(indices):
        if type(indices) is range:
            return Indices(indices.start + keys.array.astype(np.int64) * indices.step)
        if type(indices) is Tensor and indices.is_cpu and indices.dtype is torch.int64:
            indices = indices.numpy()
        if type(indices) is np.ndarray and indices.ndim == 1 and indices.dtype.kind == "i":
            return Indices(indices[keys.array])
    if len(keys) > 1:
        return itemgetter(*keys)(indices)  # one loop in C, whose cache misses overlap
    return [indices[key] for key in keys]


def shares_of(rows: np.ndarray, starts: np.ndarray) -> tuple[dict[int, np.ndarray], np.ndarray]:
    """Deal `rows` to parts that begin at `starts`.

    Returns the rows within each part that has any, and where each row comes among all of those.
    """
    order = rows.argsort(kind="stable")
    ascending = rows[order]
    bounds = [*ascending.searchsorted(starts).tolist(), len(rows)]
    shares = {
        number: ascending[first:last] - starts[number]
        for number, (first, last) in enumerate(pairwise(bounds))
        if first < last
    }
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return shares or {0: rows}, places


def place_in_concat(dataset: ConcatDataset[Any], index: int) -> tuple[int, int]:
    """The number of the part that holds an index from 0, and the index there."""
    ends = dataset.cumulative_sizes
    number = bisect_right(ends, index)
    return number, index - ends[number - 1] if number else index
