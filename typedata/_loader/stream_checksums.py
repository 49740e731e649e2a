"""Checksums of a stream's items, which show whether two readings of it yield the same."""

from collections.abc import Iterable, Iterator
from itertools import chain, count, islice

from typedata._loader.fingerprints import (
    PortableFingerprints,
    WholeFingerprints,
    combined,
    fingerprint,
)

ALL_UP_TO = 256
"""Each of a pass's first items counts. Of the rest one in several does, which shows any shift."""
SHORTEST_STRIDE, LONGEST_STRIDE = 8, 64
FIRST_ITEMS = 32
"""Two parts of a stream that begin with so many equal items are taken for copies."""


class RunningChecksum:
    """Of the items that have passed. Stored checkpoints rely on which of them count."""

    def __init__(self, value: int, window: int, *, has_state: bool) -> None:
        """Where it is cheap, the last item of each window of `window` items counts."""
        self.value = value
        self._stride = min(window * -(-SHORTEST_STRIDE // window), LONGEST_STRIDE)
        # A stream that resumes from its own state does not yield its first item again.
        self._fingerprints = PortableFingerprints(relative=not has_state)

    def passing(self, items: Iterator[object], position: int) -> Iterator[object]:
        """`items`, whose first is at `position`. No Python runs for those that do not count."""
        return chain.from_iterable(self._runs(items, position))

    def _runs(self, items: Iterator[object], position: int) -> Iterator[Iterable[object]]:
        yield map(self._add, islice(items, max(ALL_UP_TO - position, 0)))
        gap = -(max(position, ALL_UP_TO) + 1) % self._stride
        while True:
            yield islice(items, gap)
            counted = tuple(map(self._add, islice(items, 1)))
            if not counted:
                return
            yield counted
            gap = self._stride - 1

    def _add(self, item: object) -> object:
        self.value = combined(self.value, self._fingerprints.of(item))
        return item


class FirstItems:
    """A checksum of all that a stream's first items hold."""

    def __init__(self) -> None:
        self._fingerprints = WholeFingerprints()
        self._checksums: list[int] = []

    def passing(self, items: Iterator[object]) -> Iterator[object]:
        return chain(map(self._add, islice(items, FIRST_ITEMS)), items)

    def _add(self, item: object) -> object:
        self._checksums.append(self._fingerprints.of(item))
        return item

    @property
    def is_complete(self) -> bool:
        return len(self._checksums) == FIRST_ITEMS

    def checksum(self) -> int | None:
        """`None` if equal items would prove nothing: all are one value, or some are opaque."""
        if len(set(self._checksums)) < 2 or not self._fingerprints.saw_all:
            return None
        return WholeFingerprints().of(self._checksums)


def format_2_checksum(items: Iterator[object], window: int) -> int:
    """What a checkpoint of format 2 holds for these items, which are whole windows."""
    total = 0
    for number in count():
        counts = number <= 16 or number % 16 == 0 or window >= 1024
        checksum, place = 0, -1
        for place, item in enumerate(islice(items, window)):
            if counts and place in (0, window - 1):
                checksum = combined(checksum, fingerprint(item))
        if place < 0:
            break
        total = combined(total, checksum)
    return total
