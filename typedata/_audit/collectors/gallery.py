"""Pictures of good samples. A box that misses its object passes every check but the eye's."""

from typing import Self

from typedata._audit.collector import Chunk, Collector, Scan
from typedata._audit.report.summary import Summary
from typedata._batch.display.pictures import Picture, has_pictures, picture_of
from typedata._schema.errors import Problem

SHOWN = 8


class Gallery(Collector):
    """Collects the pictures of a few good samples."""

    def __init__(self, extent: int | None) -> None:
        """Choose samples that are spread over the first `extent`, or a stream's first ones."""
        self.wanted = {number * (extent or SHOWN) // SHOWN for number in range(SHOWN)}
        self.pictures: dict[int, Picture] = {}

    def add(self, chunk: Chunk) -> None:
        if not has_pictures(chunk.plan):
            return
        for number, position in enumerate(chunk.positions):
            is_due = position in self.wanted and position not in self.pictures
            if is_due and (picture := picture_of(chunk.plan, chunk.raw[number])):
                self.pictures[position] = picture

    def merge(self, other: Self) -> None:
        self.pictures = other.pictures | self.pictures

    def finish(self, scan: Scan, summary: Summary) -> list[Problem]:
        summary.pictures = [
            picture._replace(title=f"Sample {scan.index_at(position)}")
            for position, picture in sorted(self.pictures.items())
        ]
        return []
