"""Checksums of a stream's items, which show whether two readings of it yield the same."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from typedata._schema.errors import TypedataError
from typedata._workers.fingerprints import PortableFingerprints, WholeFingerprints, combined

ALWAYS_COUNTED = 256
"""How many of a pass's first items all count in its checksum.

Of the rest one in several does, which shows any shift.
"""
SHORTEST_STRIDE, LONGEST_STRIDE = 8, 64
FIRST_ITEMS = 32
"""How many equal first items show that two parts of a stream are copies."""


class RunningChecksum:
    """A checksum of the items that have passed. Stored checkpoints rely on which of them count."""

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
        yield map(self._add, islice(items, max(ALWAYS_COUNTED - position, 0)))
        gap = -(max(position, ALWAYS_COUNTED) + 1) % self._stride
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
        """The checksum, or `None` if equal items would prove nothing.

        That is so if all are one value, or some are opaque.
        """
        if len(set(self._checksums)) < 2 or not self._fingerprints.saw_all:
            return None
        return WholeFingerprints().of(self._checksums)


def copies_differ(name: str, among: str) -> TypedataError:
    return TypedataError(
        f"{name} is dealt out among {among}, and its copies do not yield the same items, so "
        "samples would be lost and repeated. Sort its files, shuffle by the epoch that set_epoch "
        "gives it, and move augmentation to typed(stream, schema, transform). If it takes its own "
        f"part, say splits_{among}=True."
    )


def parts_are_copies(name: str, among: str) -> TypedataError:
    return TypedataError(
        f"{name} has splits_{among}=True, but it begins with the same items on several {among}, so "
        f"each would come several times. Say splits_{among}=False, or have it take its own part."
    )
