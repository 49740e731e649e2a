"""`max_tokens` on a dim that is packed to a fixed size: batches of full rows."""

from collections.abc import Sequence

import numpy as np

from typedata._batch.placement import PackedInRows
from typedata._check.arrays import positions_of_runs, starts_of
from typedata._collate.screening import Conflict
from typedata._collate.shapes import BatchShapes
from typedata._loader.order.best_fit import Pattern, find_patterns
from typedata._loader.order.buckets import WINDOW_SAMPLES, Buckets, dim_names
from typedata._schema.errors import Problem, TypedataError
from typedata._schema.spec.layout import Layout
from typedata._schema.spec.models import RaggedSpec

WINDOW_SAMPLES_PER_ROW = 128
"""The samples that a stream's window holds for each row of a batch.

The window grows with the rows, since its last batch is short.
"""


def buckets_for(
    layout: Layout, bucket_by: str | Sequence[str] | None, max_tokens: int | None
) -> Buckets:
    dims = [layout.dims[name] for name in dim_names(layout, bucket_by)]
    fixed = [dim for dim in dims if dim.packed_to_size]
    if max_tokens is None or not fixed:
        return Buckets(layout, bucket_by, max_tokens)
    if len(dims) > 1:
        raise TypedataError(
            f"{fixed[0]} is packed to a fixed size, so max_tokens counts it alone. "
            f"Say bucket_by={fixed[0].name!r}."
        )
    return RowBuckets(layout, bucket_by, max_tokens)


class RowBuckets(Buckets):
    """Bucketing in which a batch is `rows` rows of `row_size`.

    A run whose tail is padded counts as one row.
    """

    def __init__(
        self, layout: Layout, bucket_by: str | Sequence[str] | None, max_tokens: int
    ) -> None:
        super().__init__(layout, bucket_by, max_tokens)
        [spec] = self.specs
        self.row_size = _row_size(self.names[0], spec, max_tokens)
        self.rows = max_tokens // self.row_size if spec.row_size else 1
        self._placement = PackedInRows(True, spec, self.row_size)

    @property
    def title(self) -> str:
        return f"{self.names[0]} in rows of {self.row_size}"

    def window(self, batch_size: int | None) -> int:
        return max(WINDOW_SAMPLES, WINDOW_SAMPLES_PER_ROW * self.rows)

    def too_large(self, sizes: np.ndarray) -> np.ndarray:
        return np.flatnonzero(sizes[:, 0] > self.row_size)

    def too_large_problem(self, sizes: np.ndarray) -> Problem:
        message = f"expected {self.names[0]} to fit a row of {self.row_size}, got {sizes[0]}"
        hint = "Raise pad_to and max_tokens, or declare max_length with truncate."
        return Problem(None, "budget", message, hint)

    def has_room_for(self, sizes: np.ndarray) -> bool:
        return self._holds(sizes[:, 0].tolist())

    def _holds(self, lengths: Sequence[int]) -> bool:
        if max(lengths) > self.row_size:
            return False
        return self._placement.span(lengths) <= self.rows * self.row_size

    def over_budget(self, shapes: BatchShapes) -> list[Conflict]:
        [lengths] = [sizes for dim, sizes in shapes.sizes.items() if dim.name == self.names[0]]
        if self._holds(lengths):
            return []
        return self._blame_longest(shapes, max(sum(lengths), self._placement.span(lengths)))

    def cut(
        self,
        indices: np.ndarray,
        sizes: np.ndarray,
        batch_size: int | None,
        rng: np.random.Generator,
        jitter: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        samples = SamplesByLength(indices, sizes)
        patterns = samples.patterns(self.row_size, int(rng.integers(2**63)))
        return samples.in_batches(patterns, self.rows, rng)


def _row_size(name: str, spec: RaggedSpec, max_tokens: int) -> int:
    """The greatest padded size within the budget."""
    least = spec.padded(1)
    if max_tokens < least:
        raise TypedataError(
            f"{name} is padded to {least}, so max_tokens={max_tokens} holds no row."
        )
    if not spec.sizes:
        return max_tokens - max_tokens % least
    if spec.longest_run is not None and max_tokens > spec.longest_run:
        raise TypedataError(
            f"A batch holds {spec.longest_run} of {name} (pad_to), and max_tokens is {max_tokens}. "
            "For several rows, declare pack='row'."
        )
    return max(size for size in spec.sizes if size <= max_tokens)


class SamplesByLength:
    """An epoch's or a window's samples, by length. Those of one length keep their order."""

    def __init__(self, indices: np.ndarray, sizes: np.ndarray) -> None:
        lengths = _narrowed(sizes[indices, 0])
        self._indices, self._all_lengths = indices, lengths
        counts = np.bincount(lengths, minlength=1)
        self.empty = int(counts[0])
        self.lengths = np.flatnonzero(counts[1:]) + 1
        self.counts = counts[self.lengths]

    def same_lengths(self, other: "SamplesByLength") -> bool:
        same_counts = np.array_equal(self.counts, other.counts)
        return same_counts and np.array_equal(self.lengths, other.lengths)

    def patterns(self, row_size: int, seed: int) -> list[Pattern]:
        patterns = find_patterns(self.lengths, self.counts, row_size, seed)
        if self.empty and not patterns:
            return [Pattern([], 1)]
        return patterns

    def in_batches(
        self, patterns: list[Pattern], rows: int, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The indices in batches of `rows` rows, and the bounds of those. A short one is last."""
        chosen = _deal_rows(patterns, rows, rng)
        widths = np.array([len(pattern.lengths) for pattern in patterns], np.int64)
        lengths = np.array([n for pattern in patterns for n in pattern.lengths], np.int64)
        places = _narrowed(lengths)[positions_of_runs(starts_of(widths)[chosen], widths[chosen])]
        row_bounds = np.append(0, widths[chosen].cumsum())
        bounds = np.append(row_bounds[:-1:rows], row_bounds[-1])

        by_length = self._indices[np.argsort(self._all_lengths, kind="stable")]
        empty, others = np.split(by_length, [self.empty])
        indices = np.empty_like(others)
        indices[np.argsort(places, kind="stable")] = others
        if not self.empty:
            return indices, bounds
        # A bad sample counts as empty, and they should not all fall in one batch.
        batches = np.arange(self.empty) * (len(bounds) - 1) // self.empty
        indices = np.insert(indices, bounds[batches + 1], empty)
        return indices, bounds + batches.searchsorted(np.arange(len(bounds)))


def _deal_rows(patterns: list[Pattern], rows: int, rng: np.random.Generator | None) -> np.ndarray:
    """Each row's pattern. Within a batch they ascend, so that the collate lays out these rows."""
    chosen = np.arange(len(patterns)).repeat([pattern.repeats for pattern in patterns])
    if rng is not None:
        rng.shuffle(chosen)
        whole = len(chosen) - len(chosen) % rows
        chosen[:whole].reshape(-1, rows).sort()
        chosen[whole:].sort()
    return chosen


def _narrowed(lengths: np.ndarray) -> np.ndarray:
    """The lengths in 16 bits if they fit, which numpy sorts by radix, many times faster."""
    if lengths.max(initial=0) < 2**16:
        return lengths.astype(np.uint16)
    return lengths
