"""The order of an epoch's samples, as a function of seed and epoch alone."""

import copy
import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch.utils.data import DistributedSampler, RandomSampler, SequentialSampler

from typedata._errors import TypedataError

CHUNK = 1 << 16
"""A user's sampler is drawn from this many at a time, so it may be endless."""


class InOrder(SequentialSampler):
    epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch


class Shuffled(RandomSampler):
    epoch = 0
    set_epoch = InOrder.set_epoch


def mix(*numbers: int) -> int:
    """One seed from several."""
    return int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0] >> 1)


def plain_index(index: Any) -> Any:
    """An element of a tensor would take its whole storage along to a worker."""
    return index.tolist() if type(index) is torch.Tensor else index


class Order:
    """A sampler's draws for all ranks together."""

    def __init__(self, sampler: Any) -> None:
        self.sampler = sampler
        kind = type(sampler)
        self.plain = kind in (InOrder, SequentialSampler)
        """Whether it gives each sample once, so that an array can stand in for it."""
        if kind is DistributedSampler:
            self.plain = len(self) == len(sampler.dataset)
        elif kind in (Shuffled, RandomSampler):
            self.plain = not sampler.replacement and len(sampler) == len(sampler.data_source)
        self.random = not isinstance(sampler, SequentialSampler) and (
            kind is not DistributedSampler or sampler.shuffle
        )

    def __len__(self) -> int:
        if not isinstance(self.sampler, DistributedSampler):
            return len(self.sampler)
        dataset: Any = self.sampler.dataset
        return (
            self.sampler.total_size if getattr(self.sampler, "drop_last", False) else len(dataset)
        )

    def array(self, seed: int) -> np.ndarray:
        if not self.plain:
            return np.fromiter(self.indices(seed), np.int64)
        indices = np.arange(len(self), dtype=np.int32 if len(self) < 2**31 else np.int64)
        if self.random:
            # Sorted by random high bits: unlike a shuffle, a sort stays fast beyond the cache.
            low = np.uint64((1 << len(indices).bit_length()) - 1)
            keys = np.random.PCG64(seed).random_raw(len(indices))
            keys &= ~low
            np.bitwise_or(keys, indices, out=keys, dtype=np.uint64, casting="unsafe")
            keys.sort()
            np.bitwise_and(keys, low, out=indices, casting="unsafe")
        return indices

    def indices(self, seed: int) -> Iterator[Any]:
        if not self.plain:
            return drawn(self._undivided(), seed, plain_index)
        if not self.random:
            return iter(range(len(self)))
        array = self.array(seed)
        return chain.from_iterable(
            array[at : at + CHUNK].tolist() for at in range(0, len(array), CHUNK)
        )

    def _undivided(self) -> Any:
        if not isinstance(self.sampler, DistributedSampler):
            return self.sampler
        whole = copy.copy(self.sampler)
        whole.rank, whole.num_replicas = 0, 1
        whole.num_samples = whole.total_size = len(self)
        if (count := sum(1 for _ in whole)) != len(self):
            raise TypedataError(
                f"On one rank, {type(whole).__name__} gives {count} of {len(self)} samples, so its "
                "order for all ranks is unknown. Pass it inside a batch_sampler= of your own."
            )
        return whole


def drawn(sampler: Iterable[Any], seed: int, keep: Callable[[Any], Any]) -> Iterator[Any]:
    """Iterate a user's sampler or batch sampler, with its randomness fixed by `seed`.

    `keep` copies each draw at once, since a batch sampler may refill the list that it yielded.
    """
    draws, number = None, 0
    while True:
        with seeded(sampler, mix(seed, number)):
            draws = iter(sampler) if draws is None else draws
            chunk = list(map(keep, islice(draws, CHUNK)))
        yield from chunk
        if len(chunk) < CHUNK:
            return
        number += 1


@contextmanager
def seeded(sampler: Any, seed: int) -> Iterator[None]:
    """Seed every generator that a sampler is likely to draw from, and then put them back."""
    own = [
        getattr(each, "generator", None) for each in (sampler, getattr(sampler, "sampler", None))
    ]
    generators = [torch.default_generator, *(g for g in own if isinstance(g, torch.Generator))]
    states = [generator.get_state() for generator in generators]
    python_state, numpy_state = random.getstate(), np.random.get_state()
    for generator in generators:
        generator.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    try:
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
        random.setstate(python_state)
        np.random.set_state(numpy_state)
