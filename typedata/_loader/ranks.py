"""`torch.distributed`: who we are, who gets which batch, and staying in step."""

import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist

from typedata._errors import TypedataError, portable
from typedata._integrations.torch_distributed import first_offer
from typedata._sources.source import Key

T = TypeVar("T")

_side_groups: "weakref.WeakKeyDictionary[Any, Any]" = weakref.WeakKeyDictionary()
_subjects_seen: Counter[str] = Counter()


class Share(NamedTuple):
    """One of several ranks or workers."""

    number: int
    count: int  # type: ignore[assignment]  # hides tuple.count


ALONE = Share(0, 1)


def place() -> Share:
    """This process's rank, and the number of ranks."""
    if dist.is_available() and dist.is_initialized():
        return Share(dist.get_rank(), dist.get_world_size())
    return ALONE


def require_agreement(subject: str, value: int, message: str) -> None:
    """Ranks that plan from different inputs each take a share of another plan, and lose samples."""
    if place().count == 1:
        return
    _subjects_seen[subject] += 1
    # Through the store, not a collective: a rank that peeks at a batch alone must not hang.
    if first_offer(f"typedata/{subject}/{_subjects_seen[subject]}", str(value)) != str(value):
        raise TypedataError(message)


def on_each(share: Share, work: Callable[[], T]) -> list[T]:
    """Every rank's result, on every rank. If one fails, all do, and none is left waiting."""
    if share.count == 1:
        return [work()]
    group = _side_group()
    outcomes: list[Any] = [None] * share.count
    try:
        result = work()
    except Exception as error:
        dist.all_gather_object(outcomes, (None, portable(error)), group)
        raise
    dist.all_gather_object(outcomes, (result, None), group)
    for rank, (_, failure) in enumerate(outcomes):
        if failure is not None:
            failure.add_note(f"This was raised on rank {rank}.")
            raise failure
    return [result for result, _ in outcomes]


def on_first(share: Share, work: Callable[[], T]) -> T:
    """The result of rank 0, which alone does the work."""
    results: list[Any] = on_each(share, work if share.number == 0 else lambda: None)
    return results[0]


def _side_group() -> Any:
    """A group of our own keeps our messages out of the order of the gradients'."""
    if dist.group.WORLD not in _side_groups:
        _side_groups[dist.group.WORLD] = dist.new_group(backend="gloo")
    return _side_groups[dist.group.WORLD]


def deal(
    batches: Iterator[Sequence[Key]], share: Share, *, even: bool, may_split: bool
) -> Iterator[Sequence[Key]]:
    """This rank's share of a plan for all ranks. Sharding before batching gives unequal steps."""
    rank, world = share
    first_step: list[Sequence[Key]] = []
    while step := list(islice(batches, world)):
        first_step = first_step or list(step)
        if even and len(step) < world:
            repeats = first_step
            if may_split:
                _split_largest(step, world)
                repeats = [[key] for batch in first_step for key in batch]
            step += islice(cycle(repeats), world - len(step))
        if rank < len(step):
            yield step[rank]


def _split_largest(step: list[Sequence[Key]], count: int) -> None:
    """Halve batches, in place, until there are `count` or each holds one sample."""
    while len(step) < count:
        largest = max(step, key=len)
        if len(largest) < 2:
            return
        at, half = step.index(largest), len(largest) // 2
        step[at : at + 1] = largest[:half], largest[half:]


def in_step(batch: Any, has_batch: bool) -> tuple[Any, bool]:
    """One step of all ranks. A rank without a batch borrows one, until no rank has any."""
    group = _side_group()
    rank, world = place()
    having = torch.zeros(world, dtype=torch.int32, device="cpu")
    having[rank] = has_batch
    dist.all_reduce(having, group=group)
    if having.any() and not having.all():
        lender = int(having.argmax())
        parcel = [batch]
        dist.broadcast_object_list(parcel, lender, group=group, device=torch.device("cpu"))
        if not has_batch:
            batch = parcel[0]
    return batch, bool(having.any())
