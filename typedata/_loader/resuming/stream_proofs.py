"""What a pass over a stream holds each window against, before it yields any of its batches.

Copies that we deal from must yield the same items, and so must a replay. The parts of a stream that
splits itself must not.
"""

from typedata._datasets.streams.checksums import copies_differ, parts_are_copies
from typedata._loader.passes.stream_cursor import Opening
from typedata._loader.passes.stream_reader import Request, Window
from typedata._loader.resuming import checkpoints
from typedata._loader.resuming.peers import Peers
from typedata._loader.resuming.progress import PartPosition
from typedata._schema.errors import TypedataError


class StreamProofs:
    """Verifies each window of one pass against the checkpoint, other workers and other ranks."""

    def __init__(
        self, name: str, epoch: int, opening: Opening, copies: Peers | None, siblings: Peers | None
    ) -> None:
        """`copies` are the ranks that read the same items, and `siblings` those that do not."""
        self._name, self._epoch, self._strict = name, epoch, opening.strict
        self._size, self._ranks = opening.window_size, opening.share.count
        self._copies, self._siblings = copies, siblings
        self._parts_by_first_items: dict[int, int] = {}
        self._ends: dict[int, tuple[int, int]] = {}

    def check_replay(self, place: PartPosition, window: Window, format_2: int | None) -> None:
        """Raise if a reading's first window differs from what was read before.

        `format_2` is the checksum of an older checkpoint.
        """
        assert window.opened is not None
        rows = -(-(window.after.items - window.before[0]) // self._ranks)
        if place.taken.bit_length() > rows:
            raise self.ends_early()
        pairs = [(place.checksum, window.before[1]), (format_2, window.opened.format_2_checksum)]
        if place.own.state is None:  # from a stream's own state, augmentation need not repeat
            pairs.append((place.window_checksum, window.after.checksum))
        if self._strict and any(None not in pair and pair[0] != pair[1] for pair in pairs):
            raise checkpoints.state_mismatch(
                self._epoch,
                f"{self._name} was replayed to resume it, and the replay differs from what was "
                "read before",
                "Give it the same data, in an order that follows from the epoch or, with "
                "reproducible=True, from the global generators",
                f"If only its augmentation differs, nothing is lost. {checkpoints.NOT_STRICT_HINT}",
            )

    def ends_early(self) -> TypedataError:
        cause = f"{self._name} now ends before the batch that was yielded last"
        return checkpoints.state_mismatch(self._epoch, cause, "Give it the same data")

    def check_copy(self, place: PartPosition, window: Window) -> None:
        """Raise if the worker of a later window has read other items before it than we expect."""
        if window.before != (place.window * self._size, place.checksum):
            raise copies_differ(self._name, "workers")

    def check_past_the_end(self, part: int, window: Window) -> None:
        """Raise unless another worker's copy has ended where the first did."""
        if self._ends.get(part, window.after[:2]) != window.after[:2]:
            raise copies_differ(self._name, "workers")

    def check_others(self, request: Request, window: Window) -> None:
        """Hold a window against other parts and other ranks."""
        part, number, after = request.part, request.window, window.after
        if after.ended:
            self._ends[part] = after.items, after.checksum
        if window.first_items is not None:
            if self._parts_by_first_items.setdefault(window.first_items, part) != part:
                raise parts_are_copies(self._name, "workers")
            # Some ranks may share a part, as under tensor parallelism, but not all.
            if self._siblings and self._siblings.all_report(f"{part}/{window.first_items}"):
                raise parts_are_copies(self._name, "ranks")
        if self._copies and (after.ended or number.bit_count() <= 1):
            subject = f"{part}/{self._size}/{'end' if after.ended else number}"
            if not self._copies.agree(subject, [after.items, after.checksum]):
                raise copies_differ(self._name, "ranks")
