"""Which samples make which batch of an epoch, and which rank takes it."""

import logging
import math
import zlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
from torch.utils.data import DistributedSampler

from typedata._errors import TypedataError
from typedata._loader import ranks
from typedata._loader.buckets import JITTER, Buckets, split_up_to
from typedata._loader.order import CHUNK, Order, drawn, mix, plain_index

JITTERS = (JITTER, JITTER, JITTER, JITTER / 2, JITTER / 4, 0.0)
"""The tries at fitting an epoch into `len(loader)` batches."""


class Plan:
    """Batches of `batch_size`, in the sampler's order."""

    def __init__(self, sampler: Any, batch_size: int | None, drop_last: bool) -> None:
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last
        self.order = Order(sampler)

    @property
    def sharder(self) -> DistributedSampler[Any] | None:
        return self.sampler if isinstance(self.sampler, DistributedSampler) else None

    def count(self) -> int:
        """The batches of an epoch, for all ranks together."""
        assert self.batch_size is not None
        full, rest = divmod(len(self.order), self.batch_size)
        return full + bool(rest and not self.drop_last)

    def batches(self, seed: int) -> Iterator[list[Any]]:
        indices = self.order.indices(seed)
        while batch := list(islice(indices, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def count_for(self, rank: int, world: int, even: bool) -> int:
        return len(range(0 if even else rank, self.count(), world))

    def batches_for(self, seed: int, rank: int, world: int, even: bool) -> Iterator[list[Any]]:
        if world == 1:
            return self.batches(seed)
        may_split = not (self.drop_last and self.batch_size)
        return ranks.deal(self.batches(seed), rank, world, even=even, may_split=may_split)

    def support(self, seed: int) -> Sequence[Any]:
        """Samples that may stand in for a bad one: never any that the sampler leaves out."""
        if self.order.plain:
            return range(len(self.order))
        return list(dict.fromkeys(islice(self.order.indices(seed), CHUNK)))

    def fits(self, batch: list[Any]) -> bool:
        return True

    def too_large(self, seed: int) -> list[tuple[int, Any]]:
        """The samples that no batch can hold, each with its `Problem`."""
        return []


class GivenPlan(Plan):
    """The batches of a user's own batch sampler, which are never split."""

    def __init__(self, batch_sampler: Any) -> None:
        super().__init__(getattr(batch_sampler, "sampler", None), None, False)
        self.batch_sampler = batch_sampler

    def count(self) -> int:
        return len(self.batch_sampler)

    def batches(self, seed: int) -> Iterator[list[Any]]:
        return drawn(self.batch_sampler, seed, lambda batch: list(map(plain_index, batch)))

    def count_for(self, rank: int, world: int, even: bool) -> int:
        return self.count() if self.sharder is not None else super().count_for(rank, world, even)

    def batches_for(self, seed: int, rank: int, world: int, even: bool) -> Iterator[list[Any]]:
        if self.sharder is not None:  # they are this rank's already
            return self.batches(seed)
        return ranks.deal(self.batches(seed), rank, world, even=even, may_split=False)

    def support(self, seed: int) -> Sequence[Any]:
        return list(dict.fromkeys(islice(chain.from_iterable(self.batches(seed)), CHUNK)))


class BucketPlan(Plan):
    """Batches of like size, by count or by a budget of elements."""

    def __init__(
        self,
        sampler: Any,
        batch_size: int | None,
        drop_last: bool,
        buckets: Buckets,
    ) -> None:
        super().__init__(sampler, batch_size, drop_last)
        self.buckets, self.measured = buckets, False
        if not hasattr(sampler, "__len__"):
            raise TypedataError(
                "bucket_by and max_tokens sort a whole epoch: the sampler needs a len."
            )

    def set_lengths(self, lengths: np.ndarray) -> None:
        self.sizes, self.measured = self.buckets.padded(lengths), True
        self._oversize = self.buckets.too_large(self.sizes)

    @cached_property
    def checksum(self) -> int:
        return zlib.crc32(np.ascontiguousarray(self.sizes).data)

    def too_large(self, seed: int) -> list[tuple[int, Any]]:
        found = self._oversize
        if len(found) and not self.order.plain:
            found = np.intersect1d(found, self.order.array(seed))
        return [(i, self.buckets.too_large_problem(self.sizes[i])) for i in found[:CHUNK].tolist()]

    def fits(self, batch: list[Any]) -> bool:
        budget = self.buckets.max_tokens
        return budget is None or self.buckets.cost(self.sizes[batch]) <= budget

    def _cut(self, seed: int, jitter: float) -> tuple[np.ndarray, np.ndarray]:
        indices = self.order.array(seed)
        if len(self._oversize):
            indices = indices[~np.isin(indices, self._oversize)]
        if self.drop_last and self.batch_size:  # before sorting, or the longest would always go
            indices = indices[: len(indices) - len(indices) % self.batch_size]
        rng, jitter = np.random.default_rng([seed, 1]), jitter * self.order.random
        return self.buckets.cut(indices, self.sizes, self.batch_size, rng, jitter)

    def count(self) -> int:
        return super().count() if self.batch_size else self._budgeted_count

    @cached_property
    def _budgeted_count(self) -> int:
        """One count for every epoch and every seed: that of a trial, with room for chance."""
        indices, bounds = self._cut(0, JITTER)
        count = len(bounds) - 1
        # Plain sorting on one dim is the best that can be done, so the last try is sure to fit.
        sure = self.order.plain and len(self.buckets.names) == 1 and not self.buckets.packed
        room = math.ceil(count / 500 if sure else math.sqrt(count) / 2)
        return min(len(indices), count + room * (self.order.random and count > 1))

    def batches(self, seed: int) -> Iterator[list[Any]]:
        count = self.count()
        for attempt, jitter in enumerate(JITTERS):
            indices, bounds = self._cut(mix(seed, attempt) if attempt else seed, jitter)
            if len(bounds) - 1 <= count:
                break
        else:
            logging.getLogger("typedata").warning(
                "This epoch needs %d batches to stay within max_tokens, and len(loader) counts %d. "
                "All are yielded, but a trainer that stops at len(loader) will miss the last.",
                len(bounds) - 1,
                count,
            )
        bounds = split_up_to(bounds, count)
        turns = np.arange(len(bounds) - 1)
        if self.order.random:
            # A short batch stays last: accelerate takes any other for a mistake and drops it.
            short = bool(self.batch_size and len(indices) % self.batch_size)
            np.random.default_rng([seed, 2]).shuffle(turns[: len(turns) - short])
        return (indices[bounds.item(turn) : bounds.item(turn + 1)].tolist() for turn in turns)


def spares(support: Sequence[Any], seed: int) -> Iterator[Any]:
    """Each of `support` once, from a random start and with a random stride."""
    start, stride = np.random.default_rng(seed).integers(1, len(support) + 1, 2).tolist()
    while math.gcd(stride, len(support)) != 1:
        stride += 1
    return (support[(start + step * stride) % len(support)] for step in range(len(support)))
