"""How a loader compares notes with the same loader on the other ranks.

Ranks that deal from different orders, or from different data, each take a share of another epoch,
and lose samples. They compare through the process group's store and not by a collective, since a
rank that peeks at a batch alone must not hang. So of two that differ, the later one refuses.
"""

import json
import zlib
from collections import Counter
from itertools import islice
from typing import Any, NamedTuple

import torch.distributed as dist

from typedata._datasets.identity import Identity, differences
from typedata._loader.resuming import checkpoints
from typedata._loader.resuming.progress import Settings
from typedata._schema.call_stack import user_frames
from typedata._schema.errors import TypedataError
from typedata._schema.text import first_few
from typedata._workers.ranks import Group, all_offered, first_offer

CALLERS = 4
"""How many of the calls that made a loader go into its name."""
_SAME_DATASET = (
    "Give each the whole dataset in the same order: sort its files, and seed a random split. If "
    "each rank has a part of its own, leave out distributed= and the DistributedSampler."
)
_FIXES = {
    "dataset_length": _SAME_DATASET,
    "lengths": "They found different lengths: pass all of them the same lengths=.",
    "seed": "All ranks share one order, so give them one seed.",
}

_loaders_made: Counter[int] = Counter()


def name_on_all_ranks(kind: str) -> str:
    """A name for a new loader, which is the same on each rank that runs this program.

    Nothing else says which loaders belong together: their datasets may be what differs. A count of
    all loaders would not do, since one rank may make one more. So we count by the calling lines.
    """
    lines = [(frame.f_code.co_name, frame.f_lineno) for frame in islice(user_frames(), CALLERS)]
    where = zlib.crc32(repr([kind, lines]).encode())
    _loaders_made[where] += 1
    return f"{where}.{_loaders_made[where]}"


class Peers(NamedTuple):
    """The same loader, or the same pass of it, on all ranks of a group."""

    name: str
    ranks: list[int]

    @classmethod
    def of(cls, name: str, group: Group) -> "Peers":
        ranks = dist.get_process_group_ranks(group or dist.group.WORLD)
        return cls(f"typedata/{zlib.crc32(repr(ranks).encode())}/{name}", ranks)

    def earliest(self, subject: str, value: object) -> Any:
        """What the earliest rank said of a subject, which has passed through JSON."""
        return json.loads(first_offer(f"{self.name}/{subject}", json.dumps(value)))

    def agree(self, subject: str, value: int | list[int]) -> bool:
        return self.earliest(subject, value) == value

    def all_report(self, subject: str) -> bool:
        """Report something. Returns whether all other ranks have reported the same before."""
        first_offer(f"{self.name}/{subject}/{dist.get_rank()}", "reported")
        return all_offered(f"{self.name}/{subject}/{rank}" for rank in self.ranks)


def require_same_plan(peers: Peers, settings: Settings) -> None:
    theirs = peers.earliest("plan", settings)
    found = checkpoints.differences(theirs, settings, "{0} is {2} here and {1} on another rank")
    if not found:
        return
    first = next((name for name in _FIXES if theirs.get(name) != settings.get(name)), "")
    raise TypedataError(
        "The ranks would each take a share of another epoch, and lose samples: "
        f"{'; '.join(found)}. {_FIXES.get(first, 'Give all their loaders the same arguments.')}"
    )


def require_same_data(peers: Peers, identity: Identity) -> None:
    if names := differences(peers.earliest("data", identity), identity):
        raise TypedataError(
            "The ranks would each take a share of another dataset, and lose samples: they differ "
            f"in {first_few(names)}. {_SAME_DATASET}"
        )


def require_same_epoch(peers: Peers, finished_passes: int, epoch: int) -> None:
    if (theirs := peers.earliest(f"epoch of pass {finished_passes}", epoch)) != epoch:
        raise TypedataError(
            f"This rank has read epoch {epoch} while another read epoch {theirs}, so samples were "
            "repeated and lost. Each `for` loop and each peek is an epoch, and a checkpoint must "
            "be loaded on every rank. If one rank peeks, call set_epoch before each epoch."
        )
