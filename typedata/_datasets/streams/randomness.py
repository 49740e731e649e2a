"""Private copies of the global generators, for a stream that we deal out.

Each worker and each rank runs a copy of the stream and keeps its share, so all copies must draw
alike. Transforms must not: they get the worker's own generators back.
"""

from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import Any

from typedata._datasets.sources.stream import Transform
from typedata._workers.seeds import PrivateRandomness, generators_of

WATCHED_ITEMS = 64
"""The items after which only the generators that the stream has drawn from are swapped.

Swapping a generator costs as much as reading several items.
"""


class StreamRandomness:
    """A context in which the global generators are the stream's."""

    def __init__(self, seeds: Sequence[int | None], *, has_copies: bool) -> None:
        """There is a seed for each global generator. `None` leaves that one alone."""
        self._generators = list(compress(generators_of(None), [seed is not None for seed in seeds]))
        self._has_copies = has_copies
        self._held = PrivateRandomness(self._generators, [s for s in seeds if s is not None])
        self._given_back: PrivateRandomness | None = self._held
        """The generators that a transform gets back."""
        self._programs_states = self._states()
        with self._held:
            self._first_states = self._states()
        self._is_watching = self.is_needed = True

    def __enter__(self) -> None:
        self._held.__enter__()

    def __exit__(self, *error: object) -> None:
        self._held.__exit__()

    def keep_permanently(self) -> None:
        """Leave the stream's generators in place, in a worker process where nothing else draws."""
        self._held.__enter__()
        self._keep([], [])

    def with_worker_generators(self, transform: Transform) -> Transform:
        """`transform`, made to draw from the worker's own generators when called inside `with`."""
        if self._given_back is None:
            return transform
        return partial(self._given_back.run, transform)

    def settle(self, items: int, *, ended: bool) -> None:
        """Stop swapping the generators that the stream has not drawn from, once that is known.

        Call this outside `with`, with the number of items read so far.
        """
        if not self._is_watching or (items < WATCHED_ITEMS and not ended):
            return
        with self._held:
            shared = drawn = self._moved_since(self._first_states)
        if not self._has_copies:  # a late draw of the transform's can then spoil only a replay
            shared = [each for each in self._moved_since(self._programs_states) if each in drawn]
        for number in drawn:  # our seeds may have come from these, and the next loader needs others
            self._generators[number].advance()
        self._keep(drawn, shared)

    def _keep(self, held: list[int], given_back: list[int]) -> None:
        self._held = self._held.only(held)
        self._given_back = self._held.only(given_back) if given_back else None
        self._is_watching, self.is_needed = False, bool(held)

    def _states(self) -> list[Any]:
        return [generator.state_bytes() for generator in self._generators]

    def _moved_since(self, states: list[Any]) -> list[int]:
        return [number for number, state in enumerate(self._states()) if state != states[number]]
