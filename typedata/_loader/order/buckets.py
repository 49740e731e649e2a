"""Batches of samples of like size. All of it is arrays: no Python object for each sample."""

import array
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from typedata._collate.screening import Conflict
from typedata._collate.shapes import BatchShapes
from typedata._schema.errors import Problem, TypedataError
from typedata._schema.spec.layout import Dim, Layout
from typedata._schema.text import suggest

JITTER = 0.1
"""The share by which a length may be stretched for sorting, so that each epoch has other batches.
"""
WINDOW_SAMPLES = 1024
WINDOW_BATCHES = 8
"""A stream is bucketed in windows of this many samples, or this many batches if that is more."""


class Buckets:
    """Which dims to sort by, and what a batch may cost. Lengths are `[samples, dims]`."""

    def __init__(
        self, layout: Layout, bucket_by: str | Sequence[str] | None, max_tokens: int | None
    ) -> None:
        ragged = {dim.name: dim for dim in layout.ragged}
        self.names, self.max_tokens = dim_names(layout, bucket_by), max_tokens
        dims = [ragged[name] for name in self.names]
        self.specs = [dim.ragged for dim in dims if dim.ragged is not None]
        self.places = [layout.ragged.index(dim) for dim in dims]
        self.packed = dims[0].packed
        if any(dim.packed != self.packed for dim in dims):
            raise TypedataError("bucket_by cannot mix packed and padded dims.")
        self.groups = _groups(layout, dims)

    @property
    def title(self) -> str:
        """A name for this bucketing. A checkpoint holds it, and must not serve another plan."""
        return " ".join(self.names)

    def window(self, batch_size: int | None) -> int:
        """How many samples of a stream are bucketed together."""
        samples = batch_size or 1
        return samples * max(-(-WINDOW_SAMPLES // samples), WINDOW_BATCHES)

    def measure(self, sizes: Sequence[int | tuple[int, ...]]) -> list[int]:
        """A sample's lengths on the bucketed dims, from its size on every ragged dim."""
        return [_longest(sizes[place]) for place in self.places]

    def padded(self, lengths: np.ndarray) -> np.ndarray:
        """The size that each sample takes up, after truncation and rounding."""
        greatest = max(lengths.max(initial=0), *(spec.padded(0) for spec in self.specs))
        result = lengths.astype(np.int32 if greatest < 2**30 else np.int64)
        for column, spec in zip(result.T, self.specs, strict=True):
            if spec.truncate and spec.max_length is not None:
                column[:] = np.minimum(column, np.int64(spec.max_length))
            if spec.pack:  # only the batch is padded
                continue
            if spec.sizes:
                nearest = np.searchsorted(spec.sizes, column).clip(max=len(spec.sizes) - 1)
                column[:] = np.take(spec.sizes, nearest)
            elif spec.pad_to_multiple_of:
                column += -column % spec.pad_to_multiple_of
        return result

    def _area(self, sizes: np.ndarray) -> Any:
        """The elements that samples of these sizes take up.

        Dims of one field multiply, as `h w` do. Those of different fields add up.
        """
        products = (
            math.prod(sizes[..., k].astype(np.int64) for k in group) for group in self.groups
        )
        return sum(products)

    def has_room_for(self, sizes: np.ndarray) -> bool:
        """Whether these samples, in this order, make a batch within the budget."""
        if self.max_tokens is None:
            return True
        if self.packed:
            return int(sizes.sum()) <= self.max_tokens
        return int(len(sizes) * self._area(sizes.max(0, initial=0))) <= self.max_tokens

    def too_large(self, sizes: np.ndarray) -> np.ndarray:
        """The samples that exceed the budget alone."""
        if self.max_tokens is None:
            return np.empty(0, np.int64)
        return np.flatnonzero(self._area(sizes) > self.max_tokens)

    def _named(self, sizes: np.ndarray) -> str:
        return ", ".join(f"{name} = {size}" for name, size in zip(self.names, sizes, strict=True))

    def too_large_problem(self, sizes: np.ndarray) -> Problem:
        message = f"expected at most max_tokens={self.max_tokens} elements, got {self._area(sizes)}"
        hint = "Raise max_tokens, or declare max_length with truncate."
        return Problem(None, "budget", f"{message} ({self._named(sizes)})", hint)

    def over_budget(self, shapes: BatchShapes) -> list[Conflict]:
        """Hold the budget against the samples as they really are, whatever `lengths` said."""
        dims = {dim.name: dim for dim in shapes.sizes}
        dim_sizes = [shapes.of_dim(dims[name]).size for name in self.names]
        cost = sum(math.prod(dim_sizes[k] for k in group) for group in self.groups)
        if not self.packed:
            cost *= shapes.count
        if self.max_tokens is None or cost <= self.max_tokens:
            return []
        return self._blame_longest(shapes, cost)

    def _blame_longest(self, shapes: BatchShapes, cost: int) -> list[Conflict]:
        dims = {dim.name: dim for dim in shapes.sizes}
        by_sample = zip(*(shapes.sizes[dims[name]] for name in self.names), strict=True)
        lengths = np.array([list(map(_longest, sizes)) for sizes in by_sample])
        position = int(self._area(lengths).argmax())
        problem = Problem(
            None,
            "budget",
            f"expected a batch of at most max_tokens={self.max_tokens} elements, got "
            f"{cost} with this sample ({self._named(lengths[position])})",
            "A sample is longer than planned. Is lengths= right, or does a random "
            "transform change sizes? Then give lengths= the greatest sizes.",
        )
        return [Conflict(position, problem)]

    def cut(
        self,
        indices: np.ndarray,
        sizes: np.ndarray,
        batch_size: int | None,
        rng: np.random.Generator,
        jitter: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """`indices` sorted by size, and the bounds of its batches. A short batch is the last."""
        if len(indices) and not (self.packed and self.max_tokens):  # packing has nothing to save
            count = self._rough_count(len(indices), sizes, batch_size)
            indices = indices[self._ranking(sizes[indices], count, rng, jitter)]
        if batch_size:
            return indices, np.append(np.arange(0, len(indices), batch_size), len(indices))
        samples_from = self._batch_sizes(sizes[indices][::-1])
        ends, end = array.array("q", [0]), 0
        while end < len(indices):
            end = min(end + samples_from(end), len(indices))
            ends.append(end)
        return indices[::-1], np.frombuffer(ends, np.int64)

    def _rough_count(self, samples: int, sizes: np.ndarray, batch_size: int | None) -> float:
        """About how many batches there will be, which only a sort on several dims needs to know."""
        if batch_size:
            return samples / batch_size
        if len(self.specs) > 1 and self.max_tokens:
            return float(self._area(sizes).sum() / self.max_tokens)
        return 1.0

    def _ranking(
        self, sizes: np.ndarray, batches: float, rng: np.random.Generator, jitter: float
    ) -> np.ndarray:
        keys = []
        for column, spec in zip(sizes.T, self.specs, strict=True):
            if jitter and (spec.pack or not spec.sizes):
                stretch = rng.random(len(column), np.float32)
                stretch *= jitter
                stretch *= column
                column = column + stretch.astype(column.dtype)
            if column.max() < 2**16:  # numpy sorts such keys by radix, many times faster
                column = column.astype(np.uint16)
            keys.append(column)
        ranking = np.argsort(keys[0], kind="stable")
        for level, key in enumerate(keys[1:], 1):
            # Slabs of like size on the dims so far, each sorted on the next, up and down in turn.
            slabs = math.ceil(max(batches, 1) ** (1 / len(keys))) ** level
            slab = np.arange(len(ranking)) * slabs // len(ranking)
            direction = 1 - slab % 2 * 2
            ranking = ranking[np.lexsort((key[ranking] * direction, slab))]
        return ranking

    def _batch_sizes(self, sizes: np.ndarray) -> Callable[[int], int]:
        """A function that says how many samples from a position on make a batch.

        `sizes` are in about falling order.
        """
        budget = self.max_tokens or 0
        if self.packed:
            totals = np.append(0, sizes.sum(1).cumsum())
            return lambda at: int(totals.searchsorted(totals[at] + budget, "right")) - 1 - at
        if len(self.specs) == 1:
            longest_left = np.maximum.accumulate(sizes[::-1, 0])[::-1]
            return lambda at: budget // (longest_left.item(at) or 1)

        def samples_from(at: int) -> int:
            window = sizes[at : at + budget // max(1, int(self._area(sizes[at])))]
            costs = self._area(np.maximum.accumulate(window)) * np.arange(1, len(window) + 1)
            return int(costs.searchsorted(budget, "right"))

        return samples_from


def _longest(size: int | tuple[int, ...]) -> int:
    if isinstance(size, tuple):
        return max(size, default=0)
    return size


def dim_names(layout: Layout, bucket_by: str | Sequence[str] | None) -> list[str]:
    ragged = [dim.name for dim in layout.ragged]
    if bucket_by is None and len(ragged) != 1:
        raise TypedataError(f"max_tokens needs bucket_by, the dim to count. {suggest('', ragged)}")
    names = list(bucket_by or ragged)
    if isinstance(bucket_by, str):
        names = bucket_by.split()
    for name in names or [""]:
        if name not in ragged:
            message = f"bucket_by names {name!r}, which is no ragged dim of {layout.name}."
            raise TypedataError(f"{message} {suggest(name, ragged)}")
    return list(dict.fromkeys(names))


def _groups(layout: Layout, dims: list[Dim]) -> list[list[int]]:
    """The positions in `dims`, in groups of the dims that share a field."""
    groups = [[number] for number in range(len(dims))]
    for field in layout.fields:
        here = {k for k, dim in enumerate(dims) if any(axis.dim is dim for axis in field.axes)}
        joined = sorted(k for group in groups if here.intersection(group) for k in group)
        groups = [group for group in groups if not here.intersection(group)] + [joined]
    return [group for group in groups if group]


def split_up_to(bounds: np.ndarray, count: int) -> np.ndarray:
    """Halve the fullest batches until there are `count`, or all hold one sample."""
    while (missing := count - len(bounds) + 1) > 0:
        sizes = np.diff(bounds)
        fullest = np.argsort(-sizes, kind="stable")[:missing]
        fullest = fullest[sizes[fullest] > 1]
        if not len(fullest):
            break
        bounds = np.sort(np.append(bounds, bounds[fullest] + sizes[fullest] // 2))
    return bounds
