"""How far a pass has come. It is all that a checkpoint holds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from typedata._datasets.identity import Identity
from typedata._loader.passes.error_policy import ErrorLog
from typedata._workers.seeds import Seeds

Settings = dict[str, object]
"""What must be the same for a position to mean the same batches, such as the batch size."""


class OwnState(NamedTuple):
    """What a stream's own `state_dict` gave after so many items of a pass."""

    state: object = None
    items: int = 0


class PartPosition(NamedTuple):
    """A place in one part of a stream. There is one part, unless workers split the stream."""

    window: int = 0
    """The next window to be read.

    A window is the items of one batch, or of several to bucket in.
    """
    own: OwnState = OwnState()
    """The last state that the stream gave before that window."""
    earlier: OwnState = OwnState()
    """The state before `own`, from which it shows whether the stream still reaches that far."""
    ended: bool = False
    checksum: int | None = 0
    """The checksum of the items before that window. `None` if unknown."""
    reading: int = -1
    """Which reading of the stream reached this place. It has no meaning in another process."""
    taken: int = 0
    """A bit for each of this rank's items of that window that has been yielded."""
    window_checksum: int | None = None
    """`checksum` as it is after that window, if the window was begun."""


class StreamPosition(NamedTuple):
    """One rank's place in a stream: a position in each of its parts."""

    rank: int
    parts: tuple[PartPosition, ...]
    format_2_batches: int | None = None
    """For a place from an older checkpoint, the batches already yielded of the next window."""


class ReachedBy(NamedTuple):
    """How a copy of a stream came to where it stands. It has no meaning in another run."""

    reading: int
    items: int
    ended: bool


class PassStart(NamedTuple):
    """Where a pass over one part begins, should the stream keep its position between passes."""

    state: object = None
    """The stream's own state. `None` stands for the one that it had at first."""
    epoch: int = 0
    """The epoch that this state is of."""
    taken: int = 0
    """A bit for each of this rank's items after that state which the pass before has yielded."""
    after_break: bool = False
    """Whether the pass before was left unfinished."""
    reached_by: ReachedBy | None = None


class Stage(NamedTuple):
    """A part of an epoch that was taken with other sizes than the rest."""

    position: int
    """The steps that were taken in it."""
    world_size: int
    batch_size: int | None
    max_tokens: int | None
    batches: int | None
    """The batches that a whole epoch has with these sizes, on all ranks."""


@dataclass(eq=False)
class Progress:
    """One pass's own record. Several passes of one loader may be under way at a time."""

    epoch: int = 0
    position: int = 0
    """The batches consumed since the last of `stages`, not those prefetched."""
    stages: tuple[Stage, ...] = ()
    keys_checksum: int | None = None
    """The checksum of the keys in the consumed batches, on all ranks. `None` if unknown."""
    stream: StreamPosition | None = None
    previous: tuple[int, int | None, StreamPosition | None] | None = None
    """`position`, `keys_checksum` and `stream` as they were one batch earlier."""
    starts: tuple[PassStart | None, ...] = ()
    """Where the pass began, for each part of a stream that has a state of its own."""
    ends: tuple[PartPosition, ...] = ()
    """Where each part of a stream ended, which may be after its last batch."""
    window_size: tuple[int, int] | None = None
    """A window's items, and this rank's of these, if the stream's copies outlast the pass."""
    seeds: Seeds | None = None
    settings: Callable[[], Settings] | None = None
    data: Identity | None = None
    """What identifies the dataset. It is found when a checkpoint first needs it."""
    rank: int | None = None
    """The rank that saved the checkpoint, if that is known."""
    name: str = ""
    """What other ranks call this pass too."""
    worker_seed: int = 0
    was_chosen: bool = False
    """Whether `set_epoch` or a checkpoint chose the epoch, which is otherwise the next one."""
    restored: bool = False
    """Whether the pass comes from a checkpoint."""
    strict: bool = True
    """Whether the pass is refused if the data turn out not to be what was read before."""
    deals_whole_batches: bool = False
    """Whether ranks get whole batches of an unshuffled epoch.

    Format 1 dealt them so, and an epoch that is resumed from it ends that way.
    """
    seeds_stream: bool = True
    """Whether a stream draws from the pass's seeds.

    Before format 3 it drew from its worker's generators, and an epoch that is resumed from such a
    checkpoint ends that way.
    """
    finished: bool = False
    log: ErrorLog = field(default_factory=ErrorLog)

    @property
    def has_begun(self) -> bool:
        """Whether any batch of the epoch has been consumed."""
        return bool(self.position or self.stages)

    def step_back(self) -> None:
        """Take back the last batch, which the consumer has fetched and will never use."""
        if self.previous is not None and not self.finished:
            self.position, self.keys_checksum, self.stream = self.previous
            self.previous = None
