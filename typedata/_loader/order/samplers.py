"""The keys that a sampler gives in an epoch, for all ranks together.

A user's sampler is iterated once for each pass, and no further than its keys are needed.
"""

import abc
import copy
import math
import operator
import sys
from collections.abc import Iterable, Iterator, Sequence, Sized
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch.utils.data import (
    DistributedSampler,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

from typedata._collate.columns.rows import Indices
from typedata._datasets.sources.source import Key
from typedata._schema.errors import TypedataError
from typedata._workers.seeds import PrivateRandomness, Seeds, generators_of, mix

CHUNK = 1 << 16
"""The draws after which a sampler's generators are seeded anew. Stored checkpoints rely on it."""


class InOrder(SequentialSampler):
    """The sampler of `shuffle=False`. Trainers set the loader's epoch through it."""

    epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch


class Shuffled(RandomSampler):
    """The sampler of `shuffle=True`."""

    epoch = 0
    set_epoch = InOrder.set_epoch


_STATELESS = (
    InOrder,
    Shuffled,
    SequentialSampler,
    RandomSampler,
    DistributedSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
    range,
)
_BUILT_IN_ITERATORS = {type(iter([0])), type(iter((0,))), type(iter(range(0)))}


class Keys(abc.ABC):
    """One epoch's keys. They are taken a few at a time, or as one array."""

    @abc.abstractmethod
    def take(self, count: int) -> Sequence[Key]:
        """The next keys, or batches of a batch sampler. Fewer than `count` mean the end."""

    @abc.abstractmethod
    def array(self, seed: int | None = None) -> np.ndarray:
        """All keys. With a `seed`, those of another draw, where it is harmless to make one."""

    @abc.abstractmethod
    def spares(self, seed: int, taken: int) -> Iterator[Key]:
        """Keys that may stand in for a bad sample, once at least `taken` have been taken."""


class Order:
    """What is known of a sampler, or of a batch sampler, without iterating it."""

    def __init__(self, sampler: Any, *, batched: bool = False) -> None:
        self.sampler, self.batched = sampler, batched
        self.sharded = isinstance(sampler, DistributedSampler) and not batched
        self.stateless = type(sampler) in _STATELESS
        """Whether nobody can tell how often or how far the sampler is iterated."""
        self.plain = self._is_plain()
        """Whether the sampler gives each sample once, so that an array can stand in for it."""

    def _is_plain(self) -> bool:
        kind = type(self.sampler)
        if kind is DistributedSampler:
            return self.length == len(self.sampler.dataset)
        if kind in (Shuffled, RandomSampler):
            return not self.sampler.replacement and self.length == len(self.sampler.data_source)
        return kind in (InOrder, SequentialSampler)

    @property
    def random(self) -> bool:
        sampler = self.sampler
        if self.batched:
            sampler = getattr(sampler, "sampler", None)
        if type(sampler) is DistributedSampler:
            return sampler.shuffle
        return not isinstance(sampler, SequentialSampler)

    @property
    def sized(self) -> bool:
        return isinstance(self.sampler, Sized)

    @cached_property
    def length(self) -> int:
        if not self.sharded:
            return len(self.sampler)
        if getattr(self.sampler, "drop_last", False):
            return self.sampler.total_size
        return len(self.sampler.dataset)

    def keys(self, seeds: Seeds) -> Keys:
        if self.plain:
            return Permutation(self.length, self.random, seeds.order)
        return Draws(self, seeds)


class Permutation(Keys):
    """Each sample once, in order or shuffled by `seed`."""

    def __init__(self, length: int, shuffled: bool, seed: int) -> None:
        self._length, self._shuffled, self._seed = length, shuffled, seed
        self._taken = 0
        self._all: np.ndarray | None = None

    def take(self, count: int) -> Indices:
        start = self._taken
        self._taken += count
        if not self._shuffled:
            return Indices(np.arange(start, min(self._taken, self._length)), self._length)
        if self._all is None:
            self._all = self.array()
        return Indices(self._all[start : self._taken], self._length)

    def array(self, seed: int | None = None) -> np.ndarray:
        indices = np.arange(self._length, dtype=np.int32 if self._length < 2**31 else np.int64)
        if not self._shuffled:
            return indices
        if seed is None:
            seed = self._seed
        # Sorted by random high bits: unlike a shuffle, a sort stays fast beyond the cache.
        low_bits = np.uint64((1 << self._length.bit_length()) - 1)
        tagged = np.random.PCG64(seed).random_raw(self._length)
        tagged &= ~low_bits
        np.bitwise_or(tagged, indices, out=tagged, dtype=np.uint64, casting="unsafe")
        tagged.sort()
        np.bitwise_and(tagged, low_bits, out=indices, casting="unsafe")
        return indices

    def spares(self, seed: int, taken: int) -> Iterator[int]:
        return _scattered(range(self._length), seed)


class Listed(Keys):
    """Keys that have been drawn already."""

    def __init__(self, indices: np.ndarray) -> None:
        self._indices, self._taken = indices, 0

    def take(self, count: int) -> list[Key]:
        self._taken += count
        return self._indices[self._taken - count : self._taken].tolist()

    def array(self, seed: int | None = None) -> np.ndarray:
        return self._indices

    def spares(self, seed: int, taken: int) -> Iterator[Key]:
        return _scattered(self._indices.tolist(), seed)


class Draws(Keys):
    """One iteration of a user's sampler or batch sampler, with its randomness fixed by seeds."""

    def __init__(self, order: Order, seeds: Seeds) -> None:
        self._order, self._seeds = order, seeds
        self._sampler = _for_all_ranks(order)
        self._generators = generators_of(self._sampler)
        self._iterator: Iterator[Key] = iter(())
        self._drawn = 0
        self._ended = False
        self._used_randomness = False
        self._ahead: list[Key] = []
        self._taken_of_ahead = 0
        self._first_keys: list[Key] = []
        """The epoch's first keys, up to about `CHUNK`. Spares come from these."""
        if order.sharded:
            self._ahead = self._draw(sys.maxsize)
            _require_whole(order, len(self._ahead))

    def take(self, count: int) -> list[Key]:
        start = self._taken_of_ahead
        missing = start + count - len(self._ahead)
        if missing > 0:
            if self._order.stateless:
                missing = max(missing, CHUNK)
            self._ahead = self._ahead[start:] + self._draw(missing)
            start = 0
        self._taken_of_ahead = start + count
        return self._ahead[start : start + count]

    @cached_property
    def _all(self) -> np.ndarray:
        chunks = iter(lambda: self.take(CHUNK), [])
        return np.fromiter(chain.from_iterable(chunks), np.int64)

    def array(self, seed: int | None = None) -> np.ndarray:
        own = self._all
        if seed is None or not (self._used_randomness and self._may_look_ahead):
            return own
        return Draws(Order(copy.copy(self._order.sampler)), Seeds(seed)).array()

    @property
    def _may_look_ahead(self) -> bool:
        """Whether the sampler may be drawn from before its keys are due.

        A seed promises an order, and that order rests on draws beyond those that are due.
        """
        return self._order.stateless or not self._seeds.sampler

    def spares(self, seed: int, taken: int) -> Iterator[Key]:
        if self._may_look_ahead or taken > CHUNK:
            taken = CHUNK
        self._draw_up_to(taken)
        yield from _scattered(list(dict.fromkeys(self._first_keys[:taken])), seed)
        for number in range(taken, CHUNK):
            if not self._draw_up_to(number + 1):
                return
            yield self._first_keys[number]

    def _draw_up_to(self, count: int) -> bool:
        """Draw ahead until there are `count` first keys. False if the epoch has fewer."""
        while (missing := count - len(self._first_keys)) > 0 and not self._ended:
            self._ahead += self._draw(1 if self._order.batched else missing)
        return missing <= 0

    def _draw(self, count: int) -> list[Key]:
        draws: list[Key] = []
        while len(draws) < count and not self._ended:
            chunk, within = divmod(self._drawn, CHUNK)
            wanted = min(count - len(draws), CHUNK - within)
            if within == 0:
                self._randomness = self._randomness_of(chunk)
            if self._drawn == 0:
                more = self._draw_first(wanted)
            elif _has_ready(self._iterator, wanted):
                more = self._copies(wanted)
            else:
                with self._randomness:
                    more = self._copies(wanted)
            self._drawn += len(more)
            self._ended = len(more) < wanted
            draws += more
        if len(self._first_keys) < CHUNK:
            keys = chain.from_iterable(draws) if self._order.batched else draws
            self._first_keys += islice(keys, CHUNK)
        return draws

    def _randomness_of(self, chunk: int) -> PrivateRandomness:
        seeds = self._seeds.sampler[: len(self._generators)]
        seeds += (self._seeds.order,) * (len(self._generators) - len(seeds))
        return PrivateRandomness(self._generators, [mix(seed, chunk) for seed in seeds])

    def _draw_first(self, count: int) -> list[Key]:
        with self._randomness:
            before = {each: each.state_bytes() for each in self._generators}
            self._iterator = iter(self._sampler)
            draws = self._copies(count)
            used = [each for each in self._generators if each.state_bytes() != before[each]]
        self._used_randomness = bool(used)
        if self._seeds.sampler:  # our seeds came from these, and the next loader needs others
            for generator in used:
                generator.advance()
        return draws

    def _copies(self, count: int) -> list[Key]:
        draws = islice(self._iterator, count)
        if self._order.batched:  # each at once, since a sampler may refill the list that it gave
            return list(map(_plain_keys, draws))
        return _plain_keys(draws)


def _has_ready(iterator: Iterator[Key], count: int) -> bool:
    """Whether `count` more come from a finished list, so that none of the user's code will run."""
    inner = getattr(iterator, "gi_yieldfrom", iterator)
    return type(inner) in _BUILT_IN_ITERATORS and operator.length_hint(inner) >= count


def _plain_keys(keys: Iterable[Key]) -> list[Key]:
    """The keys, with tensors turned into Python's values.

    An element of a tensor would take its whole storage along to a worker.
    """
    keys = list(keys)
    if torch.Tensor not in set(map(type, keys)):
        return keys
    return [key.tolist() if type(key) is torch.Tensor else key for key in keys]


def _for_all_ranks(order: Order) -> Iterable[Key]:
    if not order.sharded:
        return order.sampler
    whole = copy.copy(order.sampler)
    whole.rank, whole.num_replicas = 0, 1
    whole.num_samples = whole.total_size = order.length
    return whole


def _require_whole(order: Order, count: int) -> None:
    if count != order.length:
        raise TypedataError(
            f"On one rank, {type(order.sampler).__name__} gives {count} of {order.length} samples, "
            "so its order for all ranks is unknown. Pass it inside a batch_sampler= of your own."
        )


def _scattered(keys: Sequence[Key], seed: int) -> Iterator[Key]:
    """Each of `keys` once, from a random start and with a random stride."""
    count = len(keys)
    start, stride = np.random.default_rng(seed).integers(1, count + 1, 2).tolist()
    while math.gcd(stride, count) != 1:
        stride += 1
    return (keys[(start + step * stride) % count] for step in range(count))


def refuse_missing_weights(sampler: object, dataset: object) -> None:
    """Raise if a `WeightedRandomSampler` has fewer weights than there are samples.

    Weights for each class, in place of each sample, are a common slip that nothing reveals.
    """
    if not isinstance(sampler, WeightedRandomSampler) or not isinstance(dataset, Sized):
        return
    weights, samples = len(sampler.weights), len(dataset)
    if weights < samples:
        raise TypedataError(
            f"This WeightedRandomSampler has {weights} weights for {samples} samples, so it would "
            f"draw from the first {weights} only. It needs a weight for each sample, such as "
            "class_weights[labels]. To leave a sample out, give it the weight 0."
        )
