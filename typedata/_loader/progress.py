"""How far a pass has come. It is all that a checkpoint holds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from typedata._loader.error_policy import ErrorLog
from typedata._loader.seeds import Seeds

Settings = dict[str, object]
"""What must be the same for a position to mean the same batches, such as the batch size."""


class PartPosition(NamedTuple):
    """A place in one part of a stream. There is one part, unless workers split the stream."""

    window: int = 0
    """The next to be read. A window is the items of one batch, or of several to bucket in."""
    consumed: int = 0
    """The items before that window."""
    state: object = None
    """What the stream's own `state_dict` gave there."""
    ended: bool = False
    checksum: int | None = 0
    """Of some items of each window so far, to notice a replay that differs. `None` if unknown."""
    reading: int = -1
    """Which reading of the stream reached this place. It has no meaning in another process."""


class StreamPosition(NamedTuple):
    rank: int
    parts: tuple[PartPosition, ...]
    within: int = 0
    """The batches already yielded of the window that is next."""
    window_checksum: int | None = None
    """Of that window, if it was begun."""
    left_off: tuple[PartPosition, ...] = ()
    """Where each part would stand had no worker read ahead."""


@dataclass(eq=False)
class Progress:
    """One pass's own record. Several passes of one loader may be under way at a time."""

    epoch: int = 0
    position: int = 0
    """The batches consumed, not those prefetched."""
    stream: StreamPosition | None = None
    previous: tuple[int, StreamPosition | None] | None = None
    """`position` and `stream` as they were one batch earlier."""
    seeds: Seeds | None = None
    settings: Callable[[], Settings] | None = None
    worker_seed: int = 0
    restored: bool = False
    """Whether it comes from a checkpoint."""
    deals_whole_batches: bool = False
    """Format 1 dealt ranks whole batches of an unshuffled epoch, and such an epoch ends so."""
    finished: bool = False
    log: ErrorLog = field(default_factory=ErrorLog)
