"""One copy of a stream that has a `state_dict`, kept from drifting.

Some streams go on from where they stand whenever they are iterated. Workers read ahead, so after a
`break` each of their copies stands somewhere else, and none where the consumer stopped.
"""

import copy
from collections import deque
from contextlib import suppress
from itertools import islice

from typedata._loader.fingerprints import fingerprint
from typedata._loader.progress import PartPosition
from typedata._loader.protocols import Stateful, TypedStream

STATE_DEPTH = 16


class StreamCopy:
    def __init__(self, stream: TypedStream, stateful: Stateful) -> None:
        self._stream, self._stateful = stream, stateful
        self._first_state: object = None
        with suppress(Exception):  # it may have no position until it is iterated
            self._first_state = self.state()
        self._at: tuple[int, int, bool] | None = None
        self._was_loaded = False
        self._keeps_position: bool | None = None

    def state(self) -> object:
        return copy.deepcopy(self._stateful.state_dict())

    def load(self, state: object) -> None:
        self._stateful.load_state_dict(copy.deepcopy(state))
        self._was_loaded = True

    def moved(self, reading: int, consumed: int = -1, ended: bool = False) -> None:
        self._at = reading, consumed, ended

    def return_to(self, left_off: PartPosition) -> None:
        """Before a new iteration: be as if nothing beyond `left_off` had been read."""
        if self._first_state is None:
            return
        if self._at in (None, (left_off.reading, left_off.consumed, left_off.ended)):
            return
        if self._keeps_position is None:
            self._keeps_position = self._finds_its_position_kept()
        if self._keeps_position and left_off.state is not None:
            self.load(left_off.state)
        elif self._keeps_position or self._was_loaded:  # some start from a loaded state for ever
            self.load(self._first_state)
            self._was_loaded = False

    def _finds_its_position_kept(self) -> bool:
        """Whether two iterations of one item get as far as one iteration of two."""
        return self._state_after([1, 1]) == self._state_after([2])

    def _state_after(self, counts: list[int]) -> int:
        self.load(self._first_state)
        for count in counts:
            deque(islice(self._stream._raw_items(0), count), maxlen=0)
        return fingerprint(self.state(), STATE_DEPTH)


def copy_of(stream: TypedStream) -> StreamCopy | None:
    """The record lives on the stream, which outlasts any pass and any loader."""
    stateful = stream._stateful()
    if stateful is None:
        return None
    if "_typedata_copy" not in vars(stream):
        vars(stream)["_typedata_copy"] = StreamCopy(stream, stateful)
    return vars(stream)["_typedata_copy"]
