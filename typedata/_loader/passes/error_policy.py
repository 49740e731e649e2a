"""What a pass does about bad samples, and what it counts."""

import logging
from collections.abc import Hashable
from dataclasses import dataclass

from typedata._collate.collator import Tally
from typedata._schema.adjustments import dropped_text, summed
from typedata._schema.errors import SampleError, key_text
from typedata._schema.text import counted

NAMED_IN_SUMMARY = 10


@dataclass
class Stats(Tally):
    """What `loader.stats` has counted in the current loop over the loader, on this rank.

    Attributes:
        samples: The samples that were yielded.
        batches: The batches that were yielded.
        elements: The elements of all tensors that have a ragged dim.
        padding: How many of those elements are padding.
        labels: The values other than `ignore_index`, in fields that have `min_labels` or at most
            one axis.
        skipped: The bad samples that were left out. `loader.errors` has their errors.
        replaced: The bad samples that were replaced by others.
        repaired: The samples whose boxes `repair` changed.
        truncated: The samples that were cut to `max_length`.
        unknown: The names that became a field's `unknown` class.
        wait_seconds: The time that your loop spent waiting for batches.
    """

    batches: int = 0
    skipped: int = 0
    replaced: int = 0
    wait_seconds: float = 0.0

    @property
    def padding_share(self) -> float:
        """`padding` as a share of `elements`."""
        return self.padding / (self.elements or 1)

    @property
    def dropped_boxes(self) -> int:
        """The boxes that `repair` took out."""
        return sum(each.boxes for each in self.dropped)

    def add(self, tally: Tally) -> None:
        self.batches += 1
        self.samples += tally.samples
        self.labels += tally.labels
        if tally.elements:
            self.elements += tally.elements
            self.padding += tally.padding
        if tally.truncated or tally.repaired or tally.unknown:
            self.truncated += tally.truncated
            self.repaired += tally.repaired
            self.unknown += tally.unknown
        if tally.dropped:
            self.dropped = summed(self.dropped + tally.dropped)


class ErrorLog:
    """One pass's bad samples, each listed once, and its counts."""

    def __init__(self, max_errors: int | None = None) -> None:
        self.max_errors = max_errors
        self.errors: list[SampleError] = []
        self.stats = Stats()
        self._listed: set[Hashable] = set()

    def record(self, key: object, error: SampleError) -> bool:
        """List a bad sample, and return whether it is new to the list."""
        if not isinstance(key, Hashable):  # a sampler may give a list as one key
            key = repr(key)
        if key in self._listed:
            return False
        self._listed.add(key)
        self.errors.append(error)
        return True

    @property
    def over_limit(self) -> bool:
        return self.max_errors is not None and len(self.errors) > self.max_errors

    def too_many(self, last: SampleError) -> SampleError:
        reason = f"That makes {len(self.errors)} bad samples, past max_errors={self.max_errors}."
        return _with_reason(last, reason)

    def no_good_sample(self) -> SampleError:
        reason = f"This epoch has no good sample: {len(self.errors)} are bad."
        return _with_reason(self.errors[0], reason)

    def summarize(self, epoch: int) -> None:
        """Log what was skipped or changed, if anything was."""
        changes = []
        for name in ("skipped", "replaced", "repaired", "truncated"):
            if count := getattr(self.stats, name):
                changes.append(f"{count} {name}")
        if self.stats.dropped:
            changes.append(dropped_text(self.stats.dropped))
        if self.stats.unknown:
            changes.append(counted(self.stats.unknown, "unknown class name"))
        if not (self.errors or changes):
            return
        changed = ", ".join(changes) or "none skipped"
        summary = f"Epoch {epoch}: {self.stats.samples} samples loaded; {changed}."
        if self.errors:
            indices = [key_text(error.index) for error in self.errors[:NAMED_IN_SUMMARY]]
            if len(self.errors) > NAMED_IN_SUMMARY:
                indices.append("...")
            summary += f" Bad samples: {', '.join(indices)} (see loader.errors). The first:\n"
            summary += str(self.errors[0])
        logging.getLogger("typedata").warning("%s", summary)


def _with_reason(error: SampleError, reason: str) -> SampleError:
    final = SampleError(f"{error}\n{reason}", index=error.index, problems=error.problems)
    final.__cause__ = error.__cause__
    return final
