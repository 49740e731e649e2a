"""`torch.distributed`: who we are, who gets which batch, and staying in step."""

import pickle
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from enum import IntEnum
from itertools import cycle, islice
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist

from typedata._schema.errors import TypedataError, portable

T = TypeVar("T")
Group = dist.ProcessGroup | None
"""A process group. `None` is the group of all ranks."""

_side_groups: "weakref.WeakKeyDictionary[Any, Any]" = weakref.WeakKeyDictionary()


class Share(NamedTuple):
    """A place among several ranks or workers: its number, and how many there are."""

    number: int
    count: int  # type: ignore[assignment]  # hides tuple.count


ALONE = Share(0, 1)


def place(group: Group = None) -> Share:
    """This process's rank, and the number of ranks."""
    if dist.is_available() and dist.is_initialized():
        return Share(dist.get_rank(group), dist.get_world_size(group))
    return ALONE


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


def _side_group(group: Group = None) -> Any:
    """Our own gloo group, which keeps our messages out of the order of the gradients'."""
    group = group or dist.group.WORLD
    if group not in _side_groups:
        _side_groups[group] = gloo_group_like(group)
    return _side_groups[group]


def deal(
    batches: Iterator[Sequence[Any]], share: Share, *, even: bool, may_split: bool
) -> Iterator[Sequence[Any]]:
    """This rank's share of a plan for all ranks. Sharding before batching gives unequal steps."""
    rank, world = share
    first_step: list[Sequence[Any]] = []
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


def _split_largest(step: list[Sequence[Any]], count: int) -> None:
    """Halve batches, in place, until there are `count` or each holds one sample."""
    while len(step) < count:
        largest = max(step, key=len)
        if len(largest) < 2:
            return
        at, half = step.index(largest), len(largest) // 2
        step[at : at + 1] = largest[:half], largest[half:]


class Step(IntEnum):
    """What a rank has at a step: no more batches, a batch, or a failure."""

    ENDED = 0
    BATCH = 1
    FAILED = 2


def in_step(batch: Any, step: Step, group: Group) -> tuple[Any, bool]:
    """Take one step on all ranks, and return the batch and whether the pass goes on.

    A rank without a batch borrows one, until no rank has any.
    """
    side, (rank, world) = _side_group(group), place(group)
    by_rank = torch.zeros(world, dtype=torch.int32, device="cpu")
    by_rank[rank] = step
    side.allreduce([by_rank]).wait()
    steps = by_rank.tolist()
    if Step.FAILED in steps:
        if step is Step.FAILED:
            return None, False
        raise TypedataError(
            f"This pass cannot go on, since it has failed on rank {steps.index(Step.FAILED)}. "
            "That rank's error has the cause."
        )
    if Step.BATCH in steps and Step.ENDED in steps:
        lent = _broadcast(batch, steps.index(Step.BATCH), side)
        if step is Step.ENDED:
            batch = lent
    return batch, Step.BATCH in steps


def _broadcast(value: object, sender: int, side: Any) -> Any:
    content = bytearray(pickle.dumps(value) if side.rank() == sender else b"")
    size = torch.tensor([len(content)], device="cpu")
    side.broadcast(size, sender).wait()
    content = content or bytearray(int(size))
    side.broadcast(torch.frombuffer(content, dtype=torch.uint8), sender).wait()
    return pickle.loads(content)


def first_offer(key: str, value: str) -> str:
    """Offer `value` for `key`, and return what the earliest rank offered. It waits for no rank."""
    return _store().compare_set(key, "", value).decode()


def all_offered(keys: Iterable[str]) -> bool:
    """Whether some rank has made an offer for each key by now."""
    return _store().check(list(keys))


def _store() -> Any:
    return dist.distributed_c10d._get_default_store()


def timeout_of(group: Any) -> timedelta:
    backends = map(group._get_backend, group._device_types)
    timeouts = [each.options._timeout for each in backends if hasattr(each, "options")]
    return max(timeouts, default=dist.default_pg_timeout)


def gloo_group_like(group: Any) -> Any:
    """A new gloo group with the ranks and the timeout of `group`. Only those ranks call this."""
    timeout = timeout_of(group)
    if group is dist.group.WORLD:
        return dist.new_group(backend="gloo", timeout=timeout)
    # `new_group` would need every rank, or else that all members have made as many groups.
    store = dist.PrefixStore(f"typedata/{group.group_name}", _store())  # type: ignore[attr-defined]
    return dist.ProcessGroupGloo(store, group.rank(), group.size(), timeout)
