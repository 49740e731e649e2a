"""One copy of a stream that has a `state_dict`, kept from drifting.

Some streams go on from where they stand whenever they are iterated. Workers read ahead, so after a
`break` each of their copies stands somewhere else, and none where the consumer stopped. Others
start from the last state that they were given, in every later epoch too.
"""

import copy
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

from typedata._datasets.protocols import Stateful, TypedStream
from typedata._loader.resuming.progress import PassStart, ReachedBy
from typedata._workers.fingerprints import WholeFingerprints
from typedata._workers.seeds import seeded

EnterEpoch = Callable[[int], None]
_EMPTY = -1
"""What stands in place of a state's checksum, for an iteration that gave no item."""


class StreamCopy:
    """Tracks where this process's copy of a stream stands, and puts it back where a pass begins."""

    def __init__(self, stream: TypedStream, stateful: Stateful) -> None:
        self._stream, self._stateful = stream, stateful
        self._first_state = self.state_if_any()
        self._reached_by: ReachedBy | None = None
        self._was_loaded = self.was_just_loaded = False
        self._begun_after_load: int | None = None
        self._keeps_position: dict[bool, bool] = {}
        """The answers of `keeps_position`, by whether the epoch changes.

        `set_epoch` may be what rewinds the stream.
        """

    @property
    def can_rewind(self) -> bool:
        return self._first_state is not None

    @property
    def is_midway(self) -> bool:
        return self._reached_by is not None and not self._reached_by.ended

    def state(self) -> object:
        return copy.deepcopy(self._stateful.state_dict())

    def state_if_any(self) -> object:
        with suppress(Exception):  # it may have no position unless it is being iterated
            return self.state()
        return None

    def load(self, state: object) -> None:
        self._stateful.load_state_dict(copy.deepcopy(state))
        self._was_loaded = self.was_just_loaded = True

    def rewind(self) -> None:
        self._stateful.load_state_dict(copy.deepcopy(self._first_state))
        self._was_loaded = self.was_just_loaded = False
        self._begun_after_load = None

    def moved(self, reading: int, items: int = -1, *, ended: bool = False) -> None:
        self._reached_by = ReachedBy(reading, items, ended)

    def return_to(self, start: PassStart, enter: EnterEpoch, epoch: int) -> bool:
        """Be as if nothing beyond `start` had been read. Returns False if it starts over anyway."""
        if not self.can_rewind or self._was_rewound(start):
            return False
        target = self._first_state if start.state is None else start.state
        has_not_moved = self._stands_at(start.reached_by)
        # A loaded state may be in force without showing in `state_dict`.
        is_there = has_not_moved or (not self._was_loaded and _same(self.state_if_any(), target))
        if is_there and not start.taken:
            return True
        keeps_position = self.keeps_position(enter, start.epoch, epoch)
        if keeps_position and start.state is not None:
            self.load(start.state)
        elif keeps_position or self._was_loaded:  # some start from a loaded state for ever
            self.rewind()
        return keeps_position

    def _stands_at(self, place: ReachedBy | None) -> bool:
        """Whether the stream is still at `place`.

        After a whole pass it stays as it is, even if that pass was another loader's.
        """
        own = self._reached_by
        if own is None or place is None:
            return False
        return own == place or (own.ended and place.ended)

    def _was_rewound(self, start: PassStart) -> bool:
        """Whether the user has rewound the stream since a pass was left unfinished."""
        follows_break = start.after_break and start.reached_by is not None
        return follows_break and self.is_midway and _same(self.state_if_any(), self._first_state)

    def keeps_position(self, enter: EnterEpoch, before: int, after: int) -> bool:
        """Whether the stream goes on from where it stood when it is iterated again.

        It does if an item in each of two epochs gets it as far as two items in the second.
        """
        changes = before != after
        if changes not in self._keeps_position:
            one_each = self._state_after(enter, [(before, 1), (after, 1)])
            both = self._state_after(enter, [(before, 0), (after, 2)])
            self._keeps_position[changes] = _same(one_each, both)
            self.rewind()
        return self._keeps_position[changes]

    def _state_after(self, enter: EnterEpoch, counts: list[tuple[int, int]]) -> object:
        with seeded(0):  # so that the pass draws the same, whether or not this was asked
            self.rewind()
            for epoch, count in counts:
                enter(epoch)
                deque(islice(self._stream._raw_items(0), count), maxlen=0)
            return self.state_if_any()

    @property
    def may_be_stuck(self) -> bool:
        return self._begun_after_load is not None

    def is_stuck(self, has_item: bool) -> bool:
        """Whether this iteration began at a state that was loaded for the one before it.

        Call it when an iteration has been asked for its first item.
        """
        begun = WholeFingerprints().of(self.state_if_any()) if has_item else _EMPTY
        earlier, self._begun_after_load = self._begun_after_load, None
        if self.was_just_loaded and self.can_rewind:
            self._begun_after_load, earlier = begun, None
        self.was_just_loaded = False
        return begun == earlier


def _same(state: object, other: object) -> bool:
    fingerprints = WholeFingerprints()
    return fingerprints.of(state) == fingerprints.of(other)


def stands_midway(stream: TypedStream) -> bool:
    """Whether a pass in this process has left the stream unfinished."""
    own_copy = vars(stream).get("_typedata_copy")
    return own_copy is not None and own_copy.is_midway


def copy_of(stream: TypedStream) -> StreamCopy | None:
    """The record of where a stream stands, or `None` if it has no state.

    The record lives on the stream, which outlasts any pass and any loader.
    """
    stateful = stream._stateful()
    if stateful is None:
        return None
    if "_typedata_copy" not in vars(stream):
        vars(stream)["_typedata_copy"] = StreamCopy(stream, stateful)
    return vars(stream)["_typedata_copy"]
