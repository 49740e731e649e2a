"""Seeds for transforms with generators of their own, whose copies would all draw alike."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextvars import ContextVar

from torch.utils.data import Dataset, IterableDataset, get_worker_info

from typedata._integrations.random_transforms import (
    can_be_seeded,
    own_generators,
    seed_shared_generator,
    seed_transform,
)
from typedata._loader.seeds import mix
from typedata._memory.shared import in_worker_process
from typedata._sources.held import reachable, state_of

SEEDED_FOR_EACH_READ = ContextVar("seeded_for_each_read", default=False)
"""True in a worker of a `reproducible` loader, whose seeds no others may replace."""


def transforms_in(holders: Iterable[object]) -> list[tuple[object, int]]:
    """Each with a number that follows from its state.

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
    """Outside a worker process, transforms are left alone."""
    info = get_worker_info()
    if info is None or not in_worker_process() or SEEDED_FOR_EACH_READ.get():
        return
    for transform, number in transforms_in(holders):
        seed_transform(transform, mix(number, info.seed, epoch) % 2**32)
    if not isinstance(info.dataset, IterableDataset):  # whose copies may have to shuffle alike
        seed_shared_generator(mix(info.seed, epoch) % 2**32)


def seed_alike(holders: Iterable[object], seed: int) -> None:
    """For the transforms inside a stream whose copies must yield the same items."""
    numbers: dict[int, int] = {}
    for transform, state in transforms_in(holders):
        seed_transform(transform, mix(seed, numbers.setdefault(state, len(numbers))) % 2**32)
