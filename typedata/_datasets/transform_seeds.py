"""Seeds for transforms with generators of their own, whose copies would all draw alike."""

import hashlib
import inspect
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np
from torch.utils.data import Dataset, IterableDataset, get_worker_info

from typedata._batch.memory.shared import in_worker_process
from typedata._datasets.reachable import reachable, state_of
from typedata._schema.libraries import imported
from typedata._workers.seeds import mix

SEEDED_FOR_EACH_READ = ContextVar("seeded_for_each_read", default=False)
"""True in a worker of a `reproducible` loader, whose seeds no others may replace."""


def can_be_seeded(value: object) -> bool:
    """Whether a value is a transform with a generator of its own.

    Some of MONAI's datasets are too: they seed their transforms from their own generator.
    """
    kind = type(value)
    if hasattr(kind, "set_random_seed"):
        return callable(value)
    method = getattr(kind, "set_random_state", None)
    if not inspect.isfunction(method) or "seed" not in inspect.signature(method).parameters:
        return False
    # The copies of a stream must shuffle alike, or dealing them out would lose samples.
    return callable(value) or (hasattr(kind, "R") and not isinstance(value, IterableDataset))


def own_generators(transform: object) -> list[object]:
    """The generators that a transform draws from.

    Until it is seeded, a MONAI transform draws from one that all of them share.
    """
    attributes = {"R": getattr(type(transform), "R", None), **getattr(transform, "__dict__", {})}
    kinds = np.random.RandomState | np.random.Generator | random.Random
    return [value for value in attributes.values() if isinstance(value, kinds)]


def seed_transform(transform: Any, seed: int) -> None:
    if not hasattr(transform, "set_random_seed"):
        transform.set_random_state(seed=seed)
    elif hasattr(transform, "py_random"):
        # Its set_random_seed gives every step of a Compose that same seed, so that two flips
        # would only ever happen together. This way they share the generators.
        transform.set_random_state(np.random.default_rng(seed), random.Random(seed))
    else:
        transform.set_random_seed(seed)


def seed_shared_generator(seed: int) -> None:
    """Seed the generator that MONAI's transforms have at first, even those that are built later."""
    if (base := imported("monai.transforms.transform", "Randomizable")) is not None:
        base.R.seed([seed, base.R.randint(2**31)])


def transforms_in(holders: Iterable[object]) -> list[tuple[object, int]]:
    """The transforms that can be seeded, each with a number that follows from its state.

    Two that are in step, as for an image and its mask, have the same number, and so stay in step.
    Two that take turns at one generator have not.
    """
    turns: Counter[tuple[int, ...]] = Counter()
    found = []
    for transform in _seedable(holders):
        generators = own_generators(transform)
        identity = tuple(map(id, generators))
        turns[identity] += 1
        digest = hashlib.sha256(b"".join(map(state_of, generators))).digest()
        found.append((transform, mix(int.from_bytes(digest), turns[identity])))
    return found


def _seedable(holders: Iterable[object]) -> Iterator[object]:
    seen: set[int] = set()
    for holder in holders:
        if id(holder) not in seen:
            held = reachable(holder, "", _seeds_what_it_holds, seen)
            yield from (value for _, value in held if can_be_seeded(value))


def _seeds_what_it_holds(value: object) -> bool:
    return can_be_seeded(value) and not isinstance(value, Dataset)


def seed_for_worker(holders: Iterable[object], epoch: int = 0) -> None:
    """Give transforms this worker's own seeds.

    Outside a worker process, transforms are left alone.
    """
    info = get_worker_info()
    if info is None or not in_worker_process() or SEEDED_FOR_EACH_READ.get():
        return
    for transform, number in transforms_in(holders):
        seed_transform(transform, mix(number, info.seed, epoch) % 2**32)
    if not isinstance(info.dataset, IterableDataset):  # whose copies may have to shuffle alike
        seed_shared_generator(mix(info.seed, epoch) % 2**32)


def seed_alike(holders: Iterable[object], seed: int) -> None:
    """Seed the transforms inside a stream, so that its copies yield the same items."""
    numbers: dict[int, int] = {}
    for transform, state in transforms_in(holders):
        seed_transform(transform, mix(seed, numbers.setdefault(state, len(numbers))) % 2**32)
