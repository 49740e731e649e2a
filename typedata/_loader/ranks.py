"""`torch.distributed`: who we are, who gets which batch, and staying in step."""

import sys
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import cycle, islice
from typing import Any

import torch
import torch.distributed as dist

from typedata._errors import TypedataError

_SIDE_GROUPS: "weakref.WeakKeyDictionary[Any, Any]" = weakref.WeakKeyDictionary()
_subjects_seen: Counter[str] = Counter()


def place() -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    if dist.is_available() and dist.is_initialized():
        return dist.get_rank(), dist.get_world_size()
    return 0, 1


def accelerate_deals() -> bool:
    """Whether accelerate runs several processes. A loader that it prepared is then dealt by it."""
    module = sys.modules.get("accelerate.state")
    return module is not None and module.PartialState._shared_state.get("num_processes", 1) > 1


def require_agreement(subject: str, value: int, message: str) -> None:
    """Ranks that plan from different inputs each take a share of another plan, and lose samples."""
    if place()[1] == 1:
        return
    _subjects_seen[subject] += 1
    key = f"typedata/{subject}/{_subjects_seen[subject]}"
    # Through the store, not a collective: a rank that peeks at a batch alone must not hang.
    first = dist.distributed_c10d._get_default_store().compare_set(key, "", str(value)).decode()
    if first != str(value):
        raise TypedataError(message)


def deal(
    batches: Iterable[list[Any]], rank: int, world: int, *, even: bool, may_split: bool
) -> Iterator[list[Any]]:
    """This rank's share of a plan for all ranks. Sharding before batching gives unequal steps."""
    batches, first = iter(batches), None
    while turn := list(islice(batches, world)):
        first = first or list(turn)
        if even and len(turn) < world:
            while may_split and len(turn) < world and len(largest := max(turn, key=len)) > 1:
                at, half = turn.index(largest), len(largest) // 2
                turn[at : at + 1] = largest[:half], largest[half:]
            repeats = [[index] for batch in first for index in batch] if may_split else first
            turn += islice(cycle(repeats), world - len(turn))
        if rank < len(turn):
            yield turn[rank]


def in_step(batch: Any, has_batch: bool) -> tuple[Any, bool]:
    """One step of all ranks. A rank without a batch borrows one, until no rank has any."""
    if dist.group.WORLD not in _SIDE_GROUPS:
        # A group of our own keeps these messages out of the order of the gradients'.
        _SIDE_GROUPS[dist.group.WORLD] = dist.new_group(backend="gloo")
    group, (rank, world) = _SIDE_GROUPS[dist.group.WORLD], place()
    having = torch.zeros(world, dtype=torch.int32, device="cpu")
    having[rank] = has_batch
    dist.all_reduce(having, group=group)
    if having.any() and not having.all():
        lender = int(having.argmax())
        parcel = [batch if rank == lender else None]
        dist.broadcast_object_list(parcel, lender, group=group, device=torch.device("cpu"))
        batch = batch if has_batch else parcel[0]
    return batch, bool(having.any())
