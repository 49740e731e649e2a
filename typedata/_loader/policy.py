"""What an epoch does about bad samples, and what it counts."""

import logging
from dataclasses import dataclass
from typing import Any

from typedata._collate.collator import Tally
from typedata._errors import SampleError

NAMED_IN_SUMMARY = 10


@dataclass
class Stats(Tally):
    """Counts for the current epoch. `elements` and `padding` cover the fields with a ragged dim."""

    batches: int = 0
    skipped: int = 0
    replaced: int = 0
    wait_seconds: float = 0.0

    @property
    def padding_share(self) -> float:
        return self.padding / self.elements if self.elements else 0.0

    def add(self, tally: Tally) -> None:
        self.batches += 1
        self.samples += tally.samples
        self.elements += tally.elements
        self.padding += tally.padding
        self.truncated += tally.truncated
        self.repaired += tally.repaired


class Ledger:
    """One epoch's bad samples, each listed once, and its counts."""

    def __init__(self, max_errors: int | None) -> None:
        self.max_errors = max_errors
        self.errors: list[SampleError] = []
        self.stats = Stats()
        self._listed: set[Any] = set()

    def record(self, key: Any, error: SampleError) -> None:
        if key in self._listed:
            return
        self._listed.add(key)
        self.errors.append(error)
        if self.max_errors is not None and len(self.errors) > self.max_errors:
            count = len(self.errors)
            raise giving_up(
                error, f"That makes {count} bad samples, past max_errors={self.max_errors}."
            )

    def no_good_sample(self) -> SampleError:
        return giving_up(
            self.errors[0], f"This epoch has no good sample: {len(self.errors)} are bad."
        )

    def log(self, epoch: int) -> None:
        counts = {
            name: getattr(self.stats, name)
            for name in ("skipped", "replaced", "repaired", "truncated")
        }
        if not (self.errors or any(counts.values())):
            return
        summary = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
        summary = (
            f"Epoch {epoch}: {self.stats.samples} samples loaded; {summary or 'none skipped'}."
        )
        if self.errors:
            indices = [repr(error.index) for error in self.errors[:NAMED_IN_SUMMARY]]
            more = ", ..." if len(self.errors) > NAMED_IN_SUMMARY else ""
            summary += f" Bad samples: {', '.join(indices)}{more} (see loader.errors). The first:\n"
            summary += str(self.errors[0])
        logging.getLogger("typedata").warning("%s", summary)


def giving_up(error: SampleError, reason: str) -> SampleError:
    final = SampleError(f"{error}\n{reason}", index=error.index, problems=error.problems)
    final.__cause__ = error.__cause__
    return final
