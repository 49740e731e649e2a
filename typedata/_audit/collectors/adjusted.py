"""What truncation and repair did."""

from collections import Counter
from collections.abc import Iterator
from typing import Self

from typedata._audit.collector import Chunk, Collector, Scan
from typedata._audit.collectors.column_values import all_columns, blocks_of
from typedata._audit.report.summary import Summary
from typedata._schema.adjustments import Dropped, dropped_in, dropped_text, likely_format, summed
from typedata._schema.errors import Problem

MANY_DROPPED = 0.1
"""The share of a field's boxes above which repair no longer mends slips, but hides a mistake."""


class Adjusted(Collector):
    """Counts truncated and repaired samples, and warns if repair drops many boxes."""

    def __init__(self) -> None:
        self.samples: Counter[str] = Counter()
        self.kept: Counter[str] = Counter()
        """The boxes that stay in each field with `repair`."""
        self.dropped: tuple[Dropped, ...] = ()

    def add(self, chunk: Chunk) -> None:
        if not chunk.adjustments:
            return
        adjustments = list(filter(None, chunk.adjustments))
        self.samples.update(each for own in adjustments for each in own if isinstance(each, str))
        self.dropped = summed(self.dropped + dropped_in(adjustments))
        for column, _ in all_columns(chunk.columns):
            if (field := column.field).spec.repair and field.kind == "tensor":
                numbers = sum(array.size for array in blocks_of(column))
                self.kept[field.name] += numbers // (field.axes[-1].size or 1)

    def merge(self, other: Self) -> None:
        self.samples += other.samples
        self.kept += other.kept
        self.dropped = summed(self.dropped + other.dropped)

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        summary.adjusted = {what: self.samples[what] for what in ("truncated", "repaired")}
        summary.dropped_boxes = sum(each.boxes for each in self.dropped)
        if self.dropped:
            summary.remarks.append(dropped_text(self.dropped))
        for name in dict.fromkeys(each.field for each in self.dropped):
            own = [each for each in self.dropped if each.field == name]
            lost = sum(each.boxes for each in own)
            total = lost + self.kept[name]
            if lost > MANY_DROPPED * total:
                message = f"repair drops {lost:,} of {total:,} boxes"
                yield Problem(name, "dropped boxes", message, _hint(likely_format(own)))


def _hint(likely: Dropped | None) -> str:
    if likely is None:
        return "Check without repair to see why."
    name = likely.valid_as
    return f"{likely.boxes:,} of those are valid as {name}. Convert, or declare boxes={name!r}."
